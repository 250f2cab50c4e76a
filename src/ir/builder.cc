// The builder itself, and elementwise instructions.
#include "ir/builder.h"

#include <algorithm>

#include "core/limits.h"
#include "core/memory_budget.h"
#include "core/shapes.h"

namespace rillet::ir {
namespace {

bool is_comparison(ScalarOp op) { return op >= ScalarOp::equal && op <= ScalarOp::less_equal; }

// The two terms as values of one dtype.
std::pair<Value, Value> resolve(Term a, Term b) {
  require(a.value.defined() || b.value.defined(), "one of two operands must be a value");
  if (!a.value.defined()) a.value = b.value.builder().scalar(b.value.dtype(), a.number);
  if (!b.value.defined()) b.value = a.value.builder().scalar(a.value.dtype(), b.number);
  require(a.value.dtype() == b.value.dtype(), "dtypes differ: {} and {}", a.value.type(),
          b.value.type());
  return {a.value, b.value};
}

Value elementwise(ScalarOp op, DType dtype, std::initializer_list<Value> operands) {
  Shape shape = operands.begin()->shape();
  for (const Value operand : operands) shape = broadcast_shapes(shape, operand.shape());
  std::vector<ValueId> ids;
  ids.reserve(operands.size());
  for (const Value operand : operands) ids.push_back(broadcast_to(operand, shape).id());
  return operands.begin()->builder().add({Opcode::elementwise, {dtype, shape}, std::move(ids), op});
}

}  // namespace

Value Builder::add(Instruction instruction) {
  // Refuses impossible sizes here, once, so that no later size arithmetic can overflow.
  static_cast<void>(instruction.type.bytes());
  if (size_of(instruction.type.dtype) == 0) {
    fail(ErrorCode::unimplemented, "dtype number {} is not supported",
         static_cast<int>(instruction.type.dtype));
  }
  // Some ops unroll an axis.
  constexpr int kCheckInterval = 4096;
  if (module_.size() % kCheckInterval == kCheckInterval - 1) {
    check_stop();
    require_room(module_.size(), sizeof(Instruction));
  }
  if (instruction.origin < 0) instruction.origin = origin_;
  return {*this, module_.add(std::move(instruction))};
}

Value Builder::parameter(Type type, Variability variability) {
  Instruction instruction(Opcode::parameter, std::move(type), {}, Parameter{parameters_++});
  instruction.variability = variability;
  return add(std::move(instruction));
}

Value Builder::constant(Array value) {
  Type type = value.type();
  return add({Opcode::constant, std::move(type), {}, std::move(value)});
}

Value Builder::fill(DType dtype, const Shape& shape, double value) {
  const bool is_empty_object = holds_objects(dtype) && value == 0;
  return broadcast_to(constant(is_empty_object ? Array(dtype, {}) : Array::number(dtype, value)),
                      shape);
}

Value Builder::iota(DType dtype, const Shape& shape, int axis) {
  const Axes axes{{normalize_axis(axis, shape.rank())}};
  const DType counted = is_half(dtype) ? DType::float32 : dtype;
  return convert(add({Opcode::iota, {counted, shape}, {}, axes}), dtype);
}

std::vector<Value> Builder::call(Opcode opcode, Details details,
                                 const std::vector<Value>& operands) {
  Instruction instruction(opcode, {DType::boolean, {0}}, {}, std::move(details));
  for (const Value operand : operands) instruction.operands.push_back(operand.id());
  const std::span<const Type> types = instruction.results();  // The details keep their address.
  if (!types.empty()) instruction.type = types[0];
  const Value first = add(std::move(instruction));
  if (types.empty()) return {};
  std::vector<Value> results = {first};
  for (const Type& type : types.subspan(1))
    results.push_back(add({Opcode::next_result, type, {first.id()}}));
  return results;
}

std::vector<Value> Builder::host_call(HostCall details, const std::vector<Value>& operands) {
  return call(Opcode::host_call, std::make_shared<const HostCall>(std::move(details)), operands);
}

void Builder::check(const std::vector<Value>& operands,
                    std::function<void(std::span<const Array>)> inspect) {
  auto function = [inspect = std::move(inspect)](auto values, auto /*results*/) {
    inspect(values);
  };
  host_call({.name = "check",
             .function = std::move(function),
             .has_effect = true,
             .may_allocate = false,
             .only_checks = true},
            operands);
}

Module Builder::finish(const std::vector<Value>& results) {
  for (const Value result : results) module_.results.push_back(result.id());
  return std::move(module_);
}

Value unary(ScalarOp op, Value x) {
  const DType dtype = x.dtype();
  if (is_half(dtype)) return convert(unary(op, widen(x)), dtype);
  const bool takes_part = op == ScalarOp::real || op == ScalarOp::imag;
  if (takes_part && !is_complex(dtype)) {
    return op == ScalarOp::real ? x : x.builder().fill(dtype, x.shape(), 0);
  }
  return elementwise(op, takes_part || op == ScalarOp::abs ? real_dtype(dtype) : dtype, {x});
}

Value binary(ScalarOp op, Term a, Term b) {
  const auto [left, right] = resolve(a, b);
  DType dtype = is_comparison(op) ? DType::boolean : left.dtype();
  if (op == ScalarOp::complex)
    dtype = dtype == DType::float64 ? DType::complex128 : DType::complex64;
  if (is_half(left.dtype())) return convert(binary(op, widen(left), widen(right)), dtype);
  return elementwise(op, dtype, {left, right});
}

Value select(Value condition, Term if_true, Term if_false) {
  require(condition.dtype() == DType::boolean, "a condition must be bool, got {}",
          condition.type());
  const auto [first, second] = resolve(if_true, if_false);
  return elementwise(ScalarOp::select, first.dtype(), {condition, first, second});
}

Value convert(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (holds_objects(x.dtype()) || holds_objects(dtype)) {
    fail(ErrorCode::unimplemented, "cannot convert {} to {}", x.type(), dtype);
  }
  return elementwise(ScalarOp::convert, dtype, {x});
}

Value widen(Value x) { return is_half(x.dtype()) ? convert(x, DType::float32) : x; }

Value conjugate(Value x) {
  if (!is_complex(x.dtype())) return x;
  return binary(ScalarOp::complex, unary(ScalarOp::real, x), -unary(ScalarOp::imag, x));
}

}  // namespace rillet::ir
