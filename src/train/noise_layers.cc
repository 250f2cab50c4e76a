// Dropout and its relatives.
#include <cmath>

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/layers.h"
#include "train/layer_parts.h"

namespace rillet {
namespace {

double checked_rate(double rate) {
  require(rate >= 0 && rate < 1, "the dropout rate must be in [0, 1), got {}", rate);
  return rate;
}

Tensor noise_shape(const Tensor& x, const DropoutLayerOptions& options) {
  if (options.shared_axes.empty()) return shape_of(x);
  require(x.shape().has_rank(), "the layer '{}' needs an input of known rank", options.name);
  std::vector<bool> shared(x.rank());
  for (const int64_t axis : options.shared_axes) shared[normalize_axis(axis, x.rank())] = true;
  return where(Tensor::of(shared), 1, shape_of(x));
}

/// `mix` gets the input, and noise that broadcasts against it.
Layer noise_layer(double strength, const DropoutLayerOptions& options,
                  Tensor (NoisyLayer::*draw)(const Operand&) const,
                  const std::function<Tensor(const Tensor& x, const Tensor& noise)>& mix) {
  return noisy_layer(options.name, options.seed, [=](const Tensor& x, const NoisyLayer& layer) {
    return strength == 0 ? x : mix(x, (layer.*draw)(noise_shape(x, options)));
  });
}

Tensor drop_to_saturation(const Tensor& x, const Tensor& noise, double rate) {
  constexpr double kLowestSelu = -1.7580993408473766;
  const double scale = 1 / std::sqrt((1 - rate) * (1 + rate * kLowestSelu * kLowestSelu));
  return (where(noise >= rate, x, kLowestSelu) - kLowestSelu * rate) * scale;
}

}  // namespace

Dropout::Dropout(double rate, const DropoutLayerOptions& options)
    : Layer(noise_layer(checked_rate(rate), options, &NoisyLayer::uniform,
                        [rate](const Tensor& x, const Tensor& noise) {
                          return where(noise >= rate, x * (1 / (1 - rate)), 0);
                        })) {}

AlphaDropout::AlphaDropout(double rate, const DropoutLayerOptions& options)
    : Layer(noise_layer(checked_rate(rate), options, &NoisyLayer::uniform,
                        [rate](const Tensor& x, const Tensor& noise) {
                          return drop_to_saturation(x, noise, rate);
                        })) {}

GaussianDropout::GaussianDropout(double rate, const DropoutLayerOptions& options)
    : Layer(noise_layer(checked_rate(rate), options, &NoisyLayer::normal,
                        [rate](const Tensor& x, const Tensor& noise) {
                          return x * cast(1 + noise * std::sqrt(rate / (1 - rate)), x.dtype());
                        })) {}

GaussianNoise::GaussianNoise(double stddev, const DropoutLayerOptions& options)
    : Layer(noise_layer(stddev, options, &NoisyLayer::normal,
                        [stddev](const Tensor& x, const Tensor& noise) {
                          return x + cast(noise * stddev, x.dtype());
                        })) {}

}  // namespace rillet
