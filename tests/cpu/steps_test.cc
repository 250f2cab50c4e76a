// Which steps the CPU back end makes, and what they store.
#include <gmock/gmock.h>

#include "backends/cpu/target.h"
#include "compiler/plan.h"
#include "cpu/harness.h"

namespace rillet::cpu::testing {
namespace {

using ir::ScalarOp;
using ir::Value;
using ::testing::ElementsAre;
using ::testing::SizeIs;

TEST(CpuFusions, AHugeFillIsStored) {
  ir::Builder builder;
  const int64_t size = (int64_t{6} << 20U) + 5;
  const ir::Module module = builder.finish({builder.fill(DType::float32, {size}, 2)});
  const Array result = run_on_cpu(module, {}, 2)[0];
  EXPECT_EQ(result.data<float>()[0], 2);
  EXPECT_TRUE(identical(result.view(0, {size - 1}), result.view(1, {size - 1})));
}

TEST(CpuFusions, AFillThatFeedsArithmeticIsNeverStored) {
  ir::Builder builder;
  const Value x = builder.parameter({DType::float32, {500, 500}});
  EXPECT_THAT(step_names(builder.finish({x + builder.fill(DType::float32, x.shape(), 1)})),
              ElementsAre("add"));
}

TEST(CpuFusions, ASoftmaxIsOneFusion) {
  ir::Builder builder;
  const Value x = builder.parameter({DType::float32, {100, 1000}});
  const Value grown = exp(x - reduce(ScalarOp::maximum, x, {1}, true));
  EXPECT_THAT(step_names(builder.finish({grown / reduce(ScalarOp::add, grown, {1}, true)})),
              SizeIs(1));
}

TEST(CpuFusions, ColumnSumsOfOneValueShareAPass) {
  ir::Builder builder;
  const Value x = builder.parameter({DType::float32, {1000, 16}});
  const Value squares = reduce(ScalarOp::add, x * x, {0});
  EXPECT_THAT(step_names(builder.finish({squares, reduce(ScalarOp::add, x, {0})})), SizeIs(1));
}

TEST(CpuFusions, ATotalAndAnotherReaderOfARowFusionShareItsPass) {
  ir::Builder builder;
  const Value x = builder.parameter({DType::float32, {5000, 16}}) * 2;
  const Value total = reduce(ScalarOp::add, reduce(ScalarOp::maximum, x, {1}) + 1, {0});
  const ir::Module module = builder.finish({total, x * x - 1});
  EXPECT_THAT(step_names(module), SizeIs(1));
  expect_matches_reference(module);
}

TEST(CpuFusions, ABatchNormalisationStoresOnlyItsResult) {
  ir::Builder builder;
  const Value x = builder.parameter({DType::float32, {4100, 16}});
  const Value centred = (x - reduce(ScalarOp::maximum, x, {0}, true)) * 2;
  const ir::Module module =
      builder.finish({centred * reduce(ScalarOp::add, centred * centred, {0}, true)});
  const auto target = make_target({}, 1);
  EXPECT_LT(compiler::Plan(target->prepare(module), *target).arena_bytes(), module[0].type.bytes());
  expect_matches_reference(module);
}

TEST(CpuFusions, AnOptimiserUpdatesItsStateInPlaceInOnePass) {
  ir::Builder builder;
  const Type type{DType::float32, {5001}};
  const Value weight = builder.parameter(type);
  const Value momentum = builder.parameter(type);
  const Value next = momentum * 0.5 + builder.parameter(type);
  const ir::Module module = builder.finish({weight - next * 2, next});
  const auto target = make_target({}, 1);
  const std::vector<compiler::Donation> donations = {{0, 0}, {1, 1}};
  const compiler::Plan plan(module, *target, donations);
  const auto filled = [&](int value) { return Array::from_ints(type.dtype, Ints(5001, value)); };
  const std::vector<Array> state = {filled(10), filled(4), filled(1)};

  const std::vector<Array> results = plan.run(state, ThreadPool::shared(1));

  EXPECT_THAT(plan.steps(), SizeIs(1));
  EXPECT_EQ(results[0].raw(), state[0].raw());
  EXPECT_EQ(results[1].raw(), state[1].raw());
  EXPECT_TRUE(identical(results[0], filled(4)));
  EXPECT_TRUE(identical(results[1], filled(3)));
}

TEST(CpuFusions, AVeryDeepChainNeedsNoRecursion) {
  ir::Builder builder;
  Value x = builder.parameter({DType::float32, {2, 3}});
  for (int i = 0; i < 10'000; ++i) x = transpose(x, {1, 0}) + 1;
  const Array result =
      run_on_cpu(builder.finish({x}), {Array::zeros(DType::float32, {2, 3})}, 1)[0];
  EXPECT_EQ(result.data<float>()[5], 10'000);
}

TEST(CpuProducts, ADenseLayerIsOneStepAfterPacking) {
  ir::Builder builder;
  const Value x = builder.parameter({DType::float32, {4, 20}});
  const Value weights = builder.parameter({DType::float32, {20, 30}}, ir::Variability::stable);
  const Value y = maximum(dot(x, weights) + builder.parameter({DType::float32, {30}}), 0.0);
  EXPECT_THAT(step_names(builder.finish({tanh(y)})),
              ElementsAre("pack 20x30", "dot 4x20x30+bias+clamp+tanh"));
}

TEST(CpuProducts, ABatchNormalisationIsPartOfItsProduct) {
  ir::Builder builder;
  const auto stable = [&](const Shape& shape) {
    return builder.parameter({DType::float32, shape}, ir::Variability::stable);
  };
  const Value product = dot(builder.parameter({DType::float32, {4, 20}}), stable({20, 30}));
  const Value normal = (product + stable({30}) - stable({30})) * stable({30}) + stable({30});
  const Value y = maximum(normal + builder.parameter(normal.type()), 0.0);
  EXPECT_THAT(step_names(builder.finish({y})),
              ElementsAre("pack 20x30", "dot 4x20x30+bias+subtract+scale+bias+add+clamp"));
}

}  // namespace
}  // namespace rillet::cpu::testing
