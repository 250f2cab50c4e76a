// Ops that read shapes, and ops that compute on them.
#include <algorithm>
#include <limits>

#include "ops/support/host_arrays.h"
#include "ops/support/shape_values.h"

namespace rillet::ops {
namespace {

/// Sets an output to a constant.
void lower_sizes(Lowering& op, int output, const Ints& sizes) {
  const Type& type = op.output_type(output);
  for (const int64_t size : sizes) {
    require(type.dtype == DType::int64 || size <= std::numeric_limits<int32_t>::max(),
            "the size {} does not fit in int32", size);
  }
  op.set_output(output, op.builder().constant(Array::from_ints(type.dtype, sizes, type.shape)));
}

void shapes_shape(Inference& op) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    op.set_shape(i, {op.shape(i).has_rank() ? op.shape(i).rank() : kUnknownDim});
    if (op.shape(i).has_rank()) carry_ints(op, i, to_partial_ints(op.shape(i)));
  }
}

void lower_shapes(Lowering& op) {
  for (int i = 0; i < op.num_inputs(); ++i) lower_sizes(op, i, op.shape(i).to_vector());
}

/// An op that gives one number, which `measure` finds from the input's shape or reports as -1.
OpDef measure_op(OpDef def, int64_t (*measure)(const Shape&)) {
  def.shape = [measure](Inference& op) {
    op.set_shape(0, {});
    carry_ints(op, 0, to_partial_ints({measure(op.shape(0))}));
  };
  def.lower = [measure](Lowering& op) { lower_sizes(op, 0, {measure(op.shape(0))}); };
  def.gradient = no_gradient;
  def.reads_only_shapes = true;
  return def;
}

Shape broadcast_inputs(const Inference& op) {
  op.with_rank(0, 1);
  op.with_rank(1, 1);
  return broadcast_shapes(op.as_shape(0), op.as_shape(1));
}

void broadcast_args_shape(Inference& op) {
  const Shape shape = broadcast_inputs(op);
  op.set_shape(0, {shape.has_rank() ? shape.rank() : kUnknownDim});
  if (shape.has_rank()) carry_ints(op, 0, to_partial_ints(shape));
}

/// The axes of the broadcast result along which `shape` has size 1 or no axis at all.
Ints summed_axes(const Ints& shape, const Ints& other) {
  Ints axes;
  if (shape == other) return axes;
  const int64_t missing = std::max<int64_t>(std::ssize(other) - std::ssize(shape), 0);
  for (int64_t axis = 0; axis < missing + std::ssize(shape); ++axis) {
    if (axis < missing || shape[axis - missing] == 1) axes.push_back(axis);
  }
  return axes;
}

void broadcast_gradient_args_shape(Inference& op) {
  broadcast_inputs(op);
  const std::optional<Ints> a = op.ints(0);
  const std::optional<Ints> b = op.ints(1);
  op.set_shape(0, {a && b ? std::ssize(summed_axes(*a, *b)) : kUnknownDim});
  op.set_shape(1, {a && b ? std::ssize(summed_axes(*b, *a)) : kUnknownDim});
}

void lower_broadcast_gradient_args(Lowering& op) {
  lower_sizes(op, 0, summed_axes(op.ints(0), op.ints(1)));
  lower_sizes(op, 1, summed_axes(op.ints(1), op.ints(0)));
}

void concat_offset_shape(Inference& op) {
  op.with_rank(0, 0);
  Shape shape = Shape::unknown(1);
  for (int i = 1; i < op.num_inputs(); ++i) {
    shape = merge_shapes(shape, op.shape(i), "the ranks of the parts");
  }
  for (int i = 0; i < op.num_outputs(); ++i) op.set_shape(i, shape);
}

void lower_concat_offset(Lowering& op) {
  Ints expected = op.ints(1);
  const int axis = normalize_axis(op.integer(0), std::ssize(expected));
  Ints offset(expected.size());
  for (int i = 0; i < op.num_outputs(); ++i) {
    const Ints part = op.ints(i + 1);
    expected[axis] = part[axis];
    require(part == expected, "shapes may differ only along axis {}, got {} and {}", axis,
            to_string(op.ints(1)), to_string(part));
    lower_sizes(op, i, offset);
    offset[axis] = checked_add(offset[axis], part[axis]);
  }
}

Ints inverted(const Ints& permutation) {
  Ints inverse(permutation.size(), -1);
  for (int64_t i = 0; i < std::ssize(permutation); ++i) {
    const int64_t place = permutation[i];
    require(place >= 0 && place < std::ssize(permutation), "x[{}] = {} is not in [0, {})", i, place,
            permutation.size());
    require(inverse[place] < 0, "x is not a permutation: {} appears twice", place);
    inverse[place] = i;
  }
  return inverse;
}

void invert_permutation_shape(Inference& op) {
  op.set_shape(0, op.with_rank(0, 1));
  if (const Array* permutation = op.constant(0)) {
    const Ints inverse = inverted(permutation->to_ints());
    carry_ints(op, 0, PartialInts(inverse.begin(), inverse.end()));
  }
}

void unravel_index_shape(Inference& op) {
  require(op.shape(0).rank() <= 1, "indices must be a scalar or a vector, got {}", op.type(0));
  op.set_shape(0, op.with_rank(1, 1).concat(op.shape(0)));
}

void unravel_index(std::span<const Array> operands, std::span<Array> results) {
  const Ints indices = operands[0].to_ints();
  const Ints dims = operands[1].to_ints();
  require(std::all_of(dims.begin(), dims.end(), [](int64_t size) { return size > 0; }),
          "dims must be positive, got {}", to_string(dims));
  const int64_t size = Shape(dims).num_elements();
  const Ints strides = row_major_strides(dims);
  for (const int64_t index : indices) {
    require(index >= 0 && index < size, "the index {} is not in [0, {})", index, size);
  }
  Ints coordinates;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    for (const int64_t index : indices) coordinates.push_back(index / strides[axis] % dims[axis]);
  }
  set_ints(results[0], coordinates);
}

