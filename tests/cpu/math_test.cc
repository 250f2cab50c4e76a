// The vector functions against the reference, over the whole range of each float type.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "compiler/passes.h"
#include "core/system.h"
#include "cpu/harness.h"
#include "evaluator/evaluate.h"

namespace rillet::cpu::testing {
namespace {

using ir::ScalarOp;

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  return {0, 1, 2.5, Limits::max(), Limits::min(), Limits::infinity(), Limits::quiet_NaN()};
}

template <class T>
Array with_both_signs(const std::vector<T>& sizes) {
  Array array(dtype_of<T>, {2 * std::ssize(sizes)});
  T* next = array.mutable_data<T>().data();
  for (const T size : sizes) {
    *next++ = size;
    *next++ = -size;
  }
  return array;
}

template <class T>
Array whole_range() {
  std::vector<T> sizes = special_values<T>();
  for (int i = 0; i < 1500; ++i)
    sizes.push_back(static_cast<T>(i < 1000 ? i / 97.0 : (i - 995) * 1.49));
  for (int exponent = 1 - std::numeric_limits<T>::max_exponent + 2;
       exponent < std::numeric_limits<T>::max_exponent; exponent += sizeof(T) / 2) {
    sizes.push_back(std::ldexp(T{1.3F}, exponent));
  }
  return with_both_signs(sizes);
}

// `floor` is the least size that errors are relative to.
template <class T>
void expect_within_ulps(const ir::Module& module, const std::vector<Array>& x, double ulps = 8,
                        double floor = 0) {
  const system::FlushDenormals flush;
  const Array expected = reference::evaluate(module, x)[0];
  for_each_vector_target([&] {
    const Array actual = run_on_cpu(module, x, 1)[0];
    for (int64_t i = 0; i < actual.size(); ++i) {
      const T a = static_cast<const T*>(actual.raw())[i];
      const T e = static_cast<const T*>(expected.raw())[i];
      if (a == e || (std::isnan(a) && std::isnan(e))) continue;
      const double bound = ulps * std::numeric_limits<T>::epsilon() * std::fmax(std::abs(e), floor);
      ASSERT_TRUE(std::isfinite(e) && std::abs(a - e) <= bound + 4 * std::numeric_limits<T>::min())
          << fmt::format("{} instead of {} at element {}", a, e, i);
    }
  });
}

template <class T>
class CpuMath : public ::testing::Test {};
using FloatTypes = ::testing::Types<float, double>;
TYPED_TEST_SUITE(CpuMath, FloatTypes);

TYPED_TEST(CpuMath, FunctionsOfOneOperandHoldEverywhere) {
  const Array x = whole_range<TypeParam>();
  for (auto code = static_cast<int>(ScalarOp::negate); code <= static_cast<int>(ScalarOp::erfc);
       ++code) {
    const auto op = static_cast<ScalarOp>(code);
    SCOPED_TRACE(std::string(to_string(op)));
    ir::Builder builder;
    const ir::Module module = builder.finish({unary(op, builder.parameter(x.type()))});
    const bool has_roots = op == ScalarOp::sin || op == ScalarOp::cos;
    expect_within_ulps<TypeParam>(module, {x}, 8, has_roots ? 0.1 : 0);
  }
}

TYPED_TEST(CpuMath, ZerosKeepTheirSigns) {
  const Array x = with_both_signs<TypeParam>({0, 0.25});
  for (auto code = static_cast<int>(ScalarOp::negate); code <= static_cast<int>(ScalarOp::erfc);
       ++code) {
    const auto op = static_cast<ScalarOp>(code);
    SCOPED_TRACE(std::string(to_string(op)));
    ir::Builder builder;
    const ir::Module module = builder.finish({1 / unary(op, builder.parameter(x.type()))});
    expect_within_ulps<TypeParam>(module, {x});
  }
}

// A block with a huge element takes the long way.
TYPED_TEST(CpuMath, AResultDoesNotDependOnItsNeighbours) {
  constexpr int64_t kRows = 512;
  Array x(dtype_of<TypeParam>, {kRows});
  for (int64_t i = 0; i < kRows; ++i) x.mutable_data<TypeParam>()[i] = TypeParam(i - 300) / 57;
  for (const ScalarOp op : {ScalarOp::exp, ScalarOp::logistic, ScalarOp::erfc, ScalarOp::tanh}) {
    ir::Builder builder;
    const ir::Value plain = builder.parameter(x.type());
    const ir::Value mixed = unary(op, pad(plain, 1e9, {{0, 0, 1}}));
    const ir::Module module = builder.finish({unary(op, plain), slice(mixed, {0}, {kRows}, {2})});
    for_each_vector_target([&] {
      const std::vector<Array> results = run_on_cpu(module, {x}, 1);
      EXPECT_TRUE(identical(results[0], results[1])) << to_string(op);
    });
  }
}

TYPED_TEST(CpuMath, TanhReachesOneAndNeverPassesIt) {
  constexpr int64_t kSize = 200'000;
  Array x(dtype_of<TypeParam>, {kSize});
  const std::span<TypeParam> elements = x.mutable_data<TypeParam>();
  for (int64_t i = 0; i < kSize; ++i) elements[i] = 7 + TypeParam(i) / 100'000;
  elements.back() = 30;
  ir::Builder builder;
  const ir::Module module = builder.finish({tanh(builder.parameter(x.type()))});
  for_each_vector_target([&] {
    const Array y = run_on_cpu(module, {x}, 1)[0];
    const std::span<const TypeParam> results = y.data<TypeParam>();
    EXPECT_EQ(*std::max_element(results.begin(), results.end()), 1);
  });
}

TEST(CpuGelu, EverySpellingHoldsEverywhere) {
  const std::vector<Array> inputs = {whole_range<float>()};
  const double root = std::numbers::sqrt2;
  for (int spelling = 0; spelling < 4; ++spelling) {
    SCOPED_TRACE(spelling);
    ir::Builder builder;
    const ir::Value x = builder.parameter(inputs[0].type());
    const std::vector<ir::Value> results = {(0.5 * x) * unary(ScalarOp::erfc, -x * (1 / root)),
                                            x * ((1 + unary(ScalarOp::erf, x / root)) * 0.5),
                                            // These are not quite GELU.
                                            (0.5 * x) * unary(ScalarOp::erfc, x / root),
                                            (0.5 * x) * (2 + unary(ScalarOp::erf, x / root))};
    // The far tail magnifies the rounding of x / root, and 1 + erf cancels there.
    expect_within_ulps<float>(compiler::simplify(builder.finish({results[spelling]})), inputs,
                              spelling == 0 ? 32 : 8, spelling % 2);
  }
}

TEST(CpuGelu, IsAccurateNearZeroAndKeepsTheZerosOfItsSpelling) {
  std::vector<float> sizes = {0, 1e-20F};
  for (int i = 1; i <= 2000; ++i) sizes.push_back(static_cast<float>(i) / 1000);
  const Array near_zero = with_both_signs(sizes);
  const Array far = with_both_signs<float>({6, 7, 12, 1e30F});
  const auto gelu = [](const Array& input, ScalarOp function) {
    ir::Builder builder;
    const ir::Value x = builder.parameter(input.type());
    const ir::Value scaled = x * (1 / std::numbers::sqrt2);
    const ir::Value gate =
        function == ScalarOp::erf ? 1 + unary(function, scaled) : unary(function, -scaled);
    return compiler::simplify(builder.finish({(0.5 * x) * gate}));
  };
  expect_within_ulps<float>(gelu(near_zero, ScalarOp::erfc), {near_zero});
  expect_within_ulps<float>(gelu(far, ScalarOp::erf), {far}, 0);
}

TEST(CpuHalves, EveryHalfAndEveryTieConvertsAsInTheReference) {
  Array codes(DType::uint16, {65536});
  const std::span<uint16_t> elements = codes.mutable_data<uint16_t>();
  std::iota(elements.begin(), elements.end(), 0);
  const system::FlushDenormals flush;
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const double tie = dtype == DType::float16 ? 0x1p-11 : 0x1p-8;
    for (const double factor : {1.0, 0.5, 1 + tie, 1.3}) {
      ir::Builder builder;
      const ir::Value wide = widen(bitcast(builder.parameter(codes.type()), {dtype, {65536}}));
      expect_within_ulps<float>(builder.finish({widen(convert(wide * factor, dtype))}), {codes}, 0);
    }
  }
}

