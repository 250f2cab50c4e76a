// `rillet train`.
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>

#include "objective.h"
#include "rillet/distributed.h"
#include "rillet/error.h"
#include "rillet/indexing.h"
#include "rillet/math.h"
#include "rillet/progress.h"
#include "rillet/tensorboard.h"
#include "rillet/training_checkpoint.h"

namespace rillet::cli {
namespace {

std::atomic<bool> stop_requested = false;

void request_stop(int /*signal*/) { stop_requested = true; }

Optimizer make_optimizer(const TrainingOptions& options) {
  const double rate = options.learning_rate;
  const std::string& name = options.optimizer;
  if (options.momentum != 0 && name != "sgd" && name != "rmsprop") {
    throw UsageError("--momentum is for the optimisers sgd and rmsprop");
  }
  const OptimizerOptions common = {.global_clip_norm = options.clip_norm};
  if (name == "sgd") return SGD({.learning_rate = rate, .momentum = options.momentum}, common);
  if (name == "rmsprop")
    return RMSProp({.learning_rate = rate, .momentum = options.momentum}, common);
  if (name == "adamw") return AdamW({.learning_rate = rate}, common);
  if (name == "adagrad") return Adagrad({.learning_rate = rate}, common);
  if (name == "adadelta") return Adadelta({.learning_rate = rate}, common);
  return Adam({.learning_rate = rate}, common);
}

void freeze_matching(const Model& model, const std::string& pattern) {
  bool matched = false;
  std::string names;
  for (const Variable& variable : model.variables()) {
    names += " " + variable.name();
    if (fnmatch(pattern.c_str(), variable.name().c_str(), 0) != 0) continue;
    variable.set_trainable(false);
    matched = true;
  }
  if (!matched) {
    throw Error(ErrorCode::not_found,
                fmt::format("'{}' matches none of the variables:{}", pattern, names));
  }
}

NamedTensors first_example(const Dataset& examples, const std::string& path) {
  std::optional<NamedTensors> first = DatasetReader(examples).next();
  if (!first) throw Error(ErrorCode::invalid_argument, path + " holds no examples");
  return *first;
}

/// As many examples as fit in 256 MB, with their bookkeeping.
int64_t default_shuffle_buffer(const NamedTensors& example) {
  constexpr int64_t kBytesForEachTensor = 512;
  int64_t bytes = 0;
  for (const auto& [key, value] : example) {
    bytes += kBytesForEachTensor +
             value.shape().num_elements() * static_cast<int64_t>(size_of(value.dtype()));
    if (value.dtype() != DType::string) continue;
    for (const std::string& text : value.values<std::string>()) bytes += std::ssize(text);
  }
  return (int64_t{256} << 20) / bytes + 1;
}

int64_t count_elements(const Dataset& dataset) {
  if (dataset.size()) return *dataset.size();
  int64_t count = 0;
  for (DatasetReader reader(dataset); reader.next();) ++count;
  return count;
}

int64_t count_rows(const NamedTensors& batch) { return batch.begin()->second.shape()[0]; }

/// This rank's rows of a batch, and then the weight of their loss in the mean over ranks. A rank
/// that gets no row takes one that does not count, so that it has a step to take like the others.
std::vector<Tensor> own_share(const NamedTensors& batch) {
  std::vector<Tensor> share;
  int64_t rows = 0;
  for (const auto& [key, value] : batch) {
    const Tensor own = distributed::shard_rows(value);
    rows = own.shape()[0];
    share.push_back(rows > 0 ? own : value[Slice{0, 1}]);
  }
  share.push_back(Tensor::scalar(static_cast<double>(rows * distributed::num_ranks()) /
                                 static_cast<double>(count_rows(batch))));
  return share;
}

class Training {
 public:
  Training(const Model& model, const Options& options)
      : model_(model),
        options_(options.training),
        objective_(model, options),
        examples_(objective_.examples(options_.data)),
        example_(first_example(examples_, options_.data)),
        optimizer_(make_optimizer(options_)),
        checkpoint_(options.output + "/training/checkpoint", model.variables(), optimizer_),
        learn_(std::bind_front(&Training::learn, this)),
        evaluate_([this](const auto& share) { return std::vector{weighted_loss(share)}; }) {
    if (!options_.validation.empty()) {
      const Dataset examples = objective_.examples(options_.validation);
      first_example(examples, options_.validation);
      validation_ = examples.batch(options_.batch).prefetch(2);
    }
    if (!options_.log.empty() && is_leader_) {
      log_.emplace(options_.log);
      log_->graph(model.graph());
    }
  }

  void run() {
    distributed::broadcast(model_.variables());
    const int64_t buffer = options_.shuffle.value_or(default_shuffle_buffer(example_));
    const Dataset batches =
        examples_.shuffle(buffer, options_.seed).batch(options_.batch).prefetch(2);
    const int64_t steps = count_elements(examples_.batch(options_.batch));
    DatasetReader reader(batches, start());
    std::signal(SIGINT, request_stop);
    std::signal(SIGTERM, request_stop);  // What mpirun makes of Ctrl-C.
    while (reader.position().epoch < options_.epochs) {
      run_epoch(reader, steps);
      save(reader.position());
      report_epoch(reader.position().epoch);
    }
  }

