// Writing checkpoints, and saving loaded models again.
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "api/tensor_checks.h"
#include "formats/file.h"
#include "formats/tensorflow/graph_writer.h"
#include "formats/test_files.h"
#include "rillet/fills.h"
#include "rillet/math.h"
#include "rillet/model.h"

namespace rillet::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::UnorderedElementsAre;

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename());
  return names;
}

/// A write that would make a file larger then fails, or kills the process.
void limit_file_size(rlim_t bytes, bool kills) {
  std::signal(SIGXFSZ, kills ? SIG_DFL : SIG_IGN);
  const rlimit no_core = {0, 0};
  const rlimit size = {bytes, bytes};
  setrlimit(RLIMIT_CORE, &no_core);
  setrlimit(RLIMIT_FSIZE, &size);
}

TEST(SaveCheckpoint, IsReadBack) {
  const TemporaryFolder folder;
  const NamedTensors tensors = {{"a/b", counting({2, 3})},
                                {"empty", zeros({0, 2})},
                                {"text", Tensor::of<std::string>({"", std::string(200, 'x')})}};
  save_checkpoint(folder.path("new/ckpt"), {{"earlier", counting({9})}});
  save_checkpoint(folder.path("new/ckpt"), tensors);
  const Checkpoint checkpoint(folder.path("new/ckpt"));
  EXPECT_EQ(checkpoint.specs().size(), tensors.size());
  for (const auto& [key, tensor] : tensors) EXPECT_TENSOR(checkpoint.read(key), describe(tensor));
  EXPECT_THAT(names_in(folder.path("new")),
              UnorderedElementsAre("ckpt.index", "ckpt.data-00000-of-00001"));
}

TEST(SaveCheckpoint, RefusesWhatItCannotHold) {
  const TemporaryFolder folder;
  EXPECT_FAILS(save_checkpoint(folder.path("c"), {{"", counting({1})}}), "must not be empty");
  EXPECT_FAILS(save_checkpoint(folder.path("c"), {{"v", Variable(1).handle()}}), "DT_RESOURCE");
  EXPECT_FAILS(save_checkpoint(folder.path(""), {}), "must end in a file name");
  EXPECT_TRUE(names_in(folder.path("")).empty());
}

TEST(SaveCheckpoint, LeavesTheEarlierOneWholeIfKilledOrOutOfSpace) {
  const TemporaryFolder folder;
  const std::string prefix = folder.path("ckpt");
  save_checkpoint(prefix, {{"x", counting({2})}});
  const NamedTensors large_data = {{"x", counting({5000})}};
  const NamedTensors large_index = {{std::string(5000, 'x'), counting({3})}};
  const auto save = [&](const NamedTensors& tensors, bool kills) {
    limit_file_size(4096, kills);
    try {
      save_checkpoint(prefix, tensors);
    } catch (const Error&) {
      _exit(1);
    }
  };
  for (const NamedTensors& tensors : {large_data, large_index}) {
    EXPECT_EXIT(save(tensors, true), ::testing::KilledBySignal(SIGXFSZ), "");
    EXPECT_EXIT(save(tensors, false), ::testing::ExitedWithCode(1), "");
    EXPECT_TENSOR(Checkpoint(prefix).read("x"), "int32[2] [0 1]");
  }
}

TEST(ModelSave, WritesBothCopiesOfAWeightAndKeepsTheRest) {
  const TemporaryFolder folder;
  const Model model = load(write_saved_model(folder));
  for (const std::string name : {"tuned", "tuned", "model", "model"}) {
    model.variable("w").assign_add(Tensor::of({1.0F, 1.0F}));
    model.save(folder.path(name));
    const Checkpoint checkpoint(folder.path(name + "/variables/variables"));
    EXPECT_TENSOR(checkpoint.read("w"), describe(model.variable("w")));
    EXPECT_TENSOR(checkpoint.read("_all_variables/0"), describe(model.variable("w")));
    EXPECT_EQ(load(folder.path(name)).variables().size(), 2U);
    EXPECT_EQ(folder.read(name + "/assets/note.txt"), "hello");
  }
  EXPECT_EQ(folder.read("tuned/saved_model.pb"), folder.read("model/saved_model.pb"));
}