/// For each letter of `from`, its place in `to`.
Ints places_of(const std::string& from, const std::string& to) {
  require(!from.empty() && std::is_permutation(from.begin(), from.end(), to.begin(), to.end()),
          "the formats '{}' and '{}' must hold the same letters", from, to);
  Ints places;
  for (const char letter : from) places.push_back(static_cast<int64_t>(to.find(letter)));
  return places;
}

void lower_dim_map(Lowering& op) {
  const Ints places =
      places_of(op.attr("src_format").as_string(), op.attr("dst_format").as_string());
  const auto rank = static_cast<double>(places.size());
  const ir::Value table = op.builder().constant(Array::from_ints(op.dtype(0), places));
  op.set_output(0, ir::gather(table, (op.input(0) % rank + rank) % rank));
}

void lower_vec_permute(Lowering& op) {
  std::string source = op.attr("src_format").as_string();
  std::string destination = op.attr("dst_format").as_string();
  const Shape& shape = op.shape(0);
  if (shape.rank() > 0 && shape[0] == std::ssize(source) - 2) {  // The spatial axes alone.
    const auto is_not_spatial = [](char letter) { return letter == 'N' || letter == 'C'; };
    std::erase_if(source, is_not_spatial);
    std::erase_if(destination, is_not_spatial);
  }
  const int64_t length = std::ssize(source);
  require(shape == Shape{length} || shape == Shape{length, 2},
          "x must hold one or two numbers for each axis of '{}', got {}", source, op.type(0));
  const Array order = Array::from_ints(DType::int32, places_of(destination, source));
  op.set_output(0, ir::gather(op.input(0), op.builder().constant(order)));
}

void register_shape_readers(OpRegistry& registry) {
  registry.add({.name = "Shape",
                .doc = "The dimensions of a tensor.",
                .signature = "input: T -> output: out_type where out_type: index",
                .attrs = {{"out_type", DType::int32}},
                .shape = shapes_shape,
                .lower = lower_shapes,
                .gradient = no_gradient,
                .reads_only_shapes = true});
  registry.add({.name = "ShapeN",
                .doc = "The dimensions of several tensors.",
                .signature = "input: N*T -> output: N*out_type where out_type: index",
                .attrs = {{"out_type", DType::int32}},
                .shape = shapes_shape,
                .lower = lower_shapes,
                .gradient = no_gradient,
                .reads_only_shapes = true});
  registry.add(measure_op({.name = "Size",
                           .doc = "The number of elements.",
                           .signature = "input: T -> output: out_type where out_type: index",
                           .attrs = {{"out_type", DType::int32}}},
                          [](const Shape& shape) { return shape.num_elements(); }));
  registry.add(measure_op(
      {.name = "Rank", .doc = "The number of axes.", .signature = "input: T -> output: int32"},
      [](const Shape& shape) -> int64_t { return shape.rank(); }));
}

void register_shape_ops(OpRegistry& registry) {
  register_shape_readers(registry);
  registry.add({.name = "BroadcastArgs",
                .doc = "The shape to which two shapes broadcast.",
                .signature = "s0: T, s1: T -> r0: T where T: index",
                .shape = broadcast_args_shape,
                .lower = [](Lowering& op) {
                  lower_sizes(op, 0, broadcast_shapes(op.ints(0), op.ints(1)).to_vector());
                }});
  registry.add({.name = "BroadcastGradientArgs",
                .doc = "The axes along which each of two shapes is broadcast.",
                .signature = "s0: T, s1: T -> r0: T, r1: T where T: index",
                .shape = broadcast_gradient_args_shape,
                .lower = lower_broadcast_gradient_args});
  registry.add({.name = "ConcatOffset",
                .doc = "Where each part of a concatenation starts.",
                .signature = "concat_dim: int32, shape: N*shape_type -> offset: N*shape_type "
                             "where shape_type: index",
                .shape = concat_offset_shape,
                .lower = lower_concat_offset});
  registry.add({.name = "InvertPermutation",
                .doc = "The permutation that undoes another.",
                .signature = "x: T -> y: T where T: index",
                .shape = invert_permutation_shape,
                .lower = [](Lowering& op) {
                  lower_to_host_call(op, [](auto operands, auto results) {
                    set_ints(results[0], inverted(operands[0].to_ints()));
                  });
                }});
  registry.add({.name = "UnravelIndex",
                .doc = "Turns flat indices into coordinates.",
                .signature = "indices: Tidx, dims: Tidx -> output: Tidx where Tidx: index",
                .shape = unravel_index_shape,
                .lower = [](Lowering& op) { lower_to_host_call(op, unravel_index); }});
  const Attrs formats = {{"src_format", "NHWC"}, {"dst_format", "NCHW"}};
  registry.add({.name = "DataFormatDimMap",
                .doc = "Maps axes from one data format to another.",
                .signature = "x: T -> y: T where T: index",
                .attrs = formats,
                .shape = same_shape,
                .lower = lower_dim_map});
  registry.add({.name = "DataFormatVecPermute",
                .doc = "Reorders a shape or its paddings from one data format to another.",
                .signature = "x: T -> y: T where T: index",
                .attrs = formats,
                .shape = same_shape,
                .lower = lower_vec_permute});
}

}  // namespace

extern const OpFamily kShapeAlgebraFamily = {"Shapes", register_shape_ops};

}  // namespace rillet::ops
