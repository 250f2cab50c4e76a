#include "ops/xla/sizes.h"

#include <algorithm>

#include "core/limits.h"
#include "ops/support/common.h"
#include "rillet/array.h"
#include "rillet/indexing.h"
#include "rillet/math.h"

namespace rillet::xla {
namespace {

// Far beyond any real size, and yet no arithmetic on two such numbers overflows unnoticed.
constexpr int64_t kLargestKnown = int64_t{1} << 61;

int64_t bounded(int64_t size) {
  require(size > -kLargestKnown && size < kLargestKnown, "the size {} is too large", size);
  return size;
}

}  // namespace

Size::Size(const Tensor& scalar) {
  require(is_integer(scalar.dtype()) && scalar.rank() == 0, "a size must be an integer, got {}",
          Type{scalar.dtype(), scalar.shape()});
  if (const Array* value = constant_value(scalar)) {
    known_ = value->to_int();
  } else if (const std::optional<PartialInts> ints = info_of(scalar).ints;
             ints && ints->size() == 1) {
    known_ = ints->front();
  }
  if (!known_) scalar_ = scalar.dtype() == DType::int64 ? scalar : cast(scalar, DType::int64);
}

Tensor Size::tensor() const { return known_ ? Tensor::scalar(*known_) : scalar_; }

Size operator+(const Size& a, const Size& b) {
  if (a.known() && b.known()) return bounded(*a.known()) + bounded(*b.known());
  if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
  return Size(a.tensor() + b.tensor());
}

Size operator-(const Size& a, const Size& b) {
  if (a.known() && b.known()) return bounded(*a.known()) - bounded(*b.known());
  return b.is(0) ? a : Size(a.tensor() - b.tensor());
}

Size operator*(const Size& a, const Size& b) {
  if (a.known() && b.known()) return checked_multiply(*a.known(), *b.known());
  if (a.is(0) || b.is(0)) return 0;
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  return Size(a.tensor() * b.tensor());
}

Size operator/(const Size& a, const Size& b) {
  require(b.known().value_or(1) > 0, "a size cannot be divided by {}", b.known().value_or(1));
  if (a.known() && b.known())
    return *a.known() / *b.known() - (*a.known() % *b.known() < 0 ? 1 : 0);
  return b.is(1) ? a : Size(floor_divide(a.tensor(), b.tensor()));
}

Size larger(const Size& a, const Size& b) {
  if (a.known() && b.known()) return std::max(*a.known(), *b.known());
  return Size(maximum(a.tensor(), b.tensor()));
}

Size product(std::span<const Size> sizes) {
  Size total = 1;
  for (const Size& size : sizes) total = total * size;
  return total;
}

Size size_along(const Tensor& x, int64_t axis) {
  const int64_t size = x.shape()[normalize_axis(axis, x.rank())];
  return is_known(size) ? Size(size) : Size(dim_of(x, axis, DType::int64));
}

Sizes sizes_of(const Tensor& x) {
  Sizes sizes;
  for (int axis = 0; axis < x.rank(); ++axis) sizes.push_back(size_along(x, axis));
  return sizes;
}

Sizes as_sizes(const Ints& numbers) { return {numbers.begin(), numbers.end()}; }

Sizes elements_of(const Tensor& integers) {
  const int64_t count = integers.shape().num_elements();
  require(is_integer(integers.dtype()) && count >= 0 && count <= 2 * int64_t{limits().max_rank},
          "sizes must be a few integers, got {}", Type{integers.dtype(), integers.shape()});
  if (const Array* value = constant_value(integers)) return as_sizes(value->to_ints());
  const Tensor flat = integers.rank() == 1 ? integers : reshape(integers, {count});
  Sizes sizes;
  for (int64_t i = 0; i < count; ++i) sizes.emplace_back(flat[i]);
  return sizes;
}

Tensor as_vector(const Sizes& sizes) {
  Ints numbers;
  Tensors scalars;
  for (const Size& size : sizes) {
    if (size.known()) numbers.push_back(size.known().value_or(0));
    scalars.push_back(size.tensor());
  }
  return numbers.size() == sizes.size() ? Tensor::of(numbers) : stack(scalars);
}

Ints other_axes(int64_t rank, const Ints& listed) {
  Ints others;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(listed, axis) == 0) others.push_back(axis);
  }
  require(std::ssize(others) + std::ssize(listed) == rank, "{} are not distinct axes of rank {}",
          to_string(listed), rank);
  return others;
}

}  // namespace rillet::xla
