// Products in bfloat16, on models of the instructions, and on the processor's own if it has them.
#include <gmock/gmock.h>

#include "cpu/harness.h"
#include "cpu/modelled_units.h"
#include "evaluator/evaluate.h"

namespace rillet::cpu::testing {
namespace {

using ir::Value;
using ::testing::Contains;
using ::testing::HasSubstr;

constexpr RuntimeOptions kRounding = {.precision = Precision::bfloat16};

void for_each_bfloat16_unit(const std::function<void()>& body) {
  if (find_matrix_unit(UnitOperands::bfloat16) != nullptr) body();
  for (const MatrixUnit* model : modelled_units(UnitOperands::bfloat16)) {
    SCOPED_TRACE(model->name);
    const WithMatrixUnit modelled(UnitOperands::bfloat16, model);
    body();
  }
}

void expect_rounded_products_match(unsigned count,
                                   const std::function<Value(ir::Builder&, Random&)>& build) {
  for (unsigned seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    ir::Builder builder;
    Random random(seed);
    const ir::Module module = builder.finish({build(builder, random)});
    SCOPED_TRACE(to_string(module));
    const std::vector<Array> whole =
        seed % 2 == 0 ? random_parameters(module, 1) : awkward_parameters(module);
    const std::vector<Array> fractions = random_parameters(module, 0.37);
    const Array expected = reference::evaluate(module, whole)[0];
    for_each_bfloat16_unit([&] {
      EXPECT_THAT(step_names(module, kRounding), Contains(HasSubstr("pack bfloat16")));
      expect_close(run_on_cpu(module, whole, 2, kRounding)[0], expected, 0);
      if (seed % 4 != 0) return;
      EXPECT_TRUE(identical(run_on_cpu(module, fractions, 1, kRounding)[0],
                            run_on_cpu(module, fractions, 3, kRounding)[0]));
    });
  }
}

Value matrices(ir::Builder& builder, Random& random, int64_t batch, int64_t rows, int64_t columns,
               bool transposed) {
  return builder.parameter(
      {DType::float32, transposed ? Shape{batch, columns, rows} : Shape{batch, rows, columns}},
      random.variability());
}

TEST(CpuBfloat16, DotsOfWholeNumbersAreExact) {
  expect_rounded_products_match(30, [](ir::Builder& builder, Random& random) {
    const int64_t k = random.size({16, 33, 70, 530, 2100});
    const int64_t m = k > 100 ? random.size({2, 17}) : random.size({2, 8, 17, 37, 200});
    const int64_t n = k > 100 ? 19 : random.size({16, 40, 64, 150});
    const int64_t batch = k > 100 ? 1 : random.size({1, 2});
    const ir::Dot layout = {random.chance(3), random.chance(2)};
    const Value a = matrices(builder, random, batch, m, k, layout.transpose_a);
    Value y = dot(a, matrices(builder, random, random.size({1, batch}), k, n, layout.transpose_b),
                  layout);
    if (random.chance(2)) y = y + builder.parameter({DType::float32, {n}}, ir::Variability::stable);
    if (random.chance(2)) y = maximum(y + builder.parameter(y.type(), ir::Variability::varying), 0);
    return y;
  });
}

TEST(CpuBfloat16, ConvolutionsAndTheirFiltersGradientsAreExact) {
  expect_rounded_products_match(12, [](ir::Builder& builder, Random& random) {
    const int64_t groups = random.size({1, 2});
    const int64_t channels = random.size({3, 32});
    const ir::WindowDim dim = {3, random.between(1, 2), 1, 1, 1};
    const ir::Convolution geometry = {{dim, dim}, groups};
    const Value x =
        builder.parameter({DType::float32, {1, 9, 7, groups * channels}}, ir::Variability::varying);
    const Value filter =
        builder.parameter({DType::float32, {3, 3, channels, groups * 24}}, random.variability());
    const Value y = convolution(x, filter, geometry);
    if (random.chance(2)) return y;
    const Value gradient = builder.parameter(y.type(), ir::Variability::varying);
    return convolution_filter_gradient(x, gradient, geometry);
  });
}

TEST(CpuBfloat16, OperandsAreRoundedToTheNearestAndOnlyOnRequest) {
  constexpr int64_t kSide = 32;
  ir::Builder builder;
  const Type square = {DType::float32, {kSide, kSide}};
  const Value a = builder.parameter(square, ir::Variability::varying);
  const ir::Module module =
      builder.finish({dot(a, builder.parameter(square, ir::Variability::stable))});
  Array numbers(square.dtype, square.shape);
  Array identity(square.dtype, square.shape);
  Array rounded(square.dtype, square.shape);
  for (int64_t i = 0; i < numbers.size(); ++i) {
    // From 256 on, bfloat16 has only even numbers.
    const double number = 256 + static_cast<double>(i) / 4;
    numbers.mutable_data<float>()[i] = static_cast<float>(number);
    rounded.mutable_data<float>()[i] = static_cast<float>(2 * std::nearbyint(number / 2));
    identity.mutable_data<float>()[i] = i % (kSide + 1) == 0 ? 1 : 0;
  }
  for_each_bfloat16_unit([&] {
    expect_close(run_on_cpu(module, {numbers, identity}, 1)[0], numbers, 0);
    expect_close(run_on_cpu(module, {numbers, identity}, 1, kRounding)[0], rounded, 0);
    expect_close(run_on_cpu(module, {identity, numbers}, 1, kRounding)[0], rounded, 0);
  });
}

TEST(CpuBfloat16, AGraphInBfloat16NeedsNoRequest) {
  ir::Builder builder;
  const auto widened = [&](ir::Variability variability) {
    return convert(builder.parameter({DType::bfloat16, {40, 40}}, variability), DType::float32);
  };
  const Value x = widened(ir::Variability::varying);
  const ir::Module module = builder.finish({dot(x, widened(ir::Variability::stable))});
  const std::vector<Array> arguments = random_parameters(module, 1);
  for_each_bfloat16_unit([&] {
    EXPECT_THAT(step_names(module), Contains(HasSubstr("bfloat16 dot")));
    expect_close(run_on_cpu(module, arguments, 1)[0], reference::evaluate(module, arguments)[0], 0);
  });
}

TEST(CpuMatrixUnits, TheTrialTellsRightFromWrong) {
  for (const UnitOperands operands : {UnitOperands::bytes, UnitOperands::bfloat16}) {
    const UnitOperands others =
        operands == UnitOperands::bytes ? UnitOperands::bfloat16 : UnitOperands::bytes;
    for (const MatrixUnit* unit : modelled_units(operands)) {
      EXPECT_TRUE(passes_trial(*unit, operands));
      EXPECT_FALSE(passes_trial(*unit, others));
    }
  }
}

}  // namespace
}  // namespace rillet::cpu::testing
