#include "backends/harness.h"

#include <gtest/gtest.h>

#include "compiler/plan.h"
#include "evaluator/evaluate.h"
#include "runtime/devices.h"

void rillet::backends::expect_matches_reference(const ir::Module& module, double tolerance) {
  const compiler::Device& device = device_for({.backend = Backend::cuda, .winograd = false});
  const compiler::Plan plan(device.target->prepare(module), *device.target);
  const std::vector<Array> whole = random_parameters(module, 1);
  const std::vector<Array> fractions = random_parameters(module, 0.37);
  const std::vector<Array> expected = reference::evaluate(module, whole);
  const std::vector<Array> actual = plan.run(whole, *device.pool);
  const std::vector<Array> first = plan.run(fractions, *device.pool);
  const std::vector<Array> second = plan.run(fractions, *device.pool);
  for (size_t i = 0; i < expected.size(); ++i) {
    SCOPED_TRACE(fmt::format("result {}", i));
    expect_close(actual[i], expected[i], tolerance);
    EXPECT_TRUE(identical(first[i], second[i])) << "two runs differ";
  }
  if (::testing::Test::HasFailure()) ADD_FAILURE() << to_string(module);
}
