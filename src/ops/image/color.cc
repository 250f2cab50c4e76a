// Colour spaces and colour adjustments.
#include "ops/support/composite.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

Value channel(Value pixels, int index) { return slice_axis(pixels, pixels.rank() - 1, index, 1); }

/// An RGB colour as its hue in [0, 1), its greatest channel, and how far the least is below that.
struct Hexcone {
  Hexcone(Value hue, Value value, Value chroma) : hue(hue), value(value), chroma(chroma) {}

  explicit Hexcone(Value rgb) {
    const Value red = channel(rgb, 0);
    const Value green = channel(rgb, 1);
    const Value blue = channel(rgb, 2);
    value = maximum(maximum(red, green), blue);
    chroma = value - minimum(minimum(red, green), blue);
    const Value unit = 1 / chroma * (1.0 / 6);
    hue = select(
        equal(red, value), unit * (green - blue),
        select(equal(green, value), unit * (blue - red) + 2.0 / 6, unit * (red - green) + 4.0 / 6));
    hue = select(chroma > 0, select(hue < 0, hue + 1, hue), 0);
  }

  Value saturation() const { return select(value > 0, chroma / value, 0); }

  Value to_rgb() const {
    const auto distance = [&](double sixths) { return abs(hue * 6 - sixths); };
    const Value ramps =
        ir::concat({distance(3) - 1, 2 - distance(2), 2 - distance(4)}, hue.rank() - 1);
    return value - chroma * (1 - minimum(maximum(ramps, 0), 1));
  }

  Value hue;
  Value value;
  Value chroma;
};

/// The same pixels, whose last axis must be three channels. Any further inputs are scalars.
ShapeRule colors_of_rank(int least) {
  return [least](Inference& op) {
    Shape shape = op.with_min_rank(0, least);
    require(compatible(shape.dim(-1), 3), "the last axis must be 3 channels, got {}", op.type(0));
    if (shape.has_rank()) shape[shape.rank() - 1] = 3;
    for (int input = 1; input < op.num_inputs(); ++input) op.with_rank(input, 0);
    op.set_shape(0, shape);
  };
}

void contrast_shape(Inference& op) {
  for (int input = 1; input < op.num_inputs(); ++input) op.with_rank(input, 0);
  op.set_shape(0, op.with_min_rank(0, 3));
}

void lower_rgb_to_hsv(Lowering& op) {
  const Hexcone color(widen(op.input(0)));
  set_rounded_output(
      op, 0, ir::concat({color.hue, color.saturation(), color.value}, color.hue.rank() - 1));
}

void lower_hsv_to_rgb(Lowering& op) {
  const Value hsv = widen(op.input(0));
  const Hexcone color(channel(hsv, 0), channel(hsv, 2), channel(hsv, 1) * channel(hsv, 2));
  set_rounded_output(op, 0, color.to_rgb());
}

void lower_adjust_hue(Lowering& op) {
  Hexcone color(widen(op.input(0)));
  const Value turned = color.hue + convert(op.input(1), color.hue.dtype());
  color.hue = turned - floor(turned);
  set_rounded_output(op, 0, color.to_rgb());
}

void lower_adjust_saturation(Lowering& op) {
  Hexcone color(widen(op.input(0)));
  const Value scaled = color.saturation() * convert(op.input(1), color.hue.dtype());
  color.chroma = minimum(maximum(scaled, 0), 1) * color.value;
  set_rounded_output(op, 0, color.to_rgb());
}

Value with_contrast(Value images, Value factor) {
  const auto pixels = static_cast<double>(images.dim(-3) * images.dim(-2));
  const Value mean = reduce(ScalarOp::add, images, {-3, -2}, true) / pixels;
  return (images - mean) * convert(factor, images.dtype()) + mean;
}

Tensor with_contrast(const Tensor& images, const Tensor& factor) {
  const Tensor average = mean(images, {-3, -2}, {.keep_dims = true});
  return (images - average) * cast(factor, images.dtype()) + average;
}

/// As in TensorFlow, the first of equal channels is the greatest and the last is the least, and a
/// channel that is not positive does not move the saturation.
void rgb_to_hsv_gradient(Backprop& op) {
  const Tensor& rgb = op.input(0);
  const OneHotOptions in_dtype = {.dtype = rgb.dtype()};
  const Tensor greatest = one_hot(argmax(rgb, -1), 3, in_dtype);
  const Tensor least = one_hot(2 - argmin(reverse(rgb, {-1}), -1), 3, in_dtype);
  const Tensor sides = roll(greatest, 1, -1) - roll(greatest, -1, -1);
  const auto picked = [&](const Tensor& weights) {
    return sum(rgb * weights, -1, {.keep_dims = true});
  };
  const Tensor high = picked(greatest);
  const Tensor low = picked(least);

  const Tensor by_hue = divide_no_nan(
      sides - divide_no_nan(picked(sides), high - low) * (greatest - least), 6 * (high - low));
  const Tensor by_saturation = divide_no_nan(greatest * divide_no_nan(low, high) - least, high);
  const std::vector<Tensor> upstream = split(op.upstream(), 3, -1);
  op.set(0, upstream[0] * where(high > 0, by_hue, 0) +
                upstream[1] * where(rgb > 0, by_saturation, 0) + upstream[2] * greatest);
}

