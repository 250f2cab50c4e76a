// Loops that are compiled as a whole, and their near relatives that cannot be.
#include <thread>

#include "api/tensor_checks.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

using Tensors = std::vector<Tensor>;

int64_t steps_named(const auto& function, const Tensor& x, const std::string& start) {
  function(x);
  const Profiler profiler;
  function(x);
  int64_t count = 0;
  for (const ProfiledStep& step : profiler.profile().steps)
    count += step.name.starts_with(start) ? step.count : 0;
  return count;
}

Tensor repeat(int turns, const Tensor& initial,
              const std::function<Tensor(const Tensor& turn, const Tensor& state)>& step) {
  return while_loop([&](const Tensors& now) { return now[0] < turns; },
                    [&](const Tensors& now) { return Tensors{now[0] + 1, step(now[0], now[1])}; },
                    {constant(0), initial})[1];
}

TEST(CompiledLoop, MultipliesTheInputsOfAllTurnsAtOnce) {
  Variable weights(cast(counting({3, 3}), DType::float32));
  const auto recur = [&](const Tensor& rows) {
    return scan([&](const Tensor& h, const Tensor& x) { return h + matmul(x, weights); }, rows,
                zeros({1, 3}));
  };
  const auto compiled = function(recur);
  const Tensor x = cast(counting({5, 1, 3}), DType::float32);
  EXPECT_EQ(describe(compiled(x)), describe(recur(x)));
  EXPECT_EQ(steps_named(compiled, x, "while of 5 turns"), 1);
  EXPECT_EQ(steps_named(compiled, x, "dot"), 1);
  weights.assign(ones({3, 3}));
  EXPECT_EQ(describe(compiled(x)), describe(recur(x)));
}

TEST(CompiledLoop, NamesTheNodeThatFailsInATurn) {
  const auto sums = function([](const Tensor& x) {
    return repeat(4, constant(0),
                  [&](const Tensor& turn, const Tensor& sum) { return sum + gather(x, turn); });
  });
  EXPECT_TENSOR(sums(counting({4})), "int32[] [6]");
  const auto halves = function([](const Tensor& x) {
    return repeat(4, constant(0.0F),
                  [&](const Tensor& turn, const Tensor& sum) { return sum + gather(x, turn); });
  });
  EXPECT_EQ(steps_named(halves, ones({4}), "while of 4 turns"), 1);
  EXPECT_FAILS(halves(ones({3})), "GatherV2");
}

TEST(HostLoop, TakesWritesAndGrowingState) {
  const Variable count(0);
  const auto grows = function([&](const Tensor& x) {
    repeat(3, x, [&](const Tensor& /*turn*/, const Tensor& state) {
      count.assign_add(1);
      return state;
    });
    return repeat(2, x, [](const Tensor& /*turn*/, const Tensor& state) {
      return concat({state, state}, 0);
    });
  });
  EXPECT_TENSOR(grows(counting({2})), "int32[8] [0 1 0 1 0 1 0 1]");
  EXPECT_TENSOR(count.read(), "int32[] [3]");
}

TEST(CompiledLoop, AFaultInATurnThatNeverComesIsNoError) {
  const auto skips = function([](const Tensor& x) {
    return repeat(
        0, x, [](const Tensor& /*turn*/, const Tensor& state) { return state + gather(state, 7); });
  });
  EXPECT_TENSOR(skips(counting({2})), "int32[2] [0 1]");
}

TEST(CompiledLoop, MayEndOnItsDataAndBranch) {
  const auto collatz = function([](const Tensor& start) {
    const auto turn = [](const Tensors& now) {
      const Tensor& n = now[0];
      return Tensors{
          cond(n % 2 == 0, [&] { return n / 2; }, [&] { return 3 * n + 1; }), now[1] + 1};
    };
    return while_loop([](const Tensors& now) { return now[0] > 1; }, turn, {start, constant(0)})[1];
  });
  EXPECT_TENSOR(collatz(27), "int32[] [111]");
  EXPECT_TENSOR(collatz(1), "int32[] [0]");
  EXPECT_EQ(steps_named(collatz, constant(27), "While"), 0);
  EXPECT_EQ(steps_named(collatz, constant(27), "case"), 111);
}

