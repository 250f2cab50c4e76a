// TensorFlow 1's arithmetic on quantised tensors, each of which comes with the floats that its
// least and its greatest integer stand for. Each op stands for plain ones.
#include <cmath>

#include "ops/control/calls.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

using Tensors = std::vector<Tensor>;

double count_of_levels(DType dtype) {
  return std::ldexp(1.0, static_cast<int>(8 * size_of(dtype)));
}
double lowest_level(DType dtype) {
  return is_signed_integer(dtype) ? -count_of_levels(dtype) / 2 : 0;
}
Tensor precise(const Tensor& x) { return cast(x, DType::float64); }
Tensor nearest_away(const Tensor& x) { return sign(x) * floor(abs(x) + 0.5); }

/// The floats that the levels of a dtype span.
struct Span {
  Span(const Tensor& low, const Tensor& high, DType dtype)
      : low(reshape(low, Shape())), high(reshape(high, Shape())), dtype(dtype) {}
  /// That of an input, whose two floats are the inputs from `first` on.
  Span(const Tensors& inputs, size_t input, size_t first)
      : Span(inputs[first], inputs[first + 1], inputs[input].dtype()) {}

  Tensor step() const { return precise(high - low) / (count_of_levels(dtype) - 1); }

  /// As float64, and perhaps outside the dtype.
  Tensor level_of(const Tensor& real) const {
    const Tensor per_unit = divide_no_nan(1, step());
    return nearest_away(precise(real) * per_unit) - nearest_away(precise(low) * per_unit) +
           lowest_level(dtype);
  }
  Tensor zero() const { return cast(level_of(Tensor::scalar(0.0F)), DType::int32); }
  Tensor clamped(const Tensor& level) const {
    return cast(clip(level, lowest_level(dtype), lowest_level(dtype) + count_of_levels(dtype) - 1),
                dtype);
  }
  Tensor quantize(const Tensor& real) const { return clamped(level_of(real)); }

  Tensor dequantize(const Tensor& levels) const {
    const Tensor rough = cast(step(), DType::float32);
    const Tensor start = precise(nearest_away(divide_no_nan(low, rough)) * rough);
    return where(low == high, low,
                 cast(start + (precise(levels) - lowest_level(dtype)) * step(), DType::float32));
  }

  Tensors with(const Tensor& levels) const { return {levels, low, high}; }

  Tensor low;
  Tensor high;
  DType dtype;
};

/// The product of the first two inputs, whose spans follow them.
Tensors integer_product(const char* op, const Tensors& inputs, const Attrs& attrs = {}) {
  const Span a(inputs, 0, 2);
  const Span b(inputs, 1, 4);
  const Tensor step = cast(a.step(), DType::float32) * cast(b.step(), DType::float32);
  return {
      call(op, {cast(inputs[0], DType::int32) - a.zero(), cast(inputs[1], DType::int32) - b.zero()},
           attrs),
      step * -0x1p31, step * 0x1p31};
}

/// The sum has room for `headroom` times the largest term. With `by_steps`, as in TensorFlow's
/// QuantizedAdd, each step of a term is a whole number of the sum's.
Tensors integer_sum(const Tensors& inputs, double headroom, bool by_steps) {
  const Span a(inputs, 0, 2);
  const Span b(inputs, 1, 4);
  const Tensor limit =
      maximum(maximum(abs(a.low), abs(a.high)), maximum(abs(b.low), abs(b.high))) * headroom;
  const Span total(-limit, limit, DType::int32);
  const auto term = [&](const Span& span, const Tensor& x) {
    const auto level = [&](const Tensor& given) { return total.level_of(span.dequantize(given)); };
    // TensorFlow finds the level of zero in float32, and so misses it by up to 256.
    const Tensor start = total.low * cast(divide_no_nan(1, total.step()), DType::float32);
    if (!by_steps) return level(x) - (precise(start) - lowest_level(total.dtype));
    const Tensor first = level(Tensor::scalar(0));
    return first + precise(x) * (level(Tensor::scalar(1)) - first);
  };
  return total.with(total.clamped(term(a, inputs[0]) + term(b, inputs[1])));
}

