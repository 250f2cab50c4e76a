#include "api/numeric_checks.h"
#include "graph/op_def.h"

namespace rillet::testing {
namespace {

struct Rule {
  std::string name;
  /// The variable after two steps, from TensorFlow 2.19's ResourceApply op.
  std::vector<double> expected;
  Attrs attrs = {};
};

std::vector<Rule> rules() {
  return {
      {"AdaMax", {0.3303992, 0.3860641}},
      {"Adadelta", {0.3843792, 0.4373249}},
      {"Adagrad", {0.4718378, 0.3040209}},
      {"Adagrad", {0.4706061, 0.3143988}, {{"update_slots", false}}},
      {"AdagradDA", {-0.1117070, -0.0000000}},
      {"AdagradV2", {0.4734967, 0.3009551}},
      {"AdagradV2", {0.4724084, 0.3100985}, {{"update_slots", false}}},
      {"Adam", {0.3631111, 0.3776250}},
      {"Adam", {0.3880644, 0.4100681}, {{"use_nesterov", true}}},
      {"AdamWithAmsgrad", {0.4420258, 0.3124156}},
      {"AddSign", {0.4935200, 0.2629600}},
      {"CenteredRMSProp", {-0.1870060, -0.0523164}},
      {"Ftrl", {-0.2165317, -0.0469905}},
      {"Ftrl", {-1.9621359, -1.6084571}, {{"multiply_linear_by_lr", true}}},
      {"FtrlV2", {-0.2239596, -0.0510341}},
      {"FtrlV2", {-1.9273787, -1.5775970}, {{"multiply_linear_by_lr", true}}},
      {"GradientDescent", {0.4760000, 0.2980000}},
      {"KerasMomentum", {0.6272000, 0.4631000}},
      {"KerasMomentum", {0.4767200, 0.3433100}, {{"use_nesterov", true}}},
      {"Momentum", {0.4523000, 0.3173500}},
      {"Momentum", {0.4592300, 0.3287350}, {{"use_nesterov", true}}},
      {"PowerSign", {0.4637108, 0.3225783}},
      {"ProximalAdagrad", {0.4599166, 0.2942679}},
      {"ProximalGradientDescent", {0.4681529, 0.2914012}},
      {"RMSProp", {0.0712925, 0.0849350}},
  };
}

/// Two steps with one gradient, in a session. A sparse op takes both at once, by repeating rows.
Tensor after_two_steps(const OpDef& def, const Attrs& attrs) {
  const bool sparse = def.name.find("Sparse") != std::string::npos;
  const Graph graph;
  const GraphScope scope(graph);
  std::vector<Tensor> inputs;
  std::vector<Endpoint> initializers;
  double place = 0;  // Among the dense op's arguments.
  for (const ArgDef& arg : def.inputs) {
    const Tensor initial = Tensor::of({0.5 + place, 0.25 + place});
    if (arg.is_reference) {
      inputs.push_back(call("VariableV2", {}, {{"dtype", DType::float64}, {"shape", Shape{2}}}));
      initializers.emplace_back(call("Assign", {inputs.back(), initial}));
    } else if (arg.dtype == DType::resource) {
      inputs.push_back(Variable(initial).handle());
    } else if (arg.name == "grad" || arg.name == "delta") {
      inputs.push_back(sparse ? Tensor::of({-0.6, 0.3, 0.3, -0.6}) : Tensor::of({0.3, -0.6}));
    } else if (arg.name == "indices") {
      inputs.push_back(Tensor::of({1, 0, 0, 1}));
      continue;
    } else if (arg.name == "global_step") {
      inputs.push_back(Tensor::scalar<int64_t>(2));
    } else {
      inputs.push_back(Tensor::scalar(arg.name == "lr_power" ? -0.5 : 0.02 * (place + 1)));
    }
    ++place;
  }
  const Operation step = operation(def.name, inputs, attrs);
  const Tensor result =
      initializers.empty() ? Variable::from_handle(inputs[0]).read() : identity(inputs[0]);
  const Session session(graph);
  session.run({}, {}, initializers);
  for (int i = 0; i < (sparse ? 1 : 2); ++i) session.run({}, {}, {step});
  return session.run({result})[0];
}

TEST(OptimizerOps, EveryFormMatchesTensorFlow) {
  for (const Rule& rule : rules()) {
    ASSERT_NE(find_op("ResourceApply" + rule.name), nullptr) << rule.name;
    for (const char* form : {"Apply", "ResourceApply", "SparseApply", "ResourceSparseApply"}) {
      const OpDef* def = find_op(form + rule.name);
      if (def == nullptr) continue;
      EXPECT_NUMBERS(after_two_steps(*def, rule.attrs), rule.expected, 1e-6) << def->name;
    }
  }
}

TEST(OptimizerOps, ASparseUpdateLeavesSnapshotsAndRefusesBadRows) {
  const Variable variable(ones({3}));
  const Variable velocity(zeros({3}));
  const auto update = [&](const Operand& rows) {
    operation("ResourceSparseApplyMomentum",
              {variable.handle(), velocity.handle(), 1, ones({2}), rows, 0});
  };
  const Tensor before = variable.read();
  update({0, 2});
  EXPECT_FAILS(update({1, 3}), "indices[1] = 3 is not in [0, 3)");
  EXPECT_NUMBERS(variable, {0, 1, 0});
  EXPECT_NUMBERS(before, {1, 1, 1});
}

TEST(OptimizerOps, RefuseGradientsThatDoNotFit) {
  const Variable variable(ones({3}));
  const auto update = [&](const Operand& rate, const Tensor& gradient) {
    operation("ResourceApplyGradientDescent", {variable.handle(), rate, gradient});
  };
  EXPECT_FAILS(update(1, ones({2})), "the shapes of the gradient and the variables");
  EXPECT_FAILS(update(1, ones({3}, DType::float64)), "but the gradient is float64[3]");
  EXPECT_FAILS(update(ones({3}), ones({3})), "alpha");
}

}  // namespace
}  // namespace rillet::testing
