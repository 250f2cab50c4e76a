// Ops that read images at positions which are themselves data.
#include <algorithm>
#include <array>
#include <limits>

#include "core/vector_loop.h"
#include "ops/support/composite.h"
#include "rillet/array.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

Value column(Value matrix, int index) {
  return reshape(slice_axis(matrix, 1, index, 1), {matrix.dim(0), 1, 1});
}

/// A value for each pixel, shaped to broadcast over the channels.
Value per_pixel(Value x) { return reshape(x, x.shape().concat({1})); }

Value lerp(Value from, Value to, Value share) { return from + (to - from) * per_pixel(share); }

Value clamped_position(Value position, int64_t size) {
  return (position >= 0) & (position <= static_cast<double>(size - 1));
}

/// Halves go away from zero.
Value nearest_pixel(Value position) {
  return unary(ScalarOp::sign, position) * floor(abs(position) + 0.5);
}

/// The number among all pixels of the one at whole coordinates, or -1 where `valid` is false.
Value pixel_number(const Shape& images, Value image, Value y, Value x, Value valid) {
  const auto whole = [](Value number) { return convert(number, DType::int64); };
  const Value row = whole(image) * static_cast<double>(images[1]) + whole(y);
  return select(valid, row * static_cast<double>(images[2]) + whole(x), -1);
}

Value read_pixels(Value images, Value numbers) {
  const Shape shape = images.shape();
  return gather(reshape(images, {shape.slice(0, 3).num_elements(), shape[3]}), numbers);
}

/// For (images, four corners' numbers, down, across, fill).
void blend_corners(std::span<const Array> operands, std::span<Array> results) {
  const int64_t channels = operands[0].shape()[3];
  const int64_t pixels = operands[0].shape().slice(0, 3).num_elements();
  const float* images = operands[0].data<float>().data();
  const int64_t* numbers = operands[1].data<int64_t>().data();
  const float* downs = operands[2].data<float>().data();
  const float* acrosses = operands[3].data<float>().data();
  const float* fill = operands[4].data<float>().data();
  float* out = results[0].mutable_data<float>().data();
  const int64_t count = operands[2].size();
  for (int64_t i = 0; i < count; ++i, out += channels) {
    const auto corner = [&](int which) {
      const int64_t number = numbers[which * count + i];
      // Past 2^24 pixels, float32 can round a position out of the image.
      return number < 0 || number >= pixels ? fill : images + number * channels;
    };
    const std::array at = {corner(0), corner(1), corner(2), corner(3)};
    if (at == std::array{fill, fill, fill, fill}) {
      std::copy_n(fill, channels, out);
      continue;
    }
    const float down = downs[i];
    const float across = acrosses[i];
    vector_loop(channels, [=](int64_t c) {
      const float upper = at[0][c] + (at[1][c] - at[0][c]) * across;
      const float lower = at[2][c] + (at[3][c] - at[2][c]) * across;
      out[c] = upper + (lower - upper) * down;
    });
  }
}

/// The transpose of that, for (gradient, four corners' numbers, down, across).
template <class T>
void spread_to_corners(std::span<const Array> operands, std::span<Array> results) {
  const int64_t pixels = results[0].shape()[0];
  const int64_t channels = results[0].shape()[1];
  const float* gradient = operands[0].data<float>().data();
  const int64_t* numbers = operands[1].data<int64_t>().data();
  const std::span<const float> downs = operands[2].data<float>();
  const std::span<const float> acrosses = operands[3].data<float>();
  const std::span<T> sums = results[0].mutable_data<T>();
  std::ranges::fill(sums, 0);
  for (size_t i = 0; i < downs.size(); ++i, gradient += channels) {
    for (size_t corner = 0; corner < 4; ++corner) {
      const int64_t number = numbers[corner * downs.size() + i];
      if (number < 0 || number >= pixels) continue;
      const float down = corner < 2 ? 1 - downs[i] : downs[i];
      const float across = corner % 2 == 0 ? 1 - acrosses[i] : acrosses[i];
      T* const sum = sums.data() + number * channels;
      vector_loop(channels, [=](int64_t c) { sum[c] += gradient[c] * down * across; });
    }
  }
}

using CornerNumbers = std::function<Value(bool lower, bool right)>;

