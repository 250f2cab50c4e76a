#include "tuning/stepper.h"

#include <algorithm>
#include <numeric>

#include "core/names.h"
#include "rillet/rillet.h"
#include "runtime/session_impl.h"
#include "train/variables.h"
#include "tuning/cells.h"

namespace rillet::tuning {
namespace {

LearningRate schedule_of(const FitOptions& options, int64_t steps) {
  const int64_t rising = std::llround(
      options.warmup < 1 ? options.warmup * static_cast<double>(steps) : options.warmup);
  const int64_t falling = std::max<int64_t>(steps - rising, 1);
  const std::map<std::string, LearningRate, std::less<>> decays = {
      {"none", options.learning_rate},
      {"linear", schedules::polynomial_decay(options.learning_rate, falling)},
      {"cosine", schedules::cosine_decay(options.learning_rate, falling)}};
  const LearningRate& then = find_named(decays, options.decay, "decay");
  return rising > 0 ? schedules::warmup(rising, then) : then;
}

Optimizer make_optimizer(const FitOptions& options, const Trainees& trainees, int64_t steps) {
  const LearningRate rate = schedule_of(options, steps);
  const std::string& name = options.optimizer;
  require(options.momentum == 0 || name == "sgd" || name == "rmsprop",
          "momentum is for the optimisers sgd and rmsprop");
  OptimizerOptions common = {.global_clip_norm = options.clip_norm};
  if (!trainees.head.empty()) {
    common.rate_factor = [head = trainees.head,
                          factor = options.base_rate](const Variable& variable) {
      return contains(head, variable) ? 1 : factor;
    };
  }
  if (name == "sgd") return SGD({.learning_rate = rate, .momentum = options.momentum}, common);
  if (name == "rmsprop")
    return RMSProp({.learning_rate = rate, .momentum = options.momentum}, common);
  if (name == "adamw") return AdamW({.learning_rate = rate}, common);
  if (name == "adagrad") return Adagrad({.learning_rate = rate}, common);
  if (name == "adadelta") return Adadelta({.learning_rate = rate}, common);
  if (name != "adam")
    fail_unknown("optimiser", name, {"adam", "adamw", "sgd", "rmsprop", "adagrad", "adadelta"});
  return Adam({.learning_rate = rate}, common);
}

Tensor weights_of_classes(const Problem& problem, const FitOptions& options) {
  if (options.class_weights.empty() && !options.balance_classes) return {};
  const LabelSurvey& labels = problem.labels();
  require(
      problem.classifies() && (!options.balance_classes || labels.are_single()),
      "class weights need one class for each example, and balancing them needs its name or number");
  std::map<std::string, int64_t, std::less<>> numbers;
  std::vector<double> weights(std::max<int64_t>(problem.width(), 2), 1);
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    numbers[problem.class_name(i)] = i;
    const auto count =
        labels.counts.find(labels.are_names ? problem.class_name(i) : std::to_string(i));
    if (options.balance_classes && count != labels.counts.end())
      weights[i] = static_cast<double>(labels.total) /
                   static_cast<double>(labels.counts.size() * count->second);
  }
  for (const auto& [name, weight] : options.class_weights) {
    require(weight >= 0, "the weight of the class '{}' cannot be {}", name, weight);
    weights[find_named(numbers, name, "class")] *= weight;
  }
  return Tensor::of(weights);
}

std::optional<Model> training_mode_for(const Problem& problem, const FitOptions& options,
                                       const Trainees& trainees) {
  const Model& model = problem.model();
  if (options.training_signature.empty()) {
    std::vector<Variable> fixed = trainees.frozen;
    fixed.insert(fixed.end(), trainees.statistics.begin(), trainees.statistics.end());
    return options.inference_mode
               ? std::nullopt
               : model.in_training_mode({problem.task().signature, fixed, options.regularizers});
  }
  const auto same_input = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.spec.dtype == b.second.spec.dtype;
  };
  const Signature& stepped = model.signature(options.training_signature);
  require(std::ranges::equal(model.signature(problem.task().signature).inputs, stepped.inputs,
                             same_input) &&
              stepped.outputs.contains(problem.task().output),
          "--training-signature needs the inputs of --signature, and its output '{}'",
          problem.task().output);
  return std::nullopt;
}

