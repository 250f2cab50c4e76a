// Resizing batches of images.
#include "ops/image/resize.h"

#include "ops/image/resampling.h"
#include "ops/support/composite.h"
#include "rillet/array.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::Value;

/// The map along axis 1 or 2 from an original image to a resized one.
using AxisMap = std::function<Resampling(Lowering& op, int axis, int64_t from, int64_t to)>;

PixelGrid pixel_grid(const OpContext& op, int64_t from, int64_t to) {
  const bool align_corners = op.attr("align_corners").as_bool();
  const bool half_pixel_centers =
      op.has_attr("half_pixel_centers") && op.attr("half_pixel_centers").as_bool();
  require(!align_corners || !half_pixel_centers,
          "align_corners and half_pixel_centers cannot both be set");
  return {from, to, align_corners, half_pixel_centers};
}

AxisMap on_grid(Resampling (*method)(const PixelGrid&)) {
  return [method](Lowering& op, int /*axis*/, int64_t from, int64_t to) {
    return method(pixel_grid(op, from, to));
  };
}

Resampling scaled_and_translated(Lowering& op, int axis, int64_t from, int64_t to) {
  const float scale = op.value(2).data<float>()[axis - 1];
  require(scale > 0, "scale must be positive, got {}", scale);
  return filtered_resampling(from, to, Filter::named(op.attr("kernel_type").as_string()), scale,
                             op.value(3).data<float>()[axis - 1], op.attr("antialias").as_bool());
}

void check_scale_and_translation(const Inference& op) {
  for (int input = 2; input < op.num_inputs(); ++input) {
    require(op.shape(input).is_compatible_with({2}), "{} must have two elements, got {}",
            op.input_name(input), op.type(input));
  }
}

/// For (images, size, ...).
void resized_shape(Inference& op) {
  check_scale_and_translation(op);
  op.set_shape(0, resized_images_shape(op));
}

/// For (grads, original_image, ...).
void original_shape(Inference& op) {
  const Shape resized = op.with_rank(0, 4);
  check_scale_and_translation(op);
  op.set_shape(0, merge_shapes(op.shape(1), {resized[0], kUnknownDim, kUnknownDim, resized[3]},
                               "the batch and the channels of original_image and grads"));
}

/// Input 0 in the dtype in which the output is computed.
Value operand(Lowering& op) {
  return convert(op.input(0), is_half(op.output_dtype()) ? DType::float32 : op.output_dtype());
}

LoweringRule lower_resize(AxisMap map) {
  return [map = std::move(map)](Lowering& op) {
    const auto along = [&](int axis) {
      return map(op, axis, op.shape(0)[axis], op.output_shape()[axis]);
    };
    const Resampling rows = along(1);
    const Resampling columns = along(2);
    set_rounded_output(op, 0, resample(operand(op), rows, columns));
  };
}

void lower_bilinear(Lowering& op) {
  const auto along = [&](int axis) {
    return pixel_grid(op, op.shape(0)[axis], op.output_shape()[axis]);
  };
  op.set_output(0, interpolate_linearly(operand(op), along(1), along(2)));
}

LoweringRule lower_backward(AxisMap map) {
  return [map = std::move(map)](Lowering& op) {
    const auto along = [&](int axis) {
      return map(op, axis, op.output_shape()[axis], op.shape(0)[axis]).transposed();
    };
    const Resampling rows = along(1);
    const Resampling columns = along(2);
    set_rounded_output(op, 0, resample(operand(op), rows, columns));
  };
}

Tensor size_of_images(const Tensor& images) { return slice(runtime_shape(images), {1}, {2}); }

/// Calls the op's transpose on its upstream gradient. The two differ only in their second input.
Tensor call_transpose(const Backprop& op, const std::string& name, const Attrs& defaults,
                      const Tensor& second_input) {
  std::vector<Tensor> inputs = {op.upstream(), second_input};
  for (int i = 2; i < op.num_inputs(); ++i) inputs.push_back(op.input(i));
  Attrs attrs;
  for (const auto& [key, value] : defaults) attrs.set(key, op.attr(key));
  return call(name, inputs, attrs);
}

