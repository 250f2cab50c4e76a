#include "rillet/gradient_check.h"

#include <algorithm>
#include <cmath>

#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/gradients.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet {
namespace {

using Tensors = std::vector<Tensor>;
using Number = std::complex<double>;

bool is_continuous(DType dtype) { return is_floating(dtype) || is_complex(dtype); }

std::vector<Number> elements_of(const Tensor& x) {
  return cast(x, DType::complex128).to_vector<Number>();
}

// One number that depends on every element in its own way. It is not linear, so that the upstream
// gradients vary too and a higher order checks the rules' derivatives with respect to those.
Tensor summarize(const Tensors& results) {
  Tensor total = Tensor::scalar(0.0);
  for (const Tensor& result : results) {
    if (!is_continuous(result.dtype())) continue;
    const Tensor x = reshape(cast(result, DType::complex128), {-1});
    std::vector<Number> weights(x.shape()[0]);
    for (size_t i = 0; i < weights.size(); ++i)
      weights[i] = std::polar(1.0, static_cast<double>(i) + 0.5);
    total = total + sum(real(Tensor::of(weights) * (x + 0.125 * x * x)));
  }
  return total;
}

// The function from the arguments of `f` to the gradients of its summary.
Function::Body derivative_of(Function::Body f, const std::vector<int>& inputs) {
  return [f = std::move(f), inputs](Tensors arguments) {
    GradientTape tape;
    Sources sources;
    for (const int input : inputs) {
      arguments.at(input) = identity(arguments.at(input));  // One tensor may be several arguments.
      tape.watch(sources.emplace_back(arguments[input]));
    }
    const auto gradients =
        tape.gradients({summarize(f(arguments))}, sources, {.zeros_if_unconnected = true});
    return Tensors(gradients.begin(), gradients.end());
  };
}

// The slope along the real axis, and for a complex input also along the imaginary one.
Number finite_difference(const Function::Body& f, Tensors arguments, int input, size_t element,
                         double step) {
  const Tensor x = arguments[input];
  const auto value_at = [&](Number offset) {
    std::vector<Number> moved = elements_of(x);
    moved[element] += offset;
    arguments[input] = cast(Tensor::of(moved, x.shape()), x.dtype());
    return summarize(f(arguments)).item<double>();
  };
  const auto slope = [&](Number offset) {
    return (value_at(offset) - value_at(-offset)) / (2 * step);
  };
  return {slope(step), is_complex(x.dtype()) ? slope({0, step}) : 0};
}

std::string compare(const Function::Body& f, const Tensors& arguments, int input,
                    const Tensor& gradient, const GradientCheckOptions& options) {
  const Type type = to_array(arguments[input]).type();
  if (to_array(gradient).type() != type) {
    return fmt::format("input {} is {}, but its gradient is {}", input, type,
                       to_array(gradient).type());
  }
  const std::vector<Number> computed = elements_of(gradient);
  double scale = 1;
  for (const Number element : computed) scale = std::max(scale, std::abs(element));
  const size_t stride = computed.size() / (options.max_elements + 1) + 1;
  for (size_t i = 0; i < computed.size(); i += stride) {
    const Number expected = finite_difference(f, arguments, input, i, options.step);
    if (std::abs(computed[i] - expected) <= options.tolerance * scale && std::isfinite(scale))
      continue;
    const auto text = [&](Number z) {
      return is_complex(type.dtype) ? fmt::format("{:g}{:+g}i", z.real(), z.imag())
                                    : fmt::format("{:g}", z.real());
    };
    return fmt::format("input {}, element {}: the gradient is {}, but finite differences give {}",
                       input, i, text(computed[i]), text(expected));
  }
  return "";
}

// A step near the cube root of the precision balances rounding against curvature.
GradientCheckOptions completed(GradientCheckOptions options, const Tensors& arguments,
                               const Tensors& results) {
  const bool takes_all = options.inputs.empty();
  for (int i = 0; takes_all && i < std::ssize(arguments); ++i) {
    if (is_continuous(arguments[i].dtype())) options.inputs.push_back(i);
  }
  Tensors involved = results;
  for (const int input : options.inputs) {
    require(input >= 0 && input < std::ssize(arguments), "there is no input {} among {}", input,
            arguments.size());
    involved.push_back(arguments[input]);
  }
  const bool is_precise = std::none_of(involved.begin(), involved.end(), [](const Tensor& x) {
    return is_continuous(x.dtype()) && real_dtype(x.dtype()) != DType::float64;
  });
  if (options.step == 0) options.step = is_precise ? 1e-5 : 2e-3;
  if (options.tolerance == 0) options.tolerance = is_precise ? 1e-5 : 2e-2;
  return options;
}

}  // namespace

GradientCheck check_gradients(const Function::Body& f, const Tensors& arguments,
                              const GradientCheckOptions& options) {
  require(options.max_elements > 0, "max_elements must be positive, got {}", options.max_elements);
  const GradientCheckOptions settings = completed(options, arguments, f(arguments));
  Function::Body current = f;
  for (int order = 1; order <= settings.order; ++order) {
    Function::Body derivative = derivative_of(current, settings.inputs);
    const Tensors gradients = derivative(arguments);
    for (size_t i = 0; i < gradients.size(); ++i) {
      const std::string mismatch =
          compare(current, arguments, settings.inputs[i], gradients[i], settings);
      if (!mismatch.empty()) return {fmt::format("order {}, {}", order, mismatch)};
    }
    current = std::move(derivative);
  }
  return {};
}

}  // namespace rillet
