// What the command line says, for the commands to act on.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "rillet/model.h"

namespace rillet::cli {

/// The command line itself is wrong, whatever the model.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The floating values of black and of white.
using PixelRange = std::pair<double, double>;

struct Options {
  std::string model;
  LoadOptions load;
  std::string signature;
  std::vector<std::string> plugins;

  std::string inputs_archive;
  std::vector<std::string> inputs;  ///< Each is NAME=SOURCE.
  std::vector<std::string> before;
  std::vector<std::string> fetches;
  std::vector<std::string> wrt;
  std::string output;
  PixelRange pixel_range = {0, 1};

  double seconds = 2;
  bool json = false;
};

void run(const Options& options);
void bench(const Options& options);
void inspect(const Options& options);

}  // namespace rillet::cli
