// `rillet devices --check`.
#include "devices_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "rillet/rillet.h"

namespace rillet::cli {
namespace {

using Tensors = std::vector<Tensor>;

// Enough for a plan to be captured as a CUDA graph, and replayed.
constexpr int kComparedRuns = 5;

struct Comparison {
  std::string name;
  /// The arguments are normally distributed, in float32.
  std::vector<Shape> shapes;
  Function::Body body;
  /// A share of the largest element. TF32 would exceed the default.
  double tolerance = 5e-5;
};

// The result of `body`, and its gradient for each argument.
Function::Body with_gradients(Tensor (*body)(const Tensors&), DType dtype = DType::float32) {
  return [=](const Tensors& arguments) {
    Tensors typed;
    for (const Tensor& argument : arguments) typed.push_back(cast(argument, dtype));
    GradientTape tape;
    for (const Tensor& argument : typed) tape.watch(argument);
    Tensors results = {body(typed)};
    for (const Gradient& gradient : tape.gradients({sum(square(results[0]))}, typed))
      results.emplace_back(gradient);
    return results;
  };
}

Tensor dense_layer(const Tensors& x) { return relu(matmul(x[0], x[1]) + x[2]); }

Tensor strided_convolution(const Tensors& x) {
  return conv2d(x[0], x[1] * 0.125, {.strides = 2, .padding = Padding::same});
}

Tensor pooled_depthwise(const Tensors& x) { return max_pool2d(depthwise_conv2d(x[0], x[1]), 2); }

Tensor attention(const Tensors& x) {
  const Tensor normalized = layer_normalization(x[0], -1);
  return matmul(softmax(matmul(normalized, x[1], {.transpose_b = true}) * 0.25), x[1]);
}

Tensor recurrence(const Tensors& x) {
  const auto cell = [&](const Tensor& h, const Tensor& row) {
    return tanh(matmul(h, x[1]) * 0.125 + row);
  };
  return scan(cell, x[0], zeros({4, 16}));
}

Tensors functions_and_sums(const Tensors& x) {
  return {erf(x[0]) * exp(x[0]) + log1p(abs(x[0])) * sin(x[0]),
          sum(square(x[0])),
          mean(x[0], 0),
          max(x[0], 1),
          cumsum(x[0], 1),
          transpose(x[0])};
}

Tensors sorts_and_scatters(const Tensors& x) {
  const Tensor rows = cast(abs(x[0]) * 2, DType::int32) % 4;
  return {top_k(x[0], 50).indices, argmax(x[0]), gather(x[1], rows), segment_sum(x[1], rows, 4),
          stateless::random_uniform({100}, gather(rows, {0, 1}))};
}

Tensors loop_on_data(const Tensors& x) {
  const auto turn = [](const Tensors& now) {
    const auto grow = [&] { return now[0] * 2; };
    return Tensors{cond(now[1] % 2 == 0, grow, [&] { return now[0] + 1; }), now[1] + 1};
  };
  return while_loop([](const Tensors& now) { return max(now[0]) < 100; }, turn,
                    {x[0], zeros(Shape{}, DType::int32)});
}

// What most models need comes first.
std::vector<Comparison> comparisons() {
  const std::vector<Shape> layer = {{32, 64}, {64, 48}, {48}};
  const std::vector<Shape> image = {{2, 12, 12, 16}, {3, 3, 16, 16}};
  return {
      {"functions and sums", {{70, 300}}, functions_and_sums},
      {"dense layers", layer, with_gradients(dense_layer)},
      {"convolutions", image, with_gradients(strided_convolution)},
      {"depthwise and pooling", {{2, 10, 10, 8}, {3, 3, 8, 1}}, with_gradients(pooled_depthwise)},
      {"attention", {{4, 24, 16}, {4, 24, 16}}, with_gradients(attention)},
      {"sorts and scatters", {{5000}, {5000, 3}}, sorts_and_scatters},
      {"recurrent layers", {{6, 4, 16}, {16, 16}}, with_gradients(recurrence)},
      {"loops and branches", {{40}}, loop_on_data},
      {"float16 dense layers", layer, with_gradients(dense_layer, DType::float16), 4e-3},
      {"bfloat16 convolutions", image, with_gradients(strided_convolution, DType::bfloat16), 3e-2},
      {"float64 dense layers", layer, with_gradients(dense_layer, DType::float64), 1e-12},
  };
}

std::vector<double> numbers_in(const Tensor& x) {
  return cast(x, DType::float64).to_vector<double>();
}

// Empty if they agree.
std::string disagreement(const Tensor& actual, const Tensor& expected, double tolerance) {
  const std::vector<double> found = numbers_in(actual);
  const std::vector<double> wanted = numbers_in(expected);
  if (found.size() != wanted.size()) return "a result has the wrong size";
  double largest = 0;
  for (const double number : wanted) largest = std::max(largest, std::abs(number));
  const double allowed = is_floating(expected.dtype()) ? tolerance * largest : 0;
  for (size_t i = 0; i < found.size(); ++i) {
    if (!(std::abs(found[i] - wanted[i]) <= allowed))
      return fmt::format("element {} is {:.7g}, and not {:.7g}", i, found[i], wanted[i]);
  }
  return "";
}

std::string disagreement(const Tensors& actual, const Tensors& expected, double tolerance) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::string text = disagreement(actual[i], expected[i], tolerance);
    if (!text.empty()) return fmt::format("in result {}, {}", i, text);
  }
  return "";
}

