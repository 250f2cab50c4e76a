// Ops that combine the elements along some axes.
#include <algorithm>

#include "ops/support/common.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/reductions.h"
#include "rillet/shapes.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

// Shapes.

Shape reduced_shape(const Shape& shape, const Ints& axes, bool keep_dims) {
  if (!shape.has_rank()) return shape;
  std::vector<bool> reduced(shape.rank());
  for (const int64_t given : axes) {
    const int axis = normalize_axis(given, shape.rank());
    require(!reduced[axis], "the axes {} name axis {} twice", to_string(axes), axis);
    reduced[axis] = true;
  }
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!reduced[axis] || keep_dims) result.push_back(reduced[axis] ? 1 : shape[axis]);
  }
  return result;
}

void reduction_shape(Inference& op) {
  require(op.shape(1).rank() <= 1, "the axes must be a scalar or a vector, got {}", op.type(1));
  const bool keep_dims = op.attr("keep_dims").as_bool();
  const int rank = op.shape(0).rank();
  const int64_t count = op.shape(1).num_elements();
  if (const std::optional<Ints> axes = op.ints(1)) {
    op.set_shape(0, reduced_shape(op.shape(0), *axes, keep_dims));
  } else if (keep_dims || is_known(count)) {
    op.set_shape(0, Shape::unknown(keep_dims ? rank : rank - count));
  }
}

// Lowerings.

Value reduce_by(Lowering& op, ScalarOp combiner, Value x) {
  return ir::reduce(combiner, x, op.ints(1), op.attr("keep_dims").as_bool());
}

LoweringRule lower_by(ScalarOp combiner) {
  return [combiner](Lowering& op) { op.set_output(0, reduce_by(op, combiner, op.input(0))); };
}

void lower_mean(Lowering& op) {
  // Integers are summed in 64 bits, so that the mean of large ones is right.
  Value x = ir::widen(op.input(0));
  if (is_signed_integer(x.dtype())) x = ir::convert(x, DType::int64);
  if (is_unsigned_integer(x.dtype())) x = ir::convert(x, DType::uint64);
  const Value total = reduce_by(op, ScalarOp::add, x);
  const int64_t count = x.size() / std::max<int64_t>(total.size(), 1);
  op.set_output(0, ir::convert(total / static_cast<double>(count), op.output_dtype()));
}

void lower_euclidean_norm(Lowering& op) {
  const Value x = ir::widen(op.input(0));
  Value total = reduce_by(op, ScalarOp::add, ir::unary(ScalarOp::real, x * ir::conjugate(x)));
  if (is_integer(total.dtype())) total = ir::convert(total, DType::float64);
  op.set_output(0, ir::convert(ir::sqrt(total), op.output_dtype()));
}

void lower_l2_loss(Lowering& op) {
  const Value x = ir::reshape(ir::widen(op.input(0)), {op.shape(0).num_elements()});
  op.set_output(0, ir::convert(ir::reduce(ScalarOp::add, x * x, {0}) * 0.5, op.output_dtype()));
}

// Gradients.

/// Something shaped as the op's output, reshaped so that it broadcasts against the input.
Tensor with_kept_dims(const Backprop& op, const Tensor& reduced) {
  if (op.attr("keep_dims").as_bool() || reduced.rank() == 0) return reduced;
  const Tensor& x = op.input(0);
  const Array* axes = constant_value(op.input(1));
  if (axes != nullptr && x.shape().is_fully_known()) {
    return reshape(reduced, reduced_shape(x.shape(), axes->to_ints(), true));
  }
  return reshape(reduced, shapes::reduced_shape(runtime_shape(x), cast(op.input(1), DType::int32)));
}

Tensor spread_over_input(const Backprop& op, const Tensor& reduced) {
  return broadcast_to(with_kept_dims(op, reduced), runtime_shape(op.input(0)));
}

void mean_gradient(Backprop& op) {
  const Tensor& x = op.input(0);
  const Tensor& mean = op.output();
  const Tensor count =
      x.shape().is_fully_known() && mean.shape().is_fully_known()
          ? Tensor::scalar(x.shape().num_elements() /
                           std::max<int64_t>(mean.shape().num_elements(), 1))
          : num_elements(x, DType::int64) / maximum(num_elements(mean, DType::int64), 1);
  op.set(0, spread_over_input(op, op.upstream() / cast(count, x.dtype())));
}

/// Elements that tie for the extreme share its gradient equally.
void extreme_gradient(Backprop& op) {
  const Tensor& x = op.input(0);
  const Tensor chosen = cast(x == with_kept_dims(op, op.output()), x.dtype());
  const Tensor ties = sum(chosen, op.input(1), {.keep_dims = true});
  op.set(0, chosen * (with_kept_dims(op, op.upstream()) / ties));
}

