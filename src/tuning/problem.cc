#include "tuning/problem.h"

#include <algorithm>

#include "core/names.h"
#include "graph/handles.h"
#include "ops/data/streams.h"
#include "rillet/array.h"
#include "rillet/indexing.h"
#include "rillet/math.h"
#include "rillet/reductions.h"
#include "rillet/text.h"
#include "runtime/random_seeds.h"
#include "runtime/session_impl.h"
#include "tuning/cells.h"
#include "tuning/inputs.h"

namespace rillet::tuning {
namespace {

using Target = Loss::Target;

/// Gives a label as the loss takes it: int64 for a class, and otherwise numbers.
class LabelCoder {
 public:
  LabelCoder(const Examples& examples, const Task& task)
      : labels_(examples, task.label),
        is_class_(loss_named(task.loss).target == Target::class_number),
        names_(task.classes) {
    for (const std::string& name : names_) numbers_.emplace(name, std::ssize(numbers_));
  }

  Array operator()(const ExampleFile& file, const Fields& fields) const {
    Array label = labels_.read(file, fields);
    if (label.dtype() == DType::string) label = decode(label.item<std::string>());
    // One row of a table may happen to have only whole numbers.
    const DType wanted = is_class_ ? DType::int64 : DType::float64;
    if (label.dtype() == wanted || (!is_class_ && file.kind == ExampleFile::Kind::arrays))
      return label;
    const Tensor numbers = to_tensor(label);
    if (!is_class_) return to_array(cast(numbers, wanted));
    return to_array(is_floating(label.dtype())
                        ? convert_input(cast(numbers, DType::float64), DType::int64, "label")
                        : cast(numbers, DType::int64));
  }

 private:
  Array decode(const std::string& name) const {
    if (names_.empty()) {
      const std::optional<double> number = as_number(name, false);
      require(number.has_value(), "its label '{}' is no number", printable(name));
      return Array::scalar(*number);
    }
    auto found = numbers_.find(name);
    const auto is_alike = [&](const auto& entry) {
      return folded_name(entry.first) == folded_name(name);
    };
    if (found == numbers_.end() && std::ranges::count_if(numbers_, is_alike) == 1)
      found = std::ranges::find_if(numbers_, is_alike);
    require(
        found != numbers_.end(),
        "its label '{}' is none of the model's classes, which are: {}. Others need a --new-head",
        printable(name), join(names_, kNamesInMessage));
    return Array::scalar(found->second);
  }

