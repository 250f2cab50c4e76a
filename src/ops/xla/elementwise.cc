// Where StableHLO defines what TensorFlow refuses or leaves open, such as a division by zero, the
// results are XLA's.
#include "ops/xla/elementwise.h"

#include <cmath>
#include <limits>

#include "ops/support/common.h"
#include "ops/xla/body.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/gradients.h"
#include "rillet/math.h"

namespace rillet::xla {
namespace {

int bits_of(DType dtype) { return 8 * static_cast<int>(size_of(dtype)); }

DType integer_dtype(DType same_size, bool is_signed) {
  switch (size_of(same_size)) {
      // clang-format off
    case 1: return is_signed ? DType::int8 : DType::uint8;
    case 2: return is_signed ? DType::int16 : DType::uint16;
    case 4: return is_signed ? DType::int32 : DType::uint32;
    default: return is_signed ? DType::int64 : DType::uint64;
      // clang-format on
  }
}

Tensor as_unsigned(const Tensor& x) { return bitcast(x, integer_dtype(x.dtype(), false)); }
Tensor as_signed(const Tensor& x) { return bitcast(x, integer_dtype(x.dtype(), true)); }

// The low bits of a number, as a scalar of an integer dtype.
Tensor with_bits(uint64_t bits, DType dtype) {
  return to_tensor(Array::from_ints(dtype, {static_cast<int64_t>(bits)}, {}));
}
Tensor sign_bit(DType dtype) { return with_bits(uint64_t{1} << (bits_of(dtype) - 1U), dtype); }
Tensor below_sign_bit(DType dtype) {
  return with_bits(~uint64_t{0} >> (65U - bits_of(dtype)), dtype);
}

bool is_bool(const Tensor& x) { return x.dtype() == DType::boolean; }
bool is_unsigned(const Tensor& x) { return is_integer(x.dtype()) && !is_signed_integer(x.dtype()); }

// Comparisons.

Tensor is_less(const Tensor& a, const Tensor& b) {
  if (is_bool(a)) return !a && b;
  if (!is_complex(a.dtype())) return a < b;
  return real(a) < real(b) || (real(a) == real(b) && imag(a) < imag(b));
}

Tensor is_at_most(const Tensor& a, const Tensor& b) {
  return is_bool(a) || is_complex(a.dtype()) ? is_less(a, b) || a == b : a <= b;
}

Tensor import_compare(const Site& site) {
  Tensor a = site.input(0);
  Tensor b = site.input(1);
  if (is_floating(a.dtype()) && is_total_order(site.op)) {
    a = ordered_integers(a);
    b = ordered_integers(b);
  }
  const std::string_view direction = direction_of(site.op);
  if (direction == "EQ") return a == b;
  if (direction == "NE") return a != b;
  if (direction.starts_with('G')) std::swap(a, b);
  return direction.ends_with('T') ? is_less(a, b) : is_at_most(a, b);
}

Tensor greater_of(const Tensor& a, const Tensor& b) {
  if (is_bool(a)) return a || b;
  return is_complex(a.dtype()) ? where(is_less(a, b), b, a) : maximum(a, b);
}

Tensor lesser_of(const Tensor& a, const Tensor& b) {
  if (is_bool(a)) return a && b;
  return is_complex(a.dtype()) ? where(is_less(b, a), b, a) : minimum(a, b);
}

// Arithmetic.

Tensor quotient(const Tensor& a, const Tensor& b) {
  if (!is_integer(a.dtype())) return a / b;
  const Tensor is_zero = b == 0;
  return where(is_zero, with_bits(~uint64_t{0}, a.dtype()), call("Div", {a, where(is_zero, 1, b)}));
}

Tensor rest(const Tensor& a, const Tensor& b) {
  if (!is_integer(a.dtype())) return call("TruncateMod", {a, b});
  const Tensor is_zero = b == 0;
  return where(is_zero, a, call("TruncateMod", {a, where(is_zero, 1, b)}));
}

Tensor power(const Tensor& base, const Tensor& exponent) {
  if (!is_signed_integer(base.dtype())) return pow(base, exponent);
  const Tensor reciprocal = where(abs(base) == 1, where((exponent & 1) == 1, base, 1), 0);
  return where(exponent < 0, reciprocal, pow(base, maximum(exponent, 0)));
}

Tensor signum(const Tensor& x) {
  if (is_unsigned(x)) return minimum(x, 1);
  return is_floating(x.dtype()) ? where(x == 0, stop_gradient(x), sign(x)) : sign(x);
}

Tensor round_away_from_zero(const Tensor& x) {
  const Tensor whole = floor(abs(x));
  return signum(x) * where(abs(x) - whole >= 0.5, whole + 1, whole);
}

Tensor cube_root(const Tensor& x) {
  if (is_complex(x.dtype())) return pow(x, 1.0 / 3);
  const Tensor wide = cast(x, DType::float64);
  return cast(signum(wide) * pow(abs(wide), 1.0 / 3), x.dtype());
}

// Bits.

Tensor is_full_shift(const Tensor& count) { return as_unsigned(count) >= bits_of(count.dtype()); }

Tensor shift_left(const Tensor& x, const Tensor& count) {
  return where(is_full_shift(count), 0, left_shift(x, count));
}

Tensor shift_right_logically(const Tensor& x, const Tensor& count) {
  const Tensor shifted = right_shift(as_unsigned(x), as_unsigned(count));
  return where(is_full_shift(count), 0, bitcast(shifted, x.dtype()));
}

Tensor shift_right_arithmetically(const Tensor& x, const Tensor& count) {
  const Tensor bounded = minimum(as_unsigned(count), bits_of(x.dtype()) - 1);
  return bitcast(right_shift(as_signed(x), as_signed(bounded)), x.dtype());
}

Tensor count_ones(const Tensor& x) { return cast(call("PopulationCount", {x}), x.dtype()); }

Tensor count_leading_zeros(const Tensor& x) {
  Tensor smeared = as_unsigned(x);
  for (int count = 1; count < bits_of(x.dtype()); count *= 2)
    smeared |= right_shift(smeared, count);
  return bitcast(count_ones(~smeared), x.dtype());
}

// Rounds to the nearest float of a narrower format, and ties to even. It has no denormals.
Tensor import_reduce_precision(const Site& site) {
  const Tensor& x = site.input(0);
  const Tensor wide = cast(x, DType::float64);
  const int64_t mantissa = site.integer("mantissa_bits");
  const int64_t exponent = site.integer("exponent_bits");
  require(mantissa >= 0 && exponent >= 1, "there is no format of {} and {} bits", exponent,
          mantissa);
  constexpr int64_t kMantissaBits = std::numeric_limits<double>::digits - 1;
  Tensor rounded = wide;
  if (mantissa < kMantissaBits) {
    const int64_t dropped = kMantissaBits - mantissa;
    const int64_t last = int64_t{1} << dropped;
    const Tensor bits = bitcast(wide, DType::int64);
    const Tensor bias = (right_shift(bits, dropped) & 1) + (last / 2 - 1);
    rounded = bitcast((bits + bias) & -last, DType::float64);
  }
  const int own_exponent = x.dtype() == DType::float64 ? 11 : x.dtype() == DType::float16 ? 5 : 8;
  if (exponent < own_exponent) {
    const int range = 1 << (exponent - 1);
    rounded = where(abs(rounded) >= std::ldexp(1.0, range), rounded * HUGE_VAL,
                    where(abs(rounded) < std::ldexp(1.0, 2 - range), rounded * 0, rounded));
  }
  return custom_gradient(where(x != x, x, cast(rounded, x.dtype())), {x},
                         [](const Tensor& upstream) { return std::vector<Gradient>{upstream}; });
}

Tensor import_bitcast(const Site& site) {
  const DType dtype = site.result().dtype;
  if (dtype != site.input(0).dtype() && (dtype == DType::boolean || is_bool(site.input(0))))
    fail(ErrorCode::unimplemented, "Rillet does not pack bools into bits");
  return dtype == site.input(0).dtype() ? site.input(0) : bitcast(site.input(0), dtype);
}

void add_namesakes(Rules& rules) {
  const std::initializer_list<std::pair<const char*, const char*>> namesakes = {
      {"atan2", "Atan2"},        {"ceil", "Ceil"},      {"cosine", "Cos"},
      {"exponential", "Exp"},    {"floor", "Floor"},    {"exponential_minus_one", "Expm1"},
      {"is_finite", "IsFinite"}, {"log", "Log"},        {"log_plus_one", "Log1p"},
      {"logistic", "Sigmoid"},   {"rsqrt", "Rsqrt"},    {"round_nearest_even", "Round"},
      {"select", "SelectV2"},    {"sine", "Sin"},       {"sqrt", "Sqrt"},
      {"subtract", "Sub"},       {"tan", "Tan"},        {"tanh", "Tanh"},
      {"chlo.erf", "Erf"},       {"chlo.erfc", "Erfc"}, {"mhlo.erf", "Erf"},
      {"mhlo.tan", "Tan"}};
  for (const auto& [name, op] : namesakes)
    rules.add_liftable(name, [op](const Site& site) { return call(op, site.inputs); });
}

}  // namespace

Tensor convert(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (dtype == DType::boolean) return x != 0;
  if (is_complex(x.dtype()) && !is_complex(dtype)) return convert(real(x), dtype);
  if (!is_floating(x.dtype()) || !is_integer(dtype)) return cast(x, dtype);
  const bool is_signed = is_signed_integer(dtype);
  const Tensor wide = is_half(x.dtype()) ? cast(x, DType::float32) : x;
  const double end = std::ldexp(1.0, bits_of(dtype) - (is_signed ? 1 : 0));
  const Tensor greatest = is_signed ? below_sign_bit(dtype) : with_bits(~uint64_t{0}, dtype);
  const Tensor inside = maximum(where(wide < end, wide, 0), is_signed ? -end : 0);
  return where(wide >= end, greatest, cast(inside, dtype));
}

bool is_total_order(const stablehlo::Operation& compare) {
  constexpr int64_t kTotalOrder = 2;
  const stablehlo::Attribute* type = compare.find("compare_type");
  return type != nullptr && Site::as<int64_t>(type, "compare_type") == kTotalOrder;
}

Tensor ordered_integers(const Tensor& x) {
  if (is_bool(x)) return cast(x, DType::int8);
  if (is_signed_integer(x.dtype())) return x;
  const Tensor bits = as_signed(stop_gradient(x));
  if (is_unsigned(x)) return bits ^ sign_bit(bits.dtype());
  return where(bits < 0, bits ^ below_sign_bit(bits.dtype()), bits);
}

void add_elementwise_rules(Rules& rules) {
  using Input = const Tensor&;
  add_namesakes(rules);
  rules.add_liftable("abs", [](Input x) { return is_unsigned(x) ? x : abs(x); });
  rules.add_liftable("add", [](Input a, Input b) { return is_bool(a) ? a || b : a + b; });
  rules.add_liftable("multiply", [](Input a, Input b) { return is_bool(a) ? a && b : a * b; });
  rules.add_liftable("negate", [](Input x) { return is_unsigned(x) ? 0 - x : -x; });
  rules.add_liftable("and", [](Input a, Input b) { return a & b; });
  rules.add_liftable("or", [](Input a, Input b) { return a | b; });
  rules.add_liftable("xor", [](Input a, Input b) { return a ^ b; });
  rules.add_liftable("not", [](Input x) { return ~x; });
  rules.add_liftable("real", [](Input x) { return real(x); });
  rules.add_liftable("imag", [](Input x) { return imag(x); });
  rules.add_liftable("complex", [](Input a, Input b) { return complex(a, b); });
  rules.add_liftable("compare", import_compare);
  rules.add_liftable("maximum", greater_of);
  rules.add_liftable("minimum", lesser_of);
  rules.add_liftable("clamp", [](const Site& site) {
    return lesser_of(greater_of(site.input(1), site.input(0)), site.input(2));
  });
  rules.add_liftable("divide", quotient);
  rules.add_liftable("remainder", rest);
  rules.add_liftable("power", power);
  rules.add_liftable("sign", signum);
  rules.add_liftable("round_nearest_afz", round_away_from_zero);
  rules.add_liftable("cbrt", cube_root);
  rules.add_liftable("shift_left", shift_left);
  rules.add_liftable("shift_right_logical", shift_right_logically);
  rules.add_liftable("shift_right_arithmetic", shift_right_arithmetically);
  rules.add_liftable("popcnt", count_ones);
  rules.add_liftable("count_leading_zeros", count_leading_zeros);
  rules.add_liftable("reduce_precision", import_reduce_precision);
  rules.add_liftable("bitcast_convert", import_bitcast);
  rules.add_liftable("convert",
                     [](const Site& site) { return convert(site.input(0), site.result().dtype); });
}

}  // namespace rillet::xla