/// The operands of those two kernels that say where each position lies.
std::vector<Value> placement(const CornerNumbers& corner, Value down, Value across) {
  const std::vector corners = {corner(false, false), corner(false, true), corner(true, false),
                               corner(true, true)};
  const Shape positions = corners[0].shape();
  return {ir::concat(corners, 0), broadcast_to(down, positions), broadcast_to(across, positions)};
}

/// Interpolates in float32 between the pixels that `corner(lower, right)` numbers, where -1 stands
/// for `fill`. As primitives, this would store each corner at the size of the whole result.
Value interpolate(Value images, const CornerNumbers& corner, Value down, Value across, Value fill) {
  const std::vector<Value> at = placement(corner, down, across);
  const Shape pixel = {images.dim(3)};
  return images.builder().host_call(
      {"interpolate", blend_corners, {{DType::float32, at[1].shape().concat(pixel)}}},
      {convert(images, DType::float32), at[0], at[1], at[2],
       broadcast_to(convert(fill, DType::float32), pixel)})[0];
}

/// Returns whether an attribute is the first of its two values.
bool is_first_of(const OpContext& op, const char* attr, const char* first, const char* second) {
  const std::string& value = op.attr(attr).as_string();
  require(value == first || value == second, "{} must be {} or {}, got '{}'", attr, first, second,
          value);
  return value == first;
}

Shape positive_size(const Inference& op, int input) {
  require(op.shape(input).is_compatible_with({2}), "{} must hold a height and a width, got {}",
          op.input_name(input), op.type(input));
  const Shape size = op.as_shape(input);
  require(size.dim(0) != 0 && size.dim(1) != 0, "{} must be positive, got {}", op.input_name(input),
          size);
  return {size.dim(0), size.dim(1)};
}

// CropAndResize.

/// Where the pixels of crops[boxes, height, width] lie in their images.
class Crops {
 public:
  /// The boxes are input `boxes`, and the numbers of their images the next.
  Crops(Lowering& op, int boxes, Shape images, const Shape& crops)
      : images_(std::move(images)),
        boxes_(reshape(op.input(boxes), {crops[0], 4})),
        image_(reshape(op.input(boxes + 1), {crops[0], 1, 1})),
        y_(positions(0, crops[1])),
        x_(positions(1, crops[2])),
        inside_(clamped_position(y_, images_[1]) & clamped_position(x_, images_[2])) {
    check_indices(op.input(boxes + 1), images_[0], "box_ind");
  }

  Value inside() const { return per_pixel(inside_); }
  Value nearest() const { return number(nearest_pixel(y_), nearest_pixel(x_)); }
  /// One of the four pixels around each position.
  Value corner(bool lower, bool right) const {
    return number(unary(lower ? ScalarOp::ceil : ScalarOp::floor, y_),
                  unary(right ? ScalarOp::ceil : ScalarOp::floor, x_));
  }
  /// How far each position is from the upper and from the left corner.
  Value down() const { return y_ - floor(y_); }
  Value across() const { return x_ - floor(x_); }

 private:
  /// Along the rows (0) or the columns (1). The order of operations is TensorFlow's, since
  /// rounding decides whether a position on the edge is inside.
  Value positions(int axis, int64_t count) const {
    const Value first = column(boxes_, axis);
    const Value last = column(boxes_, axis + 2);
    const auto extent = static_cast<double>(images_[axis + 1] - 1);
    if (count == 1) return 0.5 * (first + last) * extent;
    const Value steps = boxes_.builder().iota(
        DType::float32, axis == 0 ? Shape{1, count, 1} : Shape{1, 1, count}, axis + 1);
    return first * extent + steps * ((last - first) * extent / static_cast<double>(count - 1));
  }

  Value number(Value y, Value x) const { return pixel_number(images_, image_, y, x, inside_); }

  Shape images_;
  Value boxes_;
  Value image_;
  Value y_;
  Value x_;
  Value inside_;
};

bool is_bilinear(const OpContext& op) { return is_first_of(op, "method", "bilinear", "nearest"); }

int64_t count_boxes(const Inference& op, int boxes) {
  if (op.shape(boxes).num_elements() == 0 && op.shape(boxes + 1).num_elements() == 0) return 0;
  const Shape shape = merge_shapes(op.shape(boxes), {kUnknownDim, 4},
                                   "the shapes of the boxes and of a list of corners");
  return merge_dims(shape[0], op.with_rank(boxes + 1, 1)[0], "the lengths of boxes and box_ind");
}

