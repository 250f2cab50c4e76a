// What the list ops share, and the linear ops on the gradients of lists.
#include "ops/lists/tensor_list.h"

#include <algorithm>

#include "core/limits.h"
#include "ops/lists/stacked_lists.h"

namespace rillet::ops {
namespace {

// The depth of the lists within one at `depth`.
int deeper(int depth) {
  if (depth >= limits().max_nesting) {
    fail(ErrorCode::resource_exhausted, "lists are nested more than {} deep, the limit max_nesting",
         limits().max_nesting);
  }
  return depth + 1;
}

Array zeros_like(const Array& value, int depth = 0) {
  if (value.dtype() != DType::variant) return Array::zeros(value.dtype(), value.shape());
  Array result(value.type());
  for (int64_t i = 0; i < value.size(); ++i) {
    check_stop();
    TensorList zeros = list_in(value.view(i, {}));
    Array last;  // Items of one shape share their zeros.
    for (Array& item : zeros.items) {
      if (!item.defined()) continue;
      if (item.type() != last.type() || item.dtype() == DType::variant)
        last = zeros_like(item, deeper(depth));
      item = last;
    }
    result.mutable_data<Handle>()[i] = std::make_shared<TensorList>(std::move(zeros));
  }
  return result;
}

void accumulate(TensorList& sum, const TensorList& term, int depth = 0);

void accumulate(Array& sum, const Array& term, int depth = 0) {
  if (!term.defined()) return;
  if (!sum.defined()) {
    sum = term;
  } else if (term.dtype() == DType::variant) {
    TensorList nested = list_in(sum);
    accumulate(nested, list_in(term), deeper(depth));
    sum = to_variant(std::move(nested));
  } else {
    require(sum.type() == term.type(), "cannot add the list elements {} and {}", sum.type(),
            term.type());
    if (term.dtype() != DType::boolean && !holds_objects(term.dtype())) {
      sum = combine_arrays(ir::ScalarOp::add, sum, term);
    }
  }
}

void accumulate(TensorList& sum, const TensorList& term, int depth) {
  check_stop();  // Nested lists that share their items are exponentially large.
  sum.element_shape =
      merge_shapes(sum.element_shape, term.element_shape, "the lists' element shapes");
  const bool may_differ = sum.is_open_ended || term.is_open_ended || sum.dtype == DType::invalid;
  require(may_differ || sum.items.size() == term.items.size(),
          "cannot add lists of {} and {} elements", sum.items.size(), term.items.size());
  sum.is_open_ended = sum.is_open_ended || term.is_open_ended;
  if (sum.items.size() < term.items.size()) sum.items.resize(term.items.size());
  for (size_t i = 0; i < term.items.size(); ++i) accumulate(sum.items[i], term.items[i], depth);
}

void run_take(Execution& op) {
  const Items& items = list_in(op.input(0)).items;
  const Array& like = op.input(2);
  Items picked;
  for (const int64_t index : op.input(1).to_ints()) {
    picked.push_back(index >= 0 && index < std::ssize(items) ? items[index] : Array());
  }
  if (op.input(1).rank() == 0) {
    op.set_output(0, picked[0].defined() ? picked[0] : zeros_like(like));
  } else {
    op.set_output(0, stack_items(picked, like.dtype(), like.shape().slice(1, like.rank())));
  }
}

void run_add(Execution& op) {
  const Items values = op.input(1).rank() == 0 ? Items{op.input(2)} : unstack_items(op.input(2));
  const Ints indices = op.input(1).to_ints();
  require(indices.size() == values.size(), "there are {} indices for {} rows", indices.size(),
          values.size());
  TensorList& list = forward_list(op, 0, 0);
  for (size_t i = 0; i < indices.size(); ++i) {
    require(indices[i] >= 0, "the index {} is negative", indices[i]);
    resize_items(list.items, std::max(std::ssize(list.items), indices[i] + 1));
    accumulate(list.items[indices[i]], values[i]);
  }
}

void run_clear(Execution& op) {
  const Ints indices = op.input(1).to_ints();
  Items& items = forward_list(op, 0, 0).items;
  for (const int64_t index : indices) {
    if (index >= 0 && index < std::ssize(items)) items[index] = {};
  }
}

void register_list_gradient_ops(OpRegistry& ops) {
  ops.add({.name = "_ListTake",
           .doc = "Items of a list's gradient, or zeros.",
           .signature = "list: variant, indices: int32, like: T -> values: T",
           .shape = [](Inference& op) { op.set_shape(0, op.shape(2)); },
           .lower = lower_read({.indices = 1, .is_checked = false}),
           .run = run_take,
           .gradient = [](Backprop& op) { op.set(0, put_gradient(op.upstream(), op.input(1))); }});
  ops.add({.name = "_ListAdd",
           .doc = "A list's gradient with values added to some items.",
           .signature = "list: variant, indices: int32, values: T -> output: variant",
           .shape = scalar_shape,
           .lower = [](Lowering& op) { lower_write(op, {.indices = 1}, true, ir::ScalarOp::add); },
           .run = run_add,
           .gradient =
               [](Backprop& op) {
                 pass_gradient(op);
                 op.set(2, take_gradient(op.upstream(), op.input(1), op.input(2)));
               }});
  ops.add(
      {.name = "_ListClear",
       .doc = "A list's gradient with some items set to zero.",
       .signature = "list: variant, indices: int32 -> output: variant",
       .shape = scalar_shape,
       .lower =
           [](Lowering& op) {
             lower_write(op, {.indices = 1, .values = -1, .is_checked = false}, false);
           },
       .run = run_clear,
       .gradient = [](Backprop& op) { op.set(0, clear_gradient(op.upstream(), op.input(1))); }});
}

}  // namespace

extern const OpFamily kTensorListFamily = {"Lists", register_list_gradient_ops};

Shape spelled_shape(const Array& spelling) {
  const Ints sizes = spelling.to_ints();
  if (spelling.rank() == 0) {
    require(sizes[0] == -1, "a scalar element shape must be -1, got {}", sizes[0]);
    return Shape::unknown();
  }
  require(spelling.rank() == 1 &&
              std::all_of(sizes.begin(), sizes.end(), [](int64_t size) { return size >= -1; }),
          "{} is not an element shape", to_string(sizes));
  return sizes;
}

Array spelling_of(const Shape& shape, DType dtype) {
  return shape.has_rank() ? Array::from_ints(dtype, shape.to_vector()) : Array::number(dtype, -1);
}

TensorList& forward_list(Execution& op, int input, int output) {
  Array variant = op.take_input(input);
  if (!variant.is_exclusive() || variant.item<Handle>().use_count() > 1)
    variant = to_variant(list_in(variant));
  TensorList& list = *variant.object<TensorList>();
  op.set_output(output, std::move(variant));
  return list;
}

void add_variants(Execution& op) {
  if (op.shape(0).rank() == 0) {
    TensorList& sum = forward_list(op, 0, 0);
    for (int i = 1; i < op.num_inputs(); ++i) accumulate(sum, list_in(op.input(i)));
    return;
  }
  Array& result = op.allocate_output(0, op.shape(0));
  for (int64_t element = 0; element < result.size(); ++element) {
    Array sum;
    for (int i = 0; i < op.num_inputs(); ++i) accumulate(sum, op.input(i).view(element, {}));
    copy_elements(sum, 0, result, element, 1);
  }
}

void zero_variant(Execution& op) { op.set_output(0, zeros_like(op.input(0))); }

Tensor take_gradient(const Tensor& list, const Tensor& indices, const Tensor& like) {
  return call("_ListTake", {list, indices, like});
}

Gradient put_gradient(const Tensor& values, const Tensor& indices) {
  return Gradient::sparse(indices, values,
                          to_tensor(to_variant(TensorList({.is_open_ended = true}))));
}

Tensor clear_gradient(const Tensor& list, const Tensor& indices) {
  return call("_ListClear", {list, indices});
}

}  // namespace rillet::ops
