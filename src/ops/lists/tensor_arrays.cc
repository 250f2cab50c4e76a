// TensorFlow 1's tensor arrays and stacks: resources that one run creates and changes. The float
// that "flows" through an array's ops only orders them, and leads the gradient walk to them.
#include <map>

#include "ops/lists/items.h"
#include "ops/lists/stacked_lists.h"
#include "rillet/array.h"

namespace rillet::ops {
namespace {

class TensorArray : public HostObject {
 public:
  static constexpr const char* kDescription = "a tensor array";

  TensorArray(const OpContext& op, int64_t size)
      : dtype_(op.attr("dtype").as_dtype()),
        element_shape_(op.attr("element_shape").as_shape()),
        grows_(op.attr("dynamic_size").as_bool()),
        clears_(op.attr("clear_after_read").as_bool()),
        is_uniform_(op.attr("identical_element_shapes").as_bool()) {
    resize(size);
  }

  DType dtype() const { return dtype_; }
  const Shape& element_shape() const { return element_shape_; }
  int64_t size() const { return std::ssize(items_); }

  void write(int64_t index, const Array& value) {
    if (grows_ && index >= size()) resize(index + 1);
    check_index(index);
    require(value.dtype() == dtype_ && element_shape_.is_compatible_with(value.shape()),
            "the array's elements are {}, got {}", Type{dtype_, element_shape_}, value.type());
    require(is_gradient_ || !shapes_[index].has_rank(), "element {} was written or read already",
            index);
    if (is_uniform_) element_shape_ = value.shape();
    Array& item = items_[index];
    item = item.defined() ? combine_arrays(ir::ScalarOp::add, item, value) : value;
    shapes_[index] = value.shape();
  }

  // An element that was never written reads as zeros.
  Array read(int64_t index) {
    check_index(index);
    Array& item = items_[index];
    require(item.defined() || is_gradient_ || !shapes_[index].has_rank(),
            "element {} was cleared when it was first read: set clear_after_read to false", index);
    Array value =
        item_or_zeros(item, dtype_, shapes_[index].has_rank() ? shapes_[index] : element_shape_);
    if (clears_) item = {};
    return value;
  }

  // Writes to it add up, and its zeros have the shapes of this array's elements.
  std::shared_ptr<TensorArray> gradient(const std::string& source, const Shape& prefix) {
    std::shared_ptr<TensorArray>& gradient = gradients_[source];
    if (gradient == nullptr) {
      gradient = std::make_shared<TensorArray>(*this);
      gradient->gradients_.clear();
      gradient->items_.assign(items_.size(), {});
      gradient->element_shape_ = prefix.concat(element_shape_);
      for (Shape& shape : gradient->shapes_) shape = prefix.concat(shape);
      gradient->is_gradient_ = true;
      gradient->clears_ = false;
    }
    return gradient;
  }

 private:
  void resize(int64_t size) {
    resize_items(items_, size);
    shapes_.resize(size, Shape::unknown());
  }

  void check_index(int64_t index) const {
    require(index >= 0 && index < size(), "the index {} is outside an array of {} elements", index,
            size());
  }

  DType dtype_;
  Shape element_shape_;
  bool grows_;
  bool clears_;
  bool is_uniform_;
  bool is_gradient_ = false;
  Items items_;
  std::vector<Shape> shapes_;  // Unknown until the element is written.
  std::map<std::string, std::shared_ptr<TensorArray>> gradients_;
};

struct Stack : HostObject {
  static constexpr const char* kDescription = "a stack";

