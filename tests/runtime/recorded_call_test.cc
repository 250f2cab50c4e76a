// Calls of functions under an eager tape, and what else a trace depends on.
#include "api/tensor_checks.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

using Tensors = std::vector<Tensor>;

TEST(RecordedCall, DifferentiatesTheVariablesAsTheyWereAndRunsEffectsOnce) {
  const Variable weight(3.0);
  const Variable calls(0);
  const auto scale = function([&](const Tensor& x) {
    calls.assign_add(1);
    const Tensor y = x * weight * weight;
    weight.assign(100);
    return y;
  });
  GradientTape tape;
  const Tensor x = constant(2.0);
  tape.watch(x);
  const Tensor y = scale(x);
  weight.assign(-1);
  for (int again = 0; again < 2; ++again) {
    const std::vector<Gradient> slopes = tape.gradients({y}, {x, weight});
    EXPECT_TENSOR(stack({slopes[0].dense(), slopes[1].dense()}), "float32[2] [ 9. 12.]");
  }
  EXPECT_TENSOR(calls.read(), "int32[] [1]");
  EXPECT_EQ(weight.read().item<float>(), -1);
}

TEST(RecordedCall, UsesTheRandomNumbersOfTheForwardPass) {
  const auto noisy = [](const Tensor& x) { return x * random_uniform({5}); };
  const auto in_a_loop = [&](const Tensor& x) {
    return while_loop([](const Tensors& now) { return now[0] < 2; },
                      [&](const Tensors& now) { return Tensors{now[0] + 1, noisy(now[1])}; },
                      {constant(0), x})[1];
  };
  for (const auto& body :
       std::initializer_list<std::function<Tensor(const Tensor&)>>{noisy, in_a_loop}) {
    GradientTape tape;
    const Tensor x = ones({5});
    tape.watch(x);
    const Tensor y = function(body)(x);
    EXPECT_EQ(tape.gradient(y, x).dense().to_vector<float>(), y.to_vector<float>());
  }
}

TEST(RecordedCall, KeepsGradientsSparseOrUnconnected) {
  const Variable table(ones({4, 2}));
  const Variable other(0.0);
  const auto both =
      function([&](const Tensor& ids) { return Tensors{gather(table, ids), sqrt(other)}; });
  const GradientTape tape;
  const Tensors results = both(Tensor::of({1, 1}));
  const std::vector<Gradient> slopes = tape.gradients({results[0]}, {table, other});
  ASSERT_TRUE(slopes[0].is_sparse());
  EXPECT_TENSOR(slopes[0].dense(), "float32[4,2] [0. 0. 2. 2. 0. 0. 0. 0.]");
  EXPECT_FALSE(slopes[1].connected());
}

TEST(RecordedCall, HasGradientsOfAnyOrder) {
  const Variable weight(2.0);
  const auto cubed = function([&](const Tensor& x) { return pow(x * weight, 3); });
  const auto plain = [&](const Tensor& x) { return cubed(x); };
  EXPECT_EQ(grad(grad(grad(plain)))(1.0).item<float>(), 48);
  const GradientTape tape;
  EXPECT_EQ(tape.gradient(grad(plain)(1.0), weight).dense().item<float>(), 36);
}

TEST(RecordedCall, DifferentiatesTheTensorsThatAFunctionCaptures) {
  const auto directly = [](const Tensor& x) {
    const Tensor z = x * x;
    return function([&](const Tensor& a) { return a * z; })(x);
  };
  EXPECT_EQ(grad(directly)(2.0).item<float>(), 12);
  const auto in_a_loop = [](const Tensor& w) {
    return function([&](const Tensor& a) {
      return while_loop([](const Tensors& now) { return now[0] < 3; },
                        [&](const Tensors& now) { return Tensors{now[0] + 1, now[1] * w}; },
                        {constant(0), a})[1];
    })(1.0);
  };
  EXPECT_EQ(grad(in_a_loop)(2.0).item<float>(), 12);
}

TEST(RecordedCall, CanBeDifferentiatedInsideATrace) {
  const Variable weight(3.0);
  const auto scale = function([&](const Tensor& x) {
    weight.assign_add(1);
    return x * weight;
  });
  GradientTape tape;
  const Tensor x = constant(2.0);
  tape.watch(x);
  const Tensor y = scale(x);
  const auto slope = function([&](const Tensor& upstream) {
    return tape.gradient(y, x, {.upstream = {upstream}}).dense();
  });
  EXPECT_EQ(slope(1.0).item<float>(), 4);
  EXPECT_EQ(slope(2.0).item<float>(), 8);
  EXPECT_EQ(weight.read().item<float>(), 4);
}

TEST(RecordedCall, SharesABackwardPassAmongLengths) {
  const Variable weights(ones({2, 3}));
  const Function total(
      [&](const Tensors& x) { return Tensors{sum(square(matmul(x[0], weights) + 1), {0})}; },
      {.input_signature = {{DType::float32, {kUnknownDim, 2}}}});
  for (const int rows : {3, 1, 5, 3}) {
    const GradientTape tape;
    const Tensor slope = tape.gradient(total({ones({rows, 2})})[0], weights).dense();
    EXPECT_EQ(slope.to_vector<float>(), std::vector<float>(6, 6.0F * static_cast<float>(rows)));
  }
}

