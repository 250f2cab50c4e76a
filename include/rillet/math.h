// Elementwise arithmetic, operators and products.
//
// Operands are broadcast against each other by NumPy's rules. They must have one dtype, which a
// literal takes on: nothing is promoted. Integers wrap around.
#pragma once

#include <concepts>
#include <string>
#include <vector>

#include "rillet/operation.h"

namespace rillet {

// Functions of one operand.

RILLET_API Tensor negative(const Operand& x);
/// The magnitude, which is real for complex `x`.
RILLET_API Tensor abs(const Operand& x);
/// -1, 0 or 1; NaN for NaN; `x / abs(x)` for complex `x`.
RILLET_API Tensor sign(const Operand& x);
/// `1 / x`.
RILLET_API Tensor reciprocal(const Operand& x);
RILLET_API Tensor square(const Operand& x);
RILLET_API Tensor sqrt(const Operand& x);
/// `1 / sqrt(x)`.
RILLET_API Tensor rsqrt(const Operand& x);
RILLET_API Tensor floor(const Operand& x);
RILLET_API Tensor ceil(const Operand& x);
/// To the nearest integer, with ties going to the even one.
RILLET_API Tensor round(const Operand& x);
RILLET_API Tensor exp(const Operand& x);
/// `exp(x) - 1`, accurate near 0.
RILLET_API Tensor expm1(const Operand& x);
/// The natural logarithm.
RILLET_API Tensor log(const Operand& x);
/// `log(1 + x)`, accurate near 0.
RILLET_API Tensor log1p(const Operand& x);
/// `1 / (1 + exp(-x))`.
RILLET_API Tensor sigmoid(const Operand& x);
/// The error function.
RILLET_API Tensor erf(const Operand& x);
/// `1 - erf(x)`, accurate for large `x`.
RILLET_API Tensor erfc(const Operand& x);
RILLET_API Tensor sin(const Operand& x);
RILLET_API Tensor cos(const Operand& x);
RILLET_API Tensor tan(const Operand& x);
RILLET_API Tensor asin(const Operand& x);
RILLET_API Tensor acos(const Operand& x);
RILLET_API Tensor atan(const Operand& x);
RILLET_API Tensor sinh(const Operand& x);
RILLET_API Tensor cosh(const Operand& x);
RILLET_API Tensor tanh(const Operand& x);
RILLET_API Tensor asinh(const Operand& x);
RILLET_API Tensor acosh(const Operand& x);
RILLET_API Tensor atanh(const Operand& x);
RILLET_API Tensor is_nan(const Operand& x);
RILLET_API Tensor is_inf(const Operand& x);
RILLET_API Tensor is_finite(const Operand& x);

/// Converts to another dtype. Floats are truncated to integers, anything but zero is true, and a
/// complex number loses its imaginary part.
RILLET_API Tensor cast(const Operand& x, DType dtype);

// Arithmetic. Dividing an integer by zero is an error.

/// Also joins strings.
RILLET_API Tensor add(const Operand& a, const Operand& b);
RILLET_API Tensor subtract(const Operand& a, const Operand& b);
RILLET_API Tensor multiply(const Operand& a, const Operand& b);
/// As in C++, the quotient of integers is an integer, rounded towards zero.
RILLET_API Tensor divide(const Operand& a, const Operand& b);
/// What is left by a division that rounds towards zero. As in C++, it has the sign of `a`.
RILLET_API Tensor remainder(const Operand& a, const Operand& b);
/// The quotient rounded down, like Python's `//`.
RILLET_API Tensor floor_divide(const Operand& a, const Operand& b);
/// What is left by `floor_divide`. Like Python's `%`, it has the sign of `b`.
RILLET_API Tensor floor_mod(const Operand& a, const Operand& b);
/// An integer to a negative power is an error.
RILLET_API Tensor pow(const Operand& base, const Operand& exponent);
/// NaN if either is. At a tie, the gradient goes to `a`.
RILLET_API Tensor maximum(const Operand& a, const Operand& b);
/// NaN if either is. At a tie, the gradient goes to `a`.
RILLET_API Tensor minimum(const Operand& a, const Operand& b);
/// `square(abs(a - b))`.
RILLET_API Tensor squared_difference(const Operand& a, const Operand& b);
/// The angle of the point (x, y), in [-pi, pi].
RILLET_API Tensor atan2(const Operand& y, const Operand& x);
/// `a / b`, but 0 where `b` is 0.
RILLET_API Tensor divide_no_nan(const Operand& a, const Operand& b);
/// `a * b`, but 0 where `b` is 0, even if `a` is infinite or NaN.
RILLET_API Tensor multiply_no_nan(const Operand& a, const Operand& b);
/// `x / y`, but 0 where `x` is 0.
RILLET_API Tensor xdivy(const Operand& x, const Operand& y);
/// `x * log(y)`, but 0 where `x` is 0.
RILLET_API Tensor xlogy(const Operand& x, const Operand& y);
/// `x * log1p(y)`, but 0 where `x` is 0.
RILLET_API Tensor xlog1py(const Operand& x, const Operand& y);
/// `x` limited to [low, high]. No gradient reaches `x` where it is outside.
RILLET_API Tensor clip(const Operand& x, const Operand& low, const Operand& high);
/// The sum of one or more tensors of one shape.
RILLET_API Tensor add_n(const std::vector<Tensor>& terms);

// Comparisons and logic, which give bool tensors.

RILLET_API Tensor equal(const Operand& a, const Operand& b);
RILLET_API Tensor not_equal(const Operand& a, const Operand& b);
RILLET_API Tensor less(const Operand& a, const Operand& b);
RILLET_API Tensor less_equal(const Operand& a, const Operand& b);
RILLET_API Tensor greater(const Operand& a, const Operand& b);
RILLET_API Tensor greater_equal(const Operand& a, const Operand& b);
RILLET_API Tensor logical_and(const Operand& a, const Operand& b);
RILLET_API Tensor logical_or(const Operand& a, const Operand& b);
RILLET_API Tensor logical_xor(const Operand& a, const Operand& b);
RILLET_API Tensor logical_not(const Operand& x);
/// Takes each element from `if_true` where `condition` holds, and otherwise from `if_false`.
RILLET_API Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false);