  int64_t max_size = -1;
  Items items;
};

TensorArray& array_of(const Execution& op) { return *op.input(0).object<TensorArray>(); }

void set_flow(Execution& op) { op.set_output(op.num_outputs() - 1, Array::scalar(0.0F)); }

void set_handle(Execution& op, Handle object) {
  op.set_output(0, Array::holding(DType::resource, std::move(object)));
  set_flow(op);
}

void write_all(Execution& op, const Ints& indices, const Items& items) {
  require(indices.size() == items.size(), "there are {} indices for {} rows", indices.size(),
          items.size());
  for (size_t i = 0; i < items.size(); ++i) array_of(op).write(indices[i], items[i]);
  set_flow(op);
}

Items read_all(Execution& op, const Ints& indices) {
  require(array_of(op).dtype() == op.output_type().dtype, "the array holds {}, not {}",
          array_of(op).dtype(), op.output_type().dtype);
  Items items;
  for (const int64_t index : indices) items.push_back(array_of(op).read(index));
  return items;
}

Ints first_indices(int64_t count) {
  Ints indices(count);
  for (int64_t i = 0; i < count; ++i) indices[i] = i;
  return indices;
}

void run_gradient(Execution& op) {
  const Shape prefix = op.num_inputs() > 2 ? Shape(op.input(2).to_ints()) : Shape();
  set_handle(op, array_of(op).gradient(op.attr("source").as_string(), prefix));
}

void run_array_gather(Execution& op) {
  const Shape known = merge_shapes(array_of(op).element_shape(),
                                   op.attr("element_shape").as_shape(), "the element shapes");
  op.set_output(0, stack_items(read_all(op, op.input(1).to_ints()), op.output_type().dtype, known));
}

void run_array_concat(Execution& op) {
  auto [joined, lengths] =
      concat_items(read_all(op, first_indices(array_of(op).size())), op.output_type().dtype,
                   op.attr("element_shape_except0").as_shape());
  op.set_output(0, std::move(joined));
  op.set_output(1, std::move(lengths));
}

void run_array_split(Execution& op) {
  const Items pieces = split_items(op.input(1), op.input(2).to_ints());
  write_all(op, first_indices(std::ssize(pieces)), pieces);
}

// The handle and the flow of the array that collects this walk's gradients.
Operation gradient_array(const Backprop& op, const Tensor& flow) {
  return operation("TensorArrayGradV3", {op.input(0), flow},
                   {{"source", fmt::format("walk {}", op.walk())}});
}

// The gradient of a read is the matching write, and the other way round.
GradientRule gradient_by_writing(const char* write) {
  return [write](Backprop& op) {
    const Operation array = gradient_array(op, op.input(2));
    op.set(2, call(write, {array.output(0), op.input(1), op.upstream(), array.output(1)}));
  };
}

GradientRule gradient_by_reading(const char* read) {
  return [read](Backprop& op) {
    op.set(3, op.upstream());
    if (!op.needs(2)) return;
    const Tensor array = gradient_array(op, op.output()).output(0);
    op.set(2, call(read, {array, op.input(1), op.upstream()}, {{"dtype", op.input(2).dtype()}}));
  };
}

void array_concat_gradient(Backprop& op) {
  const Operation array = gradient_array(op, op.input(1));
  op.set(1, call("TensorArraySplitV3",
                 {array.output(0), op.upstream(), op.output(1), array.output(1)}));
}

void array_split_gradient(Backprop& op) {
  op.set(3, op.upstream());
  const Tensor array = gradient_array(op, op.output()).output(0);
  op.set(1, call("TensorArrayConcatV3", {array, op.upstream()}, {{"dtype", op.input(1).dtype()}}));
}

void add_stateful(OpRegistry& ops, OpDef def) {
  def.stateful = def.prefers_host = true;
  ops.add(std::move(def));
}

void register_array_handles(OpRegistry& ops) {
  add_stateful(ops, {.name = "TensorArrayV3",
                     .doc = "A new array of tensors, each written once.",
                     .signature = "size: int32 -> handle: resource, flow: float32",
                     .attrs = {{"element_shape", Shape::unknown()},
                               {"dynamic_size", false},
                               {"clear_after_read", true},
                               {"identical_element_shapes", false}},
                     .shape = scalar_shape,
                     .lower = lower_new_tensor_array,
                     .run = [](Execution& op) {
                       set_handle(op, std::make_shared<TensorArray>(op, op.input(0).to_int()));
                     }});
  OpDef gradient{
      .name = "TensorArrayGradV3",
      .doc = "The array that adds up another's gradients.",
      .signature = "handle: resource, flow_in: float32 -> grad_handle: resource, flow_out: float32",
      .shape = scalar_shape,
      .run = run_gradient,
      .gradient = no_gradient};
  add_stateful(ops, gradient);
  gradient.name = "TensorArrayGradWithShape";
  gradient.signature =
      "handle: resource, flow_in: float32, shape_to_prepend: int32 -> grad_handle: resource, "
      "flow_out: float32";
  add_stateful(ops, gradient);
  add_stateful(ops, {.name = "TensorArraySizeV3",
                     .doc = "The number of elements in an array.",
                     .signature = "handle: resource, flow_in: float32 -> size: int32",
                     .shape = scalar_shape,
                     .lower = lower_list_length(1),
                     .run = [](Execution& op) {
                       op.set_output(0, Array::scalar(static_cast<int32_t>(array_of(op).size())));
                     }});
  for (const char* name : {"TensorArrayCloseV3", "StackCloseV2"}) {
    ops.add({.name = name,
             .doc = "Does nothing: the last handle frees the memory.",
             .signature = "handle: resource ->",
             .lower = [](Lowering& /*op*/) {}});
  }
}

void register_array_accesses(OpRegistry& ops) {
  add_stateful(
      ops,
      {.name = "TensorArrayWriteV3",
       .doc = "Writes one element of an array.",
       .signature =
           "handle: resource, index: int32, value: T, flow_in: float32 -> flow_out: float32",
       .shape = scalar_shape,
       .lower = [](Lowering& op) { lower_write(op, {.list = 3, .indices = 1, .rank = 0}, false); },
       .run = [](Execution& op) { write_all(op, {op.input(1).to_int()}, {op.input(2)}); },
       .gradient = gradient_by_reading("TensorArrayReadV3")});
  add_stateful(
      ops, {.name = "TensorArrayReadV3",
            .doc = "One element of an array.",
            .signature = "handle: resource, index: int32, flow_in: float32 -> value: dtype",
            .lower = lower_read({.list = 2, .indices = 1, .rank = 0}),
            .run = [](Execution& op) { op.set_output(0, read_all(op, {op.input(1).to_int()})[0]); },
            .gradient = gradient_by_writing("TensorArrayWriteV3")});
  add_stateful(
      ops,
      {.name = "TensorArrayScatterV3",
       .doc = "Writes the rows of a tensor into an array.",
       .signature =
           "handle: resource, indices: int32, value: T, flow_in: float32 -> flow_out: float32",
       .shape = scalar_shape,
       .lower = [](Lowering& op) { lower_write(op, {.list = 3, .indices = 1, .rank = 1}, false); },
       .run =
           [](Execution& op) { write_all(op, op.input(1).to_ints(), unstack_items(op.input(2))); },
       .gradient = gradient_by_reading("TensorArrayGatherV3")});
  add_stateful(
      ops, {.name = "TensorArrayGatherV3",
            .doc = "Some elements of an array, stacked.",
            .signature = "handle: resource, indices: int32, flow_in: float32 -> value: dtype",
            .attrs = {{"element_shape", Shape::unknown()}},
            .shape =
                [](Inference& op) {
                  op.set_shape(0, op.with_rank(1, 1).concat(op.attr("element_shape").as_shape()));
                },
            .lower = lower_read({.list = 2, .indices = 1, .rank = 1}),
            .run = run_array_gather,
            .gradient = gradient_by_writing("TensorArrayScatterV3")});
  add_stateful(
      ops, {.name = "TensorArraySplitV3",
            .doc = "Writes a tensor into an array, as pieces with given lengths.",
            .signature =
                "handle: resource, value: T, lengths: int64, flow_in: float32 -> flow_out: float32",
            .shape = scalar_shape,
            .run = run_array_split,
            .gradient = array_split_gradient});
  add_stateful(ops,
               {.name = "TensorArrayConcatV3",
                .doc = "All elements of an array joined along their first axis, and their lengths.",
                .signature = "handle: resource, flow_in: float32 -> value: dtype, lengths: int64",
                .attrs = {{"element_shape_except0", Shape::unknown()}},
                .shape = [](Inference& op) { op.set_shape(1, {kUnknownDim}); },
                .run = run_array_concat,
                .gradient = array_concat_gradient});
}

void register_stacks(OpRegistry& ops) {
  add_stateful(ops, {.name = "StackV2",
                     .doc = "A new stack of tensors.",
                     .signature = "max_size: int32 -> handle: resource",
                     .shape = scalar_shape,
                     .run = [](Execution& op) {
                       auto stack = std::make_shared<Stack>();
                       stack->max_size = op.input(0).to_int();
                       op.set_output(0, Array::holding(DType::resource, std::move(stack)));
                     }});
  add_stateful(ops, {.name = "StackPushV2",
                     .doc = "Puts a tensor on a stack, and passes it on.",
                     .signature = "handle: resource, elem: T -> output: T",
                     .shape = [](Inference& op) { op.set_shape(0, op.shape(1)); },
                     .run =
                         [](Execution& op) {
                           Stack& stack = *op.input(0).object<Stack>();
                           require(stack.max_size < 0 || std::ssize(stack.items) < stack.max_size,
                                   "the stack is full at {} elements", stack.max_size);
                           op.set_output(0, stack.items.emplace_back(op.input(1)));
                         }});
  add_stateful(ops, {.name = "StackPopV2",
                     .doc = "Takes the top tensor off a stack.",
                     .signature = "handle: resource -> elem: elem_type",
                     .run = [](Execution& op) {
                       Items& items = op.input(0).object<Stack>()->items;
                       require(!items.empty(), "the stack is empty");
                       op.set_output(0, std::move(items.back()));
                       items.pop_back();
                     }});
}

}  // namespace

extern const OpFamily kTensorArraysFamily = {"Tensor arrays and stacks", [](OpRegistry& ops) {
                                               register_array_handles(ops);
                                               register_array_accesses(ops);
                                               register_stacks(ops);
                                             }};

}  // namespace rillet::ops
