// `rillet train`.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <set>

#include "objective.h"
#include "rillet/array.h"
#include "rillet/distributed.h"
#include "rillet/error.h"
#include "rillet/indexing.h"
#include "rillet/math.h"
#include "rillet/progress.h"
#include "rillet/random.h"
#include "rillet/tensorboard.h"
#include "rillet/text.h"
#include "rillet/training_checkpoint.h"
#include "system.h"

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

/// Returns the variables that match.
std::vector<Variable> freeze_matching(const Model& model,
                                      const std::vector<std::string>& patterns) {
  std::vector<Variable> frozen;
  for (const std::string& pattern : patterns) {
    const size_t earlier = frozen.size();
    std::string names;
    for (const Variable& variable : model.variables()) {
      names += " " + variable.name();
      if (!matches_glob(pattern, variable.name())) continue;
      variable.set_trainable(false);
      frozen.push_back(variable);
    }
    if (frozen.size() == earlier) {
      throw Error(ErrorCode::not_found,
                  fmt::format("'{}' matches none of the variables:{}", pattern, names));
    }
  }
  return frozen;
}

/// Inside a SavedModel, and beside a Keras file.
std::string run_folder(const Options& options) {
  const std::filesystem::path ending = std::filesystem::path(options.output).extension();
  const bool is_file = ending == ".keras" || ending == ".h5" || ending == ".hdf5";
  // A SavedModel's folder may have such a name too, with a run in it that must not be overlooked.
  const std::string inside = options.output + "/training";
  return is_file && !Checkpoint::exists(inside + "/checkpoint") ? options.output + ".training"
                                                                : inside;
}

std::string checkpoint_prefix(const Options& options) {
  return run_folder(options) + "/checkpoint";
}

