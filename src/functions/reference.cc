// Each routine checks its arguments, writes the primitives that it stands for, and evaluates them.
#include "rillet/reference.h"

#include <numeric>

#include "evaluator/evaluate.h"
#include "evaluator/primitives.h"
#include "graph/handles.h"
#include "ir/builder.h"

namespace rillet::reference {
namespace {

class Computation {
 public:
  ir::Value input(const Tensor& x) { return builder_.constant(to_array(x)); }
  Tensor result(ir::Value value) { return to_tensor(evaluate(builder_.finish({value}), {})[0]); }

 private:
  ir::Builder builder_;
};

/// A list of positive options with one entry for each of `count` axes. Empty means all ones.
Ints per_axis(const Ints& values, int64_t count, std::string_view what) {
  if (values.empty()) return Ints(count, 1);
  require(std::ssize(values) == count && *std::min_element(values.begin(), values.end()) > 0,
          "{} must be {} positive numbers, got {}", what, count, to_string(values));
  return values;
}

void require_one_per_axis(size_t count, const Shape& shape, std::string_view what) {
  require(std::cmp_equal(count, shape.rank()), "the shape {} needs {} {}, got {}", shape,
          shape.rank(), what, count);
}

void pad_as_same(ir::WindowDim& dim, int64_t size) {
  const int64_t last_start = size == 0 ? 0 : (size - 1) / dim.stride * dim.stride;
  const int64_t extent = checked_add(checked_multiply(dim.size - 1, dim.dilation), 1);
  const int64_t total = size == 0 ? 0 : std::max<int64_t>(extent - (size - last_start), 0);
  dim.pad_low = total / 2;
  dim.pad_high = total - dim.pad_low;
}

ir::Window resolve_window(const Shape& input, const Shape& sizes, const WindowOptions& options) {
  require_one_per_axis(sizes.rank(), input, "window sizes");
  const Ints taps = per_axis(sizes.to_vector(), input.rank(), "window sizes");
  const Ints strides = per_axis(options.strides, input.rank(), "strides");
  const Ints dilations = per_axis(options.dilations, input.rank(), "dilations");
  if (!options.explicit_padding.empty()) {
    require(options.padding == Padding::valid, "padding cannot be both explicit and 'same'");
    require_one_per_axis(options.explicit_padding.size(), input, "paddings");
  }
  ir::Window window;
  for (int axis = 0; axis < input.rank(); ++axis) {
    ir::WindowDim dim{.size = taps[axis], .stride = strides[axis], .dilation = dilations[axis]};
    if (options.padding == Padding::same) pad_as_same(dim, input[axis]);
    if (!options.explicit_padding.empty()) {
      std::tie(dim.pad_low, dim.pad_high) = options.explicit_padding[axis];
    }
    window.push_back(dim);
  }
  return window;
}

/// Transposes `x` from one order of axis letters to another.
ir::Value relayout(ir::Value x, const std::string& from, const std::string& to) {
  require(std::ssize(from) == x.rank() &&
              std::is_permutation(from.begin(), from.end(), to.begin(), to.end()),
          "the layouts '{}' and '{}' must name the same axes of {}", from, to, x.type());
  Ints permutation;
  for (const char letter : to) {
    require(from.find(letter) == from.rfind(letter), "the layout '{}' repeats {}", from, letter);
    permutation.push_back(static_cast<int64_t>(from.find(letter)));
  }
  return ir::transpose(x, permutation);
}

std::string spatial_letters(const std::string& input_layout, int rank) {
  std::string letters = input_layout;
  std::erase_if(letters, [](char letter) { return letter == 'N' || letter == 'C'; });
  if (input_layout.empty()) {
    letters.resize(rank - 2);
    std::iota(letters.begin(), letters.end(), '0');
  }
  return letters;
}

/// The convolution of x[batch, spatial..., in] with kernel[spatial..., in / groups, out].
ir::Value convolve_channels_last(ir::Value x, ir::Value kernel, const ConvolutionOptions& options) {
  const int spatial = x.rank() - 2;
  const int64_t group_size = kernel.dim(-2);
  require(group_size > 0 && x.dim(-1) > 0 && x.dim(-1) % group_size == 0,
          "the kernel's {} input channels must divide the input's {}", group_size, x.dim(-1));
  const Ints dilations = per_axis(options.input_dilations, spatial, "input dilations");
  ir::Padding padding(x.rank());
  for (int axis = 0; axis < spatial; ++axis) padding[axis + 1].interior = dilations[axis] - 1;
  x = ir::pad(x, 0, padding);

  // Padding apart from the window lets it be negative.
  ir::Window window = resolve_window(x.shape().slice(1, spatial + 1),
                                     kernel.shape().slice(0, spatial), options.window);
  for (int axis = 0; axis < spatial; ++axis) {
    padding[axis + 1] = {.low = std::exchange(window[axis].pad_low, 0),
                         .high = std::exchange(window[axis].pad_high, 0)};
  }
  return ir::convolution(ir::pad(x, 0, padding), kernel, {window, x.dim(-1) / group_size});
}

}  // namespace

Tensor transpose(const Tensor& x) {
  Ints reversed(to_array(x).rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return transpose(x, reversed);
}

Tensor transpose(const Tensor& x, const Ints& permutation) {
  Computation computation;
  const ir::Value input = computation.input(x);
  Ints axes = permutation;
  for (int64_t& axis : axes) axis = normalize_axis(axis, x.rank());
  return computation.result(ir::transpose(input, axes));
}

Tensor concat(const std::vector<Tensor>& parts, int64_t axis) {
  require(!parts.empty(), "concat needs at least one tensor");
  Computation computation;
  std::vector<ir::Value> inputs;
  inputs.reserve(parts.size());
  for (const Tensor& part : parts) inputs.push_back(computation.input(part));
  return computation.result(ir::concat(inputs, normalize_axis(axis, parts[0].rank())));
}

Tensor slice(const Tensor& x, const Ints& starts, const Ints& limits, const Ints& strides) {
  Computation computation;
  const ir::Value input = computation.input(x);
  require_one_per_axis(starts.size(), x.shape(), "starts");
  require_one_per_axis(limits.size(), x.shape(), "limits");
  const Ints steps = per_axis(strides, x.rank(), "strides");
  Shape sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(0 <= starts[axis] && starts[axis] <= limits[axis] && limits[axis] <= x.shape()[axis],
            "the slice from {} to {} lies outside {}", to_string(starts), to_string(limits),
            x.shape());
    sizes.push_back(window_count(limits[axis] - starts[axis], 1, steps[axis], Padding::valid));
  }
  return computation.result(ir::slice(input, starts, sizes, steps));
}

Tensor wrap_around_slice(const Tensor& x, const Ints& starts, const Shape& sizes) {
  Computation computation;
  ir::Value value = computation.input(x);
  require_one_per_axis(starts.size(), x.shape(), "starts");
  require_one_per_axis(sizes.rank(), x.shape(), "sizes");
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t length = x.shape()[axis];
    require(sizes[axis] == 0 || (sizes[axis] > 0 && length > 0),
            "cannot take a slice of shape {} from {}", sizes, x.shape());
    Ints indices(sizes[axis]);
    for (int64_t i = 0; i < sizes[axis]; ++i) {
      indices[i] = ((starts[axis] % length) + length + i) % length;
    }
    value = ir::gather(value, computation.input(Tensor::of(indices)), axis);
  }
  return computation.result(value);
}