TEST(CompiledLoop, HoldsTheLoopsOfAGradientAndTheirLists) {
  const Variable weights(cast(counting({3, 3}), DType::float32) / 10);
  const auto slope = grad([&](const Tensor& rows) {
    const auto cell = [&](const Tensor& h, const Tensor& x) {
      return tanh(matmul(h + x, weights));
    };
    return sum(square(scan(cell, rows, zeros({1, 3}))));
  });
  const auto compiled = function([&](const Tensor& x) { return slope(x); });
  const Tensor x = cast(counting({7, 1, 3}), DType::float32) / 20;
  EXPECT_LT(max(abs(compiled(x) - slope(x))).item<float>(), 1e-5);
  EXPECT_EQ(steps_named(compiled, x, "while of 7 turns"), 2);
  const Profiler profiler;
  compiled(x);
  for (const ProfiledStep& step : profiler.profile().steps)
    EXPECT_NE(step.kind, "host") << step.name;
}

Tensor empty_list() {
  return call("EmptyTensorList", {zeros({0}, DType::int32), -1}, {{"element_dtype", DType::int32}});
}
Tensor push(const Tensor& list, const Tensor& item) {
  return call("TensorListPushBack", {list, item});
}
Tensor length(const Tensor& list) { return call("TensorListLength", {list}); }
Tensor stacked(const Tensor& list) {
  return call("TensorListStack", {list, zeros({0}, DType::int32)},
              {{"element_dtype", DType::int32}});
}

TEST(CompiledLoop, StacksAListThatItOnlyPushesTo) {
  const auto multiples = function([](const Tensor& x) {
    return stacked(
        repeat(3, empty_list(), [&](auto& turn, auto& list) { return push(list, x * turn); }));
  });
  EXPECT_TENSOR(multiples(2), "int32[3] [0 2 4]");
  EXPECT_EQ(steps_named(multiples, constant(2), "While"), 0);
}

TEST(HostLoop, TakesAGrowingListThatIsReadOrSwapped) {
  const auto run = [](const std::function<Tensor(const Tensors&)>& goes_on,
                      const std::function<Tensors(const Tensors&)>& turn) {
    return function([&](const Tensor& x) {
      return stacked(
          while_loop(goes_on, turn, {constant(0), empty_list(), empty_list(), x * 1})[1]);
    })(1);
  };
  const auto thrice = [](const Tensors& s) { return s[0] < 3; };
  EXPECT_TENSOR(
      run([](const Tensors& s) { return s[0] < 8 && length(s[1]) < 2; },
          [](const Tensors& s) { return Tensors{s[0] + 1, push(s[1], s[3]), s[2], s[3]}; }),
      "int32[2] [1 1]");
  EXPECT_TENSOR(run(thrice,
                    [](const Tensors& s) {
                      const Tensor longer = push(s[1], s[3]);
                      return Tensors{s[0] + 1, longer, s[2], sum(stacked(longer))};
                    }),
                "int32[3] [1 1 2]");
  EXPECT_TENSOR(run(thrice,
                    [](const Tensors& s) {
                      return Tensors{s[0] + 1, push(s[2], s[3]), push(s[1], s[3] + 1), s[3]};
                    }),
                "int32[3] [1 2 1]");
  EXPECT_TENSOR(run(thrice,
                    [](const Tensors& s) {
                      return Tensors{s[0] + 1, push(empty_list(), length(s[1])), s[2], s[3]};
                    }),
                "int32[1] [1]");
}

TEST(CompiledLoop, LeavesAProductInABranchThatIsNotTaken) {
  const auto guarded = function([](const Tensor& w) {
    return repeat(3, sum(w), [&](const Tensor& /*turn*/, const Tensor& x) {
      return cond(x < 0, [&] { return sum(matmul(w, w)); }, [&] { return x + 1; });
    });
  });
  EXPECT_EQ(steps_named(guarded, ones({64, 64}), "dot"), 0);
  EXPECT_EQ(steps_named(guarded, -ones({64, 64}), "dot"), 1);
}

