#include "runtime/lowering/lowering.h"

#include "graph/op_def.h"
#include "ir/known_elements.h"
#include "runtime/lowering/region_scope.h"

namespace rillet {
namespace {

using ir::Value;

// Such as the [i, 0] of x[i, 0:5]. Its constants may be all that a shape rule needs to know.
bool is_stacked_indices(Value value) {
  constexpr int64_t kMostIndices = 32;
  return value.instruction().opcode == ir::Opcode::concat && is_integer(value.dtype()) &&
         value.rank() == 1 && value.size() <= kMostIndices;
}

// Lowers one node.
class NodeLowering final : public Lowering {
 public:
  NodeLowering(const Node& node, std::vector<Value> inputs, LoweringScope& scope)
      : Lowering(node), scope_(scope), inputs_(std::move(inputs)), infos_(inputs_.size()) {
    std::vector<const TensorInfo*> pointers;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].defined()) {
        infos_[i].type = inputs_[i].type();
        infos_[i].held = scope.held_type(inputs_[i]);
        if (is_stacked_indices(inputs_[i])) infos_[i].ints = ir::known_elements(inputs_[i]);
      }
      pointers.push_back(&infos_[i]);
    }
    if (node.def->flow == Flow::joins) {
      outputs_.resize(node.outputs.size());
      return;
    }
    inference_.emplace(node, pointers, [this](int index, bool decides_shape) {
      return decides_shape ? &value(index) : constant(index);
    });
    inferred_ = inference_->infer();
    check_sizes(inferred_);
    outputs_.resize(inferred_.size());
  }

  std::vector<Value> lower() {
    node().def->lower(*this);
    for (size_t i = 0; i < outputs_.size() && node().def->flow == Flow::plain; ++i) {
      if (!outputs_[i].defined())
        fail(ErrorCode::internal, "the lowering did not set output {}", i);
    }
    return std::move(outputs_);
  }

  LoweringScope& scope() const { return scope_; }

  int num_inputs() const override { return static_cast<int>(inputs_.size()); }
  const Type& type(int index) const override {
    return inference_ ? inference_->type(index) : infos_.at(index).type;
  }
  ir::Builder& builder() override { return scope_.builder; }
  Value input(int index) override { return inputs_.at(index); }
  const Array& value(int index) override {
    const OpDef& def = *node().def;
    const Array* known = def.kind == OpKind::branch
                             ? scope_.assumed(input(index), static_cast<int>(node().outputs.size()))
                             : nullptr;
    if (known != nullptr) return *known;
    const bool is_data = input(index).instruction().variability != ir::Variability::constant &&
                         input(index).dtype() != DType::resource;
    if (def.run && is_data && scope_.mode == LoweringScope::Mode::sparing && scope_.depth == 0)
      run_instead();
    return scope_.force(input(index));
  }
  const Array* constant(int index) override { return scope_.constant(input(index)); }

  int num_outputs() const override { return static_cast<int>(outputs_.size()); }
  const Type& output_type(int index) const override { return inferred_.at(index).type; }
  void set_output(int index, Value value) override {
    if (inference_ && (value.dtype() != output_dtype(index) ||
                       !value.shape().is_compatible_with(output_shape(index)))) {
      fail("output {} must be {}, got {}", index, output_type(index), value.type());
    }
    outputs_.at(index) = value;
  }

  std::shared_ptr<VariableState> own_variable(const std::function<Array()>& initial) override {
    uint64_t attrs = 0;  // Eager calls have no names to tell them apart.
    for (const auto& [name, attr] : node().attrs)
      attrs += attr.hash() * std::hash<std::string>()(name);
    std::string key = fmt::format("state of {} {} {}", node().op, node().name, attrs);
    // As in TensorFlow, a trace for other shapes has a state of its own.
    for (const TensorInfo& output : node().outputs) key += to_string(output.type);
    return own_variable_ = std::static_pointer_cast<VariableState>(
               scope_.environment.resources().find_or_create(key, [&] {
                 const Array value = initial();
                 auto variable = std::make_shared<VariableState>(node().name, value.type());
                 variable->assign(value);
                 return variable;
               }));
  }
  Value read(const std::shared_ptr<VariableState>& variable) override {
    return scope_.read(variable);
  }
  void write(const std::shared_ptr<VariableState>& variable, Value value) override {
    // On the host, other threads see each turn's updates, and a later fault does not undo them.
    lowering_needs(scope_.depth == 0 || scope_.mode == LoweringScope::Mode::prepared ||
                   variable == own_variable_);
    scope_.write(variable, value);
  }

  [[noreturn]] void run_instead() override { throw CannotLower(); }

 private:
  LoweringScope& scope_;
  std::vector<Value> inputs_;
  std::vector<TensorInfo> infos_;
  std::optional<Inference> inference_;
  std::vector<TensorInfo> inferred_;
  std::vector<Value> outputs_;
  std::shared_ptr<VariableState> own_variable_;
};

// Runs a stateless host kernel now, if its inputs are constants.
std::vector<Value> fold(const Node& node, const std::vector<Value>& inputs, LoweringScope& scope) {
  lowering_needs(!node.def->stateful);
  std::vector<Array> arguments;
  for (const Value input : inputs) {
    const Array* known = scope.constant(input);
    lowering_needs(known != nullptr);
    arguments.push_back(*known);
  }
  std::vector<Value> outputs;
  for (Array& value : run_host_kernel(node, std::move(arguments), scope.environment)) {
    outputs.push_back(value.defined() ? scope.builder.constant(std::move(value)) : Value());
  }
  return outputs;
}

