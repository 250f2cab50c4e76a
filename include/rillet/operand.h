#pragma once

#include <concepts>
#include <initializer_list>
#include <source_location>
#include <string>
#include <vector>

#include "rillet/tensor.h"

namespace rillet {

/// An argument of an op: a tensor, a variable, or a literal such as `2`, `0.5`, `"pad"` or
/// `{2, 3}`. It is only a parameter type, so never store one.
///
/// A numeric literal takes the dtype of the tensors that it is combined with. On its own, a
/// floating literal is float32 and an `int` is int32, as is a list of integers that fit.
///
/// An operand also notes the line on which it was made, which is how operators, having no room
/// for a default argument, give new nodes the user's file and line.
class RILLET_API Operand {
 public:
  using Where = std::source_location;

  Operand(Tensor tensor, Where where = Where::current());

  /// A `Variable` or a `Gradient`.
  template <class T>
    requires(std::convertible_to<const T&, Tensor> && !std::derived_from<T, Tensor>)
  Operand(const T& source, Where where = Where::current()) : Operand(Tensor(), where) {
    tensor_ = source;
  }

  template <Element T>
  Operand(const T& literal, Where where = Where::current())
      : Operand(Tensor::scalar(literal), where) {
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
      literal_dtype_ = std::is_floating_point_v<T> ? DType::float32 : dtype_of<T>;
    }
  }
  Operand(const char* text, Where where = Where::current());
  Operand(std::initializer_list<int64_t> integers, Where where = Where::current());
  Operand(const std::vector<int64_t>& integers, Where where = Where::current());
  /// The dimensions as a vector, in which an unknown one is -1.
  Operand(const Shape& shape, Where where = Where::current());

  Operand(const Operand& other) : tensor_(other.tensor_), literal_dtype_(other.literal_dtype_) {}
  Operand& operator=(const Operand&) = delete;
  ~Operand();

  /// Whether this is a numeric literal, whose dtype is still open.
  bool is_literal() const { return literal_dtype_ != DType::invalid; }
  /// The operand as a tensor.
  Tensor tensor() const { return tensor_like(literal_dtype_); }
  /// The same, but a literal takes `dtype`. Throws if that would change an integer's value.
  Tensor tensor_like(DType dtype) const;

  DType dtype() const { return is_literal() ? literal_dtype_ : tensor_.dtype(); }
  const Shape& shape() const { return tensor_.shape(); }
  int rank() const { return tensor_.rank(); }

 private:
  Tensor tensor_;
  DType literal_dtype_ = DType::invalid;
  bool marks_call_site_ = false;
};

}  // namespace rillet
