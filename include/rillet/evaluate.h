// Scoring a model on examples, and predicting for them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rillet/examples.h"
#include "rillet/inputs.h"
#include "rillet/model.h"

namespace rillet {

/// The values of `Task::loss`.
RILLET_API std::vector<std::string> loss_names();

/// Means over examples.
struct Scores {
  double loss = 0;
  /// For classes, the share that is right.
  std::optional<double> accuracy = {};
  /// For values.
  std::optional<double> mean_absolute_error = {};
};

/// One example, for people to look at.
struct ScoredExample {
  /// Such as "reviews.csv, line 17".
  std::string source;
  /// The start of its text or numbers, or its picture as a small PNG file.
  std::string text;
  std::string picture;
  std::string label;
  std::string prediction;
  double loss = 0;
};

struct Evaluation {
  /// With all that was worked out.
  Task task;
  int64_t examples = 0;
  Scores scores = {};
  /// How often each true class, the first number, was taken for each class.
  std::map<std::pair<int64_t, int64_t>, int64_t> confusion = {};
  /// Up to 24, from the greatest loss down.
  std::vector<ScoredExample> worst = {};
};

struct EvaluateOptions {
  Task task = {};
  /// By default 32, or the size that the signature has.
  std::optional<int64_t> batch = {};
  Notes notes = {};
};

/// It changes no variable. Several ranks share the work, and all get the result.
RILLET_API Evaluation evaluate(const Model& model, const Examples& examples,
                               const EvaluateOptions& options = {});

/// The examples as the signature takes them, in order. If it fixes the size of a batch, a last
/// smaller one is left out.
RILLET_API Dataset input_batches(const Model& model, const Examples& examples,
                                 const EvaluateOptions& options = {});

struct Classified {
  Tensor names;
  Tensor probabilities;
};
/// The likeliest of the task's classes, for each example of its output.
RILLET_API Classified classify(const Task& task, const Tensor& output);

/// The signature's outputs, a batch at a time and in order. A classifier whose classes have names
/// also gives the strings "prediction" and their "probability".
RILLET_API Dataset predict(const Model& model, const Examples& examples,
                           const EvaluateOptions& options = {});

/// Writes a CSV file with a row for each example: its own columns or its file, and then what
/// `predict` gives. Text that a spreadsheet would take for a formula gets a `'` in front.
RILLET_API void save_predictions(const std::string& path, const Model& model,
                                 const Examples& examples, const EvaluateOptions& options = {});

}  // namespace rillet
