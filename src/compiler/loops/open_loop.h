// Loops and branches as lowerings and passes work on them, before they become instructions.
#pragma once

#include <optional>
#include <vector>

#include "evaluator/constant_values.h"
#include "ir/builder.h"

namespace rillet::compiler {

/// What feeds a parameter of a region. See `ir::While` for the roles.
struct RegionInput {
  enum class Role : uint8_t { carried, row, invariant };

  Role role;
  ir::Value value;
  /// For a carried one, the body's result that feeds it in the next turn.
  int result = -1;
};

/// An `ir::While` whose inputs and results are in any order, and may be unused. A result that feeds
/// no input is stacked. Without `turns`, the first input says whether the loop goes on.
struct OpenLoop {
  ir::Module body;
  std::vector<RegionInput> inputs;
  std::optional<int64_t> turns = {};
  bool is_reversed = false;
  /// The results that have turned out not to need the loop, and undefined values for the rest. A
  /// stacked one may have a single row that stands for all.
  std::vector<ir::Value> known = std::vector<ir::Value>(body.results.size());
};

// These two add the instruction and give its results. They add nothing, and give nothing, if a
// region would hold strings or handles, for which it has no memory.

/// Leaves out all that no effect and no `wanted` result needs.
std::optional<std::vector<ir::Value>> add_while(ir::Builder& builder, OpenLoop loop,
                                                const std::vector<bool>& wanted);
/// Each branch has a parameter for each of its `inputs`.
std::optional<std::vector<ir::Value>> add_case(ir::Value index, std::vector<ir::Module> branches,
                                               const std::vector<std::vector<RegionInput>>& inputs);

/// Sets `turns` if counters that start from constants decide it, and makes the counters rows.
void count_turns(OpenLoop& loop);

/// A back end's products can read narrow weights as they are only if they see them being widened.
enum class NarrowWeights : uint8_t { stay, move };

/// Moves work from the body to the module around it: what is the same in every turn, arithmetic and
/// checks on counters, and products that need no earlier turn, such as that of a recurrent layer
/// with its input. `constants` are those of `outer`.
void lift_work(OpenLoop& loop, ir::Builder& outer, reference::ConstantValues& constants,
               NarrowWeights narrow);
/// Only finds the stacked results that such work gives, and leaves the body as it is.
void lift_results(OpenLoop& loop, ir::Builder& outer, reference::ConstantValues& constants);

/// Whether a value is the constant 0, 1, ..., count - 1.
bool counts_to(int64_t count, ir::Value value, reference::ConstantValues& constants);

}  // namespace rillet::compiler
