// Plain, slow and obviously right routines to test a kernel against.
//
// They run the loops of the reference back end, on tensors of any rank that hold values. They are
// never traced or differentiated. Floating sums accumulate in double, negative axes count from the
// end, and shapes that do not fit throw.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "rillet/detail/index_walks.h"
#include "rillet/tensor.h"

namespace rillet::reference {

// Layout, for any dtype.

/// Axis i of the result is axis `permutation[i]` of `x`. Without one, the axes are reversed.
RILLET_API Tensor transpose(const Tensor& x);
RILLET_API Tensor transpose(const Tensor& x, const std::vector<int64_t>& permutation);

RILLET_API Tensor concat(const std::vector<Tensor>& parts, int64_t axis);

/// The indices `start, start + stride, ...` below `limit` along each axis. It requires
/// `0 <= start <= limit <= size` and positive strides. No strides means 1 throughout.
RILLET_API Tensor slice(const Tensor& x, const std::vector<int64_t>& starts,
                        const std::vector<int64_t>& limits,
                        const std::vector<int64_t>& strides = {});

/// `sizes` elements from `starts` on, where indices wrap around: -1 is the last one.
RILLET_API Tensor wrap_around_slice(const Tensor& x, const std::vector<int64_t>& starts,
                                    const Shape& sizes);

struct AxisPadding {
  int64_t low = 0;
  int64_t high = 0;
  int64_t interior = 0;
};
/// Puts `interior` copies of the scalar `filler` between neighbours, and then adds the edges or,
/// if they are negative, cuts them. [1,2,3] with `{-1, 1, 1}` gives [0,2,0,3,0].
RILLET_API Tensor pad(const Tensor& x, const Tensor& filler,
                      const std::vector<AxisPadding>& padding);

// Arithmetic.

/// Floats round to nearest, and are truncated to integers.
RILLET_API Tensor cast(const Tensor& x, DType dtype);

/// Multiplies the matrices in the last two axes. Leading axes are broadcast against each other.
RILLET_API Tensor matmul(const Tensor& a, const Tensor& b);

// Windows.

enum class Padding : uint8_t {
  valid,  ///< None.
  same,   ///< Enough for `ceil(size / stride)` windows. An odd element goes to the high end.
};

/// How many windows fit along an axis.
RILLET_API int64_t window_count(int64_t size, int64_t window, int64_t stride, Padding padding);

/// Each list has one entry for each axis that the window slides along, or is empty.
struct WindowOptions {
  std::vector<int64_t> strides = {};
  Padding padding = Padding::valid;
  /// The low and high padding, which may be negative. It cannot be combined with `same`.
  std::vector<std::pair<int64_t, int64_t>> explicit_padding = {};
  /// The distance between the taps of a window or kernel.
  std::vector<int64_t> dilations = {};
};

struct ConvolutionOptions {
  WindowOptions window = {};
  /// The distance between input elements, with zeros in between, before padding.
  std::vector<int64_t> input_dilations = {};
  /// The order of the axes, such as "NCHW", "OIHW" and "NCHW". N is the batch, C the channels, and
  /// I and O the kernel's input and output channels. Any other letter names a spatial axis; lists
  /// of options follow their order in `input_layout`. The defaults are N...C, ...IO and the
  /// input's.
  std::string input_layout = {};
  std::string kernel_layout = {};
  std::string output_layout = {};
};

/// The cross-correlation of `x` with `kernel`. If the kernel has fewer input channels than `x`,
/// the channels are convolved in groups.
RILLET_API Tensor convolution(const Tensor& x, const Tensor& kernel,
                              const ConvolutionOptions& options = {});

/// Convolves each channel of x[batch, spatial..., in] with depthwise[spatial..., in, multiplier],
/// and mixes the results by pointwise[1..., in * multiplier, out].
RILLET_API Tensor separable_convolution(const Tensor& x, const Tensor& depthwise,
                                        const Tensor& pointwise, const WindowOptions& options = {});

namespace detail {

/// `shape` with size 1 along `axes`, and without them.
RILLET_API std::pair<Shape, Shape> reduced_shapes(const Shape& shape,
                                                  const std::vector<int64_t>& axes);
RILLET_API Windows place_windows(const Shape& input, const Shape& window,
                                 const WindowOptions& options);
RILLET_API void require_shape(const Tensor& x, const Shape& expected);

/// Makes a tensor whose elements start as `initial` and are then changed by `write(T*)`.
template <Element T, class Write>
Tensor compute(const Shape& shape, const T& initial, Write write) {
  const auto count = static_cast<size_t>(shape.num_elements());
  const auto elements = std::make_unique<T[]>(count);  // NOLINT(*-c-arrays): vector<bool> packs.
  std::fill_n(elements.get(), count, initial);
  write(elements.get());
  return Tensor::from_data(dtype_of<T>, shape, elements.get(), count);
}

}  // namespace detail

// Routines that take callables. `T` is the element type of the tensors, and must be named.

/// Applies `f(index, elements...)` to tensors of one shape. `index` is a
/// `const std::vector<int64_t>&`, and the result has the dtype that `f` returns.
template <Element T, class Function, std::same_as<Tensor>... More>
Tensor map_with_index(Function f, const Tensor& x, const More&... more) {
  (detail::require_shape(more, x.shape()), ...);
  const auto apply = [&](std::span<const T> first, auto... rest) {
    std::vector<int64_t> index(x.rank());
    using Result = std::decay_t<decltype(f(std::as_const(index), first[0], rest[0]...))>;
    return detail::compute(x.shape(), Result(), [&](Result* results) {
      for (size_t i = 0; i < first.size(); ++i) {
        results[i] = f(std::as_const(index), first[i], rest[i]...);
        detail::advance(index, x.shape());
      }
    });
  };
  return apply(x.values<T>(), more.template values<T>()...);
}

/// The same for `f(elements...)`.
///
///     Tensor distance = map<float>([](float a, float b) { return std::hypot(a, b); }, x, y);
template <Element T, class Function, std::same_as<Tensor>... More>
Tensor map(Function f, const Tensor& x, const More&... more) {
  const auto without_index = [&](const std::vector<int64_t>& /*index*/, const auto&... elements) {
    return f(elements...);
  };
  return map_with_index<T>(without_index, x, more...);
}

/// Folds the elements along `axes` in row-major order, by `total = combine(total, element)`, and
/// drops those axes. The result has the dtype of `initial`.
template <Element T, Element Total, class Combine>
Tensor reduce(const Tensor& x, const Total& initial, const std::vector<int64_t>& axes,
              Combine combine) {
  const std::pair<Shape, Shape> shapes = detail::reduced_shapes(x.shape(), axes);
  return detail::compute(shapes.second, initial, [&](Total* totals) {
    detail::reduce(x.values<T>().data(), x.shape(), totals, shapes.first, combine);
  });
}

/// Folds each window in the same way. `window` has a size for every axis. Padding is skipped.
template <Element T, Element Total, class Combine>
Tensor reduce_window(const Tensor& x, const Total& initial, const Shape& window, Combine combine,
                     const WindowOptions& options = {}) {
  const detail::Windows windows = detail::place_windows(x.shape(), window, options);
  return detail::compute(windows.output, initial, [&](Total* totals) {
    detail::reduce_window(x.values<T>().data(), windows, totals, combine);
  });
}

/// The transpose of `reduce_window`. Each window selects one element of `x`, staying with the
/// current one while `keep(current, next)` holds, so by default the first maximum wins. Its element
/// of `source` is folded into that place of the result, which starts as `initial`.
template <Element T, class Keep = std::greater_equal<>, class Combine = std::plus<>>
Tensor select_and_scatter(const Tensor& x, const Tensor& source,
                          const std::type_identity_t<T>& initial, const Shape& window,
                          const WindowOptions& options = {}, Keep keep = {}, Combine combine = {}) {
  const detail::Windows windows = detail::place_windows(x.shape(), window, options);
  detail::require_shape(source, windows.output);
  return detail::compute(x.shape(), initial, [&](T* totals) {
    detail::select_and_scatter(x.values<T>().data(), source.values<T>().data(), windows, totals,
                               keep, combine);
  });
}

}  // namespace rillet::reference
