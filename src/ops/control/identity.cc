// Sources, and ops that pass their inputs on.
#include "ops/control/custom_gradient.h"
#include "ops/support/common.h"
#include "runtime/gradient_walk.h"

namespace rillet::ops {
namespace {

void constant_shape(Inference& op) {
  op.output(0) = info_of(to_array(op.attr("value").as_tensor()));
  op.output(0).constant.restamp();
}

void lower_constant(Lowering& op) {
  op.set_output(0, op.builder().constant(op.node().outputs.at(0).constant));
}

void declared_shape(Inference& op) { op.set_shape(0, op.attr("shape").as_shape()); }

void lower_unfed(Lowering& op) {
  fail("this input needs a value: feed it with {}", op.output_type());
}

// Everything that is known of an input is true of its copy.
void same_infos(Inference& op) {
  for (int i = 0; i < op.num_outputs(); ++i) {
    const bool is_reference = op.output(i).is_reference;
    op.output(i) = op.info(i);
    op.output(i).is_reference = is_reference;
  }
}

void lower_identity(Lowering& op) {
  for (int i = 0; i < op.num_outputs(); ++i) op.set_output(i, op.input(i));
}

// JAX guards an export that stores no gradient, since TensorFlow cannot differentiate the program.
void prevented_gradient(Backprop& op) {
  const std::string& message = op.attr("message").as_string();
  require(message.starts_with("The jax2tf-converted function does not support gradients"),
          "the gradient is forbidden: {}", message);
  pass_gradient(op);
}

void identity_n_gradient(Backprop& op) {
  const Attrs& attrs = op.operation().attrs();
  if (attrs.find("_gradient_function") != nullptr) return apply_gradient_function(op);
  if (const Attr* name = attrs.find("_gradient_op_type")) {
    fail(ErrorCode::not_found, "the model does not store the custom gradient {}", to_string(*name));
  }
  for (int i = 0; i < op.num_inputs(); ++i) op.set(i, op.raw_upstream(i));
}

OpDef identity(const char* name, const char* doc, GradientRule gradient = pass_gradient) {
  return {.name = name,
          .doc = doc,
          .signature = "input: T -> output: T",
          .shape = same_infos,
          .lower = lower_identity,
          .gradient = std::move(gradient),
          .keeps_elements = true};
}

void register_identity_ops(OpRegistry& ops) {
  ops.add({.name = "Const",
           .doc = "A constant.",
           .signature = "-> output: dtype",
           .shape = constant_shape,
           .lower = lower_constant,
           .kind = OpKind::constant});
  ops.alias("HostConst", "Const");
  ops.add({.name = "Placeholder",
           .doc = "An input, which a run must feed.",
           .signature = "-> output: dtype",
           .attrs = {{"shape", Shape::unknown()}},
           .shape = declared_shape,
           .lower = lower_unfed,
           .kind = OpKind::placeholder});
  ops.alias("PlaceholderV2", "Placeholder");
  ops.add({.name = "PlaceholderWithDefault",
           .doc = "An input that a run may feed.",
           .signature = "input: dtype -> output: dtype",
           .attrs = {{"shape", Shape::unknown()}},
           .shape = declared_shape,
           .lower = lower_identity,
           .gradient = pass_gradient,
           .kind = OpKind::optional_input});
  ops.add({.name = "NoOp",
           .doc = "Does nothing, after its control inputs.",
           .signature = "->",
           .lower = lower_identity,
           .kind = OpKind::no_op});

  OpDef plain = identity("Identity", "Its input.");
  plain.kind = OpKind::identity;
  ops.add(std::move(plain));
  ops.add(identity("Snapshot", "Its input, as it is now."));
  ops.add(identity("GuaranteeConst", "Its input."));
  ops.add(identity("DebugGradientIdentity", "Its input."));
  ops.add(identity("XlaSharding", "Its input, since a run has one device."));
  ops.add(identity("StopGradient", "Its input, through which no gradient flows.", no_gradient));
  OpDef prevent =
      identity("PreventGradient", "Its input, whose gradient is an error.", prevented_gradient);
  prevent.attrs = {{"message", ""}};
  ops.add(std::move(prevent));
  OpDef copy = identity("DeepCopy", "Its input.");
  copy.signature = "x: T -> y: T";
  ops.add(std::move(copy));
  OpDef reference = identity("RefIdentity", "Its input, as a reference.");
  reference.signature = "input: &T -> output: &T";
  ops.add(std::move(reference));
  OpDef list = identity("IdentityN", "Its inputs.", identity_n_gradient);
  list.signature = "input: *T -> output: *T";
  list.kind = OpKind::identities;
  ops.add(std::move(list));
  ops.alias("XlaOptimizationBarrier", "IdentityN");
}

}  // namespace

extern const OpFamily kIdentityFamily = {"Sources and identities", register_identity_ops};

}  // namespace rillet::ops
