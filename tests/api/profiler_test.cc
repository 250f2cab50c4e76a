#include "rillet/profiler.h"

#include <nlohmann/json.hpp>
#include <thread>

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

/// Of three calls, after the one that compiles.
Profile profile_of(const std::function<Tensor(const Tensor&)>& body, const Tensor& x,
                   Backend backend = Backend::cpu) {
  const Function traced(
      [&](const std::vector<Tensor>& inputs) { return std::vector{body(inputs[0])}; },
      {.runtime = {.backend = backend}});
  const std::vector<Tensor> arguments = {x};
  traced(arguments);
  const Profiler profiler;
  for (int call = 0; call < 3; ++call) traced(arguments);
  return profiler.profile();
}

std::vector<ProfiledStep> steps_of_kind(Profile profile, const std::string& kind) {
  std::erase_if(profile.steps, [&](const ProfiledStep& step) { return step.kind != kind; });
  return profile.steps;
}

double flops_of_one_call(const Profile& profile) {
  double flops = 0;
  for (const ProfiledStep& step : profile.steps) flops += step.flops;
  return flops / 3;
}

std::vector<std::string> ops_of(const ProfiledStep& step) {
  std::vector<std::string> ops;
  ops.reserve(step.nodes.size());
  for (const ProfiledStep::Node& node : step.nodes) ops.push_back(node.op);
  return ops;
}

TEST(Profiler, DescribesAFusedLoop) {
  const Profile profile = profile_of([](const Tensor& x) { return exp(tanh(x)); }, ones({10, 100}));
  ASSERT_THAT(profile.steps, SizeIs(1));
  const ProfiledStep& step = profile.steps[0];
  EXPECT_EQ(step.kind, "elementwise");
  EXPECT_THAT(ops_of(step), ElementsAre("Tanh", "Exp"));
  EXPECT_EQ(step.outputs.at(0).shape, Shape({10, 100}));
  EXPECT_EQ(step.count, 3);
  EXPECT_EQ(step.flops, 3 * 2000);
  EXPECT_EQ(step.bytes, 3 * 8000);
  EXPECT_GT(step.seconds, 0);
  EXPECT_LE(step.seconds, profile.seconds);
  EXPECT_THAT(profile.events, SizeIs(3));
}

TEST(Profiler, CountsProductsAlikeOnBothBackEnds) {
  const Tensor matrix = random_normal({32, 16});
  const Tensor filter = random_normal({3, 3, 32, 32});
  const auto multiply = [&](const Tensor& x) { return matmul(x, matrix); };
  const auto convolve = [&](const Tensor& x) {
    return call("Conv2D", {x, filter},
                {{"strides", std::vector<int64_t>{1, 1, 1, 1}}, {"padding", "VALID"}});
  };
  for (const Backend backend : {Backend::cpu, Backend::reference}) {
    EXPECT_EQ(flops_of_one_call(profile_of(multiply, ones({8, 32}), backend)), 2 * 8 * 32 * 16);
    EXPECT_EQ(flops_of_one_call(profile_of(convolve, ones({1, 18, 18, 32}), backend)),
              2 * 16 * 16 * 9 * 32 * 32);
  }
}

TEST(Profiler, NamesTheNodesThatAProductAbsorbed) {
  const Tensor matrix = random_normal({32, 16});
  const Tensor bias = random_normal({16});
  const auto layer = [&](const Tensor& x) {
    return relu(call("BiasAdd", {matmul(x, matrix), bias}));
  };
  const std::vector<ProfiledStep> dots = steps_of_kind(profile_of(layer, ones({8, 32})), "dot");
  ASSERT_THAT(dots, SizeIs(1));
  EXPECT_THAT(ops_of(dots[0]), ElementsAre(HasSubstr("MatMul"), "BiasAdd", "Relu"));
}

TEST(Profiler, CountsOnlyTheBytesThatASliceReads) {
  const Profile profile = profile_of([](const Tensor& x) { return tanh(x[0]); }, ones({100, 50}));
  ASSERT_THAT(profile.steps, SizeIs(1));
  EXPECT_EQ(profile.steps[0].bytes, 3 * 2 * 50 * sizeof(float));
}

TEST(Profiler, FollowsValuesThroughHostKernels) {
  const auto body = [](const Tensor& x) { return exp(call("Unique", {tanh(x)})); };
  const Profile profile = profile_of(body, Tensor::of({1.0F, 2.0F, 1.0F}));
  ASSERT_THAT(profile.steps, SizeIs(3));
  EXPECT_EQ(profile.steps[1].kind, "host");
  EXPECT_EQ(profile.steps[1].name, "Unique");
  EXPECT_EQ(profile.steps[1].outputs.at(0).shape, Shape({2}));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(profile.steps[i].inputs.at(0).step, i - 1);
}

