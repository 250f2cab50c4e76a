#include "rillet/operand.h"

#include <algorithm>

#include "evaluator/evaluate.h"
#include "graph/handles.h"
#include "runtime/build_state.h"
#include "runtime/call_sites.h"

namespace rillet {
namespace {

Array converted(const Array& value, DType dtype) {
  const ir::Instruction convert(ir::Opcode::elementwise, {dtype, value.shape()}, {},
                                ir::ScalarOp::convert);
  return reference::evaluate(convert, {&value, 1})[0];
}

}  // namespace

// The user's operands are made before any that the library makes on their behalf, and outlive
// those, so the first one alive has the line to report.
Operand::Operand(Tensor tensor, Where where) : tensor_(std::move(tensor)) {
  Where& call_site = build_state().call_site;
  marks_call_site_ = call_site.line() == 0 && !WithoutCallSites::is_active();
  if (marks_call_site_) call_site = where;
}

Operand::Operand(const char* text, Where where)
    : Operand(Tensor::scalar(std::string(text)), where) {}

Operand::Operand(std::initializer_list<int64_t> integers, Where where)
    : Operand(Ints(integers), where) {}

Operand::Operand(const std::vector<int64_t>& integers, Where where)
    : Operand(Tensor::of(integers), where) {
  const bool fits = std::all_of(integers.begin(), integers.end(), [](int64_t value) {
    return value >= INT32_MIN && value <= INT32_MAX;
  });
  literal_dtype_ = fits ? DType::int32 : DType::int64;
}

Operand::Operand(const Shape& shape, Where where) : Operand(shape.to_vector(), where) {
  require(shape.has_rank(), "a shape of unknown rank cannot be an operand: use shape_of");
}

Operand::~Operand() {
  if (marks_call_site_) build_state().call_site = {};
}

Tensor Operand::tensor_like(DType dtype) const {
  if (!is_literal() || tensor_.dtype() == dtype) return tensor_;
  const Array& literal = to_array(tensor_);
  if (dtype == DType::invalid || holds_objects(dtype)) return tensor_like(literal_dtype_);
  const Array value = converted(literal, dtype);
  if (!is_floating(dtype) && !is_complex(dtype) &&
      !identical(converted(value, DType::float64), converted(literal, DType::float64))) {
    fail(
        "the literal {} does not fit the dtype {} of the tensor beside it",
        literal.size() == 1 ? fmt::format("{}", literal.to_double()) : to_string(literal.to_ints()),
        dtype);
  }
  return to_tensor(value);
}

}  // namespace rillet
