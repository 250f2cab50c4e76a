#include "rillet/prepared_call.h"

#include <array>
#include <thread>

#include "api/tensor_checks.h"
#include "core/allocations.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

using Tensors = std::vector<Tensor>;

TEST(PreparedCall, RunsARecurrentNetworkWithoutAllocating) {
  const Variable weights(random_normal({8, 8}));
  const Variable state(zeros({1, 8}));
  const auto stream = function([&](const Tensor& frames) {
    const auto cell = [&](const Tensor& h, const Tensor& frame) {
      return tanh(matmul(h, weights) + frame);
    };
    const Tensor states = scan(cell, frames, state);
    state.assign(states[-1]);
    return softmax(irfft(rfft(states) * cast(abs(rfft(states)), DType::complex64)));
  });
  PreparedCall call = prepare(stream.untyped(), {{DType::float32, {5, 8}}});
  ASSERT_EQ(call.outputs()[0].shape, (Shape{5, 1, 8}));

  const Tensor frames = random_normal({5, 8});
  std::array<float, 40> output{};
  for (int block = 0; block < 3; ++block) {
    // On a new thread, so that no earlier call can have left it memory.
    std::jthread([&] {
      const int64_t before = allocations();
      call({frames.values<float>()}, {output});
      EXPECT_EQ(allocations(), before);
    }).join();
    EXPECT_THAT(output, ::testing::Pointwise(::testing::FloatNear(1e-4),
                                             stream(frames).to_vector<float>()));
  }
}

TEST(PreparedCall, HasAStateOfItsOwn) {
  const Variable a(1.0);
  const Variable b(0.0);
  const auto fibonacci = function([&] {
    const Tensor old = a;
    a.assign_add(b);
    b.assign(old);
    return old;
  });
  PreparedCall call = prepare(fibonacci.untyped(), {});
  std::array<float, 1> result{};
  for (const float expected : {1.0F, 1.0F, 2.0F, 3.0F, 5.0F}) {
    call({}, {result});
    EXPECT_EQ(result[0], expected);
  }
  call.reset();
  call({}, {result});
  EXPECT_EQ(result[0], 1);
  EXPECT_EQ(b.read().item<float>(), 0);
}

TEST(PreparedCall, GivesACloneItsWeightsAndItsState) {
  const Variable total(0.0);
  const Variable gain(2.0);
  const auto add = function([&](const Tensor& x) {
    total.assign_add(gain * x);
    return total.read();
  });
  std::optional<PreparedCall> left = prepare(add.untyped(), {{DType::float32, {}}});
  const auto feed = [](PreparedCall& call, float x) {
    std::array<float, 1> result{};
    call({std::array{x}}, {result});
    return result[0];
  };
  EXPECT_EQ(feed(*left, 1), 2);
  gain.assign(100.0);
  PreparedCall right = left->clone();
  EXPECT_EQ(feed(*left, 10), 22);
  left.reset();
  EXPECT_EQ(feed(right, 2), 6);
  right.reset();
  EXPECT_EQ(feed(right, 2), 4);
}

TEST(PreparedCall, FindsBuffersByName) {
  const Function step([](const Tensors& x) { return Tensors{x[0] - x[1], x[0] + x[1]}; });
  const std::vector<TensorSpec> specs(2, {DType::float32, {1}});
  PreparedCall call =
      prepare(step, specs, {.input_names = {"h", "c"}, .output_names = {"less", "more"}});
  const std::array<float, 1> h = {5};
  const std::array<float, 1> c = {3};
  std::array<float, 1> less{};
  std::array<float, 1> more{};
  const int64_t before = allocations();
  call({{"c", c}, {"h", h}}, {{"more", more}, {"less", less}});
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(less[0], 2);
  EXPECT_EQ(more[0], 8);
  EXPECT_FAILS(call({{"h", c}, {"h", h}}, {less, more}),
               "no buffer is named 'c'; the inputs are: h, c");
  EXPECT_FAILS(call({h, {"c", c}}, {less, more}), "no buffer is named 'h'");
  EXPECT_FAILS(call({h, std::vector<float>(2)}, {less, more}), "input 'c' is float32[1]");
  EXPECT_FAILS(prepare(step, specs)({{"h", h}, {"c", c}}, {less, more}), "have no names");
  EXPECT_FAILS(prepare(step, specs, {.input_names = {"h", "h"}}), "different names");
}

