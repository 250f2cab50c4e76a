#include "rillet/model.h"

#include <thread>

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/gradients.h"

namespace rillet::testing {
namespace {

using ::testing::ElementsAre;

class SavedModel : public ::testing::Test {
 protected:
  static std::vector<float> y_of(const Model& loaded) {
    return loaded({{"x", Tensor::of({1.0F, 10.0F}, {1, 2})}}).at("y").to_vector<float>();
  }

  TemporaryFolder folder;
  std::string path = write_saved_model(folder);
  Model model = load(path);
};

TEST_F(SavedModel, IsCalledBySignature) {
  EXPECT_THAT(y_of(model), ElementsAre(2, 30));
  EXPECT_THAT(y_of(load(path + "/saved_model.pb", {.tags = {"serve"}})), ElementsAre(2, 30));
  EXPECT_EQ(model.signatures().size(), 2U);
  EXPECT_EQ(model.signature().inputs.at("x").spec.shape, (Shape{kUnknownDim, 2}));
  EXPECT_EQ(model.run({"read_note"})[0].item<std::string>(), "hello");
}

TEST_F(SavedModel, KeepsStateAcrossCallsAndThreads) {
  const auto add = [&](int step) { return model.call("add", {{"step", Tensor::scalar(step)}}); };
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) thread = std::jthread(add, 1);
  }
  EXPECT_EQ(add(5).at("count").item<int32_t>(), 19);
}

TEST_F(SavedModel, HasOneVariableForAWeightThatIsStoredTwice) {
  ASSERT_EQ(model.variables().size(), 2U);
  ASSERT_EQ(model.trainable_variables().size(), 1U);
  EXPECT_EQ(model.trainable_variables()[0].name(), "w");
  EXPECT_TRUE(model.session().variable("Variable").is_same(model.session().variable("w_1")));
  model.variable("w").assign(Tensor::of({5.0F, 6.0F}));
  EXPECT_THAT(y_of(model), ElementsAre(5, 60));
}

TEST_F(SavedModel, IsDifferentiable) {
  const Tensor x = Tensor::of({1.0F, 10.0F}, {1, 2});
  GradientTape tape;
  tape.watch(x);
  const Tensor y = model({{"x", x}}).at("y");
  EXPECT_THAT(tape.gradient(y, x).dense().to_vector<float>(), ElementsAre(2, 3));
  EXPECT_THAT(tape.gradient(y, model.variable("w")).dense().to_vector<float>(), ElementsAre(1, 10));
}

TEST_F(SavedModel, ListsTheValidNames) {
  EXPECT_FAILS(model.signature("predict"), "add, serving_default");
  EXPECT_FAILS(model({{"image", counting({1})}}), "no input 'image'; the valid names are: x");
  EXPECT_FAILS(model.variable("v"), "w, count");
  EXPECT_FAILS(load(path, {.tags = {"train"}}), "the valid sets are: {serve}");
  EXPECT_FAILS(load(folder.path("")), "has no saved_model.pb");
}

TEST_F(SavedModel, RefusesWrongInputs) {
  EXPECT_FAILS(model({{"x", counting({1, 2})}}), "'x' must be float32[?,2], but it is int32[1,2]");
  EXPECT_FAILS(model({{"x", Tensor::of({1.0F})}}), "but it is float32[1]");
  EXPECT_FAILS(model({}), "input_x");
}

TEST_F(SavedModel, RefusesDamagedFilesButOutlivesItsOwn) {
  folder.write("model/variables/variables.data-00000-of-00001", "short");
  EXPECT_FAILS(load(path), "variables.data-00000-of-00001 is truncated");
  folder.write("model/saved_model.pb", folder.read("model/saved_model.pb").substr(0, 300));
  EXPECT_FAILS(load(path), "saved_model.pb is truncated");
  EXPECT_THAT(y_of(model), ElementsAre(2, 30));
}

