#include "cpu/harness.h"

#include <gtest/gtest.h>

#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/target.h"
#include "compiler/plan.h"
#include "evaluator/evaluate.h"

namespace rillet::cpu::testing {

void for_each_vector_target(const std::function<void()>& body) {
  const InstructionSet best = instruction_set();
  for (int set = 0; set <= static_cast<int>(best); ++set) {
    SCOPED_TRACE(fmt::format("instruction set {}", set));
    instruction_set() = static_cast<InstructionSet>(set);
    body();
  }
}

std::vector<Array> run_on_cpu(const ir::Module& module, const std::vector<Array>& parameters,
                              int threads, const RuntimeOptions& options) {
  const auto target = make_target(options, threads);
  return compiler::Plan(target->prepare(module), *target)
      .run(parameters, ThreadPool::shared(threads));
}

std::vector<std::string> step_names(const ir::Module& module, const RuntimeOptions& options) {
  const auto target = make_target(options, 1);
  std::vector<std::string> names;
  for (const compiler::Step& step : target->schedule(target->prepare(module))) {
    names.push_back(step.name);
  }
  return names;
}

}  // namespace rillet::cpu::testing

void rillet::backends::expect_matches_reference(const ir::Module& module, double tolerance) {
  using namespace cpu::testing;
  const std::vector<Array> whole = random_parameters(module, 1);
  const std::vector<Array> fractions = random_parameters(module, 0.37);
  const std::vector<Array> awkward = awkward_parameters(module);
  const std::vector<Array> expected = reference::evaluate(module, whole);
  const std::vector<Array> expected_of_awkward = reference::evaluate(module, awkward);
  for_each_vector_target([&] {
    const std::vector<Array> actual = run_on_cpu(module, whole, 2);
    const std::vector<Array> of_awkward = run_on_cpu(module, awkward, 2);
    const std::vector<Array> alone = run_on_cpu(module, fractions, 1);
    const std::vector<Array> shared = run_on_cpu(module, fractions, 3);
    for (size_t i = 0; i < expected.size(); ++i) {
      SCOPED_TRACE(fmt::format("result {}", i));
      expect_close(actual[i], expected[i], tolerance);
      EXPECT_TRUE(identical(alone[i], shared[i])) << "the number of threads changes the result";
      SCOPED_TRACE("with flat stretches and infinities");
      expect_close(of_awkward[i], expected_of_awkward[i], tolerance);
    }
  });
  if (::testing::Test::HasFailure()) ADD_FAILURE() << to_string(module);
}
