#include "core/tensors.h"

namespace rillet::serve {

Tensor blank_tensor(DType dtype, const Shape& shape) {
  return with_element_type(
      dtype, [&]<class T>() { return tensor_from<T>(Elements<T>(shape.num_elements()), shape); });
}

void TensorAllowance::take(std::span<const int64_t> dims, size_t element_bytes) {
  auto bytes = static_cast<int64_t>(element_bytes);
  bool overflows = false;
  for (const int64_t size : dims) {
    require(size >= 0, "a tensor has the negative dimension {}", size);
    overflows |= __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes);
  }
  if (overflows || bytes > left_) {
    fail(ErrorCode::invalid_argument,
         "a tensor of shape {} takes the total past --max_tensor_bytes={}", to_string(Shape(dims)),
         limit_);
  }
  left_ -= bytes;
}

void TensorAllowance::take(const NamedTensors& tensors) {
  for (const auto& [key, tensor] : tensors) {
    take({tensor.shape().begin(), tensor.shape().end()}, size_of(tensor.dtype()));
    if (tensor.dtype() != DType::string) continue;
    for (const std::string& text : tensor.values<std::string>()) take({}, text.size());
  }
}

}  // namespace rillet::serve
