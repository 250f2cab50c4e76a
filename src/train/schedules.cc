#include "rillet/schedules.h"

#include <algorithm>
#include <numbers>

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet {
namespace {

void check_rate(double rate) {
  require(rate >= 0, "a learning rate cannot be negative, got {}", rate);
}

/// A schedule that is a function of step / steps.
LearningRate over(int64_t steps, LearningRate::Schedule rate) {
  require(steps > 0, "a schedule needs a positive number of steps, got {}", steps);
  return [steps, rate = std::move(rate)](const Tensor& step) {
    return rate(cast(step, DType::float64) / steps);
  };
}

/// Goes from `initial` to `last` while `share` of the progress in [0, 1] goes from 1 to 0.
LearningRate between(double initial, double last, int64_t steps, LearningRate::Schedule share) {
  check_rate(initial);
  check_rate(last);
  return over(steps, [=, share = std::move(share)](const Tensor& progress) {
    return (initial - last) * share(minimum(progress, 1)) + last;
  });
}

}  // namespace

LearningRate::LearningRate(double constant)
    : schedule_([constant](const Tensor& /*step*/) { return Tensor::scalar(constant); }) {
  check_rate(constant);
}

namespace schedules {

LearningRate exponential_decay(double initial, int64_t steps, double factor,
                               const DecayOptions& options) {
  check_rate(initial);
  require(factor > 0, "an exponential decay needs a positive factor, got {}", factor);
  return over(steps, [=](const Tensor& progress) {
    return initial * pow(factor, options.staircase ? floor(progress) : progress);
  });
}

LearningRate inverse_time_decay(double initial, int64_t steps, double decay,
                                const DecayOptions& options) {
  check_rate(initial);
  require(decay >= 0, "a decay cannot be negative, got {}", decay);
  return over(steps, [=](const Tensor& progress) {
    return initial / (1 + decay * (options.staircase ? floor(progress) : progress));
  });
}

LearningRate piecewise_constant(const std::vector<int64_t>& boundaries,
                                const std::vector<double>& rates) {
  require(rates.size() == boundaries.size() + 1, "{} boundaries need {} rates, got {}",
          boundaries.size(), boundaries.size() + 1, rates.size());
  require(std::is_sorted(boundaries.begin(), boundaries.end()),
          "the boundaries must be in ascending order, got {}", to_string(boundaries));
  for (const double rate : rates) check_rate(rate);
  return [boundaries = Tensor::of(boundaries), rates = Tensor::of(rates)](const Tensor& step) {
    return gather(rates, count_nonzero(step > boundaries));
  };
}

LearningRate polynomial_decay(double initial, int64_t steps, double last, double power) {
  require(power > 0, "a polynomial decay needs a positive power, got {}", power);
  return between(initial, last, steps,
                 [power](const Tensor& progress) { return pow(1 - progress, power); });
}

LearningRate cosine_decay(double initial, int64_t steps, double last) {
  return between(initial, last, steps,
                 [](const Tensor& progress) { return (1 + cos(std::numbers::pi * progress)) / 2; });
}

LearningRate warmup(int64_t steps, const LearningRate& then) {
  const LearningRate ramp = polynomial_decay(0, steps, 1);
  return [=](const Tensor& step) {
    return ramp(step) * cast(then(maximum(step - steps, 0)), DType::float64);
  };
}

}  // namespace schedules
}  // namespace rillet
