#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "rillet/dataset.h"

namespace rillet {

/// Data for `fit`, `evaluate` and `predict`, in the files that people have. It is read as it is
/// needed, and is cheap to copy.
class RILLET_API Examples {
 public:
  struct Impl;

  /// A path is a CSV, JSON Lines, TFRecord or .npz file, a folder or a pattern of such files, or a
  /// folder of pictures or sounds with a subfolder for each class.
  explicit Examples(const std::vector<std::string>& paths);
  explicit Examples(const std::string& path) : Examples(std::vector{path}) {}
  /// Each element is one example, and every epoch must have equally many.
  explicit Examples(const Dataset& dataset);

  int64_t size() const;
  /// The rest, and then a `share` of them that is drawn at random.
  std::pair<Examples, Examples> split(double share, int64_t seed = 0) const;

  const Impl& impl() const { return *impl_; }

 private:
  Examples() = default;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace rillet
