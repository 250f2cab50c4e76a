// Making a model ready for its examples, and putting it together again after training.
#include "rillet/fit.h"

#include <algorithm>

#include "core/names.h"
#include "core/system.h"
#include "models/keras/keras_model.h"
#include "rillet/distributed.h"
#include "rillet/files.h"
#include "rillet/graph.h"
#include "rillet/training_checkpoint.h"
#include "runtime/call_sites.h"
#include "train/variables.h"
#include "tuning/inputs.h"
#include "tuning/training.h"

namespace rillet {
namespace tuning {
namespace {

void check_options(const FitOptions& options) {
  for (const auto& [name, count] : {std::pair{"epochs", options.epochs},
                                    {"accumulate", options.accumulate},
                                    {"shuffle", options.shuffle.value_or(1)},
                                    {"patience", options.patience.value_or(1)},
                                    {"checkpoint_every", options.checkpoint_every}})
    require(count > 0, "{} must be positive, got {}", name, count);
  for (const auto& [name, number] : {std::pair{"learning_rate", options.learning_rate},
                                     {"base_rate", options.base_rate},
                                     {"warmup", options.warmup}})
    require(number >= 0 && number < 1e15, "{} cannot be {}", name, number);
  require(!options.validation || options.validation_split == 0,
          "give validation examples or a share to hold out, but not both");
  require(!options.patience || options.validation || options.validation_split != 0,
          "stopping early needs --validation or --validation-split");
  require(!options.resume || !options.output.empty(),
          "resuming needs the output, which has the checkpoint");
  require(options.training_signature.empty() || (!options.new_head && !options.lora),
          "a new head and adapters go into one signature, so there can be no other for training");
  if (options.output.empty() || options.resume || distributed::rank() != 0) return;
  if (Checkpoint::exists(checkpoint_prefix(options.output))) {
    fail(ErrorCode::already_exists,
         "{} holds an earlier run. Go on with it with --resume, choose another --output, or remove "
         "{} to start afresh",
         options.output, run_folder(options.output));
  }
}

/// Keeps variables from being trained while it lives.
class Freezer {
 public:
  Freezer() = default;
  Freezer(const Freezer&) = delete;
  Freezer& operator=(const Freezer&) = delete;
  ~Freezer() {
    for (const Variable& variable : were_trainable_) variable.set_trainable(true);
  }

  void freeze(const Variable& variable) {
    if (variable.trainable()) were_trainable_.push_back(variable);
    variable.set_trainable(false);
  }

 private:
  std::vector<Variable> were_trainable_;
};

class Fitting {
 public:
  Fitting(const Model& given, const Examples& examples, const FitOptions& options)
      : options_(options),
        notes_(is_leader_ ? options.notes : Notes()),
        saved_(given.task()),
        keras_(formats::loaded_of(given).keras),
        model_(with_signature(given, options.task.output)),
        training_(examples),
        validation_(options.validation) {
    if (options.new_head)
      saved_ = {
          saved_.signature,  saved_.output,     {}, {}, {}, saved_.columns, saved_.pixel_range,
          saved_.image_size, saved_.sample_rate};
    task_ = with_saved(options.task, saved_, examples);
    // The classes are those of all the examples, whichever are held out.
    labels_ = Labels(examples, task_.label).survey();
    if (options.validation_split != 0)
      std::tie(training_, validation_) = examples.split(options.validation_split, options.seed);
    if (model_.variables().empty()) {
      model_ = model_.constants_to_variables();
      note(notes_, "the model has no variables, so its constants become some");
    }
    if (options.new_head) add_head();
    if (options.lora) add_adapters(*options.lora);
  }

  FitResult run() {
    const Model& trained = lora_ ? lora_->model() : model_;
    const Problem problem(
        trained, training_, task_,
        options_.new_head && saved_.columns.size() != 1 ? Columns() : saved_.columns, labels_,
        notes_);
    const Task& task = problem.task();
    std::optional<Problem> validation;
    if (validation_) {
      Task same = task;
      same.columns.clear();
      validation.emplace(trained, *validation_, same, task.columns,
                         Labels(*validation_, task.label).survey(), Notes());
    }
    const Task kept = is_worth_saving(task) ? task : saved_;
    if (saves_)
      (lora_ && !lora_->merges_whole() ? trained : model_)
          .with_task(kept)
          .check_savable(options_.output);

    // The steps have as many examples as by default, even if the signature takes only one at a
    // time.
    if (const auto fixed = problem.feeder().fixed_batch();
        fixed && !options_.batch && options_.accumulate == 1)
      options_.accumulate = std::max<int64_t>(kUsualBatch / *fixed, 1);
    FitResult result = train_with_some_frozen(problem, validation ? &*validation : nullptr);
    result.model = (lora_ ? lora_->merge() : model_).with_task(kept);
    if (saves_) result.model.save(options_.output);
    if (!options_.output.empty()) write_report(result, task);
    return result;
  }