 private:
  Tensor weighted_loss(const std::vector<Tensor>& share) const {
    NamedTensors batch;
    auto next = share.begin();
    for (const auto& [key, value] : example_) batch[key] = *next++;
    return cast(objective_.loss(batch), DType::float64) * share.back();
  }

  std::vector<Tensor> learn(const std::vector<Tensor>& share) const {
    const std::vector<Variable> variables = model_.trainable_variables();
    const GradientTape tape;
    const Tensor loss = weighted_loss(share);
    optimizer_.apply_gradients(
        distributed::mean_gradients(tape, loss, variables, {.bfloat16 = options_.bfloat16}),
        variables);
    return {loss};
  }

  /// The loss over the whole batch, and whether any rank has been asked to stop.
  static std::pair<double, bool> apply(const Function& function, const NamedTensors& batch) {
    const auto loss = function(own_share(batch))[0].item<double>();
    const auto sums =
        distributed::all_reduce(Tensor::of({loss, stop_requested ? 1.0 : 0.0})).to_vector<double>();
    return {sums[0] / distributed::num_ranks(), sums[1] > 0};
  }

  int64_t step() const { return optimizer_.step().read().item<int64_t>(); }

  DatasetPosition start() {
    const auto position = options_.resume ? checkpoint_.restore() : std::nullopt;
    if (position) saved_step_ = step();
    if (options_.resume && is_leader_) {
      fmt::print(stderr, "{}\n",
                 position ? fmt::format("resuming after step {}", step())
                          : "there is no checkpoint, so training starts afresh");
    }
    return position.value_or(DatasetPosition{});
  }

  void save(const DatasetPosition& position) {
    try {
      checkpoint_.save(position);
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("at step {}: {}", step(), error.what()));
    }
    saved_step_ = step();
  }

  [[noreturn]] void stop() const {
    throw Interrupted(
        fmt::format("stopped with a checkpoint of step {}: go on with --resume", step()));
  }

  void run_epoch(DatasetReader& reader, int64_t steps) {
    std::optional<ProgressBar> progress;
    if (is_leader_) {
      const std::string label =
          fmt::format("epoch {}/{}", reader.position().epoch + 1, options_.epochs);
      progress.emplace(std::max<int64_t>(steps - reader.position().index, 0),
                       ProgressOptions{label});
    }
    for (const NamedTensors& batch : reader) {
      const auto [loss, stopping] = apply(learn_, batch);
      if (!std::isfinite(loss)) {
        throw Error(
            ErrorCode::failed_precondition,
            fmt::format("the loss is {} at step {}; {}", std::isnan(loss) ? "NaN" : "infinite",
                        step(),
                        saved_step_ ? fmt::format("the checkpoint of step {} is kept", *saved_step_)
                                    : "this run has saved no checkpoint"));
      }
      if (progress) progress->advance({{"loss", loss}});
      if (log_) log_->scalar("loss", loss, step());
      if (stopping || step() % options_.checkpoint_every == 0) save(reader.position());
      if (stopping) stop();
    }
  }

  void report_epoch(int64_t epoch) const {
    if (log_) {
      for (const Variable& variable : model_.trainable_variables()) {
        if (is_floating(variable.dtype()))
          log_->histogram(variable.name(), variable.read(), step());
      }
    }
    if (!validation_) return;
    double total = 0;
    double rows = 0;
    for (const NamedTensors& batch : DatasetReader(*validation_)) {
      const auto [loss, stopping] = apply(evaluate_, batch);
      if (stopping) stop();
      total += loss * static_cast<double>(count_rows(batch));
      rows += static_cast<double>(count_rows(batch));
    }
    if (is_leader_) fmt::print("epoch {} validation loss {:.6g}\n", epoch, total / rows);
    if (log_) log_->scalar("validation_loss", total / rows, step());
  }

  Model model_;
  const TrainingOptions& options_;
  bool is_leader_ = distributed::rank() == 0;
  Objective objective_;
  Dataset examples_;
  NamedTensors example_;
  std::optional<Dataset> validation_;
  Optimizer optimizer_;
  TrainingCheckpoint checkpoint_;
  std::optional<int64_t> saved_step_;
  std::optional<EventWriter> log_;
  Function learn_;
  Function evaluate_;
};

}  // namespace

void train(const Options& options) {
  const Model model = load(options.model, options.load);
  for (const std::string& pattern : options.training.frozen) freeze_matching(model, pattern);
  if (model.trainable_variables().empty()) {
    throw Error(ErrorCode::invalid_argument, "the model has no variable that can be trained");
  }
  Training(model, options).run();
  if (distributed::rank() == 0) model.save(options.output);
}

}  // namespace rillet::cli
