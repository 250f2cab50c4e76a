// A model, a task and examples that fit together.
#pragma once

#include "graph/resources.h"
#include "models/mutable_tables.h"
#include "rillet/evaluate.h"
#include "tuning/feeder.h"
#include "tuning/losses.h"

namespace rillet::tuning {

/// In an example or a batch, beside the inputs.
inline constexpr const char* kLabelKey = "(label)";

inline constexpr int64_t kUsualBatch = 32;

/// `given`, with what it leaves open taken from `saved`, but for the columns.
Task with_saved(Task given, const Task& saved, const Examples& examples);

/// Examples as a signature's inputs.
class Inputs {
 public:
  /// `task` is from `with_saved`.
  Inputs(Model model, Examples examples, Task task, const Columns& saved, const Notes& notes);

  const Model& model() const { return model_; }
  const Examples& examples() const { return examples_; }
  const Task& task() const { return task_; }
  const Feeder& feeder() const { return feeder_; }

  /// `wanted`, or by default what suits the signature.
  int64_t batch_size(std::optional<int64_t> wanted) const;
  /// The elements are single examples. They must not outlive this.
  Dataset dataset(int64_t shuffle_buffer = 1, int64_t seed = 0) const;
  Dataset batched(const Dataset& single, int64_t size, bool drop_remainder = false) const;
  /// Gives `compute` for a batch, which it fills up if the signature takes no fewer rows.
  NamedTensors on_batch(const NamedTensors& batch,
                        const std::function<NamedTensors(const NamedTensors&)>& compute) const;

 protected:
  /// Null while there are no labels.
  std::function<Array(const ExampleFile&, const Fields&)> label_of_;
  Model model_;
  Examples examples_;
  Task task_;
  Feeder feeder_;
};

/// The same with their labels.
class Problem : public Inputs {
 public:
  /// Chooses the output, the loss and the classes where the task leaves them open.
  Problem(const Model& model, const Examples& examples, const Task& task, const Columns& saved,
          LabelSurvey labels, const Notes& notes);

  const Loss& loss() const { return loss_named(task_.loss); }
  const LabelSurvey& labels() const { return labels_; }
  /// Of the output's last axis.
  int64_t width() const { return width_; }
  /// Whether each example is of one class.
  bool classifies() const;
  std::string class_name(int64_t number) const;

  /// A traced function of a batch's tensors and `more`, which is traced once for all lengths of
  /// sequences.
  using BatchFunction = std::function<std::vector<Tensor>(const NamedTensors& batch,
                                                          const std::vector<Tensor>& more)>;
  BatchFunction compiled(BatchFunction body) const;

 private:
  OutputFacts examine_output() const;

  LabelSurvey labels_;
  int64_t width_ = 1;
};

/// Undoes what a signature does to variables and tables while this lives.
class StateKeeper {
 public:
  StateKeeper(const Model& model, const std::string& signature);
  StateKeeper(const StateKeeper&) = delete;
  StateKeeper& operator=(const StateKeeper&) = delete;
  ~StateKeeper();

 private:
  std::vector<std::pair<std::shared_ptr<VariableState>, Array>> values_;
  std::map<std::shared_ptr<ops::LookupTable>, std::pair<Array, Array>> tables_;
};

}  // namespace rillet::tuning
