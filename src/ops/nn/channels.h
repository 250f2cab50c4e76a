// What the ops on batches of feature maps share: the two places of the channel axis.
#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

/// Whether a `data_format` puts the channels right after the batch, as NCHW does, or last.
bool is_channels_first(const std::string& data_format);
/// The same for an op's attribute. An op that has none takes its channels last.
bool is_channels_first(const OpContext& op);
/// 1 or -1.
inline int channel_axis(const OpContext& op) { return is_channels_first(op) ? 1 : -1; }

/// Input `index` in the layout of the primitives, and an output back in the op's own.
ir::Value channels_last_input(Lowering& op, int index);
void set_channels_last_output(Lowering& op, ir::Value value);

/// A vector with one element for each channel, shaped so that it broadcasts against `x`.
ir::Value along_channels(ir::Value vector, ir::Value x, int axis);
/// The vector of each channel's sum.
ir::Value sum_per_channel(ir::Value x, int axis);

// The same two for gradient rules, where the rank may be unknown.
Tensor broadcast_along_channels(const Tensor& vector, const Tensor& x, const Attr& data_format);
Tensor sum_per_channel(const Tensor& x, const Attr& data_format);

}  // namespace rillet::ops
