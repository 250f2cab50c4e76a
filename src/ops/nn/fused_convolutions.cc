// A convolution with the steps before it, as TensorFlow 1's optimize_for_inference tool writes it.
#include "ops/array/padding.h"
#include "ops/image/resampling.h"
#include "ops/image/resize.h"
#include "ops/nn/convolution.h"
#include "ops/nn/windows.h"
#include "ops/support/composite.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

// Both ops end with the paddings and the filter.
int paddings_of(const OpContext& op) { return op.num_inputs() - 2; }
int filter_of(const OpContext& op) { return op.num_inputs() - 1; }

template <class Op>
bool resizes(const Op& op) {
  return op.num_inputs() == 4;
}

void fused_shape(Inference& op) {
  require(!is_channels_first(op), "the channels must come last");
  const Shape input = resizes(op) ? resized_images_shape(op) : op.with_rank(0, 4);
  op.set_shape(0, conv2d_shape(op, mirror_padded_shape(op, input, paddings_of(op)), filter_of(op)));
}

ir::Value resized_input(Lowering& op) {
  const auto along = [&](int axis) {
    return PixelGrid{.input_size = op.shape(0)[axis],
                     .output_size = op.ints(1)[axis - 1],
                     .align_corners = op.attr("resize_align_corners").as_bool()};
  };
  const ir::Value x = convert(op.input(0), DType::float32);
  return convert(interpolate_linearly(x, along(1), along(2)), op.dtype(0));
}

void lower_fused(Lowering& op) {
  const ir::Value x = resizes(op) ? resized_input(op) : op.input(0);
  lower_conv2d(op, mirror_padded(op, x, paddings_of(op)), filter_of(op));
}

void fused_gradient(Backprop& op) {
  differentiate_formula(op, [&](const std::vector<Tensor>& inputs) {
    Tensor x = inputs[0];
    if (resizes(op)) {
      const Attrs grid = {{"align_corners", op.attr("resize_align_corners")}};
      x = cast(call("ResizeBilinear", {x, inputs[1]}, grid), x.dtype());
    }
    x = call("MirrorPad", {x, inputs[inputs.size() - 2]}, op.attrs({"mode"}));
    return std::vector{call("Conv2D", {x, inputs.back()}, window_attrs(op))};
  });
}

void register_fused_convolutions(OpRegistry& ops) {
  ops.add({.name = "FusedPadConv2D",
           .doc = "MirrorPad, then Conv2D.",
           .signature = "input: T, paddings: int32, filter: T -> output: T where T: float",
           .shape = fused_shape,
           .lower = lower_fused,
           .gradient = fused_gradient});
  ops.add(
      {.name = "FusedResizeAndPadConv2D",
       .doc = "ResizeBilinear, MirrorPad, then Conv2D.",
       .signature = "input: T, size: int32, paddings: int32, filter: T -> output: T where T: float",
       .attrs = {{"resize_align_corners", false}},
       .shape = fused_shape,
       .lower = lower_fused,
       .gradient = fused_gradient,
       .resizes = true});
}

}  // namespace

extern const OpFamily kFusedConvolutionsFamily = {"Convolution", register_fused_convolutions};

}  // namespace rillet::ops
