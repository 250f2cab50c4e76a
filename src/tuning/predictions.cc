// A model's outputs for examples, as batches or as a table.
#include <algorithm>
#include <ostream>

#include "core/unique_names.h"
#include "formats/data/csv.h"
#include "graph/handles.h"
#include "rillet/rillet.h"
#include "runtime/call_sites.h"
#include "tuning/cells.h"
#include "tuning/problem.h"

namespace rillet {
namespace tuning {
namespace {

constexpr const char* kPrediction = "prediction";
constexpr const char* kProbability = "probability";

std::shared_ptr<const Inputs> inputs_for(const Model& model, const Examples& examples,
                                         const EvaluateOptions& options) {
  const EagerScope eager;
  const WithoutCallSites unattributed;
  return std::make_shared<const Inputs>(with_signature(model, options.task.output), examples,
                                        with_saved(options.task, model.task(), examples),
                                        model.task().columns, options.notes);
}

/// The key of the output that has the classes, or empty.
std::string classified_output(const Inputs& inputs) {
  const Task& task = inputs.task();
  return task.classes.empty() ? ""
                              : output_key(inputs.model().signature(task.signature), task.output);
}

Dataset predictions(const std::shared_ptr<const Inputs>& inputs, std::optional<int64_t> batch) {
  const auto call = [inputs](const NamedTensors& rows) {
    NamedTensors outputs = inputs->on_batch(
        rows, std::bind_front(&Model::call, inputs->model(), inputs->task().signature));
    if (const std::string key = classified_output(*inputs); !key.empty()) {
      const Classified found = classify(inputs->task(), outputs.at(key));
      outputs.insert({{kPrediction, found.names}, {kProbability, found.probabilities}});
    }
    return outputs;
  };
  return inputs->batched(inputs->dataset(), inputs->batch_size(batch)).prefetch(2).map(call);
}

std::string as_text_cell(const std::string& text) {
  const bool is_formula =
      text.find_first_of("=+-@\t\r") == 0 && !as_number(text, false) && !as_number(text, true);
  return formats::csv_cell(is_formula ? "'" + text : text);
}

class PredictionTable {
 public:
  PredictionTable(const Inputs& inputs, const std::string& wanted)
      : examples_(inputs.examples().impl().stream()) {
    const ExampleFile& file = inputs.examples().impl().files->front();
    own_ = file.kind == ExampleFile::Kind::table ? file.names : std::vector<std::string>();
    if (own_.empty()) header_ = {file.kind == ExampleFile::Kind::folder ? "file" : "example"};
    header_.insert(header_.end(), own_.begin(), own_.end());
    const std::string classified = classified_output(inputs);
    if (!classified.empty()) results_ = {{kPrediction, 1}, {kProbability, 1}};
    for (const auto& [key, entry] : inputs.model().signature(inputs.task().signature).outputs) {
      if (wanted.empty() ? key == classified : key != wanted) continue;
      // An output whose size may change goes into one cell.
      const Shape stated = entry.spec.shape.rank() > 0
                               ? entry.spec.shape.slice(1, entry.spec.shape.rank())
                               : Shape::unknown();
      results_.emplace_back(key, stated.is_fully_known() ? stated.num_elements() : 1);
    }
    UniqueNames names;
    for (const std::string& name : header_) names.reserve(name);
    for (const auto& [key, width] : results_) {
      for (int64_t i = 0; i < width; ++i)
        header_.push_back(names.claim(width == 1 ? key : fmt::format("{}_{}", key, i)));
    }
  }

  void write_header(std::ostream& stream) const { write_row(stream, header_); }

  void write_rows(std::ostream& stream, const NamedTensors& batch, int64_t rows) {
    for (int64_t row = 0; row < rows; ++row) {
      std::vector<std::string> cells =
          own_cells(examples_().value());  // NOLINT(bugprone-unchecked-optional-access)
      for (const auto& [key, width] : results_) {
        const Array& all = to_array(batch.at(key));
        require(all.rank() > 0 && all.shape()[0] == rows,
                "the output '{}' is {}, and so has no row for each of {} examples", key, all.type(),
                rows);
        const Array values = all.view(row * (all.size() / rows), {all.size() / rows});
        for (int64_t i = 0; i < width; ++i)
          cells.push_back(cell_text(width == 1 ? values : values.view(i, {})));
      }
      write_row(stream, cells);
    }
  }

 private:
  std::vector<std::string> own_cells(const Example& example) const {
    if (own_.empty()) return {example.where()};
    const Fields fields = example.row.fields();
    std::vector<std::string> cells;
    for (const std::string& name : own_) {
      const auto found =
          fields.find(fields.contains(name) ? name : example.file->find(name).value_or(name));
      cells.push_back(found != fields.end() ? cell_text(found->second) : "");
    }
    return cells;
  }

  static void write_row(std::ostream& stream, const std::vector<std::string>& cells) {
    for (size_t i = 0; i < cells.size(); ++i)
      stream << (i > 0 ? "," : "") << as_text_cell(cells[i]);
    stream << '\n';
  }

  ExampleStream examples_;
  std::vector<std::string> own_;
  /// The key of each, and how many columns it has.
  std::vector<std::pair<std::string, int64_t>> results_;
  std::vector<std::string> header_;
};

}  // namespace
}  // namespace tuning

Classified classify(const Task& task, const Tensor& output) {
  const EagerScope eager;
  const int64_t width = output.rank() > 1 ? output.shape().dim(-1) : 1;
  require(std::ssize(task.classes) == std::max<int64_t>(width, 2),
          "the task has {} classes, but the output has {}", task.classes.size(), width);
  Tensor shares = cast(output.rank() > 1 ? output : expand_dims(output, -1), DType::float32);
  const bool are_logits =
      !task.loss.empty() && tuning::loss_named(task.loss).squashing == tuning::Squashing::none;
  if (are_logits) shares = width == 1 ? sigmoid(shares) : softmax(shares);
  if (width == 1) shares = concat({1 - shares, shares}, -1);
  return {gather(Tensor::of(task.classes), argmax(shares, -1)), max(shares, -1)};
}

Dataset input_batches(const Model& model, const Examples& examples,
                      const EvaluateOptions& options) {
  const auto inputs = tuning::inputs_for(model, examples, options);
  return inputs
      ->batched(inputs->dataset(), inputs->batch_size(options.batch),
                inputs->feeder().fixed_batch().has_value())
      .map([keeps_alive = inputs](const NamedTensors& batch) { return batch; });
}

Dataset predict(const Model& model, const Examples& examples, const EvaluateOptions& options) {
  return tuning::predictions(tuning::inputs_for(model, examples, options), options.batch);
}

void save_predictions(const std::string& path, const Model& model, const Examples& examples,
                      const EvaluateOptions& options) {
  const auto inputs = tuning::inputs_for(model, examples, options);
  const int64_t size = inputs->batch_size(options.batch);
  formats::replace_file(path, [&](std::ostream& stream) {
    tuning::PredictionTable table(*inputs, options.task.output);
    table.write_header(stream);
    int64_t left = examples.size();
    for (const NamedTensors& batch : DatasetReader(tuning::predictions(inputs, size))) {
      table.write_rows(stream, batch, std::min(size, left));
      left -= size;
    }
  });
}

}  // namespace rillet
