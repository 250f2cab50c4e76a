// By default, a 3x3 convolution and its gradients keep what a plain loop keeps.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "compiler/program.h"
#include "cpu/harness.h"
#include "evaluator/evaluate.h"
#include "runtime/devices.h"

namespace rillet::cpu::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr int64_t kImageSide = 13;  // The last tiles are cut.
constexpr int64_t kImageChannels = 16;
constexpr int64_t kKernels = kImageChannels * kImageChannels;
const ir::Convolution kSamePadding{{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}};

enum class Pass : uint8_t { forward, input_gradient };

Array uniform_floats(const Shape& shape, float low, float high, unsigned seed) {
  std::mt19937 engine(seed);
  Array array(DType::float32, shape);
  for (float& x : array.mutable_data<float>())
    x = std::uniform_real_distribution(low, high)(engine);
  return array;
}

class CpuWinograd : public ::testing::TestWithParam<Pass> {
 protected:
  ir::Module module(ir::Variability weights = ir::Variability::varying) const {
    ir::Builder builder;
    const ir::Value x = builder.parameter(image.type());
    const ir::Value w = builder.parameter(filter.type(), weights);
    return builder.finish({GetParam() == Pass::forward
                               ? convolution(x, w, kSamePadding)
                               : convolution_input_gradient(x, w, x.shape(), kSamePadding)});
  }
  Array actual(bool winograd = false) const {
    return run_on_cpu(module(), {image, filter}, 2, {.winograd = winograd})[0];
  }
  Array expected() const { return reference::evaluate(module(), std::vector{image, filter})[0]; }

  std::span<float> pixel(int64_t y, int64_t x) {
    return image.mutable_data<float>().subspan((y * kImageSide + x) * kImageChannels,
                                               kImageChannels);
  }

  // Each output that the change leaves alone in the reference must keep its bits.
  void expect_unaffected_outputs_stay(const std::function<void()>& change) {
    const Array plain_before = expected();
    std::vector<Array> before;
    for_each_vector_target([&] { before.push_back(actual()); });
    change();
    const Array plain_after = expected();
    auto earlier = before.begin();
    for_each_vector_target([&] {
      const Array after = actual();
      const std::span<const float> was = earlier++->data<float>();
      for (int64_t i = 0; i < after.size(); ++i) {
        const float plain = plain_after.data<float>()[i];
        const float now = after.data<float>()[i];
        if (plain == plain_before.data<float>()[i]) {
          ASSERT_EQ(now, was[i]) << "at element " << i;
        } else if (std::isfinite(plain)) {
          ASSERT_NEAR(now, plain, 1e-3 * (1 + std::abs(plain))) << "at element " << i;
        } else {
          ASSERT_THAT(now, ::testing::NanSensitiveFloatEq(plain)) << "at element " << i;
        }
      }
    });
  }

  Array image = uniform_floats({1, kImageSide, kImageSide, kImageChannels}, -1, 1, 1);
  Array filter = uniform_floats({3, 3, kImageChannels, kImageChannels}, -0.3F, 0.3F, 2);
};

INSTANTIATE_TEST_SUITE_P(Passes, CpuWinograd,
                         ::testing::Values(Pass::forward, Pass::input_gradient));

TEST_P(CpuWinograd, HasLargeTilesOnlyOnRequest) {
  const ir::Module stable = module(ir::Variability::stable);
  EXPECT_THAT(step_names(module()), Contains(HasSubstr("winograd 2x2")));
  EXPECT_THAT(step_names(stable), Not(Contains(HasSubstr("winograd 4x4"))));
  EXPECT_THAT(step_names(stable, {.winograd = true}), Contains(HasSubstr("winograd 4x4")));
}

TEST_P(CpuWinograd, AnOutputDependsOnItsOwnWindowAlone) {
  // Each place within a tile, an edge and a corner.
  for (const auto& [y, x] : {std::pair(4, 4), {4, 7}, {7, 4}, {9, 9}, {0, 5}, {12, 12}}) {
    for (const float outlier : {-1e9F, HUGE_VALF, NAN}) {
      SCOPED_TRACE(fmt::format("{} at {}, {}", outlier, y, x));
      float& element = pixel(y, x)[3];
      const float usual = element;
      expect_unaffected_outputs_stay([&] { element = outlier; });
      element = usual;
    }
  }
}

TEST_P(CpuWinograd, OverflowsOnlyWhereAPlainLoopDoes) {
  std::ranges::transform(filter.data<float>(), filter.mutable_data<float>().begin(),
                         [](float tap) { return std::abs(tap) + 0.01F; });
  expect_unaffected_outputs_stay([&] { pixel(4, 4)[0] = pixel(4, 5)[0] = 3e38F; });
}

TEST_P(CpuWinograd, AZeroTapHidesItsPixel) {
  // From one kernel, which is computed on the side, to all of them, as in a masked filter.
  for (const int64_t kernels : {int64_t{1}, int64_t{3}, kKernels}) {
    for (const int64_t tap : {0, 4, 5}) {
      SCOPED_TRACE(fmt::format("tap {} of {} kernels", tap, kernels));
      filter = uniform_floats(filter.shape(), -0.3F, 0.3F, 2);
      std::fill_n(&filter.mutable_data<float>()[tap * kKernels], kernels, 0.0F);
      expect_unaffected_outputs_stay([&] { pixel(4, 4)[0] = pixel(9, 7)[0] = 1e9F; });
      pixel(4, 4)[0] = pixel(9, 7)[0] = 1;
    }
  }
}