// Bits of integers. The first four also take bool.

RILLET_API Tensor bitwise_and(const Operand& a, const Operand& b);
RILLET_API Tensor bitwise_or(const Operand& a, const Operand& b);
RILLET_API Tensor bitwise_xor(const Operand& a, const Operand& b);
RILLET_API Tensor bitwise_not(const Operand& x);
/// `count` is limited to [0, bits - 1].
RILLET_API Tensor left_shift(const Operand& x, const Operand& count);
/// `count` is limited to [0, bits - 1]. A signed `x` keeps its sign.
RILLET_API Tensor right_shift(const Operand& x, const Operand& count);

// Complex numbers. A real operand counts as having no imaginary part.

/// Joins two float32 or two float64 tensors.
RILLET_API Tensor complex(const Operand& real, const Operand& imag);
RILLET_API Tensor real(const Operand& x);
RILLET_API Tensor imag(const Operand& x);
RILLET_API Tensor conj(const Operand& x);
/// The argument, in [-pi, pi].
RILLET_API Tensor angle(const Operand& x);

// Products.

struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  /// The conjugate transpose. It cannot be combined with the plain one.
  bool adjoint_a = false;
  bool adjoint_b = false;
};

/// Multiplies the matrices in the last two axes. Leading axes are broadcast against each other.
RILLET_API Tensor matmul(const Operand& a, const Operand& b, const MatmulOptions& options = {});

