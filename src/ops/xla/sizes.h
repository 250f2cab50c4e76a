// Arithmetic on sizes that a polymorphic program may know only when it runs. Known ones add no
// nodes.
#pragma once

#include <concepts>
#include <optional>
#include <span>
#include <vector>

#include "core/check.h"
#include "rillet/tensor.h"

namespace rillet::xla {

using Tensors = std::vector<Tensor>;

class Size {
 public:
  template <std::integral T>
  Size(T number) : known_(number) {}
  /// From an integer scalar.
  explicit Size(const Tensor& scalar);

  const std::optional<int64_t>& known() const { return known_; }
  bool is(int64_t number) const { return known_ == number; }
  /// An int64 scalar.
  Tensor tensor() const;

 private:
  std::optional<int64_t> known_;
  Tensor scalar_;
};
using Sizes = std::vector<Size>;

Size operator+(const Size& a, const Size& b);
Size operator-(const Size& a, const Size& b);
Size operator*(const Size& a, const Size& b);
/// Rounds down.
Size operator/(const Size& a, const Size& b);
Size larger(const Size& a, const Size& b);
Size product(std::span<const Size> sizes);

Size size_along(const Tensor& x, int64_t axis);
Sizes sizes_of(const Tensor& x);
Sizes as_sizes(const Ints& numbers);
/// The elements of an integer tensor of a known shape.
Sizes elements_of(const Tensor& integers);
Tensor as_vector(const Sizes& sizes);

/// The axes below `rank` that are not listed. Throws unless the listed ones are distinct axes.
Ints other_axes(int64_t rank, const Ints& listed);

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <class T>
std::vector<T> picked(const std::vector<T>& items, const Ints& places) {
  std::vector<T> result;
  for (const int64_t place : places) {
    require(place >= 0 && place < std::ssize(items), "the axis {} is not in [0, {})", place,
            items.size());
    result.push_back(items[place]);
  }
  return result;
}

}  // namespace rillet::xla