  Labels labels_;
  bool is_class_;
  std::vector<std::string> names_;
  std::map<std::string, int64_t> numbers_;
};

bool are_probabilities(const Tensor& output) {
  return output.rank() >= 2 && output.shape().dim(-1) > 1 && all(output >= 0).item<bool>() &&
         all(abs(sum(cast(output, DType::float32), -1) - 1) < 1e-3).item<bool>();
}

}  // namespace

Task with_saved(Task given, const Task& saved, const Examples& examples) {
  const auto fill = [](auto& own, const auto& other) {
    if (own == std::remove_reference_t<decltype(own)>()) own = other;
  };
  if (given.signature.empty() || given.signature == saved.signature) {
    fill(given.signature, saved.signature);
    fill(given.output, saved.output);
    if (given.output == saved.output) {
      fill(given.loss, saved.loss);
      fill(given.classes, saved.classes);
    }
  }
  const ExampleFile& first = examples.impl().files->front();
  if (first.find(saved.label) || !first.find("label")) fill(given.label, saved.label);
  fill(given.label, "label");
  fill(given.pixel_range, saved.pixel_range);
  fill(given.image_size, saved.image_size);
  fill(given.sample_rate, saved.sample_rate);
  return given;
}

Inputs::Inputs(Model model, Examples examples, Task task, const Columns& saved, const Notes& notes)
    : model_(std::move(model)),
      examples_(std::move(examples)),
      task_(std::move(task)),
      feeder_(model_, examples_, task_, saved, notes) {}

int64_t Inputs::batch_size(std::optional<int64_t> wanted) const {
  const int64_t size = wanted.value_or(feeder_.fixed_batch().value_or(kUsualBatch));
  require(size > 0, "the size of a batch must be positive, got {}", size);
  require(size == feeder_.fixed_batch().value_or(size),
          "the signature takes batches of {}, not of {}", feeder_.fixed_batch().value_or(0), size);
  return size;
}

Dataset Inputs::dataset(int64_t shuffle_buffer, int64_t seed) const {
  const auto convert = [this](const Example& example) {
    return example.with_fields([&](const Fields& fields) {
      NamedTensors element = feeder_.inputs(*example.file, fields);
      if (label_of_) element[kLabelKey] = to_tensor(label_of_(*example.file, fields));
      return element;
    });
  };
  const auto open = [=, this](const DatasetPosition& start) {
    return skipping(
        start.index,
        [=, next = examples_.impl().stream({shuffle_buffer, seed, start.epoch})]() -> LazyElement {
          std::optional<Example> example = next();
          if (!example) return nullptr;
          return std::bind_front(convert, std::move(*example));
        });
  };
  return Dataset({examples_.size(), open});
}

Dataset Inputs::batched(const Dataset& single, int64_t size, bool drop_remainder) const {
  const Stack stack = [sequences = feeder_.sequences()](const std::string& name,
                                                        const std::vector<Array>& rows) {
    // No class has the number -1, so the loss can leave those steps out.
    if (name == kLabelKey && rows[0].dtype() == DType::int64)
      return stack_padded(name, rows, {.value = Array::scalar(int64_t{-1})});
    return std::ranges::count(sequences, name) > 0 ? stack_padded(name, rows, {})
                                                   : stack_equal(name, rows);
  };
  return Dataset(rillet::batched(single.impl(), size, drop_remainder, stack));
}

NamedTensors Inputs::on_batch(
    const NamedTensors& batch,
    const std::function<NamedTensors(const NamedTensors&)>& compute) const {
  const int64_t rows = batch.begin()->second.shape()[0];
  const int64_t needed = feeder_.fixed_batch().value_or(rows);
  if (needed == rows) return compute(batch);
  NamedTensors filled;
  for (const auto& [key, value] : batch)
    filled[key] = gather(value, minimum(range(needed), rows - 1));
  NamedTensors results = compute(filled);
  for (auto& [key, value] : results) {
    if (value.rank() > 0 && value.shape()[0] == needed) value = value[Slice{0, rows}];
  }
  return results;
}

Problem::Problem(const Model& model, const Examples& examples, const Task& task,
                 const Columns& saved, LabelSurvey labels, const Notes& notes)
    : Inputs(model, examples, task, saved, notes), labels_(std::move(labels)) {
  task_.output = output_key(model.signature(task.signature), task.output);
  const OutputFacts output = examine_output();
  width_ = output.width();
  if (task_.loss.empty()) {
    task_.loss = choose_loss(labels_, output);
    note(notes, "the loss is {}, as the output and the labels suggest (--loss)", task_.loss);
  }
  require(!labels_.shapes_vary || loss().target == Target::class_number,
          "the labels have different shapes, which only class numbers may");
  if (loss().target == Target::values) task_.classes.clear();
  if (task_.classes.empty() || !labels_.are_names) {
    const std::vector<std::string> found = choose_classes(labels_, loss(), width_);
    if (!found.empty()) {
      task_.classes = found;
      note(notes, "the model's classes have no names, so they are taken to be, in order: {}",
           join(found, kNamesInMessage));
    }
  }
  require(task_.classes.empty() || std::ssize(task_.classes) == std::max<int64_t>(width_, 2),
          "the task has {} classes, but the output has {}", task_.classes.size(), width_);
  label_of_ = LabelCoder(examples, task_);
}

OutputFacts Problem::examine_output() const {
  const Shape& stated = model_.signature(task_.signature).outputs.at(task_.output).spec.shape;
  if (!task_.loss.empty() && stated.rank() > 0 && (stated.rank() == 1 || stated.dim(-1) > 0))
    return {Squashing::none, stated.slice(1, stated.rank())};
  // A graph may spell its softmax in many ways, and leave its sizes open.
  const StateKeeper keeper(model_, task_.signature);
  const ElementScope apart_from_other_draws({0});
  const NamedTensors batch =
      *DatasetReader(batched(dataset(), std::min<int64_t>(batch_size({}), 4)), {.seed = 1})
           .next();  // NOLINT(bugprone-unchecked-optional-access)
  const Tensor output =
      on_batch(batch, std::bind_front(&Model::call, model_, task_.signature)).at(task_.output);
  require(is_floating(output.dtype()) && output.rank() > 0,
          "a loss needs floating values for each example, but the output '{}' is {}", task_.output,
          Type{output.dtype(), output.shape()});
  const Squashing squashing =
      last_squashing(output_named(flat_signature(model_, task_.signature), task_.output)).first;
  return {
      squashing == Squashing::none && are_probabilities(output) ? Squashing::softmax : squashing,
      output.shape().slice(1, output.rank())};
}

bool Problem::classifies() const {
  if (loss().target == Target::distribution) return labels_.shape.rank() == 1;
  return labels_.are_single() && loss().target != Target::values;
}

std::string Problem::class_name(int64_t number) const {
  return number >= 0 && number < std::ssize(task_.classes) ? task_.classes[number]
                                                           : std::to_string(number);
}

Problem::BatchFunction Problem::compiled(BatchFunction body) const {
  std::vector<std::string> varying = feeder_.sequences();
  if (labels_.shapes_vary) varying.emplace_back(kLabelKey);
  const auto functions = std::make_shared<std::map<std::string, Function>>();
  return [=, this, body = std::move(body)](const NamedTensors& batch,
                                           const std::vector<Tensor>& more) {
    FunctionOptions options = {.runtime = model_.session().impl().options};
    std::vector<Tensor> arguments;
    std::string types;
    const auto add = [&](const Tensor& value, const Shape& shape) {
      arguments.push_back(value);
      options.input_signature.push_back({value.dtype(), shape});
      types += to_string(Type{value.dtype(), shape});
    };
    // A tokenizer's graph knows few of its sizes anyway.
    const bool has_text = std::ranges::any_of(
        batch, [](const auto& entry) { return entry.second.dtype() == DType::string; });
    for (const auto& [key, value] : batch) {
      Shape shape = value.shape();
      const Shape stated = key == kLabelKey
                               ? Shape::unknown()
                               : model_.signature(task_.signature).inputs.at(key).spec.shape;
      for (int axis = 1; std::ranges::count(varying, key) > 0 && axis < shape.rank(); ++axis)
        shape[axis] = stated.rank() == shape.rank() ? stated[axis] : kUnknownDim;
      if (has_text && !feeder_.fixed_batch()) shape[0] = kUnknownDim;
      add(value, shape);
    }
    for (const Tensor& value : more) add(value, value.shape());
    const auto on_list = [body, keys = keys_of(batch)](const std::vector<Tensor>& given) {
      NamedTensors named;
      for (const std::string& key : keys) named.emplace(key, given[named.size()]);
      return body(named, {given.begin() + std::ssize(keys), given.end()});
    };
    return functions->try_emplace(types, on_list, options).first->second(arguments);
  };
}

StateKeeper::StateKeeper(const Model& model, const std::string& signature) {
  for (const Variable& variable : model.assigned_variables(signature)) {
    const auto state = variable_in(to_array(variable.handle()));
    if (state->is_initialized()) values_.emplace_back(state, state->read());
  }
  for (const auto& [name, table] : mutable_tables_of(model)) tables_[table] = table->contents();
}

StateKeeper::~StateKeeper() {
  for (auto& [state, value] : values_) state->assign(std::move(value));
  for (const auto& [table, contents] : tables_) table->assign(contents.first, contents.second);
}

}  // namespace rillet::tuning
