#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "rillet/export.h"

namespace rillet {

/// The type of a tensor's elements. The numbers are those in TensorFlow's files.
enum class DType : uint8_t {
  invalid = 0,
  float32 = 1,
  float64 = 2,
  int32 = 3,
  uint8 = 4,
  int16 = 5,
  int8 = 6,
  string = 7,
  complex64 = 8,
  int64 = 9,
  boolean = 10,
  bfloat16 = 14,
  uint16 = 17,
  complex128 = 18,
  float16 = 19,
  resource = 20,  ///< A handle to a variable, a table or other state.
  variant = 21,   ///< A host value such as a tensor list.
  uint32 = 22,
  uint64 = 23,
};

/// An IEEE half-precision number. It only stores: arithmetic happens in `float`.
struct RILLET_API Float16 {
  Float16() = default;
  explicit Float16(float value);
  operator float() const;

  uint16_t bits = 0;
};

/// The upper half of a `float`. It only stores: arithmetic happens in `float`.
struct RILLET_API BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);
  operator float() const;

  uint16_t bits = 0;
};

/// "float32", "bool" and so on.
RILLET_API std::string_view to_string(DType dtype);
/// The dtype with this name, or `DType::invalid`.
RILLET_API DType dtype_from_name(std::string_view name);
/// The bytes that one element takes in memory. A string element is a `std::string`.
RILLET_API size_t size_of(DType dtype);

constexpr bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64 || dtype == DType::float16 ||
         dtype == DType::bfloat16;
}
constexpr bool is_complex(DType dtype) {
  return dtype == DType::complex64 || dtype == DType::complex128;
}
constexpr bool is_signed_integer(DType dtype) {
  return dtype == DType::int8 || dtype == DType::int16 || dtype == DType::int32 ||
         dtype == DType::int64;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return dtype == DType::uint8 || dtype == DType::uint16 || dtype == DType::uint32 ||
         dtype == DType::uint64;
}
constexpr bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || is_unsigned_integer(dtype);
}

/// The dtype whose elements are `T`, or `DType::invalid`.
template <class T>
inline constexpr DType dtype_of = DType::invalid;
// clang-format off
template <> inline constexpr DType dtype_of<bool> = DType::boolean;
template <> inline constexpr DType dtype_of<int8_t> = DType::int8;
template <> inline constexpr DType dtype_of<int16_t> = DType::int16;
template <> inline constexpr DType dtype_of<int32_t> = DType::int32;
template <> inline constexpr DType dtype_of<int64_t> = DType::int64;
template <> inline constexpr DType dtype_of<uint8_t> = DType::uint8;
template <> inline constexpr DType dtype_of<uint16_t> = DType::uint16;
template <> inline constexpr DType dtype_of<uint32_t> = DType::uint32;
template <> inline constexpr DType dtype_of<uint64_t> = DType::uint64;
template <> inline constexpr DType dtype_of<Float16> = DType::float16;
template <> inline constexpr DType dtype_of<BFloat16> = DType::bfloat16;
template <> inline constexpr DType dtype_of<float> = DType::float32;
template <> inline constexpr DType dtype_of<double> = DType::float64;
template <> inline constexpr DType dtype_of<std::complex<float>> = DType::complex64;
template <> inline constexpr DType dtype_of<std::complex<double>> = DType::complex128;
template <> inline constexpr DType dtype_of<std::string> = DType::string;
// clang-format on

/// A C++ type that a tensor can hold.
template <class T>
concept Element = static_cast<bool>(dtype_of<std::remove_cv_t<T>>);  // `!=` would recurse.

}  // namespace rillet
