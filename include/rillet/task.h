#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace rillet {

/// The floating values of black and of white.
using PixelRange = std::pair<double, double>;

/// How examples reach a model, and what its output means. What is left empty comes from the task
/// that was saved with the model, or else is worked out from the model and the data.
struct Task {
  /// The signature's key, and that of the output which is scored.
  std::string signature = {};
  std::string output = {};
  /// The column, feature or array that holds the targets. By default "label".
  std::string label = {};
  /// One of `loss_names`.
  std::string loss = {};
  /// The name of each class, in the order of the output.
  std::vector<std::string> classes = {};
  /// For an input's key, the columns that make it.
  std::map<std::string, std::vector<std::string>> columns = {};
  std::optional<PixelRange> pixel_range = {};
  /// The height and the width of pictures, where the model takes any.
  std::optional<std::pair<int64_t, int64_t>> image_size = {};
  /// That of every sound, in hertz.
  std::optional<int64_t> sample_rate = {};

  bool operator==(const Task&) const = default;
};

}  // namespace rillet
