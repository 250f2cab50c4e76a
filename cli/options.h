// What the command line says, for the commands to act on.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "rillet/drawing.h"
#include "rillet/fit.h"
#include "rillet/model.h"
#include "rillet/quantize.h"

namespace rillet::cli {

/// The command line itself is wrong, whatever the model.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The user asked the program to stop.
struct Interrupted : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Options {
  std::string model;
  LoadOptions load;
  std::string signature;
  std::vector<std::string> plugins;
  std::optional<double> timeout;

  std::string inputs_archive;
  std::vector<std::string> inputs;  ///< Each is NAME=SOURCE.
  bool zeros_without_inputs = false;
  std::vector<std::string> before;
  std::vector<std::string> fetches;
  std::vector<std::string> wrt;
  std::string output;

  bool shard = false;

  std::vector<std::string> data;
  std::vector<std::string> validation;
  Task task;
  FitOptions fitting;
  LoraOptions lora = {.rank = 0};

  double seconds = 2;
  bool json = false;
  bool profile = false;
  size_t top = 30;
  std::string trace;

  QuantizeOptions quantizing;
  int64_t most_examples = 256;

  DrawOptions drawing;
  bool plan = false;

  bool checks_devices = false;
};

/// What the flags say of it.
Task task_of(const Options& options);
/// The flag's, or else the one that was saved with the model, or else from 0 to 1.
inline PixelRange pixel_range_for(const Model& model, const Options& options) {
  return options.task.pixel_range.value_or(model.task().pixel_range.value_or(PixelRange(0, 1)));
}
/// Tells the user of a choice, on standard error.
void print_note(const std::string& note);

void run(const Options& options);
void train(const Options& options);
void evaluate(const Options& options);
void bench(const Options& options);
void inspect(const Options& options);
void graph(const Options& options);
void freeze(const Options& options);
void quantize(const Options& options);
void devices(const Options& options);

}  // namespace rillet::cli
