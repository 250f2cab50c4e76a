#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rillet/tensor.h"

namespace rillet {

class FunctionDef;
/// A function as an attribute of a call, a branch or a loop.
using FunctionRef = std::shared_ptr<const FunctionDef>;

/// The value of one attribute of a node.
class RILLET_API Attr {
 public:
  /// The plural kinds are lists.
  enum class Kind : uint8_t {
    // clang-format off
    boolean, integer, real, string, dtype, shape, tensor, function,
    integers, reals, strings, dtypes, shapes, tensors, functions,
    // clang-format on
  };

  template <std::integral T>
  Attr(T value) : Attr(std::is_same_v<T, bool> ? Kind::boolean : Kind::integer, value) {}
  Attr(double value);
  Attr(const char* value);
  Attr(std::string value);
  Attr(DType value);
  Attr(Shape value);
  Attr(Tensor value);
  Attr(FunctionRef value);
  Attr(std::vector<int64_t> values);
  Attr(std::vector<float> values);
  Attr(std::vector<std::string> values);
  Attr(std::vector<DType> values);
  Attr(std::vector<Shape> values);
  Attr(std::vector<Tensor> values);
  Attr(std::vector<FunctionRef> values);

  Kind kind() const { return kind_; }

  // Each throws if the kind is another. An integer reads as a real, and an empty list as any list.
  bool as_bool() const;
  int64_t as_int() const;
  float as_float() const;
  const std::string& as_string() const;
  DType as_dtype() const;
  const Shape& as_shape() const;
  const Tensor& as_tensor() const;
  const FunctionRef& as_function() const;
  const std::vector<int64_t>& as_ints() const;
  const std::vector<float>& as_floats() const;
  const std::vector<std::string>& as_strings() const;
  const std::vector<DType>& as_dtypes() const;
  const std::vector<Shape>& as_shapes() const;
  const std::vector<Tensor>& as_tensors() const;
  const std::vector<FunctionRef>& as_functions() const;

  /// Tensors and functions are equal only if they are the same object.
  bool operator==(const Attr& other) const;
  uint64_t hash() const;

 private:
  Attr(Kind kind, int64_t bits) : kind_(kind), bits_(bits) {}
  template <class T>
  const T& object(Kind expected) const;
  void expect(Kind expected) const;

  Kind kind_;
  int64_t bits_ = 0;  // A small value itself, or the length of a list.
  std::shared_ptr<const void> object_;
};

RILLET_API std::string to_string(const Attr& attr);

/// The attributes of a node, by name.
class RILLET_API Attrs {
 public:
  using Entry = std::pair<std::string, Attr>;

  Attrs();
  Attrs(std::initializer_list<Entry> entries);
  Attrs(const Attrs& other);
  Attrs(Attrs&& other) noexcept;
  Attrs& operator=(const Attrs& other);
  Attrs& operator=(Attrs&& other) noexcept;
  ~Attrs();

  /// Null if there is none.
  const Attr* find(std::string_view name) const;
  Attrs& set(std::string_view name, Attr value);

  const Entry* begin() const { return entries_.data(); }
  const Entry* end() const { return entries_.data() + entries_.size(); }
  bool operator==(const Attrs& other) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace rillet
