// Switch and Merge, which every conditional becomes, and the parts of TensorFlow 1 loops.
#include <algorithm>

#include "graph/truth.h"
#include "ops/support/common.h"
#include "runtime/gradient_walk.h"

namespace rillet::ops {
namespace {

// The value is left out: a branch that is not taken must not be computed from it.
void switch_shape(Inference& op) {
  require(op.shape(1).num_elements() == 1 || !op.shape(1).is_fully_known(),
          "{} must be a scalar, got {}", op.input_name(1), op.type(1));
  for (int i = 0; i < op.num_outputs(); ++i) {
    op.set_shape(i, op.shape(0));
    op.output(i).held = op.info(0).held;
  }
}

void lower_switch(Lowering& op) {
  op.set_output(chosen_branch(op.value(1), op.num_outputs()), op.input(0));
}

// Each gradient passes the switch again, since a rule may have made it from constants alone.
void switch_gradient(Backprop& op) {
  std::vector<Tensor> gradients;
  for (int i = 0; i < op.num_outputs(); ++i) {
    const char* name = op.input(1).dtype() == DType::boolean ? "Switch" : "_SwitchN";
    gradients.push_back(
        operation(name, {op.upstream(i), op.input(1)}, {{"num_outs", op.num_outputs()}}).output(i));
  }
  op.set(0, call("Merge", gradients));
}

void merge_shape(Inference& op) {
  Shape shape = op.shape(0);
  std::optional<Type> held = op.info(0).held;
  for (int i = 1; i < op.num_inputs(); ++i) {
    shape = common_shape(shape, op.shape(i));
    if (held != op.info(i).held) held.reset();
  }
  op.set_shape(0, shape);
  op.output(0).held = held;
  op.set_shape(1, {});
}

void lower_merge(Lowering& op) {
  const std::vector<ir::Value> inputs = op.inputs();
  const auto alive = std::find_if(inputs.begin(), inputs.end(), std::mem_fn(&ir::Value::defined));
  require(alive != inputs.end(), "there is nothing to merge");
  op.set_output(0, *alive);
  op.set_output(1, op.builder().scalar(DType::int32, static_cast<double>(alive - inputs.begin())));
}

void merge_gradient(Backprop& op) {
  const Operation routed =
      operation("_SwitchN", {op.upstream(), op.output(1)}, {{"num_outs", op.num_inputs()}});
  for (int i = 0; i < op.num_inputs(); ++i) op.set(i, routed.output(i));
}

// Registers an op, and its twin for references.
void add_with_reference_form(OpRegistry& ops, OpDef def, const char* reference_signature) {
  ops.add(def);
  def.name = "Ref" + def.name;
  def.signature = reference_signature;
  ops.add(std::move(def));
}

void register_frame_ops(OpRegistry& ops) {
  const auto part_of_loop = [](const char* name, const char* doc, const char* signature,
                               OpKind kind) {
    return OpDef{.name = name,
                 .doc = doc,
                 .signature = signature,
                 .shape =
                     [](Inference& op) {
                       op.set_shape(0, op.shape(0));
                       op.output(0).held = op.info(0).held;
                     },
                 .lower = [](Lowering& /*op*/) { fail("the node is not part of a whole loop"); },
                 .gradient =
                     [](Backprop& /*op*/) {
                       fail(
                           ErrorCode::unimplemented,
                           "a TensorFlow 1 loop cannot be differentiated in place: call it through "
                           "Session::callable under a GradientTape");
                     },
                 .kind = kind};
  };
  const auto add_passage = [&](const char* name, const char* doc, OpKind kind) {
    add_with_reference_form(ops, part_of_loop(name, doc, "data: T -> output: T", kind),
                            "data: &T -> output: &T");
  };
  add_passage("Enter", "Passes a value into a loop.", OpKind::enter);
  add_passage("Exit", "Passes a value out of a loop.", OpKind::exit);
  add_passage("NextIteration", "Passes a value to a loop's next turn.", OpKind::next_iteration);
  ops.add(part_of_loop("LoopCond", "Says whether a loop goes on.", "input: bool -> output: bool",
                       OpKind::loop_condition));
}

void register_branch_ops(OpRegistry& ops) {
  OpDef switch_op{.name = "Switch",
                  .doc = "Passes its input to one output. The others are dead.",
                  .signature = "data: T, pred: bool -> output_false: T, output_true: T",
                  .shape = switch_shape,
                  .lower = lower_switch,
                  .gradient = switch_gradient,
                  .flow = Flow::branches,
                  .kind = OpKind::branch};
  add_with_reference_form(ops, switch_op,
                          "data: &T, pred: bool -> output_false: &T, output_true: &T");
  switch_op.name = "_SwitchN";
  switch_op.signature = "data: T, output_index: int32 -> outputs: num_outs*T";
  ops.add(switch_op);
  add_with_reference_form(ops,
                          {.name = "Merge",
                           .doc = "Its first input that is not dead, and the index of that.",
                           .signature = "inputs: N*T -> output: T, value_index: int32",
                           .shape = merge_shape,
                           .lower = lower_merge,
                           .gradient = merge_gradient,
                           .flow = Flow::joins,
                           .kind = OpKind::merge},
                          "inputs: &N*T -> output: &T, value_index: int32");
  ops.add({.name = "ControlTrigger",
           .doc = "Does nothing, after its control inputs, even if they are dead.",
           .signature = "->",
           .lower = [](Lowering& /*op*/) {},
           .flow = Flow::joins,
           .kind = OpKind::trigger});
  ops.add({.name = "ToBool",
           .doc = "Whether a scalar is not zero, or another tensor is not empty.",
           .signature = "input: T -> output: bool",
           .shape = scalar_shape,
           .lower = [](Lowering& op) { op.set_output(0, is_true(op.input(0))); }});
  register_frame_ops(ops);
}

}  // namespace

extern const OpFamily kBranchesFamily = {"Control flow", register_branch_ops};

}  // namespace rillet::ops