/// Each element gets the product of the others: those before it times those after it. Dividing the
/// whole product would fail at a zero.
void product_gradient(Backprop& op) {
  const Tensor& x = op.input(0);
  const Tensor every_axis = all_axes(x);
  const Tensor reduced =
      gather(every_axis,
             floor_mod(reshape(cast(op.input(1), DType::int32), {-1}), maximum(rank_of(x), 1)));
  const Tensor others = shapes::setdiff1d(every_axis, reduced).first;
  const Tensor permutation = concat({others, reduced}, 0);
  const Tensor shape = runtime_shape(x);

  const Tensor permuted = transpose(x, permutation);
  const Tensor rows =
      reshape(permuted, stack({prod(gather(shape, others)), prod(gather(shape, reduced))}));
  const Tensor rest = cumprod(rows, 1, {.exclusive = true}) *
                      cumprod(rows, 1, {.exclusive = true, .reverse = true});
  const Tensor slopes =
      transpose(reshape(rest, runtime_shape(permuted)), shapes::invert_permutation(permutation));
  op.set(0, reshape(with_kept_dims(op, op.upstream()) * conj(slopes), shape));
}

void euclidean_norm_gradient(Backprop& op) {
  const Tensor scale = cast(real(op.upstream()) / real(op.output()), op.input(0).dtype());
  op.set(0, op.input(0) * with_kept_dims(op, scale));
}

void add_reductions(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, std::string_view types,
                       LoweringRule lower, GradientRule gradient) {
    ops.add(
        {.name = name,
         .doc = doc,
         .signature =
             types.empty()
                 ? "input: bool, reduction_indices: Tidx -> output: bool where Tidx: index"
                 : fmt::format(
                       "input: T, reduction_indices: Tidx -> output: T where T: {}, Tidx: index",
                       types),
         .attrs = {{"keep_dims", false}},
         .shape = reduction_shape,
         .lower = std::move(lower),
         .gradient = std::move(gradient)});
  };
  add("Sum", "The sum along axes.", "number", lower_by(ScalarOp::add),
      [](Backprop& op) { op.set(0, spread_over_input(op, op.upstream())); });
  add("Mean", "The mean along axes.", "number", lower_mean, mean_gradient);
  add("Prod", "The product along axes.", "number", lower_by(ScalarOp::multiply), product_gradient);
  add("Max", "The maximum along axes.", "real", lower_by(ScalarOp::maximum), extreme_gradient);
  add("Min", "The minimum along axes.", "real", lower_by(ScalarOp::minimum), extreme_gradient);
  add("EuclideanNorm", "The 2-norm along axes.", "number", lower_euclidean_norm,
      euclidean_norm_gradient);
  add("All", "Whether all are true along axes.", "", lower_by(ScalarOp::bit_and), nullptr);
  add("Any", "Whether some are true along axes.", "", lower_by(ScalarOp::bit_or), nullptr);
}

// The position of an extreme.

void arg_shape(Inference& op) {
  op.with_rank(1, 0);
  const Shape& shape = op.with_min_rank(0, 1);
  if (const std::optional<int64_t> axis = op.integer(1)) {
    require(shape.dim(*axis) != 0, "axis {} of {} is empty", *axis, op.type(0));
    op.set_shape(0, reduced_shape(shape, {*axis}, false));
  } else {
    op.set_shape(0, Shape::unknown(shape.rank() - 1));
  }
}

OpDef arg_op(const char* name, const char* doc, ScalarOp combiner) {
  const auto lower = [combiner](Lowering& op) {
    const Value index =
        ir::arg_reduce(combiner, ir::widen(op.input(0)), static_cast<int>(op.integer(1)));
    op.set_output(0, ir::convert(index, op.output_dtype()));
  };
  return {.name = name,
          .doc = doc,
          .signature =
              "input: T, dimension: Tidx -> output: output_type "
              "where T: real|bool, Tidx: int16|index, output_type: int16|uint16|index",
          .attrs = {{"output_type", DType::int64}},
          .shape = arg_shape,
          .lower = lower,
          .gradient = no_gradient};
}

void register_reduction_ops(OpRegistry& ops) {
  add_reductions(ops);
  ops.add(arg_op("ArgMax", "The index of the first maximum along an axis.", ScalarOp::maximum));
  ops.add(arg_op("ArgMin", "The index of the first minimum along an axis.", ScalarOp::minimum));
  ops.add({.name = "L2Loss",
           .doc = "Half the sum of squares.",
           .signature = "t: T -> output: T where T: float",
           .shape = scalar_shape,
           .lower = lower_l2_loss,
           .gradient = [](Backprop& op) { op.set(0, op.input(0) * op.upstream()); }});
}

}  // namespace

extern const OpFamily kReductionFamily = {"Reductions", register_reduction_ops};

}  // namespace rillet::ops