TEST(RecordedCall, WritesARowOfALargeVariableInPlace) {
  const Variable cache(zeros({1024, 64}), {.trainable = false});
  const Variable weight(2.0);
  const auto step = function([&](const Tensor& row) {
    operation("ResourceScatterUpdate", {cache.handle(), {0}, row});
    return sum(row * weight);
  });
  step(ones({1, 64}));
  const auto address = [&] {
    const Tensor value = cache.read();
    return reinterpret_cast<uintptr_t>(value.values<float>().data());
  };
  const uintptr_t before = address();
  const GradientTape tape;
  EXPECT_EQ(tape.gradient(step(ones({1, 64})), weight).dense().item<float>(), 64);
  EXPECT_EQ(address(), before);
}

TEST(RecordedCall, CompilesALoopInBothPasses) {
  const auto products = function([](const Tensor& x) { return scan(std::multiplies<>(), x, 1); });
  const auto slope = grad([&](const Tensor& x) { return sum(products(x)); });
  slope(ones({50}));
  const Profiler profiler;
  EXPECT_EQ(slope(ones({50}))[0].item<float>(), 50);
  for (const ProfiledStep& step : profiler.profile().steps) {
    EXPECT_NE(step.kind, "host") << step.name;
  }
}

TEST(TracedFunction, FollowsAChangeInWhatIsTrainable) {
  const Variable a(1.0);
  const Variable b(1.0);
  const Optimizer optimizer = SGD({.learning_rate = 1});
  int traces = 0;
  const auto inner = function([&] {
    ++traces;
    const GradientTape tape;
    const Tensor loss = a + b;
    optimizer.apply_gradients(tape.gradients({loss}, {a, b}), {a, b});
    return loss;
  });
  const auto step = function([&] { return inner(); });
  for (const bool is_trainable : {true, false, true, false}) {
    b.set_trainable(is_trainable);
    step();
  }
  EXPECT_TENSOR(stack({a.read(), b.read()}), "float32[2] [-3. -1.]");
  EXPECT_EQ(traces, 2);
}

const std::string kBranchWithAMissingOp = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "p" op: "Placeholder" attr { key: "dtype" value { type: DT_BOOL } } }
  node { name: "switch" op: "Switch" input: ["x", "p"] }
  node { name: "known" op: "Square" input: "switch:0" }
  node { name: "unknown" op: "Teleport" input: "switch:1" }
  node { name: "y" op: "Merge" input: ["known", "unknown"] attr { key: "N" value { i: 2 } }
         attr { key: "T" value { type: DT_FLOAT } } })";

TEST(MissingOp, IsAnErrorOnlyInABranchThatIsTaken) {
  const Model model = load_from_memory(kBranchWithAMissingOp);
  const auto y = [&](const Tensor& x, const Tensor& p) {
    return model.run({"y"}, {{"x", x}, {"p", p}})[0];
  };
  EXPECT_EQ(y(constant(3.0), constant(false)).item<float>(), 9);
  EXPECT_EQ(function(y)(3.0, false).item<float>(), 9);
  EXPECT_EQ(grad([&](const Tensor& x) { return y(x, constant(false)); })(3.0).item<float>(), 6);
  EXPECT_FAILS(y(constant(3.0), constant(true)), "Rillet has no op named 'Teleport'");
}

const std::string kLargeFill = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "shape" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
  node { name: "y" op: "BroadcastTo" input: ["x", "shape"] })";

TEST(MemoryBudget, CountsCallsUnderATapeOrInATrace) {
  const Model model = load_from_memory(kLargeFill, {.max_memory = 1 << 20});
  const auto filled = [&](int size) {
    return [&model, size](const Tensor& x) {
      return model.run({"y"}, {{"x", x}, {"shape", Tensor::of({size})}})[0];
    };
  };
  EXPECT_EQ(grad(filled(10))(1.0).item<float>(), 10);
  EXPECT_FAILS(grad(filled(1 << 20))(1.0), "max_memory");
  EXPECT_FAILS(function(filled(1 << 20))(1.0), "max_memory");
}

TEST(MemoryBudget, MakesRoomAmongThePlansThatItCounts) {
  const Model model = load_from_memory(kLargeFill, {.max_memory = 1 << 17});
  for (int size = 1; size < 400; ++size) {
    EXPECT_EQ(model.run({"y"}, {{"x", constant(1.0)}, {"shape", Tensor::of({size})}})[0].shape(),
              Shape{size});
  }
  const Model tiny = load_from_memory(kLargeFill, {.max_memory = 256});
  EXPECT_FAILS(tiny.run({"y"}, {{"x", constant(1.0)}, {"shape", Tensor::of({2})}}), "max_memory");
}

}  // namespace
}  // namespace rillet::testing