TEST_F(SavedModel, LoadsFromMemoryWithItsAssets) {
  const Model embedded = [&] {
    std::map<std::string, std::string> files;
    for (const std::string name : {"saved_model.pb", "assets/note.txt", "variables/variables.index",
                                   "variables/variables.data-00000-of-00001"}) {
      files["embedded/" + name] = folder.read("model/" + name);
    }
    return load_from_memory(MemoryFiles(files.begin(), files.end()), "embedded");
  }();
  EXPECT_THAT(y_of(embedded), ElementsAre(2, 30));
  EXPECT_EQ(embedded.run({"read_note"})[0].item<std::string>(), "hello");
}

TEST_F(SavedModel, IsSummarisedWithoutItsWeights) {
  const Model empty = load(path, {.initialize = false});
  EXPECT_THROW(empty.variable("w").read(), Error);
  const ModelSummary summary = empty.summary();
  EXPECT_EQ(summary.parameters, 3);
  EXPECT_EQ(summary.ops.at("Mul"), 1);
  EXPECT_TRUE(summary.missing_ops.empty());
}

/// A TensorFlow 1 MetaGraph whose variable "v" is saved under the key "stored". Its saver passes
/// the value through `op`.
std::string meta_graph(const std::string& op) {
  const std::string one = "tensor_shape { dim { size: 1 } } ";
  return "graph_def {" +
         node("v", "VariableV2", {},
              attr("dtype", "type: DT_INT32") + attr("shape", "shape { dim { size: 2 } }")) +
         node("file", "Const", {}, constant_attrs("DT_STRING", "")) +
         node("keys", "Const", {}, constant_attrs("DT_STRING", one + "string_val: 'stored'")) +
         node("slices", "Const", {}, constant_attrs("DT_STRING", one)) +
         node("read", "RestoreV2", {"file", "keys", "slices"},
              attr("dtypes", "list { type: DT_INT32 }")) +
         node("value", op, {"read"}) + node("assign", "Assign", {"v", "value"}) +
         node("restore_all", "NoOp", {"^assign"}) + R"(}
      saver_def { filename_tensor_name: 'file:0' restore_op_name: 'restore_all' }
      collection_def { key: 'trainable_variables' value { bytes_list { value: '\n\3v:0' } } })";
}

TEST(MetaGraph, IsRestoredAsItsSaverSays) {
  const TemporaryFolder folder;
  write_checkpoint(folder, "c", {{"stored", Tensor::of({1, 2})}});
  const LoadOptions options = {.checkpoint = folder.path("c")};
  const Model model =
      load(folder.write("m.meta", to_binary("MetaGraphDef", meta_graph("Identity"))), options);
  EXPECT_TENSOR(model.variables().at(0).read(), "int32[2] [1 2]");
  EXPECT_TRUE(model.trainable_variables().empty());  // It is listed, but holds integers.
  EXPECT_TENSOR(load(folder.write("neg.meta", meta_graph("Neg")), options).run({"v"})[0],
                "int32[2] [-1 -2]");

  const Model odd = load(folder.write("odd.meta", meta_graph("Odd")), options);
  EXPECT_FAILS(odd.run({"v"}), "lacks: Odd");

  write_checkpoint(folder, "c", {{"stored", Tensor::of({1, 2, 3})}});
  EXPECT_FAILS(load(folder.path("m.meta"), options),
               "'v' is int32[2], but the checkpoint holds int32[3]");
}

TEST(GraphDefModel, IsRestoredByNameAndSummarised) {
  const TemporaryFolder folder;
  write_checkpoint(folder, "c", {{"v", Tensor::scalar(4.0F)}});
  const std::string floats = attr("dtype", "type: DT_FLOAT");
  const Model model =
      load(folder.write("g.pbtxt", node("v", "VariableV2", {}, floats + attr("shape", "shape {}")) +
                                       node("x", "Placeholder", {}, floats) +
                                       node("odd", "Odd", {"x"}) + node("y", "Mul", {"odd", "v"})),
           {.checkpoint = folder.path("c")});
  EXPECT_EQ(model.variable("v").read().item<float>(), 4);
  const ModelSummary summary = model.summary();
  EXPECT_THAT(summary.likely_signature.inputs, ElementsAre(::testing::Key("x:0")));
  EXPECT_THAT(summary.likely_signature.outputs, ElementsAre(::testing::Key("y:0")));
  EXPECT_THAT(summary.missing_ops, ElementsAre("Odd"));
}

}  // namespace
}  // namespace rillet::testing
