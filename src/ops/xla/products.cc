// Dots, convolutions, triangular matrices and Fourier transforms.
#include <algorithm>

#include "ops/support/common.h"
#include "ops/xla/elementwise.h"
#include "ops/xla/layout.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/linalg.h"
#include "rillet/math.h"

namespace rillet::xla {
namespace {

using Product = std::function<Tensor(const Tensor&, const Tensor&)>;

// In the result's dtype, or in a wider float of the operands. Integers have the same low bits in
// any.
Tensor multiplied(const Site& site, const Product& product) {
  const DType result = site.result().dtype;
  DType dtype = result;
  if (is_integer(result) || result == DType::boolean)
    dtype = size_of(result) > 4 ? DType::int64 : DType::int32;
  for (const Tensor& x : site.input_range(0, 2)) {
    if (is_floating(x.dtype()) && !is_complex(dtype) &&
        (!is_floating(dtype) || size_of(x.dtype()) > size_of(dtype)))
      dtype = x.dtype();
  }
  return convert(product(convert(site.input(0), dtype), convert(site.input(1), dtype)), result);
}

struct DotAxes {
  Ints batch;
  Ints contracted;
};

Tensor dot_general(const Tensor& a, const Tensor& b, const DotAxes& left, const DotAxes& right) {
  const Ints rows = other_axes(a.rank(), joined(left.batch, left.contracted));
  const Ints columns = other_axes(b.rank(), joined(right.batch, right.contracted));
  const Sizes a_sizes = sizes_of(a);
  const Sizes b_sizes = sizes_of(b);
  const Sizes batch = picked(a_sizes, left.batch);
  const auto as_matrices = [&](const Tensor& x, const Sizes& sizes, const Ints& shared,
                               const Ints& down, const Ints& across) {
    return reshaped(permuted(x, joined(joined(shared, down), across)),
                    joined(picked(sizes, shared),
                           {product(picked(sizes, down)), product(picked(sizes, across))}));
  };
  const Tensor matrices = matmul(as_matrices(a, a_sizes, left.batch, rows, left.contracted),
                                 as_matrices(b, b_sizes, right.batch, right.contracted, columns));
  return reshaped(matrices, joined(joined(batch, picked(a_sizes, rows)), picked(b_sizes, columns)));
}

Tensor import_dot_general(const Site& site) {
  const DotAxes left{site.ints("lhs_batching_dimensions"), site.ints("lhs_contracting_dimensions")};
  const DotAxes right{site.ints("rhs_batching_dimensions"),
                      site.ints("rhs_contracting_dimensions")};
  return multiplied(
      site, [&](const Tensor& a, const Tensor& b) { return dot_general(a, b, left, right); });
}

Tensor import_dot(const Site& site) {
  return multiplied(site, [](const Tensor& a, const Tensor& b) {
    return dot_general(a, b, {{}, {a.rank() - 1}}, {{}, {0}});
  });
}

Tensor import_einsum(const Site& site) {
  return einsum(std::string(site.attribute<std::string_view>("einsum_config")), site.inputs);
}

// Of x[batch, spatial..., in] with filter[spatial..., in / groups, out].
struct Convolution {
  Ints strides;
  Ints dilations;
  std::vector<Padding> padding;
  bool has_groups;

  Tensor operator()(const Tensor& x, const Tensor& filter) const {
    if (is_complex(x.dtype())) {
      const Convolution& self = *this;
      return complex(self(real(x), real(filter)) - self(imag(x), imag(filter)),
                     self(real(x), imag(filter)) + self(imag(x), real(filter)));
    }
    if (strides.size() < 2) {
      const Convolution planar{joined({1}, strides), joined({1}, dilations), joined({{}}, padding),
                               has_groups};
      return squeeze(planar(expand_dims(x, 1), expand_dims(filter, 0)), {1});
    }
    if (strides.size() > 3 || x.dtype() == DType::int64) {
      fail(ErrorCode::unimplemented,
           "Rillet lacks convolutions of int64, and along more than three axes");
    }
    if (const Tensor result = transposed(x, filter); result.defined()) return result;
    const Tensor wide = padded(x, zeros({}, x.dtype()), joined(joined({{}}, padding), {{}}));
    return call(strides.size() == 2 ? "Conv2D" : "Conv3D", {wide, filter},
                attrs(strides).set("padding", "VALID"));
  }

  Attrs attrs(const Ints& steps) const {
    return {{"strides", joined(joined({1}, steps), {1})},
            {"dilations", joined(joined({1}, dilations), {1})}};
  }

