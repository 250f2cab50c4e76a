#pragma once

#include <map>
#include <vector>

#include "compiler/loops/open_loop.h"
#include "runtime/lowering/lowering.h"

namespace rillet {

/// Lowers a loop's body or a branch into a module of its own. What that needs from the scope around
/// it, such as a variable's value, becomes a parameter.
class RegionScope final : public LoweringScope {
 public:
  /// The Switch whose output `taken` is alive in a branch.
  struct Assumption {
    ir::Value selector;
    int outputs;
    Array taken;
  };

  struct VariableUse {
    std::shared_ptr<VariableState> state;
    /// For a loop, the parameter that carries it.
    int input;
    ir::Value current;
    bool is_written = false;
  };

  /// A loop's body assumes nothing.
  RegionScope(LoweringScope& outer, const Node& node, Assumption assumption);

  /// A parameter, and the value of the outer scope that feeds it.
  ir::Value parameter(Type type, compiler::RegionInput input);
  /// The value of the outer scope that one of this scope always equals, or an undefined one.
  ir::Value outside(ir::Value value) const;

  ir::Value local(ir::Value value) override;
  const Array& force(ir::Value value) override;
  const Array* assumed(ir::Value selector, int outputs) override;
  std::optional<Type> held_type(ir::Value handle) override;
  ir::Value read(const std::shared_ptr<VariableState>& variable) override;
  void write(const std::shared_ptr<VariableState>& variable, ir::Value value) override;

  /// One for each parameter.
  std::vector<compiler::RegionInput> inputs;
  /// In the order of their first use.
  std::vector<VariableUse> variables;

 private:
  VariableUse& use_of(const std::shared_ptr<VariableState>& variable);

  LoweringScope& outer_;
  Assumption assumption_;
  std::map<ir::ValueId, ir::Value> captures_;
};

/// Lowers the Switch at `start`, and the nodes up to where nothing depends any more on which way it
/// goes, to a `case`. Each branch has all those nodes that are alive in it. Gives the next
/// position.
int lower_case(LoweringScope& scope, LoweredTensors& tensors, int start);

}  // namespace rillet
