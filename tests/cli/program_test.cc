// Runs the `rillet` program as a user would.
#include <sys/wait.h>

#include <cstdlib>

#include "api/tensor_checks.h"
#include "formats/input_files.h"
#include "formats/test_files.h"
#include "rillet/image_io.h"
#include "rillet/numpy.h"

namespace rillet::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;

class Program : public ::testing::Test {
 protected:
  Program() {
    write_saved_model(folder);
    save_npz(folder.path("in.npz"),
             {{"x", Tensor::of({1.0F, 10.0F}, {1, 2})}, {"step", Tensor::scalar(2)}});
    const std::string floats = attr("dtype", "type: DT_FLOAT");
    const std::string image =
        "shape { dim { size: -1 } dim { size: 1 } dim { size: 2 } dim { size: 1 } }";
    folder.write("g.pbtxt", node("x", "Placeholder", {}, floats) + node("square", "Square", {"x"}) +
                                node("fourth", "Square", {"square"}) + node("a", "Odd", {"x"}) +
                                node("b", "Rare", {"a"}) +
                                node("image", "Placeholder", {}, floats + attr("shape", image)) +
                                node("text", "Placeholder", {}, attr("dtype", "type: DT_STRING")) +
                                "versions { producer: 27 }");
  }

  /// The exit status, and all that was printed.
  std::pair<int, std::string> rillet(const std::string& arguments,
                                     const std::string& environment = "") const {
    const std::string command = "cd '" + folder.path("") + "' && " + environment +
                                " '" RILLET_PROGRAM "' " + arguments + " >printed 2>&1";
    const int status = std::system(command.c_str());
    return {WEXITSTATUS(status), folder.read("printed")};
  }

  NamedTensors results_of(const std::string& arguments) const {
    EXPECT_THAT(rillet("run " + arguments + " --output out.npz"), Pair(0, ""));
    return load_npz(folder.path("out.npz"));
  }

  TemporaryFolder folder;
};

TEST_F(Program, SaysWhyThereIsNoGpu) {
  const std::string environment = "RILLET_CUDA_MODULE=missing.so";
  EXPECT_THAT(rillet("run model --inputs in.npz --backend cuda", environment),
              Pair(1, AllOf(HasSubstr("no GPU can be used"), HasSubstr("missing.so"))));
  EXPECT_THAT(rillet("devices", environment),
              Pair(0, AllOf(HasSubstr("cpu:0"), Not(HasSubstr("gpu")))));
}

TEST_F(Program, FreezesAModel) {
  EXPECT_THAT(rillet("freeze model --fetch y --output frozen.pbtxt"),
              Pair(0, HasSubstr("input x:0 float32[?,2]\noutput y:0")));
  EXPECT_TENSOR(results_of("frozen.pbtxt --input x=[[1,10]] --fetch y").at("y"),
                "float32[1,2] [ 2. 30.]");
  EXPECT_THAT(rillet("freeze model --signature add --output frozen.pb"),
              Pair(1, HasSubstr("changes a variable")));
}

TEST_F(Program, GivesAllOutputsOfTheDefaultSignature) {
  const NamedTensors results = results_of("model --inputs in.npz");
  EXPECT_THAT(results.at("y").to_vector<float>(), ElementsAre(2, 30));
  EXPECT_EQ(results.at("note").item<std::string>(), "hello");
  EXPECT_THAT(rillet("run model --inputs in.npz --backend reference --threads 1"),
              Pair(0, HasSubstr("y: float32[1,2]")));
}

TEST_F(Program, RunsSignaturesAndNodesBefore) {
  EXPECT_EQ(results_of("model --inputs in.npz --signature add --before add --before increase")
                .at("count")
                .item<int32_t>(),
            16);
}

TEST_F(Program, DifferentiatesByFeedsVariablesAndInnerTensors) {
  const NamedTensors model = results_of("model --inputs in.npz --wrt x --wrt w_1");
  EXPECT_THAT(model.at("grad/x").to_vector<float>(), ElementsAre(2, 3));
  EXPECT_THAT(model.at("grad/w_1").to_vector<float>(), ElementsAre(1, 10));

  const NamedTensors graph =
      results_of("g.pbtxt --input x=3 --fetch fourth:0 --wrt square --wrt x:0");
  EXPECT_EQ(graph.at("fourth:0").item<float>(), 81);
  EXPECT_EQ(graph.at("grad/square").item<float>(), 18);
  EXPECT_EQ(graph.at("grad/x:0").item<float>(), 108);
}

