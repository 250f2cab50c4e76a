// From a dtype known at run time to a C++ type.
#pragma once

#include <complex>
#include <string>

#include "core/check.h"

namespace rillet {

template <class... T>
struct TypeList {
  template <class... U>
  constexpr TypeList<T..., U...> operator|(TypeList<U...> /*other*/) const {
    return {};
  }
};

inline constexpr TypeList<bool> kBoolType;
inline constexpr TypeList<int32_t, int64_t> kIndexTypes;
inline constexpr TypeList<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>
    kIntegerTypes;
inline constexpr TypeList<Float16, BFloat16> kHalfTypes;
inline constexpr TypeList<float, double> kFloatTypes;
inline constexpr TypeList<std::complex<float>, std::complex<double>> kComplexTypes;
inline constexpr TypeList<std::string> kStringType;
inline constexpr auto kRealTypes = kIntegerTypes | kHalfTypes | kFloatTypes;

template <class T>
inline constexpr bool kIsComplex = is_complex(dtype_of<T>);

/// Calls `body.operator()<T>()` for the type in the list that has this dtype. Each type costs
/// build time, so list only those that matter.
///
///     dispatch(kFloatTypes | kIndexTypes, x.dtype(), [&]<class T>() { use(x.data<T>()); });
template <class... T, class Body>
void dispatch(TypeList<T...> /*types*/, DType dtype, Body&& body) {
  const bool found = ((dtype == dtype_of<T> && (body.template operator()<T>(), true)) || ...);
  if (!found) fail(ErrorCode::unimplemented, "the dtype {} is not supported here", dtype);
}

}  // namespace rillet