Shape cropped_images(const Shape& shape) {
  Shape images = merge_shapes(shape, Shape::unknown(4), "the ranks of the images and of a batch");
  require(images[1] != 0 && images[2] != 0, "the images cannot be empty, got {}", images);
  return images;
}

void check_crops_gradient(const Inference& op, int boxes, const Shape& images) {
  merge_shapes(op.shape(0), {count_boxes(op, boxes), kUnknownDim, kUnknownDim, images[3]},
               "the shapes of grads and of the crops");
}

void lower_crop_and_resize(Lowering& op) {
  const Value finite = abs(op.input(1)) < std::numeric_limits<double>::infinity();
  op.builder().check({reduce(ScalarOp::bit_and, reshape(finite, {finite.size()}), {0})},
                     [](std::span<const Array> operands) {
                       require(operands[0].item<bool>(), "the boxes must be finite");
                     });
  const Crops crops(op, 1, op.shape(0), op.output_shape());
  const Value fill = op.builder().scalar(DType::float32, op.attr("extrapolation_value").as_float());
  if (is_bilinear(op)) {
    op.set_output(0, interpolate(op.input(0), std::bind_front(&Crops::corner, &crops), crops.down(),
                                 crops.across(), fill));
  } else {
    const Value pixels = convert(read_pixels(op.input(0), crops.nearest()), DType::float32);
    op.set_output(0, select(crops.inside(), pixels, fill));
  }
}

void lower_crops_image_gradient(Lowering& op) {
  const Shape shape = op.output_shape();
  const Crops crops(op, 1, shape, op.shape(0));
  Value sums =
      widen(op.builder().fill(op.output_dtype(), {shape.slice(0, 3).num_elements(), shape[3]}, 0));
  if (is_bilinear(op)) {
    const std::vector<Value> at =
        placement(std::bind_front(&Crops::corner, &crops), crops.down(), crops.across());
    const auto spread =
        sums.dtype() == DType::float32 ? spread_to_corners<float> : spread_to_corners<double>;
    sums = op.builder().host_call({"spread", spread, {sums.type()}},
                                  {op.input(0), at[0], at[1], at[2]})[0];
  } else {
    sums = scatter(ScalarOp::add, sums, crops.nearest(), convert(op.input(0), sums.dtype()));
  }
  set_rounded_output(op, 0, reshape(sums, shape));
}

void lower_crops_boxes_gradient(Lowering& op) {
  const Shape shape = op.shape(0);
  const Crops crops(op, 2, op.shape(1), shape);
  const auto read = [&](bool lower, bool right) {
    return convert(read_pixels(op.input(1), crops.corner(lower, right)), DType::float32);
  };
  const Value top_left = read(false, false);
  const Value top_right = read(false, true);
  const Value bottom_left = read(true, false);
  const Value bottom_right = read(true, true);
  const std::array slopes = {lerp(bottom_left - top_left, bottom_right - top_right, crops.across()),
                             lerp(top_right - top_left, bottom_right - bottom_left, crops.down())};

  std::vector<Value> by_edge(4);
  for (const int axis : {0, 1}) {
    const int64_t count = shape[axis + 1];
    const Value moved = select(crops.inside(), op.input(0) * slopes[axis], 0);
    const Value by_position = reduce(ScalarOp::add, moved, {2 - axis, 3}) *
                              static_cast<double>(op.shape(1)[axis + 1] - 1);
    // The share of each position that the box's far edge decides.
    const Value share =
        count == 1 ? op.builder().scalar(DType::float32, 0.5)
                   : op.builder().iota(DType::float32, {count}) / static_cast<double>(count - 1);
    by_edge[axis] = reduce(ScalarOp::add, by_position * (1 - share), {1}, true);
    by_edge[axis + 2] = reduce(ScalarOp::add, by_position * share, {1}, true);
  }
  op.set_output(0, ir::concat(by_edge, 1));
}

Tensor crop_size_of(const Tensor& crops) { return slice(runtime_shape(crops), {1}, {2}); }

/// As in TensorFlow, the boxes get the bilinear gradient whatever the method.
void crop_and_resize_gradient(Backprop& op) {
  const Tensor& images = op.input(0);
  if (op.needs(0) && is_floating(images.dtype())) {
    op.set(0, call("CropAndResizeGradImage",
                   {op.upstream(), op.input(1), op.input(2), runtime_shape(images)},
                   op.attrs({"method"}).set("T", images.dtype())));
  }
  if (op.needs(1)) {
    op.set(1, call("CropAndResizeGradBoxes", {op.upstream(), images, op.input(1), op.input(2)}));
  }
}