TEST_F(Program, RefusesAGradientWhereNothingConnects) {
  folder.write("g.pbtxt", folder.read("g.pbtxt") + node("held", "StopGradient", {"x"}) +
                              node("zero", "Sub", {"x", "x"}));
  const auto run = [&](const std::string& flags) {
    return rillet("run g.pbtxt --input x=3 " + flags);
  };
  EXPECT_THAT(run("--fetch square --wrt x --wrt fourth"),
              Pair(1, HasSubstr("no gradient with respect to 'fourth'")));
  EXPECT_THAT(run("--fetch held --wrt x"), Pair(1, HasSubstr("StopGradient")));
  EXPECT_THAT(run("--input text=a --fetch text --wrt x"),
              Pair(1, HasSubstr("none of the results")));
  EXPECT_EQ(results_of("g.pbtxt --input x=3 --fetch zero --wrt x").at("grad/x").item<float>(), 0);
}

TEST_F(Program, TakesLiteralsAndFiles) {
  save_npy(folder.path("x.npy"), Tensor::of({1.0F, 1.0F}, {1, 2}));
  EXPECT_THAT(results_of("model --input x=x.npy").at("y").to_vector<float>(), ElementsAre(2, 3));
  EXPECT_THAT(results_of("model --input x=[2,0.5]").at("y").to_vector<float>(),
              ElementsAre(4, 1.5));
  const auto text = [&](const std::string& source) {
    return results_of("g.pbtxt --fetch text --input text=" + source).at("text").item<std::string>();
  };
  EXPECT_EQ(text("model/assets/note.txt"), "hello");
  EXPECT_EQ(text("'Two words.'"), "Two words.");
  EXPECT_THAT(rillet("run g.pbtxt --fetch text --input text=lost.wav"),
              Pair(1, HasSubstr("no file lost.wav")));
  EXPECT_THAT(rillet("run g.pbtxt --fetch text --input 'text=model/my notes.txt'"),
              Pair(1, HasSubstr("no file model/my notes.txt")));
  EXPECT_THAT(rillet("run model --signature add --input step=3000000000"),
              Pair(1, HasSubstr("does not fit int32")));
}

TEST_F(Program, RefusesALiteralThatWouldOverflow) {
  const auto feed = [&](const std::string& dtype, const std::string& value) {
    folder.write("p.pbtxt", node("x", "Placeholder", {}, attr("dtype", "type: " + dtype)));
    return rillet("run p.pbtxt --fetch x --input x=" + value);
  };
  const std::string large = "9223372036854775808";
  EXPECT_THAT(feed("DT_UINT64", large), Pair(0, HasSubstr(large)));
  EXPECT_THAT(feed("DT_UINT64", "-1"), Pair(1, HasSubstr("-1 is no uint64")));
  EXPECT_THAT(feed("DT_INT64", large), Pair(1, HasSubstr("does not fit int64")));
  EXPECT_THAT(feed("DT_HALF", "70000"), Pair(1, HasSubstr("does not fit float16")));
}

