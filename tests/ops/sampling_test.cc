// The random ops that reject draws.
#include "api/tensor_checks.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

constexpr int32_t kDraws = 20000;

Tensor draw(const char* op, const Tensor& parameter) {
  return call(op, {Tensor::of({kDraws}), Tensor::of({1, 2}), parameter},
              {{"dtype", DType::float64}});
}

TEST(GammaAndPoisson, HaveTheirParameterAsMeanAndVariance) {
  for (const char* op : {"StatelessRandomGammaV2", "StatelessRandomPoisson"}) {
    for (const double parameter : {0.5, 1.0, 4.0, 50.0}) {
      const Tensor x = draw(op, Tensor::scalar(parameter));
      EXPECT_NEAR(mean(x).item<double>() / parameter, 1, 0.04) << op << parameter;
      EXPECT_NEAR(mean(square(x - parameter)).item<double>() / parameter, 1, 0.1)
          << op << parameter;
    }
    EXPECT_FAILS(draw(op, Tensor::of({1.0, 2.0})), "shape must end with the shape of");
  }
}

TEST(Gamma, HasTheGradientOfItsMeanOnAverage) {
  const Tensor alpha = Tensor::scalar(2.5);
  GradientTape tape;
  tape.watch(alpha);
  const Tensor average = mean(draw("StatelessRandomGammaV2", alpha));
  EXPECT_NEAR(tape.gradient(average, alpha).dense().item<double>(), 1, 0.02);
}

TEST(CandidateSampler, DrawsOnlyPossibleClasses) {
  const auto unigrams = [](int count) {
    return operation("FixedUnigramCandidateSampler", {Tensor::of<int64_t>({3}, {1, 1})},
                     {{"num_true", 1},
                      {"num_sampled", count},
                      {"unique", true},
                      {"range_max", 4},
                      {"num_reserved_ids", 1},
                      {"unigrams", std::vector{1.0F, 0.0F, 3.0F}}});
  };
  EXPECT_THAT(unigrams(2).output(0).to_vector<int64_t>(), ::testing::UnorderedElementsAre(1, 3));
  EXPECT_EQ(unigrams(1).output(1).item<float>(), 0.75F);
  EXPECT_FAILS(unigrams(3), "3 classes cannot be drawn from 2");
}

TEST(DistortedBoundingBox, CoversTheObject) {
  const Tensor object = Tensor::of({0.25F, 0.25F, 0.5F, 0.5F}, {1, 1, 4});
  for (int32_t seed = 0; seed < 10; ++seed) {
    const Operation crop =
        operation("StatelessSampleDistortedBoundingBox",
                  {Tensor::of({40, 60, 3}), object, Tensor::scalar(1.0F), Tensor::of({seed, 0})});
    using ::testing::Ge;
    using ::testing::Le;
    EXPECT_THAT(crop.output(2).to_vector<float>(),
                ::testing::ElementsAre(Le(0.25F), Le(0.25F), Ge(0.5F), Ge(0.5F)));
  }
}

}  // namespace
}  // namespace rillet::testing
