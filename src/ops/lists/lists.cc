// Tensor lists, which are values: an update gives a new list.
#include <algorithm>

#include "core/memory_budget.h"
#include "ops/lists/stacked_lists.h"
#include "ops/lists/tensor_list.h"
#include "rillet/array.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

Shape stated_shape(const Inference& op, int input) {
  const Array* spelling = op.constant(input);
  return spelling != nullptr ? spelled_shape(*spelling) : Shape::unknown();
}

DType element_dtype(const OpContext& op) { return op.attr("element_dtype").as_dtype(); }

void check_dtype(const TensorList& list, DType dtype) {
  require(list.dtype == dtype || list.dtype == DType::invalid, "the list holds {}, not {}",
          list.dtype, dtype);
}

const TensorList& input_list(const Execution& op) {
  const TensorList& list = list_in(op.input(0));
  check_dtype(list, element_dtype(op));
  return list;
}

void check_item(const TensorList& list, const Array& item) {
  check_dtype(list, item.dtype());
  require(list.element_shape.is_compatible_with(item.shape()),
          "the list's elements have the shape {}, got {}", list.element_shape, item.type());
}

size_t checked_position(const TensorList& list, int64_t index) {
  require(index >= 0 && index < std::ssize(list.items),
          "the index {} is outside a list of {} elements", index, list.items.size());
  return index;
}

Shape element_shape(const TensorList& list, const Array& spelling) {
  return merge_shapes(list.element_shape, spelled_shape(spelling), "the element shapes");
}

// An item that was never set takes its shape from the others if it must.
Array read_item(const TensorList& list, int64_t index, const Array& spelling) {
  const Array& item = list.items[checked_position(list, index)];
  if (item.defined()) return item;
  const Shape shape = element_shape(list, spelling);
  return item_or_zeros(item, list.dtype,
                       shape.is_fully_known() ? shape : shape_of_items(list.items, shape));
}

void scatter_into(TensorList& list, const Array& rows, const Array& indices) {
  const Items items = unstack_items(rows);
  require(indices.rank() == 1 && indices.size() == std::ssize(items),
          "the indices {} do not match the rows of {}", indices.type(), rows.type());
  const Ints places = indices.to_ints();
  for (size_t i = 0; i < items.size(); ++i) {
    require(places[i] >= 0, "the index {} is negative", places[i]);
    check_item(list, items[i]);
    resize_items(list.items, std::max(std::ssize(list.items), places[i] + 1));
    list.items[places[i]] = items[i];
  }
}

void run_empty(Execution& op) {
  TensorList list({element_dtype(op), spelled_shape(op.input(0))});
  list.max_size = op.input(1).to_int();
  op.set_output(0, to_variant(std::move(list)));
}

void run_reserve(Execution& op) {
  TensorList list({element_dtype(op), spelled_shape(op.input(0))});
  resize_items(list.items, op.input(1).to_int());
  op.set_output(0, to_variant(std::move(list)));
}

void run_from_tensor(Execution& op) {
  TensorList list({op.dtype(0), spelled_shape(op.input(1))}, unstack_items(op.input(0)));
  merge_shapes(list.element_shape, op.shape(0).slice(1, op.shape(0).rank()), "the element shapes");
  op.set_output(0, to_variant(std::move(list)));
}

void run_scatter(Execution& op) {
  TensorList list({op.dtype(0), spelled_shape(op.input(2))});
  const int64_t size = op.num_inputs() > 3 ? op.input(3).to_int() : -1;
  if (size != -1) resize_items(list.items, size);
  scatter_into(list, op.input(0), op.input(1));
  require(size == -1 || std::ssize(list.items) == size,
          "the index {} is outside a list of {} elements", list.items.size() - 1, size);
  op.set_output(0, to_variant(std::move(list)));
}

void run_list_split(Execution& op) {
  TensorList list({op.dtype(0), spelled_shape(op.input(1))},
                  split_items(op.input(0), op.input(2).to_ints()));
  for (const Array& item : list.items) {
    merge_shapes(list.element_shape.slice(1, list.element_shape.rank()),
                 item.shape().slice(1, item.rank()), "the elements' later dimensions");
  }
  op.set_output(0, to_variant(std::move(list)));
}

void push_back(TensorList& list, const Array& item) {
  check_item(list, item);
  require(list.max_size < 0 || std::ssize(list.items) < list.max_size,
          "the list is full at {} elements", list.max_size);
  require_room(std::ssize(list.items), sizeof(Array));
  list.items.push_back(item);
}

