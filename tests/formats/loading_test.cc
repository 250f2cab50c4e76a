// Models and checkpoints whose descriptions of themselves need care.
#include <locale>

#include "api/tensor_checks.h"
#include "formats/tensorflow/checkpoint.h"
#include "formats/test_files.h"
#include "graph/handles.h"
#include "rillet/model.h"

namespace rillet::testing {
namespace {

TEST(CheckpointList, NamesACheckpointByItsWholePath) {
  const TemporaryFolder folder;
  for (const std::string prefix : {"run/model", "run/best/model", "other/model"}) {
    save_checkpoint(folder.path(prefix), {{"from", Tensor::scalar(prefix)}});
  }
  const auto found_by = [&](const std::string& listed) {
    folder.write("run/checkpoint", "model_checkpoint_path: '" + listed + "'");
    return std::string(Checkpoint(folder.path("run")).read("from").item<std::string>());
  };
  EXPECT_EQ(found_by("model"), "run/model");
  EXPECT_EQ(found_by("best/model"), "run/best/model");
  EXPECT_EQ(found_by("../other/model"), "other/model");
  EXPECT_EQ(found_by(folder.path("other/model")), "other/model");
  EXPECT_EQ(found_by("./run/model"), "run/model");
  EXPECT_EQ(found_by("/moved/from/best/model"), "run/best/model");
  EXPECT_EQ(found_by(R"(C:\\moved\\model)"), "run/model");
  EXPECT_FAILS(found_by(""), "names no checkpoint");
  EXPECT_FAILS(load(folder.path("run")), "names no checkpoint");
  EXPECT_FAILS(found_by("deleted/model"), "deleted/model.index is missing");
  EXPECT_FAILS(found_by(folder.path("run/deleted/model")), "deleted/model.index is missing");
}

TEST(CheckpointSlices, AreReadWhateverTheLocale) {
  struct Grouping : std::numpunct<char> {
    char do_thousands_sep() const override { return ','; }
    std::string do_grouping() const override { return "\3"; }
  };
  const TemporaryFolder folder;
  const std::locale earlier = std::locale::global({std::locale::classic(), new Grouping});
  save_checkpoint(folder.path("c"), {{"x", counting({2000})}});
  std::string slice;
  EXPECT_NO_THROW(
      slice = describe(to_tensor(Checkpoint::Impl({}, folder.path("c")).read("x", "2000 1500,2"))));
  std::locale::global(earlier);
  EXPECT_EQ(slice, "int32[2] [1500 1501]");
}

TEST(DeclaredSignature, GivesWayToItsTensors) {
  const std::string input =
      attr("dtype", "type: DT_INT32") + attr("shape", "shape { dim { size: 2 } }");
  const Model model = load_from_memory("graph_def {" + node("x", "Placeholder", {}, input) +
                                       node("y", "Neg", {"x"}) + R"(}
      signature_def { key: 'serving_default' value {
        inputs { key: 'x' value { name: 'x:0' dtype: DT_FLOAT tensor_shape {} } }
        outputs { key: 'y' value { name: 'y:0' dtype: DT_STRING } } } })");
  EXPECT_EQ(model.signature().outputs.at("y").spec.dtype, DType::int32);
  EXPECT_TENSOR(model({{"x", Tensor::of({-1, -2})}}).at("y"), "int32[2] [1 2]");
}

}  // namespace
}  // namespace rillet::testing
