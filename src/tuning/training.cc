#include "tuning/training.h"

#include <fmt/format.h>

#include <set>

#include "graph/handles.h"
#include "rillet/rillet.h"
#include "tuning/augmentation.h"
#include "tuning/inputs.h"
#include "tuning/record.h"

namespace rillet::tuning {
namespace {

int64_t count_groups(int64_t size, int64_t group) { return (size + group - 1) / group; }

/// All examples, or as many as fit in 256 MB with their bookkeeping.
int64_t default_shuffle_buffer(const Examples& examples) {
  constexpr int64_t kBytesForEachArray = 512;
  if (examples.impl().seeks()) return examples.size();
  int64_t bytes = 0;
  for (const auto& [key, value] :
       examples.impl()
           .stream()()
           .value()
           .row.fields()) {  // NOLINT(bugprone-unchecked-optional-access)
    bytes += kBytesForEachArray + static_cast<int64_t>(value.bytes());
    if (value.dtype() != DType::string) continue;
    for (const std::string& text : value.data<std::string>()) bytes += std::ssize(text);
  }
  return (int64_t{256} << 20) / bytes + 1;
}

template <class Names>
std::string sorted_or_none(const Names& names) {
  return names.empty() ? "none"
                       : fmt::format("{}", fmt::join(std::set(names.begin(), names.end()), " "));
}

class Training {
 public:
  Training(const Problem& problem, const Problem* validation, const Trainees& trainees,
           const FitOptions& options)
      : problem_(problem),
        options_(options),
        notes_(is_leader_ ? options.notes : Notes()),
        batch_(problem.batch_size(options.batch)),
        // A signature with a fixed batch cannot take the last few examples of an epoch.
        size_(problem.examples().size() / problem.feeder().fixed_batch().value_or(1) *
              problem.feeder().fixed_batch().value_or(1)),
        step_size_(checked_multiply(batch_, options.accumulate)),
        shuffle_(std::min(problem.examples().size(),
                          options.shuffle.value_or(default_shuffle_buffer(problem.examples())))),
        stepper_(problem, options, trainees,
                 checked_multiply(count_groups(size_, step_size_), options.epochs)),
        batches_(augmented(problem.batched(problem.dataset(shuffle_, options.seed), batch_,
                                           size_ < problem.examples().size()),
                           problem.feeder(), options.augment)
                     .prefetch(2)),
        record_(problem.loss(), options.patience ? stepper_.changing() : std::vector<Variable>()) {
    require(size_ > 0, "the signature takes batches of {}, but there are only {} examples", batch_,
            problem.examples().size());
    if (validation != nullptr) {
      evaluator_.emplace(*validation, batch_);
      digest(
          validation->dataset());  // A bad example is better found before an epoch than after it.
    }
    // Only rank 0 writes and compares the settings.
    if (!options.output.empty()) {
      checkpoint_.emplace(checkpoint_prefix(options.output), problem.model(), stepper_.optimizer(),
                          is_leader_ ? settings() : TrainingCheckpoint::Settings());
    }
    if (!options.log.empty() && is_leader_)
      log_.emplace(options.log).graph(problem.model().graph());
  }

  FitResult run() {
    distributed::broadcast(problem_.model().variables());
    constexpr uint64_t kSeedsOfRank = uint64_t{1} << 40U;
    set_random_seed(static_cast<int64_t>(options_.seed + distributed::rank() * kSeedsOfRank));
    DatasetReader reader(batches_, start());
    std::optional<Evaluation> validation;
    while (reader.position().epoch < options_.epochs && !has_stalled(reader.position().epoch)) {
      const DatasetPosition last = run_epoch(reader);
      if (evaluator_) validation = validate(last);
      const Epoch& epoch = record_.end_epoch(
          reader.position().epoch, validation ? std::optional(validation->scores) : std::nullopt);
      save(reader.position());
      report(epoch);
    }
    const int64_t last = reader.position().epoch;
    const int64_t kept = record_.best_epoch() > 0 ? record_.best_epoch() : last;
    if (kept != last) {
      note(notes_, "keeping the weights of epoch {}, which had the lowest validation loss", kept);
      record_.go_back_to_best();
    }
    if (evaluator_ && (kept != last || !validation)) validation = evaluator_->run();
    return {problem_.model(), record_.history(), kept, validation};
  }