Tensors used_span(const Tensors& inputs) {
  const Span given(inputs, 0, 1);
  return {minimum(given.dequantize(min(inputs[0])), 0), given.dequantize(max(inputs[0]))};
}

/// From int32 to uint8 it takes TensorFlow's steps, in fixed point with 16 bits of fraction.
Tensor requantize(const Tensor& x, const Span& from, const Span& to) {
  if (from.dtype != DType::int32 || to.dtype != DType::uint8)
    return to.quantize(from.dequantize(x));
  constexpr double kOne = 1 << 16;
  const auto whole = [](const Tensor& real) { return cast(real, DType::int64); };
  const Tensor width = precise(to.high - to.low);
  const Tensor factor = whole(divide_no_nan(255 * kOne * precise(from.high - from.low), width));
  const Tensor middle =
      whole((from.low + from.high) / 2 * cast(divide_no_nan(255, width), DType::float32) * kOne);
  const Tensor start = whole(divide_no_nan(255 * kOne * precise(to.low), width));
  return to.clamped(right_shift(
      cast(x, DType::int64) * factor / (int64_t{1} << 32) + middle - start + kOne / 2, 16));
}

Attrs sliding_attrs(const Node& node) {
  Attrs attrs;
  for (const char* name : {"ksize", "strides", "padding", "dilations"}) {
    if (const Attr* value = node.find_attr(name)) attrs.set(name, *value);
  }
  return attrs;
}

/// The axis, the values, their least floats, and their greatest ones.
Tensors concatenate_spans(const Node& /*node*/, const Tensors& inputs) {
  const size_t count = (inputs.size() - 1) / 3;
  std::vector<Span> spans;
  for (size_t i = 1; i <= count; ++i)
    spans.emplace_back(inputs[count + i], inputs[2 * count + i], inputs[i].dtype());
  Span all = spans.at(0);
  for (const Span& one : spans)
    all = {minimum(minimum(all.low, one.low), 0), maximum(all.high, one.high), all.dtype};
  if (const Tensor limit = maximum(abs(all.low), abs(all.high)); is_signed_integer(all.dtype))
    all = {-limit, limit, all.dtype};
  Tensors parts;
  for (size_t i = 0; i < count; ++i) {
    const Tensor& x = inputs[i + 1];
    parts.push_back(where(spans[i].low == all.low && spans[i].high == all.high, x,
                          all.quantize(spans[i].dequantize(x))));
  }
  return all.with(concat(parts, inputs[0]));
}

/// The input, the mean, the variance, beta and gamma, each followed by its span.
Tensors normalize_spans(const Node& node, const Tensors& inputs) {
  const auto real = [&](size_t which) {
    return Span(inputs, 3 * which, 3 * which + 1).dequantize(inputs[3 * which]);
  };
  Tensor y = (real(0) - real(1)) * rsqrt(real(2) + node.attr("variance_epsilon").as_float());
  if (node.attr("scale_after_normalization").as_bool()) y *= real(4);
  const Span result(Tensor::scalar(-0x1p20F), Tensor::scalar(0x1p20F),
                    node.attr("out_type").as_dtype());
  return result.with(result.quantize(y + real(3)));
}

void add_eight_bit(OpRegistry& ops, const char* name, const char* doc, const std::string& signature,
                   const Expansion& expansion, Attrs attrs = {}) {
  OpDef def = expanded_op(
      {.name = name, .doc = doc, .signature = signature, .attrs = std::move(attrs)}, expansion);
  def.gradient = no_gradient;
  ops.add(std::move(def));
}

