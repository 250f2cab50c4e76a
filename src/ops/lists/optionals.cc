// Optional values, in which TensorFlow's If keeps what only one branch computes.
#include "ops/lists/tensor_list.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

void run_from_value(Execution& op) {
  TensorList components;
  for (int i = 0; i < op.num_inputs(); ++i) components.items.push_back(op.input(i));
  op.set_output(0, to_variant(std::move(components)));
}

void run_get_value(Execution& op) {
  const Items& components = list_in(op.input(0)).items;
  require(!components.empty(), "the optional has no value");
  require(std::ssize(components) == op.num_outputs(), "the optional has {} components, expected {}",
          components.size(), op.num_outputs());
  for (int i = 0; i < op.num_outputs(); ++i) {
    require(components[i].dtype() == op.output_type(i).dtype, "component {} is {}, expected {}", i,
            components[i].type(), op.output_type(i));
    op.set_output(i, components[i]);
  }
}

void from_value_gradient(Backprop& op) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.needs(i)) op.set(i, take_gradient(op.upstream(), Tensor::scalar(i), op.input(i)));
  }
}

void get_value_gradient(Backprop& op) {
  std::vector<Tensor> parts;
  for (int i = 0; i < op.num_outputs(); ++i) {
    if (op.raw_upstream(i).connected())
      parts.push_back(put_gradient(op.upstream(i), Tensor::scalar(i)));
  }
  op.set(0, add_n(parts));
}

void lower_fake_parameter(Lowering& op) {
  Shape shape = op.output_shape().has_rank() ? op.output_shape() : Shape();
  for (int axis = 0; axis < shape.rank(); ++axis)
    shape[axis] = is_known(shape[axis]) ? shape[axis] : 0;
  op.set_output(0, op.builder().fill(op.output_dtype(), shape, 0));
}

void register_optional_ops(OpRegistry& ops) {
  ops.add({.name = "OptionalNone",
           .doc = "An optional without a value.",
           .signature = "-> optional: variant",
           .shape = scalar_shape,
           .run = run_from_value});
  ops.add({.name = "OptionalFromValue",
           .doc = "An optional that holds some tensors.",
           .signature = "components: *Toutput_types -> optional: variant",
           .shape = scalar_shape,
           .run = run_from_value,
           .gradient = from_value_gradient});
  ops.add({.name = "OptionalHasValue",
           .doc = "Whether an optional holds anything.",
           .signature = "optional: variant -> has_value: bool",
           .shape = scalar_shape,
           .run = [](Execution& op) {
             op.set_output(0, Array::scalar(!list_in(op.input(0)).items.empty()));
           }});
  ops.add({.name = "OptionalGetValue",
           .doc = "The tensors in an optional.",
           .signature = "optional: variant -> components: *output_types",
           .run = run_get_value,
           .gradient = get_value_gradient});
  ops.add({.name = "CompositeTensorVariantFromComponents",
           .doc = "A variant that holds the parts of a ragged, sparse or other composite tensor.",
           .signature = "components: *Tcomponents -> encoded: variant",
           .shape = scalar_shape,
           .run = run_from_value,
           .gradient = from_value_gradient});
  ops.add({.name = "CompositeTensorVariantToComponents",
           .doc = "The parts in such a variant.",
           .signature = "encoded: variant -> components: *Tcomponents",
           .run = run_get_value,
           .gradient = get_value_gradient});
  ops.add({.name = "FakeParam",
           .doc = "Stands in for a result that only the other branch computes.",
           .signature = "-> output: dtype",
           .shape = [](Inference& op) { op.set_shape(0, op.attr("shape").as_shape()); },
           .lower = lower_fake_parameter});
}

}  // namespace

extern const OpFamily kOptionalsFamily = {"Lists", register_optional_ops};

}  // namespace rillet::ops