  // With gaps in its input, it is the gradient of a strided convolution, which skips those zeros.
  // Undefined if that cannot express it.
  Tensor transposed(const Tensor& x, const Tensor& filter) const {
    if (strides != Ints{1, 1} || has_groups || !filter.shape().is_fully_known()) return {};
    Ints steps;
    Ints edges(2, 0);
    Sizes sizes = {size_along(x, 0)};
    for (int axis = 0; axis < 2; ++axis) {
      const auto& [low, high, interior] = padding[axis];
      const Size reach = Size(filter.shape()[axis] - 1) * dilations[axis];
      const int64_t step = (interior + 1).known().value_or(0);
      const int64_t before = (reach - low).known().value_or(-1);
      const int64_t after = (reach - high).known().value_or(-step);
      if (step < 1 || before < 0 || after <= -step) return {};
      steps.push_back(step);
      edges.insert(edges.end(), {before, std::max<int64_t>(after, 0)});
      sizes.push_back((size_along(x, axis + 1) - 1) * step + 1 + low + high - reach);
    }
    if (steps == Ints{1, 1}) return {};
    return call(
        "Conv2DBackpropInput",
        {cast(as_vector(joined(sizes, {filter.shape()[3]})), DType::int32),
         permuted(reverse(filter, {0, 1}), {0, 1, 3, 2}), x},
        attrs(steps).set("padding", "EXPLICIT").set("explicit_paddings", joined(edges, {0, 0})));
  }
};

Convolution convolution_of(const Site& site, int64_t rank) {
  const Sizes edges = site.inputs.size() > 2 ? elements_of(site.input(2))
                                             : as_sizes(site.ints("padding", 2 * rank, 0));
  require(std::ssize(edges) == 2 * rank, "the padding must hold {} numbers", 2 * rank);
  const Ints spreads = site.ints("lhs_dilation", rank, 1);
  Convolution convolution{
      site.ints("window_strides", rank, 1),
      site.ints("rhs_dilation", rank, 1),
      {},
      site.integer("feature_group_count") != 1 || site.integer("batch_group_count") != 1};
  for (int64_t i = 0; i < rank; ++i)
    convolution.padding.push_back({edges[2 * i], edges[2 * i + 1], Size(spreads[i]) - 1});
  return convolution;
}

// Groups of the batch are groups of channels, once they lie side by side.
Tensor batch_groups_as_channels(const Tensor& x, int64_t groups) {
  if (groups == 1) return x;
  Sizes sizes = sizes_of(x);
  sizes[0] = sizes[0] / groups;
  Ints order = other_axes(x.rank() + 1, {0});
  order.insert(order.end() - 1, 0);
  const Tensor moved = permuted(reshaped(x, joined({groups}, sizes)), order);
  sizes.back() = sizes.back() * groups;
  return reshaped(moved, sizes);
}

Tensor import_convolution(const Site& site) {
  const auto channels_last = [&](const std::string& side) {
    return joined(
        joined({site.integer(side + "_batch_dimension")}, site.ints(side + "_spatial_dimensions")),
        {site.integer(side + "_feature_dimension")});
  };
  const Ints taps = site.ints("kernel_spatial_dimensions");
  const Ints filter_axes = joined(taps, {site.integer("kernel_input_feature_dimension"),
                                         site.integer("kernel_output_feature_dimension")});
  const Ints is_reversed = site.ints("window_reversal", std::ssize(taps), 0);
  const Convolution convolution = convolution_of(site, std::ssize(taps));
  if (site.result().shape.is_fully_known() && site.result().shape.num_elements() == 0)
    return zeros(site.result().shape, site.result().dtype);
  return multiplied(site, [&](const Tensor& lhs, const Tensor& rhs) {
    Tensor filter = permuted(rhs, filter_axes);
    for (int64_t axis = 0; axis < std::ssize(taps); ++axis) {
      if (is_reversed[axis] != 0) filter = reverse(filter, {axis});
    }
    const Tensor x = batch_groups_as_channels(permuted(lhs, channels_last("input")),
                                              site.integer("batch_group_count"));
    return unpermuted(convolution(x, filter), channels_last("output"));
  });
}

Tensor import_triangular_solve(const Site& site) {
  constexpr int64_t kNoTranspose = 1;
  constexpr int64_t kAdjoint = 3;
  Tensor a = site.input(0);
  const bool is_left = site.integer("left_side") != 0;
  const int64_t transpose = site.integer("transpose_a");
  if (site.integer("unit_diagonal") != 0) a = matrix_set_diag(a, ones_like(matrix_diag_part(a)));
  if (transpose == kAdjoint) a = ops::conjugated(a);
  // x a = b is a^T x^T = b^T.
  const bool swaps = (transpose != kNoTranspose) == is_left;
  const Tensor x = linalg::triangular_solve(
      swaps ? matrix_transpose(a) : a, is_left ? site.input(1) : matrix_transpose(site.input(1)),
      {.lower = (site.integer("lower") != 0) != swaps});
  return is_left ? x : matrix_transpose(x);
}

Tensor import_cholesky(const Site& site) {
  if (site.integer("lower") != 0) return linalg::cholesky(site.input(0));
  return linalg::adjoint(linalg::cholesky(linalg::adjoint(site.input(0))));
}

Tensor import_fft(const Site& site) {
  constexpr std::array kNames = {"FFT", "IFFT", "RFFT", "IRFFT"};
  const int64_t kind = site.integer("fft_type");
  const Ints lengths = site.ints("fft_length");
  require(kind >= 0 && kind < std::ssize(kNames) && !lengths.empty() && lengths.size() <= 3,
          "there is no transform of kind {} along {} axes", kind, lengths.size());
  const std::string op =
      kNames[kind] + (lengths.size() > 1 ? fmt::format("{}D", lengths.size()) : "");
  if (kind < 2) return call(op, {site.input(0)});
  return call(op, {site.input(0), lengths},
              {{kind == 2 ? "Tcomplex" : "Treal", site.result().dtype}});
}

}  // namespace

void add_product_rules(Rules& rules) {
  rules.add("dot_general", import_dot_general);
  rules.add("dot", import_dot);
  for (const char* name : {"einsum", "unary_einsum"}) rules.add(name, import_einsum);
  for (const char* name : {"convolution", "dynamic_conv"}) rules.add(name, import_convolution);
  rules.add("triangular_solve", import_triangular_solve);
  rules.add("cholesky", import_cholesky);
  rules.add("fft", import_fft);
}

}  // namespace rillet::xla
