#include <thread>

#include "client.h"

namespace {

using Tensors = Client;
using Sessions = Client;

TEST_F(Tensors, ReleaseTheCallersMemoryOnceAndLast) {
  alignas(64) float memory[17] = {1, 2};
  int releases = 0;
  const auto count = [](void*, size_t, void* counter) { ++*static_cast<int*>(counter); };
  const int64_t size = 2;
  TF_Tensor* shared = TF_NewTensor(TF_FLOAT, &size, 1, memory, 8, count, &releases);
  EXPECT_EQ(TF_TensorData(shared), memory);
  TFE_TensorHandle* handle = TFE_NewTensorHandle(shared, status);
  TF_DeleteTensor(shared);
  EXPECT_EQ(releases, 0);
  TFE_DeleteTensorHandle(handle);
  EXPECT_EQ(releases, 1);

  EXPECT_EQ(floats(keep(TF_NewTensor(TF_FLOAT, &size, 1, memory + 1, 8, count, &releases),
                        TF_DeleteTensor)),
            (Floats{2, 0}));
  EXPECT_EQ(releases, 2);
  EXPECT_EQ(TF_NewTensor(TF_FLOAT, &size, 1, memory, 4, count, &releases), nullptr);
}

TEST_F(Tensors, LayOutStringsAsTensorFlowDoes) {
  TF_TString string;
  TF_StringInit(&string);
  TF_StringCopy(&string, "abc", 3);
  EXPECT_EQ(std::string(reinterpret_cast<char*>(&string), 5), std::string("\14abc") + '\0');
  const std::string more(30, 'x');
  TF_TString_AppendN(&string, more.data(), more.size());
  EXPECT_EQ(string.u.large.size, 33U << 2 | 1);
  EXPECT_EQ(TF_StringGetDataPointer(&string), "abc" + more);
  TF_StringDealloc(&string);
  EXPECT_EQ(sizeof string, 24U);
}

TEST_F(Sessions, ReportTensorFlowsCodes) {
  const TF_Output x = source("Placeholder", "x", {2});
  const TF_Output y = op("Neg", {x});
  EXPECT_EQ(run(y, {x}, {tensor({1, 2, 3}, {3})}), (Floats{-1, -2, -3}));
  run(y);
  EXPECT_EQ(code(), TF_INVALID_ARGUMENT);
  run(y, {x}, {tensor<int>({1, 2}, {2}, TF_INT32)});
  EXPECT_EQ(code(), TF_INVALID_ARGUMENT);
  run(op("Neg", {source("VariableV2", "v")}));
  EXPECT_EQ(code(), TF_FAILED_PRECONDITION);
  run(op("ReadFile", {constant(texts({"no such file"}))}));
  EXPECT_EQ(code(), TF_NOT_FOUND);
  TF_CloseSession(session, status);
  run(y, {x}, {tensor({1, 2}, {2})});
  EXPECT_EQ(code(), TF_CANCELLED);
}

class WaitingSessions : public Client {
 protected:
  /// Dequeues from a queue that stays empty.
  void wait_for_ever(const TF_Buffer* run_options = nullptr) {
    const TF_DataType dtype = TF_FLOAT;
    const Describe of_floats = [&](auto* description) {
      TF_SetAttrTypeList(description, "component_types", &dtype, 1);
    };
    const TF_Output element = op("QueueDequeueV2", {op("FIFOQueueV2", {}, of_floats)}, of_floats);
    TF_Tensor* result = nullptr;
    TF_SessionRun(session, run_options, nullptr, nullptr, 0, &element, &result, 1, nullptr, 0,
                  nullptr, status);
  }
};

TEST_F(WaitingSessions, EndAtTheTimeoutOfTheRunOrTheSession) {
  wait_for_ever(keep(TF_NewBufferFromString("\x10\x14", 2), TF_DeleteBuffer));  // 20 ms
  EXPECT_EQ(code(), TF_DEADLINE_EXCEEDED);
  EXPECT_EQ(run(constant(3)), Floats{3});
  TF_SetConfig(options, "\x58\x14", 2, status);
  start_again();
  wait_for_ever();
  EXPECT_EQ(code(), TF_DEADLINE_EXCEEDED);
}

TEST_F(WaitingSessions, EndWhenAnotherThreadClosesThem) {
  const std::jthread closer([&, own = keep(TF_NewStatus(), TF_DeleteStatus)] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    TF_CloseSession(session, own);
  });
  wait_for_ever();
  EXPECT_EQ(code(), TF_CANCELLED);
}

