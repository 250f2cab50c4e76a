// Sharing tensors with other libraries through DLPack. As in TensorFlow, these are C++ functions.
#ifndef TENSORFLOW_C_EAGER_DLPACK_H_
#define TENSORFLOW_C_EAGER_DLPACK_H_

#include "tensorflow/c/eager/c_api.h"

#pragma GCC visibility push(default)
namespace tensorflow {

/// The name of a Python capsule that holds a DLManagedTensor.
const char* const kDlTensorCapsuleName = "dltensor";

/// A DLManagedTensor that shares the handle's memory, and may outlive the handle.
void* TFE_HandleToDLPack(TFE_TensorHandle* handle, TF_Status* status);
/// Takes over a DLManagedTensor, unless it fails. The tensor must be on the CPU, and in row-major
/// order without gaps.
TFE_TensorHandle* TFE_HandleFromDLPack(void* managed, TF_Status* status, TFE_Context* context);
void TFE_CallDLManagedTensorDeleter(void* managed);

}  // namespace tensorflow
#pragma GCC visibility pop

#endif  // TENSORFLOW_C_EAGER_DLPACK_H_
