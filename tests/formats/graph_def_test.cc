#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/gradients.h"
#include "rillet/model.h"

namespace rillet::testing {
namespace {

Tensor stored_constant(const std::string& dtype, int size, const std::string& values) {
  const std::string shape = "tensor_shape { dim { size: " + std::to_string(size) + " } } ";
  return load_from_memory(node("c", "Const", {}, constant_attrs(dtype, shape + values)))
      .run({"c"})[0];
}

std::string float_input(const std::string& name) {
  return node(name, "Placeholder", {}, attr("dtype", "type: DT_FLOAT"));
}

TEST(GraphDef, RepeatsAConstantsLastValue) {
  EXPECT_TENSOR(stored_constant("DT_INT32", 4, "int_val: [1, 2]"), "int32[4] [1 2 2 2]");
  EXPECT_TENSOR(stored_constant("DT_INT64", 2, ""), "int64[2] [0 0]");
  EXPECT_EQ(stored_constant("DT_STRING", 2, "string_val: 'a'").to_vector<std::string>()[1], "a");
}

TEST(GraphDef, ReadsEachKindOfValue) {
  EXPECT_EQ(stored_constant("DT_INT8", 1, "int_val: -3").item<int8_t>(), -3);
  EXPECT_EQ(stored_constant("DT_QUINT8", 1, "int_val: 200").item<uint8_t>(), 200);
  EXPECT_EQ(stored_constant("DT_UINT64", 1, "uint64_val: 18446744073709551615").item<uint64_t>(),
            UINT64_MAX);
  EXPECT_EQ(stored_constant("DT_HALF", 1, "half_val: 15872").item<Float16>(), 1.5F);
  EXPECT_EQ(stored_constant("DT_COMPLEX64", 1, "scomplex_val: [1, 2]").item<std::complex<float>>(),
            std::complex<float>(1, 2));
  EXPECT_TENSOR(stored_constant("DT_INT16", 2, R"(tensor_content: '\1\0\2\0')"), "int16[2] [1 2]");
  EXPECT_EQ(stored_constant("DT_BOOL", 1, R"(tensor_content: '\7')").item<bool>(), true);
  EXPECT_EQ(
      stored_constant("DT_STRING", 2, R"(tensor_content: '\1\2abc')").to_vector<std::string>()[1],
      "bc");
  EXPECT_FAILS(stored_constant("DT_INT16", 3, R"(tensor_content: '\1\0')"), "takes 6 bytes");
  EXPECT_FAILS(stored_constant("DT_VARIANT", 1, "variant_val { type_name: 'Odd' }"),
               "lacks: Const<DT_VARIANT>");
}

TEST(GraphDef, TakesNodesInAnyOrderAsTextOrBinary) {
  const std::string text =
      node("y", "Neg", {"z:0", "^x"}) + node("z", "Square", {"x"}) + float_input("x");
  const std::string annotated = "# A comment.\r\n" + text + "debug_info { files: 'a.py' }";
  for (const std::string& contents : {annotated, to_binary("GraphDef", text)}) {
    EXPECT_EQ(load_from_memory(contents).run({"y"}, {{"x", Tensor::scalar(3.0F)}})[0].item<float>(),
              -9);
  }
}

TEST(GraphDef, LoadsADeepChainWithoutRecursion) {
  constexpr int kDepth = 50'000;
  std::string text;
  for (int i = 0; i < kDepth; ++i) text += node(std::to_string(i), "Neg", {std::to_string(i + 1)});
  const Model model = load_from_memory(text + float_input(std::to_string(kDepth)));
  EXPECT_EQ(model.graph().tensor("0").dtype(), DType::float32);
}

TEST(GraphDef, RefusesBrokenGraphs) {
  EXPECT_FAILS(load_from_memory(node("a", "Neg", {"b"})), "there is no node 'b'");
  EXPECT_FAILS(load_from_memory(node("a", "Neg", {"b"}) + node("b", "Neg", {"a"})), "cycle");
  EXPECT_FAILS(load_from_memory(float_input("a") + float_input("a")), "two nodes are named 'a'");
  EXPECT_FAILS(load_from_memory(float_input("a") + node("b", "Neg", {"a:1x"})), "'a:1x' is not");
  EXPECT_FAILS(load_from_memory("node {\n name: }"), "line 2");
  EXPECT_FAILS(load_from_memory(""), "no GraphDef or MetaGraph");
  const std::string binary = to_binary("GraphDef", float_input("a"));
  for (size_t size = 1; size < binary.size(); ++size) {
    EXPECT_FAILS(load_from_memory(binary.substr(0, size)), "is truncated");
  }
}

TEST(GraphDef, NeedsOnlyTheOpsOfARun) {
  const Model model = load_from_memory(float_input("x") + node("a", "Odd", {"x"}) +
                                       node("b", "Rare", {"a:2"}) + node("y", "Neg", {"b"}));
  EXPECT_FAILS(model.run({"y"}, {{"x", Tensor::scalar(1.0F)}}), "Odd, Rare");
  EXPECT_EQ(model.run({"y"}, {{"b", Tensor::scalar(1.0F)}})[0].item<float>(), -1);
}

TEST(GraphDef, TakesAnOldPlaceholdersEmptyShapeAsUnknown) {
  const std::string x =
      node("x", "Placeholder", {}, attr("dtype", "type: DT_FLOAT") + attr("shape", "shape {}"));
  EXPECT_EQ(load_from_memory(x + "versions { producer: 21 }").graph().tensor("x").rank(), -1);
  EXPECT_EQ(load_from_memory(x + "versions { producer: 22 }").graph().tensor("x").rank(), 0);
}

TEST(GraphDef, CallsAFunctionThatIsUsedAsAnOp) {
  const Model model = load_from_memory(float_input("x") + node("y", "both", {"x"}) + R"(
      library { function {
        signature { name: 'both' input_arg { name: 'a' type: DT_FLOAT }
                    output_arg { name: 'same' type: DT_FLOAT } output_arg { name: 'other' type: DT_FLOAT } }
        node_def { name: 'n' op: 'Neg' input: 'a' }
        ret { key: 'same' value: 'a' } ret { key: 'other' value: 'n:y:0' } } })");
  EXPECT_EQ(model.run({"y:1"}, {{"x", Tensor::scalar(2.0F)}})[0].item<float>(), -2);
}

TEST(GraphDef, HonoursACustomGradientThatCapturesATensor) {
  // The result is x, and its stored gradient multiplies by the square of x.
  const Model model =
      load_from_memory("graph_def {" + float_input("x") + node("y", "forward", {"x"}) + R"(
      library {
        function {
          signature { name: 'forward' input_arg { name: 'a' type: DT_FLOAT }
                      output_arg { name: 'r' type: DT_FLOAT } }
          node_def { name: 'square' op: 'Square' input: 'a' }
          node_def { name: 'mark' op: 'IdentityN' input: ['a', 'a']
                     attr { key: 'T' value { list { type: [DT_FLOAT, DT_FLOAT] } } }
                     attr { key: '_gradient_op_type' value { s: 'Custom' } } }
          ret { key: 'r' value: 'mark:output:0' } }
        function {
          signature { name: 'backward' input_arg { name: 'up' type: DT_FLOAT }
                      input_arg { name: 'unused' type: DT_FLOAT }
                      input_arg { name: 'captured' type: DT_FLOAT }
                      output_arg { name: 'r' type: DT_FLOAT } }
          node_def { name: 'product' op: 'Mul' input: ['up', 'captured'] }
          ret { key: 'r' value: 'product:z:0' } }
        registered_gradients { gradient_func: 'backward' registered_op_type: 'Custom' } } }
      object_graph_def {
        nodes { captured_tensor { name: 'square:0' concrete_function: 'forward' } }
        concrete_functions { key: 'backward' value { bound_inputs: 0 } } })");
  const auto slope = grad([&](const Tensor& x) { return model.run({"y"}, {{"x", x}})[0]; });
  EXPECT_EQ(slope(3.0F).item<float>(), 9);
}

}  // namespace
}  // namespace rillet::testing
