// Ops that pick rows and combine those with one id: the lookups of sparse embeddings.
#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "ops/math/segment_kernel.h"
#include "ops/sparse/sparse_tensor.h"
#include "ops/support/host_arrays.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

/// The shape of the first input with `rows` rows. It also checks the indices and the ids.
Shape shape_with_rows(const Inference& op, int64_t rows) {
  merge_dims(op.with_rank(1, 1)[0], op.with_rank(2, 1)[0],
             "the numbers of indices and of segment ids");
  const Shape& data = op.with_min_rank(0, 1);
  return Shape{rows}.concat(data.slice(1, data.rank()));
}

/// The number of rows that the fourth input asks for, if there is one and it is known.
int64_t stated_rows(const Inference& op) {
  if (op.num_inputs() < 4) return kUnknownDim;
  op.with_rank(3, 0);
  const std::optional<int64_t> rows = op.integer(3);
  require(rows.value_or(0) >= 0, "{} cannot be negative, got {}", op.input_name(3),
          rows.value_or(0));
  return rows.value_or(kUnknownDim);
}

void segments_shape(Inference& op) { op.set_shape(0, shape_with_rows(op, stated_rows(op))); }

Ints checked_indices(const Execution& op, int input, int64_t limit) {
  Ints indices = op.input(input).to_ints();
  const auto bad = std::find_if(indices.begin(), indices.end(),
                                [&](int64_t index) { return index < 0 || index >= limit; });
  if (bad != indices.end()) {
    fail("{}[{}] = {} is not in [0, {})", op.input_name(input), bad - indices.begin(), *bad, limit);
  }
  return indices;
}

void run_segments(Execution& op, SegmentReduction reduction) {
  const Ints rows = checked_indices(op, 1, op.shape(0)[0]);
  const Ints ids = op.input(2).to_ints();
  const int64_t needed = count_sorted_segments(ids);
  Shape shape = op.output_type().shape;
  if (!is_known(shape[0])) shape[0] = needed;
  require(needed <= shape[0], "the segment id {} is not in [0, {})", needed - 1, shape[0]);
  reduce_sorted_segments(reduction, op.input(0), rows, ids, op.allocate_output(0, shape));
}

void segments_gradient(Backprop& op, SegmentReduction reduction) {
  const Tensor& ids = op.input(2);
  Tensor rows = gather(op.upstream(), ids);
  if (reduction != SegmentReduction::sum) {
    const Tensor counts = gather(segment_sum(ones_like(rows), ids, dim_of(op.output(), 0)), ids);
    rows /= reduction == SegmentReduction::mean ? counts : sqrt(counts);
  }
  op.set(0, Gradient::sparse(op.input(1), rows, runtime_shape(op.input(0), DType::int64)));
}

/// The second versions give only the rows that were picked, and their indices.
void grad_shape(Inference& op) {
  segments_shape(op);
  if (op.num_outputs() == 1) return;
  op.set_shape(0, shape_with_rows(op, kUnknownDim));
  op.set_shape(1, {kUnknownDim});
}

/// Each row divided as its segment was.
Array scaled_rows(const Array& rows, const Ints& ids, SegmentReduction reduction) {
  if (reduction == SegmentReduction::sum || rows.size() == 0) return rows;
  std::vector<double> divisors(rows.shape()[0]);
  for (const int64_t id : ids) ++divisors[id];
  if (reduction == SegmentReduction::sqrt_n) {
    for (double& divisor : divisors) divisor = std::sqrt(divisor);
  }
  Array scaled(rows.type());
  const size_t width = rows.size() / divisors.size();
  dispatch(kFloatTypes | kHalfTypes, rows.dtype(), [&]<class T>() {
    const std::span<const T> from = rows.data<T>();
    const std::span<T> to = scaled.mutable_data<T>();
    for (size_t i = 0; i < to.size(); ++i) to[i] = T(from[i] / std::max(divisors[i / width], 1.0));
  });
  return scaled;
}

void run_grad(Execution& op, SegmentReduction reduction) {
  const Ints indices = checked_indices(op, 1, op.input(3).to_int());
  const Ints ids = checked_indices(op, 2, op.shape(0)[0]);
  const Positions picked(std::ssize(indices), 1, indices);
  const Groups groups(picked);
  const Ints sources = Positions(picked.count, 1, ids).rows(groups.order).coordinates;
  const bool is_dense = op.num_outputs() == 1;
  Shape shape = op.output_type().shape;
  if (!is_dense) {
    shape[0] = std::ssize(groups.firsts);
    set_int_output(op, 1, picked.rows(groups.firsts).coordinates);
  }
  reduce_sorted_segments(SegmentReduction::sum, scaled_rows(op.input(0), ids, reduction), sources,
                         is_dense ? picked.rows(groups.order).coordinates : groups.ids,
                         op.allocate_output(0, shape));
}

void grad_gradient(Backprop& op, const std::string& forward) {
  const Tensor dense =
      op.num_outputs() == 1 ? op.upstream() : segment_sum(op.upstream(), op.output(1), op.input(3));
  op.set(0, call(forward, {dense, op.input(1), op.input(2), dim_of(op.input(0), 0)}));
}

void register_sparse_flavour(OpRegistry& registry, const std::string& name, const std::string& noun,
                             SegmentReduction reduction) {
  const std::string picks = ": T, indices: Tidx, segment_ids: Tsegmentids";
  const std::string constraints =
      fmt::format(" where T: {}, Tidx: index, Tsegmentids: index",
                  reduction == SegmentReduction::sum ? "real" : "float");
  OpDef def = {.name = name,
               .doc = "The " + noun + " of the picked rows with each id.",
               .signature = "data" + picks + " -> output: T" + constraints,
               .attrs = {{"sparse_gradient", false}},
               .shape = segments_shape,
               .run = [reduction](Execution& op) { run_segments(op, reduction); },
               .gradient = [reduction](Backprop& op) { segments_gradient(op, reduction); }};
  registry.add(def);
  def.name += "WithNumSegments";
  def.doc = name + " with a given number of segments.";
  def.signature = "data" + picks + ", num_segments: Tnumsegments -> output: T" + constraints +
                  ", Tnumsegments: index";
  registry.add(def);

  def = {.name = name + "Grad",
         .doc = "The gradient of " + name + ".",
         .signature = "grad" + picks + ", output_dim0: int32 -> output: T" + constraints,
         .shape = grad_shape,
         .run = [reduction](Execution& op) { run_grad(op, reduction); },
         .gradient = [forward =
                          name + "WithNumSegments"](Backprop& op) { grad_gradient(op, forward); }};
  registry.add(def);
  def.name += "V2";
  def.doc = "The gradient of " + name + ", as rows and their indices.";
  def.signature = "grad" + picks +
                  ", dense_output_dim0: int32 -> output: T, sorted_unique_indices: Tidx" +
                  constraints;
  registry.add(def);
}

void register_sparse_segment_ops(OpRegistry& registry) {
  register_sparse_flavour(registry, "SparseSegmentSum", "sum", SegmentReduction::sum);
  register_sparse_flavour(registry, "SparseSegmentMean", "mean", SegmentReduction::mean);
  register_sparse_flavour(registry, "SparseSegmentSqrtN", "sum over the root of the count",
                          SegmentReduction::sqrt_n);
}

}  // namespace

extern const OpFamily kSparseSegmentsFamily = {"Sparse segments", register_sparse_segment_ops};

}  // namespace rillet::ops