 private:
  /// All that decides the result, but for the number of epochs.
  TrainingCheckpoint::Settings settings() const {
    const Model& model = problem_.model();
    const Task& task = problem_.task();
    std::vector<std::string> weights = {options_.balance_classes ? "balanced" : "1"};
    for (const auto& [name, weight] : options_.class_weights)
      weights.push_back(fmt::format("{}={}", name, weight));
    const bool counts_epochs =
        options_.decay != "none" || (options_.warmup > 0 && options_.warmup < 1);
    TrainingCheckpoint::Settings settings = {
        {"the model's graph", digest(model)},
        {"the data set (--data)", digest(problem_.dataset())},
        {"the batch size (--batch)", std::to_string(batch_)},
        {"the batches in a step (--accumulate)", std::to_string(options_.accumulate)},
        {"the shuffle's buffer (--shuffle)", std::to_string(shuffle_)},
        {"the seed (--seed)", std::to_string(options_.seed)},
        {"the augmentation (--augment)", fmt::format("[{}]", fmt::join(options_.augment, " "))},
        {"the class weights (--class-weights)", sorted_or_none(weights)},
        {"the optimiser (--optimizer)", options_.optimizer},
        {"the learning rate (--learning-rate)", fmt::format("{}", options_.learning_rate)},
        {"the share of it under a new head (--base-rate)", fmt::format("{}", options_.base_rate)},
        {"its schedule (--warmup, --decay, and then --epochs)",
         fmt::format("{} {}{}", options_.warmup, options_.decay,
                     counts_epochs ? fmt::format(" over {} epochs", options_.epochs) : "")},
        {"the momentum (--momentum)", fmt::format("{}", options_.momentum)},
        {"the clipping (--clip-norm)",
         options_.clip_norm ? fmt::format("{}", *options_.clip_norm) : "none"},
        {"the loss (--loss)", task.loss},
        {"the output (--signature, --fetch)",
         fmt::format("{} ({})", task.output,
                     model.signature(task.signature).outputs.at(task.output).tensor)},
        {"the frozen variables (--freeze)", sorted_or_none(options_.freeze)},
        {"the way of a step (--inference-mode, --training-signature)", stepper_.describe()},
        {"the use of regularisers (--no-regularizers)", options_.regularizers ? "yes" : "no"},
        {"the batch statistics (--move-statistics)",
         options_.move_statistics ? "moving" : "as by default"},
    };
    if (!options_.in_place) settings["the model's initial weights"] = digest(model.variables());
    return settings;
  }

  DatasetPosition start() {
    const auto position = options_.resume && checkpoint_ ? checkpoint_->restore() : std::nullopt;
    if (position && checkpoint_) {
      saved_step_ = stepper_.step();
      record_.restore(checkpoint_->extras());
      note(notes_, "resuming after step {}", stepper_.step());
    } else if (options_.resume) {
      note(notes_, "there is no checkpoint, so training starts afresh");
    }
    note(notes_, "training {} of {} variables through {}",
         problem_.model().trainable_variables().size(), problem_.model().variables().size(),
         stepper_.describe());
    return position.value_or(DatasetPosition{});
  }

  bool has_stalled(int64_t epochs) const {
    return options_.patience && record_.best_epoch() > 0 &&
           epochs - record_.best_epoch() >= *options_.patience;
  }