/// A tokenizer pads each text to the longest of its batch, which can double the work. Parts of like
/// lengths spare that, and most of the memory. It pays if gradients are as small as adapters', and
/// changes nothing unless the model takes statistics of the batch.
std::string text_to_sort_by(const Problem& problem, const FitOptions& options,
                            const std::vector<Variable>& assigned) {
  const auto is_statistic = [](const Variable& variable) { return is_floating(variable.dtype()); };
  if (!options.lora || problem.feeder().fixed_batch() ||
      std::ranges::any_of(assigned, is_statistic))
    return {};
  for (const auto& [key, input] : problem.model().signature(problem.task().signature).inputs) {
    if (input.spec.dtype == DType::string) return key;
  }
  return {};
}

/// Gives the variables their mean over the ranks, each of which counts by its rows of the batch.
void average_over_ranks(const std::vector<Variable>& variables, const Tensor& weight) {
  std::vector<Tensor> parts;
  for (const Variable& variable : variables)
    parts.push_back(cast(reshape(variable, {-1}), DType::float64));
  const Tensor mean = distributed::all_reduce(concat(parts, 0) * weight) / distributed::num_ranks();
  int64_t start = 0;
  for (const Variable& variable : variables) {
    const int64_t end = start + variable.shape().num_elements();
    variable.assign(reshape(cast(mean[Slice{start, end}], variable.dtype()), variable.shape()));
    start = end;
  }
}

}  // namespace

bool any_rank_stops(const FitOptions& options) {
  const bool stops = options.should_stop && options.should_stop();
  return distributed::num_ranks() == 1 ? stops
                                       : distributed::all_reduce(stops ? 1 : 0).item<int32_t>() > 0;
}

Stepper::Stepper(const Problem& problem, const FitOptions& options, const Trainees& trainees,
                 int64_t steps)
    : problem_(problem),
      options_(options),
      in_training_mode_(training_mode_for(problem, options, trainees)),
      trained_(problem.model().trainable_variables()),
      assigned_(stepped_model().assigned_variables(stepped_signature())),
      sorting_text_(text_to_sort_by(problem, options, assigned_)),
      scorer_(problem, stepped_model(), stepped_signature()),
      class_weights_(weights_of_classes(problem, options)),
      optimizer_(make_optimizer(options, trainees, steps)),
      constraints_(trainees.constraints),
      learn_(problem.compiled(std::bind_front(&Stepper::trace_batch, this))),
      update_([this](const std::vector<Tensor>& /*none*/) { return trace_update(); },
              {.runtime = problem.model().session().impl().options}) {
  for (const Variable& variable : assigned_) {
    // A counter, such as a dropout's, is no weight.
    require(!contains(trainees.frozen, variable) || !is_floating(variable.dtype()),
            "'{}' cannot be frozen, because the signature itself changes it", variable.name());
  }
}

Stepper::Outcome Stepper::learn(const NamedTensors& batch, double share) const {
  Outcome outcome = {0, 0, false};
  const auto rows_of = [](const NamedTensors& some) {
    return static_cast<double>(some.at(kLabelKey).shape()[0]);
  };
  for (const NamedTensors& part : parts_of(batch)) {
    const double own = rows_of(part) / rows_of(batch);
    const auto sums =
        distributed::all_reduce(learn_from_part(part, share * own)).to_vector<double>();
    outcome.loss += sums[0] * own / distributed::num_ranks();
    outcome.metric += sums[1] * own / distributed::num_ranks();
  }
  outcome.stops = any_rank_stops(options_);
  return outcome;
}

std::vector<NamedTensors> Stepper::parts_of(const NamedTensors& batch) const {
  constexpr int64_t kUsualRows = 8;
  if (sorting_text_.empty()) return {batch};
  const Tensor& texts = batch.at(sorting_text_);
  const int64_t rows = texts.shape()[0];
  const auto lengths =
      sum(reshape(strings::length(texts), {rows, int64_t{-1}}), 1).to_vector<int32_t>();
  Ints order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t row) { return lengths[row]; });
  // Long texts go in fewer rows, but in only a few numbers of them, since each is compiled.
  const int64_t usual = kUsualRows * distributed::num_ranks();
  const int64_t most_bytes = usual * lengths[order[rows / 2]] * 3 / 2;
  std::vector<NamedTensors> parts;
  for (int64_t end = rows, count = 0; end > 0; end -= count) {
    for (count = usual; count > usual / 4 && count * lengths[order[end - 1]] > most_bytes;)
      count /= 2;
    const Tensor own =
        Tensor::of(Ints(order.begin() + std::max<int64_t>(end - count, 0), order.begin() + end));
    NamedTensors& part = parts.emplace_back();
    for (const auto& [key, value] : batch) part[key] = gather(value, own);
  }
  return parts;
}

