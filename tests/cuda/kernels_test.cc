// The prelude on the values at which formulas go wrong, and kernels at sizes that change their
// form.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "backends/harness.h"
#include "compiler/plan.h"
#include "evaluator/evaluate.h"
#include "runtime/devices.h"

namespace rillet::backends {
namespace {

using ir::ScalarOp;
using ir::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Array numbers(const std::vector<double>& values) {
  Array array(DType::float64, {std::ssize(values)});
  std::copy(values.begin(), values.end(), array.mutable_data<double>().begin());
  return array;
}

std::vector<ScalarOp> ops_between(ScalarOp first, ScalarOp last) {
  std::vector<ScalarOp> ops;
  for (int op = static_cast<int>(first); op <= static_cast<int>(last); ++op)
    ops.push_back(static_cast<ScalarOp>(op));
  return ops;
}

// `build` gets every pair of the values. Results are compared after asinh, so to a relative
// tolerance.
void expect_matches_on_pairs(const std::vector<double>& values, double tolerance,
                             const std::function<std::vector<Value>(Value, Value)>& build) {
  ir::Builder builder;
  const Array argument = numbers(values);
  const Value line = builder.parameter(argument.type());
  const Shape square = {argument.size(), argument.size()};
  std::vector<Value> results =
      build(broadcast_to(reshape(line, {argument.size(), 1}), square), broadcast_to(line, square));
  for (Value& result : results) {
    if (tolerance == 0 || result.dtype() == DType::boolean) continue;
    const Value parts =
        ir::concat({unary(ScalarOp::real, result), unary(ScalarOp::imag, result)}, 0);
    result = unary(ScalarOp::asinh, convert(parts, DType::float64));
  }
  const ir::Module module = builder.finish(results);
  const compiler::Device& device = device_for({.backend = Backend::cuda});
  const std::vector<Array> expected = reference::evaluate(module, std::span(&argument, 1));
  const std::vector<Array> actual = compiler::Plan(device.target->prepare(module), *device.target)
                                        .run(std::span(&argument, 1), *device.pool);
  for (size_t i = 0; i < expected.size(); ++i) {
    SCOPED_TRACE(fmt::format("result {}", i));
    expect_close(actual[i], expected[i], tolerance);
  }
}

TEST(CudaScalars, RealFunctionsMatchTheReference) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    const std::vector<double> values = {0,  -0.0, 0.25, -0.5, 1,         -1,         1.5, 2.5,
                                        -3, 30,   -80,  1e20, kInfinity, -kInfinity, NAN};
    expect_matches_on_pairs(values, dtype == DType::float32 ? 1e-5 : 1e-12, [&](Value a, Value b) {
      std::vector<Value> results;
      for (const ScalarOp op : ops_between(ScalarOp::negate, ScalarOp::erfc))
        results.push_back(unary(op, convert(a, dtype)));
      for (const auto& ops : {ops_between(ScalarOp::add, ScalarOp::atan2),
                              ops_between(ScalarOp::equal, ScalarOp::less_equal)}) {
        for (const ScalarOp op : ops)
          results.push_back(binary(op, convert(a, dtype), convert(b, dtype)));
      }
      return results;
    });
  }
}

TEST(CudaScalars, ComplexFunctionsMatchTheReference) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    const std::vector<double> values = {1e-9, -0.25, 0.5, -1.25, 2, -7, 20};
    expect_matches_on_pairs(values, dtype == DType::float32 ? 1e-5 : 1e-10, [&](Value a, Value b) {
      const Value z = binary(ScalarOp::complex, convert(a, dtype), convert(b, dtype));
      const Value w =
          binary(ScalarOp::complex, convert(b, dtype) * 0.25, convert(a, dtype) * -0.125);
      std::vector<Value> results = {-z,    abs(z),      unary(ScalarOp::sign, z),
                                    z + w, z - w,       z * w,
                                    z / w, power(z, w), equal(z, w)};
      for (const ScalarOp op : ops_between(ScalarOp::sqrt, ScalarOp::logistic))
        results.push_back(unary(op, z));
      return results;
    });
  }
}

TEST(CudaScalars, IntegerArithmeticMatchesTheReference) {
  const std::vector<double> values = {0,   1,    -1,    2,       -7,     31,     64,
                                      127, -128, 65535, -0x1p31, 0x1p40, -0x1p63};
  for (const DType dtype :
       {DType::int8, DType::uint16, DType::int32, DType::uint32, DType::int64, DType::uint64}) {
    expect_matches_on_pairs(values, 0, [&](Value a, Value b) {
      a = convert(convert(a, DType::int64), dtype);
      b = convert(convert(b, DType::int64), dtype);
      std::vector<Value> results = {-a, abs(a), unary(ScalarOp::sign, a), ~a, a < b};
      for (const auto& ops : {ops_between(ScalarOp::add, ScalarOp::minimum),
                              ops_between(ScalarOp::bit_and, ScalarOp::shift_right)}) {
        for (const ScalarOp op : ops) results.push_back(binary(op, a, b));
      }
      return results;
    });
  }
}

