// The operands of dots and convolutions, seen as batches of matrices wherever they lie.
#pragma once

#include "compiler/view.h"
#include "ir/builder.h"

namespace rillet::cpu {

/// Element (b, line, k) is at the sum of `offset` and the three maps in `base`.
/// The lines are the rows of a left operand and the columns of a right one.
struct Matrices {
  ir::Value base;
  int64_t offset = 0;
  compiler::IndexMap batch;
  compiler::IndexMap lines;
  compiler::IndexMap depth;

  /// Whether they hold each element of `base` once.
  bool cover_base() const;
};

/// The last two axes of x, of which the depth is the last or the one before.
Matrices matrices_of(ir::Value x, bool depth_is_last);
/// x[..., groups * n] as one matrix for each group, whose lines are its n channels.
Matrices groups_of(ir::Value x, int64_t groups);
/// A convolution's input with its padding, which is all of it that is ever copied.
ir::Value padded(ir::Value x, const ir::Window& window, ir::Term filler);
/// The windows of such an input as one matrix for each group: a line for each output pixel, and
/// along the depth the taps and their channels.
Matrices windows_of(ir::Value x, const ir::Convolution& geometry, const Shape& output);

bool is_depthwise(ir::Value x, const ir::Convolution& geometry);
/// Repeats each channel, so that a depthwise convolution has one input for each output.
ir::Value with_channels(ir::Value x, int64_t channels);

}  // namespace rillet::cpu
