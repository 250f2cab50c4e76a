// All arithmetic happens in the widest type of a dtype's kind, and is then narrowed. So floats
// accumulate in double, and four instances of a loop serve fifteen dtypes.
#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <vector>

#include "core/array.h"
#include "core/dispatch.h"

namespace rillet::reference {

using Complex = std::complex<double>;

inline constexpr TypeList<int64_t, uint64_t, double> kOrderedWideTypes;
inline constexpr auto kWideTypes = kOrderedWideTypes | TypeList<Complex>{};

/// bool counts as unsigned. A dtype without arithmetic is returned as it is.
constexpr DType wide_dtype(DType dtype) {
  if (is_floating(dtype)) return DType::float64;
  if (is_complex(dtype)) return DType::complex128;
  if (is_signed_integer(dtype)) return DType::int64;
  return holds_objects(dtype) ? dtype : DType::uint64;
}

/// Converts the elements of `from` that start at `first`. `Wide` is one of `kWideTypes`.
template <class Wide>
void load(const Array& from, int64_t first, std::span<Wide> to);
/// The reverse, by the rules of `ScalarOp::convert`.
template <class Wide>
void store(std::span<const Wide> from, Array& to, int64_t first = 0);

template <class Wide>
std::vector<Wide> widened(const Array& x) {
  std::vector<Wide> elements(x.size());
  load<Wide>(x, 0, elements);
  return elements;
}

}  // namespace rillet::reference
