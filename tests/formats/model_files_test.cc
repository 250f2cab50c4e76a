// Keras's and LiteRT's files without their own libraries. tests/tensorflow compares with those.
#include <gtest/gtest.h>

#include "api/numeric_checks.h"
#include "formats/keras/config.h"
#include "formats/samples/samples.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

Tensor result_for_ones(const Model& model) { return model({{"x", ones({1, 4, 4, 1})}}).at("y"); }

TEST(ModelFiles, GiveWhatKerasDoes) {
  for (const char* name : {"model.keras", "model.h5", "model.tflite"}) {
    SCOPED_TRACE(name);
    EXPECT_NUMBERS(result_for_ones(load(sample_path(name))), {0.464478, 0.344724}, 1e-5);
    EXPECT_NUMBERS(result_for_ones(load_from_memory(sample_file(name))), {0.464478, 0.344724},
                   1e-5);
  }
  for (const bool dequantize : {false, true})
    EXPECT_NUMBERS(result_for_ones(load(sample_path("int8.tflite"), {.dequantize = dequantize})),
                   {-0.364484, -0.77967}, 0.02);
}

TEST(ModelFiles, AKerasModelSavesItsNewWeightsInItsOwnFormat) {
  const TemporaryFolder folder;
  for (const char* name : {"model.keras", "model.h5"}) {
    const Model model = load(sample_path(name));
    const Variable kernel = model.variable("conv2d/kernel");
    kernel.assign(kernel * -2);
    model.check_savable(folder.path(name));
    model.save(folder.path(name));
    EXPECT_TRUE(
        all(result_for_ones(load(folder.path(name))) == result_for_ones(model)).item<bool>());
    EXPECT_NE(result_for_ones(model).to_vector<float>(),
              result_for_ones(load(sample_path(name))).to_vector<float>());
  }
}

TEST(ModelFiles, AUsersLayerTakesThePlaceOfAnother) {
  const CustomLayer first_weight = [](const CustomLayerCall& call) {
    return std::vector{cast(num_elements(call.weights.at(0)), DType::float32)};
  };
  EXPECT_NUMBERS(
      result_for_ones(load(sample_path("model.keras"), {.custom_layers = {{"GRU", first_weight}}})),
      {6 * 6});
}

TEST(ModelFiles, KeepTheLimits) {
  EXPECT_FAILS(load(sample_path("model.tflite"), {.max_memory = 1000}), "1000");
  EXPECT_FAILS(load_from_memory(R"({"class_name": )" + std::string(500, '[')), "max_nesting");
  // Each model calls the one inside it twice.
  std::string model =
      R"({"class_name": "Identity", "name": "inner", "config": {"trainable": true})";
  for (int depth = 0; depth < 25; ++depth) {
    model = fmt::format(
        R"({{"class_name": "Functional", "name": "inner", "config": {{"input_layers": ["x", )"
        R"(0, 0], "output_layers": ["inner", 1, 0], "layers": [
        {{"class_name": "InputLayer", "name": "x", "config": {{}}}}, {}, "inbound_nodes": [[["x", 0, 0]], [["inner", 0, 0]]]}}]}})",
        model);
  }
  EXPECT_FAILS(load_from_memory(model + "}", {.initialize = false}), "calls of layers");
}

TEST(ModelFiles, DescriptionsMayHoldPythonsValues) {
  const auto config = formats::Config::parse(
      R"({"a": -Infinity, "b": "NaN \" NaN", "c": {"class_name": "__tuple__", "items": [1, null]}})",
      "it");
  EXPECT_EQ(config["a"].number(), -HUGE_VAL);
  EXPECT_EQ(config["b"].text(), "NaN \" NaN");
  EXPECT_EQ(config["c"].integers(), (Ints{1, kUnknownDim}));
  EXPECT_FAILS(config["b"].integer(), "'b' must be a number");
}

TEST(ModelFiles, ADamagedOneRunsOrIsAnError) {
  for (const char* name : {"model.tflite", "int8.tflite"}) {
    const std::string whole = sample_file(name);
    int refused = 0;
    for (size_t place = 8; place < whole.size(); place += 19) {
      std::string damaged = whole;
      damaged[place] = static_cast<char>(damaged[place] ^ (1 << place % 8));
      try {
        const StopScope deadline({.timeout = std::chrono::milliseconds(200)});
        result_for_ones(load_from_memory(damaged, {.max_memory = 1 << 26}));
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 20) << name;
  }
}

}  // namespace
}  // namespace rillet::testing
