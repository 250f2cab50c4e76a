// Branches and loops that depend on tensors. In eager code they are ordinary C++ control flow. In a
// graph or a traced function, the callables are traced and the choice is made in each run.
// Gradients flow through all of them.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "rillet/operand.h"

namespace rillet {

/// A branch with one result, and one with several. It may use any tensor from outside.
using Branch = std::function<Tensor()>;
using MultiBranch = std::function<std::vector<Tensor>()>;

/// Runs only the branch that the scalar `predicate` picks. Both must give the same dtypes.
RILLET_API Tensor cond(const Operand& predicate, const Branch& if_true, const Branch& if_false);
RILLET_API std::vector<Tensor> cond(const Operand& predicate, const MultiBranch& if_true,
                                    const MultiBranch& if_false);

/// Runs the branch of the first predicate that is true, or `otherwise` if none is.
RILLET_API Tensor cond(const std::vector<std::pair<Tensor, Branch>>& cases,
                       const Branch& otherwise);
RILLET_API std::vector<Tensor> cond(const std::vector<std::pair<Tensor, MultiBranch>>& cases,
                                    const MultiBranch& otherwise);

/// Runs the branch that the int32 scalar `index` picks, or the last if it is out of range.
RILLET_API Tensor switch_case(const Operand& index, const std::vector<Branch>& branches);
RILLET_API std::vector<Tensor> switch_case(const Operand& index,
                                           const std::vector<MultiBranch>& branches);

struct LoopOptions {
  /// What is true of the state's shapes in every turn. If left empty it is worked out, by tracing
  /// the body again with less known for as long as that changes a shape.
  std::vector<Shape> shapes = {};
};

/// Replaces `state` by `body(state)` for as long as `condition(state)` is true, and returns it.
/// The shapes may change from turn to turn, but not the dtypes.
RILLET_API std::vector<Tensor> while_loop(
    const std::function<Tensor(const std::vector<Tensor>&)>& condition,
    const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& body,
    std::vector<Tensor> state, const LoopOptions& options = {});

/// Stacks the states `step(state, row)` that the rows of `rows` lead to, one after another.
RILLET_API Tensor scan(const std::function<Tensor(const Tensor& state, const Tensor& row)>& step,
                       const Operand& rows, const Operand& initial);

/// Stacks `transform(row)` for the rows of `rows`. In eager code there must be at least one.
RILLET_API Tensor map(const std::function<Tensor(const Tensor& row)>& transform,
                      const Operand& rows);

}  // namespace rillet