TEST(CompiledLoop, CarriesALargeConstant) {
  constexpr int64_t kLarge = int64_t{1} << 62;
  const auto same = function([&](const Tensor& x) {
    return x + repeat(3, Tensor::scalar(kLarge), [](auto& /*turn*/, auto& n) { return n + 0; });
  });
  EXPECT_EQ(same(Tensor::scalar(int64_t{1})).item<int64_t>(), kLarge + 1);
}

TEST(CompiledLoop, LeavesItsCallersInputAlone) {
  const auto fill = function([](const Tensor& cache) {
    return repeat(3, cache, [](const Tensor& turn, const Tensor& state) {
      return call("TensorScatterUpdate", {state, reshape(turn, {1, 1}), {7}});
    });
  });
  const Tensor given = counting({4});
  EXPECT_TENSOR(fill(given), "int32[4] [7 7 7 3]");
  EXPECT_TENSOR(given, "int32[4] [0 1 2 3]");
}

TEST(CompiledLoop, StopsAtADeadlineBeforeAVariableIsOverwritten) {
  const Variable total(1.0);
  const auto endless = function([&](const Tensor& x) {
    total.assign_add(1);
    return while_loop([](const Tensors& now) { return now[0] > 0; },
                      [](const Tensors& now) { return Tensors{abs(now[0])}; }, {x})[0];
  });
  const StopScope scope({.timeout = std::chrono::milliseconds(50)});
  EXPECT_THROW(endless(1.0), Error);
}

TEST(HostLoop, SeesASignalFromAnotherThread) {
  const Variable goes_on(true);
  const auto wait = function([&] {
    return while_loop([&](const Tensors& /*now*/) { return goes_on.read(); },
                      [](const Tensors& now) { return Tensors{now[0] * 1}; }, {constant(5)})[0];
  });
  const std::jthread signaller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    goes_on.assign(false);
  });
  EXPECT_TENSOR(wait(), "int32[] [5]");
}

TEST(HostLoop, CompilesLittleForMovingSlices) {
  const auto windows = function([](const Tensor& x) {
    return repeat(300, constant(0), [&](const Tensor& turn, const Tensor& total) {
      return total + sum(call("StridedSlice", {x, stack({turn}), stack({turn + 4}), {1}}));
    });
  });
  const Profiler profiler;
  EXPECT_TENSOR(windows(counting({301})), "int32[] [180296]");
  int64_t compilations = 0;
  for (const ProfiledStep& step : profiler.profile().steps)
    compilations += step.kind == "compile" ? step.count : 0;
  EXPECT_LT(compilations, 20);
}

TEST(HostLoop, KeepsAPlanForEachSizeOfAGrowingState) {
  const auto grows = function([](const Tensor& x) {
    return repeat(300, x,
                  [&](const Tensor& /*turn*/, const Tensor& all) { return concat({all, x}, 0); });
  });
  EXPECT_EQ(steps_named(grows, ones({1}), "compile"), 0);
}

TEST(LoopGradient, LeavesTheForwardNodeAsItWas) {
  Graph graph;
  std::optional<GraphScope> scope(graph);
  const Tensor x = placeholder(DType::float32, {}, "x");
  const Tensor y =
      repeat(3, x, [&](const Tensor& /*turn*/, const Tensor& state) { return state * x; });
  const Tensor first = gradients({y}, {x})[0];
  const Tensor doubled = gradients({y * 2}, {x})[0];
  scope.reset();
  EXPECT_EQ(graph.operation("While").op(), "While");
  const Tensors results = Session(graph).run({y, first, doubled}, {{x, Tensor::scalar(2.0F)}});
  EXPECT_TENSOR(stack(results), "float32[3] [16. 32. 64.]");
}

}  // namespace
}  // namespace rillet::testing
