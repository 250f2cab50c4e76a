// Pooling by a ratio that is no whole number (Graham, 2014). The rows and the columns are cut at
// random into cells of two sizes, and the cuts are results too, for the gradient to use.
#include <numeric>

#include "core/dispatch.h"
#include "core/truncated.h"
#include "evaluator/scalars.h"
#include "ops/random/random_draws.h"
#include "ops/random/random_sources.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

constexpr auto kPooledTypes = kFloatTypes | kIndexTypes;

enum class Pooling : uint8_t { maximum, mean };

Ints shuffled_cuts(int64_t size, int64_t cells, RandomDraws& draws) {
  Ints widths(cells, size / cells);
  for (int64_t i = 0; i < size % cells; ++i) ++widths[i];
  for (int64_t i = 0; i + 1 < cells; ++i)
    std::swap(widths[i], widths[i + draws.below<uint32_t>(cells - i)]);
  widths.insert(widths.begin(), 0);
  std::partial_sum(widths.begin(), widths.end(), widths.begin());
  return widths;
}

/// Evenly spaced and rounded, after a random shift that leaves the end cells a legal size.
Ints shifted_cuts(int64_t size, int64_t cells, RandomDraws& draws) {
  const int64_t narrow = size / cells;
  const double ratio = static_cast<double>(size) / static_cast<double>(cells);
  const double limit =
      std::min(static_cast<double>(narrow + 2) / ratio - 1,
               static_cast<double>(size + 1 - narrow) / ratio - static_cast<double>(cells - 1));
  const double shift = draws.uniform<double>() * limit;
  Ints cuts = {0};
  for (int64_t i = 1; i < cells; ++i)
    cuts.push_back(std::llrint(std::ceil(ratio * (static_cast<double>(i) + shift))) - 1);
  cuts.push_back(size);
  return cuts;
}

/// Calls `visit` with the offset of each pooled element, and the offsets of its cell in the images.
void for_each_cell(const Shape& images, std::span<const Array> cuts, bool overlaps,
                   const std::function<void(int64_t, const Ints&)>& visit) {
  const auto cells_along = [&](int axis) {
    const std::span<const int64_t> at = cuts[axis - 1].data<int64_t>();
    std::vector<std::pair<int64_t, int64_t>> cells;
    for (size_t i = 1; i < at.size(); ++i) {
      require(at[i - 1] >= 0 && at[i - 1] < at[i] && at[i] <= images[axis],
              "the cuts must rise within [0, {}], got {}, then {}", images[axis], at[i - 1], at[i]);
      cells.emplace_back(at[i - 1], std::min(at[i] + (overlaps ? 1 : 0), images[axis]));
    }
    return cells;
  };
  const auto rows = cells_along(1);
  const auto columns = cells_along(2);
  int64_t pooled = 0;
  Ints cell;
  for (int64_t image = 0; image < images[0]; ++image) {
    for (const auto& [top, bottom] : rows) {
      for (const auto& [left, right] : columns) {
        cell.clear();
        for (int64_t y = top; y < bottom; ++y) {
          for (int64_t x = left; x < right; ++x)
            cell.push_back(((image * images[1] + y) * images[2] + x) * images[3]);
        }
        for (int64_t channel = 0; channel < images[3]; ++channel) {
          visit(pooled++, cell);
          for (int64_t& offset : cell) ++offset;
        }
      }
    }
  }
}

/// The first of equals.
template <class T>
int64_t greatest(std::span<const T> x, const Ints& cell) {
  return *std::max_element(cell.begin(), cell.end(),
                           [&](int64_t a, int64_t b) { return x[a] < x[b]; });
}

template <class T>
T pool(Pooling pooling, std::span<const T> x, const Ints& cell) {
  if (pooling == Pooling::maximum) return x[greatest(x, cell)];
  const auto add = [&](double sum, int64_t offset) { return sum + static_cast<double>(x[offset]); };
  const double mean =
      std::accumulate(cell.begin(), cell.end(), 0.0, add) / static_cast<double>(cell.size());
  return std::is_integral_v<T> ? truncated<T>(mean) : static_cast<T>(mean);
}

void pooled_shapes(Inference& op) {
  const std::vector<float>& ratios = op.attr("pooling_ratio").as_floats();
  require(
      ratios.size() == 4 && ratios[0] == 1 && ratios[1] >= 1 && ratios[2] >= 1 && ratios[3] == 1,
      "pooling_ratio must be [1, rows, columns, 1] with none below 1, got {}",
      to_string(op.attr("pooling_ratio")));
  Shape shape = op.with_rank(0, 4);
  for (const int axis : {1, 2}) {
    if (is_known(shape[axis]))
      shape[axis] = static_cast<int64_t>(static_cast<float>(shape[axis]) / ratios[axis]);
    require(shape[axis] != 0, "{} is too small for the ratio {}", op.type(0), ratios[axis]);
    op.set_shape(axis, {add_dims(shape[axis], 1)});
  }
  op.set_shape(0, shape);
}

