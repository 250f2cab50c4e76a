// A 3x3 filter in the form that Winograd's method multiplies with. A filter has a *kernel* of nine
// taps for each pair of an input and an output channel.
#pragma once

#include <optional>
#include <span>

#include "backends/cpu/vector/winograd.h"
#include "ir/builder.h"

namespace rillet::cpu {

/// The layout of a transformed filter: the packed matrix of each point, and then a list of the
/// uneven kernels, which the points leave out.
class FilterPoints {
 public:
  struct Channels {
    int32_t in;
    int32_t out;
  };

  FilterPoints(WinogradTile tile, int64_t in_channels, int64_t out_channels);

  /// Adds the instruction that makes it.
  ir::Value transform(ir::Value filter) const;

  int64_t width() const { return width_; }
  int64_t panel_bytes() const;
  int64_t bytes() const;
  /// The bytes to the panel that starts with this output channel.
  int64_t offset_of(int64_t point, int64_t out_channel) const;
  /// Empty if there are so many that the whole convolution had better be direct.
  std::optional<std::span<const Channels>> uneven_kernels(const std::byte* data) const;

 private:
  class Transform;

  int64_t list_offset() const { return offset_of(point_count(tile_), 0); }
  int64_t most_uneven() const;

  WinogradTile tile_;
  int64_t in_channels_;
  int64_t out_channels_;
  int64_t width_;
  int64_t panels_;
  int64_t point_stride_;
};

}  // namespace rillet::cpu
