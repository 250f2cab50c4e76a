// Chains of routines whose results in between are too large for the cache.
#include <gmock/gmock.h>

#include "cpu/harness.h"

namespace rillet::cpu::testing {
namespace {

using ir::ScalarOp;
using ir::Value;

Value weights(Value like, const Shape& shape) {
  return like.builder().parameter({like.dtype(), shape}, ir::Variability::stable);
}

// What the kernel does in registers, or else a fusion that follows it.
Value activate(Value x, Random& random) {
  x = x + weights(x, {x.dim(-1)});
  return random.chance(2) ? minimum(maximum(x, -3), 3) : minimum(abs(x), 3);
}

Value pointwise(Value x, int64_t channels) {
  return convolution(x, weights(x, {1, 1, x.dim(-1), channels}), {ir::Window(2)});
}

std::vector<Value> inverted_residual(ir::Builder& builder, Random& random) {
  const int64_t channels = random.size({16, 19});
  const Value x = builder.parameter({DType::float64, {2, random.between(65, 70), 64, 2}});
  const ir::WindowDim dim{random.between(2, 3), random.between(1, 3), random.between(1, 2),
                          random.between(0, 4), random.between(0, 1)};
  const Value wide = activate(pointwise(x, channels), random);
  const Value filter = weights(x, {dim.size, dim.size, 1, channels});
  const Value mixed = random.chance(3)
                          ? reduce_window(ScalarOp::add, wide, {dim, dim})
                          : activate(convolution(wide, filter, {{dim, dim}, channels}), random);
  if (random.chance(3)) return {mixed, reduce(ScalarOp::add, mixed, {0, 1, 2})};
  const Value narrow = pointwise(mixed, 2);
  return {narrow.type() == x.type() ? narrow + x : narrow};
}

std::vector<Value> attention(ir::Builder& builder, Random& random) {
  const Type heads{DType::float64, {random.between(13, 15), random.between(101, 110), 2}};
  const Value scores = dot(builder.parameter(heads), builder.parameter(heads), {false, true});
  return {dot(scores - reduce(ScalarOp::maximum, scores, {-1}, true), builder.parameter(heads))};
}

TEST(CpuStrips, BlocksMatchTheReference) { expect_random_modules_match(10, inverted_residual); }

TEST(CpuStrips, AttentionMatchesTheReference) { expect_random_modules_match(2, attention); }

TEST(CpuStrips, ChainsBecomeOneStep) {
  for (const auto build : {inverted_residual, attention}) {
    ir::Builder builder;
    Random random(1);
    const ir::Module module = builder.finish(build(builder, random));
    EXPECT_THAT(step_names(module), ::testing::Contains(::testing::HasSubstr(" > ")));
  }
}

}  // namespace
}  // namespace rillet::cpu::testing