std::string note_on_fallbacks(const Function& function, const Tensors& arguments) {
  const Profiler profiler;
  function(arguments);
  const auto count = std::ranges::count_if(profiler.profile().steps, [](const ProfiledStep& step) {
    return step.name.starts_with("fallback");
  });
  return count == 0 ? "" : fmt::format(", but slow: {} of its products ran as a fallback", count);
}

struct Verdict {
  bool agrees;
  std::string text;
};

Verdict compare_with_cpu(const Comparison& it, const RuntimeOptions& options) {
  Tensors arguments;
  for (const Shape& shape : it.shapes)
    arguments.push_back(stateless::random_normal(shape, {static_cast<int>(arguments.size()), 0}));
  const Tensors expected = Function(it.body, {.runtime = {}})(arguments);
  const Function on_gpu(it.body, {.runtime = options});
  const Tensors first = on_gpu(arguments);
  if (const std::string text = disagreement(first, expected, it.tolerance); !text.empty())
    return {false, "WRONG: " + text};
  for (int run = 2; run <= kComparedRuns; ++run) {
    if (const std::string text = disagreement(on_gpu(arguments), first, 0); !text.empty())
      return {false, fmt::format("WRONG: run {} differs from the first: {}", run, text)};
  }
  return {true, "ok" + note_on_fallbacks(on_gpu, arguments)};
}

bool report_comparison(const Comparison& comparison, int gpu) {
  // If the driver hangs or crashes, this says where.
  fmt::print("gpu:{}  {:<23}", gpu, comparison.name);
  std::fflush(stdout);
  Verdict verdict;
  try {
    verdict = compare_with_cpu(comparison, {.backend = Backend::cuda, .gpu = gpu});
  } catch (const Error& error) {
    verdict = {false, fmt::format("FAILED: {}", error.what())};
  }
  fmt::print("{}\n", verdict.text);
  std::fflush(stdout);
  return verdict.agrees;
}

}  // namespace

void check_gpus() {
  const int gpus = static_cast<int>(list_devices().size()) - 1;
  std::fflush(stdout);
  if (gpus == 0) set_default_options({.backend = Backend::cuda});  // It throws, and says why.
  fmt::print("\n");
  int count = 0;
  int faults = 0;
  for (int gpu = 0; gpu < gpus; ++gpu) {
    for (const Comparison& comparison : comparisons()) {
      ++count;
      if (!report_comparison(comparison, gpu)) ++faults;
    }
  }
  if (faults > 0) {
    throw Error(ErrorCode::internal,
                fmt::format("{} of {} comparisons with the CPU failed", faults, count));
  }
  fmt::print("\nAll {} comparisons agree with the CPU.\n", count);
}

}  // namespace rillet::cli
