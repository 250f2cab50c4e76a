// Learning rates that change as training goes on.
#pragma once

#include <functional>
#include <type_traits>
#include <vector>

#include "rillet/tensor.h"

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

/// These follow Keras's formulas, and give float64 scalars.
namespace schedules {

struct DecayOptions {
  /// Rounds step / steps down, so that the rate falls in jumps.
  bool staircase = false;
};

/// initial * factor ^ (step / steps).
RILLET_API LearningRate exponential_decay(double initial, int64_t steps, double factor,
                                          const DecayOptions& options = {});
/// initial / (1 + decay * step / steps).
RILLET_API LearningRate inverse_time_decay(double initial, int64_t steps, double decay,
                                           const DecayOptions& options = {});

/// `rates[i]` up to and including step `boundaries[i]`, and one more rate for the steps after that.
RILLET_API LearningRate piecewise_constant(const std::vector<int64_t>& boundaries,
                                           const std::vector<double>& rates);

/// Falls from `initial` to `last` as (1 - step / steps) ^ power, and stays there.
RILLET_API LearningRate polynomial_decay(double initial, int64_t steps, double last = 0,
                                         double power = 1);
/// Falls from `initial` to `last` along half a wave of a cosine, and stays there.
RILLET_API LearningRate cosine_decay(double initial, int64_t steps, double last = 0);

/// Rises in a line from 0 to the first rate of `then`, which starts when `steps` are over.
RILLET_API LearningRate warmup(int64_t steps, const LearningRate& then);

}  // namespace schedules
}  // namespace rillet
