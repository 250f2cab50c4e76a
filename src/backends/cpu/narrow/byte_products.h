// Dots and convolutions of int8 and uint8, whose sums are exact.
#pragma once

#include "backends/cpu/narrow/scaling.h"

namespace rillet::cpu {

// Each is undefined unless its pattern is there.

/// For a dot or a convolution whose operands are both bytes that were widened.
ir::Value byte_product(ir::Builder& builder, const ir::Instruction& instruction, int threads);
/// For the bytes that are made by rescaling such a product, perhaps with a bias.
ir::Value rescaled_byte_product(const Rescaling::Match& match, const Type& type);
ir::Value scaled_byte_product(const Scaling::Match& match, const Type& type);

}  // namespace rillet::cpu
