// Choosing how narrow each weight of a model can be.
#include "rillet/quantize.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "models/derived_model.h"
#include "models/quantizing/rewriting.h"
#include "rillet/rillet.h"
#include "runtime/call_sites.h"
#include "runtime/session_impl.h"

namespace rillet {
namespace quantizing {
namespace {

double total_of(const Tensor& x) { return sum(cast(x, DType::float64)).item<double>(); }

/// See `QuantizedModel::change`.
double change_between(const std::vector<NamedTensors>& before,
                      const std::vector<NamedTensors>& after) {
  double worst = 0;
  for (const auto& [key, first] : before[0]) {
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < before.size(); ++i) {
      const Tensor& a = before[i].at(key);
      const Tensor& b = after[i].at(key);
      if (a.shape() != b.shape()) return INFINITY;
      const bool is_real = is_floating(a.dtype());
      // What is infinite or NaN in both, as a masked score may be, has not changed.
      const auto finite = [&](const Tensor& x) {
        return where(a == b || (is_nan(a) && is_nan(b)), 0, cast(x, DType::float64));
      };
      error += total_of(is_real ? square(finite(a) - finite(b)) : a != b);
      size += is_real ? total_of(square(cast(where(is_finite(a), a, 0), DType::float64)))
                      : static_cast<double>(a.shape().num_elements());
    }
    const double share = error == 0 ? 0 : error / size;
    worst = std::isnan(share)
                ? INFINITY
                : std::max(worst, is_floating(first.dtype()) ? std::sqrt(share) : share);
  }
  return worst;
}

int64_t bytes_of(const std::vector<Variable>& variables) {
  int64_t total = 0;
  for (const Variable& variable : variables)
    total += std::max<int64_t>(variable.shape().num_elements(), 0) *
             static_cast<int64_t>(size_of(variable.dtype()));
  return total;
}

class Quantizer {
 public:
  Quantizer(const Model& model, const QuantizeOptions& options)
      : original_(model), options_(options) {
    flat_ = formats::flatten_signatures({model.session(), model.signatures(), model.variables()});
    WeightUses uses;
    for (auto& [key, signature] : flat_) {
      signature.body = inferred_anew(signature.body, signature.body.inputs);
      uses.add(signature.body);
    }
    const std::set<VariableRef> filters =
        options.activations ? find_tails(uses) : std::set<VariableRef>();
    for (const auto& [variable, form] : uses.weights(filters)) weights_.push_back({variable, form});
    require(!weights_.empty(),
            "the model has no float32 weight that a product or a lookup only reads");
    for (const NamedTensors& batch : options.examples)
      expected_.push_back(model.call(options.signature, batch));
    if (options.activations)
      ranges_ = calibrate(flat_.at(called_key()), tails_[called_key()], model.session(),
                          options.examples);
  }

  QuantizedModel run() {
    std::vector<int> levels(weights_.size(), first_level());
    if (options_.tolerance) widen_to_meet(*options_.tolerance, levels);
    QuantizedModel result = build(levels);
    if (!expected_.empty()) result.change = change_of(result.model);
    return result;
  }

 private:
  /// From the narrowest on: int4, int8 with integer products, int8, float16 and float32.
  static constexpr int kIntegerLevel = 1;
  static constexpr int kWidestLevel = 4;

  struct Weight {
    VariableRef variable;
    MatrixForm form;
    std::map<WeightType, NarrowWeight> made = {};
  };

  int first_level() const {
    const int type = static_cast<int>(options_.weights);
    return type == 0 || (options_.weights == WeightType::int8 && options_.activations) ? type
                                                                                       : type + 1;
  }
  int next_level(int level) const {
    return level == 0 && !options_.activations ? kIntegerLevel + 1
                                               : std::min(level + 1, kWidestLevel);
  }

  /// Gives the filters whose convolutions could take and give bytes.
  std::set<VariableRef> find_tails(const WeightUses& uses) {
    std::set<VariableRef> filters;
    for (const auto& [key, signature] : flat_) {
      tails_[key] = convolution_tails(signature.body, uses, original_.session());
      if (options_.weights != WeightType::int8) continue;
      const auto is_read = [&](const ConvolutionTail& tail) {
        return uses.only_reads(tail.filter);
      };
      for (const TailInBytes& chosen : tails_in_bytes(signature.body, tails_[key], is_read))
        filters.insert(chosen.tail->filter);
    }
    return filters;
  }

