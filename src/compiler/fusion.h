// Groups elementwise instructions and reductions into fusions, so that most values are never
// stored.
#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "compiler/target.h"
#include "compiler/view.h"

namespace rillet::compiler {

/// A reduction as one of the middle axis of [outer, reduced, inner].
struct ReductionSizes {
  int64_t outer;
  int64_t reduced;
  int64_t inner;
};
/// Empty if a kept axis lies between reduced ones.
std::optional<ReductionSizes> reduction_sizes(const ir::Module& module, ir::ValueId id);

/// Instructions whose values all divide into `rows` equal parts, such that a row of one needs only
/// the same row of the others. So they can be computed together, a few rows at a time.
/// The exception is a reduction whose `outer` is 1 when `rows` is not: it reduces across the rows,
/// and nothing in the fusion reads it.
struct Fusion {
  struct Member {
    ir::ValueId id;
    /// Of earlier members, or of values that are stored before the fusion.
    std::vector<View> operands;
    /// Whether the value is needed after the fusion.
    bool is_stored;
  };

  std::vector<Member> members;
  int64_t rows;
};

struct FusionRules {
  /// Whether fusions can compute this elementwise instruction or reduction, which is not empty.
  std::function<bool(ir::ValueId)> can_fuse;
  /// The step for an instruction that must be stored and is in no fusion.
  std::function<Step(ir::ValueId)> step_for;
  /// The most elements that a row of a fusion may have.
  int64_t longest_row;
  /// Whether a gather may join the fusion that reads it. Its operands are stored before that.
  bool fuses_gathers = false;
};

/// The module's work in running order. It takes time in proportion to the module's size.
std::vector<std::variant<Step, Fusion>> fuse(const ir::Module& module, const FusionRules& rules);

}  // namespace rillet::compiler