/// Gives this rank's part in the sums of the mean loss and the mean metric.
Tensor Stepper::learn_from_part(const NamedTensors& part, double share) const {
  // A rank that gets no row takes one that does not count, so that it has a step to take like the
  // others.
  NamedTensors own;
  int64_t rows = 0;
  for (const auto& [key, value] : part) {
    const Tensor shard = problem_.feeder().fixed_batch() ? value : distributed::shard_rows(value);
    rows = shard.shape()[0];
    own[key] = rows > 0 ? shard : value[Slice{0, 1}];
  }
  const int64_t ranks = problem_.feeder().fixed_batch() ? 1 : distributed::num_ranks();
  const double weight =
      static_cast<double>(rows * ranks) / static_cast<double>(part.at(kLabelKey).shape()[0]);
  return learn_(own, {Tensor::scalar(weight), Tensor::scalar(share)})[0];
}

void Stepper::finish_step() const {
  if (accumulates()) update_({});
}

std::vector<Tensor> Stepper::trace_batch(const NamedTensors& batch,
                                         const std::vector<Tensor>& weights) {
  const Tensor& among_ranks = weights[0];
  const GradientTape tape;
  Scored scored = scorer_(batch);
  if (class_weights_.defined())
    scored.loss *= gather(class_weights_, cast(scored.label, DType::int64));
  const Tensor loss = mean(scored.loss) * among_ranks;
  const Tensor minimized = in_training_mode_ && scored.regularization_loss.defined()
                               ? loss + cast(scored.regularization_loss, loss.dtype()) * among_ranks
                               : loss;
  const std::vector<Gradient> gradients = distributed::mean_gradients(
      tape, minimized * weights[1], trained_, {.bfloat16 = options_.exchange_bfloat16});
  if (!accumulates()) apply(gradients);
  for (size_t i = 0; accumulates() && i < trained_.size(); ++i) {
    if (!gradients[i].connected()) continue;
    const DType dtype = trained_[i].dtype() == DType::float64 ? DType::float64 : DType::float32;
    if (!sums_.contains(i))
      sums_.emplace(i, Variable(zeros(trained_[i].shape(), dtype), {.trainable = false}));
    sums_.at(i).assign_add(cast(gradients[i].dense(), dtype));
  }
  if (distributed::num_ranks() > 1) {
    std::vector<Variable> statistics = assigned_;
    std::erase_if(statistics, [](const Variable& one) { return !is_floating(one.dtype()); });
    if (!statistics.empty()) average_over_ranks(statistics, among_ranks);
  }
  return {stack({loss, mean(scored.metric) * among_ranks})};
}

std::vector<Tensor> Stepper::trace_update() const {
  std::vector<Gradient> gradients(trained_.size());
  for (const auto& [place, sum] : sums_)
    gradients[place] = cast(sum.read(), trained_[place].dtype());
  apply(gradients);
  for (const auto& [place, sum] : sums_) sum.assign(zeros(sum.shape(), sum.dtype()));
  return {};
}

void Stepper::apply(const std::vector<Gradient>& gradients) const {
  optimizer_.apply_gradients(gradients, trained_);
  for (size_t i = 0; i < trained_.size(); ++i) {
    const auto constraint = constraints_.find(trained_[i].name());
    if (constraint != constraints_.end() && gradients[i].connected())
      trained_[i].assign(constraint->second(trained_[i]));
  }
}

std::vector<Variable> Stepper::changing() const {
  VariableSet all;
  for (const auto& some : {trained_, assigned_}) {
    for (const Variable& variable : some) all.insert(variable);
  }
  return all.in_order();
}

std::string Stepper::describe() const {
  if (!options_.training_signature.empty())
    return fmt::format("the signature '{}'", options_.training_signature);
  return in_training_mode_ ? "the model's training trace" : "the signature as it is";
}

std::string Stepper::stepped_signature() const {
  if (in_training_mode_) return {};
  return options_.training_signature.empty() ? problem_.task().signature
                                             : options_.training_signature;
}

}  // namespace rillet::tuning
