// Models that once crashed or hung the library, or made it allocate without bound.
#include "api/tensor_checks.h"
#include "formats/images/images.h"
#include "formats/test_files.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

using namespace std::string_literals;

std::string dims(const std::vector<int64_t>& sizes) {
  std::string text;
  for (const int64_t size : sizes) text += fmt::format("dim {{ size: {} }} ", size);
  return text;
}

std::string floats(const std::string& name, const std::vector<int64_t>& sizes = {}) {
  return node(name, "Const", {},
              constant_attrs("DT_FLOAT", "tensor_shape {" + dims(sizes) + "} float_val: 1"));
}

std::string integer(const std::string& name, int value) {
  return node(name, "Const", {}, constant_attrs("DT_INT32", fmt::format("int_val: {}", value)));
}

/// A vector of two equal numbers.
std::string pair(const std::string& name, int value) {
  return node(name, "Const", {},
              constant_attrs("DT_INT32",
                             fmt::format("tensor_shape {{ {} }} int_val: {}", dims({2}), value)));
}

Model load_text(const std::string& graph) {
  return load_from_memory(graph, {.max_memory = 16 << 20});
}
Tensor y_of(const std::string& graph) { return load_text(graph).run({"y"})[0]; }

TEST(HostileModels, EmptyTensorsCannotHaveEnormousAxes) {
  EXPECT_FAILS(zeros({0, int64_t{1} << 40, int64_t{1} << 40}), "too large");
  EXPECT_FAILS(y_of(floats("y", {1 << 30, 0})), "max_memory");
  EXPECT_EQ(y_of(floats("y", {0, 1000})).shape(), (Shape{0, 1000}));
}

TEST(HostileModels, WorkIsRefusedBeforeItStarts) {
  const std::string many = integer("many", 10'000'000) + pair("sides", 100'000'000);
  const std::string image = floats("image", {1, 1, 1, 1});
  for (const std::string& last :
       {floats("one") + node("all", "Fill", {"sides", "one"}) + node("y", "L2Loss", {"all"}),
        image + node("y", "ResizeBilinear", {"image", "sides"}),

        integer("any", -1) + node("y", "TensorListReserve", {"any", "many"},
                                  attr("element_dtype", "type: DT_FLOAT"))}) {
    EXPECT_FAILS(y_of(many + last), "max_memory");
  }
  EXPECT_FAILS(y_of(many + node("y", "TensorArrayV3", {"many"}, attr("dtype", "type: DT_FLOAT"))),
               "max_memory");
}

TEST(HostileModels, PartsAreNoLongerThanTheirWhole) {
  const Graph graph;
  const GraphScope scope(graph);
  const Tensor sizes = stack({constant(100), placeholder(DType::int32, {})});
  const Operation split =
      operation("SplitV", {Tensor::of({1, 2, 3}), sizes, constant(0)}, {{"num_split", 2}});
  EXPECT_EQ(split.output(0).shape(), Shape{100});
}

TEST(HostileModels, WorkOnConstantsChecksItsOwnIndices) {
  const auto join = function([] {
    return call("UnsortedSegmentJoin", {Tensor::of({"a"s, "b"s}), Tensor::of({0, 7}), constant(2)});
  });
  EXPECT_FAILS(join(), "segment_ids must be in [0, 2), got 7");
}

TEST(HostileModels, ShapeRulesGiveOnlyPossibleShapes) {
  const Graph graph;
  const GraphScope scope(graph);
  EXPECT_FAILS(placeholder(DType::float32, {INT64_MAX}), "no tensor can have the shape");
  EXPECT_FAILS(call("Diag", {placeholder(DType::float32, Shape::unknown(200))}), "max_rank");
}

TEST(HostileModels, AWindowFitsInt32) {
  const Attrs attrs = {{"ksize", Ints{1, 1, 1, 1}},
                       {"strides", Ints{1, 1, int64_t{1} << 62, 1}},
                       {"padding", "SAME"}};
  EXPECT_FAILS(call("MaxPool", {ones({1, 2, 2, 4})}, attrs), "strides must fit int32");
}

TEST(HostileModels, ADTypeWithoutASizeIsRefused) {
  const std::string bitcast = node("y", "Bitcast", {"x"}, attr("type", "type: DT_FLOAT"));
  EXPECT_FAILS(y_of(node("x", "NotAnOp") + bitcast), "NotAnOp");
  EXPECT_FAILS(call("DecodeRaw", {"ab"}, {{"out_type", DType::invalid}}), "whole number");
}

std::string function_calling(const std::string& name, const std::vector<std::string>& callees) {
  std::string text = "function { signature { name: '" + name + "' }";
  for (size_t i = 0; i < callees.size(); ++i)
    text += node(std::to_string(i), callees[i], {}, "", "node_def");
  return text + "}";
}