  /// Gives the position after its last step.
  DatasetPosition run_epoch(DatasetReader& reader) {
    DatasetPosition position = reader.position();
    std::optional<ProgressBar> progress;
    if (is_leader_ && options_.show_progress) {
      progress.emplace(
          std::max<int64_t>(count_groups(size_, batch_) - position.index, 0),
          ProgressOptions{fmt::format("epoch {}/{}", position.epoch + 1, options_.epochs)});
    }
    bool stops = false;
    for (const NamedTensors& batch : reader) {
      position = reader.position();
      const int64_t step_start = (position.index - 1) / options_.accumulate * step_size_;
      const int64_t rows = batch.at(kLabelKey).shape()[0];
      const Stepper::Outcome outcome =
          stepper_.learn(batch, static_cast<double>(rows) /
                                    static_cast<double>(std::min(step_size_, size_ - step_start)));
      const bool ends_step =
          position.index % options_.accumulate == 0 || position.index * batch_ >= size_;
      if (ends_step) stepper_.finish_step();
      require_finite(outcome.loss, stepper_.step() + (ends_step ? 0 : 1));
      record_.add_batch(outcome.loss, outcome.metric, rows);
      if (progress) progress->advance({{"loss", outcome.loss}, {metric_name(), outcome.metric}});
      stops = stops || outcome.stops;
      if (ends_step) end_step(outcome, position, stops);
    }
    return position;
  }

  void end_step(const Stepper::Outcome& outcome, const DatasetPosition& position, bool stops) {
    if (log_) log_->scalar("loss", outcome.loss, stepper_.step());
    if (log_) log_->scalar(metric_name(), outcome.metric, stepper_.step());
    if (stops) stop(position);
    if (stepper_.step() % options_.checkpoint_every == 0) save(position);
  }

  void require_finite(double loss, int64_t step) const {
    if (std::isfinite(loss)) return;
    fail(ErrorCode::failed_precondition, "the loss is {} at step {}; {}",
         std::isnan(loss) ? "NaN" : "infinite", step,
         saved_step_ ? fmt::format("the checkpoint of step {} is kept", *saved_step_)
                     : "this run has saved no checkpoint");
  }

  Evaluation validate(const DatasetPosition& position) {
    try {
      return evaluator_.value().run([&] {  // NOLINT(bugprone-unchecked-optional-access)
        if (any_rank_stops(options_)) throw Error(ErrorCode::cancelled, "stopped");
      });
    } catch (const Error& error) {
      if (error.code() == ErrorCode::cancelled) stop(position);
      throw;
    }
  }

  void save(const DatasetPosition& position) {
    if (!checkpoint_) return;
    try {
      checkpoint_->save(position, record_.to_tensors());
    } catch (const Error& error) {
      fail(error.code(), "at step {}: {}", stepper_.step(), error.what());
    }
    saved_step_ = stepper_.step();
  }

  [[noreturn]] void stop(const DatasetPosition& position) {
    save(position);
    if (!checkpoint_) fail(ErrorCode::cancelled, "stopped after step {}", stepper_.step());
    fail(ErrorCode::cancelled, "stopped with a checkpoint of step {}: go on with --resume",
         stepper_.step());
  }

  const char* metric_name() const {
    return problem_.loss().target == Loss::Target::values ? "error" : "accuracy";
  }

  void report(const Epoch& epoch) const {
    if (options_.on_epoch) options_.on_epoch(epoch);
    if (!log_) return;
    for (const Variable& variable : problem_.model().trainable_variables()) {
      if (is_floating(variable.dtype()))
        log_->histogram(variable.name(), variable.read(), stepper_.step());
    }
    if (!epoch.validation) return;
    log_->scalar("validation_loss", epoch.validation->loss, stepper_.step());
    log_->scalar(fmt::format("validation_{}", metric_name()), metric_of(*epoch.validation),
                 stepper_.step());
  }

  const Problem& problem_;
  const FitOptions& options_;
  bool is_leader_ = distributed::rank() == 0;
  Notes notes_;
  int64_t batch_;
  /// The examples of an epoch, and of a step.
  int64_t size_;
  int64_t step_size_;
  int64_t shuffle_;
  Stepper stepper_;
  Dataset batches_;
  Record record_;
  std::optional<Evaluator> evaluator_;
  std::optional<TrainingCheckpoint> checkpoint_;
  std::optional<int64_t> saved_step_;
  std::optional<EventWriter> log_;
};

}  // namespace

FitResult train(const Problem& problem, const Problem* validation, const Trainees& trainees,
                const FitOptions& options) {
  set_random_seed(
      std::nullopt);  // Or the ops that are traced would keep seeds from an earlier one.
  return Training(problem, validation, trainees, options).run();
}

}  // namespace rillet::tuning