TEST(ModelSave, ReplacesAnotherModelButNoOtherFile) {
  const TemporaryFolder folder;
  const Model model = load(write_saved_model(folder));
  for (const char* name : {"saved_model.pb", "assets/old.txt", "logs/events"}) {
    folder.write(std::string("out/") + name, "earlier");
  }
  model.save(folder.path("out/"));
  EXPECT_EQ(load(folder.path("out")).variables().size(), 2U);
  EXPECT_EQ(folder.read("out/logs/events"), "earlier");
  EXPECT_THAT(names_in(folder.path("out/assets")), UnorderedElementsAre("note.txt"));
  EXPECT_THAT(names_in(folder.path("")), UnorderedElementsAre("model", "out"));
}

TEST(ModelSave, NeedsNeitherTheFilesNorTheMemoryThatItCameFrom) {
  const TemporaryFolder folder;
  const Model from_disk = load(write_saved_model(folder));
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder.path("model"))) {
    const std::string name = entry.path().lexically_relative(folder.path(""));
    if (entry.is_regular_file()) files[name] = folder.read(name);
  }
  const Model from_memory = load_from_memory({files.begin(), files.end()}, "model");
  const std::string graph = files.at("model/saved_model.pb");
  for (auto& [name, contents] : files) folder.write(name, contents.assign(contents.size(), 'x'));

  for (const Model& model : {from_disk, from_memory}) {
    fs::remove_all(folder.path("out"));
    model.save(folder.path("out"));
    EXPECT_EQ(folder.read("out/saved_model.pb"), graph);
    for (const Model& called : {model, load(folder.path("out"))}) {
      const NamedTensors results = called({{"x", ones({1, 2})}});
      EXPECT_EQ(results.at("note").item<std::string>(), "hello");
      EXPECT_TENSOR(results.at("y"), "float32[1,2] [2. 3.]");
    }
  }
}

TEST(ModelSave, KeepsItsOwnWarmUpRequestsButNotThoseOfTheModelThatItReplaces) {
  const TemporaryFolder folder;
  const std::string requests = "/assets.extra/tf_serving_warmup_requests";
  const Model without = load(write_saved_model(folder));
  folder.write("model" + requests, "requests");
  const Model with = load(folder.path("model"));
  for (const bool has_other_file : {false, true}) {
    with.save(folder.path("out"));
    EXPECT_EQ(folder.read("out" + requests), "requests");
    folder.write("out/saved_model.pb", "another model");
    if (has_other_file) folder.write("out/notes", "mine");
    without.save(folder.path("out"));
    EXPECT_FALSE(fs::exists(folder.path("out" + requests)));
  }
}

TEST(ModelSave, KeepsModes) {
  const TemporaryFolder folder;
  const Model model = load(write_saved_model(folder));
  const auto mode_for = [](const fs::path& path) {
    return fs::is_directory(path) ? fs::perms(0750) : fs::perms(0600);
  };
  // The same model, then another, and then another beside a file of the user's.
  for (const char* changed : {"out/fingerprint.pb", "out/saved_model.pb", "out/notes"}) {
    model.save(folder.path("out"));
    folder.write(changed, "earlier");
    if (fs::exists(folder.path("out/notes"))) folder.write("out/saved_model.pb", "earlier");
    fs::permissions(folder.path("out"), fs::perms(0750));
    for (const fs::path& path : fs::recursive_directory_iterator(folder.path("out"))) {
      fs::permissions(path, mode_for(path));
    }
    model.save(folder.path("out"));
    EXPECT_EQ(fs::status(folder.path("out")).permissions(), fs::perms(0750));
    for (const fs::path& path : fs::recursive_directory_iterator(folder.path("out"))) {
      EXPECT_EQ(fs::status(path).permissions(), mode_for(path)) << path << " after " << changed;
    }
  }
}

TEST(ModelSave, WritesThroughLinks) {
  const TemporaryFolder folder;
  const Model model = load(write_saved_model(folder));
  fs::create_symlink("real", folder.path("out"));
  model.save(folder.path("out"));
  for (const char* name : {"saved_model.pb", "variables"}) {
    fs::rename(folder.path("real/") + name, folder.path(name));
    fs::create_symlink(folder.path(name), folder.path("real/") + name);
  }
  folder.write("saved_model.pb", "another model");
  model.variable("count").assign(77);
  model.save(folder.path("out"));
  for (const char* name : {"out", "real/saved_model.pb", "real/variables"}) {
    EXPECT_TRUE(fs::is_symlink(folder.path(name))) << name;
  }
  EXPECT_EQ(folder.read("saved_model.pb"), folder.read("model/saved_model.pb"));
  EXPECT_TENSOR(Checkpoint(folder.path("variables/variables")).read("count"), "int32[] [77]");
}

