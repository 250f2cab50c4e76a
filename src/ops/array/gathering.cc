#include "ops/array/gathering.h"

#include "ops/support/shape_values.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/shapes.h"

namespace rillet::ops {
namespace {

int normalize_batch_dims(int64_t batch_dims, int indices_rank) {
  require(batch_dims >= -indices_rank && batch_dims <= indices_rank,
          "batch_dims = {} is out of range for indices of rank {}", batch_dims, indices_rank);
  return static_cast<int>(batch_dims < 0 ? batch_dims + indices_rank : batch_dims);
}

int64_t gather_batch_dims(const OpContext& op) {
  return op.has_attr("batch_dims") ? op.attr("batch_dims").as_int() : 0;
}

void gather_op_shape(Inference& op) {
  const Shape& params = op.with_min_rank(0, 1);
  const Shape& indices = op.shape(1);
  if (op.num_inputs() == 3) op.with_rank(2, 0);
  const std::optional<int64_t> axis = op.num_inputs() == 3 ? op.integer(2) : 0;
  if (!axis) {
    if (!params.has_rank() || !indices.has_rank()) return;
    const int batch_dims = normalize_batch_dims(gather_batch_dims(op), indices.rank());
    op.set_shape(0, Shape::unknown(params.rank() - 1 + indices.rank() - batch_dims));
    return;
  }
  op.set_shape(0, gather_shape(params, indices, *axis, gather_batch_dims(op)));
  const std::optional<PartialInts> elements = carried_ints(op, 0);
  std::optional<PartialInts> picked = elements ? carried_ints(op, 1) : std::nullopt;
  if (!picked) return;
  for (std::optional<int64_t>& index : *picked) {
    index =
        index && *index >= 0 && *index < std::ssize(*elements) ? (*elements)[*index] : std::nullopt;
  }
  carry_ints(op, 0, picked);
}

void lower_gather(Lowering& op) {
  const int64_t axis = op.num_inputs() == 3 ? op.integer(2) : 0;
  op.set_output(0, checked_gather(op.input(0), op.input(1), axis, gather_batch_dims(op)));
}

void gather_op_gradient(Backprop& op) {
  const Tensor& params = op.input(0);
  const bool has_axis = op.num_inputs() == 3;
  Tensor axis = has_axis ? op.input(2) : Tensor::scalar(0);
  if (const Array* known = constant_value(axis); known != nullptr && params.rank() > 0) {
    axis = Tensor::scalar(normalize_axis(known->to_int(), params.rank()));
  }
  op.set(0, gather_gradient(op.upstream(), runtime_shape(params, DType::int64), op.input(1), axis,
                            has_axis ? op.attr("batch_dims").as_int() : 0));
}

/// Sees params as [batch, outer, n, inner], and sums the upstream rows by batch and index.
Tensor dense_gather_gradient(const Tensor& upstream, const Tensor& params_shape,
                             const Tensor& indices, const Tensor& axis, const Tensor& batch_dims) {
  const std::vector<Tensor> parts =
      split_sizes(params_shape, shapes::append(stack({batch_dims, axis - batch_dims}), {1, -1}), 0);
  const Tensor batch = shapes::size(parts[0]);
  const Tensor outer = shapes::size(parts[1]);
  const Tensor n = shapes::size(parts[2]);
  const Tensor inner = shapes::size(parts[3]);
  const Tensor picks = shapes::size(
      split_sizes(runtime_shape(indices, DType::int64), shapes::append(batch_dims, -1), 0)[1]);
  const Tensor ids = reshape(cast(indices, DType::int64), stack({batch, picks})) +
                     expand_dims(range(batch) * n, 1);
  const Tensor rows =
      transpose(reshape(upstream, stack({batch, outer, picks, inner})), {0, 2, 1, 3});
  const Tensor sums = reshape(segment_sum(rows, ids, batch * n), stack({batch, n, outer, inner}));
  return reshape(transpose(sums, {0, 2, 1, 3}), params_shape);
}

bool ignores_bad_indices(const OpContext& op) {
  if (!op.has_attr("bad_indices_policy")) return false;
  const std::string& policy = op.attr("bad_indices_policy").as_string();
  require(policy.empty() || policy == "DEFAULT" || policy == "ERROR" || policy == "IGNORE",
          "bad_indices_policy must be DEFAULT, ERROR or IGNORE, got '{}'", policy);
  return policy == "IGNORE";
}

/// For each position in `indices`, the row that it names once the axes of `outer` are merged.
/// An ignored one gives -1.
ir::Value flat_rows(const OpContext& op, ir::Value indices, const Shape& outer) {
  const auto flatten = [outer, ignore = ignores_bad_indices(op)](std::span<const Array> operands,
                                                                 std::span<Array> results) {
    const int64_t* position = operands[0].data<int64_t>().data();
    for (int64_t& row : results[0].mutable_data<int64_t>()) {
      row = 0;
      for (int axis = 0; axis < outer.rank() && row >= 0; ++axis) {
        const bool fits = position[axis] >= 0 && position[axis] < outer[axis];
        row = fits ? row * outer[axis] + position[axis] : -1;
      }
      if (row < 0 && !ignore) {
        fail("the position {} in indices lies outside the axes {}",
             to_string(Ints(position, position + outer.rank())), outer);
      }
      position += outer.rank();
    }
  };
  const Type rows = {DType::int64, indices.shape().slice(0, indices.rank() - 1)};
  return indices.builder().host_call({.name = "flat rows", .function = flatten, .results = {rows}},
                                     {ir::convert(indices, DType::int64)})[0];
}

/// `x` with its first `depth` axes merged into one.
ir::Value as_rows(ir::Value x, int64_t depth) {
  const Shape shape = x.shape();
  return ir::reshape(
      x, Shape{shape.slice(0, depth).num_elements()}.concat(shape.slice(depth, shape.rank())));
}

/// TensorFlow also reads a vector of indices as a column, if the updates are shaped for that.
Shape as_positions(const Shape& indices, const Shape& target, const Shape& updates) {
  const bool is_column = indices.rank() == 1 && indices[0] != 0 && target.has_rank() &&
                         updates.rank() == target.rank();
  return is_column ? indices.concat({1}) : indices;
}

void gather_nd_gradient(Backprop& op) {
  const Tensor& indices = op.input(1);
  const Tensor shape = runtime_shape(op.input(0), DType::int64);
  if (indices.rank() == 2 && indices.shape()[1] == 1 &&
      op.attr("bad_indices_policy").as_string() != "IGNORE") {
    op.set(0, Gradient::sparse(squeeze(indices, {1}), op.upstream(), shape));
    return;
  }
  op.set(0, call("ScatterNd", {cast(indices, DType::int64), op.upstream(), shape},
                 op.attrs({"bad_indices_policy"})));
}

void register_gathering_ops(OpRegistry& registry) {
  registry.add({.name = "GatherV2",
                .doc = "Picks slices along an axis.",
                .signature = "params: Tparams, indices: Tindices, axis: Taxis -> output: Tparams "
                             "where Tindices: int16|index, Taxis: index",
                .attrs = {{"batch_dims", 0}},
                .shape = gather_op_shape,
                .lower = lower_gather,
                .gradient = gather_op_gradient});
  registry.add({.name = "Gather",
                .doc = "Picks rows.",
                .signature = "params: Tparams, indices: Tindices -> output: Tparams "
                             "where Tindices: index",
                .attrs = {{"validate_indices", true}},
                .shape = gather_op_shape,
                .lower = lower_gather,
                .gradient = gather_op_gradient});
  registry.add(
      {.name = "GatherNd",
       .doc = "Picks elements or slices by their positions in the first axes.",
       .signature = "params: Tparams, indices: Tindices -> output: Tparams "
                    "where Tindices: int16|index",
       .attrs = {{"bad_indices_policy", ""}},
       .shape = [](Inference& op) { op.set_shape(0, gather_nd_shape(op.shape(0), op.shape(1))); },
       .lower =
           [](Lowering& op) { op.set_output(0, checked_gather_nd(op, op.input(0), op.input(1))); },
       .gradient = gather_nd_gradient});
}

}  // namespace

extern const OpFamily kGatheringFamily = {"Gathering", register_gathering_ops};

Shape gather_shape(const Shape& params, const Shape& indices, int64_t axis, int64_t batch_dims) {
  if (!params.has_rank() || !indices.has_rank()) return Shape::unknown();
  const int along = normalize_axis(axis, params.rank());
  const int shared = normalize_batch_dims(batch_dims, indices.rank());
  require(shared <= along, "the axis {} must not be one of the {} batch axes", axis, shared);
  return merge_shapes(params.slice(0, shared), indices.slice(0, shared),
                      "the batch axes of params and indices")
      .concat(params.slice(shared, along))
      .concat(indices.slice(shared, indices.rank()))
      .concat(params.slice(along + 1, params.rank()));
}

ir::Value checked_gather(ir::Value params, ir::Value indices, int64_t axis, int64_t batch_dims) {
  const ir::Value result = ir::gather(params, indices, normalize_axis(axis, params.rank()),
                                      normalize_batch_dims(batch_dims, indices.rank()));
  if (result.size() > 0) ir::check_indices(indices, params.dim(axis));
  return result;
}

Gradient gather_gradient(const Tensor& upstream, const Tensor& params_shape, const Tensor& indices,
                         const Tensor& axis, int64_t batch_dims) {
  const Array* known_axis = constant_value(axis);
  if (known_axis != nullptr && known_axis->to_int() == 0) {
    if (indices.rank() == 1) return Gradient::sparse(indices, upstream, params_shape);
    const Tensor row_shape = split_sizes(params_shape, {1, -1}, 0)[1];
    const Tensor rows_shape = shapes::prepend(row_shape, num_elements(indices, DType::int64));
    return Gradient::sparse(reshape(indices, {-1}), reshape(upstream, rows_shape), params_shape);
  }
  const Tensor along =
      known_axis != nullptr && known_axis->to_int() > 0
          ? Tensor::scalar(known_axis->to_int())
          : floor_mod(cast(axis, DType::int64), shapes::num_dimensions(params_shape));
  const Tensor shared = batch_dims < 0 ? cast(rank_of(indices), DType::int64) + batch_dims
                                       : Tensor::scalar(batch_dims);
  return dense_gather_gradient(upstream, params_shape, indices, along, shared);
}

Shape gather_nd_shape(const Shape& params, const Shape& indices) {
  require(indices.rank() != 0, "indices must have an axis, got a scalar");
  const int64_t depth = indices.dim(-1);
  if (!params.has_rank() || !is_known(depth)) return Shape::unknown();
  require(depth <= params.rank(), "positions of length {} are too long for the shape {}", depth,
          params);
  return indices.slice(0, indices.rank() - 1).concat(params.slice(depth, params.rank()));
}

ir::Value checked_gather_nd(const OpContext& op, ir::Value params, ir::Value indices) {
  const int64_t depth = indices.dim(-1);
  return ir::gather(as_rows(params, depth), flat_rows(op, indices, params.shape().slice(0, depth)));
}

void check_scatter_nd_shapes(const Shape& target, const Shape& indices, const Shape& updates) {
  require(target.rank() != 0, "the target must have an axis, got a scalar");
  if (indices.num_elements() == 0 && updates.num_elements() == 0) return;
  require(target.num_elements() != 0 || updates.num_elements() <= 0,
          "there is no room in the shape {} for updates of the shape {}", target, updates);
  if (indices.rank() == 1 && !updates.has_rank()) return;
  const Shape expected = gather_nd_shape(target, as_positions(indices, target, updates));
  require(expected.is_compatible_with(updates),
          "updates must have the shape {} to go by the indices {} into the shape {}, got {}",
          expected, indices, target, updates);
}

ir::Value checked_scatter_nd(const OpContext& op, ir::ScalarOp combiner, ir::Value target,
                             ir::Value indices, ir::Value updates) {
  if (updates.size() == 0) return target;
  if (combiner == ir::ScalarOp::subtract) {
    combiner = ir::ScalarOp::add;
    updates = -updates;
  }
  if (target.dtype() == DType::boolean && combiner != ir::ScalarOp::select) {
    combiner = combiner == ir::ScalarOp::minimum ? ir::ScalarOp::bit_and : ir::ScalarOp::bit_or;
  }
  indices = ir::reshape(indices, as_positions(indices.shape(), target.shape(), updates.shape()));
  const int64_t depth = indices.dim(-1);
  const ir::Value rows = flat_rows(op, indices, target.shape().slice(0, depth));
  return ir::reshape(ir::scatter(combiner, as_rows(target, depth), rows, updates), target.shape());
}

}  // namespace rillet::ops