TEST(CudaScalars, ConversionsMatchTheReference) {
  const std::vector<double> values = {0,           -0.0,       0.7,        -1.5,    1 + 0x1p-11,
                                      1 + 0x3p-11, 1 + 0x1p-8, 1 + 0x3p-8, 0x1p-25, 0x3p-25,
                                      0x7ffp-25,   255,        65519,      65520,   -3e9,
                                      1e19,        kInfinity,  -kInfinity, NAN};
  expect_matches_on_pairs(values, 0, [](Value a, Value /*b*/) {
    std::vector<Value> results;
    for (const DType dtype :
         {DType::boolean, DType::int8, DType::uint8, DType::int32, DType::uint32, DType::int64,
          DType::uint64, DType::float16, DType::bfloat16, DType::complex64}) {
      results.push_back(convert(convert(a, DType::float32), dtype));
      results.push_back(convert(results.back(), DType::float64));
    }
    return results;
  });
}

TEST(CudaKernels, LongLinesMatchTheReference) {
  expect_random_modules_match(6, [](ir::Builder& builder, Random& random) {
    const Value x = builder.parameter(
        {DType::float32, random.pick<Shape>({{1, 70'001, 1}, {3, 2500, 2}, {2, 40, 2100}})});
    return std::vector{reduce(ScalarOp::add, x, {1}), arg_reduce(ScalarOp::minimum, x, 1),
                       scan(x, {ScalarOp::add, 1, random.chance(2), random.chance(2)}),
                       reduce(ScalarOp::bit_or, x > 2, {0, 2})};
  });
}

TEST(CudaKernels, RowsThatOutgrowSharedMemoryMatchTheReference) {
  ir::Builder builder;
  const Value x = builder.parameter({DType::float64, {5, 2000}});
  Value top = reduce(ScalarOp::maximum, x, {1}, true);
  const std::vector<Value> rows = {x + 1, x * x, x - 2};
  for (const Value row : rows) top = top + reduce(ScalarOp::add, row, {1}, true);
  expect_matches_reference(builder.finish({(rows[0] - top) * rows[1] + rows[2]}));
}

TEST(CudaKernels, ScattersWithManyCollisionsMatchTheReference) {
  expect_random_modules_match(10, [](ir::Builder& builder, Random& random) {
    const auto dtype = random.pick<DType>({DType::float32, DType::int64});
    const int64_t updates = random.size({65, 128, 4097, 30'001});
    const Value x = builder.parameter({dtype, {3, random.size({1, 3})}});
    const Value indices = builder.parameter({DType::int32, {updates}});
    const Value rows = random.chance(2) ? indices : minimum(indices + 2, 1);
    const Value values = builder.parameter({dtype, {updates, x.dim(1)}});
    const Value ramp = builder.iota(dtype, values.shape());
    return std::vector{scatter(ScalarOp::add, x, rows, values),
                       scatter(ScalarOp::maximum, x, rows, values * ramp),
                       scatter(ScalarOp::select, x, rows, ramp)};
  });
}

// Sums stay below 256, so that bfloat16 holds them and it does not matter when they are rounded.
TEST(CudaKernels, DotsWithEpiloguesMatchTheReference) {
  expect_random_modules_match(30, [](ir::Builder& builder, Random& random) {
    const auto dtype = random.pick<DType>({DType::float16, DType::bfloat16, DType::float32});
    const auto parameter = [&](const Shape& shape) {
      return builder.parameter({dtype, shape}, random.variability());
    };
    const int64_t depth = random.between(1, 24);
    const int64_t width = random.size({1, 5, 16});
    const Value a = parameter({random.size({1, 3}), random.size({1, 7}), depth});
    const Value b = random.chance(3) ? transpose(parameter({width, depth}), {1, 0})
                                     : parameter({random.size({1, a.dim(0)}), depth, width});
    std::vector<Value> results = {dot(a, b)};
    const auto follow = [&](Value next) {
      if (!random.chance(5)) results.pop_back();
      results.push_back(next);
    };
    const std::vector<Value> addends = {parameter({width}), parameter({width}),
                                        parameter({a.dim(1), 1}), parameter({}),
                                        slice_axis(parameter({width + 1}), 0, 1, width)};
    for (int64_t count = random.between(1, 3); count > 0; --count) {
      follow(random.chance(3) ? maximum(results.back(), random.chance(4) ? 1 : 0)
                              : random.pick(addends) + results.back());
    }
    return results;
  });
}

TEST(CudaKernels, ConvolutionsOfHalfTypesMatchTheReference) {
  expect_random_modules_match(12, [](ir::Builder& builder, Random& random) {
    const auto dtype = random.pick<DType>({DType::float16, DType::bfloat16});
    const ir::WindowDim dim =
        random.chance(4) ? ir::WindowDim{}
                         : ir::WindowDim{3, random.between(1, 2), 1, random.between(0, 1), 1};
    const ir::Convolution geometry{{dim, dim}, random.size({1, 1, 2})};
    const Value x = builder.parameter({dtype, {2, 7, 6, 8}});
    const Value filter = builder.parameter({dtype, {dim.size, dim.size, 8 / geometry.groups, 4}});
    const Value y = convolution(x, filter, geometry);
    const Value gradient = builder.parameter(y.type());
    return std::vector{y, convolution_input_gradient(gradient, filter, x.shape(), geometry),
                       convolution_filter_gradient(x, gradient, geometry)};
  });
}

TEST(CudaKernels, ManyPartsAndHugeBatchesMatchTheReference) {
  ir::Builder builder;
  const Value x = builder.parameter({DType::float32, {66'000, 2, 2}});
  std::vector<Value> parts(300);
  for (int i = 0; i < std::ssize(parts); ++i) parts[i] = slice_axis(x, 0, i * 7, 1 + i % 3);
  expect_matches_reference(builder.finish({dot(x, x), ir::concat(parts, 0)}));
}

}  // namespace
}  // namespace rillet::backends
