// Making, reading and assigning variables, of the resource kind and the older reference kind.
#include "ops/state/variables.h"

#include "graph/signature.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

Type declared_type(const Node& node) {
  const Shape& shape = node.attr("shape").as_shape();
  // The oldest files write an unknown shape as an empty one.
  const bool is_ambiguous = node.op == "Variable" && shape.rank() == 0;
  return {node.attr("dtype").as_dtype(), is_ambiguous ? Shape::unknown() : shape};
}

Handle make_variable(const Node& node) {
  const std::string& shared = node.attr("shared_name").as_string();
  const auto variable =
      std::make_shared<VariableState>(shared.empty() ? node.name : shared, declared_type(node));
  variable->is_quantized = node.attrs.find(kQuantizedAttr) != nullptr;
  return variable;
}

void handle_shape(Inference& op) {
  op.set_shape(0, {});
  op.output(0).held = declared_type(op.node());
}

void read_shape(Inference& op) {
  const std::optional<Type>& held = op.info(0).held;
  if (!held) return;
  const DType dtype = op.output(0).type.dtype;
  require(dtype == DType::invalid || dtype == held->dtype,
          "cannot read a variable that is {} as {}", *held, dtype);
  op.output(0).type = *held;
}

void set_reference_output(Lowering& op) {
  if (op.num_outputs() > 0) op.set_output(0, op.input(0));
}

void assign_shape(Inference& op) {
  Shape shape = op.shape(1);
  if (op.attr("validate_shape").as_bool()) {
    shape = merge_shapes(variable_shape(op), shape, "the shapes of the variable and the value");
  }
  if (op.num_outputs() > 0) op.set_shape(0, shape);
}

void lower_assign(Lowering& op) {
  const std::shared_ptr<VariableState> variable = op.variable(0);
  // Graphs rely on the declared shape of a resource variable, so it must stay true.
  require(op.num_outputs() > 0 || variable->declared().shape.is_compatible_with(op.shape(1)),
          "cannot assign {} to the variable '{}', which is {}", op.type(1), variable->name(),
          variable->declared());
  op.write(variable, op.input(1));
  set_reference_output(op);
}

void variable_update_shape(Inference& op) {
  const Shape shape =
      merge_shapes(variable_shape(op), op.shape(1), "the shapes of the variable and the value");
  if (op.num_outputs() > 0) op.set_shape(0, shape);
}

void add_updates(OpRegistry& ops, const std::string& name, const char* doc, ScalarOp update) {
  OpDef def{.name = name,
            .doc = doc,
            .signature = "ref: &T, value: T -> output_ref: &T where T: number",
            .shape = variable_update_shape,
            .lower =
                [update](Lowering& op) {
                  update_variable(op, [&](Value x) { return binary(update, x, op.input(1)); });
                },
            .gradient = no_gradient,
            .stateful = true};
  ops.add(def);
  def.name += "VariableOp";
  def.signature = "resource: resource, value: dtype -> where dtype: number";
  ops.add(def);
}

void run_is_initialized(Execution& op) {
  op.set_output(0, Array::scalar(op.input(0).object<VariableState>()->is_initialized()));
}

void run_destroy(Execution& op) {
  if (const auto variable = variable_in(op.input(0))) {
    const std::lock_guard lock(variable->mutex());
    variable->locked_reset();
  }
}

void lower_count_up_to(Lowering& op) {
  const std::shared_ptr<VariableState> variable = op.variable(0);
  const Value count = op.read(variable);
  const int64_t limit = op.attr("limit").as_int();
  op.builder().check({count}, [limit](std::span<const Array> values) {
    if (values[0].to_int() >= limit)
      fail(ErrorCode::out_of_range, "reached the limit of {}", limit);
  });
  op.write(variable, count + 1);
  op.set_output(0, count);
}

