// Dense layers and convolutions: in reals, in integers, or with only their weights in integers.
#include "models/litert/step.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/nn.h"
#include "train/layer_parts.h"

namespace rillet::litert {
namespace {

/// A linear map whose result has the weight's channels last.
struct Product {
  std::function<Tensor(const Tensor& x, const Tensor& weight)> contract;
  /// Where only the weight is quantised, a run gives one scale to the input along these.
  Ints row_axes;
  bool is_asymmetric;
  /// One that TensorFlow's op has, and in which sums of products of bytes are exact.
  DType summing = DType::int32;
  Rounding rounding = Rounding::twice;

  Tensor sums(const Tensor& whole, const Weight& weight) const {
    return contract(whole.dtype() == summing ? whole : cast(whole, summing),
                    centred(weight.values, weight.quantization, summing));
  }

  Tensor of_reals(const Tensor& x, Weight weight) const {
    if (!weight.quantization.exists()) return contract(x, weight.values);
    // The first converters called such weights uint8.
    if (weight.values.dtype() == DType::uint8 && weight.quantization.zero_points[0] == 0)
      weight.values = bitcast(weight.values, DType::int8);
    const QuantizedRows rows = quantize_rows(x, row_axes, is_asymmetric);
    const Tensor y = cast(sums(rows.values, weight), DType::float32) *
                     (rows.scales * Tensor::of(weight.quantization.scales));
    // Only the scales would pass a gradient on, which would be a wrong one.
    return call("PreventGradient", {y},
                {{"message", "the model computes in integers here. Load it with `dequantize`"}});
  }
};

struct Operands {
  size_t input = 0;
  size_t kernel = 1;
  size_t bias = 2;
  /// The field of the fused activation, or -1.
  int activation = -1;
};

Tensor affine(const Step& step, const Product& product, const Tensor& x, const Weight& weight,
              const Operands& at) {
  const bool has_bias = step.has_input(at.bias);
  if (step.takes_reals()) {
    const bool is_hybrid = is_floating(step.input(at.input).type.dtype);
    Tensor y = product.of_reals(x, is_hybrid ? weight : Weight{weight.real()});
    if (has_bias) y += step.bias(at.bias, at.kernel).real();
    return at.activation < 0 ? y : step.activated(y, at.activation);
  }
  const Quantization& own = step.input(at.input).quantization;
  require(own.scales.size() == 1 && weight.quantization.exists(),
          "its input needs one scale, and its weights need theirs");
  Tensor sums = cast(product.sums(centred(x, own, product.summing), weight), DType::int32);
  if (has_bias) sums += cast(step.bias(at.bias, at.kernel).values, DType::int32);
  std::vector<Multiplier> multipliers;
  for (const double scale : weight.quantization.scales)
    multipliers.emplace_back(scale * own.scales[0] / step.output().quantization.scales[0]);
  return step.narrowed(rescale(sums, multipliers, product.rounding), at.activation);
}

Product matrix_product(bool is_asymmetric) {
  return {[](const Tensor& x, const Tensor& matrix) {
            return matmul(x, matrix, {.transpose_b = true});
          },
          {-1},
          is_asymmetric};
}

Tensor fully_connected(const Step& step) {
  if (step.flag(1)) fail(ErrorCode::unimplemented, "shuffled weights are not supported");
  const Weight weight = step.weight(1);
  Tensor x = step[0];
  if (!step.flag(2) || x.rank() == 1)
    x = reshape_to(x, {constant(-1), sizes_of(weight.values, 1, 2)[0]});
  Product product = matrix_product(step.flag(3));
  product.rounding = Rounding::once;
  const Tensor y = affine(step, product, x, weight, {.activation = 0});
  return step.flag(2) && step[0].rank() == 1 ? squeeze(y, {0}) : y;
}

Tensor batch_matmul(const Step& step) {
  const bool is_transposed = step.flag(1);
  const Product product = {[=](const Tensor& x, const Tensor& y) {
                             return matmul(x, y, {.transpose_b = is_transposed});
                           },
                           {-1},
                           step.flag(2)};
  return affine(step, product, step.flag(0) ? matrix_transpose(step[0]) : step[0], step.weight(1),
                {});
}

Padding padding_at(const Step& step) { return step.flag(0) ? Padding::valid : Padding::same; }

ConvOptions geometry_of(const Step& step, int dilation_field) {
  return {.strides = {step.option(2), step.option(1)},
          .padding = padding_at(step),
          .dilations = {step.option(dilation_field + 1, 1), step.option(dilation_field, 1)}};
}

Tensor convolution_2d(const Step& step) {
  const Weight filter = step.weight(1, {1, 2, 3, 0});
  const Product product = {
      [&](const Tensor& x, const Tensor& w) { return conv2d(x, w, geometry_of(step, 4)); },
      {1, 2, 3},
      filter.quantization.scales.size() > 1};
  return affine(step, product, step[0], filter, {.activation = 3});
}

Tensor depthwise_2d(const Step& step) {
  constexpr int64_t kMostTapsInFloat32 = (1 << 24) / (255 * 255);
  const Weight filter = step.weight(1, {1, 2, 0, 3});
  const Shape& shape = filter.values.shape();
  const int64_t multiplier = std::max(step.option(3), 1);
  const auto contract = [&](const Tensor& x, const Tensor& w) {
    const int64_t channels = x.shape().dim(3) > 0 ? x.shape().dim(3) : shape.dim(3) / multiplier;
    const Tensor each = reshape(w, {shape.dim(0), shape.dim(1), channels, -1});
    const ConvOptions geometry = geometry_of(step, 5);
    // TensorFlow's own op for it needs equal strides.
    return step.option(1) == step.option(2) ? depthwise_conv2d(x, each, geometry)
                                            : conv2d(x, w, geometry);
  };
  const bool is_small = shape.slice(0, 2).num_elements() <= kMostTapsInFloat32;
  return affine(step, {contract, {1, 2, 3}, true, is_small ? DType::float32 : DType::float64},
                step[0], filter, {.activation = 4});
}

Tensor transposed_2d(const Step& step) {
  const auto contract = [&](const Tensor& x, const Tensor& w) {
    return convolve_transposed(x, w, step[0], !step.flag(0), {step.option(2), step.option(1)});
  };
  return affine(step, {contract, {1, 2, 3}, true}, step[2], step.weight(1, {1, 2, 0, 3}),
                {2, 1, 3, 3});
}

ConvOptions geometry_3d(const Step& step) {
  return {.strides = {step.option(1), step.option(3), step.option(2)},
          .padding = padding_at(step),
          .dilations = {step.option(5, 1), step.option(7, 1), step.option(6, 1)}};
}

Tensor convolution_3d(const Step& step) {
  const auto contract = [&](const Tensor& x, const Tensor& w) {
    return conv3d(x, w, geometry_3d(step));
  };
  return affine(step, {contract, {}, false}, step[0], {step.weight(1).real()}, {.activation = 4});
}

Tensor transposed_3d(const Step& step) {
  const auto contract = [&](const Tensor& x, const Tensor& w) {
    return conv3d_transpose(x, w, step[0], geometry_3d(step));
  };
  return affine(step, {contract, {}, false}, step[2], {step.weight(1).real()}, {2, 1, 3, 4});
}

}  // namespace

Tensor times_matrix(const Tensor& x, const Weight& matrix, bool is_asymmetric) {
  return matrix_product(is_asymmetric).of_reals(x, matrix);
}

Tensor convolve_transposed(const Tensor& x, const Tensor& filter, const Tensor& sizes, bool is_same,
                           const Ints& strides) {
  return conv2d_transpose(
      x, filter, sizes, {.strides = strides, .padding = is_same ? Padding::same : Padding::valid});
}

void add_product_rules(RuleTable& rules) {
  constexpr Treatment kComputes = Treatment::computes;
  rules.add(9, "FULLY_CONNECTED", kComputes, fully_connected).is_exact = true;
  rules.add(126, "BATCH_MATMUL", kComputes, batch_matmul).is_exact = true;
  rules.add(3, "CONV_2D", kComputes, convolution_2d).is_exact = true;
  rules.add(4, "DEPTHWISE_CONV_2D", kComputes, depthwise_2d).is_exact = true;
  rules.add(67, "TRANSPOSE_CONV", kComputes, transposed_2d).is_exact = true;
  rules.add(132, "CONV_3D", kComputes, convolution_3d);
  rules.add(141, "CONV_3D_TRANSPOSE", kComputes, transposed_3d);
}

}  // namespace rillet::litert
