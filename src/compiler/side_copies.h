#pragma once

#include <vector>

#include "compiler/target.h"

namespace rillet::compiler {

/// Adds a step that uploads or downloads a computed value before its first reader on the other
/// side. Parameters, constants and results need none: their arrays move when they are read. Only
/// those of a region do, whose parameters and results are bare addresses on the device.
std::vector<Step> insert_side_copies(const ir::Module& module, std::vector<Step> steps,
                                     Accelerator& accelerator, bool is_region);

}  // namespace rillet::compiler
