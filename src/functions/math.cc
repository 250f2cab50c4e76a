#include "rillet/math.h"

#include "core/array.h"

namespace rillet {
namespace {

/// Literals are never bool, so one operand tells.
bool is_bool(const Operand& x) { return x.dtype() == DType::boolean; }

/// Applies an op that takes a complex number to its real part, imaginary part or angle.
Tensor complex_part(const char* op, const Operand& x) {
  return call(op, {x}, {{"Tout", real_dtype(x.dtype())}});
}

}  // namespace

Tensor negative(const Operand& x) { return call("Neg", {x}); }
Tensor abs(const Operand& x) {
  return is_complex(x.dtype()) ? complex_part("ComplexAbs", x) : call("Abs", {x});
}
Tensor sign(const Operand& x) { return call("Sign", {x}); }
Tensor reciprocal(const Operand& x) { return call("Reciprocal", {x}); }
Tensor square(const Operand& x) { return call("Square", {x}); }
Tensor sqrt(const Operand& x) { return call("Sqrt", {x}); }
Tensor rsqrt(const Operand& x) { return call("Rsqrt", {x}); }
Tensor floor(const Operand& x) { return call("Floor", {x}); }
Tensor ceil(const Operand& x) { return call("Ceil", {x}); }
Tensor round(const Operand& x) { return call("Round", {x}); }
Tensor exp(const Operand& x) { return call("Exp", {x}); }
Tensor expm1(const Operand& x) { return call("Expm1", {x}); }
Tensor log(const Operand& x) { return call("Log", {x}); }
Tensor log1p(const Operand& x) { return call("Log1p", {x}); }
Tensor sigmoid(const Operand& x) { return call("Sigmoid", {x}); }
Tensor erf(const Operand& x) { return call("Erf", {x}); }
Tensor erfc(const Operand& x) { return call("Erfc", {x}); }
Tensor sin(const Operand& x) { return call("Sin", {x}); }
Tensor cos(const Operand& x) { return call("Cos", {x}); }
Tensor tan(const Operand& x) { return call("Tan", {x}); }
Tensor asin(const Operand& x) { return call("Asin", {x}); }
Tensor acos(const Operand& x) { return call("Acos", {x}); }
Tensor atan(const Operand& x) { return call("Atan", {x}); }
Tensor sinh(const Operand& x) { return call("Sinh", {x}); }
Tensor cosh(const Operand& x) { return call("Cosh", {x}); }
Tensor tanh(const Operand& x) { return call("Tanh", {x}); }
Tensor asinh(const Operand& x) { return call("Asinh", {x}); }
Tensor acosh(const Operand& x) { return call("Acosh", {x}); }
Tensor atanh(const Operand& x) { return call("Atanh", {x}); }
Tensor is_nan(const Operand& x) { return call("IsNan", {x}); }
Tensor is_inf(const Operand& x) { return call("IsInf", {x}); }
Tensor is_finite(const Operand& x) { return call("IsFinite", {x}); }

Tensor cast(const Operand& x, DType dtype) {
  // A floating literal must not pass through float32 on its way to float64.
  if (x.is_literal() && is_floating(real_dtype(dtype))) return x.tensor_like(dtype);
  return x.dtype() == dtype ? x.tensor() : call("Cast", {x}, {{"DstT", dtype}});
}

Tensor add(const Operand& a, const Operand& b) {
  return call(a.dtype() == DType::string ? "Add" : "AddV2", {a, b});
}
Tensor divide(const Operand& a, const Operand& b) {
  const bool integers = is_integer(a.dtype()) && is_integer(b.dtype());
  return call(integers ? "TruncateDiv" : "RealDiv", {a, b});
}
Tensor subtract(const Operand& a, const Operand& b) { return call("Sub", {a, b}); }
Tensor multiply(const Operand& a, const Operand& b) { return call("Mul", {a, b}); }
Tensor remainder(const Operand& a, const Operand& b) { return call("TruncateMod", {a, b}); }
Tensor floor_divide(const Operand& a, const Operand& b) { return call("FloorDiv", {a, b}); }
Tensor floor_mod(const Operand& a, const Operand& b) { return call("FloorMod", {a, b}); }
Tensor pow(const Operand& base, const Operand& exponent) { return call("Pow", {base, exponent}); }
Tensor maximum(const Operand& a, const Operand& b) { return call("Maximum", {a, b}); }
Tensor minimum(const Operand& a, const Operand& b) { return call("Minimum", {a, b}); }
Tensor squared_difference(const Operand& a, const Operand& b) {
  return call("SquaredDifference", {a, b});
}
Tensor atan2(const Operand& y, const Operand& x) { return call("Atan2", {y, x}); }
Tensor divide_no_nan(const Operand& a, const Operand& b) { return call("DivNoNan", {a, b}); }
Tensor multiply_no_nan(const Operand& a, const Operand& b) { return call("MulNoNan", {a, b}); }
Tensor xdivy(const Operand& x, const Operand& y) { return call("Xdivy", {x, y}); }
Tensor xlogy(const Operand& x, const Operand& y) { return call("Xlogy", {x, y}); }
Tensor xlog1py(const Operand& x, const Operand& y) { return call("Xlog1py", {x, y}); }
Tensor clip(const Operand& x, const Operand& low, const Operand& high) {
  // The op takes only scalar limits and limits of the shape of x.
  if (low.rank() == 0 && high.rank() == 0) return call("ClipByValue", {x, low, high});
  return maximum(minimum(x, high), low);
}
Tensor add_n(const std::vector<Tensor>& terms) {
  require(!terms.empty(), "add_n needs at least one tensor");
  return terms.size() == 1 ? terms[0] : call("AddN", terms);
}

Tensor equal(const Operand& a, const Operand& b) { return call("Equal", {a, b}); }
Tensor not_equal(const Operand& a, const Operand& b) { return call("NotEqual", {a, b}); }
Tensor less(const Operand& a, const Operand& b) { return call("Less", {a, b}); }
Tensor less_equal(const Operand& a, const Operand& b) { return call("LessEqual", {a, b}); }
Tensor greater(const Operand& a, const Operand& b) { return call("Greater", {a, b}); }
Tensor greater_equal(const Operand& a, const Operand& b) { return call("GreaterEqual", {a, b}); }
Tensor logical_and(const Operand& a, const Operand& b) { return call("LogicalAnd", {a, b}); }
Tensor logical_or(const Operand& a, const Operand& b) { return call("LogicalOr", {a, b}); }
Tensor logical_xor(const Operand& a, const Operand& b) {
  require(is_bool(a), "logical_xor takes bool tensors, got {}", a.dtype());
  return not_equal(a, b);
}
Tensor logical_not(const Operand& x) { return call("LogicalNot", {x}); }
Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  return call("SelectV2", {condition, if_true, if_false});
}

