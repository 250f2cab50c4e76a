/// Ops that move elements without computing on them: reshaping, joining, slicing and gathering.
/// An axis may be negative, and then counts from the end.
#pragma once

#include <vector>

#include "rillet/operation.h"

namespace rillet {

// The shape as a tensor, read when the graph runs. `dtype` is int32 or int64.
// rillet/shapes.h has the algebra on such shapes.

/// The dimensions, as a vector.
RILLET_API Tensor shape_of(const Operand& x, DType dtype = DType::int32);
/// The size along one axis, as a scalar.
RILLET_API Tensor dim_of(const Operand& x, int64_t axis, DType dtype = DType::int32);
/// The number of dimensions, as an int32 scalar.
RILLET_API Tensor rank_of(const Operand& x);
/// The number of elements, as a scalar.
RILLET_API Tensor num_elements(const Operand& x, DType dtype = DType::int32);

// New tensors. rillet/fills.h has the constant ones.

/// `start`, `start + step` and so on, up to but without `limit`.
RILLET_API Tensor range(const Operand& limit);
RILLET_API Tensor range(const Operand& start, const Operand& limit);
RILLET_API Tensor range(const Operand& start, const Operand& limit, const Operand& step);
/// The identity matrix.
RILLET_API Tensor eye(const Operand& size, DType dtype = DType::float32);

struct OneHotOptions {
  /// Where the new axis goes.
  int64_t axis = -1;
  DType dtype = DType::float32;
};
/// A row of `depth` zeros for each index, with a one at that index if it is in range.
RILLET_API Tensor one_hot(const Operand& indices, const Operand& depth,
                          const OneHotOptions& options = {});

// The same elements under another shape or type.

/// `x` itself. In a graph it is a new node, to carry a name or control dependencies.
RILLET_API Tensor identity(const Operand& x);
/// `x`, with `shape` added to what is known of it. Throws, now or in the run, if it has another.
RILLET_API Tensor ensure_shape(const Operand& x, const Shape& shape);
/// One dimension of `shape` may be -1, and is then worked out from the others.
RILLET_API Tensor reshape(const Operand& x, const Operand& shape);
/// Inserts an axis of size 1.
RILLET_API Tensor expand_dims(const Operand& x, const Operand& axis);
/// Removes the given axes, which must have size 1, or else all axes of size 1.
RILLET_API Tensor squeeze(const Operand& x, const std::vector<int64_t>& axes = {});
/// The same bytes as another dtype. A narrower one adds a last axis, and a wider one removes it.
RILLET_API Tensor bitcast(const Operand& x, DType dtype);

// Reordering and repeating.

/// Axis `i` of the result is axis `permutation[i]` of `x`. Without one, the axes are reversed.
RILLET_API Tensor transpose(const Operand& x, const Operand& permutation);
RILLET_API Tensor transpose(const Operand& x);
/// Swaps the last two axes.
RILLET_API Tensor matrix_transpose(const Operand& x);
/// Reverses the order of elements along one axis or a list of axes.
RILLET_API Tensor reverse(const Operand& x, const Operand& axes);
/// Shifts elements towards higher indices. Those that leave at one end enter at the other.
RILLET_API Tensor roll(const Operand& x, const Operand& shifts, const Operand& axes);
/// Repeats axes of size 1, and adds leading ones, by NumPy's rules.
RILLET_API Tensor broadcast_to(const Operand& x, const Operand& shape);
/// Repeats the whole of `x`, `multiples[i]` times along axis `i`.
RILLET_API Tensor tile(const Operand& x, const Operand& multiples);

/// What fills the margins of [1,2,3] when it is padded by two on the left.
enum class PadMode {
  zeros,      ///< [0,0,1,2,3]
  reflect,    ///< [3,2,1,2,3]
  symmetric,  ///< [2,1,1,2,3]
};
/// Adds margins. `paddings` holds the widths before and after each axis, either as a matrix of two
/// columns or as a list: `pad(matrix, {1, 1, 0, 2})` adds a row at each end and two last columns.
RILLET_API Tensor pad(const Operand& x, const Operand& paddings, PadMode mode = PadMode::zeros);
/// The same, with margins full of the scalar `value`.
RILLET_API Tensor pad(const Operand& x, const Operand& paddings, const Operand& value);

// Joining and cutting. rillet/indexing.h has NumPy's `x[...]`.

/// Joins tensors along an axis that they have.
RILLET_API Tensor concat(const std::vector<Tensor>& parts, const Operand& axis);
/// Joins tensors of one shape along a new axis.
RILLET_API Tensor stack(const std::vector<Tensor>& parts, int64_t axis = 0);
/// The opposite of `stack`. The size of the axis must be known.
RILLET_API std::vector<Tensor> unstack(const Operand& x, int64_t axis = 0);
/// Cuts `x` into `count` equal parts.
RILLET_API std::vector<Tensor> split(const Operand& x, int64_t count, const Operand& axis);
/// Cuts `x` into parts of the given sizes, of which one may be -1 to take the rest.
RILLET_API std::vector<Tensor> split_sizes(const Operand& x, const Operand& sizes,
                                           const Operand& axis);
/// The block of the given `size` that starts at `begin`. A size of -1 reaches to the end.
RILLET_API Tensor slice(const Operand& x, const Operand& begin, const Operand& size);

// Reading and writing by index. An index out of range is an error.

struct GatherOptions {
  /// The axis to pick from. It is never before `batch_dims`.
  int64_t axis = 0;
  /// The number of leading axes that `x` and `indices` share.
  int64_t batch_dims = 0;
};
/// Picks slices of `x`: one axis is replaced by the axes of `indices`.
RILLET_API Tensor gather(const Operand& x, const Operand& indices,
                         const GatherOptions& options = {});
/// Picks elements or slices. The last axis of `indices` holds positions in the first axes of `x`.
RILLET_API Tensor gather_nd(const Operand& x, const Operand& indices);
/// The opposite of `gather_nd`: zeros of the given shape, with `updates` added at `indices`.
RILLET_API Tensor scatter_nd(const Operand& indices, const Operand& updates, const Operand& shape);
/// A copy of `x` with `updates` written, or added, at `indices`, which are those of `gather_nd`.
RILLET_API Tensor scatter_nd_update(const Operand& x, const Operand& indices,
                                    const Operand& updates);
RILLET_API Tensor scatter_nd_add(const Operand& x, const Operand& indices, const Operand& updates);

// Searching. The sizes of these results depend on the data.

/// The int64 positions of the true or nonzero elements, one in each row.
RILLET_API Tensor argwhere(const Operand& condition);
/// The slices of `x` where `mask`, which is shaped as its first axes, is true.
RILLET_API Tensor boolean_mask(const Operand& x, const Operand& mask);

struct UniqueResult {
  /// In order of first appearance.
  Tensor values;
  /// For each element of the input, its place in `values`.
  Tensor indices;
  /// How often each of `values` appears.
  Tensor counts;
};
/// The distinct elements of a vector.
RILLET_API UniqueResult unique(const Operand& x);

// Segments. Row `i` of a result combines the slices of `x` whose id is `i`. The ids are shaped as
// the first axes of `x` and may come in any order. A negative id drops its slice.

RILLET_API Tensor segment_sum(const Operand& x, const Operand& ids, const Operand& num_segments);
RILLET_API Tensor segment_prod(const Operand& x, const Operand& ids, const Operand& num_segments);
/// An empty segment gives zero.
RILLET_API Tensor segment_mean(const Operand& x, const Operand& ids, const Operand& num_segments);
/// An empty segment gives the dtype's lowest or highest finite value.
RILLET_API Tensor segment_max(const Operand& x, const Operand& ids, const Operand& num_segments);
RILLET_API Tensor segment_min(const Operand& x, const Operand& ids, const Operand& num_segments);

// Matrices in the last two axes.

/// Matrices with the last axis of `diagonal` on their diagonals, and zeros elsewhere.
RILLET_API Tensor matrix_diag(const Operand& diagonal);
/// The main diagonals.
RILLET_API Tensor matrix_diag_part(const Operand& x);
/// A copy of `x` with its main diagonals replaced.
RILLET_API Tensor matrix_set_diag(const Operand& x, const Operand& diagonal);
/// Zeroes all but `lower` diagonals below the main one and `upper` above. Negative keeps all.
RILLET_API Tensor matrix_band_part(const Operand& x, int64_t lower, int64_t upper);

}  // namespace rillet
