// What needs Rillet's C++ API, or differs from TensorFlow.
#include <tensorflow/c/eager/c_api_experimental.h>

#include <cstdlib>

#include "client.h"
#include "rillet/math.h"
#include "rillet/saving.h"
#include "rillet/variable.h"

namespace {

namespace rl = rillet;
using Rillet = Client;

TEST_F(Rillet, LoadsASavedModel) {
  const std::string folder = testing::TempDir() + "c_api_model";
  const rl::Variable scale(3.0F);
  rl::save_model(folder,
                 {.inputs = {{"x", {rl::DType::float32, {-1, 2}}}},
                  .body = [&](const rl::NamedTensors& inputs) {
                    return rl::NamedTensors{{"y", rl::named(inputs.at("x") * scale, "scaled")}};
                  }});
  const auto load = [&](const char* tag, TF_Buffer* meta) {
    return keep(TF_LoadSessionFromSavedModel(nullptr, nullptr, folder.c_str(), &tag, 1, graph, meta,
                                             status));
  };
  EXPECT_EQ(load("train", nullptr), nullptr);
  EXPECT_EQ(code(), TF_NOT_FOUND);
  TF_Buffer* meta = buffer();
  session = load("serve", meta);
  ok();
  EXPECT_THAT(std::string(static_cast<const char*>(meta->data), meta->length),
              testing::HasSubstr("serving_default"));
  const auto first = [&](std::string_view type) {
    size_t position = 0;
    TF_Operation* oper = nullptr;
    while ((oper = TF_GraphNextOperation(graph, &position)) && TF_OperationOpType(oper) != type)
      continue;
    return TF_Output{oper, 0};
  };
  EXPECT_EQ(shape(first("Mul")), (Dims{-1, 2}));
  EXPECT_EQ(run(first("Mul"), {first("Placeholder")}, {tensor({1, 2}, {1, 2})}), (Floats{3, 6}));
  EXPECT_EQ(load("serve", nullptr), nullptr);
  EXPECT_EQ(code(), TF_INVALID_ARGUMENT);
}

// CTest also runs this with RILLET_BACKEND=cuda, on the emulator.
TEST_F(Rillet, TakesItsBackEndFromTheEnvironment) {
  const bool wants_gpu = std::getenv("RILLET_BACKEND") != nullptr;
  TFE_Context* context = keep(TFE_NewContext(nullptr, status), TFE_DeleteContext);
  const TF_DeviceList* devices = keep(TFE_ContextListDevices(context, status), TF_DeleteDeviceList);
  EXPECT_EQ(TF_DeviceListCount(devices), wants_gpu ? 2 : 1);
  TFE_Op* square = keep(TFE_NewOp(context, "Square", status), TFE_DeleteOp);
  TFE_OpAddInput(square,
                 keep(TFE_NewTensorHandle(tensor({2, 3}, {2}), status), TFE_DeleteTensorHandle),
                 status);
  TFE_TensorHandle* result = nullptr;
  int count = 1;
  TFE_Execute(square, &result, &count, status);
  ok();
  EXPECT_STREQ(TFE_TensorHandleDeviceType(keep(result, TFE_DeleteTensorHandle), status),
               wants_gpu ? "GPU" : "CPU");
  TF_Tensor* values = keep(TFE_TensorHandleResolve(result, status), TF_DeleteTensor);
  EXPECT_EQ(static_cast<float*>(TF_TensorData(values))[1], 9);
}

TEST_F(Rillet, UsesLargeWinogradTilesOnlyIfTheEnvironmentAsks) {
  if (std::getenv("RILLET_BACKEND") != nullptr) GTEST_SKIP() << "cuDNN chooses its own tiles";
  const auto first_pixel = [&] {
    start_again();
    Floats pixels(18 * 18 * 16);
    pixels[(3 * 18 + 3) * 16] = 1e6F;  // In the first 6 by 6 pixels, but not in the first window.
    Floats taps(3 * 3 * 16 * 16);
    for (size_t i = 0; i < taps.size(); ++i) taps[i] = 1 / (1.0F + static_cast<float>(i % 37));
    const Outputs inputs = {constant(tensor(pixels, {1, 18, 18, 16})),
                            constant(tensor(taps, {3, 3, 16, 16}))};
    const Floats y = run(op("Conv2D", inputs, [](auto* description) {
      TF_SetAttrIntList(description, "strides", Dims(4, 1).data(), 4);
      TF_SetAttrString(description, "padding", "VALID", 5);
    }));
    return y.empty() ? y : Floats(y.begin(), y.begin() + 16);
  };
  EXPECT_EQ(first_pixel(), Floats(16));
  setenv("RILLET_WINOGRAD", "1", 1);
  const Floats rounded = first_pixel();
  unsetenv("RILLET_WINOGRAD");
  EXPECT_NE(rounded, Floats(16));
  EXPECT_THAT(rounded, testing::Each(testing::FloatNear(0, 1)));
}

TEST_F(Rillet, LoadsPlugInsThatLinkThisLibrary) {
  EXPECT_EQ(TF_LoadLibrary("no such plug-in", status), nullptr);
  EXPECT_EQ(code(), TF_NOT_FOUND);
  EXPECT_EQ(TF_LoadLibrary(LIBRILLET_PLUGIN, status), nullptr);
  EXPECT_EQ(code(), TF_FAILED_PRECONDITION);
  TF_Library* library = keep(TF_LoadLibrary(PLUGIN, status), TF_DeleteLibraryHandle);
  ASSERT_NE(library, nullptr) << TF_Message(status);
  const TF_Buffer ops = TF_GetOpList(library);
  EXPECT_THAT(std::string(static_cast<const char*>(ops.data), ops.length),
              testing::HasSubstr("Cube"));
  EXPECT_EQ(run(op("Cube", {constant(2)})), Floats{8});
}

TEST_F(Rillet, RunsAGraphAsItIsAfterAChange) {
  const TF_Output older = constant(1);
  const TF_Output y = op("Neg", {constant(2)});
  EXPECT_EQ(run(y), Floats{-2});
  TF_UpdateEdge(graph, older, {y.oper, 0}, status);
  EXPECT_EQ(run(y), Floats{-1});
  TF_UpdateEdge(graph, constant(3), {y.oper, 0}, status);
  EXPECT_EQ(code(), TF_UNIMPLEMENTED);
}

TEST_F(Rillet, ReportsWhatItLacks) {
  EXPECT_EQ(TF_NewServer("", 0, status), nullptr);
  EXPECT_EQ(code(), TF_UNIMPLEMENTED);
  EXPECT_THAT(TF_Message(status), testing::HasSubstr("TF_NewServer"));
}

}  // namespace
