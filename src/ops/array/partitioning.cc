// Ops that deal rows out to several tensors, and that interleave them again.
#include <algorithm>

#include "ops/support/shape_values.h"
#include "rillet/array.h"
#include "rillet/shapes.h"

namespace rillet::ops {
namespace {

/// The axes of input `data` that follow those of input `indices`, which must come first in it.
Shape row_shape(const OpContext& op, int data, int indices) {
  const Shape& whole = op.shape(data);
  const Shape& first = op.shape(indices);
  if (!whole.has_rank() || !first.has_rank()) return Shape::unknown();
  require(first.rank() <= whole.rank() && whole.slice(0, first.rank()).is_compatible_with(first),
          "{} must be shaped as the first axes of {}, got {}", op.input_name(indices),
          op.type(data), op.type(indices));
  return whole.slice(first.rank(), whole.rank());
}

void partition_shape(Inference& op) {
  const Shape shape = Shape{kUnknownDim}.concat(row_shape(op, 0, 1));
  for (int output = 0; output < op.num_outputs(); ++output) op.set_shape(output, shape);
}

void run_partition(Execution& op) {
  const std::span<const int32_t> partitions = op.input(1).data<int32_t>();
  Ints counts(op.num_outputs());
  for (const int32_t partition : partitions) {
    require(partition >= 0 && partition < op.num_outputs(), "the partition {} is not in [0, {})",
            partition, op.num_outputs());
    ++counts[partition];
  }
  const Shape row = row_shape(op, 0, 1);
  const int64_t width = row.num_elements();
  std::vector<Array> parts;
  for (const int64_t count : counts) parts.emplace_back(op.dtype(0), insert_dim(row, 0, count));
  Ints filled(parts.size());
  for (int64_t i = 0; i < std::ssize(partitions); ++i) {
    const int32_t partition = partitions[i];
    copy_elements(op.input(0), i * width, parts[partition], filled[partition]++ * width, width);
  }
  for (int output = 0; output < op.num_outputs(); ++output) {
    op.set_output(output, std::move(parts[output]));
  }
}

void partition_gradient(Backprop& op) {
  const Tensor& partitions = op.input(1);
  const Tensor places = reshape(range(num_elements(partitions)), runtime_shape(partitions));
  const Operation origins =
      operation("DynamicPartition", {places, partitions}, op.attrs({"num_partitions"}));
  std::vector<Tensor> rows;
  rows.reserve(op.num_outputs());
  for (int output = 0; output < op.num_outputs(); ++output) rows.push_back(op.upstream(output));
  op.set(0, reshape(shapes::dynamic_stitch(origins.outputs(), rows), runtime_shape(op.input(0))));
}

/// One more than the largest index, and at least `rows`.
int64_t rows_for(const Array& indices, int64_t rows) {
  for (const int32_t index : indices.data<int32_t>()) {
    require(index >= 0, "indices must not be negative, got {}", index);
    rows = std::max(rows, int64_t{index} + 1);
  }
  return rows;
}

void stitch_shape(Inference& op) {
  const int count = op.num_inputs() / 2;
  Shape row = Shape::unknown();
  int64_t rows = 0;
  for (int part = 0; part < count; ++part) {
    row = merge_shapes(row, row_shape(op, count + part, part), "the shapes of the rows");
    const Array* indices = op.constant(part);
    rows = indices != nullptr && is_known(rows) ? rows_for(*indices, rows) : kUnknownDim;
  }
  op.set_shape(0, Shape{rows}.concat(row));
}

void lower_stitch(Lowering& op) {
  if (!op.output_shape().is_fully_known()) op.run_instead();
  const int count = op.num_inputs() / 2;
  ir::Value merged = op.builder().fill(op.output_dtype(), op.output_shape(), 0);
  for (int part = 0; part < count; ++part) {
    merged = ir::scatter(ir::ScalarOp::select, merged, op.input(part), op.input(count + part));
  }
  op.set_output(0, merged);
}

void run_stitch(Execution& op) {
  const int count = op.num_inputs() / 2;
  int64_t rows = 0;
  for (int part = 0; part < count; ++part) rows = rows_for(op.input(part), rows);
  const Shape row = row_shape(op, count, 0);
  const int64_t width = row.num_elements();
  Array merged = Array::zeros(op.dtype(count), insert_dim(row, 0, rows));
  for (int part = 0; part < count; ++part) {
    int64_t from = 0;
    for (const int32_t index : op.input(part).data<int32_t>()) {
      copy_elements(op.input(count + part), from++ * width, merged, index * width, width);
    }
  }
  op.set_output(0, std::move(merged));
}

/// As in TensorFlow, a row that a later one overwrites still gets the gradient of its place.
void stitch_gradient(Backprop& op) {
  const int count = op.num_inputs() / 2;
  for (int part = 0; part < count; ++part) {
    if (op.needs(count + part)) op.set(count + part, gather(op.upstream(), op.input(part)));
  }
}

void register_partitioning_ops(OpRegistry& registry) {
  registry.add({.name = "DynamicPartition",
                .doc = "Deals rows out to several tensors.",
                .signature = "data: T, partitions: int32 -> outputs: num_partitions*T",
                .shape = partition_shape,
                .run = run_partition,
                .gradient = partition_gradient});
  registry.add({.name = "DynamicStitch",
                .doc = "Interleaves the rows of several tensors.",
                .signature = "indices: N*int32, data: N*T -> merged: T",
                .shape = stitch_shape,
                .lower = lower_stitch,
                .run = run_stitch,
                .gradient = stitch_gradient});
  registry.alias("ParallelDynamicStitch", "DynamicStitch");
}

}  // namespace

extern const OpFamily kPartitioningFamily = {"Partitioning", register_partitioning_ops};

}  // namespace rillet::ops
