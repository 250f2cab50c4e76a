#include "backends/cpu/other_dtypes.h"

#include <limits>

#include "compiler/decompose.h"

namespace rillet::cpu {
namespace {

using ir::Opcode;
using ir::ScalarOp;
using ir::Value;

Value real(Value z) { return unary(ScalarOp::real, z); }
Value imag(Value z) { return unary(ScalarOp::imag, z); }

// The same numbers with one more axis, for their two parts.
Value as_pairs(Value z) { return bitcast(z, {real_dtype(z.dtype()), z.shape().concat({2})}); }

// One real product of twice the depth and twice the columns.
Value complex_dot(Value a, Value b, ir::Dot layout, const Type& type, const Products& products) {
  if (layout.transpose_a) a = move_axis(a, -1, -2);
  if (layout.transpose_b) b = move_axis(b, -1, -2);
  const Shape batch = type.shape.slice(0, type.shape.rank() - 2);
  const DType part = real_dtype(type.dtype);
  const Value times_i = binary(ScalarOp::complex, -imag(b), real(b));
  const Value left = bitcast(a, {part, batch.concat({a.dim(-2), 2 * a.dim(-1)})});
  const Value right = bitcast(ir::concat({b, times_i}, b.rank() - 1),
                              {part, batch.concat({2 * b.dim(-2), 2 * b.dim(-1)})});
  return bitcast(products.dot(left, right, {}, batch.concat({a.dim(-2), 2 * b.dim(-1)})), type);
}

// The squares of floats neither overflow nor underflow as doubles.
Value complex64_abs(Value z) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Value x = convert(real(z), DType::float64);
  const Value y = convert(imag(z), DType::float64);
  const Value size = select(equal(x * x, kInfinity), kInfinity,
                            select(equal(y * y, kInfinity), kInfinity, sqrt(x * x + y * y)));
  return convert(size, DType::float32);
}

Value complex64_exp(Value z) {
  const Value angle = imag(z);
  // In two factors, since the size may overflow where a part does not.
  const Value root = exp(real(z) * 0.5);
  const auto part = [&](ScalarOp circular) {
    return select(equal(root, 0), 0, root * unary(circular, angle) * root);
  };
  return binary(ScalarOp::complex, part(ScalarOp::cos),
                select(equal(angle, 0), angle, part(ScalarOp::sin)));
}

Value complex_conversion(Value x, DType to) {
  if (to == DType::boolean) return {};
  if (!is_complex(to)) return convert(real(x), to);
  const DType part = real_dtype(to);
  if (is_complex(x.dtype())) return bitcast(convert(as_pairs(x), part), {to, x.shape()});
  return binary(ScalarOp::complex, convert(x, part), 0);
}

Value complex_through_parts(ir::Builder& builder, const ir::Instruction& instruction,
                            const Products& products) {
  const auto operand = [&](int i) { return Value(builder, instruction.operands[i]); };
  const Type& type = instruction.type;
  const bool is_single = operand(0).dtype() == DType::complex64;
  if (instruction.is(ScalarOp::convert)) return complex_conversion(operand(0), type.dtype);
  if (instruction.is(ScalarOp::abs) && is_single) return complex64_abs(operand(0));
  if (instruction.is(ScalarOp::exp) && is_single) return complex64_exp(operand(0));
  if (instruction.opcode == Opcode::dot)
    return complex_dot(operand(0), operand(1), instruction.as<ir::Dot>(), type, products);
  const auto* reduction = std::get_if<ir::Reduction>(&instruction.details);
  if (reduction != nullptr && reduction->combiner == ScalarOp::add)
    return bitcast(compiler::reduce_by_runs(as_pairs(operand(0)), *reduction), type);
  return {};
}

Value integers_through_wider(ir::Builder& builder, const ir::Instruction& instruction,
                             const Products& products) {
  const DType dtype = Value(builder, instruction.operands[0]).dtype();
  const auto operand = [&](int i, DType as) {
    return ir::convert({builder, instruction.operands[i]}, as);
  };
  // Sums and products have the same low bits in any dtype, but an order needs all values.
  const DType wrapping = size_of(dtype) <= 4 ? DType::int32 : DType::int64;
  const DType ordered = dtype == DType::uint32 ? DType::int64 : wrapping;
  const auto& [result, shape] = instruction.type;
  const auto* geometry = std::get_if<ir::Convolution>(&instruction.details);
  switch (instruction.opcode) {
    case Opcode::dot:
      return convert(products.dot(operand(0, wrapping), operand(1, wrapping),
                                  instruction.as<ir::Dot>(), shape),
                     result);
    case Opcode::convolution:
      if (geometry->groups > 1) return {};
      return convert(
          products.convolution(operand(0, wrapping), operand(1, wrapping), *geometry, shape),
          result);
    case Opcode::scan: {
      const ScalarOp combiner = instruction.as<ir::Scan>().combiner;
      if (combiner != ScalarOp::add && combiner != ScalarOp::multiply) return {};
      return convert(scan(operand(0, wrapping), instruction.as<ir::Scan>()), result);
    }
    case Opcode::arg_reduce:
    case Opcode::argsort:
      if (dtype == DType::uint64) return {};
      return builder.add(
          {instruction.opcode, instruction.type, {operand(0, ordered).id()}, instruction.details});
    default:
      return {};
  }
}

}  // namespace

Value through_common_dtypes(ir::Builder& builder, const ir::Instruction& instruction,
                            const Products& products) {
  if (instruction.operands.empty()) return {};
  const DType dtype = Value(builder, instruction.operands[0]).dtype();
  if (is_complex(dtype) || is_complex(instruction.type.dtype))
    return complex_through_parts(builder, instruction, products);
  return is_integer(dtype) ? integers_through_wider(builder, instruction, products) : Value();
}

}  // namespace rillet::cpu