  std::string called_key() const {
    if (!options_.signature.empty()) return options_.signature;
    return flat_.size() == 1 ? flat_.begin()->first : std::string(formats::kDefaultSignature);
  }

  QuantizedModel build(const std::vector<int>& levels) {
    Choices choices;
    std::map<std::string, WeightType> types;
    int64_t saved = 0;
    for (size_t i = 0; i < weights_.size(); ++i) {
      auto& [variable, form, made] = weights_[i];
      const auto type =
          static_cast<WeightType>(levels[i] <= kIntegerLevel ? levels[i] : levels[i] - 1);
      const NarrowWeight& weight =
          made.try_emplace(type, *variable, form, type, options_.group_size).first->second;
      choices[variable] = {&weight, levels[i] == kIntegerLevel};
      types[variable->name()] = weight.type();
      saved += static_cast<int64_t>(variable->type().bytes()) - weight.bytes();
    }
    formats::FlatSignatures narrow = flat_;
    int64_t products = 0;
    for (auto& [key, signature] : narrow) {
      Rewritten rewritten = with_narrow_weights(signature.body, tails_[key], choices, ranges_);
      signature.body = std::move(rewritten.body);
      products = std::max(products, rewritten.integer_products);
    }
    const int64_t before = bytes_of(formats::model_of(flat_, original_.session()).variables);
    return {formats::as_model(formats::model_of(narrow, original_.session()))
                .with_task(original_.task()),
            types, products, before, before - saved};
  }

  double change_of(const Model& model) const {
    std::vector<NamedTensors> found;
    for (const NamedTensors& batch : options_.examples)
      found.push_back(model.call(options_.signature, batch));
    return change_between(expected_, found);
  }

  /// Errors of different weights add up about as their squares do. So it measures each weight
  /// alone, and widens those first that do the most harm for their size.
  void widen_to_meet(double tolerance, std::vector<int>& levels) {
    double change = change_of(build(levels).model);
    if (change <= tolerance) return;
    std::vector<double> harm(levels.size());
    const auto measure = [&](size_t index) {
      std::vector<int> alone(levels.size(), kWidestLevel);
      alone[index] = levels[index];
      harm[index] = levels[index] == kWidestLevel
                        ? 0
                        : std::pow(std::min(change_of(build(alone).model), 1e3), 2) + 1e-30;
    };
    for (size_t i = 0; i < levels.size(); ++i) measure(i);
    const auto total = [&] { return std::accumulate(harm.begin(), harm.end(), 0.0); };
    while (change > tolerance) {
      require(total() > 0,
              "the outputs change by {} even in float32, which is more than the tolerance of {}",
              change, tolerance);
      const double wanted = total() * std::clamp(std::pow(tolerance / change, 2), 0.25, 0.9);
      while (total() > wanted) {
        const auto urgency = [&](size_t i) {
          return harm[i] / static_cast<double>(weights_[i].variable->type().bytes());
        };
        const size_t worst =
            std::ranges::max(std::views::iota(size_t{0}, levels.size()), {}, urgency);
        levels[worst] = next_level(levels[worst]);
        measure(worst);
      }
      change = change_of(build(levels).model);
    }
  }

  Model original_;
  const QuantizeOptions& options_;
  formats::FlatSignatures flat_;
  std::vector<Weight> weights_;
  std::vector<NamedTensors> expected_;
  std::map<std::string, std::vector<ConvolutionTail>> tails_;
  Ranges ranges_;
};

}  // namespace
}  // namespace quantizing

std::string_view to_string(WeightType type) {
  constexpr std::array kNames = {"int4", "int8", "float16", "float32"};
  return kNames.at(static_cast<size_t>(type));
}

QuantizedModel quantize(const Model& model, const QuantizeOptions& options) {
  require(!options.examples.empty() || (!options.activations && !options.tolerance),
          "int8 activations and a tolerance need examples");
  require(options.tolerance.value_or(0) >= 0, "the tolerance cannot be negative, got {}",
          options.tolerance.value_or(0));
  require(options.group_size >= 4 && options.group_size % 2 == 0,
          "the group size must be even and at least 4, got {}", options.group_size);
  const EagerScope eager;
  const WithoutCallSites unattributed;
  return quantizing::Quantizer(model.variables().empty() ? model.constants_to_variables() : model,
                               options)
      .run();
}

}  // namespace rillet