TEST_P(CpuWinograd, PositiveTermsGivePositiveSumsAndZerosGiveZero) {
  image = Array::zeros(DType::float32, image.shape());
  std::ranges::fill(pixel(4, 4), 1e6F);
  std::ranges::fill(pixel(9, 7), 0.3F);
  for (const float centre : {1.0F, 1e-9F}) {
    filter = uniform_floats(filter.shape(), 0.01F, 1, 2);
    for (float& tap : filter.mutable_data<float>().subspan(4 * kKernels, kKernels)) tap *= centre;
    const Array plain = expected();
    for_each_vector_target([&] {
      const Array sums = actual();
      for (int64_t i = 0; i < sums.size(); ++i) {
        ASSERT_NEAR(sums.data<float>()[i], plain.data<float>()[i], 1e-5 * plain.data<float>()[i]);
      }
    });
  }
}

TEST_P(CpuWinograd, ANarrowBlurKeepsItsFaintEdges) {
  image = Array::zeros(DType::float32, image.shape());
  pixel(4, 4)[0] = 1.1F;
  for (const float edge : {0.02F, 0.003F}) {
    filter = uniform_floats(filter.shape(), 0.9F, 1.1F, 2);
    for (int64_t i = 0; i < filter.size(); ++i) {
      const int64_t tap = i / kKernels;
      filter.mutable_data<float>()[i] *= (tap / 3 == 1 ? 1 : edge) * (tap % 3 == 1 ? 1 : edge);
    }
    const Array plain = expected();
    for_each_vector_target([&] {
      const Array sums = actual();
      for (int64_t i = 0; i < sums.size(); ++i) {
        ASSERT_NEAR(sums.data<float>()[i], plain.data<float>()[i], 1e-5 * plain.data<float>()[i]);
      }
    });
  }
}

TEST_P(CpuWinograd, AFlatRegionGivesEqualResults) {
  filter.mutable_data<float>()[5] = 0;
  for (int64_t y = 1; y < kImageSide; ++y) {
    for (int64_t x = 0; x < 10; ++x) std::ranges::copy(pixel(0, 0), pixel(y, x).begin());
  }
  pixel(5, 10)[0] = HUGE_VALF;
  for_each_vector_target([&] {
    const Array sums = actual();
    const auto at = [&](int64_t y, int64_t x) {
      return sums.view((y * kImageSide + x) * kImageChannels, {kImageChannels});
    };
    for (int64_t y = 2; y < kImageSide - 1; ++y) {
      for (int64_t x = 1; x < 9; ++x) ASSERT_TRUE(identical(at(y, x), at(2, 1))) << y << ", " << x;
    }
  });
}

TEST_P(CpuWinograd, NoticesWhenAStableFilterGainsOrLosesZeros) {
  const compiler::Program program(module(ir::Variability::stable), 2, default_device());
  pixel(4, 4)[0] = 1e9F;
  for (const float centre : {0.25F, 0.0F, 0.5F}) {
    std::ranges::fill(filter.mutable_data<float>().subspan(4 * kKernels, kKernels), centre);
    filter.restamp();
    std::vector<const Array*> parameters = {&image, &filter};
    std::vector<Array> results(1);
    program.run(parameters, results);
    const int64_t under_centre = (4 * kImageSide + 4) * kImageChannels;
    expect_close(results[0].view(under_centre, {kImageChannels}),
                 expected().view(under_centre, {kImageChannels}), 1e-5 + 1e4 * centre);
  }
}

TEST_P(CpuWinograd, LargeTilesAreCloseToTheReference) {
  image = uniform_floats({3, 27, 26, kImageChannels}, -1, 1, 1);
  filter.mutable_data<float>()[7] = 0;
  pixel(4, 4)[0] = HUGE_VALF;
  const Array plain = expected();
  for_each_vector_target([&] { expect_close(actual(true), plain, 1e-4); });
}

TEST(CpuWinogradFilterGradient, IsDirectUnlessLargeTilesAreAskedFor) {
  const Shape shape{3, 27, 26, kImageChannels};
  const std::vector<Array> operands = {uniform_floats(shape, -1, 1, 1),
                                       uniform_floats(shape, -1, 1, 2)};
  ir::Builder builder;
  const ir::Value x = builder.parameter(operands[0].type());
  const ir::Module module =
      builder.finish({convolution_filter_gradient(x, builder.parameter(x.type()), kSamePadding)});
  EXPECT_THAT(step_names(module), Not(Contains(HasSubstr("winograd"))));
  EXPECT_THAT(step_names(module, {.winograd = true}),
              Contains(HasSubstr("winograd filter gradient")));
  const Array plain = reference::evaluate(module, operands)[0];
  for_each_vector_target([&] {
    const Array alone = run_on_cpu(module, operands, 1, {.winograd = true})[0];
    expect_close(alone, plain, 1e-3);
    EXPECT_TRUE(identical(alone, run_on_cpu(module, operands, 3, {.winograd = true})[0]));
  });
}

}  // namespace
}  // namespace rillet::cpu::testing
