// Fine-tuning a model on examples, in one call.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rillet/adapting.h"
#include "rillet/evaluate.h"

namespace rillet {

struct Epoch {
  /// From 1.
  int64_t number = 0;
  /// Over the epoch's steps, while the weights changed.
  Scores training = {};
  std::optional<Scores> validation = {};
};

struct FitOptions {
  Task task = {};

  // What is trained.

  /// Replaces the last layer by one that fits the labels. See `with_new_head`.
  bool new_head = false;
  std::string head_features = {};
  /// Trains adapters and the new head alone.
  std::optional<LoraOptions> lora = {};
  /// Patterns of the variables to leave alone, such as "conv*". A new head is never among them.
  std::vector<std::string> freeze = {};
  /// Keeps dropout off and batch statistics fixed. By default, steps use the training mode.
  bool inference_mode = false;
  /// Whether the training mode has the regularisers and constraints of a Keras model.
  bool regularizers = true;
  /// Another signature, with the same inputs and output, to take the steps through.
  std::string training_signature = {};
  /// Lets batch statistics move in spite of a new head or adapters.
  bool move_statistics = false;

  // The examples.

  /// Those before a resumption count.
  int64_t epochs = 1;
  /// On all ranks together. By default 32, or the size that the signature has.
  std::optional<int64_t> batch = {};
  /// How many batches make one step.
  int64_t accumulate = 1;
  /// The shuffle's buffer. 1 keeps the order. By default all examples, or 256 MB of those that can
  /// only be read in order.
  std::optional<int64_t> shuffle = {};
  int64_t seed = 0;
  /// Random changes to pictures: "flip", "rotate", "shift", "zoom", "brightness" and "contrast".
  std::vector<std::string> augment = {};
  /// Factors on the loss, by the class's name or number.
  std::map<std::string, double> class_weights = {};
  /// Weighs each class by the inverse of its frequency.
  bool balance_classes = false;

  // The steps.

  /// "adam", "adamw", "sgd", "rmsprop", "adagrad" or "adadelta".
  std::string optimizer = "adam";
  double learning_rate = 1e-3;
  /// The share of that for the weights under a new head.
  double base_rate = 0.1;
  /// The steps over which the rate rises, or below 1, their share of all.
  double warmup = 0;
  /// How it then falls to 0: "none", "linear" or "cosine".
  std::string decay = "none";
  /// For "sgd" and "rmsprop".
  double momentum = 0;
  /// The greatest norm of all gradients together.
  std::optional<double> clip_norm = {};
  /// Several ranks exchange gradients as bfloat16.
  bool exchange_bfloat16 = false;

  // Validation, after each epoch.

  std::optional<Examples> validation = {};
  /// The share of the examples to hold out instead.
  double validation_split = 0;
  /// Stops after this many epochs without a lower validation loss, and keeps the best weights.
  std::optional<int64_t> patience = {};

  // What is written. Among several ranks, the first does that.

  /// Where the tuned model is saved, with checkpoints and the page in `run_folder`. If it is empty,
  /// nothing is.
  std::string output = {};
  int64_t checkpoint_every = 1000;
  /// Goes on from the checkpoint, if there is one. Otherwise one is an error.
  bool resume = false;
  /// Whether the model was loaded from `output`, and so may have the run's own weights by now.
  bool in_place = false;
  /// A folder for TensorBoard's events.
  std::string log = {};

  // Watching it.

  Notes notes = {};
  /// Shows a `ProgressBar` on standard error.
  bool show_progress = false;
  std::function<void(const Epoch&)> on_epoch = {};
  /// Is asked after each batch. True brings a checkpoint, and then a `cancelled` error.
  std::function<bool()> should_stop = {};
};

struct FitResult {
  /// With its task, and with adapters merged.
  Model model;
  std::vector<Epoch> history = {};
  /// The one whose weights the model has.
  int64_t kept_epoch = 0;
  /// Of those weights, on the validation examples.
  std::optional<Evaluation> validation = {};
};

/// Trains `model`, whose variables may change. It sets the global random seed. Among several ranks,
/// each makes the same call.
///
///     fit(load("mobilenet.keras"), Examples("photos"), {.new_head = true, .output =
///     "flowers.keras"});
RILLET_API FitResult fit(const Model& model, const Examples& examples,
                         const FitOptions& options = {});

/// Where a run keeps "checkpoint" and "report.html": inside a SavedModel, or beside a Keras file.
RILLET_API std::string run_folder(const std::string& output);

/// One HTML page that needs no other file: the curves, the confusion matrix and the worst examples.
/// `examples` says which ones were evaluated.
RILLET_API std::string report_page(const std::string& title, const Evaluation& evaluation,
                                   const std::string& examples = "examples",
                                   const std::vector<Epoch>& history = {}, int64_t kept_epoch = 0);

}  // namespace rillet