void refuse_to_overwrite_a_run(const Options& options) {
  if (options.training.resume || !Checkpoint::exists(checkpoint_prefix(options))) return;
  throw Error(ErrorCode::already_exists,
              fmt::format("{} holds an earlier run. Go on with it with --resume, choose another "
                          "--output, or remove {} to start afresh",
                          options.output, run_folder(options)));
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

class Training {
 public:
  Training(const Model& model, const Options& options, const std::vector<Variable>& frozen)
      : model_(model),
        options_(options.training),
        objective_(model, options, frozen),
        examples_(objective_.examples(options_.data)),
        example_(first_example(examples_, options_.data)),
        size_(count_elements(examples_)),
        shuffle_(std::min(size_, options_.shuffle.value_or(default_shuffle_buffer(example_)))),
        optimizer_(make_optimizer(options_)),
        // Only rank 0 writes and compares the settings.
        checkpoint_(checkpoint_prefix(options), model, optimizer_,
                    is_leader_ ? settings(options) : TrainingCheckpoint::Settings()),
        learn_(std::bind_front(&Training::learn, this)),
        evaluate_([this](const auto& share) {
          return std::vector{weighted_loss(share, Objective::Mode::inference)};
        }) {
    if (!options_.validation.empty()) {
      const Dataset examples = objective_.examples(options_.validation);
      first_example(examples, options_.validation);
      // In a map, a signature's random draws leave those of the steps as they would be without.
      validation_ = examples.batch(options_.batch)
                        .prefetch(2)
                        .map(std::bind_front(&Training::evaluate, this));
    }
    if (!options_.log.empty() && is_leader_) {
      log_.emplace(options_.log);
      log_->graph(model.graph());
    }
  }

  void run() {
    distributed::broadcast(model_.variables());
    const Dataset batches =
        examples_.shuffle(shuffle_, options_.seed).batch(options_.batch).prefetch(2);
    const int64_t steps = (size_ - 1) / options_.batch + 1;
    constexpr uint64_t kSeedsOfRank = uint64_t{1} << 40U;
    set_random_seed(static_cast<int64_t>(options_.seed + distributed::rank() * kSeedsOfRank));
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
  /// All that decides the result, but for the number of epochs.
  TrainingCheckpoint::Settings settings(const Options& options) const {
    const std::set<std::string> frozen(options_.frozen.begin(), options_.frozen.end());
    TrainingCheckpoint::Settings settings = {
        {"the model's graph", digest(model_)},
        {"the data set (--data)", digest(examples_)},
        {"the batch size (--batch)", std::to_string(options_.batch)},
        {"the shuffle's buffer (--shuffle)", std::to_string(shuffle_)},
        {"the seed (--seed)", std::to_string(options_.seed)},
        {"the optimiser (--optimizer)", options_.optimizer},
        {"the learning rate (--learning-rate)", fmt::format("{}", options_.learning_rate)},
        {"the momentum (--momentum)", fmt::format("{}", options_.momentum)},
        {"the clipping (--clip-norm)",
         options_.clip_norm ? fmt::format("{}", *options_.clip_norm) : "none"},
        {"the loss (--loss)", options_.loss},
        {"the output (--signature, --fetch)",
         fmt::format("{} ({})", objective_.output(),
                     model_.signature(options.signature).outputs.at(objective_.output()).tensor)},
        {"the frozen variables (--freeze)",
         frozen.empty() ? "none" : fmt::format("{}", fmt::join(frozen, " "))},
        {"the way of a step (--inference-mode, --training-signature)", objective_.describe_steps()},
    };
    // A model in the output folder has the run's own weights by now.
    std::error_code ignored;
    const bool is_in_place = std::filesystem::equivalent(options.model, options.output, ignored);
    if (!is_in_place) settings["the model's initial weights"] = digest(model_.variables());
    return settings;
  }

  Tensor weighted_loss(const std::vector<Tensor>& share, Objective::Mode mode) const {
    NamedTensors batch;
    auto next = share.begin();
    for (const auto& [key, value] : example_) batch[key] = *next++;
    return cast(objective_.loss(batch, mode), DType::float64) * share.back();
  }

  std::vector<Tensor> learn(const std::vector<Tensor>& share) const {
    const std::vector<Variable> variables = model_.trainable_variables();
    const GradientTape tape;
    const Tensor loss = weighted_loss(share, Objective::Mode::training);
    optimizer_.apply_gradients(
        distributed::mean_gradients(tape, loss, variables, {.bfloat16 = options_.bfloat16}),
        variables);
    if (distributed::num_ranks() > 1) {
      std::vector<Variable> statistics = objective_.assigned_variables();
      std::erase_if(statistics, [](const Variable& one) { return !is_floating(one.dtype()); });
      if (!statistics.empty()) average_over_ranks(statistics, share.back());
    }
    return {loss};
  }

  NamedTensors evaluate(const NamedTensors& batch) const {
    const auto [loss, stopping] = apply(evaluate_, batch);
    if (stopping) stop();
    return {{"loss", Tensor::scalar(loss)}, {"rows", Tensor::scalar(count_rows(batch))}};
  }

  /// The mean loss. Whatever the signature assigns on the way is undone.
  double validate() const {
    std::vector<std::pair<Variable, Tensor>> state;
    for (const Variable& variable : model_.variables()) {
      if (!variable.trainable()) state.emplace_back(variable, variable.read());
    }
    double total = 0;
    double rows = 0;
    for (const NamedTensors& score : DatasetReader(*validation_)) {
      const auto count = static_cast<double>(score.at("rows").item<int64_t>());
      total += score.at("loss").item<double>() * count;
      rows += count;
    }
    for (const auto& [variable, value] : state) variable.assign(value);
    return total / rows;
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
    if (is_leader_) {
      fmt::print(stderr, "training {} of {} variables through {}\n",
                 model_.trainable_variables().size(), model_.variables().size(),
                 printable(objective_.describe_steps()));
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
    const double loss = validate();
    if (is_leader_) fmt::print("epoch {} validation loss {:.6g}\n", epoch, loss);
    if (log_) log_->scalar("validation_loss", loss, step());
  }

  Model model_;
  const TrainingOptions& options_;
  bool is_leader_ = distributed::rank() == 0;
  Objective objective_;
  Dataset examples_;
  NamedTensors example_;
  int64_t size_;
  int64_t shuffle_;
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
  const bool is_leader = distributed::rank() == 0;
  if (is_leader) refuse_to_overwrite_a_run(options);
  const Model model = load(options.model, options.load);
  const std::vector<Variable> frozen = freeze_matching(model, options.training.frozen);
  if (model.trainable_variables().empty()) {
    throw Error(ErrorCode::invalid_argument, "the model has no variable that can be trained");
  }
  if (is_leader) model.check_savable(options.output);
  Training(model, options, frozen).run();
  if (is_leader) model.save(options.output);
}

}  // namespace rillet::cli
