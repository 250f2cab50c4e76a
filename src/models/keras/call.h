// The arguments with which a Keras model calls one of its layers.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "formats/keras/config.h"
#include "rillet/layer.h"

namespace rillet::keras {

using formats::Config;

/// A tensor with its mask, a list or dict of values, or a Python literal.
struct Value {
  Tensor tensor = {};
  Tensor mask = {};
  std::vector<Value> items = {};
  /// How the file wrote it, if it is no tensor.
  Config literal = {};

  bool is_none() const { return !tensor.defined() && items.empty() && literal.is_none(); }
  /// The tensors in it, in order.
  std::vector<Value> leaves() const;
  /// Literals become constants: float32 or int32, unless `like` is of their kind or a wider one.
  Tensor as_tensor(DType like = DType::invalid) const;
};
using Values = std::vector<Value>;

/// With its items as values too.
Value literal_value(const Config& literal);
std::vector<Tensor> tensors_of(const Values& values);
/// Without masks.
Values values_of(const std::vector<Tensor>& tensors);

struct Call {
  Values args;
  std::map<std::string, Value, std::less<>> kwargs = {};
  bool training = false;

  /// By its position or else its name. None if it is not given.
  const Value& argument(size_t position, std::string_view name) const;
  const Value& keyword(std::string_view name) const { return argument(SIZE_MAX, name); }
  /// The tensors of the first argument. There is at least one.
  Values inputs() const;
  /// The first of them, with the mask that the call gives it.
  Value input() const;
  CallOptions options() const { return {training, input().mask}; }
};

/// What a layer does. The results are flattened.
using Rule = std::function<Values(const Call&)>;

/// A cast, where one is needed.
Tensor as_dtype(const Tensor& x, DType dtype);
DType dtype_named(const Config& name);
/// NumPy's, but an integer never widens a floating type.
DType promoted(DType a, DType b);

}  // namespace rillet::keras
