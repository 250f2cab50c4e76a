#include <gmock/gmock.h>

#include "rillet/error.h"
#include "rillet/gradients.h"

namespace rillet {
namespace {

using ::testing::ElementsAre;

TEST(Quantization, FakeQuantNudgesItsRangeAndPassesGradientsWithinIt) {
  // Two bits over [-0.75, 2.25] give the levels -1, 0, 1 and 2.
  const Tensor x = Tensor::of({-3.0F, -0.9F, 0.6F, 2.1F, 5.0F});
  const Tensor high = Tensor::scalar(2.25F);
  GradientTape tape;
  tape.watch(x);
  tape.watch(high);
  const Tensor y = call("FakeQuantWithMinMaxVars", {x, -0.75, high}, {{"num_bits", 2}});
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(-1, -1, 1, 2, 2));
  EXPECT_THAT(tape.gradient(y, x).dense().to_vector<float>(), ElementsAre(0, 1, 1, 0, 0));
  EXPECT_EQ(tape.gradient(y, high).dense().item<float>(), 2);
}

TEST(Quantization, RoundTripsThroughIntegers) {
  const Tensor x = Tensor::of({-200.0F, -0.4F, 99.6F});
  for (const char* mode : {"MIN_COMBINED", "MIN_FIRST", "SCALED"}) {
    const Operation stored =
        operation("QuantizeV2", {x, -128.0, 127.0}, {{"T", DType::int8}, {"mode", mode}});
    EXPECT_THAT(stored.output(0).to_vector<int8_t>(), ElementsAre(-128, 0, 100)) << mode;
    EXPECT_THAT(call("Dequantize", stored.outputs(), {{"mode", mode}}).to_vector<float>(),
                ElementsAre(-128, 0, 100))
        << mode;
  }
  EXPECT_THROW(call("QuantizeV2", {x, 1.0, 0.0}, {{"T", DType::int8}}), Error);
}

TEST(Histograms, CountAndRefuseNegativeValues) {
  const Tensor no_weights = Tensor::of(std::vector<int32_t>());
  EXPECT_THAT(call("Bincount", {{1, 1, 0, 7}, 3, no_weights}).to_vector<int32_t>(),
              ElementsAre(1, 2, 0));
  EXPECT_THROW(call("Bincount", {{-1}, 3, no_weights}), Error);
  const Tensor counts =
      call("HistogramFixedWidth", {Tensor::of({-1.0, 0.5, 0.6, 9.0}), Tensor::of({0.0, 1.0}), 2});
  EXPECT_THAT(counts.to_vector<int32_t>(), ElementsAre(1, 3));
}

}  // namespace
}  // namespace rillet