void register_sources(OpRegistry& ops) {
  const Attrs naming = {{"container", ""}, {"shared_name", ""}};
  ops.add({.name = "VarHandleOp",
           .doc = "The handle of a variable.",
           .signature = "-> resource: resource",
           .attrs = naming,
           .shape = handle_shape,
           .resource = make_variable,
           .kind = OpKind::variable});
  ops.add({.name = "VariableV2",
           .doc = "A reference variable, which is read when its consumer runs.",
           .signature = "-> ref: &dtype",
           .attrs = naming,
           .shape = [](Inference& op) { op.output(0).type = declared_type(op.node()); },
           .resource = make_variable,
           .kind = OpKind::variable});
  ops.alias("Variable", "VariableV2");
  ops.add({.name = "TemporaryVariable",
           .doc = "A reference variable that lasts until DestroyTemporaryVariable.",
           .signature = "-> ref: &dtype",
           .shape = [](Inference& op) { op.output(0).type = declared_type(op.node()); },
           .run =
               [](Execution& op) {
                 auto variable =
                     std::make_shared<VariableState>(op.node().name, declared_type(op.node()));
                 variable->assign(
                     Array::zeros(variable->declared().dtype, variable->declared().shape));
                 op.set_output(0, Array::holding(DType::resource, std::move(variable)));
               },
           .stateful = true});
  ops.add({.name = "DestroyTemporaryVariable",
           .doc = "The last value of a temporary variable.",
           .signature = "ref: &T -> value: T",
           .shape = same_shape,
           .lower = [](Lowering& op) { op.set_output(0, op.read(op.variable(0))); },
           .stateful = true});
  ops.add({.name = "DestroyResourceOp",
           .doc = "Drops a variable's value.",
           .signature = "resource: resource ->",
           .run = run_destroy,
           .stateful = true});
}

void register_reads(OpRegistry& ops) {
  ops.add({.name = "ReadVariableOp",
           .doc = "A snapshot of a variable.",
           .signature = "resource: resource -> value: dtype",
           .shape = read_shape,
           .lower = [](Lowering& op) { op.set_output(0, op.read(op.variable(0))); },
           .gradient = pass_gradient,
           .stateful = true,
           .only_reads = true,
           .kind = OpKind::variable_read});
  ops.add({.name = "VariableShape",
           .doc = "The shape of a variable.",
           .signature = "input: resource -> output: out_type where out_type: index",
           .attrs = {{"out_type", DType::int32}},
           .shape =
               [](Inference& op) {
                 const Shape shape = variable_shape(op);
                 op.set_shape(0, {shape.has_rank() ? shape.rank() : kUnknownDim});
               },
           .lower =
               [](Lowering& op) {
                 const Ints shape = op.read(op.variable(0)).shape().to_vector();
                 op.set_output(0,
                               op.builder().constant(Array::from_ints(op.output_dtype(), shape)));
               },
           .gradient = no_gradient,
           .stateful = true,
           .only_reads = true,
           .reads_only_shapes = true});
  OpDef is_initialized{.name = "VarIsInitializedOp",
                       .doc = "Whether a variable has a value.",
                       .signature = "resource: resource -> is_initialized: bool",
                       .shape = scalar_shape,
                       .run = run_is_initialized,
                       .stateful = true,
                       .only_reads = true};
  ops.add(is_initialized);
  is_initialized.name = "IsVariableInitialized";
  is_initialized.signature = "ref: &dtype -> is_initialized: bool";
  ops.add(is_initialized);
  ops.add({.name = "DisableCopyOnRead",
           .doc = "A hint about a variable's storage, which Rillet does not need.",
           .signature = "resource: resource ->",
           .lower = [](Lowering& /*op*/) {}});
}

void register_assignments(OpRegistry& ops) {
  OpDef assign{.name = "Assign",
               .doc = "Gives a variable a value.",
               .signature = "ref: &T, value: T -> output_ref: &T",
               .attrs = {{"validate_shape", true}},
               .shape = assign_shape,
               .lower = lower_assign,
               .gradient = no_gradient,
               .stateful = true,
               .kind = OpKind::assignment};
  ops.add(assign);
  assign.name = "AssignVariableOp";
  assign.signature = "resource: resource, value: dtype ->";
  assign.attrs = {{"validate_shape", false}};
  ops.add(assign);
  add_updates(ops, "AssignAdd", "Adds to a variable.", ScalarOp::add);
  add_updates(ops, "AssignSub", "Subtracts from a variable.", ScalarOp::subtract);

  OpDef count{.name = "CountUpTo",
              .doc = "A counter's value, before adding one. Fails at the limit.",
              .signature = "ref: &T -> output: T where T: index",
              .shape = scalar_shape,
              .lower = lower_count_up_to,
              .stateful = true};
  ops.add(count);
  count.name = "ResourceCountUpTo";
  count.signature = "resource: resource -> output: T where T: index";
  ops.add(count);
}

}  // namespace

extern const OpFamily kVariablesFamily = {"Variables", [](OpRegistry& ops) {
                                            register_sources(ops);
                                            register_reads(ops);
                                            register_assignments(ops);
                                          }};

Shape variable_shape(const Inference& op, int input) {
  if (op.dtype(input) != DType::resource) return op.shape(input);
  return op.info(input).held.value_or(TensorInfo().type).shape;
}

void update_variable(Lowering& op, const std::function<Value(Value)>& updated) {
  const std::shared_ptr<VariableState> variable = op.variable(0);
  op.write(variable, updated(op.read(variable)));
  set_reference_output(op);
}

}  // namespace rillet::ops