void run_push_back_batch(Execution& op) {
  const Items items = unstack_items(op.input(1));
  require(op.shape(0) == Shape{std::ssize(items)}, "the lists {} do not match the rows of {}",
          op.type(0), op.type(1));
  Array& lists = op.allocate_output(0, op.shape(0));
  for (int64_t i = 0; i < lists.size(); ++i) {
    TensorList list = list_in(op.input(0).view(i, {}));
    push_back(list, items[i]);
    copy_elements(to_variant(std::move(list)), 0, lists, i, 1);
  }
}

void run_concat_lists(Execution& op) {
  Array& lists = op.allocate_output(0, op.shape(0));
  for (int64_t i = 0; i < lists.size(); ++i) {
    TensorList list = list_in(op.input(0).view(i, {}));
    const TensorList& tail = list_in(op.input(1).view(i, {}));
    check_dtype(list, tail.dtype);
    merge_shapes(list.element_shape, tail.element_shape, "the element shapes");
    require_room(std::ssize(list.items) + std::ssize(tail.items), sizeof(Array));
    list.items.insert(list.items.end(), tail.items.begin(), tail.items.end());
    copy_elements(to_variant(std::move(list)), 0, lists, i, 1);
  }
}

void run_pop_back(Execution& op) {
  require(!input_list(op).items.empty(), "the list is empty");
  TensorList& list = forward_list(op, 0, 0);
  op.set_output(1, read_item(list, std::ssize(list.items) - 1, op.input(1)));
  list.items.pop_back();
}

void run_set_item(Execution& op) {
  TensorList& list = forward_list(op, 0, 0);
  const int64_t index = op.input(1).to_int();
  check_item(list, op.input(2));
  if (op.attr("resize_if_index_out_of_bounds").as_bool() && index >= std::ssize(list.items)) {
    resize_items(list.items, index + 1);
  }
  list.items[checked_position(list, index)] = op.input(2);
}

void run_stack(Execution& op) {
  const TensorList& list = input_list(op);
  const int64_t expected = op.attr("num_elements").as_int();
  require(expected == -1 || expected == std::ssize(list.items),
          "expected a list of {} elements, got {}", expected, list.items.size());
  op.set_output(0, stack_items(list.items, element_dtype(op), element_shape(list, op.input(1))));
}

void run_list_gather(Execution& op) {
  const TensorList& list = input_list(op);
  Items picked;
  for (const int64_t index : op.input(1).to_ints())
    picked.push_back(list.items[checked_position(list, index)]);
  op.set_output(0, stack_items(picked, element_dtype(op), element_shape(list, op.input(2))));
}

// An item that was never set has the length that all share, or else its entry in leading_dims.
void run_list_concat(Execution& op) {
  const TensorList& list = input_list(op);
  const bool is_v2 = op.num_inputs() > 1;
  const Shape stated = is_v2 ? spelled_shape(op.input(1)) : op.attr("element_shape").as_shape();
  const Ints leading = is_v2 ? op.input(2).to_ints() : Ints();
  require(stated.rank() != 0 && list.element_shape.rank() != 0,
          "scalar elements cannot be concatenated");
  Shape row = merge_shapes(stated.slice(1, stated.rank()),
                           list.element_shape.slice(1, list.element_shape.rank()),
                           "the elements' later dimensions");
  int64_t shared_length = is_known(stated.dim(0)) ? stated.dim(0) : list.element_shape.dim(0);
  for (const Array& item : list.items) {
    if (item.rank() == 0) continue;
    row = merge_shapes(row, item.shape().slice(1, item.rank()), "the elements' later dimensions");
    if (!is_known(shared_length) && leading.empty()) shared_length = item.shape()[0];
  }
  Items items = list.items;
  for (size_t i = 0; i < items.size(); ++i) {
    const int64_t length =
        is_known(shared_length) || i >= leading.size() ? shared_length : leading[i];
    items[i] = item_or_zeros(items[i], element_dtype(op), Shape{length}.concat(row));
  }
  auto [joined, lengths] = concat_items(items, element_dtype(op), row);
  op.set_output(0, std::move(joined));
  op.set_output(1, std::move(lengths));
}

void run_element_shape(Execution& op) {
  op.set_output(0, spelling_of(list_in(op.input(0)).element_shape, op.output_type().dtype));
}

Tensor list_length(const Tensor& list) { return call("TensorListLength", {list}); }
Tensor all_rows(const Tensor& x) { return range(dim_of(x, 0)); }

// For an op that writes input `values` at `indices` of the list that is its first input.
void write_gradient(Backprop& op, const Tensor& indices, int values) {
  if (op.needs(values)) op.set(values, take_gradient(op.upstream(), indices, op.input(values)));
  if (op.needs(0)) op.set(0, clear_gradient(op.upstream(), indices));
}