TEST_F(Program, ConvertsNumpysDefaultDtypesWithANote) {
  save_npy(folder.path("doubles"), Tensor::of({1.0, 0.5}, {1, 2}));
  EXPECT_THAT(rillet("run model --input x=doubles --output out.npz"),
              Pair(0, "rillet: converting the input 'x' from float64 to float32\n"));
  EXPECT_THAT(load_npz(folder.path("out.npz")).at("y").to_vector<float>(), ElementsAre(2, 1.5));

  const auto add = [&](const Tensor& step) {
    save_npz(folder.path("step.npz"), {{"arr_0", step}});
    return rillet("run model --signature add --input step=step.npz");
  };
  EXPECT_THAT(add(Tensor::scalar(int64_t{5})),
              Pair(0, AllOf(HasSubstr("from int64 to int32"), HasSubstr("15"))));
  EXPECT_THAT(add(Tensor::scalar(int64_t{3000000000})),
              Pair(1, HasSubstr("3000000000 does not fit")));
  EXPECT_THAT(add(Tensor::scalar(2.5)), Pair(1, HasSubstr("2.5 does not fit")));

  save_npz(folder.path("in.npz"), {{"x", Tensor::of({1.0, 1e300}, {1, 2})}});
  EXPECT_THAT(rillet("run model --inputs in.npz"), Pair(1, HasSubstr("does not fit")));
  save_npz(folder.path("in.npz"), {{"x", Tensor::of<uint8_t>({0, 255}, {1, 2})}});
  EXPECT_THAT(rillet("run model --inputs in.npz"), Pair(1, HasSubstr("must be float32")));
}

TEST_F(Program, ReadsAndWritesImages) {
  save_png(folder.path("in.png"), Tensor::of<uint8_t>({0, 0, 255, 255}, {1, 4, 1}));
  const std::string command =
      "run g.pbtxt --input image=in.png --fetch image --pixel-range=-1,1 --output ";
  EXPECT_THAT(rillet(command + "out.npy"), Pair(0, HasSubstr("resizing")));
  EXPECT_THAT(load_npy(folder.path("out.npy")).to_vector<float>(), ElementsAre(-1, 1));
  rillet(command + "out.png");
  EXPECT_THAT(decode_image(folder.read("out.png")).to_vector<uint8_t>(), ElementsAre(0, 255));
}

