// Shows how a long loop is getting on.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "rillet/export.h"

namespace rillet {

/// A named number, such as a step's loss.
struct Metric {
  std::string name;
  double value = 0;
};

struct ProgressOptions {
  std::string label = {};
  /// By default, standard error.
  std::ostream* stream = nullptr;
};

/// On a terminal, a bar that is redrawn in place. Elsewhere, a plain line for each quarter.
///
///     epoch 1/3 [==========>         ]  250/468  loss 0.5123  212/s  1.0 s left
class RILLET_API ProgressBar {
 public:
  explicit ProgressBar(int64_t steps, ProgressOptions options = {});
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Counts one step. Each metric is shown as the mean of its values so far.
  void advance(const std::vector<Metric>& metrics = {});

 private:
  class Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace rillet
