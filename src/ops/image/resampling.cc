#include "ops/image/resampling.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "core/memory_budget.h"

namespace rillet::ops {
namespace {

/// How many input pixels one output pixel covers.
float step_of(const PixelGrid& grid) {
  const int64_t lost = grid.align_corners && grid.output_size > 1 ? 1 : 0;
  return static_cast<float>(grid.input_size - lost) / static_cast<float>(grid.output_size - lost);
}

float source_of(const PixelGrid& grid, int64_t output) {
  const float centre = grid.half_pixel_centers ? 0.5F : 0;
  return (static_cast<float>(output) + centre) * step_of(grid) - centre;
}

/// Calls `add_taps(output, add)` for each output. Inputs past an edge are taken from the edge.
template <class AddTaps>
Resampling for_each_output(int64_t input_size, int64_t output_size, const AddTaps& add_taps) {
  Resampling result = {input_size, output_size, {}};
  require_room(output_size, sizeof(Tap));
  result.taps.reserve(output_size);
  for (int64_t output = 0; output < output_size && input_size > 0; ++output) {
    add_taps(output, [&](int64_t input, float weight) {
      require_room(std::ssize(result.taps), sizeof(Tap));
      result.taps.push_back({output, std::clamp<int64_t>(input, 0, input_size - 1), weight});
    });
  }
  return result;
}

/// Keys' cubic convolution kernel, whose slope at distance 1 is `a`.
float cubic(float x, float a) {
  if (x >= 2) return 0;
  return x >= 1 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : ((a + 2) * x - (a + 3)) * x * x + 1;
}

float mitchell(float x) {
  if (x >= 2) return 0;
  return x >= 1 ? ((-7.0F / 18 * x + 2) * x - 10.0F / 3) * x + 16.0F / 9
                : (7.0F / 6 * x - 2) * x * x + 8.0F / 9;
}

template <int kRadius>
float lanczos(float x) {
  if (x > kRadius) return 0;
  const float angle = std::numbers::pi_v<float> * x;
  return x <= 1e-3F ? 1 : kRadius * std::sin(angle) * std::sin(angle / kRadius) / (angle * angle);
}

float box(float x) {
  if (x == 0.5F) return 0.5F;
  return x < 0.5F ? 1 : 0;
}

/// The taps as two tables [tap, output]. Unused entries have the input -1, which reads zero.
std::pair<Array, Array> tabulate(const Resampling& map) {
  Ints counts(map.output_size);
  int64_t most = 1;
  for (const Tap& tap : map.taps) most = std::max(most, ++counts[tap.output]);
  Array inputs(DType::int64, {most, map.output_size});
  Array weights = Array::zeros(DType::float32, inputs.shape());
  std::fill_n(inputs.mutable_data<int64_t>().begin(), inputs.size(), -1);
  std::fill(counts.begin(), counts.end(), 0);
  for (const Tap& tap : map.taps) {
    const int64_t place = counts[tap.output]++ * map.output_size + tap.output;
    inputs.mutable_data<int64_t>()[place] = tap.input;
    weights.mutable_data<float>()[place] = tap.weight;
  }
  return {inputs, weights};
}

bool copies(const Tap& tap) { return tap.weight == 1; }

bool is_identity(const Resampling& map) {
  return map.input_size == map.output_size && std::ssize(map.taps) == map.output_size &&
         std::all_of(map.taps.begin(), map.taps.end(),
                     [](const Tap& tap) { return tap.input == tap.output && copies(tap); });
}

ir::Value resample_axis(ir::Value x, int axis, const Resampling& map) {
  if (is_identity(map)) return x;
  const auto [inputs, weights] = tabulate(map);
  const int64_t taps = inputs.shape()[0];
  const bool weighted = !std::all_of(map.taps.begin(), map.taps.end(), copies);
  const auto terms = [&](const Array& indices, const Array& factors) {
    const ir::Value gathered = gather(x, x.builder().constant(indices), axis);
    if (!weighted) return gathered;
    const Shape shape = factors.shape().concat(Ints(x.rank() - axis - 1, 1));
    return gathered * convert(x.builder().constant(factors.reshaped(shape)), x.dtype());
  };

  // A few terms fuse into one loop. For many, a reduction keeps the plan small.
  constexpr int64_t kMostFusedTaps = 8;
  if (taps > kMostFusedTaps) return reduce(ir::ScalarOp::add, terms(inputs, weights), {axis});
  ir::Value total;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t first = tap * map.output_size;
    const ir::Value term =
        terms(inputs.view(first, {map.output_size}), weights.view(first, {map.output_size}));
    total = total.defined() ? total + term : term;
  }
  return total;
}

/// The input positions on either side of each output position along an axis.
class Neighbours {
 public:
  Neighbours(ir::Builder& builder, const PixelGrid& grid, int axis) : axis_(axis) {
    Array below(DType::int64, {grid.output_size});
    Array above(below.type());
    Array fractions(DType::float32, below.shape().concat(Ints(3 - axis, 1)));
    for (int64_t output = 0; output < grid.output_size; ++output) {
      const auto inside = [&](float position) {
        return std::clamp<int64_t>(static_cast<int64_t>(position), 0, grid.input_size - 1);
      };
      const float source = source_of(grid, output);
      below.mutable_data<int64_t>()[output] = inside(std::floor(source));
      above.mutable_data<int64_t>()[output] = inside(std::ceil(source));
      fractions.mutable_data<float>()[output] = source - std::floor(source);
    }
    below_ = builder.constant(below);
    above_ = builder.constant(above);
    fractions_ = builder.constant(fractions);
  }