Tensor bitwise_and(const Operand& a, const Operand& b) {
  return call(is_bool(a) ? "LogicalAnd" : "BitwiseAnd", {a, b});
}
Tensor bitwise_or(const Operand& a, const Operand& b) {
  return call(is_bool(a) ? "LogicalOr" : "BitwiseOr", {a, b});
}
Tensor bitwise_xor(const Operand& a, const Operand& b) {
  return call(is_bool(a) ? "NotEqual" : "BitwiseXor", {a, b});
}
Tensor bitwise_not(const Operand& x) { return call(is_bool(x) ? "LogicalNot" : "Invert", {x}); }
Tensor left_shift(const Operand& x, const Operand& count) { return call("LeftShift", {x, count}); }
Tensor right_shift(const Operand& x, const Operand& count) {
  return call("RightShift", {x, count});
}

Tensor complex(const Operand& real, const Operand& imag) {
  const bool wide = real.dtype() == DType::float64 || imag.dtype() == DType::float64;
  return call("Complex", {real, imag}, {{"Tout", wide ? DType::complex128 : DType::complex64}});
}
Tensor real(const Operand& x) {
  return is_complex(x.dtype()) ? complex_part("Real", x) : x.tensor();
}
Tensor imag(const Operand& x) {
  return is_complex(x.dtype()) ? complex_part("Imag", x) : call("ZerosLike", {x});
}
Tensor conj(const Operand& x) { return is_complex(x.dtype()) ? call("Conj", {x}) : x.tensor(); }
Tensor angle(const Operand& x) {
  return is_complex(x.dtype()) ? complex_part("Angle", x) : atan2(imag(x), x);
}

}  // namespace rillet
