// What the families of elementwise ops share, so that most of their ops take a line or two.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "ops/support/common.h"

namespace rillet::ops {

/// How an elementwise op is computed. Halves arrive as float32 and are rounded once, at the end.
struct Elementwise {
  /// One primitive.
  Elementwise(ir::ScalarOp op);
  /// A function of one, two or three values.
  template <class Function>
    requires(std::invocable<Function, ir::Value> ||
             std::invocable<Function, ir::Value, ir::Value> ||
             std::invocable<Function, ir::Value, ir::Value, ir::Value>)
  Elementwise(Function function) : Elementwise(adapt(+function)) {}

  void operator()(Lowering& op) const;

 private:
  using General = std::function<ir::Value(std::span<const ir::Value>)>;
  explicit Elementwise(General compute) : compute_(std::move(compute)) {}
  static General adapt(ir::Value (*function)(ir::Value));
  static General adapt(ir::Value (*function)(ir::Value, ir::Value));
  static General adapt(ir::Value (*function)(ir::Value, ir::Value, ir::Value));

  General compute_;
};

/// Where `z = f(x)` or `z = f(x, y)` is differentiated, with the upstream gradient `g`. Complex
/// `x`, `y` and `z` are already conjugated, so one formula serves real and complex numbers.
struct Point {
  Tensor g;
  Tensor x;
  Tensor y;
  Tensor z;
};
using At = const Point&;
/// `g` times a partial derivative.
using Partial = Tensor (*)(At);

GradientRule derivative(Partial by_x);
/// Also sums over what was broadcast. A null partial leaves its input unconnected.
GradientRule derivatives(Partial by_x, Partial by_y);

/// The op "x: T -> y: T where T: `types`".
OpDef unary_op(std::string name, std::string doc, std::string_view types, LoweringRule lower,
               GradientRule gradient = no_gradient);
/// The broadcasting op "x: T, y: T -> z: T where T: `types`".
OpDef binary_op(std::string name, std::string doc, std::string_view types, LoweringRule lower,
                GradientRule gradient = no_gradient);

/// Computes each element on the host, in double, from the operands broadcast against each other.
ir::Value map_on_host(std::string name, const std::vector<ir::Value>& operands,
                      double (*function)(std::span<const double> elements));

/// Whether the shape arithmetic of `TensorInfo::ints` can hold this tensor.
bool is_short_index_vector(const Type& type);

}  // namespace rillet::ops
