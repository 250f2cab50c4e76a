// Applying an op: now or as a node, and on the tapes that watch its inputs.
#include "runtime/call.h"

#include <algorithm>
#include <array>

#include "graph/attr_names.h"
#include "graph/handles.h"
#include "graph/signature.h"
#include "runtime/build_state.h"
#include "runtime/eager.h"
#include "runtime/tapes.h"

namespace rillet {
namespace {

// The dtype that a literal takes as this argument.
DType literal_dtype(const OpDef& def, const Attrs& attrs, std::span<const Operand> operands,
                    std::span<const ArgDef* const> args, size_t index) {
  const ArgDef& arg = *args[index];
  if (arg.dtype != DType::invalid) return arg.dtype;
  DType own = operands[index].dtype();
  if (arg.is_type_list) return own;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (args[i]->type_attr != arg.type_attr || args[i]->is_reference) continue;
    if (!operands[i].is_literal()) return operands[i].dtype();
    const bool is_wider = is_floating(operands[i].dtype()) ||
                          (!is_floating(own) && size_of(operands[i].dtype()) > size_of(own));
    if (is_wider) own = operands[i].dtype();
  }
  if (const Attr* stated = attrs.find(arg.type_attr)) return stated->as_dtype();
  if (allows(arg, own)) return own;
  const Attr* usual = def.attrs.find(arg.type_attr);
  return usual != nullptr ? usual->as_dtype() : DType::float32;
}

void resolve(const OpDef& def, const Attrs& attrs, std::span<const Operand> operands,
             std::span<Tensor> tensors) {
  std::vector<const ArgDef*> args;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].is_literal()) {
      tensors[i] = operands[i].tensor();
      continue;
    }
    try {
      if (args.empty()) args = input_args(def, attrs, static_cast<int>(operands.size()));
      tensors[i] = operands[i].tensor_like(literal_dtype(def, attrs, operands, args, i));
    } catch (const Error& error) {
      rethrow_at({.op = def.name, .where = build_state().call_site}, error);
    }
  }
}

const OpDef& op_that_takes(std::string_view op, const Attrs& attrs) {
  const OpDef& def = get_op(op);
  check_attr_names(def, attrs);
  return def;
}

Tensor apply_for_first_output(const OpDef& def, std::span<const Tensor> inputs,
                              const Attrs& attrs) {
  if (building_graph() || is_recording()) return apply_op(def, inputs, attrs).output(0);
  require(!def.outputs.empty(), "{} has no output: use operation instead of call", def.name);
  return run_eagerly(def, inputs, attrs, nullptr);
}

}  // namespace

Operation apply_op(const OpDef& def, std::span<const Tensor> inputs, const Attrs& attrs) {
  if (building_graph()) {
    Node node{.op = def.name, .attrs = attrs};
    for (const Tensor& input : inputs) node.inputs.push_back(to_output(input));
    return add_node(std::move(node));
  }
  auto impl = std::make_shared<Operation::Impl>(def.name, &def, attrs,
                                                std::vector(inputs.begin(), inputs.end()));
  run_eagerly(def, inputs, attrs, &impl->outputs);
  Operation operation(std::move(impl));
  record_on_tapes(operation);
  return operation;
}

Tensor call(std::string_view op, std::initializer_list<Operand> inputs, const Attrs& attrs) {
  const OpDef& def = op_that_takes(op, attrs);
  std::array<Tensor, 4> few;  // Spares most calls an allocation.
  std::vector<Tensor> many(inputs.size() > few.size() ? inputs.size() : 0);
  const std::span<Tensor> tensors(many.empty() ? few.data() : many.data(), inputs.size());
  resolve(def, attrs, inputs, tensors);
  return apply_for_first_output(def, tensors, attrs);
}

Tensor call(std::string_view op, const std::vector<Tensor>& inputs, const Attrs& attrs) {
  return apply_for_first_output(op_that_takes(op, attrs), inputs, attrs);
}

Operation operation(std::string_view op, std::initializer_list<Operand> inputs,
                    const Attrs& attrs) {
  const OpDef& def = op_that_takes(op, attrs);
  std::vector<Tensor> tensors(inputs.size());
  resolve(def, attrs, inputs, tensors);
  return apply_op(def, tensors, attrs);
}

Operation operation(std::string_view op, const std::vector<Tensor>& inputs, const Attrs& attrs) {
  return apply_op(op_that_takes(op, attrs), inputs, attrs);
}

}  // namespace rillet
