// What the command line says, for the commands to act on.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "rillet/drawing.h"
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

struct TrainingOptions {
  std::string data;
  std::string validation;
  std::string loss;
  int64_t epochs = 1;
  int64_t batch = 32;
  std::optional<int64_t> shuffle;
  int64_t seed = 0;

  std::string optimizer = "adam";
  double learning_rate = 1e-3;
  double momentum = 0;
  std::optional<double> clip_norm;
  std::vector<std::string> frozen;
  bool bfloat16 = false;
  bool inference_mode = false;
  std::string training_signature;

  bool resume = false;
  int64_t checkpoint_every = 1000;
  std::string log;
};

/// The floating values of black and of white.
using PixelRange = std::pair<double, double>;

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
  PixelRange pixel_range = {0, 1};

  bool shard = false;
  TrainingOptions training;

  double seconds = 2;
  bool json = false;
  bool profile = false;
  size_t top = 30;
  std::string trace;

  QuantizeOptions quantizing;
  std::string calibration_data;
  int64_t most_examples = 256;

  DrawOptions drawing;
  bool plan = false;
};

void run(const Options& options);
void train(const Options& options);
std::vector<std::string> loss_names();
void bench(const Options& options);
void inspect(const Options& options);
void graph(const Options& options);
void freeze(const Options& options);
void quantize(const Options& options);
void devices(const Options& options);

}  // namespace rillet::cli