void lower_pooling(Lowering& op, Pooling pooling) {
  const auto cut = op.attr("pseudo_random").as_bool() ? shifted_cuts : shuffled_cuts;
  const bool overlaps = op.attr("overlapping").as_bool();
  // A stream that never moves on gives the same cuts on every run.
  const bool repeats = op.attr("deterministic").as_bool();
  const RandomStream stream = own_stream(op, repeats ? 0 : op.shape(0)[1] + op.shape(0)[2]);
  draw_on_host(op, stream, [=](std::span<const Array> operands, std::span<Array> results) {
    const Array& x = operands[2];
    uint64_t used_blocks = 0;
    for (const int axis : {1, 2}) {
      RandomDraws draws(operands, used_blocks);
      const int64_t cells = results[0].shape()[axis];
      set_ints(results[axis], cut(x.shape()[axis], cells, draws));
      used_blocks += cut == shifted_cuts ? 1 : (cells + 3) / 4;
    }
    dispatch(kPooledTypes, x.dtype(), [&]<class T>() {
      for_each_cell(x.shape(), results.subspan(1), overlaps, [&](int64_t i, const Ints& cell) {
        results[0].mutable_data<T>()[i] = pool(pooling, x.data<T>(), cell);
      });
    });
  });
}

/// The last three inputs are the pooled gradient and the cuts.
void unpooled_shape(Inference& op, Pooling pooling) {
  const Shape images = merge_shapes(pooling == Pooling::maximum ? op.shape(0) : op.as_shape(0),
                                    Shape::unknown(4), "the rank of the original images and 4");
  const int first = op.num_inputs() - 3;
  const Shape pooled = op.with_rank(first, 4);
  require(pooled.is_compatible_with({images[0], kUnknownDim, kUnknownDim, images[3]}),
          "out_backprop must have the batch and the channels of {}, got {}", images,
          op.type(first));
  for (const int axis : {1, 2}) {
    require(op.shape(first + axis).is_compatible_with({add_dims(pooled[axis], 1)}),
            "{} must have one more element than there are cells in {}, got {}",
            op.input_name(first + axis), pooled, op.type(first + axis));
  }
  op.set_shape(0, images);
}

void lower_unpooling(Lowering& op, Pooling pooling) {
  const bool overlaps = op.attr("overlapping").as_bool();
  lower_to_host_call(op, [=](std::span<const Array> operands, std::span<Array> results) {
    dispatch(kPooledTypes, results[0].dtype(), [&]<class T>() {
      const std::span<const T> upstream = operands.last(3)[0].data<T>();
      const std::span<T> sums = results[0].mutable_data<T>();
      std::fill(sums.begin(), sums.end(), 0);
      const auto spread = [&](int64_t i, const Ints& cell) {
        if (pooling == Pooling::maximum) {
          T& sum = sums[greatest(operands[0].data<T>(), cell)];
          sum = reference::plus(sum, upstream[i]);
          return;
        }
        for (const int64_t offset : cell)
          sums[offset] =
              reference::plus<T>(sums[offset], upstream[i] / static_cast<T>(cell.size()));
      };
      for_each_cell(results[0].shape(), operands.last(2), overlaps, spread);
    });
  });
}

void add_pooling(OpRegistry& ops, const std::string& name, const char* doc, Pooling pooling) {
  const bool is_maximum = pooling == Pooling::maximum;
  const char* cuts = "row_pooling_sequence: int64, col_pooling_sequence: int64";
  const char* dtypes = "where T: float32|float64|index";
  ops.add({.name = name,
           .doc = doc,
           .signature = fmt::format("value: T -> output: T, {} {}", cuts, dtypes),
           .attrs = {{"pseudo_random", false},
                     {"overlapping", false},
                     {"deterministic", false},
                     {"seed", 0},
                     {"seed2", 0}},
           .shape = pooled_shapes,
           .lower = [pooling](Lowering& op) { lower_pooling(op, pooling); },
           .gradient =
               [=](Backprop& op) {
                 std::vector inputs = is_maximum
                                          ? std::vector{op.input(0), op.output()}
                                          : std::vector{runtime_shape(op.input(0), DType::int64)};
                 inputs.insert(inputs.end(), {op.upstream(), op.output(1), op.output(2)});
                 op.set(0, call(name + "Grad", inputs, op.attrs({"overlapping"})));
               },
           .stateful = true});
  ops.add({.name = name + "Grad",
           .doc = fmt::format("The gradient of {}.", name),
           .signature = fmt::format(
               "{}, out_backprop: T, {} -> output: T {}",
               is_maximum ? "orig_input: T, orig_output: T" : "orig_input_tensor_shape: int64",
               cuts, dtypes),
           .attrs = {{"overlapping", false}},
           .shape = [pooling](Inference& op) { unpooled_shape(op, pooling); },
           .lower = [pooling](Lowering& op) { lower_unpooling(op, pooling); }});
}

}  // namespace

extern const OpFamily kFractionalPoolingFamily = {
    "Pooling", [](OpRegistry& ops) {
      add_pooling(ops, "FractionalMaxPool", "The maximum of each randomly cut cell.",
                  Pooling::maximum);
      add_pooling(ops, "FractionalAvgPool", "The mean of each randomly cut cell.", Pooling::mean);
    }};

}  // namespace rillet::ops
