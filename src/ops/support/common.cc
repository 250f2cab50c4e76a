#include "ops/support/common.h"

namespace rillet::ops {

void same_shape(Inference& op) { op.set_shape(0, op.shape(0)); }

void merged_shape(Inference& op) {
  Shape shape = Shape::unknown();
  for (int i = 0; i < op.num_inputs(); ++i)
    shape = merge_shapes(shape, op.shape(i), "the inputs' shapes");
  op.set_shape(0, shape);
}

void broadcast_shape(Inference& op) {
  Shape shape;
  for (int i = 0; i < op.num_inputs(); ++i) shape = broadcast_shapes(shape, op.shape(i));
  op.set_shape(0, shape);
}

void scalar_shape(Inference& op) {
  for (int i = 0; i < op.num_outputs(); ++i) op.set_shape(i, {});
}

void lower_to_host_call(Lowering& op, ir::HostFunction function) {
  ir::HostCall call{
      .name = op.node().op, .function = std::move(function), .has_effect = op.node().def->stateful};
  for (int i = 0; i < op.num_outputs(); ++i) call.results.push_back(op.output_type(i));
  const std::vector<ir::Value> results = op.builder().host_call(std::move(call), op.inputs());
  for (int i = 0; i < op.num_outputs(); ++i) op.set_output(i, results[i]);
}

void no_gradient(Backprop& /*op*/) {}

void pass_gradient(Backprop& op) { op.set(0, op.raw_upstream(0)); }

void differentiate_again(
    Backprop& op, const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& forward) {
  GradientTape tape;
  std::vector<Tensor> inputs;
  for (int i = 0; i < op.num_inputs(); ++i) {
    inputs.push_back(call("Identity", {op.input(i)}));  // One tensor may be several arguments.
    if (op.needs(i)) tape.watch(inputs.back());
  }
  const std::vector<Tensor> outputs = forward(inputs);
  std::vector<Tensor> targets;
  GradientOptions options;
  for (int i = 0; i < op.num_outputs(); ++i) {
    if (!op.raw_upstream(i).connected()) continue;
    targets.push_back(outputs.at(i));
    options.upstream.push_back(op.upstream(i));
  }
  op.results() = tape.gradients(targets, inputs, options);
}

Tensor runtime_shape(const Tensor& x, DType dtype) {
  if (x.shape().is_fully_known()) return to_tensor(Array::from_ints(dtype, x.shape().to_vector()));
  return call("Shape", {x}, {{"out_type", dtype}});
}

Tensor unbroadcast(const Tensor& gradient, const Tensor& operand) {
  const Shape& wide = gradient.shape();
  const Shape& shape = operand.shape();
  if (!wide.is_fully_known() || !shape.is_fully_known()) {
    const Tensor target = runtime_shape(operand);
    const Tensor axes = call("BroadcastGradientArgs", {target, runtime_shape(gradient)});
    return call("Reshape", {call("Sum", {gradient, axes}), target});
  }
  if (wide == shape) return gradient;
  Ints axes;
  for (int axis = 0; axis < wide.rank(); ++axis) {
    const int own = axis - (wide.rank() - shape.rank());
    if (own < 0 || shape[own] != wide[axis]) axes.push_back(axis);
  }
  return call("Reshape", {call("Sum", {gradient, axes}), shape});
}

Tensor conjugated(const Tensor& x) { return is_complex(x.dtype()) ? call("Conj", {x}) : x; }

}  // namespace rillet::ops
