// What each `ScalarOp` does to wide numbers. No operand value is undefined behaviour.
#pragma once

#include <cmath>
#include <concepts>
#include <utility>

#include "evaluator/wide.h"
#include "ir/module.h"

namespace rillet::reference {

template <class Wide>
using UnaryFunction = Wide (*)(Wide);
template <class Wide>
using BinaryFunction = Wide (*)(Wide, Wide);

/// Null if the op is not defined on this kind of number. `Wide` is one of `kWideTypes`.
template <class Wide>
UnaryFunction<Wide> unary_function(ir::ScalarOp op);

[[noreturn]] void unsupported(ir::ScalarOp op, DType dtype);

template <class Wide>
Wide plus(Wide a, Wide b) {
  if constexpr (std::integral<Wide>) {
    return static_cast<Wide>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

template <class Wide>
Wide minus(Wide a, Wide b) {
  if constexpr (std::integral<Wide>) {
    return static_cast<Wide>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
  } else {
    return a - b;
  }
}

template <class Wide>
Wide times(Wide a, Wide b) {
  if constexpr (std::integral<Wide>) {
    return static_cast<Wide>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  } else if constexpr (kIsComplex<Wide>) {
    // The schoolbook formula, as in TensorFlow. That of C++ also tries to recover infinities.
    return {(a.real() * b.real()) - (a.imag() * b.imag()),
            (a.real() * b.imag()) + (a.imag() * b.real())};
  } else {
    return a * b;
  }
}

template <class Wide>
bool is_nan(Wide x) {
  return std::floating_point<Wide> && std::isnan(x);
}

template <class Wide>
Wide quotient(Wide a, Wide b) {
  if constexpr (std::integral<Wide>) {
    if (b == 0) return 0;
    if (std::signed_integral<Wide> && b == static_cast<Wide>(-1)) return minus(Wide{0}, a);
  }
  return a / b;
}

template <class Wide>
Wide remainder_of(Wide a, Wide b) {
  if constexpr (std::integral<Wide>) {
    return b == 0 ? 0 : minus(a, times(quotient(a, b), b));
  } else {
    return std::fmod(a, b);
  }
}

template <class Wide>
Wide power_of(Wide base, Wide exponent) {
  if constexpr (std::integral<Wide>) {
    if (std::cmp_less(exponent, 0)) return 0;
    Wide result = 1;
    for (; exponent != 0; exponent /= 2, base = times(base, base)) {
      if (exponent % 2 != 0) result = times(result, base);
    }
    return result;
  } else {
    return exponent == Wide{0} ? Wide{1} : std::pow(base, exponent);
  }
}

/// Calls `use` with a function object without state that computes `op`, so that a loop over it can
/// be inlined. Comparisons give 0 or 1. Shift counts must be in range.
template <class Wide, class Use>
void with_binary_function(ir::ScalarOp op, Use use) {
  using enum ir::ScalarOp;
  using W = Wide;
  // clang-format off
  switch (op) {
    case add:       return use([](W a, W b) { return plus(a, b); });
    case subtract:  return use([](W a, W b) { return minus(a, b); });
    case multiply:  return use([](W a, W b) { return times(a, b); });
    case divide:    return use([](W a, W b) { return quotient(a, b); });
    case power:     return use([](W a, W b) { return power_of(a, b); });
    case equal:     return use([](W a, W b) { return W(a == b); });
    case not_equal: return use([](W a, W b) { return W(a != b); });
    default:        break;
  }
  if constexpr (!kIsComplex<W>) {
    switch (op) {
      case remainder:  return use([](W a, W b) { return remainder_of(a, b); });
      case maximum:    return use([](W a, W b) { return a > b || is_nan(a) ? a : b; });
      case minimum:    return use([](W a, W b) { return a < b || is_nan(a) ? a : b; });
      case less:       return use([](W a, W b) { return W(a < b); });
      case less_equal: return use([](W a, W b) { return W(a <= b); });
      default:         break;
    }
  }
  if constexpr (std::integral<W>) {
    switch (op) {
      case bit_and:     return use([](W a, W b) { return a & b; });
      case bit_or:      return use([](W a, W b) { return a | b; });
      case bit_xor:     return use([](W a, W b) { return a ^ b; });
      case shift_left:  return use([](W a, W b) { return a << b; });
      case shift_right: return use([](W a, W b) { return a >> b; });
      default:          break;
    }
  } else if constexpr (kIsComplex<W>) {
    if (op == complex) return use([](W a, W b) { return W(a.real(), b.real()); });
  } else {
    if (op == atan2) return use([](W a, W b) { return std::atan2(a, b); });
  }
  // clang-format on
  unsupported(op, dtype_of<W>);
}

/// The same as a pointer. `Wide` is one of `kWideTypes`.
template <class Wide>
BinaryFunction<Wide> binary_function(ir::ScalarOp op);

}  // namespace rillet::reference
