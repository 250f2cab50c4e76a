// Optimisers: rules that change variables so that a loss falls.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "rillet/gradients.h"

namespace rillet {

/// A constant, or a function that is given the number of steps taken so far as an int64 scalar.
class RILLET_API LearningRate {
 public:
  using Schedule = std::function<Tensor(const Tensor& step)>;

  LearningRate(double constant);
  template <class Callable>
    requires std::is_invocable_r_v<Tensor, Callable, const Tensor&>
  LearningRate(Callable schedule) : schedule_(std::move(schedule)) {}

  Tensor operator()(const Tensor& step) const { return schedule_(step); }

 private:
  Schedule schedule_;
};

/// Any optimiser. Copies share the state, so `Adam` converts to `Optimizer` without loss.
/// It works alike in eager code, traced functions and graphs.
class RILLET_API Optimizer {
 public:
  /// What a kind of optimiser does. Derive from it to write your own.
  class RILLET_API Definition {
   public:
    /// Everything about one variable in one step.
    struct Update {
      Variable variable;
      Gradient gradient;
      /// What `make_slots` gave for this variable.
      std::vector<Variable> slots;
      /// The int64 number of steps before this one.
      Tensor step;
      /// In the variable's dtype.
      Tensor learning_rate;
    };

    virtual ~Definition();

    /// Makes the state that is kept for a variable. It runs once for each, eagerly.
    virtual std::vector<Variable> make_slots(const Variable& variable) const;
    virtual Operation apply(const Update& update) const = 0;
  };

  Optimizer(std::shared_ptr<const Definition> definition, LearningRate learning_rate);

  /// Takes one step down the gradient of the sum of `loss`. Without `variables`, it updates all
  /// that the tape has watched. In a graph, the step is taken when the returned operation runs.
  Operation minimize(const GradientTape& tape, const Tensor& loss) const;
  Operation minimize(const GradientTape& tape, const Tensor& loss,
                     const std::vector<Variable>& variables) const;
  /// Takes one step with one gradient for each variable. Variables that are not trainable or whose
  /// gradients are unconnected stay as they are, but it is an error if that leaves none.
  Operation apply_gradients(const std::vector<Gradient>& gradients,
                            const std::vector<Variable>& variables) const;

  /// The int64 number of steps taken.
  const Variable& step() const;
  /// All the optimiser's own state: `step`, and the slots of the variables that it has updated.
  std::vector<Variable> variables() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

struct AdamOptions {
  LearningRate learning_rate = 1e-3;
  /// How much of the gradient's moving average each step keeps.
  double beta1 = 0.9;
  /// The same for the squared gradient.
  double beta2 = 0.999;
  /// Is added to the root of that average before its bias is corrected, as in Keras.
  double epsilon = 1e-7;
};

/// Kingma and Ba's Adam. A sparse gradient is summed into a dense one, so momentum keeps moving
/// the other rows, as in TensorFlow.
class RILLET_API Adam : public Optimizer {
 public:
  explicit Adam(const AdamOptions& options = {});
};

}  // namespace rillet
