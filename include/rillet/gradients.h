#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "rillet/function.h"
#include "rillet/variable.h"

namespace rillet {

/// A gradient: dense, sparse (some rows of a tensor that is otherwise zero), or unconnected.
/// It converts to a dense `Tensor` wherever one is needed.
class RILLET_API Gradient {
 public:
  /// Unconnected: the result does not depend on the input.
  Gradient() = default;
  Gradient(Tensor dense) : values_(std::move(dense)) {}
  /// Row `indices[i]` gets `rows[i]`. Rows with equal indices add up.
  static Gradient sparse(Tensor indices, Tensor rows, Tensor dense_shape);

  bool connected() const { return values_.defined(); }
  bool is_sparse() const { return indices_.defined(); }
  /// The dense tensor, or the rows of a sparse gradient.
  const Tensor& values() const { return values_; }
  const Tensor& indices() const { return indices_; }
  const Tensor& dense_shape() const { return dense_shape_; }

  /// Throws if the gradient is unconnected.
  Tensor dense() const;
  operator Tensor() const { return dense(); }

 private:
  Tensor values_;
  Tensor indices_;
  Tensor dense_shape_;
};

/// What a gradient is taken with respect to: a tensor or a variable.
class Source {
 public:
  Source(Tensor tensor) : tensor_(std::move(tensor)) {}
  Source(const Variable& variable) : tensor_(variable.handle()) {}

  /// The tensor, or the variable's handle.
  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
};

/// A list of tensors and variables.
struct Sources : std::vector<Source> {
  using std::vector<Source>::vector;
  Sources(const std::vector<Tensor>& tensors) : vector(tensors.begin(), tensors.end()) {}
  Sources(const std::vector<Variable>& variables) : vector(variables.begin(), variables.end()) {}
};

struct GradientOptions {
  /// The gradient that arrives at each target. Ones if the list is empty or an entry undefined.
  std::vector<Tensor> upstream = {};
  /// Tensors that count as constants: nothing flows from them to what they were computed from.
  std::vector<Tensor> stop_at = {};
  /// Gives zeros instead of an unconnected gradient.
  bool zeros_if_unconnected = false;
};

/// Adds to a graph the nodes that compute the gradient of the sum of `targets` for each source.
RILLET_API std::vector<Gradient> gradients(const std::vector<Tensor>& targets,
                                           const Sources& sources,
                                           const GradientOptions& options = {});

/// Records, on this thread and while it lives, the ops that depend on watched tensors and on
/// trainable variables. It can be asked many times. Tapes nest, for higher derivatives.
class RILLET_API GradientTape {
 public:
  struct Impl;

  GradientTape();
  GradientTape(const GradientTape&) = delete;
  GradientTape& operator=(const GradientTape&) = delete;
  ~GradientTape();

  void watch(const Source& source);
  /// The trainable variables that recorded ops have used, in order of first use.
  std::vector<Variable> watched_variables() const;

  /// The gradient of the sum of `target`.
  Gradient gradient(const Tensor& target, const Source& source,
                    const GradientOptions& options = {}) const;
  /// The gradient of the sum of all `targets`, for each source.
  std::vector<Gradient> gradients(const std::vector<Tensor>& targets, const Sources& sources,
                                  const GradientOptions& options = {}) const;
  /// The derivative of each element of `target`, shaped as `target` followed by `source`.
  /// The shape of `target` must be known.
  Tensor jacobian(const Tensor& target, const Source& source) const;

 private:
  std::unique_ptr<Impl> impl_;
};

/// Passes `x` on, and no gradient back.
RILLET_API Tensor stop_gradient(const Operand& x);

/// Given the gradient of a result, returns one gradient for each input.
using BackwardFunction = std::function<std::vector<Gradient>(const Tensor& upstream)>;
/// Passes `result` on, but differentiates it by `backward` instead of by the ops that made it.
///
///     Tensor y = custom_gradient(round(x), {x}, [](const Tensor& upstream) {
///       return std::vector<Gradient>{upstream};
///     });
RILLET_API Tensor custom_gradient(const Tensor& result, const Sources& inputs,
                                  const BackwardFunction& backward);

/// Turns `f(x, ...)` into a function that returns the pair of its result and the gradient of the
/// sum of that result with respect to `x`.
template <class Callable>
auto value_and_grad(Callable f) {
  return [f = std::move(f)](const Operand& first, const auto&... rest) {
    const Tensor x = call("Identity", {first});  // So that a capture of `first` is not watched.
    GradientTape tape;
    tape.watch(x);
    const Tensor value = f(x, rest...);
    return std::pair(value, tape.gradient(value, x, {.zeros_if_unconnected = true}).dense());
  };
}

/// The same, returning only the gradient. `grad(grad(f))` is the second derivative.
template <class Callable>
auto grad(Callable f) {
  return [both = value_and_grad(std::move(f))](const Operand& first, const auto&... rest) {
    return both(first, rest...).second;
  };
}

/// Turns `f(x, ...)` into a function that returns its Jacobian with respect to `x`.
template <class Callable>
auto jacobian(Callable f) {
  return [f = std::move(f)](const Operand& first, const auto&... rest) {
    const Tensor x = call("Identity", {first});
    GradientTape tape;
    tape.watch(x);
    return tape.jacobian(f(x, rest...), x);
  };
}

}  // namespace rillet