void register_eight_bit_products(OpRegistry& ops) {
  const auto signature = [](const char* a, const char* b, const char* y, const char* first,
                            const char* second, const char* result) {
    return fmt::format(
        "{0}: {3}, {1}: {4}, min_{0}: float32, max_{0}: float32, min_{1}: float32, max_{1}: "
        "float32 -> {2}: {5}, min_{2}: float32, max_{2}: float32 "
        "where {3}: quantized, {4}: quantized, {5}: quantized",
        a, b, y, first, second, result);
  };
  add_eight_bit(ops, "QuantizedConv2D", "A convolution in integers.",
                signature("input", "filter", "output", "Tinput", "Tfilter", "out_type"),
                [](const Node& node, const Tensors& inputs) {
                  return integer_product("Conv2D", inputs, sliding_attrs(node));
                },
                {{"out_type", DType::int32}, {"dilations", Ints{1, 1, 1, 1}}});
  add_eight_bit(ops, "QuantizedMatMul", "A product of matrices in integers.",
                signature("a", "b", "out", "T1", "T2", "Toutput"),
                [](const Node& node, const Tensors& inputs) {
                  return integer_product("MatMul", inputs,
                                         {{"transpose_a", node.attr("transpose_a")},
                                          {"transpose_b", node.attr("transpose_b")}});
                },
                {{"Toutput", DType::int32},
                 {"Tactivation", DType::uint8},
                 {"transpose_a", false},
                 {"transpose_b", false}});
  add_eight_bit(
      ops, "QuantizedMul", "x * y in integers.", signature("x", "y", "z", "T1", "T2", "Toutput"),
      [](const Node& /*node*/, const Tensors& inputs) { return integer_product("Mul", inputs); },
      {{"Toutput", DType::int32}});
  add_eight_bit(ops, "QuantizedAdd", "x + y in integers.",
                signature("x", "y", "z", "T1", "T2", "Toutput"),
                [](const Node& /*node*/, const Tensors& inputs) {
                  return integer_sum(inputs, 1 << 14, true);
                },
                {{"Toutput", DType::int32}});
  add_eight_bit(ops, "QuantizedBiasAdd", "Adds one number to each channel, in integers.",
                "input: T1, bias: T2, min_input: float32, max_input: float32, min_bias: float32, "
                "max_bias: float32 -> output: out_type, min_out: float32, max_out: float32 where "
                "T1: quantized, T2: quantized, out_type: quantized",
                [](const Node& /*node*/, const Tensors& inputs) {
                  return integer_sum(inputs, 1 << 17, false);
                },
                {{"out_type", DType::int32}});
}

