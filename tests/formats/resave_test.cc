// Writing checkpoints, and saving loaded models again.
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "api/tensor_checks.h"
#include "formats/graph_writer.h"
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

  fs::remove_all(folder.path("model"));
  EXPECT_FAILS(model.save(folder.path("out")), "changed or removed");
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
