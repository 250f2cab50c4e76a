// Writes work on the rarer dtypes with kernels that the common ones have.
#pragma once

#include "backends/cpu/products.h"

namespace rillet::cpu {

/// For an instruction with no empty operand or result. Undefined if it is best left as it is.
ir::Value through_common_dtypes(ir::Builder& builder, const ir::Instruction& instruction,
                                const Products& products);

}  // namespace rillet::cpu
