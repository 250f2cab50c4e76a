// Gradients that the user stops or defines.
#include "ops/control/custom_gradient.h"

#include "graph/gradient_function.h"
#include "ops/support/common.h"
#include "runtime/replay.h"
#include "runtime/trace.h"

namespace rillet {
namespace {

/// The type that a gradient of `x` has. Its dtype is invalid if that is not known.
Type gradient_type(const Tensor& x) {
  const TensorInfo info = info_of(x);
  return x.dtype() == DType::resource ? info.held.value_or(TensorInfo().type) : info.type;
}

void check_gradient_type(const Type& gradient, const Type& input) {
  require(input.dtype == DType::invalid ||
              (gradient.dtype == input.dtype && gradient.shape.is_compatible_with(input.shape)),
          "a custom gradient must have the dtype and the shape of its input {}, got {}", input,
          gradient);
}

void checked_gradient_shape(Inference& op) {
  check_gradient_type(op.type(0), {op.dtype(0), op.as_shape(1)});
  ops::same_shape(op);
}

/// `gradient`, after a check against `input`, which the run finishes if shapes are unknown.
Tensor checked_gradient(const Tensor& gradient, const Tensor& input) {
  const Type expected = gradient_type(input);
  check_gradient_type({gradient.dtype(), gradient.shape()}, expected);
  if (holds_objects(expected.dtype) ||
      (gradient.shape().is_fully_known() && expected.shape.is_fully_known())) {
    return gradient;
  }
  return call("_CheckedGradient",
              {gradient, call(input.dtype() == DType::resource ? "VariableShape" : "Shape", {input},
                              {{"out_type", DType::int64}})});
}

// The rule is traced at once and kept as a function. A C++ closure would still refer to the old
// tensors after the node is copied into another graph.
Traced trace_backward(const Tensor& result, const Sources& sources,
                      const BackwardFunction& backward, Ints& connected) {
  Trace trace(Trace::Capture::differentiable);
  const std::vector<Gradient> gradients = backward(trace.parameter(info_of(result)));
  require(gradients.size() == sources.size(),
          "a custom gradient must return {} gradients, one for each input, got {}", sources.size(),
          gradients.size());
  std::vector<Tensor> results;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!gradients[i].connected()) continue;
    connected.push_back(static_cast<int64_t>(i));
    const Tensor& gradient = results.emplace_back(gradients[i].dense());
    check_gradient_type({gradient.dtype(), gradient.shape()}, gradient_type(sources[i].tensor()));
  }
  return trace.finish(results);
}

}  // namespace

namespace ops {
extern const OpFamily kCustomGradientFamily = {
    "Sources and identities", [](OpRegistry& ops) {
      const auto lower_first = [](Lowering& op) { op.set_output(0, op.input(0)); };
      ops.add({.name = "_CustomGradient",
               .doc = "Its first input, differentiated by a function of its own.",
               .signature = "result: T, sources: *Tsources, captured: *Tcaptured -> output: T",
               .shape = ops::same_shape,
               .lower = lower_first,
               .gradient = ops::apply_gradient_function});
      ops.add({.name = "_CheckedGradient",
               .doc = "A custom gradient, if it has the shape of its input.",
               .signature = "gradient: T, shape: int64 -> output: T",
               .shape = checked_gradient_shape,
               .lower = lower_first,
               .gradient = ops::pass_gradient});
    }};
}  // namespace ops

void ops::apply_gradient_function(Backprop& op) {
  const auto custom = gradient_function_of(op.operation().attrs(), op.num_inputs());
  require(custom && custom->upstreams <= op.num_outputs(), "the node has no gradient function");
  std::vector<Tensor> arguments;
  arguments.reserve(custom->upstreams + custom->captures);
  for (int i = 0; i < custom->upstreams; ++i) arguments.push_back(op.upstream(i));
  for (int i = op.num_inputs() - custom->captures; i < op.num_inputs(); ++i)
    arguments.push_back(op.input(i));
  const std::vector<Tensor> results = replay(flatten_alone(custom->function->body()), arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    const int input = static_cast<int>(custom->targets[i]);
    if (op.needs(input)) op.set(input, checked_gradient(results[i], op.input(input)));
  }
}

Tensor custom_gradient(const Tensor& result, const Sources& inputs,
                       const BackwardFunction& backward) {
  Ints connected;
  const Traced traced = trace_backward(result, inputs, backward, connected);
  std::vector<Tensor> operands = {result};
  std::vector<DType> source_dtypes;
  for (const Source& source : inputs)
    source_dtypes.push_back(operands.emplace_back(source.tensor()).dtype());
  operands.insert(operands.end(), traced.captures.begin(), traced.captures.end());
  const FunctionRef function =
      std::make_shared<const FunctionDef>("backward", flatten_alone(traced.body));
  return call("_CustomGradient", operands,
              {{"Tsources", source_dtypes}, {"connected", connected}, {"_backward", function}});
}

}  // namespace rillet