  ir::Value below() const { return below_; }
  ir::Value above() const { return above_; }
  ir::Value between(ir::Value a, ir::Value b) const { return a + (b - a) * fractions_; }
  ir::Value interpolate(ir::Value x) const {
    return between(gather(x, below_, axis_), gather(x, above_, axis_));
  }

 private:
  int axis_;
  ir::Value below_;
  ir::Value above_;
  ir::Value fractions_;
};

}  // namespace

Resampling Resampling::transposed() const {
  Resampling result = {output_size, input_size, taps, divisor};
  for (Tap& tap : result.taps) std::swap(tap.input, tap.output);
  return result;
}

Resampling nearest_resampling(const PixelGrid& grid) {
  return for_each_output(grid.input_size, grid.output_size, [&](int64_t output, auto add) {
    const float centre = grid.half_pixel_centers ? 0.5F : 0;
    const float source = (static_cast<float>(output) + centre) * step_of(grid);
    add(static_cast<int64_t>(grid.align_corners ? std::round(source) : std::floor(source)), 1);
  });
}

Resampling linear_resampling(const PixelGrid& grid) {
  return for_each_output(grid.input_size, grid.output_size, [&](int64_t output, auto add) {
    const float source = source_of(grid, output);
    const float below = std::floor(source);
    add(static_cast<int64_t>(below), 1 - (source - below));
    if (source != below) add(static_cast<int64_t>(below) + 1, source - below);
  });
}

Resampling cubic_resampling(const PixelGrid& grid) {
  constexpr float kTableSteps = 1024;  // TensorFlow looks its weights up in a table.
  return for_each_output(grid.input_size, grid.output_size, [&](int64_t output, auto add) {
    const float source = source_of(grid, output);
    const float fraction = std::rint((source - std::floor(source)) * kTableSteps) / kTableSteps;
    const int64_t first = static_cast<int64_t>(std::floor(source)) - 1;
    std::array<float, 4> weights{};
    float total = 0;
    for (int i = 0; i < 4; ++i) {
      // The older form repeats the edge. The newer shares that weight among the other taps.
      if (grid.half_pixel_centers && (first + i < 0 || first + i >= grid.input_size)) continue;
      weights[i] = cubic(std::abs(static_cast<float>(i - 1) - fraction),
                         grid.half_pixel_centers ? -0.5F : -0.75F);
      total += weights[i];
    }
    for (int i = 0; i < 4; ++i) {
      if (weights[i] != 0) add(first + i, weights[i] / total);
    }
  });
}