/// Sums the products over the last `count` axes of `a` and the first `count` axes of `b`. The
/// result has the other axes of `a`, then those of `b`. Both ranks must be known.
RILLET_API Tensor tensordot(const Operand& a, const Operand& b, int count);
/// The same over the given axes, which pair up in order.
RILLET_API Tensor tensordot(const Operand& a, const Operand& b, const std::vector<int64_t>& a_axes,
                            const std::vector<int64_t>& b_axes);

/// Einstein summation, as in NumPy. Without `->`, the result has the labels that appear once, in
/// alphabetical order. More than two operands are contracted from left to right.
///
///     Tensor scores = einsum("bqd,bkd->bqk", {queries, keys});
RILLET_API Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands);

/// The cross product of the vectors in the last axis, whose size must be 3.
RILLET_API Tensor cross(const Operand& a, const Operand& b);

// Operators. They apply only if one side is a tensor, a variable, a gradient or an `Operand`, and
// mean the functions above. `&&` and `||` evaluate both sides.

namespace detail {

template <class T>
concept Literal = Element<T> || std::same_as<std::decay_t<const T>, const char*>;

/// An `Operand` that converts from fewer types, so that operators leave other expressions alone.
template <bool kTakesTensors, bool kTakesLiterals>
struct Side : Operand {
  template <class T>
    requires((kTakesTensors && std::convertible_to<const T&, Tensor>) ||
             (kTakesLiterals && Literal<T>))
  Side(const T& value, Where where = Where::current()) : Operand(value, where) {}

  template <std::same_as<Operand> T>
    requires kTakesTensors
  Side(const T& operand) : Operand(operand) {}
};
using TensorSide = const Side<true, false>&;
using LiteralSide = const Side<false, true>&;
using AnySide = const Side<true, true>&;

}  // namespace detail

inline Tensor operator-(detail::TensorSide x) { return negative(x); }
inline Tensor operator!(detail::TensorSide x) { return logical_not(x); }
inline Tensor operator~(detail::TensorSide x) { return bitwise_not(x); }

#define RILLET_OPERATOR(symbol, function)                                      \
  inline Tensor operator symbol(detail::TensorSide a, detail::AnySide b) {     \
    return function(a, b);                                                     \
  }                                                                            \
  inline Tensor operator symbol(detail::LiteralSide a, detail::TensorSide b) { \
    return function(a, b);                                                     \
  }
RILLET_OPERATOR(+, add)
RILLET_OPERATOR(-, subtract)
RILLET_OPERATOR(*, multiply)
RILLET_OPERATOR(/, divide)
RILLET_OPERATOR(%, remainder)
RILLET_OPERATOR(==, equal)
RILLET_OPERATOR(!=, not_equal)
RILLET_OPERATOR(<, less)
RILLET_OPERATOR(<=, less_equal)
RILLET_OPERATOR(>, greater)
RILLET_OPERATOR(>=, greater_equal)
RILLET_OPERATOR(&&, logical_and)
RILLET_OPERATOR(||, logical_or)
RILLET_OPERATOR(&, bitwise_and)
RILLET_OPERATOR(|, bitwise_or)
RILLET_OPERATOR(^, bitwise_xor)
#undef RILLET_OPERATOR

// These point the handle at a new tensor. Its copies keep the old one.
inline Tensor& operator+=(Tensor& a, const Operand& b) { return a = add(a, b); }
inline Tensor& operator-=(Tensor& a, const Operand& b) { return a = subtract(a, b); }
inline Tensor& operator*=(Tensor& a, const Operand& b) { return a = multiply(a, b); }
inline Tensor& operator/=(Tensor& a, const Operand& b) { return a = divide(a, b); }
inline Tensor& operator%=(Tensor& a, const Operand& b) { return a = remainder(a, b); }
inline Tensor& operator&=(Tensor& a, const Operand& b) { return a = bitwise_and(a, b); }
inline Tensor& operator|=(Tensor& a, const Operand& b) { return a = bitwise_or(a, b); }
inline Tensor& operator^=(Tensor& a, const Operand& b) { return a = bitwise_xor(a, b); }

}  // namespace rillet
