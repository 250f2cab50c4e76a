#include "literals.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "rillet/error.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::cli {
namespace {

using Json = nlohmann::json;

[[noreturn]] void refuse(const std::string& message) {
  throw Error(ErrorCode::invalid_argument, message);
}

[[noreturn]] void refuse_overflow(const std::string& text, DType dtype) {
  refuse(fmt::format("{} does not fit {}", text, to_string(dtype)));
}

/// Replaces the items by their own for as long as they are lists, and returns the lengths of those.
Shape flatten_lists(std::vector<const Json*>& items) {
  Shape shape;
  while (!items.empty() && items[0]->is_array()) {
    std::vector<const Json*> inner;
    for (const Json* list : items) {
      if (!list->is_array() || list->size() != items[0]->size()) {
        refuse("the lists in a literal must have one length at each depth");
      }
      for (const Json& item : *list) inner.push_back(&item);
    }
    shape.push_back(static_cast<int64_t>(items[0]->size()));
    items = std::move(inner);
  }
  return shape;
}

template <class T>
Tensor to_tensor(const std::vector<const Json*>& items, const Shape& shape, DType dtype,
                 bool (Json::*fits)() const noexcept) {
  std::vector<T> values;
  for (const Json* item : items) {
    if (!(item->*fits)()) refuse(fmt::format("{} is no {}", item->dump(), to_string(dtype)));
    values.push_back(item->get<T>());
  }
  return Tensor::of(values, shape);
}

}  // namespace

Tensor parse_literal(const std::string& text, const TensorSpec& spec) {
  const Json json = Json::parse(text, nullptr, false);
  if (json.is_discarded()) return {};
  std::vector<const Json*> items = {&json};
  const Shape shape = with_batch_axes(flatten_lists(items), spec);
  const DType dtype = spec.dtype;
  if (dtype == DType::string) return to_tensor<std::string>(items, shape, dtype, &Json::is_string);
  if (dtype == DType::boolean) return to_tensor<bool>(items, shape, dtype, &Json::is_boolean);
  if (!is_integer(dtype)) {
    Tensor numbers = cast(to_tensor<double>(items, shape, dtype, &Json::is_number), dtype);
    if (is_floating(dtype) && any(is_inf(numbers)).item<bool>()) refuse_overflow(text, dtype);
    return numbers;
  }
  if (dtype == DType::uint64)
    return to_tensor<uint64_t>(items, shape, dtype, &Json::is_number_unsigned);

  const Tensor wide = to_tensor<int64_t>(items, shape, dtype, &Json::is_number_integer);
  Tensor narrow = cast(wide, dtype);
  const bool wraps = std::any_of(items.begin(), items.end(), [](const Json* item) {
    return item->is_number_unsigned() && item->get<uint64_t>() > INT64_MAX;
  });
  if (wraps || cast(narrow, DType::int64).to_vector<int64_t>() != wide.to_vector<int64_t>())
    refuse_overflow(text, dtype);
  return narrow;
}

Shape with_batch_axes(const Shape& shape, const TensorSpec& spec) {
  const std::vector<int64_t> ones(std::max(spec.shape.rank() - shape.rank(), 0), 1);
  return Shape(ones).concat(shape);
}

}  // namespace rillet::cli
