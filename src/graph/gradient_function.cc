#include "graph/gradient_function.h"

#include <algorithm>
#include <numeric>

#include "graph/subgraph.h"

namespace rillet {
namespace {

constexpr std::string_view kTracedFunction = "_backward";
constexpr std::string_view kLoadedFunction = "_gradient_function";

// The inputs of a _CustomGradient are the result, the sources and the captures.
GradientFunction traced_gradient(const Attrs& attrs, int num_inputs) {
  const Attr* sources = attrs.find("Tsources");
  const Attr* connected = attrs.find("connected");
  require(sources != nullptr && connected != nullptr, "the custom gradient names no sources");
  GradientFunction gradient{kTracedFunction, attrs.find(kTracedFunction)->as_function(), 1,
                            num_inputs - 1 - static_cast<int>(sources->as_dtypes().size())};
  for (const int64_t source : connected->as_ints())
    gradient.targets.push_back(checked_add(source, 1));
  return gradient;
}

// A SavedModel marks a custom gradient as an IdentityN of the results and then the arguments.
// The stored function maps their upstream gradients to the gradients of the same list. The loader
// appends the tensors that the function captured.
GradientFunction loaded_gradient(const Attrs& attrs, int num_inputs) {
  GradientFunction gradient{kLoadedFunction, attrs.find(kLoadedFunction)->as_function()};
  if (const Attr* captures = attrs.find("_gradient_captures")) {
    gradient.captures =
        static_cast<int>(std::clamp<int64_t>(captures->as_int(), 0, num_inputs + 1));
  }
  gradient.upstreams = num_inputs - gradient.captures;
  if (const Attr* listed = attrs.find("_gradient_targets")) {
    gradient.targets = listed->as_ints();
  } else {
    gradient.targets.resize(gradient.function->body().outputs.size());
    std::iota(gradient.targets.begin(), gradient.targets.end(),
              gradient.upstreams - std::ssize(gradient.targets));
  }
  return gradient;
}

}  // namespace

std::optional<GradientFunction> gradient_function_of(const Attrs& attrs, int num_inputs) {
  const bool is_traced = attrs.find(kTracedFunction) != nullptr;
  if (!is_traced && attrs.find(kLoadedFunction) == nullptr) return std::nullopt;
  GradientFunction gradient =
      is_traced ? traced_gradient(attrs, num_inputs) : loaded_gradient(attrs, num_inputs);
  const int own = num_inputs - gradient.captures;
  const size_t results = gradient.function->body().outputs.size();
  require(gradient.captures >= 0 && std::cmp_less_equal(results, own),
          "the custom gradient gives {} results for {} inputs", results, own);
  require(gradient.targets.size() == results &&
              std::all_of(gradient.targets.begin(), gradient.targets.end(),
                          [&](int64_t input) { return input >= 0 && input < own; }),
          "the custom gradient's {} results cannot belong to the inputs {}", results,
          to_string(gradient.targets));
  return gradient;
}

}  // namespace rillet
