#include "ops/lists/stacked_lists.h"

#include <algorithm>

#include "ops/lists/tensor_list.h"
#include "runtime/lowering/lowering.h"

namespace rillet::ops {
namespace {

using ir::Value;

StackedList list_at(Lowering& op, int input) {
  std::optional<StackedList> list = LoweringScope::of(op).list_behind(op.input(input));
  if (!list) op.run_instead();
  return *std::move(list);
}

void set_list(Lowering& op, const StackedList& list, const ListHistory& history = {}) {
  const int last = op.num_outputs() - 1;
  op.set_output(last, LoweringScope::of(op).list_value(list, op.output_dtype(last), history));
}

Value indices_of(Lowering& op, const ListAccess& access) {
  const Value indices = op.input(access.indices);
  lowering_needs(access.rank < 0 ? indices.rank() <= 1 : indices.rank() == access.rank);
  return indices;
}

// Makes sure that the list has rows, for items of this type.
void hold(Lowering& op, StackedList& list, const Type& item) {
  lowering_needs((list.dtype == item.dtype || list.dtype == DType::invalid) &&
                 list.element_shape.is_compatible_with(item.shape) && item.shape.is_fully_known() &&
                 (!list.rows.defined() || list.item_type() == item));
  if (list.rows.defined()) return;
  lowering_needs(!holds_objects(item.dtype));
  list.rows = op.builder().fill(item.dtype, Shape{1}.concat(item.shape), 0);
}

void grow_to(Lowering& op, StackedList& list, int64_t size) {
  if (size <= list.size) return;
  ir::Padding padding(list.rows.rank());
  padding[0].high = size - list.size;
  list.rows = pad(LoweringScope::of(op).rows_of(list), 0.0, padding);
  list.size = size;
}

Value items_at(LoweringScope& scope, const StackedList& list, Value indices) {
  // A loop records a weight, or a shape, as one row. Its gradient should see through to that.
  if (list.rows.dim(0) != 1 || list.is_open_ended) return gather(scope.rows_of(list), indices);
  const Shape item = list.item_type().shape;
  return broadcast_to(scope.local(reshape(list.rows, item)), indices.shape().concat(item));
}

void read_items(const ListAccess& access, Lowering& op) {
  LoweringScope& scope = LoweringScope::of(op);
  StackedList list = list_at(op, access.list);
  const Value indices = access.indices < 0 ? Value() : indices_of(op, access);
  const Shape leading = indices.defined() ? indices.shape() : Shape{list.size};
  const Shape stated = op.output_shape().slice(leading.rank(), op.output_shape().rank());
  const Shape known = list.rows.defined() ? list.item_type().shape : list.element_shape;
  lowering_needs(leading.concat(known).is_compatible_with(op.output_shape()));
  hold(op, list, {op.output_dtype(), merge_shapes(known, stated, "the element shapes")});
  if (!indices.defined()) return op.set_output(0, scope.rows_of(list));
  if (access.is_checked) check_indices(indices, list.size, "the index");
  op.set_output(0, items_at(scope, list, indices));
}

}  // namespace

LoweringRule lower_read(ListAccess access) { return std::bind_front(read_items, access); }

void lower_write(Lowering& op, ListAccess access, bool grows, ir::ScalarOp combiner) {
  LoweringScope& scope = LoweringScope::of(op);
  StackedList list = list_at(op, access.list);
  const Value indices = indices_of(op, access);
  if (access.values < 0 && !list.rows.defined()) return set_list(op, list);
  // Alone, a write is quicker on the host, which also remembers what was never set.
  lowering_needs(list.rows.defined() || scope.must_compile());
  const Value values =
      access.values >= 0
          ? op.input(access.values)
          : op.builder().fill(list.rows.dtype(), indices.shape().concat(list.item_type().shape), 0);
  lowering_needs(values.shape().slice(0, indices.rank()) == indices.shape());
  ListHistory history;
  if (!list.rows.defined() && indices.rank() == 0) history.only_item = {indices, values};
  hold(op, list, {values.dtype(), values.shape().slice(indices.rank(), values.rank())});
  if (access.is_checked && (grows || list.is_open_ended)) {
    const Array* known = op.constant(access.indices);
    // In a loop, a gradient is added where the forward turn has read.
    const bool is_inside = combiner == ir::ScalarOp::add && !list.is_open_ended && scope.depth > 0;
    lowering_needs(known != nullptr || is_inside);
    if (known != nullptr && known->size() > 0)
      grow_to(op, list, std::ranges::max(known->to_ints()) + 1);
  }
  if (access.is_checked) check_indices(indices, list.size, "the index");
  list.rows = scatter(combiner, scope.rows_of(list), indices, values);
  set_list(op, list, history);
}

LoweringRule lower_list_length(int list) {
  return [list](Lowering& op) {
    op.set_output(0,
                  op.builder().scalar(DType::int32, static_cast<double>(list_at(op, list).size)));
  };
}

void lower_push_back(Lowering& op) {
  StackedList list = list_at(op, 0);
  lowering_needs(LoweringScope::of(op).must_compile() && list.size != list.max_size);
  hold(op, list, op.type(1));
  const Value row = reshape(op.input(1), Shape{1}.concat(op.shape(1)));
  list.rows = ir::concat({LoweringScope::of(op).rows_of(list), row}, 0);
  ++list.size;
  set_list(op, list, {.pushed_onto = op.input(0).id()});
}

void lower_pop_back(Lowering& op) {
  LoweringScope& scope = LoweringScope::of(op);
  StackedList list = list_at(op, 0);
  lowering_needs(scope.must_compile() && list.size > 0 && list.rows.defined() &&
                 list.rows.dtype() == op.output_dtype(1));
  const Value last = list.remaining.defined()
                         ? list.remaining - 1
                         : op.builder().scalar(DType::int64, static_cast<double>(list.size - 1));
  op.set_output(1, items_at(scope, list, last));
  if (list.remaining.defined()) {
    list.remaining = last;
  } else {
    list = scope.first_items(list, list.size - 1);
  }
  op.set_output(0, scope.list_value(list, DType::variant, {.popped_from = op.input(0).id()}));
}

void lower_list_sum(Lowering& op) {
  LoweringScope& scope = LoweringScope::of(op);
  lowering_needs(scope.must_compile());
  StackedList sum = list_at(op, 0);
  sum.rows = {};
  std::vector<std::pair<Value, Value>> lone_items;
  for (int input = 0; input < op.num_inputs(); ++input) {
    StackedList term = list_at(op, input);
    lowering_needs(term.size == sum.size && !term.is_open_ended &&
                   term.element_shape.is_compatible_with(sum.element_shape));
    sum.element_shape = merge_shapes(sum.element_shape, term.element_shape, "the element shapes");
    if (const auto lone = scope.history_of(op.input(input)).only_item) {
      lone_items.push_back(*lone);
    } else if (term.rows.defined()) {
      const bool is_first = !sum.rows.defined();
      hold(op, sum, term.item_type());
      lowering_needs(sum.rows.dtype() != DType::boolean);
      sum.rows = is_first ? scope.rows_of(term) : sum.rows + scope.rows_of(term);
    }
  }
  // TensorFlow's gradient of a read is such a list, and a turn should not pass over all its rows.
  for (const auto& [index, item] : lone_items) {
    hold(op, sum, item.type());
    lowering_needs(item.dtype() != DType::boolean);
    sum.rows = scatter(ir::ScalarOp::add, scope.rows_of(sum), index, item);
  }
  set_list(op, sum);
}

void lower_element_shape(Lowering& op) {
  const Array spelling = spelling_of(list_at(op, 0).element_shape, op.output_dtype());
  op.set_output(0, op.builder().constant(spelling));
}

void lower_list_from_tensor(Lowering& op) {
  lowering_needs(op.constant(1) != nullptr && op.shape(0).rank() > 0 &&
                 !holds_objects(op.dtype(0)));
  StackedList list{{op.dtype(0), spelled_shape(*op.constant(1))}, op.shape(0)[0], op.input(0)};
  hold(op, list, list.item_type());
  set_list(op, list);
}

void lower_zero_list(Lowering& op) {
  StackedList list = list_at(op, 0);
  if (const Value rows = std::exchange(list.rows, {}); rows.defined())
    hold(op, list, {rows.dtype(), rows.shape().slice(1, rows.rank())});
  set_list(op, list);
}

void lower_new_tensor_array(Lowering& op) {
  lowering_needs(LoweringScope::of(op).mode == LoweringScope::Mode::prepared && op.integer(0) >= 0);
  op.set_output(0, op.builder().fill(DType::resource, {}, 0));
  set_list(op, {{.dtype = op.attr("dtype").as_dtype(),
                 .element_shape = op.attr("element_shape").as_shape(),
                 .is_open_ended = op.attr("dynamic_size").as_bool()},
                op.integer(0)});
}

}  // namespace rillet::ops
