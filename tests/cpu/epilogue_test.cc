// The steps that a product applies in its registers give the bits that they would give on their
// own.
#include <gtest/gtest.h>

#include <cmath>

#include "cpu/harness.h"
#include "evaluator/evaluate.h"

namespace rillet::cpu::testing {
namespace {

using ir::ScalarOp;
using ir::Value;

// One of each kernel that has an epilogue.
Value product_of_kind(ir::Builder& builder, int kind) {
  const auto operand = [&](const Shape& shape) {
    return builder.parameter({DType::float32, shape});
  };
  const auto convolve = [&](const Shape& image, int64_t size, int64_t groups, int64_t out) {
    const Value x = operand(image);
    const Value filter = operand({size, size, x.dim(-1) / groups, out}) + 0.1;
    const ir::WindowDim dim{size, 1, 1, 1, 1};
    return convolution(x, filter, {{dim, dim}, groups});
  };
  if (kind == 0) return convolve({1, 13, 13, 16}, 3, 1, 16);
  if (kind == 1) return convolve({1, 3, 9, 16}, 3, 16, 16);
  if (kind == 2) return convolve({1, 3, 9, 21}, 2, 21, 21);
  if (kind == 3) return convolve({1, 4, 4, 6}, 2, 2, 38);
  const Value rows = operand({7, kind == 4 ? 5 : 700});  // The longer sums are stored in between.
  return dot(rows, operand({rows.dim(1), 83}));
}

Value with_random_steps(Value x, unsigned seed) {
  Random random(seed);
  ir::Builder& builder = x.builder();
  const auto numbers = [&](const Shape& shape) {
    Array values(DType::float32, shape);
    for (float& value : values.mutable_data<float>())
      value = random.pick<float>({0, 0.1F, -0.37F, 10, 3, -1e6F, 1e6F, HUGE_VALF});
    return builder.constant(values);
  };
  for (int64_t count = random.between(1, 7); count > 0; --count) {
    const auto op = random.pick<ScalarOp>(
        {ScalarOp::add, ScalarOp::subtract, ScalarOp::multiply, ScalarOp::divide});
    const Value other = numbers(random.chance(4) ? Shape{} : Shape{x.dim(-1)});
    x = random.chance(5) ? binary(op, other, x) : binary(op, x, other);
  }
  if (random.chance(2)) x = x + -numbers(x.shape());
  return random.chance(2) ? maximum(x, 0.0) : x;
}

TEST(CpuEpilogues, RoundAsSeparateStepsDo) {
  for_each_vector_target([] {
    for (unsigned seed = 0; seed < 90 && !HasFailure(); ++seed) {
      SCOPED_TRACE(fmt::format("seed {}", seed));
      const auto kind = static_cast<int>(seed % 6);
      ir::Builder first;
      const ir::Module product = first.finish({product_of_kind(first, kind)});
      const std::vector<Array> operands = random_parameters(product, 0.37);
      const std::vector<Array> sums = run_on_cpu(product, operands, 1);
      ir::Builder second;
      const Value steps = with_random_steps(second.parameter(sums[0].type()), seed);
      ir::Builder both;
      const Value fused = with_random_steps(product_of_kind(both, kind), seed);

      expect_close(run_on_cpu(both.finish({fused}), operands, 2)[0],
                   reference::evaluate(second.finish({steps}), sums)[0], 0);
    }
  });
}

}  // namespace
}  // namespace rillet::cpu::testing
