// Ops that combine the rows which share an id.
#include "ops/math/segments.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/dispatch.h"
#include "ops/math/segment_kernel.h"
#include "ops/support/shape_values.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

void sorted_shape(Inference& op) {
  Shape shape = op.with_min_rank(0, 1);
  merge_dims(shape.dim(0), op.with_rank(1, 1)[0], "the numbers of rows and of segment ids");
  if (!shape.has_rank()) return;
  const Array* ids = op.constant(1);
  shape[0] = ids != nullptr ? count_sorted_segments(ids->to_ints()) : kUnknownDim;
  op.set_shape(0, shape);
}

void run_sorted(Execution& op, SegmentReduction reduction) {
  const Ints ids = op.input(1).to_ints();
  Shape shape = op.shape(0);
  shape[0] = count_sorted_segments(ids);
  Ints rows(ids.size());
  std::iota(rows.begin(), rows.end(), 0);
  reduce_sorted_segments(reduction, op.input(0), rows, ids, op.allocate_output(0, shape));
}

/// What an empty segment gives: the combiner's identity, but never an infinity.
Array empty_segment(ir::ScalarOp combiner, DType dtype) {
  const bool is_extreme = combiner == ir::ScalarOp::maximum || combiner == ir::ScalarOp::minimum;
  if (!is_extreme || !is_floating(dtype)) return ir::identity_of(combiner, dtype);
  double largest = std::numeric_limits<double>::max();
  if (dtype == DType::float32) largest = std::numeric_limits<float>::max();
  if (dtype == DType::bfloat16) largest = 0x1.FEp127;
  if (dtype == DType::float16) largest = 0x1.FFCp15;
  return Array::number(dtype, combiner == ir::ScalarOp::maximum ? -largest : largest);
}

void lower_unsorted(Lowering& op, ir::ScalarOp combiner) {
  const int64_t count = op.output_shape()[0];
  op.builder().check({op.input(1)}, [count](std::span<const Array> operands) {
    dispatch(kIntegerTypes, operands[0].dtype(), [&]<class T>() {
      for (const T id : operands[0].data<T>())
        require(static_cast<int64_t>(id) < count, "the segment id {} is not in [0, {})", id, count);
    });
  });
  const ir::Value empty = op.builder().constant(empty_segment(combiner, op.dtype(0)));
  op.set_output(0, ir::scatter(combiner, ir::broadcast_to(empty, op.output_shape()), op.input(1),
                               op.input(0)));
}

// The gradient rules serve the sorted and the unsorted ops alike.

/// For each slice of the data, its segment's row of `rows`: zeros if its id is negative.
Tensor spread(const Backprop& op, const Tensor& rows) {
  return call("GatherNd", {rows, expand_dims(op.input(1), -1)}, {{"bad_indices_policy", "IGNORE"}});
}

Tensor num_segments(const Backprop& op) {
  return op.num_inputs() == 3 ? op.input(2) : dim_of(op.output(), 0, DType::int64);
}

Tensor count_by_segment(const Backprop& op, const Tensor& flags) {
  return segment_sum(cast(flags, op.output().dtype()), op.input(1), num_segments(op));
}

void segment_sum_gradient(Backprop& op) { op.set(0, spread(op, op.upstream())); }

void segment_mean_gradient(Backprop& op) {
  const Tensor counts = count_by_segment(op, ones_like(op.input(0)));
  op.set(0, spread(op, divide_no_nan(op.upstream(), counts)));
}

/// Elements that tie for an extreme share its gradient equally.
void segment_extreme_gradient(Backprop& op) {
  const Tensor chosen = op.input(0) == spread(op, op.output());
  const Tensor share = op.upstream() / maximum(count_by_segment(op, chosen), 1);
  op.set(0, where(chosen, spread(op, share), 0));
}

/// The product of the other elements, found without dividing by a zero.
void segment_product_gradient(Backprop& op) {
  const Tensor& data = op.input(0);
  const Tensor is_zero = data == 0;
  const Tensor zeros = segment_sum(cast(is_zero, DType::int32), op.input(1), num_segments(op));
  const Tensor nonzero = where(is_zero, 1, data);
  const Tensor without_zeros = spread(op, segment_prod(nonzero, op.input(1), num_segments(op)));
  const Tensor others = where(is_zero, without_zeros, spread(op, op.output()) / nonzero);
  op.set(0, spread(op, where(zeros > 1, 0, op.upstream())) * conjugated(others));
}

struct Flavour {
  std::string suffix;
  std::string noun;
  std::string dtypes;
  SegmentReduction reduction;
  std::optional<ir::ScalarOp> combiner;
  GradientRule gradient;
};

void register_flavour(OpRegistry& registry, const Flavour& flavour) {
  const std::string constraints = " -> output: T where T: " + flavour.dtypes;
  registry.add(
      {.name = "Segment" + flavour.suffix,
       .doc = "The " + flavour.noun + " of each run of rows with one id.",
       .signature = "data: T, segment_ids: Tindices" + constraints + ", Tindices: index",
       .shape = sorted_shape,
       .run = [reduction = flavour.reduction](Execution& op) { run_sorted(op, reduction); },
       .gradient = flavour.gradient});
  if (!flavour.combiner) return;
  registry.add(
      {.name = "UnsortedSegment" + flavour.suffix,
       .doc = "The " + flavour.noun + " of the slices with each id, in a given number of segments.",
       .signature = "data: T, segment_ids: Tindices, num_segments: Tnumsegments" + constraints +
                    ", Tindices: int16|index, Tnumsegments: index",
       .shape = unsorted_segments_shape,
       .lower = [combiner = *flavour.combiner](Lowering& op) { lower_unsorted(op, combiner); },
       .gradient = flavour.gradient});
  registry.alias("Segment" + flavour.suffix + "V2", "UnsortedSegment" + flavour.suffix);
}

void register_segment_ops(OpRegistry& registry) {
  using enum SegmentReduction;
  using Combiner = ir::ScalarOp;
  for (const Flavour& flavour : std::initializer_list<Flavour>{
           {"Sum", "sum", "number", sum, Combiner::add, segment_sum_gradient},
           {"Mean", "mean", "number", mean, std::nullopt, segment_mean_gradient},
           {"Prod", "product", "number", product, Combiner::multiply, segment_product_gradient},
           {"Max", "maximum", "real", maximum, Combiner::maximum, segment_extreme_gradient},
           {"Min", "minimum", "real", minimum, Combiner::minimum, segment_extreme_gradient}}) {
    register_flavour(registry, flavour);
  }
}

}  // namespace

extern const OpFamily kSegmentsFamily = {"Segments", register_segment_ops};

void unsorted_segments_shape(Inference& op) {
  op.with_rank(2, 0);
  const std::optional<int64_t> count = op.integer(2);
  require(count.value_or(0) >= 0, "num_segments must not be negative, got {}", count.value_or(0));
  const Shape& data = op.shape(0);
  const Shape& ids = op.shape(1);
  if (!data.has_rank() || !ids.has_rank()) return;
  require(ids.rank() <= data.rank() && data.slice(0, ids.rank()).is_compatible_with(ids),
          "segment_ids must be shaped as the first axes of {}, got {}", op.type(0), op.type(1));
  op.set_shape(0, insert_dim(data.slice(ids.rank(), data.rank()), 0, count.value_or(kUnknownDim)));
}

}  // namespace rillet::ops
