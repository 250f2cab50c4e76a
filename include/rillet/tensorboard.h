// Event files, which TensorBoard shows.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "rillet/graph.h"

namespace rillet {

/// Appends to one event file. Each call reaches the file before it returns. Copies share the file,
/// and many threads may write at once.
///
///     const EventWriter log("logs/run1");  // tensorboard --logdir logs
///     log.scalar("loss", loss.item<float>(), step);
class RILLET_API EventWriter {
 public:
  /// Starts a new file in `folder`, which is made if need be.
  explicit EventWriter(const std::string& folder);

  void scalar(std::string_view tag, double value, int64_t step) const;
  /// Counts the values, which must be real and finite, in 30 buckets of equal width.
  void histogram(std::string_view tag, const Tensor& values, int64_t step) const;
  /// `pixels` is [height, width, channels], as `encode_png` takes it.
  void image(std::string_view tag, const Tensor& pixels, int64_t step) const;
  /// The nodes and functions, without large constants.
  void graph(const Graph& graph) const;

  const std::string& path() const;

 private:
  struct Impl;

  std::shared_ptr<Impl> impl_;
};

}  // namespace rillet
