// Ops that look for elements: the nonzero ones, the distinct ones, or a place in sorted order.
#include <algorithm>

#include "core/dispatch.h"
#include "ops/support/host_arrays.h"
#include "ops/support/key_index.h"
#include "ops/support/shape_values.h"

namespace rillet::ops {
namespace {

// Without a branch, which would be as hard to predict as the data.
Ints nonzero_offsets(const Array& x) {
  Ints offsets;
  dispatch(kBoolType | kRealTypes | kComplexTypes, x.dtype(), [&]<class T>() {
    const std::span<const T> elements = x.data<T>();
    const auto is_set = [](const T& element) { return element != T(); };
    offsets.resize(std::ranges::count_if(elements, is_set));
    for (int64_t i = 0, found = 0; found < std::ssize(offsets); ++i) {
      offsets[found] = i;
      found += static_cast<int64_t>(is_set(elements[i]));
    }
  });
  return offsets;
}

void run_where(Execution& op) {
  const Shape& shape = op.shape(0);
  const Ints offsets = nonzero_offsets(op.input(0));
  int64_t* position =
      op.allocate_output(0, {std::ssize(offsets), shape.rank()}).mutable_data<int64_t>().data();
  if (shape.rank() == 0) return;
  for (int64_t offset : offsets) {
    for (int axis = shape.rank() - 1; axis > 0; --axis) {
      position[axis] = offset % shape[axis];
      offset /= shape[axis];
    }
    position[0] = offset;
    position += shape.rank();
  }
}

/// Takes [a, b, inner] to [b, a, inner].
Array swap_leading_axes(const Array& x) {
  const int64_t a = x.shape()[0];
  const int64_t b = x.shape()[1];
  const Shape swapped = {b, a, x.shape()[2]};
  if (a == 1 || b == 1 || x.size() == 0) return x.reshaped(swapped);
  Ints rows(a * b);
  for (int64_t i = 0; i < a * b; ++i) rows[i] = i % a * b + i / a;
  return take_rows(x.reshaped({a * b, x.shape()[2]}), rows).reshaped(swapped);
}

/// The axis that the V2 ops name in a list of one. Without one, x must be a vector.
int unique_axis(const Ints& axes, const Shape& shape) {
  require(axes.size() <= 1, "axis must hold at most one number, got {}", to_string(axes));
  require(!axes.empty() || shape.rank() == 1, "x must be a vector, got the shape {}", shape);
  return axes.empty() ? 0 : normalize_axis(axes[0], shape.rank());
}

void unique_shape(Inference& op) {
  const bool has_axis = op.num_inputs() == 2;
  if (has_axis) op.with_rank(1, 1);
  for (int output = 1; output < op.num_outputs(); ++output) op.set_shape(output, {kUnknownDim});
  Shape shape = has_axis ? op.shape(0) : op.with_rank(0, 1);
  const std::optional<Ints> axes = has_axis ? op.ints(1) : Ints();
  if (!axes || !shape.has_rank()) {
    op.set_shape(0, Shape::unknown(shape.rank()));
    return;
  }
  const int axis = unique_axis(*axes, shape);
  op.set_shape(1, {shape[axis]});
  shape[axis] = kUnknownDim;
  op.set_shape(0, shape);
}

void run_unique(Execution& op) {
  const Ints axes = op.num_inputs() == 2 ? op.input(1).to_ints() : Ints();
  Shape shape = op.shape(0);
  const int axis = unique_axis(axes, shape);
  const int64_t outer = shape.slice(0, axis).num_elements();
  const int64_t inner = shape.slice(axis + 1, shape.rank()).num_elements();
  const Array slices = swap_leading_axes(op.input(0).reshaped({outer, shape[axis], inner}));
  KeyIndex index({slices.dtype(), {outer, inner}});
  const Ints places = index.insert(Keys(slices, shape[axis]));
  shape[axis] = index.size();
  op.set_output(0, swap_leading_axes(index.keys()).reshaped(shape));
  set_int_output(op, 1, places);
  if (op.num_outputs() < 3) return;
  Ints counts(index.size());
  for (const int64_t place : places) ++counts[place];
  set_int_output(op, 2, counts);
}

void list_diff_shape(Inference& op) {
  for (int i = 0; i < 2; ++i) {
    op.with_rank(i, 1);
    op.set_shape(i, {kUnknownDim});
  }
}

void run_list_diff(Execution& op) {
  KeyIndex excluded({op.dtype(1), {}});
  excluded.insert(Keys(op.input(1), op.input(1).size()));
  const Keys x(op.input(0), op.input(0).size());
  Ints kept;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (excluded.find(x, i) == KeyIndex::kAbsent) kept.push_back(i);
  }
  op.set_output(0, take_rows(op.input(0), kept));
  set_int_output(op, 1, kept);
}

void bound_shape(Inference& op) {
  Shape shape = op.with_rank(1, 2);
  shape[0] = merge_dims(op.with_rank(0, 2)[0], shape[0], "the batches of sorted_inputs and values");
  op.set_shape(0, shape);
}

template <class T>
Ints search_rows(const Array& sorted, const Array& values, bool upper) {
  Ints places(values.size());
  const std::span<const T> all = values.data<T>();
  const int64_t length = sorted.shape()[1];
  parallel_for(values.size(), ItemCost(40), [&](int64_t i) {
    const T* row = sorted.data<T>().data() + i / values.shape()[1] * length;
    const T* place = std::partition_point(row, row + length, [&](const T& element) {
      return upper ? !(all[i] < element) : element < all[i];
    });
    places[i] = place - row;
  });
  return places;
}

OpDef bound_op(OpDef def, bool upper) {
  def.signature = "sorted_inputs: T, values: T -> output: out_type where T: real, out_type: index";
  def.attrs = {{"out_type", DType::int32}};
  def.shape = bound_shape;
  def.lower = [upper](Lowering& op) {
    lower_to_host_call(op, [upper](std::span<const Array> operands, std::span<Array> results) {
      Ints places;
      dispatch(kRealTypes, operands[0].dtype(),
               [&]<class T>() { places = search_rows<T>(operands[0], operands[1], upper); });
      set_ints(results[0], places);
    });
  };
  def.gradient = no_gradient;
  return def;
}

void register_unique(OpRegistry& registry, bool with_counts, bool with_axis) {
  registry.add(
      {.name = std::string("Unique") + (with_counts ? "WithCounts" : "") + (with_axis ? "V2" : ""),
       .doc = fmt::format("The distinct {}, in order of appearance{}.",
                          with_axis ? "slices along an axis" : "elements of a vector",
                          with_counts ? ", and their counts" : ""),
       .signature =
           fmt::format("x: T{} -> y: T, idx: out_idx{} where out_idx: index{}",
                       with_axis ? ", axis: Taxis" : "", with_counts ? ", count: out_idx" : "",
                       with_axis ? ", Taxis: index" : ""),
       .attrs = {{"out_idx", DType::int32}},
       .shape = unique_shape,
       .run = run_unique});
}

void register_searching_ops(OpRegistry& registry) {
  registry.add({.name = "Where",
                .doc = "The positions of the true or nonzero elements.",
                .signature = "input: T -> index: int64 where T: number|bool",
                .shape = [](Inference& op) { op.set_shape(0, {kUnknownDim, op.shape(0).rank()}); },
                .run = run_where,
                .gradient = no_gradient});
  for (const bool with_counts : {false, true}) {
    for (const bool with_axis : {false, true}) register_unique(registry, with_counts, with_axis);
  }
  registry.add({.name = "ListDiff",
                .doc = "The elements of one vector that are not in another.",
                .signature = "x: T, y: T -> out: T, idx: out_idx where out_idx: index",
                .attrs = {{"out_idx", DType::int32}},
                .shape = list_diff_shape,
                .run = run_list_diff});
  registry.add(bound_op(
      {.name = "LowerBound", .doc = "The first places where values fit into sorted rows."}, false));
  registry.add(bound_op(
      {.name = "UpperBound", .doc = "The last places where values fit into sorted rows."}, true));
}

}  // namespace

extern const OpFamily kSearchingFamily = {"Searching", register_searching_ops};

}  // namespace rillet::ops