void read_gradient(Backprop& op) { op.set(0, put_gradient(op.upstream(), op.input(1))); }

void pop_back_gradient(Backprop& op) {
  op.set(0, call("_ListAdd", {op.upstream(0), list_length(op.output(0)), op.upstream(1)}));
}

void list_split_gradient(Backprop& op) {
  const Tensor& lengths = op.input(2);
  const Tensor whole = call("TensorListResize", {op.upstream(), dim_of(lengths, 0)});
  const Tensor row = slice(shape_of(op.input(0)), {1}, {-1});
  const Tensor shape = concat({Tensor::of({-1}), row}, 0);
  op.set(0, call("TensorListConcatV2", {whole, shape, lengths},
                 {{"element_dtype", op.input(0).dtype()}}));
}

void list_concat_gradient(Backprop& op) {
  op.set(0, call("TensorListSplit", {op.upstream(), -1, op.output(1)}));
}

void resize_gradient(Backprop& op) {
  const Tensor& size = op.input(1);
  op.set(0, clear_gradient(op.upstream(), range(minimum(list_length(op.input(0)), size), size)));
}

void register_constructors(OpRegistry& ops) {
  ops.add({.name = "EmptyTensorList",
           .doc = "A list without elements.",
           .signature = "element_shape: shape_type, max_num_elements: int32 -> handle: variant",
           .shape = scalar_shape,
           .run = run_empty});
  ops.add({.name = "TensorListReserve",
           .doc = "A list of elements that read as zeros until they are set.",
           .signature = "element_shape: shape_type, num_elements: int32 -> handle: variant",
           .shape = scalar_shape,
           .run = run_reserve});
  ops.add(
      {.name = "TensorListFromTensor",
       .doc = "The rows of a tensor as a list.",
       .signature = "tensor: element_dtype, element_shape: shape_type -> output_handle: variant",
       .shape = scalar_shape,
       .lower = lower_list_from_tensor,
       .run = run_from_tensor,
       .gradient = [](Backprop& op) {
         op.set(0, take_gradient(op.upstream(), all_rows(op.input(0)), op.input(0)));
       }});
  const std::string scattered = "tensor: element_dtype, indices: int32, element_shape: shape_type";
  OpDef scatter{.name = "TensorListScatter",
                .doc = "A list with the rows of a tensor at indices.",
                .signature = scattered + " -> output_handle: variant",
                .shape = scalar_shape,
                .run = run_scatter,
                .gradient = [](Backprop& op) {
                  op.set(0, take_gradient(op.upstream(), op.input(1), op.input(0)));
                }};
  ops.add(scatter);
  scatter.name += "V2";
  scatter.signature = scattered + ", num_elements: int32 -> output_handle: variant";
  ops.add(scatter);
  ops.add({.name = "TensorListSplit",
           .doc = "A tensor cut into a list of pieces with given lengths.",
           .signature = "tensor: element_dtype, element_shape: shape_type, lengths: int64 -> "
                        "output_handle: variant",
           .shape = scalar_shape,
           .run = run_list_split,
           .gradient = list_split_gradient});
}

void register_updates(OpRegistry& ops) {
  ops.add({.name = "TensorListPushBack",
           .doc = "A list with one more element.",
           .signature = "input_handle: variant, tensor: element_dtype -> output_handle: variant",
           .shape = scalar_shape,
           .lower = lower_push_back,
           .run = [](Execution& op) { push_back(forward_list(op, 0, 0), op.input(1)); },
           .gradient = [](Backprop& op) { write_gradient(op, list_length(op.input(0)), 1); }});
  ops.add({.name = "TensorListPushBackBatch",
           .doc = "A vector of lists, each with one more element.",
           .signature = "input_handles: variant, tensor: element_dtype -> output_handles: variant",
           .shape = same_shape,
           .run = run_push_back_batch});
  ops.add({.name = "TensorListConcatLists",
           .doc = "Lists joined in pairs.",
           .signature = "input_a: variant, input_b: variant -> output: variant",
           .shape = merged_shape,
           .run = run_concat_lists});
  ops.add({.name = "TensorListPopBack",
           .doc = "A list without its last element, and that element.",
           .signature = "input_handle: variant, element_shape: int32 -> output_handle: variant, "
                        "tensor: element_dtype",
           .shape = [](Inference& op) { op.set_shape(0, {}); },
           .lower = lower_pop_back,
           .run = run_pop_back,
           .gradient = pop_back_gradient});
  ops.add({.name = "TensorListSetItem",
           .doc = "A list with one element replaced.",
           .signature =
               "input_handle: variant, index: int32, item: element_dtype -> output_handle: variant",
           .attrs = {{"resize_if_index_out_of_bounds", false}},
           .shape = scalar_shape,
           .lower =
               [](Lowering& op) {
                 lower_write(op, {.indices = 1, .rank = 0},
                             op.attr("resize_if_index_out_of_bounds").as_bool());
               },
           .run = run_set_item,
           .gradient = [](Backprop& op) { write_gradient(op, op.input(1), 2); }});
  ops.add(
      {.name = "TensorListScatterIntoExistingList",
       .doc = "A list with the rows of a tensor written at indices.",
       .signature =
           "input_handle: variant, tensor: element_dtype, indices: int32 -> output_handle: variant",
       .shape = scalar_shape,
       .run = [](Execution& op) { scatter_into(forward_list(op, 0, 0), op.input(1), op.input(2)); },
       .gradient = [](Backprop& op) { write_gradient(op, op.input(2), 1); }});
  ops.add(
      {.name = "TensorListResize",
       .doc = "A list cut or extended to a length.",
       .signature = "input_handle: variant, size: int32 -> output_handle: variant",
       .shape = scalar_shape,
       .run =
           [](Execution& op) { resize_items(forward_list(op, 0, 0).items, op.input(1).to_int()); },
       .gradient = resize_gradient});
}