Tensor pad(const Tensor& x, const Tensor& filler, const std::vector<AxisPadding>& padding) {
  Computation computation;
  const ir::Value input = computation.input(x);
  require_one_per_axis(padding.size(), x.shape(), "paddings");
  require(filler.rank() == 0 && filler.dtype() == x.dtype(),
          "the filler must be a {} scalar, got {}", x.dtype(), to_array(filler).type());
  ir::Padding dims;
  for (const auto& [low, high, interior] : padding) {
    require(interior >= 0, "interior padding cannot be negative, got {}", interior);
    dims.push_back({.low = low, .high = high, .interior = interior});
  }
  return computation.result(ir::pad(input, computation.input(filler), dims));
}

Tensor cast(const Tensor& x, DType dtype) {
  Computation computation;
  return computation.result(ir::convert(computation.input(x), dtype));
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  Computation computation;
  return computation.result(ir::dot(computation.input(a), computation.input(b)));
}

int64_t window_count(int64_t size, int64_t window, int64_t stride, Padding padding) {
  require(size >= 0, "a size cannot be negative, got {}", size);
  return resolve_window({size}, {window}, {.strides = {stride}, .padding = padding})[0].output_size(
      size);
}

Tensor convolution(const Tensor& x, const Tensor& kernel, const ConvolutionOptions& options) {
  require(x.rank() >= 2 && kernel.rank() == x.rank(),
          "the input and the kernel need one rank of at least 2, got {} and {}", x.shape(),
          kernel.shape());
  const std::string spatial = spatial_letters(options.input_layout, x.rank());
  const std::string channels_last = "N" + spatial + "C";
  const std::string taps_first = spatial + "IO";
  const auto or_else = [](const std::string& layout, const std::string& fallback) {
    return layout.empty() ? fallback : layout;
  };
  const std::string input_layout = or_else(options.input_layout, channels_last);

  Computation computation;
  const ir::Value result = convolve_channels_last(
      relayout(computation.input(x), input_layout, channels_last),
      relayout(computation.input(kernel), or_else(options.kernel_layout, taps_first), taps_first),
      options);
  return computation.result(
      relayout(result, channels_last, or_else(options.output_layout, input_layout)));
}

