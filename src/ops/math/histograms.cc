// Counting how often values occur.
#include <algorithm>

#include "ops/support/common.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

Value flat(Value x) { return ir::reshape(x, {x.size()}); }

// The Bincount ops end with the same two inputs: the number of bins, and the weights.

/// Checks those inputs, and returns the number of bins.
int64_t bin_count(const Inference& op, int values) {
  const int weights = op.num_inputs() - 1;
  require(op.shape(weights).num_elements() <= 0 ||
              op.shape(weights).is_compatible_with(op.shape(values)),
          "weights must be empty or shaped as the values {}, got {}", op.shape(values),
          op.shape(weights));
  op.with_rank(weights - 1, 0);
  const std::optional<int64_t> size = op.integer(weights - 1);
  require(size.value_or(0) >= 0, "size cannot be negative, got {}", size.value_or(0));
  return size.value_or(kUnknownDim);
}

void refuse_negative_value(std::span<const Array> least) {
  require(least[0].to_int() >= 0, "cannot count the negative value {}", least[0].to_int());
}

/// Counts each value in the output row that `rows`, which broadcasts against the values, names.
/// Values beyond the last bin are dropped.
void count_values(Lowering& op, int input, Value rows) {
  ir::Builder& builder = op.builder();
  const Type& type = op.output_type();
  Value places = op.input(input);
  builder.check({ir::reduce(ScalarOp::minimum, flat(places), {0})}, refuse_negative_value);
  if (type.shape.rank() > 1) {
    const Value values = ir::convert(places, DType::int64);
    const Value bins = builder.constant(Array::scalar(type.shape.dim(-1)));
    places = ir::select(values < bins, rows * bins + values, -1);
  }
  places = flat(places);

  const bool is_binary = op.has_attr("binary_output") && op.attr("binary_output").as_bool();
  const Value weights = op.input(op.num_inputs() - 1);
  const Value terms = is_binary || weights.size() == 0 ? builder.fill(type.dtype, places.shape(), 1)
                                                       : flat(weights);
  const Value totals =
      ir::scatter(is_binary ? ScalarOp::select : ScalarOp::add,
                  builder.fill(type.dtype, {type.shape.num_elements()}, 0), places, terms);
  op.set_output(0, ir::reshape(totals, type.shape));
}

Value first_row(Lowering& op) { return op.builder().scalar(DType::int64, 0); }

void dense_shape(Inference& op) {
  const Shape& input = op.shape(0);
  require(input.rank() <= 2, "input can have two axes at most, got {}", op.type(0));
  const int64_t bins = bin_count(op, 0);
  if (input.has_rank()) op.set_shape(0, input.rank() == 2 ? Shape{input[0], bins} : Shape{bins});
}

void lower_dense_bincount(Lowering& op) {
  const Shape& input = op.shape(0);
  count_values(op, 0,
               input.rank() == 2 ? op.builder().iota(DType::int64, {input[0], 1}) : first_row(op));
}

void sparse_shape(Inference& op) {
  const Shape indices = op.with_rank(0, 2);
  merge_dims(indices[0], op.with_rank(1, 1)[0], "the numbers of indices and values");
  const int64_t rank =
      merge_dims(indices[1], op.with_rank(2, 1)[0], "the ranks of indices and dense_shape");
  require(rank != 0, "dense_shape cannot be empty");
  const int64_t bins = bin_count(op, 1);
  if (is_known(rank)) op.set_shape(0, rank == 1 ? Shape{bins} : Shape{op.as_shape(2).dim(0), bins});
}

void lower_sparse(Lowering& op) {
  if (op.output_shape().rank() == 1) return count_values(op, 1, first_row(op));
  const Value rows = flat(ir::slice_axis(op.input(0), 1, 0, 1));
  ir::check_indices(rows, op.output_shape()[0]);
  count_values(op, 1, rows);
}

void ragged_shape(Inference& op) {
  const int64_t splits = op.with_rank(0, 1)[0];
  require(splits != 0, "splits cannot be empty");
  op.set_shape(0, {is_known(splits) ? splits - 1 : kUnknownDim, bin_count(op, 1)});
}

