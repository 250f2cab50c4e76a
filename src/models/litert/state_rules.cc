// Branches, loops, variables and tables.
#include <algorithm>

#include "models/litert/program.h"
#include "rillet/array.h"
#include "rillet/control_flow.h"
#include "rillet/graph.h"
#include "train/variables.h"

namespace rillet::litert {
namespace {

constexpr int kVarHandle = 142;
constexpr int kReadVariable = 143;
constexpr int kAssignVariable = 144;

Tensors branch_rule(const Step& step) {
  Tensors arguments = step.inputs();
  const Tensor predicate = reshape(step[0], Shape());
  arguments.erase(arguments.begin());
  const auto branch = [&](int field) {
    return MultiBranch([&, field] { return step.program().call(step.option(field), arguments); });
  };
  return cond(predicate, branch(0), branch(1));
}

/// What stays true of a shape from turn to turn.
Shape lasting_shape(const Shape& first, const Shape& taken, const Shape& given) {
  if (taken.rank() != first.rank() || given.rank() != first.rank())
    return Shape::unknown(taken.rank() + given.rank() == 0 ? first.rank() : -1);
  Shape shape = first;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (taken[axis] != shape[axis] || given[axis] != shape[axis]) shape[axis] = kUnknownDim;
  }
  return shape;
}

Tensors loop_rule(const Step& step) {
  Program& program = step.program();
  const Tensors first = step.inputs();
  const SubgraphRecord& body = program.subgraph(step.option(1));
  require(body.inputs.size() == first.size() && body.outputs.size() == first.size(),
          "its body must take and give {} tensors", first.size());
  LoopOptions options;
  for (size_t i = 0; i < first.size(); ++i)
    options.shapes.push_back(lasting_shape(first[i].shape(), body.tensors[body.inputs[i]].signature,
                                           body.tensors[body.outputs[i]].signature));
  const auto turn = [&](const Tensors& state) {
    Tensors next = program.call(step.option(1), state);
    for (size_t i = 0; i < next.size(); ++i) {
      if (next[i].shape() != options.shapes[i] && !holds_objects(next[i].dtype()))
        next[i] = ensure_shape(next[i], options.shapes[i]);
    }
    return next;
  };
  return while_loop(
      [&](const Tensors& state) {
        return reshape(program.call(step.option(0), state).at(0), Shape());
      },
      turn, first, options);
}

/// A handle says nothing of its variable, so the operators that use it must.
struct VariableUses {
  const TensorRecord* value = nullptr;
  bool is_only_read_somewhere = false;
};

VariableUses uses_of(const Program& program, std::string_view name) {
  VariableUses uses;
  for (const SubgraphRecord& subgraph : program.subgraphs()) {
    std::set<int> handles;
    std::set<int> codes;
    for (const Operator& op : subgraph.operators) {
      if (op.code == kVarHandle && op.options.text(1) == name)
        handles.insert(op.outputs.begin(), op.outputs.end());
      if ((op.code != kReadVariable && op.code != kAssignVariable) || op.inputs.empty() ||
          !handles.contains(op.inputs[0]))
        continue;
      codes.insert(op.code);
      const int value = op.outputs.empty() ? op.inputs.back() : op.outputs[0];
      if (value >= 0 && (uses.value == nullptr || op.code == kReadVariable))
        uses.value = &subgraph.tensors[value];
    }
    uses.is_only_read_somewhere |= codes == std::set{kReadVariable};
  }
  return uses;
}

Tensor handle_rule(const Step& step) {
  Program& program = step.program();
  const std::string name(step.op().options.text(1));
  return program.resource(fmt::format("variable {} {}", step.op().options.text(0), name), [&] {
    const VariableUses uses = uses_of(program, name);
    require(uses.value != nullptr, "nothing reads or assigns the variable '{}'", name);
    const Variable variable = empty_variable(
        program.variable_name(name), program.dtype_in_graph(*uses.value), uses.value->signature);
    variable.set_trainable(uses.is_only_read_somewhere && is_floating(variable.dtype()));
    return variable.handle();
  });
}

void add_table_rules(RuleTable& rules) {
  constexpr Treatment kAsIs = Treatment::passes;
  rules.add(136, "HASHTABLE", kAsIs, [](const Step& step) {
    return step.program().resource(fmt::format("table {}", step.option(0)), [&] {
      return call("HashTableV2", {},
                  {{"key_dtype", formats::litert::dtype_of_code(step.option<uint8_t>(1))},
                   {"value_dtype", formats::litert::dtype_of_code(step.option<uint8_t>(2))}});
    });
  });
  rules.add(137, "HASHTABLE_FIND", kAsIs, [](const Step& step) {
    return ensure_shape(call("LookupTableFindV2", {step[0], step[1], reshape(step[2], Shape())}),
                        step[1].shape());
  });
  rules.add(138, "HASHTABLE_IMPORT", kAsIs, [](const Step& step) {
    return operation("LookupTableImportV2", step.inputs()).outputs();
  });
  rules.add(139, "HASHTABLE_SIZE", kAsIs,
            [](const Step& step) { return reshape(call("LookupTableSizeV2", {step[0]}), {1}); });
}

}  // namespace

void add_state_rules(RuleTable& rules) {
  constexpr Treatment kAsIs = Treatment::passes;
  rules.add(118, "IF", kAsIs, branch_rule);
  rules.add(119, "WHILE", kAsIs, loop_rule);
  rules.add(206, "STABLEHLO_COMPOSITE", kAsIs,
            [](const Step& step) { return step.program().call(step.option(1), step.inputs()); });
  rules.add(129, "CALL_ONCE", kAsIs, [](const Step& step) {
    step.program().resource(fmt::format("subgraph {}", step.option(0)), [&] {
      step.program().call(step.option(0), {});
      return Tensor();
    });
    return Tensors();
  });
  rules.add(kVarHandle, "VAR_HANDLE", kAsIs, handle_rule);
  rules.add(kReadVariable, "READ_VARIABLE", kAsIs, [](const Step& step) {
    return call("ReadVariableOp", {step[0]},
                {{"dtype", step.program().dtype_in_graph(step.output())}});
  });
  rules.add(kAssignVariable, "ASSIGN_VARIABLE", kAsIs, [](const Step& step) {
    return operation("AssignVariableOp", step.inputs()).outputs();
  });
  add_table_rules(rules);
}

}  // namespace rillet::litert