void crops_image_gradient_gradient(Backprop& op) {
  if (op.needs(0)) {
    op.set(0, call("CropAndResize",
                   {op.upstream(), op.input(1), op.input(2), crop_size_of(op.input(0))},
                   op.attrs({"method"})));
  }
  if (op.needs(1) && op.attr("method").as_string() == "bilinear") {
    op.set(1,
           call("CropAndResizeGradBoxes", {op.input(0), op.upstream(), op.input(1), op.input(2)}));
  }
}

/// Bilinear cropping as two products with matrices of weights, all of whose ops have gradients.
Tensor crop_by_products(const Tensor& images, const Tensor& boxes, const Tensor& crops) {
  const auto weights = [&](int axis) {  // [box, position in the crop, position in the image]
    const Tensor count = cast(dim_of(crops, axis + 1), DType::float32);
    const Tensor extent = cast(dim_of(images, axis + 1), DType::float32) - 1;
    const Tensor share = where(count > 1, range(count) / maximum(count - 1, 1), 0.5);
    const Tensor first = slice(boxes, {0, axis}, {-1, 1});
    const Tensor last = slice(boxes, {0, axis + 2}, {-1, 1});
    const Tensor position = expand_dims((first + (last - first) * share) * extent, -1);
    const Tensor tent = maximum(1 - abs(position - range(extent + 1)), 0);
    return where(position >= 0 && position <= extent, tent, 0);
  };
  const Tensor rows = einsum("nih,nhwc->niwc", {weights(0), cast(images, DType::float32)});
  return einsum("njw,niwc->nijc", {weights(1), rows});
}

void crops_boxes_gradient_gradient(Backprop& op) {
  differentiate_formula(op, [](const std::vector<Tensor>& inputs) -> std::vector<Tensor> {
    GradientTape tape;
    tape.watch(inputs[2]);
    const Tensor crops = crop_by_products(gather(inputs[1], inputs[3]), inputs[2], inputs[0]);
    return {tape.gradient(crops, inputs[2], {.upstream = {inputs[0]}})};
  });
}

void add_crop_and_resize(OpRegistry& ops) {
  const Attrs defaults = {{"method", "bilinear"}, {"extrapolation_value", 0.0}};
  ops.add({.name = "CropAndResize",
           .doc = "Cuts boxes out of images, and resizes them all to one size.",
           .signature = "image: T, boxes: float32, box_ind: int32, crop_size: int32 -> "
                        "crops: float32 where T: real",
           .attrs = defaults,
           .shape =
               [](Inference& op) {
                 const Shape size = positive_size(op, 3);
                 op.set_shape(
                     0, {count_boxes(op, 1), size[0], size[1], cropped_images(op.shape(0))[3]});
               },
           .lower = lower_crop_and_resize,
           .gradient = crop_and_resize_gradient,
           .resizes = true});
  ops.add({.name = "CropAndResizeGradImage",
           .doc = "The gradient of CropAndResize for the images.",
           .signature = "grads: float32, boxes: float32, box_ind: int32, image_size: int32 -> "
                        "output: T where T: float",
           .attrs = {{"method", "bilinear"}},
           .shape =
               [](Inference& op) {
                 const Shape images = cropped_images(op.as_shape(3));
                 check_crops_gradient(op, 1, images);
                 op.set_shape(0, images);
               },
           .lower = lower_crops_image_gradient,
           .gradient = crops_image_gradient_gradient});
  ops.add({.name = "CropAndResizeGradBoxes",
           .doc = "The gradient of CropAndResize for the boxes.",
           .signature = "grads: float32, image: T, boxes: float32, box_ind: int32 -> "
                        "output: float32 where T: real",
           .shape =
               [](Inference& op) {
                 check_crops_gradient(op, 2, cropped_images(op.shape(1)));
                 op.set_shape(0, {count_boxes(op, 2), 4});
               },
           .lower = lower_crops_boxes_gradient,
           .gradient = crops_boxes_gradient_gradient});
}

// Projective transforms.

