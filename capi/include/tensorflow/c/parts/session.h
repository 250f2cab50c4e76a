// Running graphs.
#ifndef TENSORFLOW_C_PARTS_SESSION_H_
#define TENSORFLOW_C_PARTS_SESSION_H_

#include "tensorflow/c/parts/graph.h"

TF_CAPI_BEGIN

/// Null stands for the defaults wherever options are taken.
typedef struct TF_SessionOptions TF_SessionOptions;

TF_SessionOptions* TF_NewSessionOptions(void);
void TF_DeleteSessionOptions(TF_SessionOptions* options);
/// Takes a ConfigProto, of which only `intra_op_parallelism_threads` has an effect.
void TF_SetConfig(TF_SessionOptions* options, const void* message, size_t length,
                  TF_Status* status);
/// A session can be made only for the empty target, which is this process.
void TF_SetTarget(TF_SessionOptions* options, const char* target);

/// Holds the values of a graph's variables and tables. It sees operations that are added later, and
/// many threads may run it at once.
typedef struct TF_Session TF_Session;

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status);
/// Loads the MetaGraph with these tags into `graph`, which must be empty, and restores its state.
/// `run_options` and `meta_graph_def` may be null.
TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* run_options, const char* folder,
                                         const char* const* tags, int num_tags, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status);
/// Runs on other threads, and later ones, fail with TF_CANCELLED.
void TF_CloseSession(TF_Session* session, TF_Status* status);
void TF_DeleteSession(TF_Session* session, TF_Status* status);
/// There is no need to call this.
void TF_ExtendSession(TF_Session* session, TF_Status* status);

/// Computes `outputs` and runs `targets`. The caller keeps the input tensors, and deletes the
/// output ones, which are null after a failure. Of `run_options` only `timeout_in_ms` has an
/// effect, and `run_metadata` stays empty.
void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int num_inputs, const TF_Output* outputs,
                   TF_Tensor** output_values, int num_outputs, const TF_Operation* const* targets,
                   int num_targets, TF_Buffer* run_metadata, TF_Status* status);

/// Declares one run whose inputs will be fed, and outputs fetched, over several calls.
void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs, int num_inputs,
                         const TF_Output* outputs, int num_outputs,
                         const TF_Operation* const* targets, int num_targets, const char** handle,
                         TF_Status* status);
/// Each input and output may appear in one call. The declared targets run in the last one.
void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
                    TF_Tensor* const* input_values, int num_inputs, const TF_Output* outputs,
                    TF_Tensor** output_values, int num_outputs, const TF_Operation* const* targets,
                    int num_targets, TF_Status* status);
void TF_DeletePRunHandle(const char* handle);

/// The list has one device, the CPU.
typedef struct TF_DeviceList TF_DeviceList;

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status);
void TF_DeleteDeviceList(TF_DeviceList* list);
int TF_DeviceListCount(const TF_DeviceList* list);
const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status);
const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status);
int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status);
uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status);

/// The older kind of session, which has a graph of its own and takes names such as "x:0".
typedef struct TF_DeprecatedSession TF_DeprecatedSession;

TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options, TF_Status* status);
void TF_CloseDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
void TF_DeleteDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* session, TF_Status* status);
/// Adds the nodes of a GraphDef, which may read those that are there.
void TF_ExtendGraph(TF_DeprecatedSession* session, const void* message, size_t length,
                    TF_Status* status);
void TF_Run(TF_DeprecatedSession* session, const TF_Buffer* run_options, const char** inputs,
            TF_Tensor** input_values, int num_inputs, const char** outputs,
            TF_Tensor** output_values, int num_outputs, const char** targets, int num_targets,
            TF_Buffer* run_metadata, TF_Status* status);
void TF_PRunSetup(TF_DeprecatedSession* session, const char** inputs, int num_inputs,
                  const char** outputs, int num_outputs, const char** targets, int num_targets,
                  const char** handle, TF_Status* status);
void TF_PRun(TF_DeprecatedSession* session, const char* handle, const char** inputs,
             TF_Tensor** input_values, int num_inputs, const char** outputs,
             TF_Tensor** output_values, int num_outputs, const char** targets, int num_targets,
             TF_Status* status);

TF_CAPI_END

#endif