TEST(Profiler, PutsALoopsBodyInsideIt) {
  const auto halve_until_small = [](const Tensor& x) {
    return while_loop([](const auto& state) { return sum(state[0]) > 1; },
                      [](const auto& state) { return std::vector{state[0] * 0.5F}; }, {x})[0];
  };
  const Profile profile = profile_of(halve_until_small, ones({16}));
  const auto body = std::find_if(profile.steps.begin(), profile.steps.end(), [](const auto& step) {
    return ::testing::Value(ops_of(step), Contains("Mul"));
  });
  ASSERT_NE(body, profile.steps.end());
  EXPECT_EQ(body->count, 3 * 4);
  EXPECT_THAT(profile.steps.at(body->parent).name, HasSubstr("while"));
  double seconds = 0;
  for (const ProfiledStep& step : profile.steps) seconds += step.seconds;
  EXPECT_LE(seconds, profile.seconds);
}

TEST(Profiler, SeesCompilationAndOutlivesErrorsAndPlans) {
  const Tensor x = log(Tensor::of({-1.0F}));
  const Profiler profiler({.max_events = 1});
  EXPECT_FAILS(function([](const Tensor& y) { return check_numerics(y, "bad"); })(x), "bad");
  function([](const Tensor& y) { return tanh(y); })(x);
  const Profile profile = profiler.profile();
  EXPECT_THAT(steps_of_kind(profile, "compile"), Not(IsEmpty()));
  EXPECT_THAT(profile.steps, Contains(AllOf(Field(&ProfiledStep::name, "tanh"),
                                            Field(&ProfiledStep::parent, -1))));
  EXPECT_THAT(profile.events, SizeIs(1));
}

TEST(Segments, GoOnThroughAGradientThatFollowsAHostKernel) {
  const Function gradient(
      [](const std::vector<Tensor>& inputs) {
        const Tensor x = expand_dims(unique(abs(inputs[0])).values, 0);
        GradientTape tape;
        tape.watch(x);
        return std::vector{tape.gradient(sum(square(sum(tanh(x), 1))), x).dense()};
      },
      {.input_signature = {{DType::float32, {kUnknownDim}}}});
  const std::vector<Tensor> arguments = {Tensor::of({0.0F, 1.0F, 1.0F})};
  const Profiler profiler;
  const Tensor result = gradient(arguments)[0];
  int64_t compilations = 0;
  for (const ProfiledStep& step : steps_of_kind(profiler.profile(), "compile"))
    compilations += step.count;
  EXPECT_EQ(compilations, 2);  // Ahead of the host kernel, and behind it.
  EXPECT_NEAR(result.to_vector<float>()[0], 2 * std::tanh(1.0F), 1e-6);
}

TEST(Profiler, BelongsToOneThread) {
  const Profiler profiler;
  EXPECT_FAILS(Profiler(), "already has a Profiler");
  std::thread([] { tanh(ones({3})); }).join();
  EXPECT_THAT(profiler.profile().steps, IsEmpty());
  tanh(ones({3}));
  EXPECT_THAT(profiler.profile().steps, Not(IsEmpty()));
}

Profile small_profile(const std::string& name) {
  const ProfiledStep dot{.kind = "dot",
                         .name = "dot 2x3x4",
                         .inputs = {{{DType::float32, {2, 3}}}},
                         .outputs = {{DType::int32, {2, 4}}},
                         .nodes = {{"net/" + name, "MatMul"}, {"net/Relu", "Relu"}},
                         .count = 2,
                         .seconds = 30e-6,
                         .flops = 3e6,
                         .bytes = 6e4};
  const ProfiledStep host{.kind = "host", .name = "Unique", .count = 2, .seconds = 10e-6};
  return {.steps = {host, dot, dot}, .events = {{1, 1e-6, 4e-6}}, .seconds = 100e-6};
}

TEST(ProfileTable, SumsSortsAndCuts) {
  EXPECT_EQ(profile_table(small_profile("MatMul"), {.calls = 2, .top = 1}),
            " time (us)  share  runs GFLOP/s   GB/s  kind\n"
            "      30.0  60.0%     2   100.0    2.0  dot\n"
            "      5.00  10.0%     1                 host\n"
            "      15.0  30.0%                       outside steps\n"
            "      50.0 100.0%     3    60.0    1.2  total\n"
            "\n"
            " time (us)  share  runs GFLOP/s   GB/s  step, shapes, nodes\n"
            "      30.0  60.0%     2   100.0    2.0  dot 2x3x4\n"
            "                                          [2,3] -> int32[2,4]\n"
            "                                          net/{MatMul, Relu} (first of 2 such steps)\n"
            "      5.00  10.0%     1                 the rest\n");
  EXPECT_THAT(profile_table(small_profile("a\x1b[2J")), HasSubstr(R"(a\x1b[2J)"));
  EXPECT_FAILS(profile_table({}, {.calls = 0}), "at least one call");
}

TEST(SaveTrace, WritesJsonWhateverTheNames) {
  const TemporaryFolder folder;
  save_trace(folder.path("trace.json"), small_profile("\"}\\\n\xff"));
  const auto event = nlohmann::json::parse(folder.read("trace.json")).at("traceEvents").at(0);
  EXPECT_EQ(event.at("name"), "dot 2x3x4");
  EXPECT_EQ(event.at("ph"), "X");
  EXPECT_EQ(event.at("ts"), 1);
  EXPECT_EQ(event.at("dur"), 3);
  EXPECT_EQ(event.at("args").at("nodes").at(0), R"(net/"}\\n\xff (MatMul))");
}

}  // namespace
}  // namespace rillet::testing
