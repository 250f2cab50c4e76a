// Between dtypes, and between complex numbers and their parts.
#include <limits>

#include "ops/math/elementwise.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

bool is_inexact(DType dtype) { return is_floating(real_dtype(dtype)); }

void cast_shape(Inference& op) {
  same_shape(op);
  if (!is_short_index_vector(op.type(0)) || !is_short_index_vector(op.output(0).type)) return;
  std::optional<PartialInts> known = op.constant_ints(0);
  if (known && op.output(0).type.dtype == DType::int32) {
    for (std::optional<int64_t>& element : *known) {
      if (element) element = static_cast<int32_t>(*element);
    }
  }
  op.output(0).ints = std::move(known);
}

int significand_bits(DType dtype) {
  if (is_half(dtype)) return dtype == DType::float16 ? 11 : 8;
  return dtype == DType::float32 ? std::numeric_limits<float>::digits
                                 : std::numeric_limits<double>::digits;
}

/// Clears the bits of `x` for which `target` has no room, so that converting does not round.
Value without_excess_bits(Value x, DType target) {
  if (is_complex(x.dtype())) {
    return ir::binary(ScalarOp::complex, without_excess_bits(ir::unary(ScalarOp::real, x), target),
                      without_excess_bits(ir::unary(ScalarOp::imag, x), target));
  }
  const int excess = significand_bits(x.dtype()) - significand_bits(target);
  if (excess <= 0 || is_half(x.dtype())) return x;
  const DType word = x.dtype() == DType::float64 ? DType::int64 : DType::int32;
  const Value bits =
      ir::bitcast(x, {word, x.shape()}) & static_cast<double>(-(int64_t{1} << excess));
  return ir::select(ir::equal(x, x), ir::bitcast(bits, x.type()), x);  // A NaN stays one.
}

void lower_cast(Lowering& op) {
  const DType target = op.output_dtype();
  Value x = op.input(0);
  if (is_complex(x.dtype()) && !is_complex(target)) x = ir::unary(ScalarOp::real, x);
  if (op.attr("Truncate").as_bool() && is_inexact(x.dtype()) && is_inexact(target)) {
    x = without_excess_bits(x, real_dtype(target));
  }
  op.set_output(0, ir::convert(x, target));
}

void cast_gradient(Backprop& op) {
  const DType source = op.input(0).dtype();
  if (is_inexact(source) && is_inexact(op.output().dtype())) op.set(0, cast(op.upstream(), source));
}

void check_precision(Inference& op) {
  const DType output = op.output(0).type.dtype;
  require(real_dtype(op.dtype(0)) == real_dtype(output),
          "Tout must have the precision of {}, got {}", op.dtype(0), output);
}

void add_complex_parts(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const char* arguments,
                       const Elementwise& formula, Partial by_x) {
    ops.add(
        {.name = name,
         .doc = doc,
         .signature = fmt::format("{}: Tout where T: complex, Tout: float32|float64", arguments),
         .attrs = {{"Tout", DType::float32}},
         .shape =
             [](Inference& op) {
               check_precision(op);
               same_shape(op);
             },
         .lower = formula,
         .gradient = derivative(by_x)});
  };
  add("Real", "The real part.", "input: T -> output", ScalarOp::real,
      [](At p) { return cast(p.g, p.x.dtype()); });
  add("Imag", "The imaginary part.", "input: T -> output", ScalarOp::imag,
      [](At p) { return complex(0, p.g); });
  add("ComplexAbs", "The magnitude.", "x: T -> y", ScalarOp::abs,
      [](At p) { return cast(divide_no_nan(p.g, p.z), p.x.dtype()) * conj(p.x); });
  add(
      "Angle", "The argument, in [-pi, pi].", "input: T -> output",
      [](Value x) {
        return ir::binary(ScalarOp::atan2, ir::unary(ScalarOp::imag, x),
                          ir::unary(ScalarOp::real, x));
      },
      [](At p) { return complex(0, p.g) / p.x; });
}

void register_conversion_ops(OpRegistry& ops) {
  ops.add({.name = "Cast",
           .doc = "Converts to another dtype.",
           .signature = "x: SrcT -> y: DstT",
           .attrs = {{"Truncate", false}},
           .shape = cast_shape,
           .lower = lower_cast,
           .gradient = cast_gradient});
  ops.add(
      {.name = "Complex",
       .doc = "Joins real and imaginary parts.",
       .signature = "real: T, imag: T -> out: Tout where T: float32|float64, Tout: complex",
       .attrs = {{"Tout", DType::complex64}},
       .shape =
           [](Inference& op) {
             check_precision(op);
             broadcast_shape(op);
           },
       .lower = Elementwise(ScalarOp::complex),
       .gradient = derivatives([](At p) { return real(p.g); }, [](At p) { return imag(p.g); })});
  ops.add({.name = "Conj",
           .doc = "The complex conjugate.",
           .signature = "input: T -> output: T where T: complex",
           .shape = same_shape,
           .lower = Elementwise(ir::conjugate),
           .gradient = [](Backprop& op) { op.set(0, conj(op.upstream())); }});
  add_complex_parts(ops);
}

}  // namespace

extern const OpFamily kConversionFamily = {"Conversion and complex numbers",
                                           register_conversion_ops};

}  // namespace rillet::ops
