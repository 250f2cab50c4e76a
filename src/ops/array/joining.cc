// Ops that join tensors along an axis, and ops that cut them apart again.
#include <algorithm>

#include "ops/control/calls.h"
#include "ops/support/shape_values.h"
#include "rillet/array.h"
#include "rillet/shapes.h"

namespace rillet::ops {
namespace {

/// The elements of `count` inputs in a row, if all could be parts of a shape.
std::optional<PartialInts> joined_ints(const Inference& op, int first, int count) {
  PartialInts joined;
  for (int input = first; input < first + count; ++input) {
    const std::optional<PartialInts> part = carried_ints(op, input);
    if (!part) return std::nullopt;
    joined.insert(joined.end(), part->begin(), part->end());
  }
  return joined;
}

/// Deals the elements of an input out to the outputs, whose shapes have been set.
void deal_ints(Inference& op, int input) {
  const std::optional<PartialInts> elements = carried_ints(op, input);
  if (!elements) return;
  auto next = elements->begin();
  for (int output = 0; output < op.num_outputs(); ++output) {
    const int64_t size = op.output(output).type.shape.num_elements();
    if (!is_known(size) || size > elements->end() - next) return;
    carry_ints(op, output, PartialInts(next, next + size));
    next += size;
  }
}

/// Cuts an input along `axis` into the outputs, which have kept that axis or lost it.
void lower_cut(Lowering& op, int input, int64_t axis) {
  const ir::Value x = op.input(input);
  const int along = normalize_axis(axis, x.rank());
  int64_t start = 0;
  for (int output = 0; output < op.num_outputs(); ++output) {
    const Shape& shape = op.output_shape(output);
    const int64_t size = shape.rank() == x.rank() ? shape[along] : 1;
    op.set_output(output, ir::reshape(ir::slice_axis(x, along, start, size), shape));
    start += size;
  }
}

std::vector<Tensor> all_upstream(const Backprop& op) {
  std::vector<Tensor> parts;
  parts.reserve(op.num_outputs());
  for (int output = 0; output < op.num_outputs(); ++output) parts.push_back(op.upstream(output));
  return parts;
}

void set_all(Backprop& op, int first, const std::vector<Tensor>& gradients) {
  for (const Tensor& gradient : gradients) op.set(first++, gradient);
}

void pack_shape(Inference& op) {
  Shape shape = Shape::unknown();
  for (int input = 0; input < op.num_inputs(); ++input) {
    shape = merge_shapes(shape, op.shape(input), "the shapes of the values");
  }
  if (!shape.has_rank()) return;
  const int axis = normalize_axis(op.attr("axis").as_int(), shape.rank() + 1);
  op.set_shape(0, insert_dim(shape, axis, op.num_inputs()));
  carry_ints(op, 0, joined_ints(op, 0, op.num_inputs()));
}

void lower_pack(Lowering& op) {
  const int axis = normalize_axis(op.attr("axis").as_int(), op.output_shape().rank());
  std::vector<ir::Value> parts = op.inputs();
  for (ir::Value& part : parts) part = ir::reshape(part, insert_dim(part.shape(), axis, 1));
  op.set_output(0, ir::concat(parts, axis));
}

void pack_gradient(Backprop& op) {
  const Attrs attrs = {{"num", op.num_inputs()}, {"axis", op.attr("axis")}};
  set_all(op, 0, operation("Unpack", {op.upstream()}, attrs).outputs());
}

void unpack_shape(Inference& op) {
  const Shape& shape = op.shape(0);
  if (!shape.has_rank()) return;
  const int axis = normalize_axis(op.attr("axis").as_int(), shape.rank());
  require(compatible(shape[axis], op.num_outputs()), "cannot unpack axis {} of {} into {} tensors",
          axis, op.type(0), op.num_outputs());
  for (int output = 0; output < op.num_outputs(); ++output) {
    op.set_shape(output, remove_dim(shape, axis));
  }
  deal_ints(op, 0);
}

/// Concat and ConcatV2 differ only in whether the axis comes before or after the values.
struct ConcatInputs {
  int axis;
  int first;
  int count;
};

ConcatInputs concat_inputs(const std::string& op, int num_inputs) {
  if (op == "Concat") return {.axis = 0, .first = 1, .count = num_inputs - 1};
  return {.axis = num_inputs - 1, .first = 0, .count = num_inputs - 1};
}

void concat_shape(Inference& op) {
  const auto [axis_index, first, count] = concat_inputs(op.node().op, op.num_inputs());
  int rank = -1;
  for (int input = first; input < first + count; ++input) {
    rank = std::max(rank, op.with_min_rank(input, 1).rank());
  }
  Shape shape = Shape::unknown(rank);
  if (const std::optional<int> axis = axis_input(op, axis_index, rank)) {
    int64_t total = 0;
    for (int input = first; input < first + count; ++input) {
      Shape part = op.with_rank(input, rank);
      total = add_dims(total, part[*axis]);
      part[*axis] = kUnknownDim;
      require(part.is_compatible_with(shape), "shapes may differ only along axis {}, got {} and {}",
              *axis, op.shape(first), op.shape(input));
      shape = merge_shapes(shape, part, "the shapes of the values");
    }
    shape[*axis] = total;
  }
  op.set_shape(0, shape);
  carry_ints(op, 0, joined_ints(op, first, count));
}

void lower_concat(Lowering& op) {
  const auto [axis, first, count] = concat_inputs(op.node().op, op.num_inputs());
  op.set_output(0, ir::concat(op.inputs(first, first + count), static_cast<int>(op.integer(axis))));
}

void concat_gradient(Backprop& op) {
  const auto [axis_index, first, count] = concat_inputs(op.operation().op(), op.num_inputs());
  const Tensor& axis = op.input(axis_index);
  const Array* known_axis = constant_value(axis);
  Ints known_sizes;
  for (int input = first; input < first + count; ++input) {
    known_sizes.push_back(known_axis ? op.input(input).shape().dim(known_axis->to_int())
                                     : kUnknownDim);
  }
  if (std::all_of(known_sizes.begin(), known_sizes.end(), is_known)) {
    set_all(op, first, split_sizes(op.upstream(), known_sizes, axis));
    return;
  }
  std::vector<Tensor> sizes;
  for (int input = first; input < first + count; ++input) {
    sizes.push_back(shapes::size(runtime_shape(op.input(input), DType::int64), axis));
  }
  set_all(op, first, split_sizes(op.upstream(), stack(sizes), axis));
}

void split_shape(Inference& op) {
  const int parts = op.num_outputs();
  require(parts > 0, "num_split must be positive, got {}", parts);
  Shape shape = op.with_min_rank(1, 1);
  if (const std::optional<int> axis = axis_input(op, 0, shape.rank()); !axis) {
    shape = Shape::unknown(shape.rank());
  } else if (is_known(shape[*axis])) {
    require(shape[*axis] % parts == 0, "cannot split axis {} of {} into {} equal parts", *axis,
            op.type(1), parts);
    shape[*axis] /= parts;
  }
  for (int output = 0; output < parts; ++output) op.set_shape(output, shape);
  deal_ints(op, 1);
}

/// The sizes of the parts of an axis of size `total`, with a -1 among those `given` worked out.
Ints part_sizes(const PartialInts& given, int64_t total) {
  Ints sizes;
  std::optional<size_t> rest;
  int64_t sum = 0;
  for (const std::optional<int64_t>& size : given) {
    require(size.value_or(0) >= -1, "a size must be -1 or more, got {}", size.value_or(0));
    if (size == -1) {
      require(!rest, "only one size may be -1");
      rest = sizes.size();
    } else {
      sum = add_dims(sum, size.value_or(kUnknownDim));
    }
    sizes.push_back(size.value_or(kUnknownDim));
  }
  if (!is_known(sum) || !is_known(total)) return sizes;
  require(rest ? sum <= total : sum == total, "the sizes {} do not add up to the {} of the axis",
          to_string(sizes), total);
  if (rest) sizes[*rest] = total - sum;
  return sizes;
}

void split_sizes_shape(Inference& op) {
  const int parts = op.num_outputs();
  require(parts > 0 && compatible(op.with_rank(1, 1)[0], parts),
          "size_splits must hold one size for each of {} parts, got {}", parts, op.type(1));
  Shape shape = op.with_min_rank(0, 1);
  const std::optional<int> axis = axis_input(op, 2, shape.rank());
  if (!axis) {
    for (int output = 0; output < parts; ++output)
      op.set_shape(output, Shape::unknown(shape.rank()));
    return;
  }
  const Ints sizes = part_sizes(op.partial_ints(1).value_or(PartialInts(parts)), shape[*axis]);
  for (int output = 0; output < parts; ++output) {
    shape[*axis] = sizes[output];
    op.set_shape(output, shape);
  }
  deal_ints(op, 0);
}

void register_joins(OpRegistry& registry) {
  registry.add({.name = "Pack",
                .doc = "Joins tensors of one shape along a new axis.",
                .signature = "values: N*T -> output: T",
                .attrs = {{"axis", 0}},
                .shape = pack_shape,
                .lower = lower_pack,
                .gradient = pack_gradient});
  registry.add({.name = "ConcatV2",
                .doc = "Joins tensors along an axis.",
                .signature = "values: N*T, axis: Tidx -> output: T where Tidx: index",
                .shape = concat_shape,
                .lower = lower_concat,
                .gradient = concat_gradient});
  registry.add({.name = "Concat",
                .doc = "ConcatV2 with the axis first.",
                .signature = "concat_dim: int32, values: N*T -> output: T",
                .shape = concat_shape,
                .lower = lower_concat,
                .gradient = concat_gradient});
}

void register_joining_ops(OpRegistry& registry) {
  register_joins(registry);
  registry.add(
      {.name = "Unpack",
       .doc = "Takes a tensor apart along an axis, which the parts lose.",
       .signature = "value: T -> output: num*T",
       .attrs = {{"axis", 0}},
       .shape = unpack_shape,
       .lower = [](Lowering& op) { lower_cut(op, 0, op.attr("axis").as_int()); },
       .gradient =
           [](Backprop& op) { op.set(0, stack(all_upstream(op), op.attr("axis").as_int())); }});
  registry.add(
      {.name = "Split",
       .doc = "Cuts a tensor into equal parts along an axis.",
       .signature = "split_dim: int32, value: T -> output: num_split*T",
       .shape = split_shape,
       .lower = [](Lowering& op) { lower_cut(op, 1, op.integer(0)); },
       .gradient = [](Backprop& op) { op.set(1, concat(all_upstream(op), op.input(0))); }});
  registry.add(
      {.name = "SplitV",
       .doc = "Cuts a tensor into parts of given sizes along an axis.",
       .signature = "value: T, size_splits: Tlen, split_dim: int32 -> output: num_split*T "
                    "where Tlen: int8|index",
       .shape = split_sizes_shape,
       .lower = [](Lowering& op) { lower_cut(op, 0, op.integer(2)); },
       .gradient = [](Backprop& op) { op.set(0, concat(all_upstream(op), op.input(2))); }});
  registry.add(
      expanded_op({.name = "ParallelConcat",
                   .doc = "Single rows, joined.",
                   .signature = "values: N*T -> output: T",
                   .shape = [](Inference& op) { op.set_shape(0, op.attr("shape").as_shape()); }},
                  [](const Node& /*node*/, const std::vector<Tensor>& rows) {
                    return std::vector{concat(rows, 0)};
                  }));
}

}  // namespace

extern const OpFamily kJoiningFamily = {"Joining and splitting", register_joining_ops};

}  // namespace rillet::ops