void register_list_reads(OpRegistry& ops) {
  ops.add({.name = "TensorListLength",
           .doc = "The number of elements in a list.",
           .signature = "input_handle: variant -> length: int32",
           .shape = scalar_shape,
           .lower = lower_list_length(0),
           .run = [](Execution& op) {
             op.set_output(0,
                           Array::scalar(static_cast<int32_t>(list_in(op.input(0)).items.size())));
           }});
  ops.add(
      {.name = "TensorListElementShape",
       .doc = "What a list states about the shape of its elements.",
       .signature = "input_handle: variant -> element_shape: shape_type where shape_type: index",
       .lower = lower_element_shape,
       .run = run_element_shape});
  ops.add({.name = "TensorListGetItem",
           .doc = "One element of a list.",
           .signature =
               "input_handle: variant, index: int32, element_shape: int32 -> item: element_dtype",
           .shape = [](Inference& op) { op.set_shape(0, stated_shape(op, 2)); },
           .lower = lower_read({.indices = 1, .rank = 0}),
           .run =
               [](Execution& op) {
                 op.set_output(0, read_item(input_list(op), op.input(1).to_int(), op.input(2)));
               },
           .gradient = read_gradient});
  ops.add(
      {.name = "TensorListGather",
       .doc = "Some elements of a list, stacked.",
       .signature =
           "input_handle: variant, indices: int32, element_shape: int32 -> values: element_dtype",
       .shape =
           [](Inference& op) { op.set_shape(0, op.with_rank(1, 1).concat(stated_shape(op, 2))); },
       .lower = lower_read({.indices = 1, .rank = 1}),
       .run = run_list_gather,
       .gradient = read_gradient});
  ops.add({.name = "TensorListStack",
           .doc = "All elements of a list, stacked.",
           .signature = "input_handle: variant, element_shape: int32 -> tensor: element_dtype",
           .attrs = {{"num_elements", -1}},
           .shape =
               [](Inference& op) {
                 const int64_t count = std::max(op.attr("num_elements").as_int(), kUnknownDim);
                 op.set_shape(0, Shape{count}.concat(stated_shape(op, 1)));
               },
           .lower = lower_read({}),
           .run = run_stack,
           .gradient =
               [](Backprop& op) { op.set(0, call("TensorListFromTensor", {op.upstream(), -1})); }});
  OpDef concat{.name = "TensorListConcat",
               .doc = "All elements of a list joined along their first axis, and their lengths.",
               .signature = "input_handle: variant -> tensor: element_dtype, lengths: int64",
               .attrs = {{"element_shape", Shape::unknown()}},
               .shape = [](Inference& op) { op.set_shape(1, {kUnknownDim}); },
               .run = run_list_concat,
               .gradient = list_concat_gradient};
  ops.add(concat);
  concat.name += "V2";
  concat.attrs = {};
  concat.signature =
      "input_handle: variant, element_shape: shape_type, leading_dims: int64 -> tensor: "
      "element_dtype, lengths: int64";
  ops.add(concat);
}

}  // namespace

extern const OpFamily kListsFamily = {"Lists", [](OpRegistry& ops) {
                                        register_constructors(ops);
                                        register_updates(ops);
                                        register_list_reads(ops);
                                      }};

}  // namespace rillet::ops