Array unstacked(const ListTraits& traits, int64_t size, std::span<const Array> operands) {
  TensorList list(traits, std::vector<Array>(size));
  if (operands.empty()) return to_variant(std::move(list));
  const Array rows = operands[0].clone();
  const Shape shape = rows.shape().slice(1, rows.rank());
  for (int64_t i = 0; i < size; ++i)
    list.items[i] = rows.view(i % rows.shape()[0] * shape.num_elements(), shape);
  return to_variant(std::move(list));
}

}  // namespace

LoweringScope& LoweringScope::of(Lowering& op) { return dynamic_cast<NodeLowering&>(op).scope(); }

Value LoweringScope::tensor(LoweredTensors& tensors, TensorId id) {
  if (const auto known = tensors.values.find(id); known != tensors.values.end())
    return known->second;
  const ScheduledTensor& entry = tensors.schedule.tensors[id];
  if (entry.producer >= tensors.start) return {};
  const Value value =
      entry.constant.defined() ? builder.constant(entry.constant) : tensors.earlier(id);
  return tensors.values[id] = value;
}

int LoweringScope::lower(LoweredTensors& tensors, int position) {
  const ScheduledNode& entry = tensors.schedule.nodes[position];
  builder.set_origin(tensors.origin(position));
  try {
    lower_node(tensors, entry);
  } catch (CannotLower& obstacle) {
    if (obstacle.node == nullptr) obstacle.node = entry.node;
    if (!entry.node->is(OpKind::branch) || !must_compile()) throw;
    return lower_case(*this, tensors, position);
  }
  return position + 1;
}

void LoweringScope::lower_node(LoweredTensors& tensors, const ScheduledNode& entry) {
  const Node& node = *entry.node;
  std::vector<Value> inputs;
  size_t alive = 0;
  for (const TensorId id : entry.inputs)
    alive += inputs.emplace_back(tensor(tensors, id)).defined() ? 1 : 0;
  bool is_dead =
      node.def->flow == Flow::joins ? alive == 0 && !inputs.empty() : alive < inputs.size();
  for (const TensorId gate : entry.gates) {
    if (node.def->flow != Flow::joins && !tensor(tensors, gate).defined()) is_dead = true;
  }
  if (is_dead) return;

  std::vector<Value> outputs;
  try {
    outputs = node.def->lower ? NodeLowering(node, std::move(inputs), *this).lower()
                              : fold(node, inputs, *this);
  } catch (const CannotLower&) {
    throw;
  } catch (...) {
    rethrow_current_at(node);
  }
  for (int i = 0; i < std::min<int64_t>(entry.num_outputs(), std::ssize(outputs)); ++i)
    tensors.values[entry.first_output + i] = outputs[i];
  if (entry.token >= 0) tensors.values[entry.token] = builder.scalar(DType::boolean, 1);
}

std::vector<Value> LoweringScope::apply(const FunctionRef& function,
                                        const std::vector<Value>& arguments) {
  require(arguments.size() == function->body().inputs.size(),
          "the function takes {} arguments, got {}", function->body().inputs.size(),
          arguments.size());
  const Schedule& schedule = environment.schedule_of(function);
  const int origin = builder.origin();
  const auto first = root.first_origins.find(function);
  const auto origin_at = [&](int position) {
    return first == root.first_origins.end() ? origin
                                             : first->second + schedule.nodes[position].node->id;
  };
  LoweredTensors tensors{schedule, 0, [&](TensorId id) { return arguments[id]; }, origin_at};
  for (int position = 0; position < schedule.size();) position = lower(tensors, position);
  builder.set_origin(origin);
  std::vector<Value> results;
  for (const TensorId id : schedule.results)
    lowering_needs(results.emplace_back(tensor(tensors, id)).defined());
  return results;
}

Value LoweringScope::list_value(const StackedList& list, DType dtype, const ListHistory& history) {
  const auto make = [list](std::span<const Array> operands, std::span<Array> results) {
    copy_elements(unstacked(list, list.size, operands), 0, results[0], 0, 1);
  };
  const Value value =
      dtype != DType::variant
          ? builder.scalar(dtype, 0)
          : builder.host_call(
                {.name = "list", .function = make, .results = {{dtype, {}}}},
                list.rows.defined() ? std::vector{local(list.rows)} : std::vector<Value>())[0];
  lists_[value.id()] = {list, history};
  return value;
}

ListHistory LoweringScope::history_of(Value value) const {
  const auto found = lists_.find(value.id());
  return found != lists_.end() ? found->second.second : ListHistory();
}

std::optional<StackedList> LoweringScope::list_behind(Value value) {
  if (const auto found = lists_.find(value.id()); found != lists_.end()) {
    ++found->second.second.uses;
    return found->second.first;
  }
  const auto* known = std::get_if<Array>(&value.instruction().details);
  if (known == nullptr || known->type() != Type{DType::variant, {}}) return std::nullopt;
  const auto* list = dynamic_cast<const TensorList*>(known->item<Handle>().get());
  if (list == nullptr || std::ranges::any_of(list->items, &Array::defined)) return std::nullopt;
  return StackedList{*list, std::ssize(list->items)};
}

StackedList LoweringScope::first_items(StackedList list, int64_t count) {
  if (list.rows.dim(0) > 1) list.rows = slice_axis(local(list.rows), 0, 0, count);
  list.size = count;
  return list;
}

Value LoweringScope::rows_of(const StackedList& list) {
  return broadcast_to(local(list.rows), Shape{list.size}.concat(list.item_type().shape));
}

}  // namespace rillet
