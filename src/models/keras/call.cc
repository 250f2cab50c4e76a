#include "models/keras/call.h"

#include <algorithm>

#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "rillet/math.h"

namespace rillet::keras {
namespace {

int breadth_of(DType dtype) {
  if (dtype == DType::boolean) return 0;
  return is_integer(dtype) ? 1 : is_floating(dtype) ? 2 : 3;
}

}  // namespace

std::vector<Value> Value::leaves() const {
  if (tensor.defined()) return {*this};
  Values all;
  for (const Value& item : items) std::ranges::move(item.leaves(), std::back_inserter(all));
  return all;
}

Tensor Value::as_tensor(DType like) const {
  if (tensor.defined()) return tensor;
  if (const Values known = leaves(); !known.empty()) {
    std::vector<Tensor> rows;
    const DType dtype = known[0].tensor.dtype();
    for (const Value& item : items) rows.push_back(as_dtype(item.as_tensor(dtype), dtype));
    return stack(rows);
  }
  const Array value = literal.array();
  DType dtype = value.dtype();
  if (dtype == DType::float64) dtype = DType::float32;
  if (dtype == DType::int64) dtype = DType::int32;
  if (like != DType::invalid && dtype != DType::string && breadth_of(like) >= breadth_of(dtype))
    dtype = like;
  const EagerScope eager;
  return as_dtype(to_tensor(value), dtype);
}

Value literal_value(const Config& literal) {
  Value value{.literal = literal};
  if (literal.is_list() || literal.is_dict())
    std::ranges::transform(literal.items(), std::back_inserter(value.items), literal_value);
  return value;
}

std::vector<Tensor> tensors_of(const Values& values) {
  std::vector<Tensor> tensors;
  for (const Value& value : values) tensors.push_back(value.tensor);
  return tensors;
}

Values values_of(const std::vector<Tensor>& tensors) {
  Values values;
  for (const Tensor& tensor : tensors) values.push_back({tensor});
  return values;
}

const Value& Call::argument(size_t position, std::string_view name) const {
  static const Value kNone;
  if (position < args.size()) return args[position];
  const auto found = kwargs.find(name);
  return found == kwargs.end() ? kNone : found->second;
}

Values Call::inputs() const {
  Values given = argument(0, "inputs").leaves();
  if (given.empty()) given = keyword("sequences").leaves();
  require(!given.empty(), "it is called without a tensor");
  return given;
}

Value Call::input() const {
  Value first = inputs()[0];
  if (const Tensor& mask = keyword("mask").tensor; mask.defined())
    first.mask = as_dtype(mask, DType::boolean);
  return first;
}

Tensor as_dtype(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : cast(x, dtype); }

DType dtype_named(const Config& name) {
  const std::string& text = name.text();
  if (text == "float") return DType::float32;
  return text == "int" ? DType::int32 : dtype_from_name(text);
}

DType promoted(DType a, DType b) {
  if (breadth_of(a) != breadth_of(b)) return breadth_of(a) > breadth_of(b) ? a : b;
  if (a == b || size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  return is_floating(a) ? DType::float32 : size_of(a) == 1 ? DType::int16 : DType::int64;
}

}  // namespace rillet::keras
