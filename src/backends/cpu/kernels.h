// Steps for single instructions. Each takes an instruction with no empty operand or result and a
// dtype of plain numbers, and gives nothing if it has no kernel for it.
#pragma once

#include <optional>

#include "compiler/target.h"

namespace rillet::cpu {

/// For a broadcast, transpose, slice, pad or concat.
std::optional<compiler::Step> copy_step(const ir::Module& module, ir::ValueId id);
compiler::Step gather_step(const ir::Module& module, ir::ValueId id);
std::optional<compiler::Step> scatter_step(const ir::Module& module, ir::ValueId id);
compiler::Step dynamic_update_step(const ir::Module& module, ir::ValueId id);
/// For a reduction that is too wide for a fusion.
std::optional<compiler::Step> reduce_step(const ir::Module& module, ir::ValueId id);
std::optional<compiler::Step> arg_reduce_step(const ir::Module& module, ir::ValueId id);
std::optional<compiler::Step> scan_step(const ir::Module& module, ir::ValueId id);
std::optional<compiler::Step> argsort_step(const ir::Module& module, ir::ValueId id, int threads);
std::optional<compiler::Step> iota_step(const ir::Module& module, ir::ValueId id);
compiler::Step random_bits_step(const ir::Module& module, ir::ValueId id);

}  // namespace rillet::cpu