 private:
  void add_head() {
    const HeadPlan plan = plan_head(labels_, task_);
    NewHead added =
        with_new_head(model_, plan.units,
                      {plan.activation, options_.head_features, task_.signature, task_.output});
    model_ = added.model;
    head_ = std::move(added.variables);
    task_.output.clear();
    note(notes_, "a new head of {} {} {} goes {}", plan.units, plan.activation,
         plan.units == 1 ? "unit" : "units", added.place);
    if (!task_.classes.empty())
      note(notes_, "the classes are: {}", join(task_.classes, kNamesInMessage));
    if (options_.task.loss.empty())
      note(notes_, "the loss is {}, as the labels suggest (--loss)", task_.loss);
  }

  void add_adapters(LoraOptions wanted) {
    wanted.signature = task_.signature;
    wanted.except.insert(wanted.except.end(), head_.begin(), head_.end());
    for (const Variable& variable : matching(model_, options_.freeze))
      wanted.except.push_back(variable);
    const Lora& lora = lora_.emplace(model_, wanted);
    for (Variable& variable : head_) variable = lora.model().variable(variable.name());
    note(notes_, "{} weights get adapters of rank {}{}", lora.variables().size() / 2, wanted.rank,
         lora.merges_whole() ? ""
                             : ". Those of narrow or tied weights stay apart in the saved model");
  }

  std::vector<Variable> matching(const Model& model,
                                 const std::vector<std::string>& patterns) const {
    std::vector<Variable> found;
    for (const std::string& pattern : patterns) {
      const size_t earlier = found.size();
      std::vector<std::string> names;
      for (const Variable& variable : model.variables()) {
        names.push_back(variable.name());
        if (system::matches_glob(pattern, variable.name()) && !contains(head_, variable))
          found.push_back(variable);
      }
      if (found.size() == earlier)
        fail(ErrorCode::not_found, "'{}' matches none of the variables: {}", pattern, join(names));
    }
    return found;
  }

  FitResult train_with_some_frozen(const Problem& problem, const Problem* validation) const {
    const Model& model = problem.model();
    Trainees trainees = {
        .frozen = lora_ ? std::vector<Variable>() : matching(model, options_.freeze),
        .statistics = {},
        .head = lora_ ? std::vector<Variable>() : head_};
    Freezer freezer;
    for (const Variable& variable : trainees.frozen) freezer.freeze(variable);
    for (const Variable& variable : model.variables()) {
      // Averages that a few steps had moved halfway would fit neither the old data nor the new.
      if ((options_.new_head || lora_) && !options_.move_statistics && !variable.trainable() &&
          is_floating(variable.dtype()))
        trainees.statistics.push_back(variable);
      if (lora_ && !contains(head_, variable) && !contains(lora_->variables(), variable))
        freezer.freeze(variable);
    }
    require(!model.trainable_variables().empty(), "the model has no variable that can be trained");
    if (keras_ && options_.regularizers && !options_.inference_mode && !lora_) {
      trainees.constraints = keras_->constraints();
      for (const Variable& variable : head_) trainees.constraints.erase(variable.name());
    }
    return train(problem, validation, trainees, options_);
  }

  /// Arrays that were made for the model leave nothing to remember.
  bool is_worth_saving(const Task& task) const {
    return options_.new_head || task != Task{task.signature, task.output, "label", task.loss};
  }

  void write_report(const FitResult& result, const Task& task) const {
    constexpr double kMostShown = 500;
    const double share = kMostShown / static_cast<double>(training_.size());
    Task same = task;
    same.columns.clear();
    const Evaluation evaluation =
        result.validation ? *result.validation
                          : evaluate(result.model.with_task(task),
                                     share < 1 ? training_.split(share).second : training_,
                                     {same, options_.batch});
    if (!is_leader_) return;
    const std::string path = run_folder(options_.output) + "/report.html";
    write_file(path, report_page(formats::base_name(options_.output), evaluation,
                                 result.validation ? "validation examples" : "training examples",
                                 result.history, result.kept_epoch));
    note(notes_, "saved {}, and the page {}", options_.output, path);
  }

  FitOptions options_;
  bool is_leader_ = distributed::rank() == 0;
  bool saves_ = is_leader_ && !options_.output.empty();
  Notes notes_;
  Task saved_;
  Task task_;
  /// Null unless the given model is from a Keras file.
  std::shared_ptr<const keras::Source> keras_;
  /// With its new head, and without adapters.
  Model model_;
  Examples training_;
  std::optional<Examples> validation_;
  LabelSurvey labels_;
  std::vector<Variable> head_;
  std::optional<Lora> lora_;
};

}  // namespace
}  // namespace tuning

FitResult fit(const Model& model, const Examples& examples, const FitOptions& options) {
  tuning::check_options(options);
  const EagerScope eager;
  const WithoutCallSites unattributed;
  return tuning::Fitting(model, examples, options).run();
}

std::string run_folder(const std::string& output) {
  // A SavedModel's folder may have a Keras file's name, with a run in it that must not be
  // overlooked.
  const std::string inside = output + "/training";
  return keras::is_keras_path(output) && !Checkpoint::exists(inside + "/checkpoint")
             ? output + ".training"
             : inside;
}

}  // namespace rillet