void hsv_to_rgb_gradient(Backprop& op) {
  differentiate_formula(op, [](const std::vector<Tensor>& inputs) -> std::vector<Tensor> {
    const std::vector<Tensor> hsv = split(inputs[0], 3, -1);
    const auto distance = [&](double sixths) { return abs(hsv[0] * 6 - sixths); };
    const Tensor ramps = concat({distance(3) - 1, 2 - distance(2), 2 - distance(4)}, -1);
    return {hsv[2] * (1 - hsv[1] * (1 - clip(ramps, 0, 1)))};
  });
}

/// Differentiates an op that changes one of the HSV channels by its scalar input.
GradientRule through_hsv(int index, Tensor (*change)(const Tensor& channel, const Tensor& amount)) {
  return [=](Backprop& op) {
    differentiate_formula(op, [=](const std::vector<Tensor>& inputs) -> std::vector<Tensor> {
      std::vector<Tensor> hsv = split(call("RGBToHSV", {inputs[0]}), 3, -1);
      hsv[index] = change(hsv[index], cast(inputs[1], inputs[0].dtype()));
      return {call("HSVToRGB", {concat(hsv, -1)})};
    });
  };
}

void add_contrast_ops(OpRegistry& ops) {
  ops.add({.name = "AdjustContrastv2",
           .doc = "Scales each channel's distance from its mean over the image.",
           .signature = "images: T, contrast_factor: float32 -> output: T where T: float",
           .shape = contrast_shape,
           .lower =
               [](Lowering& op) {
                 set_rounded_output(op, 0, with_contrast(widen(op.input(0)), op.input(1)));
               },
           .gradient =
               [](Backprop& op) {
                 differentiate_formula(op, [](const std::vector<Tensor>& inputs) {
                   return std::vector{with_contrast(inputs[0], inputs[1])};
                 });
               }});
  ops.add({.name = "AdjustContrast",
           .doc = "AdjustContrastv2, clamped to a range.",
           .signature = "images: T, contrast_factor: float32, min_value: float32, "
                        "max_value: float32 -> output: float32 where T: real",
           .shape = contrast_shape,
           .lower =
               [](Lowering& op) {
                 const Value y = with_contrast(convert(op.input(0), DType::float32), op.input(1));
                 op.set_output(0, maximum(minimum(y, op.input(3)), op.input(2)));
               },
           .gradient =
               [](Backprop& op) {
                 differentiate_formula(op, [](const std::vector<Tensor>& inputs) {
                   const Tensor y = with_contrast(cast(inputs[0], DType::float32), inputs[1]);
                   return std::vector{maximum(minimum(y, inputs[3]), inputs[2])};
                 });
               }});
}

void register_color_ops(OpRegistry& ops) {
  ops.add({.name = "RGBToHSV",
           .doc = "From red, green and blue to hue, saturation and value, all in [0, 1].",
           .signature = "images: T -> output: T where T: float",
           .shape = colors_of_rank(1),
           .lower = lower_rgb_to_hsv,
           .gradient = rgb_to_hsv_gradient});
  ops.add({.name = "HSVToRGB",
           .doc = "The inverse of RGBToHSV.",
           .signature = "images: T -> output: T where T: float",
           .shape = colors_of_rank(1),
           .lower = lower_hsv_to_rgb,
           .gradient = hsv_to_rgb_gradient});
  ops.add({.name = "AdjustHue",
           .doc = "Turns the hue of RGB images by a fraction of the circle.",
           .signature = "images: T, delta: float32 -> output: T where T: float",
           .shape = colors_of_rank(3),
           .lower = lower_adjust_hue,
           .gradient = through_hsv(0, [](const Tensor& hue, const Tensor& delta) {
             return floor_mod(hue + delta, 1);
           })});
  ops.add({.name = "AdjustSaturation",
           .doc = "Scales the saturation of RGB images.",
           .signature = "images: T, scale: float32 -> output: T where T: float",
           .shape = colors_of_rank(3),
           .lower = lower_adjust_saturation,
           .gradient = through_hsv(1, [](const Tensor& saturation, const Tensor& scale) {
             return clip(saturation * scale, 0, 1);
           })});
  add_contrast_ops(ops);
}

}  // namespace

extern const OpFamily kColorFamily = {"Colour", register_color_ops};

}  // namespace rillet::ops
