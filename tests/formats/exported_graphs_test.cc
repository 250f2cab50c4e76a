// Patterns that TensorFlow's optimisers and exporters write, reduced to a few nodes.
#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/gradients.h"
#include "rillet/model.h"

namespace rillet::testing {
namespace {

TEST(ExportedGraph, MayGateAValueOnItsWayOutOfALoop) {
  const auto number = [](const char* name, const std::string& value,
                         const std::vector<std::string>& after = {}) {
    return node(name, "Const", after, constant_attrs("DT_INT32", "int_val: " + value));
  };
  const std::string graph =
      number("start", "3") + node("enter", "Enter", {"start"}, attr("frame_name", "s: 'loop'")) +
      node("merge", "Merge", {"enter", "next"}, attr("N", "i: 2")) +
      number("limit", "20", {"^merge"}) + node("less", "Less", {"merge", "limit"}) +
      node("goes_on", "LoopCond", {"less"}) + node("switch", "Switch", {"merge", "goes_on"}) +
      node("twice", "Add", {"switch:1", "switch:1"}) + node("next", "NextIteration", {"twice"}) +
      node("gate", "NoOp", {"^switch"}) + node("gated", "Identity", {"switch", "^gate"}) +
      node("exit", "Exit", {"gated"});
  EXPECT_EQ(load_from_memory(graph).run({"exit"})[0].item<int32_t>(), 24);
}

TEST(ExportedGraph, MayStoreOnlyACopyOfTheVariableThatItReads) {
  const std::string floats = attr("dtype", "type: DT_FLOAT");
  const auto text = [](const char* name, const std::string& value) {
    return node(name, "Const", {}, constant_attrs("DT_STRING", "string_val: '" + value + "'"));
  };
  const std::string graph =
      node("kernel", "VarHandleOp", {}, floats + attr("shape", "shape {}")) +
      node("Variable", "VarHandleOp", {}, floats + attr("shape", "shape {}")) +
      node("Variable/Initializer/ReadVariableOp", "ReadVariableOp", {"kernel"}, floats) +
      node("result", "ReadVariableOp", {"kernel"}, floats) + text("prefix", "") + text("key", "w") +
      node("stored", "Restore", {"prefix", "key"}, attr("dt", "type: DT_FLOAT")) +
      node("restore", "AssignVariableOp", {"Variable", "stored"}, floats);
  const TemporaryFolder folder;
  folder.write("saved_model.pb", to_binary("SavedModel", "meta_graphs { graph_def {" + graph + R"(}
      meta_info_def { tags: 'serve' }
      saver_def { filename_tensor_name: 'prefix:0' restore_op_name: 'restore' }
      object_graph_def { nodes { variable { name: 'kernel' trainable: true } } } })"));
  const std::string keys =
      to_binary("TrackableObjectGraph", "nodes { attributes { checkpoint_key: 'w' } }");
  write_checkpoint(
      folder, "variables/variables",
      {{"w", Tensor::scalar(2.5F)}, {"_CHECKPOINTABLE_OBJECT_GRAPH", Tensor::scalar(keys)}});

  const Model model = load(folder.path("saved_model.pb"));
  EXPECT_EQ(model.run({"result"})[0].item<float>(), 2.5F);
  ASSERT_EQ(model.trainable_variables().size(), 1U);
  EXPECT_EQ(model.trainable_variables()[0].name(), "kernel");
}

TEST(ExportedGraph, MayLeaveOutTheCustomGradientsThatAreNone) {
  const Model model = load_from_memory(R"(
      graph_def {
        node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
        node { name: 'other' op: 'Const' attr { key: 'dtype' value { type: DT_FLOAT } }
               attr { key: 'value' value { tensor { dtype: DT_FLOAT } } } }
        node { name: 'y' op: 'forward' input: ['x', 'other'] }
        library {
          function {
            signature { name: 'forward' input_arg { name: 'a' type: DT_FLOAT }
                        input_arg { name: 'b' type: DT_FLOAT }
                        output_arg { name: 'r' type: DT_FLOAT } }
            node_def { name: 'marker' op: 'IdentityN' input: ['a', 'a', 'b']
                       attr { key: 'T' value { list { type: [DT_FLOAT, DT_FLOAT, DT_FLOAT] } } }
                       attr { key: '_gradient_op_type' value { s: 'Custom' } } }
            ret { key: 'r' value: 'marker:output:0' } }
          function {
            signature { name: 'backward' input_arg { name: 'up' type: DT_FLOAT }
                        input_arg { name: 'a' type: DT_FLOAT }
                        input_arg { name: 'b' type: DT_FLOAT }
                        output_arg { name: 'r' type: DT_FLOAT } }
            node_def { name: 'negated' op: 'Neg' input: 'up' }
            ret { key: 'r' value: 'negated:y:0' } }
          registered_gradients { gradient_func: 'backward' registered_op_type: 'Custom' } } }
      object_graph_def { concrete_functions { key: 'backward' value { output_signature {
        list_value { values { none_value {} } values {} values { none_value {} } } } } } })");
  const auto slope = grad([&](const Tensor& x) { return model.run({"y"}, {{"x", x}})[0]; });
  EXPECT_EQ(slope(3.0F).item<float>(), -1);
}

}  // namespace
}  // namespace rillet::testing