/// A resize op that gives float32, and its `*Grad` op.
void add_interpolation(OpRegistry& ops, const std::string& name, const char* doc,
                       LoweringRule lower, const AxisMap& map, const Attrs& defaults,
                       const char* more_inputs = "", const char* grads_type = "float32") {
  const std::string gradient_op = name + "Grad";
  ops.add({.name = name,
           .doc = doc,
           .signature = fmt::format(
               "images: T, size: int32{} -> resized_images: float32 where T: real", more_inputs),
           .attrs = defaults,
           .shape = resized_shape,
           .lower = std::move(lower),
           .gradient =
               [=](Backprop& op) {
                 const Tensor& images = op.input(0);
                 if (!is_floating(images.dtype())) return;
                 // Not every one of TensorFlow's gradient ops takes another dtype.
                 const Tensor original = cast(images, DType::float32);
                 op.set(0,
                        cast(call_transpose(op, gradient_op, defaults, original), images.dtype()));
               },
           .resizes = true});
  ops.add({.name = gradient_op,
           .doc = fmt::format("The gradient of {}.", name),
           .signature = fmt::format("grads: {}, original_image: T{} -> output: T where T: float",
                                    grads_type, more_inputs),
           .attrs = defaults,
           .shape = original_shape,
           .lower = lower_backward(map),
           .gradient = [=](Backprop& op) {
             op.set(0, call_transpose(op, name, defaults, size_of_images(op.input(0))));
           }});
}

/// TensorFlow has no op for this gradient. The map along an axis is what it makes of an identity
/// matrix, and two products apply the transposes.
void resize_area_gradient(Backprop& op) {
  const Tensor& images = op.input(0);
  if (!is_floating(images.dtype())) return;
  const auto matrix = [&](int axis) {  // [resized, original]
    const Tensor original = dim_of(images, axis);
    const Tensor unit = expand_dims(expand_dims(eye(original), 1), 0);
    const Tensor size = stack({dim_of(op.output(), axis), Tensor::scalar(1)});
    return squeeze(call("ResizeArea", {unit, size}, op.attrs({"align_corners"})), {0, 2});
  };
  const Tensor by_rows = einsum("nijc,ih->nhjc", {op.upstream(), matrix(1)});
  op.set(0, cast(einsum("nhjc,jw->nhwc", {by_rows, matrix(2)}), images.dtype()));
}

void register_resize_ops(OpRegistry& ops) {
  const Attrs grid = {{"align_corners", false}, {"half_pixel_centers", false}};
  add_interpolation(ops, "ResizeBilinear", "Resizes images by linear interpolation.",
                    lower_bilinear, on_grid(linear_resampling), grid);
  add_interpolation(ops, "ResizeBicubic", "Resizes images by cubic interpolation.",
                    lower_resize(on_grid(cubic_resampling)), on_grid(cubic_resampling), grid);
  add_interpolation(ops, "ScaleAndTranslate", "Scales and shifts images through a named filter.",
                    lower_resize(scaled_and_translated), scaled_and_translated,
                    {{"kernel_type", "lanczos3"}, {"antialias", true}},
                    ", scale: float32, translation: float32", "T");
  ops.add({.name = "ResizeArea",
           .doc = "Resizes images by averaging the area that each new pixel covers.",
           .signature = "images: T, size: int32 -> resized_images: float32 where T: real",
           .attrs = {{"align_corners", false}},
           .shape = resized_shape,
           .lower = lower_resize(on_grid(area_resampling)),
           .gradient = resize_area_gradient,
           .resizes = true});

  const auto transposed_by = [grid](const char* name) {
    return [grid, name](Backprop& op) {
      op.set(0, call_transpose(op, name, grid, size_of_images(op.input(0))));
    };
  };
  ops.add({.name = "ResizeNearestNeighbor",
           .doc = "Resizes images by repeating or dropping pixels.",
           .signature = "images: T, size: int32 -> resized_images: T where T: real",
           .attrs = grid,
           .shape = resized_shape,
           .lower = lower_resize(on_grid(nearest_resampling)),
           .gradient = transposed_by("ResizeNearestNeighborGrad"),
           .resizes = true});
  ops.add({.name = "ResizeNearestNeighborGrad",
           .doc = "The gradient of ResizeNearestNeighbor.",
           .signature = "grads: T, size: int32 -> output: T where T: real",
           .attrs = grid,
           .shape = resized_shape,
           .lower = lower_backward(on_grid(nearest_resampling)),
           .gradient = transposed_by("ResizeNearestNeighbor")});
}

}  // namespace

extern const OpFamily kResizeFamily = {"Image resizing", register_resize_ops};

Shape resized_images_shape(Inference& op) {
  const Shape images = op.with_rank(0, 4);
  require(op.shape(1).is_compatible_with({2}), "size must hold a height and a width, got {}",
          op.type(1));
  const Shape size = op.as_shape(1);
  require(size.dim(0) != 0 && size.dim(1) != 0, "size must be positive, got {}", size);
  require(images[1] != 0 && images[2] != 0 && images[3] != 0, "the images cannot be empty, got {}",
          op.type(0));
  return {images[0], size.dim(0), size.dim(1), images[3]};
}

}  // namespace rillet::ops