void register_eight_bit_layers(OpRegistry& ops) {
  const char* activation =
      "features: Tinput, min_features: float32, max_features: float32 -> activations: out_type, "
      "min_activations: float32, max_activations: float32 "
      "where Tinput: quantized, out_type: quantized";
  for (const double limit : {HUGE_VAL, 6.0}) {
    add_eight_bit(
        ops, limit == 6 ? "QuantizedRelu6" : "QuantizedRelu", "That activation in integers.",
        activation,
        [limit](const Node& /*node*/, const Tensors& inputs) {
          const Span span(inputs, 0, 1);
          const Tensor y = maximum(inputs[0], span.quantize(Tensor::scalar(0.0)));
          return span.with(limit == 6 ? minimum(y, span.quantize(Tensor::scalar(limit))) : y);
        },
        {{"out_type", DType::uint8}});
  }
  const char* pooling =
      "input: T, min_input: float32, max_input: float32 -> output: T, min_output: float32, "
      "max_output: float32 where T: quantized";
  add_eight_bit(ops, "QuantizedMaxPool", "The maximum of each window of integers.", pooling,
                [](const Node& node, const Tensors& inputs) {
                  return Span(inputs, 0, 1).with(call("MaxPool", {inputs[0]}, sliding_attrs(node)));
                });
  add_eight_bit(
      ops, "QuantizedAvgPool", "The mean of each window of integers, rounded towards zero.",
      pooling, [](const Node& node, const Tensors& inputs) {
        // A whole mean must not fall short by rounding.
        return Span(inputs, 0, 1)
            .with(cast(call("AvgPool", {precise(inputs[0])}, sliding_attrs(node)) * (1 + 1e-12),
                       inputs[0].dtype()));
      });
  add_eight_bit(ops, "QuantizedReshape", "The same integers under another shape.",
                "tensor: T, shape: Tshape, input_min: float32, input_max: float32 -> output: T, "
                "output_min: float32, output_max: float32 where T: quantized, Tshape: index",
                [](const Node& /*node*/, const Tensors& inputs) {
                  return Span(inputs, 0, 2).with(reshape(inputs[0], inputs[1]));
                });
  add_eight_bit(ops, "QuantizedConcat", "Joins integers, in a range that holds all of theirs.",
                "concat_dim: int32, values: N*T, input_mins: N*float32, input_maxes: N*float32 -> "
                "output: T, output_min: float32, output_max: float32 where T: quantized",
                concatenate_spans);
  add_eight_bit(ops, "QuantizedResizeBilinear", "Resizes images of integers.",
                "images: T, size: int32, min: float32, max: float32 -> resized_images: T, out_min: "
                "float32, out_max: float32 where T: quantized",
                [](const Node& node, const Tensors& inputs) {
                  const Tensor y = call("ResizeBilinear", {inputs[0], inputs[1]},
                                        {{"align_corners", node.attr("align_corners")},
                                         {"half_pixel_centers", node.attr("half_pixel_centers")}});
                  return Span(inputs, 0, 2).with(cast(nearest_away(y), inputs[0].dtype()));
                },
                {{"align_corners", false}, {"half_pixel_centers", false}});
  std::string statistics;
  for (const char* name : {"t", "m", "v", "beta", "gamma"})
    statistics += fmt::format("{1}{0}: Tinput, {0}_min: float32, {0}_max: float32", name,
                              statistics.empty() ? "" : ", ");
  add_eight_bit(ops, "QuantizedBatchNormWithGlobalNormalization",
                "Batch normalisation of integers.",
                statistics +
                    " -> result: out_type, result_min: float32, result_max: float32 where Tinput: "
                    "quantized, out_type: quantized",
                normalize_spans);
}

void register_eight_bit_ops(OpRegistry& ops) {
  register_eight_bit_products(ops);
  register_eight_bit_layers(ops);
  const std::string given = "input: Tinput, input_min: float32, input_max: float32";
  const std::string made =
      " -> output: out_type, output_min: float32, output_max: float32 where Tinput: quantized, "
      "out_type: quantized";
  add_eight_bit(ops, "RequantizationRange", "The range that the integers use, with zero.",
                given + " -> output_min: float32, output_max: float32 where Tinput: quantized",
                [](const Node& /*node*/, const Tensors& inputs) { return used_span(inputs); });
  add_eight_bit(ops, "Requantize", "The same numbers as integers of another dtype and range.",
                given + ", requested_output_min: float32, requested_output_max: float32" + made,
                [](const Node& node, const Tensors& inputs) {
                  const Span to(inputs[3], inputs[4], node.attr("out_type").as_dtype());
                  return to.with(requantize(inputs[0], {inputs, 0, 1}, to));
                });
  add_eight_bit(ops, "QuantizeDownAndShrinkRange",
                "The same numbers as narrower integers, in the range that they use.", given + made,
                [](const Node& node, const Tensors& inputs) {
                  const Tensors used = used_span(inputs);
                  const Span to(used[0], used[1], node.attr("out_type").as_dtype());
                  return to.with(requantize(inputs[0], {inputs, 0, 1}, to));
                });
}

}  // namespace

extern const OpFamily kEightBitFamily = {"Quantisation", register_eight_bit_ops};

}  // namespace rillet::ops
