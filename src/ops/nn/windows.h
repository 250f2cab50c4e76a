// TensorFlow's description of a sliding window, for convolution, pooling and dilation.
#pragma once

#include "ops/nn/channels.h"

namespace rillet::ops {

/// The shape of a batch of feature maps, whatever its data format.
struct FeatureMaps {
  Shape batch;
  Shape spatial;
  int64_t channels = kUnknownDim;

  /// Splits a shape of known rank.
  static FeatureMaps of(const Shape& shape, bool channels_first, int batch_dims = 1);
  Shape to_shape(bool channels_first) const;
};

/// How a window moves over the spatial axes.
class Sliding {
 public:
  /// Reads `padding`, `explicit_paddings` and `data_format` from the op. `strides` and `dilations`
  /// are as the op spells them, with an entry for the batch and one for the channels.
  /// No dilations means 1 throughout.
  Sliding(const OpContext& op, int spatial_rank, const Ints& strides, const Ints& dilations = {});

  /// The window of these sizes over an input of these sizes.
  ir::Window window(const Shape& input, const Shape& sizes) const;
  /// How many positions it takes along each axis, as far as that is known.
  Shape output(const Shape& input, const Shape& sizes) const;

 private:
  ir::WindowDim along(int axis, int64_t input, int64_t size) const;

  bool same_;
  ir::Window steps_;  // All but the sizes, and the padding if `same_`.
};

/// The spatial entries of a list such as `strides`, which must be positive, and 1 for the batch
/// and the channels.
Ints spatial_entries(const OpContext& op, int spatial_rank, const Ints& list,
                     std::string_view name);

/// The attributes above and their like, as far as the node sets them, for its gradient ops.
Attrs window_attrs(const Backprop& op);

/// What a tap in the padding reads.
enum class Outside : uint8_t { nearest_edge, nothing };

/// Every tap of every window over x[batch, spatial..., channels], spelled out. This serves the ops
/// that need more than a window's reduction.
class WindowTaps {
 public:
  WindowTaps(ir::Value x, const ir::Window& window, Outside outside);

  /// int64[window, tap]: the row-major place among the spatial axes, or -1 for nothing.
  ir::Value places() const { return places_; }
  /// [batch, window, tap, channel]: what each tap reads, which is zero for nothing.
  ir::Value values() const;
  /// The transpose of `values`: adds each tap's term at its place, giving the shape of x.
  ir::Value add_up(ir::Value terms) const;

 private:
  ir::Value x_;
  int64_t pixels_;
  ir::Value places_;
};

}  // namespace rillet::ops
