// A stretch of a schedule, compiled for the shapes and values that one run brought.
#pragma once

#include <memory>
#include <vector>

#include "compiler/program.h"
#include "graph/resources.h"
#include "runtime/frame.h"

namespace rillet {

struct Segment {
  /// What the segment assumes about a tensor in the frame.
  struct Input {
    Slot slot = 0;
    /// With an invalid dtype, the tensor is dead.
    Type type;
    bool is_stable = false;
    /// Defined if the plan is specialised on the value.
    Array value;
    /// The program's parameter, or -1.
    int parameter = -1;
  };

  struct VariableUse {
    /// The variable, or else the slot of its handle: then one plan serves all such variables.
    std::shared_ptr<VariableState> fixed;
    Slot slot = -1;
    /// With an invalid dtype, the variable has no value yet.
    Type type;
    /// The program's parameter and result, or -1 if it is not read or not written.
    int parameter = -1;
    int result = -1;
  };

  /// Two slots that hold handles to one variable.
  using Alias = std::pair<Slot, Slot>;

  /// Whether the tensors in the frame are as the segment assumes.
  bool fits(const Frame& frame) const;
  /// Runs the segment on a frame that fits, unless a variable is not as it assumes.
  bool try_run(Frame& frame) const;

  /// About how much memory it takes.
  size_t bytes() const;

  /// The position after its last node. If that is its start, the node there needs its host kernel.
  int end = 0;
  std::vector<Input> inputs;
  std::vector<VariableUse> variables;
  std::vector<Alias> aliases;
  /// Where the program's first results go. The new values of variables follow them.
  std::vector<Slot> outputs;
  /// Slots that no later node reads.
  std::vector<Slot> released;
  int parameter_count = 0;
  int result_count = 0;
  /// Null if there is nothing to compute.
  std::unique_ptr<const compiler::Program> program;
};

}  // namespace rillet
