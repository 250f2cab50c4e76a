// Dots, convolutions and pooling, with what may be fused after them.
#include <gtest/gtest.h>

#include "backends/harness.h"

namespace rillet::backends {
namespace {

using ir::ScalarOp;
using ir::Value;

// A parameter, which may be stored with its axes in another order.
Value operand(ir::Builder& builder, Random& random, DType dtype, const Shape& shape) {
  if (!random.chance(4)) return builder.parameter({dtype, shape}, random.variability());
  const Ints order = random.permutation(shape.rank());
  Shape stored = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) stored[order[axis]] = shape[axis];
  return transpose(builder.parameter({dtype, stored}, random.variability()), order);
}

std::vector<Value> with_epilogue(Value x, Random& random) {
  ir::Builder& builder = x.builder();
  std::vector<Value> results;
  if (random.chance(6)) results.push_back(x);
  if (random.chance(4)) x = x - builder.parameter({x.dtype(), {x.dim(-1)}}, random.variability());
  if (random.chance(3)) x = x * builder.parameter({x.dtype(), {x.dim(-1)}}, random.variability());
  if (random.chance(2)) x = x + builder.parameter({x.dtype(), {x.dim(-1)}});
  if (random.chance(3)) x = -builder.parameter(x.type()) + x;
  if (random.chance(2)) x = minimum(maximum(x, -9), 20);
  if (random.chance(3)) x = x * 2 - -builder.parameter(x.type());
  if (random.chance(4)) x = x - reduce(ScalarOp::maximum, x, {-1}, true);
  if (random.chance(4))
    results.push_back(
        reduce(ScalarOp::add, reshape(minimum(abs(x), 9), {x.size() / x.dim(-1), x.dim(-1)}), {0}));
  results.push_back(-x);
  if (random.chance(2)) results.back() = x;
  return results;
}

std::vector<Value> random_dot(ir::Builder& builder, Random& random, const Shape& sizes) {
  const DType dtype = random.float_dtype();
  const ir::Dot layout{random.chance(2), random.chance(2)};
  const auto matrices = [&](int64_t batch, int64_t rows, int64_t columns, bool transposed) {
    if (transposed) std::swap(rows, columns);
    return operand(builder, random, dtype, {batch, rows, columns});
  };
  const Value a = matrices(sizes[0], sizes[1], sizes[2], layout.transpose_a);
  const Value b = matrices(random.chance(3) ? 1 : sizes[0], sizes[2], sizes[3], layout.transpose_b);
  const Value product = dot(a, b, layout);
  return with_epilogue(random.chance(5) ? reduce(ScalarOp::add, product, {0}, true) : product,
                       random);
}

TEST(Products, SmallDotsMatchTheReference) {
  expect_random_modules_match(200, [](ir::Builder& builder, Random& random) {
    return random_dot(
        builder, random,
        {random.size({1, 1, 3}), random.between(1, 14), random.size({1, 2, 7, 16, 33}),
         random.size({1, 3, 8, 10, 16, 24, 37, 64, 131})});
  });
}

TEST(Products, LargeDotsMatchTheReference) {
  expect_random_modules_match(24, [](ir::Builder& builder, Random& random) {
    return random_dot(builder, random,
                      random.pick<Shape>({{1, 401, 37, 80},
                                          {2, 13, 600, 70},
                                          {1, 1, 530, 1100},
                                          {1, 9, 4200, 17},
                                          {1, 130, 130, 67},
                                          {1, 300, 5000, 1},
                                          {1, 13001, 3, 9}}));
  });
}

struct Image {
  Shape shape;
  ir::Window window;
};

Image random_image(Random& random, int64_t channels) {
  Image image{{random.between(1, 2)}, {}};
  const int64_t axes = random.size({1, 2, 2, 3});
  for (int64_t axis = 0; axis < axes; ++axis) {
    const ir::WindowDim dim{random.between(1, axes == 3 ? 3 : 5), random.between(1, 3),
                            random.size({1, 1, 2}), random.between(0, 2), random.between(0, 2)};
    const int64_t least = (dim.size - 1) * dim.dilation + 1 - dim.pad_low - dim.pad_high;
    image.shape.push_back(std::max<int64_t>(least, 1) + random.between(0, 14 / axes));
    image.window.push_back(dim);
  }
  image.shape.push_back(channels);
  return image;
}

// A convolution and both of its gradients.
std::vector<Value> convolutions(ir::Builder& builder, Random& random, const Type& input,
                                const ir::Convolution& geometry, int64_t out,
                                bool has_zero_taps = true) {
  Shape taps;
  for (const ir::WindowDim& dim : geometry.window) taps.push_back(dim.size);
  const Value x = operand(builder, random, input.dtype, input.shape);
  Value filter =
      operand(builder, random, input.dtype, taps.concat({x.dim(-1) / geometry.groups, out}));
  if (!has_zero_taps) filter = filter * 2 + 1;
  const Value y = convolution(x, filter, geometry);
  const Value gradient = operand(builder, random, input.dtype, y.shape());
  std::vector<Value> results = with_epilogue(y, random);
  const Value backward = convolution_input_gradient(gradient, filter, input.shape, geometry);
  results.push_back(with_epilogue(backward, random).back());
  results.push_back(convolution_filter_gradient(x, gradient, geometry));
  return results;
}

TEST(Products, ConvolutionsMatchTheReference) {
  expect_random_modules_match(120, [](ir::Builder& builder, Random& random) {
    const int64_t groups = random.size({1, 1, 2, 3});
    const Image image = random_image(random, groups * random.size({1, 3, 8}));
    return convolutions(builder, random, {random.float_dtype(), image.shape},
                        {image.window, groups}, groups * random.size({1, 2, 8, 19}));
  });
}

TEST(Products, DepthwiseConvolutionsMatchTheReference) {
  expect_random_modules_match(100, [](ir::Builder& builder, Random& random) {
    const int64_t channels = random.size({2, 13, 16, 32, 77});
    const Image image = random_image(random, channels);
    return convolutions(builder, random, {random.float_dtype(), image.shape},
                        {image.window, channels}, channels * random.size({1, 1, 2}));
  });
}

TEST(Products, LargeConvolutionsMatchTheReference) {
  expect_random_modules_match(6, [](ir::Builder& builder, Random& random) {
    const ir::WindowDim dim{3, random.between(1, 2), 1, 1, 1};
    const bool is_depthwise = random.chance(2);
    const int64_t channels = is_depthwise ? 12 : 2;
    return convolutions(builder, random, {DType::float32, {3, 41, 39, channels}},
                        {{dim, dim}, is_depthwise ? channels : 1}, 12);
  });
}

TEST(Products, OfIntegersAndComplexNumbersMatchTheReference) {
  expect_random_modules_match(24, [](ir::Builder& builder, Random& random) {
    const auto dtype = random.pick<DType>({DType::int32, DType::int64, DType::complex64});
    const int64_t groups = random.between(1, 2);
    const Image image = random_image(random, groups * random.between(1, 3));
    const ir::Convolution geometry{image.window, groups};
    Shape taps;
    for (const ir::WindowDim& dim : image.window) taps.push_back(dim.size);
    const Value x = operand(builder, random, dtype, image.shape);
    const Value filter =
        operand(builder, random, dtype, taps.concat({x.dim(-1) / groups, 2 * groups}));
    const Value y = convolution(x, filter, geometry);
    const bool is_transposed = random.chance(2);
    return std::vector{y, convolution_input_gradient(y, filter, x.shape(), geometry),
                       convolution_filter_gradient(x, y, geometry),
                       dot(x, x * x, {is_transposed, !is_transposed})};
  });
}

TEST(Products, WinogradMatchesTheReference) {
  const auto build = [](ir::Builder& builder, Random& random) {
    const auto dim = [&] {
      return ir::WindowDim{3, 1, 1, random.between(0, 3), random.between(0, 1)};
    };
    const bool is_large = random.chance(4);
    const Shape shape = is_large ? Shape{8, 26, 25, 16} : Shape{1, 15, 14, random.size({16, 32})};
    return convolutions(builder, random, {DType::float32, shape}, {{dim(), dim()}, 1},
                        is_large ? 16 : random.size({16, 24, 80}), !random.chance(4));
  };
  expect_random_modules_match(8, build);
}

TEST(Products, PoolingMatchesTheReference) {
  expect_random_modules_match(80, [](ir::Builder& builder, Random& random) {
    Image image = random_image(random, random.size({1, 5, 16, 45}));
    if (random.chance(10)) image.shape[0] = 40;
    if (random.chance(3)) {  // Windows that do not overlap, and may cover the image.
      for (ir::WindowDim& dim : image.window) dim = {2, 2, 1, random.between(0, 1), 1};
    }
    const Value x = builder.parameter({random.float_dtype(), image.shape});
    const Value sums = reduce_window(ScalarOp::add, x, image.window);
    const Value scattered = select_and_scatter(x, builder.parameter(sums.type()), image.window);
    return std::vector{sums * 2, reduce_window(ScalarOp::maximum, x, image.window),
                       with_epilogue(scattered, random).front()};
  });
}

}  // namespace
}  // namespace rillet::backends
