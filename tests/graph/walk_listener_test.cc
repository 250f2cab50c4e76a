#include "api/tensor_checks.h"
#include "graph/handles.h"
#include "rillet/math.h"
#include "runtime/gradient_walk.h"

namespace rillet::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;

TEST(WalkListener, HearsLateSourcesFirstAndHoldsUpTheRest) {
  const Graph graph;
  const GraphScope scope(graph);
  const Tensor early = placeholder(DType::float32, {});
  const Tensor late = placeholder(DType::float32, {});
  const Tensor target = tanh(early) * late;

  std::vector<size_t> heard;
  std::vector<Operation> marks;
  const WalkListener listener([&](size_t source, const Gradient& gradient) {
    heard.push_back(source);
    return marks.emplace_back(operation("Identity", {gradient}));
  });
  const Tensor slope = gradients({target}, {early, late})[0];
  ASSERT_THAT(heard, ElementsAre(1, 0));
  EXPECT_THAT(slope.impl().output.node->control_inputs, Contains(marks[0].impl().node));
}

}  // namespace
}  // namespace rillet::testing
