#include "ops/support/shape_values.h"

namespace rillet::ops {
namespace {

bool could_be_shape(const Type& type) {
  return (type.dtype == DType::int32 || type.dtype == DType::int64) && type.shape.rank() <= 1 &&
         type.shape.is_fully_known() && type.shape.num_elements() <= kLongestShape;
}

}  // namespace

std::optional<PartialInts> carried_ints(const Inference& op, int input) {
  if (!could_be_shape(op.type(input))) return std::nullopt;
  std::optional<PartialInts> elements = op.constant_ints(input);
  return elements ? elements : PartialInts(op.shape(input).num_elements());
}

void carry_ints(Inference& op, int output, const std::optional<PartialInts>& elements) {
  TensorInfo& info = op.output(output);
  if (elements && could_be_shape(info.type)) info.ints = elements;
}

PartialInts to_partial_ints(const Shape& shape) {
  PartialInts elements;
  for (const int64_t size : shape) {
    elements.push_back(is_known(size) ? std::optional(size) : std::nullopt);
  }
  return elements;
}

std::optional<int> axis_input(const Inference& op, int input, int rank) {
  require(op.shape(input).rank() <= 1 && compatible(op.shape(input).num_elements(), 1),
          "{} must be one number, got {}", op.input_name(input), op.type(input));
  const std::optional<int64_t> axis = op.integer(input);
  if (!axis || rank < 0) return std::nullopt;
  return normalize_axis(*axis, rank);
}

Shape insert_dim(const Shape& shape, int axis, int64_t size) {
  return shape.slice(0, axis).concat({size}).concat(shape.slice(axis, shape.rank()));
}

Shape remove_dim(const Shape& shape, int axis) {
  return shape.slice(0, axis).concat(shape.slice(axis + 1, shape.rank()));
}

}  // namespace rillet::ops
