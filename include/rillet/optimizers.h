// Optimisers: rules that change variables so that a loss falls. They have Keras's defaults, and
// take the same steps.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rillet/gradients.h"
#include "rillet/schedules.h"

namespace rillet {

/// What every optimiser takes. The limits apply in this order, before the rule sees a gradient.
///
///     Adam adam({.learning_rate = 3e-4}, {.global_clip_norm = 1});
struct OptimizerOptions {
  /// The greatest magnitude of an element of a gradient.
  std::optional<double> clip_value = {};
  /// The greatest Euclidean norm of each gradient.
  std::optional<double> clip_norm = {};
  /// The greatest Euclidean norm of all the gradients together.
  std::optional<double> global_clip_norm = {};
  /// The int64 scalar that counts the steps, such as a global step. By default a new one.
  std::optional<Variable> step = {};
  /// A factor on the learning rate for each variable, such as a small one for pretrained layers.
  std::function<double(const Variable&)> rate_factor = {};
};

/// Any optimiser. Copies share the state, so `Adam` and the others convert to `Optimizer` without
/// loss. It works alike in eager code, traced functions and graphs.
class RILLET_API Optimizer {
 public:
  /// What a kind of optimiser does. Derive from it to write your own.
  class RILLET_API Definition {
   public:
    /// State that is kept for each variable, with the dtype and shape of `Update::variable`.
    struct Slot {
      std::string name;
      double initial_value = 0;
    };

    /// Everything about one variable in one step.
    struct Update {
      Variable variable;
      Gradient gradient;
      /// This variable's state, in the order of `slots()`.
      std::vector<Variable> slots;
      /// The int64 number of steps before this one.
      Tensor step;
      /// In the variable's dtype.
      Tensor learning_rate;
      /// The model's own variable. If that has 16 bits, `variable` is a float32 copy, which the
      /// optimiser rounds into it after the step.
      Variable original;
    };

    virtual ~Definition();

    virtual std::vector<Slot> slots() const;
    virtual Operation apply(const Update& update) const = 0;
  };

  Optimizer(std::shared_ptr<const Definition> definition, LearningRate learning_rate,
            const OptimizerOptions& options = {});

  /// Takes one step down the gradient of the sum of `loss`. Without `variables`, it updates all
  /// that the tape has watched. In a graph, the step is taken when the returned operation runs.
  Operation minimize(const GradientTape& tape, const Tensor& loss) const;
  Operation minimize(const GradientTape& tape, const Tensor& loss,
                     const std::vector<Variable>& variables) const;
  /// Takes one step with one gradient for each variable. Variables that are not trainable or whose
  /// gradients are unconnected stay as they are, but it is an error if that leaves none.
  Operation apply_gradients(const std::vector<Gradient>& gradients,
                            const std::vector<Variable>& variables) const;

  /// Makes the state for those of `variables` that are trainable now, instead of in their first
  /// step, so that a checkpoint can be restored into it.
  void build(const std::vector<Variable>& variables) const;
  /// The whole state: `step`, and then each variable's slots, named as in "dense/kernel/adam_m".
  /// The names are distinct. Variables that share a name get "_1", "_2" and so on after it, in the
  /// order in which the optimiser met them, so give `build` the same list in every run.
  std::vector<Variable> variables() const;
  /// One variable's state, which this makes if need be, even for a frozen one.
  std::vector<Variable> slots(const Variable& variable) const;
  /// Whether the variable has any yet.
  bool has_slots(const Variable& variable) const;

  /// The int64 number of steps taken.
  const Variable& step() const;
  /// The rate of the next step.
  Tensor learning_rate() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

struct SGDOptions {
  LearningRate learning_rate = 1e-2;
  /// How much of its velocity a variable keeps from step to step.
  double momentum = 0;
  /// Looks one step ahead along the velocity.
  bool nesterov = false;
};

/// Gradient descent. Without momentum, a sparse gradient touches only its own rows.
class RILLET_API SGD : public Optimizer {
 public:
  explicit SGD(const SGDOptions& options = {}, const OptimizerOptions& common = {});
};

struct AdamOptions {
  LearningRate learning_rate = 1e-3;
  /// How much of the gradient's moving average each step keeps.
  double beta1 = 0.9;
  /// The same for the squared gradient.
  double beta2 = 0.999;
  /// Is added to the root of that average before its bias is corrected, as in Keras.
  double epsilon = 1e-7;
  /// Uses the greatest value that this average has had.
  bool amsgrad = false;
};

/// Kingma and Ba's Adam. Momentum keeps moving the rows that a sparse gradient leaves out.
class RILLET_API Adam : public Optimizer {
 public:
  explicit Adam(const AdamOptions& options = {}, const OptimizerOptions& common = {});
};

/// See `AdamOptions`.
struct AdamWOptions {
  LearningRate learning_rate = 1e-3;
  /// Each step first takes this share, times the learning rate, off a variable.
  double weight_decay = 4e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-7;
  bool amsgrad = false;
  /// Picks the variables that do not decay, such as biases. By default, all do.
  std::function<bool(const Variable&)> exclude_from_decay = {};
};

/// Loshchilov and Hutter's Adam with a weight decay that bypasses the averages.
class RILLET_API AdamW : public Optimizer {
 public:
  explicit AdamW(const AdamWOptions& options = {}, const OptimizerOptions& common = {});
};

struct AdagradOptions {
  LearningRate learning_rate = 1e-3;
  /// Where each sum of squared gradients starts.
  double initial_accumulator = 0.1;
  /// Is added to that sum under the root.
  double epsilon = 1e-7;
};

/// Divides by the root of the sum of all squared gradients so far. A sparse gradient touches only
/// its own rows.
class RILLET_API Adagrad : public Optimizer {
 public:
  explicit Adagrad(const AdagradOptions& options = {}, const OptimizerOptions& common = {});
};

struct AdadeltaOptions {
  /// The paper's rule has a rate of 1.
  LearningRate learning_rate = 1e-3;
  /// How much of the moving averages of squared gradients and squared changes each step keeps.
  double rho = 0.95;
  /// Is added to both under their roots.
  double epsilon = 1e-7;
};

/// Zeiler's Adadelta, which scales a gradient to the size of recent changes.
class RILLET_API Adadelta : public Optimizer {
 public:
  explicit Adadelta(const AdadeltaOptions& options = {}, const OptimizerOptions& common = {});
};

struct RMSPropOptions {
  LearningRate learning_rate = 1e-3;
  /// How much of the squared gradient's moving average each step keeps.
  double rho = 0.9;
  double momentum = 0;
  /// Is added to that average under the root.
  double epsilon = 1e-7;
  /// Uses the gradient's variance instead of its mean square.
  bool centered = false;
};

/// Divides by the root of a moving average of the squared gradient.
class RILLET_API RMSProp : public Optimizer {
 public:
  explicit RMSProp(const RMSPropOptions& options = {}, const OptimizerOptions& common = {});
};

}  // namespace rillet