TEST_F(Sessions, OutliveTheirGraphAndServeManyThreads) {
  TF_SetConfig(options, "\x10\x01", 2, status);
  graph = TF_NewGraph();
  session = keep(TF_NewSession(graph, options, status));
  const TF_Output x = source("Placeholder", "x");
  const TF_Output y = op("Square", {x});
  EXPECT_EQ(run(y, {x}, {tensor({3})}), Floats{9});
  TF_DeleteGraph(graph);
  std::vector<std::jthread> threads;
  for (const float number : {1.0F, 2.0F, 3.0F, 4.0F}) {
    threads.emplace_back([&, number, input = tensor({number})] {
      const std::shared_ptr<TF_Status> own(TF_NewStatus(), TF_DeleteStatus);
      for (int turn = 0; turn < 200; ++turn) {
        TF_Tensor* result = nullptr;
        TF_SessionRun(session, nullptr, &x, &input, 1, &y, &result, 1, nullptr, 0, nullptr,
                      own.get());
        EXPECT_EQ(floats(result), Floats{number * number});
        TF_DeleteTensor(result);
      }
    });
  }
}

TEST_F(Sessions, RunAnEffectOnceInAPartialRun) {
  const TF_Output counter = source("VariableV2", "counter");
  run(op("Assign", {counter, constant(0.0F)}));
  const Outputs feeds = {source("Placeholder", "a"), source("Placeholder", "b")};
  const TF_Output first = op("Neg", {op("AssignAdd", {counter, feeds[0]})});
  const Outputs fetches = {first, op("Mul", {first, feeds[1]})};
  const char* handle = nullptr;
  TF_SessionPRunSetup(session, feeds.data(), 2, fetches.data(), 2, nullptr, 0, &handle, status);
  const auto step = [&](int feed, float value, int fetch) {
    TF_Tensor* input = tensor({value});
    TF_Tensor* result = nullptr;
    TF_SessionPRun(session, handle, &feeds[feed], &input, 1, &fetches[fetch], &result, 1, nullptr,
                   0, status);
    return floats(keep(result, TF_DeleteTensor));
  };
  EXPECT_EQ(step(0, 2, 0), Floats{-2});
  step(0, 2, 1);
  EXPECT_EQ(code(), TF_INVALID_ARGUMENT);
  EXPECT_EQ(step(1, 10, 1), Floats{-20});
  TF_DeletePRunHandle(handle);
  EXPECT_EQ(run(counter), Floats{2});
}

TEST_F(Sessions, SaveACheckpoint) {
  const std::string prefix = testing::TempDir() + "c_api_checkpoint";
  const TF_Output value = constant(tensor({4, 5}, {2}));
  const TF_Output shard = constant(texts({prefix + "_parts/0"}, {1}));
  run_target(op("SaveV2",
                {constant(texts({prefix + "_parts/0"})), constant(texts({"w"}, {1})),
                 constant(texts({""}, {1}))},
                [&](auto* d) { TF_AddInputList(d, &value, 1); }));
  run_target(op("MergeV2Checkpoints", {shard, constant(texts({prefix}))}));
  ok();
  TF_CheckpointReader* reader = TF_NewCheckpointReader(prefix.c_str(), status);
  ASSERT_NE(keep(reader, TF_DeleteCheckpointReader), nullptr);
  EXPECT_STREQ(TF_CheckpointReaderGetVariable(reader, 0), "w");
  EXPECT_EQ(floats(keep(TF_CheckpointReaderGetTensor(reader, "w", status), TF_DeleteTensor)),
            (Floats{4, 5}));
}

class Eager : public Client {
 protected:
  TFE_Op* call(const char* name) { return keep(TFE_NewOp(context, name, status), TFE_DeleteOp); }
  TFE_TensorHandle* handle(TF_Tensor* value) {
    return keep(TFE_NewTensorHandle(value, status), TFE_DeleteTensorHandle);
  }

