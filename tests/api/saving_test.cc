#include "rillet/saving.h"

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/control_flow.h"
#include "rillet/gradients.h"
#include "rillet/math.h"
#include "rillet/model.h"
#include "rillet/reductions.h"

namespace rillet::testing {
namespace {

using ::testing::ElementsAre;

std::vector<float> values(const Tensor& x) { return x.to_vector<float>(); }

const TensorSpec kVector = {DType::float32, {kUnknownDim}};

class Saving : public ::testing::Test {
 protected:
  Model saved(const std::function<Tensor(const Tensor&)>& body) const {
    save_model(path, {.inputs = {{"x", kVector}}, .body = [&](const NamedTensors& inputs) {
                        return NamedTensors{{"y", body(inputs.at("x"))}};
                      }});
    return load(path);
  }
  Model two_layers() const {
    return saved([&](const Tensor& x) { return named(x * scale, "base/scaled") + shift; });
  }
  static Tensor y_of(const Model& model, const char* key = "y") {
    return model({{"x", Tensor::of({1.0F, 10.0F})}}).at(key);
  }

  TemporaryFolder folder;
  std::string path = folder.path("export");
  Variable scale{Tensor::of({2.0F, 3.0F}), {.name = "base/scale"}};
  Variable shift{Tensor::of({1.0F, 1.0F}), {.name = "head/shift", .trainable = false}};
};

TEST_F(Saving, KeepsSignaturesAndVariables) {
  const Model model = two_layers();
  EXPECT_THAT(values(y_of(model)), ElementsAre(3, 31));
  EXPECT_EQ(model.signature("serving_default").inputs.at("x").spec.shape, kVector.shape);
  ASSERT_EQ(model.trainable_variables().size(), 1U);
  EXPECT_EQ(model.trainable_variables()[0].name(), "base/scale");
  EXPECT_FALSE(model.variable("head/shift").is_same(shift));
}

TEST_F(Saving, KeepsEffectsInOrderAlsoInBranches) {
  const Model model = saved([&](const Tensor& x) {
    const Tensor before = scale.read();
    const auto add = [&] {
      scale.assign_add(x);
      return x;
    };
    cond(sum(before) < 10, add, [&] { return x; });
    shift.assign(before);
    return scale.read() - before;
  });
  EXPECT_THAT(values(y_of(model)), ElementsAre(1, 10));
  EXPECT_THAT(values(y_of(model)), ElementsAre(0, 0));
  EXPECT_THAT(values(model.variable("head/shift").read()), ElementsAre(3, 13));
  EXPECT_FAILS(model.variables_to_constants(), "changes a variable");
}

TEST_F(Saving, RefusesWhatTensorFlowCannotRun) {
  const auto slope_of_loop = [](const Tensor& x) {
    GradientTape tape;
    tape.watch(x);
    return tape.gradients({map([](const Tensor& row) { return row * row; }, x)}, {x})[0].dense();
  };
  EXPECT_FAILS(saved(slope_of_loop), "the gradient of a loop or of a list cannot be saved");
  EXPECT_FAILS(save_model(path, {.inputs = {{"x", kVector}}}), "has no body");
  EXPECT_FAILS(load(path), "cannot open");
}

TEST_F(Saving, KeepsAGradientThroughBranches) {
  const Model model = saved([&](const Tensor& x) {
    GradientTape tape;
    tape.watch(x);
    const Tensor y = cond(sum(x) > 0, [&] { return x * x * scale; }, [&] { return x; });
    return tape.gradients({y}, {x})[0].dense();
  });
  EXPECT_THAT(values(y_of(model)), ElementsAre(4, 60));
}

TEST_F(Saving, WritesAGraphInBothForms) {
  const Graph graph;
  {
    const GraphScope scope(graph);
    named(placeholder(DType::float32, {2}, "x") * scale, "y");
  }
  for (const bool text : {false, true}) {
    save_graph(path, graph, {.text = text, .checkpoint = folder.path("weights")});
    EXPECT_EQ(folder.read("export").starts_with("node {"), text);
    EXPECT_THAT(values(y_of(load(path, {.checkpoint = folder.path("weights")}).submodel({"y"}))),
                ElementsAre(2, 30));
  }
}

TEST_F(Saving, FreezesByPrefix) {
  const Model model = two_layers();
  EXPECT_FAILS(model.freeze("bass"), "base/scale");
  model.freeze("base/");
  EXPECT_TRUE(model.trainable_variables().empty());
}

TEST_F(Saving, TakesAnInnerTensor) {
  const Model model = two_layers();
  const Model base = model.submodel({"scaled"});
  ASSERT_EQ(base.variables().size(), 1U);
  model.variable("base/scale").assign(Tensor::of({4.0F, 5.0F}));
  EXPECT_THAT(values(y_of(base, "scaled")), ElementsAre(4, 50));
  base.save(folder.path("base"));
  EXPECT_THAT(values(y_of(load(folder.path("base")), "scaled")), ElementsAre(4, 50));
  EXPECT_FAILS(model.submodel({"caled"}), "base/scaled");
  EXPECT_FAILS(model.function("__call__"), "only a SavedModel from TensorFlow 2");
}

TEST_F(Saving, TurnsVariablesIntoConstantsAndBack) {
  const Model model = saved([&](const Tensor& x) {
    const Tensor last = call("ResourceGather", {scale.handle(), 1}, {{"dtype", DType::float32}});
    return map([&](const Tensor& row) { return row * sum(shift); }, x) + last;
  });
  save_graph(folder.path("frozen.pb"), model.variables_to_constants().graph());
  const Model frozen = load(folder.path("frozen.pb"));
  EXPECT_TRUE(frozen.variables().empty());

  const Model thawed = frozen.constants_to_variables();
  EXPECT_THAT(values(y_of(thawed)), ElementsAre(5, 23));
  GradientTape tape;
  const Tensor y = y_of(thawed);
  EXPECT_THAT(values(tape.gradients({y}, {thawed.variable("head/shift")})[0].dense()),
              ElementsAre(11, 11));
}

}  // namespace
}  // namespace rillet::testing
