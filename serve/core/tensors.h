// Elements of any dtype, and the limit on their number.
#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include "core/status.h"
#include "rillet/named_tensors.h"

namespace rillet::serve {

/// Calls `visitor.template operator()<T>()`, where `T` is the type of the dtype's elements.
template <class Visitor>
decltype(auto) with_element_type(DType dtype, Visitor&& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::boolean: return visitor.template operator()<bool>();
    case DType::int8: return visitor.template operator()<int8_t>();
    case DType::int16: return visitor.template operator()<int16_t>();
    case DType::int32: return visitor.template operator()<int32_t>();
    case DType::int64: return visitor.template operator()<int64_t>();
    case DType::uint8: return visitor.template operator()<uint8_t>();
    case DType::uint16: return visitor.template operator()<uint16_t>();
    case DType::uint32: return visitor.template operator()<uint32_t>();
    case DType::uint64: return visitor.template operator()<uint64_t>();
    case DType::float16: return visitor.template operator()<Float16>();
    case DType::bfloat16: return visitor.template operator()<BFloat16>();
    case DType::float32: return visitor.template operator()<float>();
    case DType::float64: return visitor.template operator()<double>();
    case DType::complex64: return visitor.template operator()<std::complex<float>>();
    case DType::complex128: return visitor.template operator()<std::complex<double>>();
    case DType::string: return visitor.template operator()<std::string>();
    default: fail(ErrorCode::invalid_argument, "a tensor of {} cannot be sent", to_string(dtype));
  }
  // clang-format on
}

template <class T>
concept HalfFloat = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <class T>
concept Floating = is_floating(dtype_of<T>);
template <class T>
concept Complex = is_complex(dtype_of<T>);
template <class T>
concept Text = std::is_same_v<T, std::string>;

/// The elements of a tensor that is being made. Unlike a `vector<bool>`, they lie in an array.
template <class T>
using Elements = std::vector<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>;

template <class T>
Tensor tensor_from(const Elements<T>& elements, const Shape& shape) {
  return Tensor::from_data(dtype_of<T>, shape, elements.data(), elements.size());
}

/// Zeros, or empty strings.
Tensor blank_tensor(DType dtype, const Shape& shape);

/// Counts the bytes of one request's tensors, or of one answer's, before they are made.
class TensorAllowance {
 public:
  explicit TensorAllowance(int64_t limit) : limit_(limit), left_(limit) {}

  /// Throws past the limit. An empty axis counts as 1, since the others still take room in JSON.
  void take(std::span<const int64_t> dims, size_t element_bytes);
  void take(const NamedTensors& tensors);

  int64_t used() const { return limit_ - left_; }

 private:
  int64_t limit_;
  int64_t left_;
};

}  // namespace rillet::serve
