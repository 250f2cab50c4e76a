#pragma once

#include <algorithm>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rillet/dtype.h"
#include "rillet/shape.h"

namespace rillet {

class Index;

/// A handle to an immutable array: either a value, or the output of a node in a graph.
/// Copies are cheap and share the elements, which lie in row-major order.
class RILLET_API Tensor {
 public:
  struct Impl;

  /// No tensor. Only `defined` and assignment work on it.
  Tensor() = default;
  explicit Tensor(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  /// A scalar whose dtype is that of `value`.
  template <Element T>
  static Tensor scalar(const T& value) {
    return from_data(dtype_of<T>, {}, &value, 1);
  }

  /// A vector holding a copy of `values`.
  template <Element T>
  static Tensor of(const std::vector<T>& values) {
    return of(values, {static_cast<int64_t>(values.size())});
  }
  template <Element T>
  static Tensor of(std::initializer_list<T> values) {
    return of(values, {static_cast<int64_t>(values.size())});
  }

  /// A tensor of the given shape holding a copy of `values`.
  template <Element T>
  static Tensor of(const std::vector<T>& values, const Shape& shape) {
    if constexpr (std::is_same_v<T, bool>) {
      const std::vector<uint8_t> bytes(values.begin(), values.end());
      return from_data(DType::boolean, shape, bytes.data(), bytes.size());
    } else {
      return from_data(dtype_of<T>, shape, values.data(), values.size());
    }
  }
  template <Element T>
  static Tensor of(std::initializer_list<T> values, const Shape& shape) {
    return from_data(dtype_of<T>, shape, values.begin(), values.size());
  }
  /// The same for `count` elements whose dtype is chosen at run time.
  static Tensor from_data(DType dtype, const Shape& shape, const void* data, size_t count);

  /// A tensor over the caller's memory, without a copy. Rillet never writes to it, and holds
  /// `owner` for as long as it refers to it. Without an owner, the memory must outlive the tensor
  /// and results that may share it, such as a reshape. Its contents may change between calls that
  /// take the tensor as an argument, but not while a graph or function holds it as a constant.
  template <Element T>
  static Tensor wrap(const T* data, const Shape& shape, std::shared_ptr<const void> owner = {}) {
    return wrap(dtype_of<T>, data, shape, std::move(owner));
  }
  static Tensor wrap(DType dtype, const void* data, const Shape& shape,
                     std::shared_ptr<const void> owner = {});

  bool defined() const { return impl_ != nullptr; }
  /// Whether this is a node's output, which has no elements until its graph runs.
  bool is_symbolic() const;
  /// "node:index" for a symbolic tensor, and empty for a value.
  std::string name() const;

  DType dtype() const;
  /// What is known of the shape without running anything.
  const Shape& shape() const;
  int rank() const { return shape().rank(); }

  /// The elements, valid while the tensor lives. Throws unless `T` matches the dtype.
  template <Element T>
  std::span<const T> values() const& {
    const auto* first = static_cast<const T*>(data(dtype_of<T>));
    return {first, static_cast<size_t>(shape().num_elements())};
  }
  /// A span into a temporary would dangle: use `to_vector`.
  template <Element T>
  std::span<const T> values() const&& = delete;

  template <Element T>
  std::vector<T> to_vector() const {
    const std::span<const T> all = values<T>();
    return {all.begin(), all.end()};
  }
  /// The only element. Throws if there are more or none.
  template <Element T>
  T item() const {
    return *static_cast<const T*>(only_element(dtype_of<T>));
  }
  /// The first element's address. Throws unless the dtype is `expected`.
  const void* data(DType expected) const;

  /// NumPy-style indexing: see rillet/indexing.h.
  Tensor operator[](const Index& index) const;
  Tensor operator[](std::initializer_list<Index> indices) const;

  /// For Rillet's own use. Throws if the tensor is not defined.
  const Impl& impl() const;

 private:
  const void* only_element(DType expected) const;

  std::shared_ptr<const Impl> impl_;
};

/// The elements as NumPy prints them, or the name, dtype and shape of a symbolic tensor.
RILLET_API std::string to_string(const Tensor& tensor);
RILLET_API std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace rillet