// Checks a prepared call against ordinary ones, which run a second copy of any state.
void expect_prepared(const std::function<Tensor(const Tensor&)>& body, const Tensors& inputs) {
  const auto ordinary = function(body);
  PreparedCall call = prepare(ordinary.untyped(), {{DType::float32, inputs[0].shape()}});
  std::vector<float> output(call.outputs()[0].shape.num_elements());
  for (const Tensor& x : inputs) {
    const int64_t before = allocations();
    call({x.values<float>()}, {output});
    EXPECT_EQ(allocations(), before);
    EXPECT_EQ(output, ordinary(x).to_vector<float>());
  }
}

const Tensors& both_signs() {
  static const Tensors kInputs = {Tensor::of({3.0F, 1.0F, 2.0F, 4.0F}),
                                  Tensor::of({-3.0F, 1.0F, 0.0F, 9.0F}),
                                  Tensor::of({1.0F, -1.0F, 5.0F, 4.0F})};
  return kInputs;
}

TEST(PreparedCall, BranchesOnItsData) {
  const Variable level(1.0);
  expect_prepared(
      [&](const Tensor& x) {
        const auto positive = [&] {
          level.assign_add(x[1]);
          return cond(x[1] > 0, [&] { return x * level; }, [&] { return x + 1; });
        };
        return cond(x[0] > 0, positive, [&] { return -x; }) + level;
      },
      both_signs());
  expect_prepared(grad([](const Tensor& x) {
                    return sum(cond(x[0] > 0, [&] { return x * x; }, [&] { return -x; }));
                  }),
                  both_signs());
}

TEST(PreparedCall, LoopsOnItsDataAndWritesVariablesInEveryTurn) {
  const Variable turns(0.0);
  expect_prepared(
      [&](const Tensor& x) {
        const auto turn = [&](const Tensors& now) {
          turns.assign_add(1);
          return Tensors{now[0] * 2};
        };
        const Tensor y =
            while_loop([](const Tensors& now) { return sum(now[0]) < 100; }, turn, {x})[0];
        return y + turns;
      },
      both_signs());
}

TEST(PreparedCall, UnrollsALoopWhoseShapesChange) {
  expect_prepared(
      [](const Tensor& x) {
        const auto turn = [&](const Tensors& now) {
          const Tensor part = call("StridedSlice", {x, stack({now[0]}), stack({now[0] + 2}), {1}});
          return Tensors{now[0] + 1, concat({now[1], part}, 0)};
        };
        return while_loop([](const Tensors& now) { return now[0] < 4; }, turn, {constant(0), x})[1];
      },
      both_signs());
}

TEST(PreparedCall, DissolvesTensorArrays) {
  expect_prepared(
      [](const Tensor& x) {
        const Attrs floats = {{"dtype", DType::float32}};
        const Operation in = operation("TensorArrayV3", {4}, floats);
        const Operation out = operation("TensorArrayV3", {4}, floats);
        const Tensor filled =
            call("TensorArrayScatterV3", {in.output(0), range(4), x, in.output(1)});
        const auto turn = [&](const Tensors& now) {
          const Tensor item = call("TensorArrayReadV3", {in.output(0), 3 - now[0], filled}, floats);
          return Tensors{now[0] + 1,
                         call("TensorArrayWriteV3", {out.output(0), now[0], item * 2, now[1]})};
        };
        const Tensor flow = while_loop([](const Tensors& now) { return now[0] < 4; }, turn,
                                       {constant(0), out.output(1)})[1];
        return call("TensorArrayGatherV3", {out.output(0), range(4), flow}, floats);
      },
      both_signs());
}

TEST(PreparedCall, RefusesWhatItCannotPromise) {
  const auto prepared = [](const std::function<Tensor(const Tensor&)>& body) {
    return prepare(function(body).untyped(), {{DType::float32, {4}}});
  };
  EXPECT_FAILS(prepared([](const Tensor& x) { return argwhere(x > 0); }), "Where");
  EXPECT_FAILS(prepared([](const Tensor& x) { return range(cast(x[0], DType::int32)); }),
               "depends on data");
  PreparedCall call = prepared([](const Tensor& x) { return x * 2; });
  std::vector<float> three(3);
  EXPECT_FAILS(call({three}, {three}), "input 0 is float32[4], but its buffer holds 3 of float32");
}

}  // namespace
}  // namespace rillet::testing
