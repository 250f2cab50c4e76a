// Greyscale morphological dilation: a convolution with maximum for sum, and sum for product.
#include <limits>

#include "ops/nn/windows.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

Sliding dilation_sliding(const OpContext& op) {
  return {op, 2, op.attr("strides").as_ints(), op.attr("rates").as_ints()};
}

Shape dilated_shape(const Inference& op) {
  FeatureMaps maps = FeatureMaps::of(op.with_rank(0, 4), false);
  const Shape filter = op.with_rank(1, 3);
  maps.spatial = dilation_sliding(op).output(maps.spatial, filter.slice(0, 2));
  maps.channels = merge_dims(maps.channels, filter[2], "the input's and the filter's channels");
  return maps.to_shape(false);
}

WindowTaps taps_of(Lowering& op) {
  const ir::Window window =
      dilation_sliding(op).window(op.shape(0).slice(1, 3), op.shape(1).slice(0, 2));
  return {op.input(0), window, Outside::nothing};
}

/// [batch, window, tap, channel]: the input plus the filter, and the least number for padding.
Value tap_sums(Lowering& op) {
  const WindowTaps taps = taps_of(op);
  const Shape places = taps.places().shape();
  const Value sums = taps.values() + reshape(op.input(1), {places[1], op.shape(1)[2]});
  return select(reshape(taps.places(), places.concat({1})) >= 0, sums,
                op.builder().constant(ir::identity_of(ScalarOp::maximum, sums.dtype())));
}

/// The output's gradient at the first greatest tap of each window, and zero at the others.
Value routed_gradient(Lowering& op) {
  const Value sums = tap_sums(op);
  Shape shape = sums.shape();
  const Value tap = op.builder().iota(DType::int64, shape, 2);
  shape[2] = 1;
  const Value best = reshape(arg_reduce(ScalarOp::maximum, sums, 2), shape);
  return select(equal(tap, best), reshape(op.input(2), shape), 0);
}

void lower_dilation_input_gradient(Lowering& op) {
  op.set_output(0, taps_of(op).add_up(routed_gradient(op)));
}

void lower_dilation_filter_gradient(Lowering& op) {
  op.set_output(0, reshape(reduce(ScalarOp::add, routed_gradient(op), {0, 1}), op.shape(1)));
}

/// A gradient op is linear in `out_backprop`. Its transpose reads, at each window's best tap, a
/// change of the input (`of` is 0) or of the filter (1).
void gradient_of_backprop(Backprop& op, int of) {
  for (const int i : {0, 1}) {
    if (op.needs(i)) op.set(i, zeros_like(op.input(i)));
  }
  if (!op.needs(2)) return;

  const Tensor& filter = op.input(1);
  const Tensor taps = dim_of(filter, 0) * dim_of(filter, 1);
  // A depthwise convolution with one filter for each tap lays the taps out along a last axis.
  const Tensor selectors =
      expand_dims(ones_like(filter), -1) *
      reshape(eye(taps, filter.dtype()),
              stack({dim_of(filter, 0), dim_of(filter, 1), Tensor::scalar(1), taps}));
  const auto of_input = [&](const Tensor& x) {
    const Tensor all = call("DepthwiseConv2dNative", {x, selectors},
                            op.attrs({"strides", "padding"}).set("dilations", op.attr("rates")));
    return reshape(all, concat({runtime_shape(op.input(2)), expand_dims(taps, 0)}, 0));
  };
  const auto of_filter = [&](const Tensor& f) {
    return transpose(reshape(f, stack({taps, dim_of(f, 2)})), {1, 0});
  };

  const Tensor sums =
      where(of_input(ones_like(op.input(0))) > 0, of_input(op.input(0)) + of_filter(filter),
            -std::numeric_limits<double>::infinity());
  const Tensor best = one_hot(argmax(sums, -1), taps, {.dtype = filter.dtype()});
  op.set(2, sum(best * (of == 0 ? of_input(op.upstream()) : of_filter(op.upstream())), -1));
}

OpDef backprop_op(const char* name, int of, LoweringRule lower) {
  return {
      .name = name,
      .doc = fmt::format("The gradient of Dilation2D for its {}.", of == 0 ? "input" : "filter"),
      .signature =
          fmt::format("input: T, filter: T, out_backprop: T -> {}_backprop: T where T: real",
                      of == 0 ? "in" : "filter"),
      .shape =
          [of](Inference& op) {
            merge_shapes(op.shape(2), dilated_shape(op),
                         "the shapes of out_backprop and of the dilated input");
            op.set_shape(0, op.with_rank(of, 4 - of));
          },
      .lower = std::move(lower),
      .gradient = [of](Backprop& op) { gradient_of_backprop(op, of); }};
}

void register_dilation_ops(OpRegistry& ops) {
  ops.add({.name = "Dilation2D",
           .doc = "The maximum over each window of the input plus the filter.",
           .signature = "input: T, filter: T -> output: T where T: real",
           .shape = [](Inference& op) { op.set_shape(0, dilated_shape(op)); },
           .lower =
               [](Lowering& op) {
                 op.set_output(
                     0, reshape(reduce(ScalarOp::maximum, tap_sums(op), {2}), op.output_shape()));
               },
           .gradient =
               [](Backprop& op) {
                 const std::vector inputs = {op.input(0), op.input(1), op.upstream()};
                 if (op.needs(0))
                   op.set(0, call("Dilation2DBackpropInput", inputs, window_attrs(op)));
                 if (op.needs(1))
                   op.set(1, call("Dilation2DBackpropFilter", inputs, window_attrs(op)));
               }});
  ops.add(backprop_op("Dilation2DBackpropInput", 0, lower_dilation_input_gradient));
  ops.add(backprop_op("Dilation2DBackpropFilter", 1, lower_dilation_filter_gradient));
}

}  // namespace

extern const OpFamily kDilationFamily = {"Morphology", register_dilation_ops};

}  // namespace rillet::ops