Tensor separable_convolution(const Tensor& x, const Tensor& depthwise, const Tensor& pointwise,
                             const WindowOptions& options) {
  const int rank = x.rank();
  require(rank >= 2 && depthwise.rank() == rank && depthwise.shape().dim(-2) == x.shape().dim(-1),
          "the depthwise kernel {} does not fit the input {}", depthwise.shape(), x.shape());
  const int64_t channels = depthwise.shape().slice(rank - 2, rank).num_elements();
  const Shape mixing = Ints(rank - 2, 1);
  detail::require_shape(pointwise, mixing.concat({channels, pointwise.shape().dim(-1)}));
  const Shape grouped = depthwise.shape().slice(0, rank - 2).concat({1, channels});
  const Tensor kernel = to_tensor(to_array(depthwise).reshaped(grouped));
  return convolution(convolution(x, kernel, {.window = options}), pointwise);
}

namespace detail {

std::pair<Shape, Shape> reduced_shapes(const Shape& shape, const Ints& axes) {
  std::vector<bool> reduced(std::max(shape.rank(), 0));
  for (const int64_t axis : axes) reduced[normalize_axis(axis, shape.rank())] = true;
  Shape kept;
  Shape dropped;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    kept.push_back(reduced[axis] ? 1 : shape[axis]);
    if (!reduced[axis]) dropped.push_back(shape[axis]);
  }
  return {kept, dropped};
}

Windows place_windows(const Shape& input, const Shape& window, const WindowOptions& options) {
  const ir::Window dims = resolve_window(input, window, options);
  Shape output;
  for (int axis = 0; axis < input.rank(); ++axis)
    output.push_back(dims[axis].output_size(input[axis]));
  return windows_between(input, output, dims);
}

void require_shape(const Tensor& x, const Shape& expected) {
  require(x.shape() == expected, "expected the shape {}, got {}", expected, x.shape());
}

}  // namespace detail
}  // namespace rillet::reference