Resampling area_resampling(const PixelGrid& grid) {
  const float step = step_of(grid);
  const auto add_taps = [&](int64_t output, auto add) {
    const float begin = static_cast<float>(output) * step;
    const float end = static_cast<float>(output + 1) * step;
    for (auto input = static_cast<int64_t>(begin); static_cast<float>(input) < end; ++input) {
      const auto edge = static_cast<float>(input);
      add(input, std::min(edge + 1, end) - std::max(edge, begin));
    }
  };
  Resampling result = for_each_output(grid.input_size, grid.output_size, add_taps);
  result.divisor = step;
  return result;
}

Filter Filter::named(std::string_view name) {
  if (name == "lanczos1") return {1, lanczos<1>};
  if (name == "lanczos3") return {3, lanczos<3>};
  if (name == "lanczos5") return {5, lanczos<5>};
  if (name == "gaussian") return {1.5, [](float x) { return x < 1.5F ? std::exp(-2 * x * x) : 0; }};
  if (name == "box") return {1, box};
  if (name == "triangle") return {1, [](float x) { return std::max(0.0F, 1 - x); }};
  if (name == "keyscubic") return {2, [](float x) { return cubic(x, -0.5F); }};
  if (name == "mitchellcubic") return {2, mitchell};
  fail(
      "kernel_type must be lanczos1, lanczos3, lanczos5, gaussian, box, triangle, keyscubic or "
      "mitchellcubic, got '{}'",
      name);
}

Resampling filtered_resampling(int64_t input_size, int64_t output_size, Filter filter, float scale,
                               float shift, bool antialias) {
  const float step = 1 / scale;
  const float width = antialias ? std::max(step, 1.0F) : 1;
  const auto pixel = [&](float position) {
    const float inside = std::clamp(position, 0.0F, static_cast<float>(input_size));
    return std::min(static_cast<int64_t>(inside), input_size - 1);
  };
  return for_each_output(input_size, output_size, [&](int64_t output, auto add) {
    const float source = (static_cast<float>(output) + 0.5F) * step - step * shift;
    const bool inside = source >= 0 && source <= static_cast<float>(input_size);
    if (!inside) return;
    const int64_t first = pixel(std::ceil(source - filter.radius * width - 0.5F));
    const int64_t last = pixel(std::floor(source + filter.radius * width - 0.5F));
    const auto weight = [&](int64_t input) {
      return filter.weight(std::abs((static_cast<float>(input) + 0.5F - source) * (1 / width)));
    };
    float total = 0;
    for (int64_t input = first; input <= last; ++input) total += weight(input);
    if (std::abs(total) < 1000 * FLT_MIN) return;
    for (int64_t input = first; input <= last; ++input) add(input, weight(input) / total);
  });
}

ir::Value resample(ir::Value images, const Resampling& rows, const Resampling& columns) {
  // Whole rows are cheap to gather and single pixels are not, so do those on the shorter image.
  const ir::Value sums = rows.output_size < rows.input_size
                             ? resample_axis(resample_axis(images, 1, rows), 2, columns)
                             : resample_axis(resample_axis(images, 2, columns), 1, rows);
  const float divisor = rows.divisor * columns.divisor;
  return divisor == 1 ? sums : sums * (1 / divisor);
}

ir::Value interpolate_linearly(ir::Value images, const PixelGrid& rows, const PixelGrid& columns) {
  if (rows.input_size == rows.output_size && columns.input_size == columns.output_size) {
    return images;
  }
  const Neighbours down(images.builder(), rows, 1);
  const Neighbours across(images.builder(), columns, 2);
  // Along the rows first, as TensorFlow rounds.
  if (rows.input_size <= 2 * rows.output_size) return down.interpolate(across.interpolate(images));
  // Most pixels are not needed, so each output picks its own four.
  const ir::Value pixels =
      reshape(images, {images.dim(0), rows.input_size * columns.input_size, images.dim(3)});
  const auto along = [&](ir::Value row) {
    const ir::Value first =
        reshape(row, {rows.output_size, 1}) * static_cast<double>(columns.input_size);
    return across.between(gather(pixels, first + across.below(), 1),
                          gather(pixels, first + across.above(), 1));
  };
  return down.between(along(down.below()), along(down.above()));
}

}  // namespace rillet::ops