TEST_F(Program, GivesAPictureItsInputsDtypeAndChannels) {
  const auto feed = [&](const std::string& file, const std::string& dtype, int channels = 1) {
    const std::string shape =
        "shape { dim { size: 1 } dim { size: 2 } dim { size: " + std::to_string(channels) + " } }";
    folder.write("p.pbtxt", node("x", "Placeholder", {},
                                 attr("dtype", "type: " + dtype) + attr("shape", shape)));
    return rillet("run p.pbtxt --fetch x --input x=" + file + " --output x.npy");
  };
  const auto fed = [&] { return load_npy(folder.path("x.npy")); };
  save_png(folder.path("scan.png"), Tensor::of<uint16_t>({21, 40'001}, {1, 2, 1}));
  EXPECT_THAT(feed("scan.png", "DT_UINT16"), Pair(0, ""));
  EXPECT_THAT(fed().to_vector<uint16_t>(), ElementsAre(21, 40'001));
  feed("scan.png", "DT_INT32", 2);
  EXPECT_THAT(fed().to_vector<int32_t>(), ElementsAre(21, 65'535, 40'001, 65'535));
  feed("scan.png", "DT_DOUBLE");
  EXPECT_THAT(fed().to_vector<double>(), ElementsAre(::testing::DoubleEq(21 / 65535.0),
                                                     ::testing::DoubleEq(40'001 / 65535.0)));
  EXPECT_THAT(feed("scan.png", "DT_UINT8"), Pair(0, HasSubstr("16-bit")));
  EXPECT_THAT(fed().to_vector<uint8_t>(), ElementsAre(0, 156));
  EXPECT_THAT(feed("scan.png", "DT_INT16"), Pair(1, HasSubstr("40001, which does not fit int16")));

  folder.write("red.bmp",
               bmp_file({.width = 2, .bits = 8, .table = {"\0\0\xff\0", 4}}, {"\0\0\0\0", 4}));
  feed("red.bmp", "DT_UINT8", 3);
  EXPECT_THAT(fed().to_vector<uint8_t>(), ElementsAre(255, 0, 0, 255, 0, 0));
  feed("red.bmp", "DT_UINT8");
  EXPECT_THAT(fed().to_vector<uint8_t>(), ElementsAre(76, 76));
}

TEST_F(Program, KeepsLargeIntegersInAPicture) {
  folder.write("p.pbtxt", node("x", "Placeholder", {}, attr("dtype", "type: DT_INT32")));
  const auto save = [&](const std::string& value) {
    return rillet("run p.pbtxt --fetch x --output x.png --input x=" + value);
  };
  save("[[3,700]]");
  EXPECT_THAT(load_image(folder.path("x.png")).to_vector<uint16_t>(), ElementsAre(3, 700));
  save("[[3,255]]");
  EXPECT_THAT(load_image(folder.path("x.png")).to_vector<uint8_t>(), ElementsAre(3, 255));
  EXPECT_THAT(save("[[-1,2]]"), Pair(1, HasSubstr("from -1 to 2")));
  EXPECT_THAT(rillet("run g.pbtxt --fetch x --output x.png --input x=[[0.5,200]]"),
              Pair(0, HasSubstr("clipping 1 values")));
}

TEST_F(Program, ReadsArraysForAStringInput) {
  save_npz(folder.path("words.npz"), {{"text", Tensor::of<std::string>({"a", "bc"})}});
  folder.write("words", folder.read("words.npz"));
  for (const std::string file : {"words.npz", "words"}) {
    EXPECT_THAT(
        results_of("g.pbtxt --fetch text --input text=" + file).at("text").to_vector<std::string>(),
        ElementsAre("a", "bc"));
  }
  EXPECT_EQ(results_of("g.pbtxt --fetch text --input text=model").at("text").item<std::string>(),
            "model");
}

TEST_F(Program, IgnoresObjectsThatAreNoInput) {
  folder.write("in.npz", npz_with_objects("x", Tensor::of({1.0F, 10.0F}, {1, 2}), "notes"));
  EXPECT_THAT(rillet("run model --inputs in.npz"),
              Pair(0, AllOf(HasSubstr("ignoring 'notes'"), HasSubstr("30."))));
  EXPECT_THAT(results_of("model --input x=in.npz").at("y").to_vector<float>(), ElementsAre(2, 30));
  folder.write("in.npz", npz_with_objects("step", Tensor::scalar(1), "x"));
  EXPECT_THAT(rillet("run model --inputs in.npz"), Pair(1, HasSubstr("Python objects")));
  EXPECT_THAT(results_of("model --inputs in.npz --input x=[1,1]").at("y").to_vector<float>(),
              ElementsAre(2, 3));
}

TEST_F(Program, ReadsPipes) {
  save_npy(folder.path("x.npy"), Tensor::of({1.0F, 10.0F}, {1, 2}));
  save_png(folder.path("in.png"), Tensor::of<uint8_t>({0, 255}, {1, 2, 1}));
  const auto piping = [&](const std::string& file, const std::string& arguments) {
    return rillet(arguments, "cat " + file + " |");
  };
  EXPECT_THAT(piping("in.npz", "run model --inputs /dev/stdin"), Pair(0, HasSubstr("30.")));
  for (const char* file : {"in.npz", "x.npy"})
    EXPECT_THAT(piping(file, "run model --input x=/dev/stdin"), Pair(0, HasSubstr("30.")));
  EXPECT_THAT(piping("in.png", "run g.pbtxt --fetch image --input image=/dev/stdin"),
              Pair(0, HasSubstr("[1.]")));
  EXPECT_THAT(piping("model/assets/note.txt", "run g.pbtxt --fetch text --input text=/dev/stdin"),
              Pair(0, HasSubstr("hello")));
  EXPECT_THAT(piping("g.pbtxt", "run /dev/stdin --input x=3 --fetch fourth"),
              Pair(0, HasSubstr("81.")));
  EXPECT_THAT(piping("g.pbtxt", "inspect /dev/stdin"), Pair(0, HasSubstr("fourth:0")));
}

TEST_F(Program, SaysWhatAFileIs) {
  folder.write("rows.csv", "a,b\n1,2\n");
  for (const char* arguments :
       {"run rows.csv", "run model --inputs rows.csv", "run model --input x=rows.csv",
        "run g.pbtxt --fetch image --input image=rows.csv"})
    EXPECT_THAT(rillet(arguments), Pair(1, HasSubstr("but a CSV file"))) << arguments;
}

TEST_F(Program, ExitsWith1ForAWrongModelOrInput) {
  EXPECT_THAT(rillet("run model --inputs in.npz --fetch z"), Pair(1, HasSubstr("note, y")));
  EXPECT_THAT(rillet("run model --input z=1"), Pair(1, HasSubstr("inputs are: x")));
  EXPECT_THAT(rillet("run model --signature z"), Pair(1, HasSubstr("add, serving_default")));
  EXPECT_THAT(rillet("run g.pbtxt --fetch z"), Pair(1, HasSubstr("fourth")));
  EXPECT_THAT(rillet("run model --input x=[1,2,3]"), Pair(1, HasSubstr("must be float32[?,2]")));
  folder.write("in.npz", folder.read("in.npz").substr(0, 100));
  EXPECT_THAT(rillet("run model --inputs in.npz"), Pair(1, HasSubstr("in.npz is truncated")));
}

TEST_F(Program, ExitsWith2ForWrongUsage) {
  for (const char* arguments :
       {"", "run", "run model --fast", "run model --backend tpu", "run model --input x",
        "graph model --output g.jpg", "graph model --input x=1", "bench model --top 3",
        "run g.pbtxt", "run model --inputs in.npz --output two.npy",
        "run model --inputs in.npz --output two.PNG", "run model --inputs in.npz --output y.csv"}) {
    EXPECT_EQ(rillet(arguments).first, 2) << arguments;
  }
}

TEST_F(Program, HasAnExampleInEachHelp) {
  for (const std::string command : {"", "run", "train", "bench", "inspect", "graph", "freeze"})
    EXPECT_THAT(rillet(command + " --help"), Pair(0, HasSubstr("Example:\n  rillet " + command)));
}

TEST_F(Program, ExitsWith3AndListsAllMissingOps) {
  EXPECT_THAT(rillet("run g.pbtxt --input x=1 --fetch b"), Pair(3, HasSubstr("Odd, Rare")));
}

TEST_F(Program, TakesOpsFromAPlugin) {
  folder.write("cube.pbtxt", folder.read("g.pbtxt") + node("y", "Cube", {"x"}));
  const std::string arguments = "cube.pbtxt --input x=2 --fetch y --wrt x";
  const NamedTensors results = results_of(arguments + " --plugin '" CUBE_PLUGIN "'");
  EXPECT_EQ(results.at("y").item<float>(), 8);
  EXPECT_EQ(results.at("grad/x").item<float>(), 12);
  EXPECT_THAT(rillet("run " + arguments), Pair(3, HasSubstr("Cube")));
  EXPECT_THAT(rillet("run " + arguments + " --plugin ./none.so"), Pair(1, HasSubstr("none.so")));
}

TEST_F(Program, ReportsTimesAsJson) {
  EXPECT_THAT(
      rillet("bench model --inputs in.npz --seconds 0 --json"),
      Pair(0, ::testing::MatchesRegex(R"(\{"load_ms": [0-9.]+, "first_ms": [0-9.]+, )"
                                      R"("median_ms": [0-9.]+, "peak_rss_mb": [1-9][0-9.]*\}.)")));
}

TEST_F(Program, ProfilesAndTraces) {
  EXPECT_THAT(
      rillet("bench g.pbtxt --input x=[1,2] --fetch fourth --seconds 0 --profile --trace t.json"),
      Pair(0, AllOf(HasSubstr("median run"), HasSubstr("GFLOP/s"), HasSubstr("{square, fourth}"))));
  EXPECT_THAT(folder.read("t.json"),
              AllOf(HasSubstr(R"("cat":"compile")"), HasSubstr("fourth (Square)")));
}

TEST_F(Program, DrawsGraphsAndPlans) {
  EXPECT_THAT(rillet("graph g.pbtxt --fetch square"),
              Pair(0, AllOf(HasSubstr("digraph"), HasSubstr("square"), Not(HasSubstr("fourth")))));
  EXPECT_THAT(rillet("graph model --plan --output plan.svg"), Pair(0, ""));
  EXPECT_THAT(folder.read("plan.svg"), AllOf(HasSubstr("<svg"), HasSubstr("multiply")));
  EXPECT_THAT(rillet("graph model --output g.png"), Pair(0, ""));
  EXPECT_EQ(decode_image(folder.read("g.png")).rank(), 3);
  EXPECT_THAT(rillet("graph model --output no/g.dot"), Pair(1, HasSubstr("cannot write no/g.dot")));
  EXPECT_THAT(rillet("graph model --output g.svg", "PATH=/none"),
              Pair(1, HasSubstr("Install Graphviz")));
}

TEST_F(Program, ShowsNamesAsText) {
  // As protobuf's text format spells it.
  const std::string name = R"(\033[2J\n\302\233<b>&lt;\"\\N)";
  const auto entry = [&](const std::string& role, const std::string& tensor) {
    return role + " { key: '" + name + "' value { name: '" + tensor + ":0' dtype: DT_STRING } }";
  };
  const std::string graph =
      node(name, "Const", {}, constant_attrs("DT_STRING", "string_val: '" + name + "'")) +
      node("x", "Placeholder", {}, attr("dtype", "type: DT_STRING")) +
      node("y" + name, "Add", {"x", name});
  folder.write("odd/saved_model.pbtxt",
               "meta_graphs { graph_def { " + graph + " } signature_def { key: '" + name +
                   "' value { " + entry("inputs", "x") + entry("outputs", "y" + name) + " } } }");
  for (const char* arguments :
       {"inspect odd", "inspect odd --json", "run odd --input x=a", "run odd --signature z",
        "run odd --fetch z", "bench odd --input x=a --seconds 0 --profile --trace t.json",
        "graph odd"}) {
    EXPECT_THAT(rillet(arguments).second,
                AllOf(HasSubstr("[2J"), Not(HasSubstr("\x1b")), Not(HasSubstr("\xc2\x9b"))))
        << arguments;
  }
  EXPECT_THAT(folder.read("t.json"), HasSubstr(R"(y\\x1b[2J\\n\\xc2\\x9b<b>&lt;\"\\N)"));
  EXPECT_THAT(rillet("graph odd --output odd.svg"), Pair(0, ""));
  EXPECT_THAT(folder.read("odd.svg"),
              HasSubstr(R"(>y\x1b[2J\n\xc2\x9b&lt;b&gt;&amp;lt;&quot;\N</text>)"));
}

TEST_F(Program, KeepsToItsBounds) {
  const std::string sizes = "tensor_shape { dim { size: 1 } } int_val: 100000000";
  const std::string path = "string_val: 'g.pbtxt'";
  folder.write("greedy.pbtxt",
               node("sizes", "Const", {}, constant_attrs("DT_INT32", sizes)) +
                   node("one", "Const", {}, constant_attrs("DT_FLOAT", "float_val: 1")) +
                   node("fill", "Fill", {"sizes", "one"}) +
                   node("path", "Const", {}, constant_attrs("DT_STRING", path)) +
                   node("read", "ReadFile", {"path"}) + "versions { producer: 27 }");
  EXPECT_THAT(rillet("run greedy.pbtxt --fetch fill --max-memory 1MB"),
              Pair(1, HasSubstr("max_memory of 1048576")));
  EXPECT_THAT(rillet("run greedy.pbtxt --fetch fill --timeout 0"), Pair(1, HasSubstr("timeout")));
  EXPECT_THAT(rillet("run greedy.pbtxt --fetch read"), Pair(1, HasSubstr("--allow-read")));
  EXPECT_THAT(rillet("run greedy.pbtxt --fetch read --allow-read . --timeout 600"),
              Pair(0, HasSubstr("Placeholder")));
}

TEST_F(Program, InspectsModelsAndCheckpoints) {
  EXPECT_THAT(
      rillet("inspect model"),
      Pair(0, AllOf(HasSubstr("signature add"), HasSubstr("float32[?,2]"),
                    HasSubstr("parameters: 3 in 2 variables"), HasSubstr("missing ops: none"))));
  EXPECT_THAT(rillet("inspect g.pbtxt"),
              Pair(0, AllOf(HasSubstr("fourth:0"), HasSubstr("missing ops: Odd, Rare"))));
  EXPECT_THAT(rillet("inspect model --json"), Pair(0, HasSubstr(R"("tensor": "input_x:0")")));
  EXPECT_THAT(rillet("inspect model/variables/variables"), Pair(0, HasSubstr("_all_variables/0")));
}

}  // namespace
}  // namespace rillet::testing
