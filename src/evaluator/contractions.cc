// Primitives that sum products.
#include "evaluator/primitives.h"
#include "evaluator/scalars.h"

namespace rillet::reference {
namespace {

using ir::Opcode;

/// `totals += scale * row`.
template <class Wide>
void add_scaled(Wide* totals, Wide scale, const Wide* row, int64_t count) {
  for (int64_t i = 0; i < count; ++i) totals[i] = plus(totals[i], times(scale, row[i]));
}

template <class Wide>
Wide inner_product(const Wide* a, const Wide* b, int64_t count) {
  Wide total{};
  for (int64_t i = 0; i < count; ++i) total = plus(total, times(a[i], b[i]));
  return total;
}

/// The matrices of `x` with their axes swapped, if `wanted`.
Array transposed_if(bool wanted, const Array& x) {
  if (!wanted || x.size() == 0) return x;
  const int64_t rows = x.shape().dim(-2);
  const int64_t columns = x.shape().dim(-1);
  const int64_t count = x.size() / (rows * columns);
  Array result(x.dtype(), {count, columns, rows});
  transpose(x.reshaped({count, rows, columns}), {0, 2, 1}, result);
  return result;
}

Shape spatial(const Shape& shape) { return shape.slice(1, shape.rank() - 1); }

/// The three arrays of a convolution.
struct ConvolutionShapes {
  Shape input;
  Shape filter;
  Shape output;
};

/// A convolution is the sum of `output[o + j] += input[i] * filter[f + j]`, where j runs over the
/// `count` output channels of a group. This calls `body(i, f, o, count)` for every such term, from
/// which the gradients follow too.
template <class Body>
void for_each_term(const ConvolutionShapes& shapes, const ir::Convolution& geometry, Body body) {
  const detail::Windows windows =
      windows_between(spatial(shapes.input), spatial(shapes.output), geometry.window);
  const int64_t in_channels = shapes.input.dim(-1);
  const int64_t out_channels = shapes.output.dim(-1);
  const int64_t group_in = in_channels / geometry.groups;
  const int64_t group_out = out_channels / geometry.groups;
  const int64_t in_pixels = windows.input.num_elements();
  const int64_t out_pixels = windows.output.num_elements();
  detail::for_each_window(windows, [&](int64_t pixel, std::span<const detail::Tap> taps) {
    for (int64_t image = 0; image < shapes.input[0]; ++image) {
      const int64_t output = ((image * out_pixels) + pixel) * out_channels;
      for (const detail::Tap& tap : taps) {
        const int64_t input = ((image * in_pixels) + tap.in_input) * in_channels;
        for (int64_t group = 0; group < geometry.groups; ++group) {
          for (int64_t channel = 0; channel < group_in; ++channel) {
            const int64_t filter = ((tap.in_window * group_in) + channel) * out_channels;
            body(input + (group * group_in) + channel, filter + (group * group_out),
                 output + (group * group_out), group_out);
          }
        }
      }
    }
  });
}

template <class Wide>
void add_terms(Opcode opcode, const Array& first, const Array& second,
               const ir::Convolution& geometry, const Shape& shape, Wide* totals) {
  const std::vector<Wide> a = widened<Wide>(first);
  const std::vector<Wide> b = widened<Wide>(second);
  if (opcode == Opcode::convolution) {
    for_each_term({first.shape(), second.shape(), shape}, geometry,
                  [&](int64_t input, int64_t filter, int64_t output, int64_t count) {
                    add_scaled(totals + output, a[input], &b[filter], count);
                  });
  } else if (opcode == Opcode::convolution_input_gradient) {
    for_each_term({shape, second.shape(), first.shape()}, geometry,
                  [&](int64_t input, int64_t filter, int64_t output, int64_t count) {
                    totals[input] =
                        plus(totals[input], inner_product(&a[output], &b[filter], count));
                  });
  } else {
    for_each_term({first.shape(), shape, second.shape()}, geometry,
                  [&](int64_t input, int64_t filter, int64_t output, int64_t count) {
                    add_scaled(totals + filter, a[input], &b[output], count);
                  });
  }
}

}  // namespace

void dot(const Array& a, const Array& b, ir::Dot layout, Array& result) {
  const int64_t rows = result.shape().dim(-2);
  const int64_t columns = result.shape().dim(-1);
  const int64_t depth = a.shape().dim(layout.transpose_a ? -2 : -1);
  dispatch(kWideTypes, wide_dtype(a.dtype()), [&]<class Wide>() {
    const std::vector<Wide> left = widened<Wide>(transposed_if(layout.transpose_a, a));
    const std::vector<Wide> right = widened<Wide>(transposed_if(layout.transpose_b, b));
    std::vector<Wide> totals(result.size());
    // `row` counts through all the matrices of the batch.
    for (int64_t row = 0; row < result.size() / columns; ++row) {
      const Wide* matrix = right.data() + (row / rows * depth * columns);
      for (int64_t k = 0; k < depth; ++k) {
        add_scaled(&totals[row * columns], left[(row * depth) + k], matrix + (k * columns),
                   columns);
      }
    }
    store<Wide>(totals, result);
  });
}

void convolve(Opcode opcode, const Array& a, const Array& b, const ir::Convolution& geometry,
              Array& result) {
  dispatch(kWideTypes, wide_dtype(a.dtype()), [&]<class Wide>() {
    std::vector<Wide> totals(result.size());
    if (a.size() > 0 && b.size() > 0)
      add_terms(opcode, a, b, geometry, result.shape(), totals.data());
    store<Wide>(totals, result);
  });
}

}  // namespace rillet::reference