TYPED_TEST(CpuMath, FunctionsOfTwoOperandsHoldForSpecialValues) {
  const Array x = with_both_signs(special_values<TypeParam>());
  for (auto code = static_cast<int>(ScalarOp::add); code <= static_cast<int>(ScalarOp::atan2);
       ++code) {
    const auto op = static_cast<ScalarOp>(code);
    SCOPED_TRACE(std::string(to_string(op)));
    ir::Builder builder;
    const ir::Value row = builder.parameter(x.type());
    const ir::Module module = builder.finish({binary(op, row, reshape(row, {x.size(), 1}))});
    expect_within_ulps<TypeParam>(module, {x});
  }
}

TYPED_TEST(CpuMath, ANanSurvivesExtremesAndClamps) {
  constexpr int64_t kSize = 43;
  Array x = Array::zeros(dtype_of<TypeParam>, {kSize, kSize});
  for (int64_t i = 1; i < kSize; ++i) x.mutable_data<TypeParam>()[i * kSize + i] = std::nan("");
  for (int variant = 0; variant < 4; ++variant) {
    ir::Builder builder;
    const ir::Value matrix = builder.parameter(x.type());
    const std::vector<ir::Value> results = {
        reduce(ScalarOp::maximum, matrix, {1}), reduce(ScalarOp::minimum, matrix, {0}),
        minimum(maximum(dot(matrix, builder.fill(x.dtype(), x.shape(), 1)), 1), 6),
        reduce_window(ScalarOp::maximum, reshape(matrix, {1, kSize, kSize}), {{.size = 3}})};
    expect_within_ulps<TypeParam>(builder.finish({results[variant]}), {x});
  }
}

}  // namespace
}  // namespace rillet::cpu::testing