/// Brings a position that is outside the image back in, as `fill_mode` says.
Value folded(Value position, int64_t pixels, const std::string& mode) {
  if (mode == "CONSTANT") return position;
  const auto size = static_cast<double>(pixels);
  if (mode == "REFLECT") {
    const Value phase = position - floor(position / (2 * size)) * (2 * size);
    position = select(phase < size, phase, 2 * size - 1 - phase);
  } else if (mode == "WRAP") {
    const Value turns = floor(abs(position) / std::max(size - 1, 1.0));
    position = select(position < 0, position + (turns + 1) * size,
                      select(position > size - 1, position - turns * size, position));
  } else {
    require(mode == "NEAREST", "fill_mode must be CONSTANT, REFLECT, WRAP or NEAREST, got '{}'",
            mode);
  }
  return minimum(maximum(position, 0), size - 1);
}

void projective_shape(Inference& op) {
  const Shape images = op.with_rank(0, 4);
  const Shape transforms = op.with_rank(1, 2);
  require((compatible(transforms[0], 1) || compatible(transforms[0], images[0])) &&
              compatible(transforms[1], 8),
          "transforms must be 8 numbers for all of the images {} or for each, got {}", images,
          op.type(1));
  if (op.num_inputs() > 3) op.with_rank(3, 0);
  const Shape size = positive_size(op, 2);
  op.set_shape(0, {images[0], size[0], size[1], images[3]});
}

void lower_projective_transform(Lowering& op) {
  const Shape images = op.shape(0);
  const Value fill =
      op.num_inputs() > 3 ? convert(op.input(3), op.dtype(0)) : op.builder().scalar(op.dtype(0), 0);
  const auto place = [&](DType dtype, int axis) {
    return op.builder().iota(dtype, op.output_shape().slice(0, 3), axis);
  };
  const auto linear = [&](int first) {
    return column(op.input(1), first) * place(DType::float32, 2) +
           column(op.input(1), first + 1) * place(DType::float32, 1);
  };
  const Value divisor = linear(6) + 1;
  const std::string& mode = op.attr("fill_mode").as_string();
  const Value x = folded((linear(0) + column(op.input(1), 2)) / divisor, images[2], mode);
  const Value y = folded((linear(3) + column(op.input(1), 5)) / divisor, images[1], mode);

  const auto number = [&](Value row, Value col) {
    const Value inside =
        clamped_position(row, images[1]) & clamped_position(col, images[2]) & not_equal(divisor, 0);
    return pixel_number(images, place(DType::int64, 0), row, col, inside);
  };
  if (is_first_of(op, "interpolation", "NEAREST", "BILINEAR")) {
    const Value numbers = number(nearest_pixel(y), nearest_pixel(x));
    op.set_output(0, select(per_pixel(numbers) >= 0, read_pixels(op.input(0), numbers), fill));
  } else {
    const auto corner = [&](bool lower, bool right) {
      return number(floor(y) + (lower ? 1 : 0), floor(x) + (right ? 1 : 0));
    };
    set_rounded_output(op, 0, interpolate(op.input(0), corner, y - floor(y), x - floor(x), fill));
  }
}

/// TensorFlow's convention: the gradient is warped back by the inverse transform. That is exact for
/// transforms which move whole pixels, and an approximation otherwise.
void projective_gradient(Backprop& op) {
  const Tensor matrices =
      reshape(pad(op.input(1), Tensor::of({0, 0, 0, 1}, {2, 2}), 1), {-1, 3, 3});
  const Tensor inverses = reshape(call("MatrixInverse", {matrices}), {-1, 9});
  const Tensor transforms = slice(inverses, {0, 0}, {-1, 8}) / slice(inverses, {0, 8}, {-1, 1});
  op.set(0, call("ImageProjectiveTransformV3",
                 {op.upstream(), transforms, crop_size_of(op.input(0)), 0.0F},
                 op.attrs({"interpolation", "fill_mode"})));
}

void register_image_sampling_ops(OpRegistry& ops) {
  add_crop_and_resize(ops);
  for (const bool has_fill : {false, true}) {
    ops.add(
        {.name = has_fill ? "ImageProjectiveTransformV3" : "ImageProjectiveTransformV2",
         .doc = "Warps images by projective maps from output to input positions.",
         .signature = fmt::format("images: dtype, transforms: float32, output_shape: int32{} -> "
                                  "transformed_images: dtype where dtype: real",
                                  has_fill ? ", fill_value: float32" : ""),
         .attrs = {{"fill_mode", "CONSTANT"}},
         .shape = projective_shape,
         .lower = lower_projective_transform,
         .gradient = projective_gradient});
  }
}

}  // namespace

extern const OpFamily kImageSamplingFamily = {"Image cropping and warping",
                                              register_image_sampling_ops};

}  // namespace rillet::ops