TEST(ModelSave, ReplacesAModelInAMountPoint) {
  const TemporaryFolder folder;
  const Model model = load(write_saved_model(folder));
  const std::string volume = folder.path("volume");
  const std::string out = folder.path("out");
  folder.write("volume/saved_model.pb", "another model");
  fs::create_directory(out);
  const pid_t child = fork();
  if (child == 0) {  // The mount is its own, and ends with it.
    if (unshare(CLONE_NEWNS) != 0 ||
        mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount(volume.c_str(), out.c_str(), nullptr, MS_BIND, nullptr) != 0) {
      _exit(1);
    }
    model.save(out);
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 1) GTEST_SKIP() << "this user may not mount";
  EXPECT_EQ(status, 0);
  EXPECT_EQ(load(volume).variables().size(), 2U);
  EXPECT_THAT(names_in(volume), UnorderedElementsAre("saved_model.pb", "variables", "assets"));
}

TEST(ModelSave, AKillWhileFilesAreReplacedLeavesTheNewModel) {
  const TemporaryFolder folder;
  const Model model = load(write_saved_model(folder));
  model.save(folder.path("out/unfinished_save"));
  folder.write("out/saved_model.pb", "");
  folder.write("out/variables/variables.index", "earlier");
  const Model recovered = load(folder.path("out"));
  EXPECT_TENSOR(recovered.variable("count"), "int32[] [10]");
  recovered.variable("count").assign(11);
  recovered.save(folder.path("out"));
  EXPECT_THAT(names_in(folder.path("out")),
              UnorderedElementsAre("saved_model.pb", "variables", "assets"));
  EXPECT_TENSOR(load(folder.path("out")).variable("count"), "int32[] [11]");
}

TEST(ModelSave, CanBeCheckedWithoutWriting) {
  const TemporaryFolder folder;
  const Model model = load(write_saved_model(folder));
  model.check_savable(folder.path("new/out"));
  EXPECT_THAT(names_in(folder.path("")), UnorderedElementsAre("model"));
  EXPECT_FAILS(model.check_savable(folder.write("file", "") + "/out"), "Not a directory");
  EXPECT_FAILS(model.check_savable(""), "the path is empty");
}

TEST(ModelSave, CopiesNoFileThatALinkOutOfTheModelLeadsTo) {
  const TemporaryFolder folder;
  const std::string path = write_saved_model(folder);
  fs::create_symlink(folder.write("private", "text"), path + "/assets/other.txt");
  EXPECT_FAILS(load(path).save(folder.path("out")), "may not read");
  load(path, {.readable = {folder.path("private")}}).save(folder.path("out"));
  EXPECT_EQ(folder.read("out/assets/other.txt"), "text");
}

TEST(HuggingFaceCache, LoadsWithItsAssetsAndKeepsItsBlobs) {
  const TemporaryFolder folder;
  const fs::path plain = write_saved_model(folder);
  const fs::path snapshot = folder.path("cache/snapshots/abc/export");
  for (const fs::path& file : fs::recursive_directory_iterator(plain)) {
    if (fs::is_directory(file)) continue;
    const fs::path link = snapshot / file.lexically_relative(plain);
    const fs::path blob = folder.write("cache/blobs/" + file.filename().string(),
                                       formats::InputFile(file).read_all());
    fs::create_directories(link.parent_path());
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
  }
  const auto note = [&] { return load(snapshot)({{"x", ones({1, 2})}}).at("note"); };
  EXPECT_EQ(note().item<std::string>(), "hello");

  const Model model = load(snapshot);
  model.variable("count").assign(11);
  model.save(snapshot);
  EXPECT_TENSOR(load(snapshot).variable("count"), "int32[] [11]");
  EXPECT_TENSOR(Checkpoint(folder.path("cache/blobs/variables")).read("count"), "int32[] [10]");

  fs::remove(folder.path("cache/blobs/note.txt"));
  fs::create_symlink(folder.write("cache/private", "text"), folder.path("cache/blobs/note.txt"));
  EXPECT_FAILS(note(), "may not read");
}

TEST(GraphForViewing, HasANodeForEachVariable) {
  const Variable weight(Tensor::of({2.0F}), {.name = "weight"});
  const Graph graph;
  {
    const GraphScope scope(graph);
    named(placeholder(DType::float32, {1}, "x") * weight + weight, "y");
  }
  const Model model = load_from_memory(formats::serialize_for_viewing(graph));
  model.variable("weight").assign(Tensor::of({3.0F}));
  EXPECT_EQ(model.run({"y"}, {{"x", Tensor::of({4.0F})}})[0].item<float>(), 15);
}

}  // namespace
}  // namespace rillet::testing