  TF_Tensor* execute(TFE_Op* op, const std::vector<TF_Tensor*>& inputs) {
    for (TF_Tensor* input : inputs) TFE_OpAddInput(op, handle(input), status);
    TFE_TensorHandle* result = nullptr;
    int count = 1;
    TFE_Execute(op, &result, &count, status);
    if (code() != TF_OK) return nullptr;
    return keep(TFE_TensorHandleResolve(keep(result, TFE_DeleteTensorHandle), status),
                TF_DeleteTensor);
  }

  TFE_Context* context =
      keep(TFE_NewContext(keep(TFE_NewContextOptions(), TFE_DeleteContextOptions), status),
           TFE_DeleteContext);
};

TEST_F(Eager, RunsOpsAndFunctions) {
  EXPECT_EQ(floats(execute(call("Add"), {tensor({1, 2}, {2}), tensor({10})})), (Floats{11, 12}));
  execute(call("Add"), {tensor({1, 2}, {2}), tensor({1, 2, 3}, {3})});
  EXPECT_EQ(code(), TF_INVALID_ARGUMENT);
  EXPECT_EQ(call("square"), nullptr);
  EXPECT_EQ(code(), TF_NOT_FOUND);

  const TF_Output x = source("Placeholder", "x");
  const TF_Output y = op("Mul", {x, x});
  TFE_ContextAddFunction(context,
                         keep(TF_GraphToFunction(graph, "square", 0, -1, nullptr, 1, &x, 1, &y,
                                                 nullptr, nullptr, nullptr, status),
                              TF_DeleteFunction),
                         status);
  EXPECT_EQ(floats(execute(call("square"), {tensor({3})})), Floats{9});
}

TEST_F(Eager, KeepsTheNamedVariablesOfEachContextApart) {
  const auto on_variable = [&](const char* name) {
    TFE_Op* find = call("VarHandleOp");
    TFE_OpSetAttrType(find, "dtype", TF_FLOAT);
    TFE_OpSetAttrShape(find, "shape", nullptr, 0, status);
    TFE_OpSetAttrString(find, "shared_name", "v", 1);
    TFE_TensorHandle* variable = nullptr;
    int count = 1;
    TFE_Execute(find, &variable, &count, status);
    TFE_Op* op = call(name);
    TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
    TFE_OpAddInput(op, keep(variable, TFE_DeleteTensorHandle), status);
    return op;
  };
  const auto assign = [&](float value) {
    TFE_Op* op = on_variable("AssignVariableOp");
    TFE_OpAddInput(op, handle(tensor({value})), status);
    int count = 0;
    TFE_Execute(op, nullptr, &count, status);
    ok();
  };
  assign(1);
  TFE_Context* const first = std::exchange(
      context, keep(TFE_NewContext(keep(TFE_NewContextOptions(), TFE_DeleteContextOptions), status),
                    TFE_DeleteContext));
  assign(2);
  EXPECT_EQ(floats(execute(on_variable("ReadVariableOp"), {})), Floats{2});
  context = first;
  EXPECT_EQ(floats(execute(on_variable("ReadVariableOp"), {})), Floats{1});
}

TEST_F(Eager, GivesResultsThatMayBeOverwritten) {
  for (int turn = 0; turn < 2; ++turn) {
    TF_Tensor* size = execute(call("Size"), {tensor({1, 2}, {2})});
    EXPECT_EQ(std::exchange(*static_cast<int32_t*>(TF_TensorData(size)), -1), 2);
  }
}

TEST_F(Eager, FormatsStringsAndKnowsAttributeTypes) {
  TFE_Op* format = call("StringFormat");
  TFE_TensorHandle* value = handle(tensor({1.5, 2}, {2}));
  TFE_OpAddInputList(format, &value, 1, status);
  const std::string pattern = "more than fits in a small string: %s";
  TFE_OpSetAttrString(format, "template", pattern.data(), pattern.size());
  EXPECT_STREQ(
      TF_StringGetDataPointer(static_cast<TF_TString*>(TF_TensorData(execute(format, {})))),
      "more than fits in a small string: [1.5 2]");

  unsigned char is_list = 0;
  EXPECT_EQ(TFE_OpGetAttrType(call("Conv2D"), "strides", &is_list, status), TF_ATTR_INT);
  EXPECT_EQ(is_list, 1);
  EXPECT_EQ(TFE_OpGetAttrType(call("Conv2D"), "use_cudnn_on_gpu", &is_list, status), TF_ATTR_BOOL);
}

}  // namespace
