#include "compiler/hoisted_values.h"

#include <gtest/gtest.h>

#include "graph/resources.h"

namespace rillet::compiler {
namespace {

TEST(HoistedValues, AreFreedWhenTheirVariableIsAssigned) {
  const Array zero = Array::scalar(0.0F);
  std::array<VariableState, 2> variables = {VariableState("a", zero.type()),
                                            VariableState("b", zero.type())};
  const auto values = std::make_shared<HoistedValues>(2);
  for (int i = 0; i < 2; ++i) {
    variables[i].assign(zero);
    values->add_source(i, i);
  }
  std::vector<size_t> computed;
  std::array<std::weak_ptr<const std::vector<Array>>, 2> held;
  const auto run = [&] {
    const Array a = variables[0].read();
    const Array b = variables[1].read();
    values->current(std::array{&a, &b}, [&](size_t part, bool /*is_first*/) {
      computed.push_back(part);
      auto results = std::make_shared<const std::vector<Array>>();
      held[part] = results;
      return results;
    });
  };
  run();
  run();
  variables[1].assign(zero);
  EXPECT_FALSE(held[0].expired());
  EXPECT_TRUE(held[1].expired());
  run();
  EXPECT_EQ(computed, (std::vector<size_t>{0, 1, 1}));
  EXPECT_FALSE(held[1].expired());
}

}  // namespace
}  // namespace rillet::compiler
