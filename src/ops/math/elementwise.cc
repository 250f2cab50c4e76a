#include "ops/math/elementwise.h"

#include <array>

#include "core/parallel.h"

namespace rillet::ops {
namespace {

using ir::Value;
using Values = std::span<const Value>;

constexpr size_t kMostArguments = 3;

Point point_of(const Backprop& op) {
  return {.g = op.upstream(),
          .x = conjugated(op.input(0)),
          .y = op.num_inputs() > 1 ? conjugated(op.input(1)) : Tensor(),
          .z = conjugated(op.output())};
}

}  // namespace

Elementwise::Elementwise(ir::ScalarOp op)
    : compute_([op](Values x) {
        return x.size() == 1 ? ir::unary(op, x[0]) : ir::binary(op, x[0], x[1]);
      }) {}

Elementwise::General Elementwise::adapt(Value (*function)(Value)) {
  return [function](Values x) { return function(x[0]); };
}
Elementwise::General Elementwise::adapt(Value (*function)(Value, Value)) {
  return [function](Values x) { return function(x[0], x[1]); };
}
Elementwise::General Elementwise::adapt(Value (*function)(Value, Value, Value)) {
  return [function](Values x) { return function(x[0], x[1], x[2]); };
}

void Elementwise::operator()(Lowering& op) const {
  std::vector<Value> inputs = op.inputs();
  for (Value& input : inputs) input = ir::widen(input);
  op.set_output(0, ir::convert(compute_(inputs), op.output_dtype()));
}

GradientRule derivative(Partial by_x) {
  return [by_x](Backprop& op) { op.set(0, by_x(point_of(op))); };
}

GradientRule derivatives(Partial by_x, Partial by_y) {
  return [by_x, by_y](Backprop& op) {
    const Point point = point_of(op);
    if (by_x != nullptr && op.needs(0)) op.set(0, unbroadcast(by_x(point), op.input(0)));
    if (by_y != nullptr && op.needs(1)) op.set(1, unbroadcast(by_y(point), op.input(1)));
  };
}

OpDef unary_op(std::string name, std::string doc, std::string_view types, LoweringRule lower,
               GradientRule gradient) {
  return {.name = std::move(name),
          .doc = std::move(doc),
          .signature = fmt::format("x: T -> y: T where T: {}", types),
          .shape = same_shape,
          .lower = std::move(lower),
          .gradient = std::move(gradient)};
}

OpDef binary_op(std::string name, std::string doc, std::string_view types, LoweringRule lower,
                GradientRule gradient) {
  OpDef def =
      unary_op(std::move(name), std::move(doc), types, std::move(lower), std::move(gradient));
  def.signature = fmt::format("x: T, y: T -> z: T where T: {}", types);
  def.shape = broadcast_shape;
  return def;
}

Value map_on_host(std::string name, const std::vector<Value>& operands,
                  double (*function)(std::span<const double>)) {
  Shape shape;
  for (const Value operand : operands) shape = broadcast_shapes(shape, operand.shape());
  std::vector<Value> wide = operands;
  for (Value& operand : wide)
    operand = ir::broadcast_to(ir::convert(operand, DType::float64), shape);
  const auto map = [function](std::span<const Array> inputs, std::span<Array> results) {
    std::array<const double*, kMostArguments> columns{};
    for (size_t k = 0; k < inputs.size(); ++k) columns.at(k) = inputs[k].data<double>().data();
    const std::span<double> output = results[0].mutable_data<double>();
    parallel_for(std::ssize(output), ItemCost(25), [&](int64_t i) {
      std::array<double, kMostArguments> arguments{};
      for (size_t k = 0; k < inputs.size(); ++k) arguments[k] = columns[k][i];
      output[i] = function(std::span(arguments).first(inputs.size()));
    });
  };
  return operands[0].builder().host_call(
      {.name = std::move(name), .function = map, .results = {{DType::float64, shape}}}, wide)[0];
}

bool is_short_index_vector(const Type& type) {
  constexpr int64_t kLongest = 64;
  return (type.dtype == DType::int32 || type.dtype == DType::int64) && type.shape.rank() <= 1 &&
         type.shape.is_fully_known() && type.shape.num_elements() <= kLongest;
}

}  // namespace rillet::ops
