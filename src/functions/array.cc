#include "rillet/array.h"

#include <algorithm>

#include "functions/operands.h"
#include "graph/handles.h"
#include "rillet/fills.h"
#include "rillet/shapes.h"

namespace rillet {
namespace {

/// The dtype of the first tensor among the operands, or else the widest that the literals need.
DType common_dtype(std::initializer_list<Operand> operands) {
  DType dtype = DType::int32;
  for (const Operand& operand : operands) {
    if (!operand.is_literal()) return operand.dtype();
    if (dtype == DType::int32 || is_floating(operand.dtype())) dtype = operand.dtype();
  }
  return dtype;
}

Tensor padding_matrix(const Operand& paddings) {
  Tensor given = paddings.tensor();
  if (given.rank() != 1) return given;
  // It stays a constant, so that the result's shape is known.
  const bool has_pairs = !given.is_symbolic() && given.shape()[0] % 2 == 0;
  return has_pairs ? to_tensor(to_array(given).reshaped({given.shape()[0] / 2, 2}))
                   : reshape(given, {-1, 2});
}

}  // namespace

Tensor shape_of(const Operand& x, DType dtype) { return call("Shape", {x}, {{"out_type", dtype}}); }

Tensor dim_of(const Operand& x, int64_t axis, DType dtype) {
  return shapes::size(shape_of(x, dtype), axis);
}

Tensor rank_of(const Operand& x) { return call("Rank", {x}); }

Tensor num_elements(const Operand& x, DType dtype) {
  return call("Size", {x}, {{"out_type", dtype}});
}

Tensor range(const Operand& limit) { return range(0, limit, 1); }

Tensor range(const Operand& start, const Operand& limit) { return range(start, limit, 1); }

Tensor range(const Operand& start, const Operand& limit, const Operand& step) {
  const DType dtype = common_dtype({start, limit, step});
  return call("Range",
              {start.tensor_like(dtype), limit.tensor_like(dtype), step.tensor_like(dtype)});
}

Tensor eye(const Operand& size, DType dtype) {
  return matrix_diag(ones(as_vector(size.tensor()), dtype));
}

Tensor one_hot(const Operand& indices, const Operand& depth, const OneHotOptions& options) {
  const Tensor on = to_tensor(Array::number(options.dtype, 1));
  const Tensor off = to_tensor(Array::number(options.dtype, 0));
  const int64_t axis = options.axis < -1 && indices.rank() >= 0
                           ? normalize_axis(options.axis, indices.rank() + 1)
                           : options.axis;
  return call("OneHot", {indices, converted(depth, DType::int32), on, off}, {{"axis", axis}});
}

Tensor identity(const Operand& x) { return call("Identity", {x}); }

Tensor ensure_shape(const Operand& x, const Shape& shape) {
  return call("EnsureShape", {x}, {{"shape", shape}});
}

Tensor reshape(const Operand& x, const Operand& shape) { return call("Reshape", {x, shape}); }

Tensor expand_dims(const Operand& x, const Operand& axis) { return call("ExpandDims", {x, axis}); }

Tensor squeeze(const Operand& x, const std::vector<int64_t>& axes) {
  return call("Squeeze", {x}, {{"squeeze_dims", axes}});
}

Tensor bitcast(const Operand& x, DType dtype) { return call("Bitcast", {x}, {{"type", dtype}}); }

Tensor transpose(const Operand& x, const Operand& permutation) {
  return call("Transpose", {x, permutation});
}

Tensor transpose(const Operand& x) {
  if (x.rank() < 0) return transpose(x, reverse(range(rank_of(x)), 0));
  Ints permutation;
  for (int axis = x.rank(); axis-- > 0;) permutation.push_back(axis);
  return transpose(x, permutation);
}

Tensor matrix_transpose(const Operand& x) {
  if (x.rank() < 0) {
    const std::vector<Tensor> axes = split_sizes(range(rank_of(x)), {-1, 1, 1}, 0);
    return transpose(x, concat({axes[0], axes[2], axes[1]}, 0));
  }
  require(x.rank() >= 2, "matrix_transpose needs two axes or more, got the shape {}", x.shape());
  Ints permutation;
  for (int axis = 0; axis < x.rank(); ++axis) permutation.push_back(axis);
  std::reverse(permutation.end() - 2, permutation.end());
  return transpose(x, permutation);
}

Tensor reverse(const Operand& x, const Operand& axes) {
  return call("ReverseV2", {x, as_vector(axes.tensor())});
}

Tensor roll(const Operand& x, const Operand& shifts, const Operand& axes) {
  return call("Roll", {x, shifts, axes});
}

Tensor broadcast_to(const Operand& x, const Operand& shape) {
  return call("BroadcastTo", {x, shape});
}

Tensor tile(const Operand& x, const Operand& multiples) { return call("Tile", {x, multiples}); }

Tensor pad(const Operand& x, const Operand& paddings, PadMode mode) {
  if (mode == PadMode::zeros) return call("Pad", {x, padding_matrix(paddings)});
  return call("MirrorPad", {x, padding_matrix(paddings)},
              {{"mode", mode == PadMode::reflect ? "REFLECT" : "SYMMETRIC"}});
}

Tensor pad(const Operand& x, const Operand& paddings, const Operand& value) {
  return call("PadV2", {x, padding_matrix(paddings), value});
}

Tensor concat(const std::vector<Tensor>& parts, const Operand& axis) {
  require(!parts.empty(), "concat needs at least one tensor");
  if (parts.size() == 1) {  // TensorFlow would not load a ConcatV2 of one.
    const std::optional<Ints> axes = known_ints(axis.tensor());
    if (axes && axes->size() == 1) parts[0].shape().dim(axes->front());
    return identity(parts[0]);
  }
  std::vector<Tensor> inputs = parts;
  inputs.push_back(axis.tensor());
  return call("ConcatV2", inputs);
}

Tensor stack(const std::vector<Tensor>& parts, int64_t axis) {
  require(!parts.empty(), "stack needs at least one tensor");
  return call("Pack", parts, {{"axis", axis}});
}

std::vector<Tensor> unstack(const Operand& x, int64_t axis) {
  const int64_t count = x.shape().dim(axis);
  require(count != kUnknownDim, "unstack needs to know the size of axis {}, got the shape {}", axis,
          x.shape());
  return operation("Unpack", {x}, {{"num", count}, {"axis", axis}}).outputs();
}

std::vector<Tensor> split(const Operand& x, int64_t count, const Operand& axis) {
  require(count > 0, "split needs a positive number of parts, got {}", count);
  return operation("Split", {converted(axis, DType::int32), x}, {{"num_split", count}}).outputs();
}

std::vector<Tensor> split_sizes(const Operand& x, const Operand& sizes, const Operand& axis) {
  require(sizes.rank() == 1 && sizes.shape()[0] > 0,
          "split_sizes needs a vector of sizes whose length is known, got the shape {}",
          sizes.shape());
  return operation("SplitV", {x, sizes, converted(axis, DType::int32)},
                   {{"num_split", sizes.shape()[0]}})
      .outputs();
}

Tensor slice(const Operand& x, const Operand& begin, const Operand& size) {
  const DType dtype = common_dtype({begin, size});
  return call("Slice", {x, converted(begin, dtype), converted(size, dtype)});
}

Tensor gather(const Operand& x, const Operand& indices, const GatherOptions& options) {
  const int64_t axis = options.axis == 0 ? std::max<int64_t>(options.batch_dims, 0) : options.axis;
  return call("GatherV2", {x, indices, axis}, {{"batch_dims", options.batch_dims}});
}

Tensor gather_nd(const Operand& x, const Operand& indices) {
  return call("GatherNd", {x, indices});
}

Tensor scatter_nd(const Operand& indices, const Operand& updates, const Operand& shape) {
  return call("ScatterNd", {indices, updates, converted(shape, indices.dtype())});
}

Tensor scatter_nd_update(const Operand& x, const Operand& indices, const Operand& updates) {
  return call("TensorScatterUpdate", {x, indices, updates});
}

Tensor scatter_nd_add(const Operand& x, const Operand& indices, const Operand& updates) {
  return call("TensorScatterAdd", {x, indices, updates});
}

Tensor argwhere(const Operand& condition) { return call("Where", {condition}); }

Tensor boolean_mask(const Operand& x, const Operand& mask) {
  require(mask.dtype() == DType::boolean, "a mask must be bool, got {}", mask.dtype());
  if (mask.rank() >= 0 && x.rank() >= 0) {
    require(
        mask.rank() <= x.rank() && x.shape().slice(0, mask.rank()).is_compatible_with(mask.shape()),
        "a mask must be shaped as the first axes of {}, got {}", x.shape(), mask.shape());
  }
  if (x.shape().is_fully_known() && mask.shape().is_fully_known()) {
    return gather_nd(x, argwhere(mask));
  }
  // The reshape fails the run if the mask turns out to have another size.
  return gather_nd(x, argwhere(reshape(mask, shapes::take(shape_of(x), rank_of(mask)))));
}

UniqueResult unique(const Operand& x) {
  const Operation op = operation("UniqueWithCounts", {x});
  return {.values = op.output(0), .indices = op.output(1), .counts = op.output(2)};
}

Tensor segment_sum(const Operand& x, const Operand& ids, const Operand& num_segments) {
  return call("UnsortedSegmentSum", {x, ids, num_segments});
}

Tensor segment_prod(const Operand& x, const Operand& ids, const Operand& num_segments) {
  return call("UnsortedSegmentProd", {x, ids, num_segments});
}

Tensor segment_mean(const Operand& x, const Operand& ids, const Operand& num_segments) {
  const Tensor counts = segment_sum(ones_like(x), ids, num_segments);
  return call("RealDiv", {segment_sum(x, ids, num_segments), call("Maximum", {counts, 1})});
}

Tensor segment_max(const Operand& x, const Operand& ids, const Operand& num_segments) {
  return call("UnsortedSegmentMax", {x, ids, num_segments});
}

Tensor segment_min(const Operand& x, const Operand& ids, const Operand& num_segments) {
  return call("UnsortedSegmentMin", {x, ids, num_segments});
}

Tensor matrix_diag(const Operand& diagonal) { return call("MatrixDiag", {diagonal}); }

Tensor matrix_diag_part(const Operand& x) { return call("MatrixDiagPart", {x}); }

Tensor matrix_set_diag(const Operand& x, const Operand& diagonal) {
  return call("MatrixSetDiag", {x, diagonal});
}

Tensor matrix_band_part(const Operand& x, int64_t lower, int64_t upper) {
  return call("MatrixBandPart", {x, Tensor::scalar(lower), Tensor::scalar(upper)});
}

}  // namespace rillet
