// Moving work that does not change between runs out of a module.
#pragma once

#include <vector>

#include "ir/module.h"

namespace rillet::compiler {

/// Connected work on constants and stable parameters, such as folding and packing one weight.
struct HoistedPart {
  ir::Module module;
  /// For each of its parameters, the number of the original one.
  std::vector<int> parameters;
};

struct Hoisted {
  std::vector<HoistedPart> parts;
  /// Takes the original parameters, and then the results of each part in turn.
  ir::Module rest;
};

Hoisted hoist_stable_work(ir::Module module, int parameter_count);

}  // namespace rillet::compiler
