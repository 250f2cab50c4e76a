#include "running/stacking.h"

#include <cmath>

#include "core/tensors.h"

namespace rillet::serve {
namespace {

using Dims = std::span<const int64_t>;

Dims row_dims(const Shape& shape) { return {shape.begin() + 1, shape.end()}; }

int64_t product_of(Dims dims) {
  int64_t product = 1;
  for (const int64_t size : dims) product *= size;
  return product;
}

/// Copies `count` blocks to blocks of another shape, as far as the two shapes overlap.
template <class From, class To>
void copy_blocks(int64_t count, const From* from, Dims from_dims, To* to, Dims to_dims) {
  const int64_t from_size = product_of(from_dims);
  const int64_t to_size = product_of(to_dims);
  if (std::ranges::equal(from_dims, to_dims)) {
    std::copy_n(from, count * from_size, to);
    return;
  }
  for (int64_t block = 0; block < count; ++block) {
    copy_blocks(std::min(from_dims[0], to_dims[0]), from + block * from_size, from_dims.subspan(1),
                to + block * to_size, to_dims.subspan(1));
  }
}

Tensor stack_tensors(const std::vector<Tensor>& parts, int64_t rows, TensorAllowance& allowance) {
  Shape shape = parts.front().shape();
  for (const Tensor& part : parts) {
    for (int axis = 1; axis < shape.rank(); ++axis)
      shape[axis] = std::max(shape[axis], part.shape()[axis]);
  }
  shape[0] = rows;
  allowance.take({shape.begin(), shape.end()}, size_of(parts.front().dtype()));
  const int64_t row_size = product_of(row_dims(shape));
  return with_element_type(parts.front().dtype(), [&]<class T>() {
    Elements<T> elements(shape.num_elements());
    int64_t row = 0;
    for (const Tensor& part : parts) {
      copy_blocks(part.shape()[0], part.values<T>().data(), row_dims(part.shape()),
                  elements.data() + row * row_size, row_dims(shape));
      row += part.shape()[0];
    }
    for (; row < rows; ++row)
      std::copy_n(elements.data(), row_size, elements.data() + row * row_size);
    return tensor_from<T>(elements, shape);
  });
}

Tensor rows_of(const Tensor& whole, int64_t first_row, const Shape& shape) {
  return with_element_type(whole.dtype(), [&]<class T>() {
    const T* first = whole.values<T>().data() + first_row * product_of(row_dims(whole.shape()));
    Elements<T> elements(shape.num_elements());
    copy_blocks(shape[0], first, row_dims(whole.shape()), elements.data(), row_dims(shape));
    return tensor_from<T>(elements, shape);
  });
}

/// What an axis of `length` in the batch stands for in one request.
std::optional<int64_t> own_length(int64_t length, const NamedTensors& request,
                                  const NamedTensors& stacked) {
  std::optional<int64_t> own;
  for (const auto& [key, value] : request) {
    const Shape& padded = stacked.at(key).shape();
    for (int axis = 1; axis < padded.rank(); ++axis) {
      if (padded[axis] != length) continue;
      if (own.value_or(value.shape()[axis]) != value.shape()[axis]) return {};
      own = value.shape()[axis];
    }
  }
  return own.value_or(length);
}

template <Floating T>
bool are_within_rounding(std::span<const T> some, std::span<const T> others) {
  double largest = 0;
  for (const double value : some) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const double tolerance = largest * (HalfFloat<T> ? 2e-2 : 1e-4);
  return std::ranges::equal(some, others, [&](double one, double other) {
    return one == other || std::abs(one - other) <= tolerance ||
           (std::isnan(one) && std::isnan(other));
  });
}

bool are_alike(const NamedTensors& some, const NamedTensors& others, bool allows_rounding) {
  return std::ranges::equal(some, others, [&](const auto& first, const auto& second) {
    const Tensor& one = first.second;
    const Tensor& other = second.second;
    if (one.dtype() != other.dtype() || one.shape() != other.shape()) return false;
    return with_element_type(one.dtype(), [&]<class T>() {
      if constexpr (Floating<T>) {
        if (allows_rounding) return are_within_rounding(one.values<T>(), other.values<T>());
      }
      return std::ranges::equal(one.values<T>(), other.values<T>());
    });
  });
}

}  // namespace

NamedTensors stack(const std::vector<const NamedTensors*>& requests, int64_t rows,
                   int64_t max_bytes) {
  TensorAllowance allowance(max_bytes);
  NamedTensors stacked;
  for (const auto& [key, first] : *requests.front()) {
    std::vector<Tensor> parts;
    for (const NamedTensors* request : requests) parts.push_back(request->at(key));
    stacked[key] = stack_tensors(parts, rows, allowance);
  }
  return stacked;
}

bool was_padded(const NamedTensors& request, const NamedTensors& stacked) {
  return !std::ranges::equal(request, stacked, [](const auto& own, const auto& whole) {
    return std::ranges::equal(row_dims(own.second.shape()), row_dims(whole.second.shape()));
  });
}

std::optional<NamedTensors> unstack(const NamedTensors& outputs, const Signature& signature,
                                    const NamedTensors& request, const NamedTensors& stacked,
                                    int64_t first_row) {
  const bool is_padded = was_padded(request, stacked);
  NamedTensors own;
  for (const auto& [key, whole] : outputs) {
    Shape shape = whole.shape();
    shape[0] = request.begin()->second.shape()[0];
    for (int axis = 1; is_padded && axis < shape.rank(); ++axis) {
      if (signature.outputs.at(key).spec.shape.dim(axis) != kUnknownDim) continue;
      const std::optional<int64_t> length = own_length(shape[axis], request, stacked);
      if (!length) return {};
      shape[axis] = *length;
    }
    own[key] = rows_of(whole, first_row, shape);
  }
  return own;
}

bool are_identical(const NamedTensors& some, const NamedTensors& others) {
  return are_alike(some, others, /*allows_rounding=*/false);
}

bool are_close(const NamedTensors& some, const NamedTensors& others) {
  return are_alike(some, others, /*allows_rounding=*/true);
}

bool are_finite(const NamedTensors& tensors) {
  return std::ranges::all_of(tensors, [](const auto& entry) {
    const Tensor& tensor = entry.second;
    return with_element_type(tensor.dtype(), [&]<class T>() {
      if constexpr (Floating<T>) {
        return std::ranges::all_of(tensor.values<T>(), [](double x) { return std::isfinite(x); });
      }
      return true;
    });
  });
}

}  // namespace rillet::serve
