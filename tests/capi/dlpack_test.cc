#include <dlpack/dlpack.h>
#include <tensorflow/c/eager/dlpack.h>

#include "client.h"

namespace {

using Dlpack = Client;

TEST_F(Dlpack, ExportsMemoryThatOutlivesTheHandle) {
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor(Floats{1, 2, 3, 4, 5, 6}, {2, 3}), status);
  auto* const managed =
      static_cast<DLManagedTensor*>(tensorflow::TFE_HandleToDLPack(handle, status));
  ok();
  TFE_DeleteTensorHandle(handle);
  const DLTensor& shared = managed->dl_tensor;
  EXPECT_EQ(Dims(shared.shape, shared.shape + shared.ndim), (Dims{2, 3}));
  EXPECT_EQ(shared.dtype.code, kDLFloat);
  EXPECT_EQ(shared.dtype.bits, 32);
  EXPECT_EQ(static_cast<const float*>(shared.data)[5], 6);
  tensorflow::TFE_CallDLManagedTensorDeleter(managed);

  handle = keep(TFE_NewTensorHandle(texts({"a"}), status), TFE_DeleteTensorHandle);
  EXPECT_EQ(tensorflow::TFE_HandleToDLPack(handle, status), nullptr);
  EXPECT_EQ(code(), TF_INVALID_ARGUMENT);
}

TEST_F(Dlpack, ImportsWithoutCopyingAndDeletesOnce) {
  alignas(64) std::array<float, 4> values = {1, 2, 3, 4};
  Dims shape = {2, 2};
  Dims strides = {1, 2};
  int deletions = 0;
  DLManagedTensor managed = {
      .dl_tensor =
          {values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), strides.data(), 0},
      .manager_ctx = &deletions,
      .deleter = [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  TFE_Context* context =
      keep(TFE_NewContext(keep(TFE_NewContextOptions(), TFE_DeleteContextOptions), status),
           TFE_DeleteContext);
  EXPECT_EQ(tensorflow::TFE_HandleFromDLPack(&managed, status, context), nullptr);
  EXPECT_EQ(code(), TF_INVALID_ARGUMENT);

  std::swap(strides[0], strides[1]);
  TFE_TensorHandle* handle = tensorflow::TFE_HandleFromDLPack(&managed, status, context);
  ok();
  TF_Tensor* resolved = TFE_TensorHandleResolve(handle, status);
  EXPECT_EQ(TF_TensorData(resolved), values.data());
  TFE_DeleteTensorHandle(handle);
  EXPECT_EQ(deletions, 0);
  TF_DeleteTensor(resolved);
  EXPECT_EQ(deletions, 1);
}

}  // namespace