void lower_ragged(Lowering& op) {
  const auto find_rows = [](std::span<const Array> operands, std::span<Array> results) {
    const std::span<const int64_t> splits = operands[0].data<int64_t>();
    const std::span<int64_t> rows = results[0].mutable_data<int64_t>();
    require(splits.front() == 0 && splits.back() == std::ssize(rows) &&
                std::is_sorted(splits.begin(), splits.end()),
            "splits must rise from 0 to the {} values", rows.size());
    for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
      std::fill(rows.begin() + splits[row], rows.begin() + splits[row + 1], row);
    }
  };
  const Type type{DType::int64, op.shape(1)};
  count_values(
      op, 1,
      op.builder().host_call({.name = "ragged_rows", .function = find_rows, .results = {type}},
                             {op.input(0)})[0]);
}

// Bins of equal width.

void histogram_shape(Inference& op) {
  require(op.shape(1).is_compatible_with({2}), "value_range must hold two numbers, got {}",
          op.type(1));
  op.with_rank(2, 0);
  const std::optional<int64_t> bins = op.integer(2);
  require(bins.value_or(1) > 0, "nbins must be positive, got {}", bins.value_or(1));
  op.set_shape(0, {bins.value_or(kUnknownDim)});
}

void inspect_histogram(std::span<const Array> operands) {
  const std::span<const double> range = operands[0].data<double>();
  require(range[0] < range[1], "value_range must rise, got {} and {}", range[0], range[1]);
  require(!operands[1].item<bool>(), "values cannot be NaN");
}

void lower_histogram(Lowering& op) {
  ir::Builder& builder = op.builder();
  const Value x = flat(ir::convert(op.input(0), DType::float64));
  const Value range = ir::convert(op.input(1), DType::float64);
  builder.check({range, ir::reduce(ScalarOp::bit_or, ir::not_equal(x, x), {0})}, inspect_histogram);
  const auto bins = static_cast<double>(op.output_shape()[0]);
  const Value low = ir::slice_axis(range, 0, 0, 1);
  const Value width = (ir::slice_axis(range, 0, 1, 1) - low) / bins;
  const Value places =
      ir::convert(ir::minimum((ir::maximum(x, low) - low) / width, bins - 1), DType::int64);
  op.set_output(0, ir::scatter(ScalarOp::add, builder.fill(op.output_dtype(), op.output_shape(), 0),
                               places, builder.fill(op.output_dtype(), x.shape(), 1)));
}

void register_histograms_ops(OpRegistry& ops) {
  ops.add(
      {.name = "Bincount",
       .doc = "Counts each integer, or sums its weights.",
       .signature = "arr: int32, size: int32, weights: T -> bins: T where T: index|float32|float64",
       .shape = [](Inference& op) { op.set_shape(0, {bin_count(op, 0)}); },
       .lower = [](Lowering& op) { count_values(op, 0, first_row(op)); }});
  const auto add = [&](const char* layout, const char* values, ShapeRule shape,
                       LoweringRule lower) {
    ops.add(
        {.name = fmt::format("{}Bincount", layout),
         .doc = "Bincount for each row.",
         .signature = fmt::format(
             "{}, size: Tidx, weights: T -> output: T where Tidx: index, T: index|float32|float64",
             values),
         .attrs = {{"binary_output", false}},
         .shape = std::move(shape),
         .lower = std::move(lower)});
  };
  add("Dense", "input: Tidx", dense_shape, lower_dense_bincount);
  add("Sparse", "indices: int64, values: Tidx, dense_shape: int64", sparse_shape, lower_sparse);
  add("Ragged", "splits: int64, values: Tidx", ragged_shape, lower_ragged);
  ops.add({.name = "HistogramFixedWidth",
           .doc = "Counts values in bins of equal width. The outer bins take those out of range.",
           .signature = "values: T, value_range: T, nbins: int32 -> out: dtype where T: "
                        "index|float32|float64, dtype: index",
           .attrs = {{"dtype", DType::int32}},
           .shape = histogram_shape,
           .lower = lower_histogram,
           .gradient = no_gradient});
}

}  // namespace

extern const OpFamily kHistogramsFamily = {"Histograms", register_histograms_ops};

}  // namespace rillet::ops
