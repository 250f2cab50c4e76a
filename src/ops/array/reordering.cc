// Ops that reorder elements along an axis.
#include <algorithm>

#include "ops/support/shape_values.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

/// For an op that undoes itself, and whose second input says how it reorders.
void involution_gradient(Backprop& op) {
  op.set(0, call(op.operation().op(), {op.upstream(), op.input(1)}, op.operation().attrs()));
}

void reverse_shape(Inference& op) {
  op.with_rank(1, 1);
  same_shape(op);
  const int rank = op.shape(0).rank();
  const std::optional<Ints> axes = op.ints(1);
  if (!axes || rank <= 0) return;
  std::vector<bool> seen(rank);
  for (const int64_t axis : *axes) {
    require(!seen[normalize_axis(axis, rank)], "an axis appears twice in {}", to_string(*axes));
    seen[normalize_axis(axis, rank)] = true;
  }
  std::optional<PartialInts> elements = carried_ints(op, 0);
  if (elements && seen[0]) std::reverse(elements->begin(), elements->end());
  carry_ints(op, 0, elements);
}

void lower_reverse(Lowering& op) {
  op.set_output(0, op.shape(0).rank() == 0 ? op.input(0) : ir::reverse(op.input(0), op.ints(1)));
}

void reverse_by_flags_shape(Inference& op) {
  const int64_t rank = merge_dims(op.with_rank(1, 1)[0], op.shape(0).rank(),
                                  "the length of dims and the rank of the tensor");
  op.set_shape(0, op.shape(0).has_rank() ? op.shape(0) : Shape::unknown(rank));
}

void lower_reverse_by_flags(Lowering& op) {
  const Ints flags = op.ints(1);
  Ints axes;
  for (int axis = 0; axis < std::ssize(flags); ++axis) {
    if (flags[axis] != 0) axes.push_back(axis);
  }
  op.set_output(0, ir::reverse(op.input(0), axes));
}

void reverse_sequence_shape(Inference& op) {
  const int64_t batch = op.attr("batch_dim").as_int();
  const int64_t sequence = op.attr("seq_dim").as_int();
  require(batch >= 0 && sequence >= 0 && batch != sequence,
          "batch_dim and seq_dim must be two non-negative axes, got {} and {}", batch, sequence);
  op.shape(0).dim(sequence);
  merge_dims(op.shape(0).dim(batch), op.with_rank(1, 1)[0], "the batch and the number of lengths");
  same_shape(op);
}

void lower_reverse_sequence(Lowering& op) {
  const auto batch = static_cast<int>(op.attr("batch_dim").as_int());
  const auto sequence = static_cast<int>(op.attr("seq_dim").as_int());
  const Shape steps = {op.shape(0)[batch], op.shape(0)[sequence]};
  ir::check_indices(op.input(1), steps[1] + 1, "seq_lengths");
  const ir::Value lengths = ir::reshape(op.input(1), {steps[0], 1});
  const ir::Value step = op.builder().iota(lengths.dtype(), steps, 1);
  const ir::Value source = ir::select(step < lengths, lengths - step - 1, step);
  const ir::Value batch_first = ir::move_axis(op.input(0), batch, 0);
  const int axis = sequence < batch ? sequence + 1 : sequence;
  op.set_output(0, ir::move_axis(ir::gather(batch_first, source, axis, 1), 0, batch));
}

void roll_shape(Inference& op) {
  op.set_shape(0, op.with_min_rank(0, 1));
  const Shape shape = merge_shapes(op.shape(1), op.shape(2), "the shapes of shift and axis");
  require(shape.rank() <= 1, "shift must be a scalar or a vector, got {}", op.type(1));
}

ir::Value roll_by_constant(ir::Value x, int axis, int64_t shift) {
  const int64_t dim = x.dim(axis);
  const int64_t wrapped = (shift % dim + dim) % dim;
  return ir::concat(
      {ir::slice_axis(x, axis, dim - wrapped, wrapped), ir::slice_axis(x, axis, 0, dim - wrapped)},
      axis);
}

ir::Value roll_by_operand(ir::Value x, int axis, ir::Value shift) {
  const ir::Value dim = x.builder().constant(Array::scalar(x.dim(axis)));
  const ir::Value places = x.builder().iota(DType::int64, {x.dim(axis)});
  return ir::gather(x, (places + dim - ir::convert(shift, DType::int64) % dim) % dim, axis);
}

void lower_roll(Lowering& op) {
  const Ints axes = op.ints(2);
  const Array* known = op.constant(1);
  const ir::Value shifts = ir::reshape(op.input(1), {std::ssize(axes)});
  ir::Value x = op.input(0);
  for (int i = 0; i < std::ssize(axes); ++i) {
    const int axis = normalize_axis(axes[i], x.rank());
    if (x.size() == 0) continue;
    x = known != nullptr ? roll_by_constant(x, axis, known->to_ints()[i])
                         : roll_by_operand(x, axis, ir::slice_axis(shifts, 0, i, 1));
  }
  op.set_output(0, x);
}

void register_reordering_ops(OpRegistry& registry) {
  registry.add({.name = "ReverseV2",
                .doc = "Reverses the listed axes.",
                .signature = "tensor: T, axis: Tidx -> output: T where Tidx: index",
                .shape = reverse_shape,
                .lower = lower_reverse,
                .gradient = involution_gradient});
  registry.add({.name = "Reverse",
                .doc = "Reverses the axes whose flags are set.",
                .signature = "tensor: T, dims: bool -> output: T",
                .shape = reverse_by_flags_shape,
                .lower = lower_reverse_by_flags,
                .gradient = involution_gradient});
  registry.add({.name = "ReverseSequence",
                .doc = "Reverses the first steps of each sequence in a batch.",
                .signature = "input: T, seq_lengths: Tlen -> output: T where Tlen: index",
                .attrs = {{"batch_dim", 0}},
                .shape = reverse_sequence_shape,
                .lower = lower_reverse_sequence,
                .gradient = involution_gradient});
  registry.add({.name = "Roll",
                .doc = "Shifts elements along axes, wrapping around.",
                .signature = "input: T, shift: Tshift, axis: Taxis -> output: T "
                             "where Tshift: index, Taxis: index",
                .shape = roll_shape,
                .lower = lower_roll,
                .gradient = [](Backprop& op) {
                  op.set(0, call("Roll", {op.upstream(), -op.input(1), op.input(2)}));
                }});
}

}  // namespace

extern const OpFamily kReorderingFamily = {"Reordering", register_reordering_ops};

}  // namespace rillet::ops
