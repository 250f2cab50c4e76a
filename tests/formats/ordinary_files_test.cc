// The paths and files that users really give, right and wrong.
#include <filesystem>

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/model.h"
#include "rillet/numpy.h"

namespace rillet::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
namespace fs = std::filesystem;

const std::string kLfsPointer =
    "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";

class OrdinaryFiles : public ::testing::Test {
 protected:
  /// Copies the SavedModel to `name`, with `note` as its asset.
  std::string copy_model(const std::string& name, const std::string& note) const {
    fs::create_directories(folder.path(name));
    fs::copy(model, folder.path(name), fs::copy_options::recursive);
    folder.write(name + "/assets/note.txt", note);
    return folder.path(name);
  }

  static std::string note_of(const std::string& path) {
    const NamedTensors results = load(path)({{"x", Tensor::of({1.0F, 10.0F}, {1, 2})}});
    EXPECT_THAT(results.at("y").to_vector<float>(), ElementsAre(2, 30));
    return results.at("note").item<std::string>();
  }

  TemporaryFolder folder;
  std::string model = write_saved_model(folder);
  std::string variable =
      node("v", "VariableV2", {}, attr("dtype", "type: DT_INT32") + attr("shape", "shape {}"));
};

TEST_F(OrdinaryFiles, ASavedModelIsFoundByAnyOfItsFiles) {
  const std::string path = copy_model("mes modèles/été 2", "warm");
  for (const char* rest : {"", "/", "/saved_model.pb", "/variables/variables.index",
                           "/variables/variables", "/variables/.."}) {
    EXPECT_EQ(note_of(path + rest), "warm") << rest;
  }
  fs::rename(path + "/saved_model.pb", path + "/renamed.bin");
  EXPECT_EQ(note_of(path + "/renamed.bin"), "warm");
  load(path + "/renamed.bin").save(folder.path("again"));
  EXPECT_EQ(note_of(folder.path("again")), "warm");
  EXPECT_FAILS(load(path), "no saved_model.pb. It holds: assets, renamed.bin, variables");
}

TEST_F(OrdinaryFiles, TheHighestWholeVersionIsLoaded) {
  for (const char* version : {"9", "0010", "12.tmp", "best"})
    copy_model("served/"s + version, version);
  folder.write("served/11/unfinished", "");
  EXPECT_EQ(note_of(folder.path("served")), "0010");

  const MemoryFiles files = {{"m/2/saved_model.pb", ""}, {"m/10/saved_model.pb", ""}};
  EXPECT_FAILS(load_from_memory(files, "m"), "m/10/saved_model.pb is truncated");
}

TEST_F(OrdinaryFiles, ACheckpointBringsItsMetaGraph) {
  write_checkpoint(folder, "run/é-5", {{"v", Tensor::scalar(5)}});
  write_checkpoint(folder, "run/é-7", {{"v", Tensor::scalar(7)}});
  folder.write("run/checkpoint", R"(model_checkpoint_path: "/elsewhere/\303\251-7"
                                    all_model_checkpoint_paths: "/elsewhere/\303\251-5")");
  EXPECT_FAILS(load(folder.path("run/é-7.index")), "holds weights but no graph");

  const std::string graph = folder.write("run/é-7.meta", "graph_def {" + variable + "}");
  for (const char* name :
       {"run", "run/checkpoint", "run/é-7", "run/é-7.index", "run/é-7.data-00000-of-00001"}) {
    const std::string path = folder.path(name);
    EXPECT_EQ(load(path).run({"v"})[0].item<int32_t>(), 7) << name;
    EXPECT_EQ(load(graph, {.checkpoint = path}).run({"v"})[0].item<int32_t>(), 7) << name;
    EXPECT_TRUE(Checkpoint::exists(path)) << name;
  }
  const Model earlier = load(folder.path("run"), {.checkpoint = folder.path("run/é-5.index")});
  EXPECT_EQ(earlier.run({"v"})[0].item<int32_t>(), 5);

  EXPECT_FALSE(Checkpoint::exists(copy_model("run", "exported")));
  EXPECT_EQ(note_of(folder.path("run")), "exported");
}

TEST_F(OrdinaryFiles, ATextGraphMayComeFromAnyEditor) {
  const std::string text =
      "\xef\xbb\xbf# Café\r\nnode {\r\n\tname: 'seven'  # Why not?\r\n\top: 'Const'\r\n" +
      constant_attrs("DT_INT32", "int_val: 7") + "\r\n}\r\n# No line end follows.";
  for (const char* name : {"graph.pb", "graph.txt", "graph", "graph.onnx"}) {
    EXPECT_EQ(load(folder.write(name, text)).run({"seven"})[0].item<int32_t>(), 7) << name;
  }
}

TEST_F(OrdinaryFiles, OtherKindsAreNamedWithAdvice) {
  const std::string zip = "PK\3\4" + std::string(26, '\0');
  const std::vector<std::pair<std::string, std::string>> kinds = {
      {"\x89HDF\r\n\x1a\n", "Keras's .h5. Load a model as such"},
      {zip + R"(metadata.json{"keras_version": "3"})", "a .keras archive. Load it as a model"},
      {zip + "archive/data.pkl", "a PyTorch file"},
      {zip + "model/saved_model.pb", "a zip archive. Unpack it"},
      {"\x1f\x8b\x08\0"s, ".tar.gz. Unpack it"},
      {"\x1c\0\0\0TFL3"s, "a LiteRT model. Load it as a model"},
      {"\x08\x07\x12\x07pytorch", "an ONNX model"},
      {"\x80\x04\x95", "a Python pickle"},
      {"<!DOCTYPE html>", "a web page"},
      {kLfsPointer, "git lfs pull"}};
  for (const auto& [contents, message] : kinds) {
    const bool may_be_model = contents.starts_with(zip) ||
                              message.find("Load") != std::string::npos ||
                              message.starts_with(".tar");
    EXPECT_FAILS(load_from_memory(contents), may_be_model ? "damaged" : message);
    EXPECT_FAILS(load(folder.write("other/saved_model.pb", contents)),
                 may_be_model ? "damaged" : message);
    EXPECT_FAILS(load_npy_from_memory(contents), message);
    EXPECT_FAILS(Checkpoint(folder.write("weights", contents)), message);
  }
}

TEST_F(OrdinaryFiles, NumpysTwoFormatsAreToldApart) {
  save_npy(folder.path("one"), Tensor::scalar(1));
  save_npz(folder.path("many"), {{"x", Tensor::scalar(1)}});
  EXPECT_FAILS(load_npz(folder.path("one")), "Read it with load_npy");
  EXPECT_FAILS(load_npy(folder.path("many")), "Read it with load_npz");
}

TEST_F(OrdinaryFiles, AnLfsPointerIsNamedWhereverItIs) {
  for (const auto& entry : fs::directory_iterator(model + "/variables")) {
    const std::string name = entry.path().filename();
    const std::string path = copy_model(name, "");
    folder.write(name + "/variables/" += name, kLfsPointer);
    EXPECT_FAILS(load(path), name + " is a Git LFS pointer");
  }
  EXPECT_FAILS(note_of(copy_model("asset", kLfsPointer)), "note.txt is a Git LFS pointer");
}

}  // namespace
}  // namespace rillet::testing
