#include "rillet/control_flow.h"

#include "api/tensor_checks.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

using Tensors = std::vector<Tensor>;
using Unary = std::function<Tensor(const Tensor&)>;

// The result must be the same eagerly, traced, and in a graph that knows no shape.
void expect_everywhere(const Unary& body, const Tensor& x, const std::string& expected) {
  EXPECT_EQ(describe(body(x)), expected) << "eagerly";
  EXPECT_EQ(describe(function(body)(x)), expected) << "traced";
  EXPECT_EQ(describe(run_in_graph(body, x)), expected) << "at unknown rank";
}

TEST(Cond, RunsOnlyTheBranchThatIsTaken) {
  const Unary guarded = [](const Tensor& x) {
    return cond(x < 3, [&] { return gather({10, 20, 30}, x); }, [&] { return -x; });
  };
  expect_everywhere(guarded, constant(1), "int32[] [20]");
  expect_everywhere(guarded, constant(7), "int32[] [-7]");
}

TEST(Cond, HasTheEffectsOfOneBranch) {
  const Variable count(0);
  const auto step = function([&](const Tensor& is_up) {
    const auto change = [&](int by) {
      return [&count, by] { return count.assign_add(by).outputs(); };
    };
    cond(is_up, change(10), change(-1));
    return count.read();
  });
  EXPECT_EQ(step(true).item<int>(), 10);
  EXPECT_EQ(step(false).item<int>(), 9);
}

TEST(Cond, TakesTheFirstTruePredicateOrTheLastCase) {
  const Unary classify = [](const Tensor& x) {
    return cond({{x < 0, [] { return constant(-1); }}, {x < 10, [] { return constant(1); }}}, [&] {
      return switch_case(x - 10, {[] { return constant(10); }, [] { return constant(99); }});
    });
  };
  expect_everywhere(classify, constant(-5), "int32[] [-1]");
  expect_everywhere(classify, constant(5), "int32[] [1]");
  expect_everywhere(classify, constant(10), "int32[] [10]");
  expect_everywhere(classify, constant(50), "int32[] [99]");
}

TEST(Cond, RefusesBranchesOfDifferentDtypes) {
  const auto mixed = function([](const Tensor& p) {
    return cond(p, [] { return constant(1); }, [] { return constant(1.5); });
  });
  EXPECT_FAILS(mixed(true), "the branches' results differ");
}

TEST(WhileLoop, MayChangeShapesAndTakeNoTurn) {
  const Unary doubling = [](const Tensor& x) {
    return while_loop([](const Tensors& now) { return num_elements(now[0]) < 4; },
                      [](const Tensors& now) { return Tensors{concat({now[0], now[0] * 2}, 0)}; },
                      {x})[0];
  };
  expect_everywhere(doubling, Tensor::of({1.0F}), "float32[4] [1. 2. 2. 4.]");
  expect_everywhere(grad(doubling), Tensor::of({1.0F}), "float32[1] [9.]");
  expect_everywhere(grad(doubling), ones({4}), "float32[4] [1. 1. 1. 1.]");
}

Tensor repeat(int times, const Unary& step, const Tensor& x) {
  return while_loop([&](const Tensors& now) { return now[0] < times; },
                    [&](const Tensors& now) { return Tensors{now[0] + 1, step(now[1])}; },
                    {constant(0), x})[1];
}

TEST(WhileLoop, NestsAndIsDifferentiatedTwice) {
  const Unary seventh_power = [](const Tensor& x) {
    return repeat(
        2, [&](const Tensor& y) { return repeat(3, [&](const Tensor& z) { return z * x; }, y); },
        x);
  };
  expect_everywhere(grad(seventh_power), constant(2.0), "float32[] [448.]");
  expect_everywhere(grad(grad(seventh_power)), constant(2.0), "float32[] [1344.]");
}

TEST(WhileLoop, GivesVariablesGradientsAndRunsEffectsOnce) {
  const Variable weight(2.0);
  const Variable turns(0);
  const Unary slope = [&](const Tensor& x) {
    const GradientTape tape;
    const Unary step = [&](const Tensor& y) {
      turns.assign_add(1);
      return cond(y > 1, [&] { return y * weight; }, [&] { return y + weight; });
    };
    return tape.gradient(repeat(3, step, x), weight).dense();
  };
  expect_everywhere(slope, constant(1.0), "float32[] [16.]");  // Of (1 + w) * w * w.
  EXPECT_EQ(turns.read().item<int>(), 9);
}

TEST(ScanAndMap, StackOneResultForEachRow) {
  const Unary products = [](const Tensor& x) { return scan(std::multiplies<>(), x, 1); };
  expect_everywhere(products, Tensor::of({2.0F, 3.0F, 4.0F}), "float32[3] [ 2.  6. 24.]");
  expect_everywhere(grad(products), Tensor::of({2.0F, 3.0F, 4.0F}), "float32[3] [16. 10.  6.]");
  expect_everywhere(
      [](const Tensor& x) { return map([](const Tensor& row) { return sum(row) > 1; }, x); },
      counting({2, 2}), "bool[2] [False  True]");
}

}  // namespace
}  // namespace rillet::testing