TEST(HostileModels, CallsNeitherRecurseNorMultiplyWithoutBound) {
  const auto run = [](const std::string& functions) {
    load_text(node("y", "f0") + "library {" + functions + "}").run({}, {}, {"y"});
  };
  EXPECT_FAILS(run(function_calling("f0", {"f1"}) + function_calling("f1", {"f0"})), "max_nesting");
  std::string doubling = function_calling("f60", {});
  for (int i = 0; i < 60; ++i)
    doubling += function_calling(fmt::format("f{}", i), std::vector(2, fmt::format("f{}", i + 1)));
  EXPECT_FAILS(run(doubling), "max_memory");
}

TEST(HostileModels, DeeplyNestedListsAreFreed) {
  const auto nest = function([](const Tensor& depth) {
    const auto turn = [](const std::vector<Tensor>& now) {
      return std::vector{now[0] - 1, call("OptionalFromValue", {now[1]})};
    };
    return while_loop([](const std::vector<Tensor>& now) { return now[0] > 0; }, turn,
                      {depth, call("OptionalNone", {})})[1];
  });
  EXPECT_FAILS(call("ZerosLike", {nest(constant(100'000))}), "max_nesting");
}

TEST(HostileModels, AVariableMayHaveAnyName) {
  for (const std::string name : {"budget", "files"}) {
    const std::string type = attr("dtype", "type: DT_FLOAT") + attr("shape", "shape {}");
    EXPECT_EQ(y_of(node(name, "VariableV2", {}, type) + floats("one") +
                   node("y", "Assign", {name, "one"}))
                  .item<float>(),
              1);
  }
}

TEST(HostileModels, ATapeOrATraceDoesNotLetAModelReadMore) {
  const TemporaryFolder folder;
  const Tensor path = Tensor::scalar(folder.write("private.txt", "private"));
  const Model model = load_text(node("x", "Placeholder", {}, attr("dtype", "type: DT_STRING")) +
                                node("y", "ReadFile", {"x"}));
  const auto read = [&](const Tensor& x) { return model.run({"y"}, {{"x", x}})[0]; };
  EXPECT_FAILS(function(read)(path), "may not read");
  const GradientTape tape;
  EXPECT_FAILS(read(path), "may not read");
}

TEST(HostileModels, AMalformedNodeHasNoGradient) {
  const Model model = load_text(floats("x") + node("y", "Mul", {"x"}) + node("z", "Neg", {"y"}) +
                                node("w", "AddV2", {"x", "z"}));
  EXPECT_FAILS(gradients({model.graph().tensor("w")}, {model.graph().tensor("x")}), "signature");
}

TEST(HostileModels, ZetaIsQuickFarLeftOfZero) {
  // Over all integers, the sum of 1 / (k + 1/2)^2 is pi^2.
  const Tensor q = Tensor::scalar(-1e12 - 0.5);
  EXPECT_NEAR(zeta(Tensor::scalar(2.0), q).item<double>(), 9.8696044011, 1e-9);
  EXPECT_NEAR(polygamma(Tensor::scalar(1.0), q).item<double>(), 9.8696044011, 1e-9);
  const auto cubes = [](double from) {
    return zeta(Tensor::scalar(3.0), Tensor::scalar(from)).item<double>();
  };
  EXPECT_NEAR(cubes(-100.25), cubes(-99.25) + std::pow(-100.25, -3), 1e-9);
}

TEST(HostileFiles, AGifIsRefusedByItsHeader) {
  const std::string gif = "GIF89a\1\0\1\0\x80\0\0rgbRGB,\0\0\0\0\xff\x7f\xff\x7f\0\2\2D\1\0;"s;
  EXPECT_FAILS(formats::decode_gif(gif, 3, formats::Frames::all, formats::Reading::tensorflow),
               "max_image_values");
}

TEST(HostileFiles, ACheckpointMustHoldTheShapeThatItClaims) {
  const std::string meta =
      "meta { tensor { name: 'w' type: DT_FLOAT shape {" + dims({int64_t{1} << 40}) + "} } }";
  const std::string table = sorted_table({{"", to_binary("SavedTensorSlices", meta)}});
  EXPECT_FAILS(Checkpoint({{"c", table}}, "c").read("w"), "hold 0 of");
}

TEST(HostileFiles, NumPyStringsHaveALength) {
  const std::string header = "{'descr':'|S0','fortran_order':False,'shape':(999999999999,)}";
  EXPECT_FAILS(
      load_npy_from_memory("\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header),
      "S0");
}

}  // namespace
}  // namespace rillet::testing
