#include "formats/tensorflow/checkpoint.h"

#include "api/tensor_checks.h"
#include "formats/bytes.h"
#include "formats/test_files.h"
#include "graph/handles.h"

namespace rillet::testing {
namespace {

using namespace std::string_literals;

NamedTensors some_tensors() {
  return {{"layer/bias", Tensor::of({0.5, 1.5})},
          {"layer/kernel", counting({2, 3})},
          {"empty", counting({0, 2})},
          {"words", Tensor::of({"a"s, ""s, std::string(200, 'b')})}};
}

TEST(Checksum, MatchesTheStandardCheckValue) {
  EXPECT_EQ(formats::Checksum().add("1234").add("56789").masked(),
            std::rotr(0xe3069283U, 15) + 0xa282ead8U);
}

TEST(Checkpoint, ReadsShardsAndSnappyBlocks) {
  const TemporaryFolder folder;
  for (const bool snappy : {false, true}) {
    write_checkpoint(folder, "c", some_tensors(), 3, snappy);
    const Checkpoint checkpoint(folder.path(snappy ? "c.index" : "c"));
    EXPECT_EQ(checkpoint.specs().size(), 4U);
    EXPECT_EQ(checkpoint.specs().at("layer/kernel").shape, (Shape{2, 3}));
    for (const auto& [key, tensor] : some_tensors()) {
      EXPECT_TRUE(identical(to_array(checkpoint.read(key)), to_array(tensor))) << key;
    }
  }
}

TEST(Checkpoint, NamesWhatIsMissing) {
  const TemporaryFolder folder;
  write_checkpoint(folder, "c", some_tensors());
  EXPECT_TRUE(Checkpoint::exists(folder.path("c")));
  EXPECT_FALSE(Checkpoint::exists(folder.write("graph.pbtxt", node("a", "NoOp"))));
  EXPECT_FAILS(Checkpoint(folder.path("other")), "other.index is missing");
  EXPECT_FAILS(Checkpoint(folder.path("c")).read("kernel"), "layer/bias, layer/kernel");
}

TEST(Checkpoint, RefusesEveryTruncationAndEveryChangedByte) {
  const TemporaryFolder folder;
  write_checkpoint(folder, "c", some_tensors());
  const std::string index = folder.read("c.index");
  const std::string data = folder.read("c.data-00000-of-00001");
  const auto read_all = [](std::string_view index_bytes, std::string_view data_bytes) {
    const Checkpoint checkpoint({{"c.index", index_bytes}, {"c.data-00000-of-00001", data_bytes}},
                                "c");
    for (const auto& [key, tensor] : some_tensors()) checkpoint.read(key);
  };
  read_all(index, data);
  for (size_t at = 0; at < index.size(); ++at) {
    EXPECT_FAILS(read_all(index.substr(0, at), data), "truncated or damaged");
  }
  for (size_t at = 0; at < data.size(); ++at) {
    std::string changed = data;
    changed[at] ^= 4;
    EXPECT_FAILS(read_all(index, data.substr(0, at)), "truncated or damaged");
    EXPECT_FAILS(read_all(index, changed), "truncated or damaged");
  }
  EXPECT_FAILS(read_all("x" + index.substr(1), data), "fails its checksum");
}

TEST(Checkpoint, JoinsAndSlicesAPartitionedTensor) {
  const std::vector<int32_t> values = counting({70, 2}).to_vector<int32_t>();
  const std::string_view data(reinterpret_cast<const char*>(values.data()), values.size() * 4);
  const auto part = [&](size_t offset, size_t size) {
    return to_binary("BundleEntry",
                     fmt::format("offset: {} size: {} crc32c: {}", offset, size,
                                 formats::Checksum().add(data.substr(offset, size)).masked()));
  };
  // The rows before 68 and the rest, each with the whole second axis.
  const std::string index = sorted_table({{"", to_binary("BundleHeader", "num_shards: 1")},
                                          {"\0v\0\1\1\2\x80\xc0\x44\x80\x7f"s, part(0, 544)},
                                          {"\0v\0\1\1\2\xc0\x44\x82\x80\x7f"s, part(544, 16)},
                                          {"v", to_binary("BundleEntry", R"(
      dtype: DT_INT32 shape { dim { size: 70 } dim { size: 2 } }
      slices { extent { length: 68 } extent {} }
      slices { extent { start: 68 length: 2 } extent {} })")}});
  const Checkpoint::Impl checkpoint(
      formats::FileSystem({{"c.index", index}, {"c.data-00000-of-00001", data}}), "c");
  EXPECT_TRUE(identical(checkpoint.read("v"), to_array(counting({70, 2}))));
  EXPECT_TENSOR(to_tensor(checkpoint.read("v", "70 2 67,2:1,1")), "int32[2,1] [135 137]");
  EXPECT_TENSOR(to_tensor(checkpoint.read("v", "70 2 69,1:-")), "int32[1,2] [138 139]");
  EXPECT_FAILS(checkpoint.read("v", "70 2 69,2:-"), "do not fit axis 0");
  EXPECT_FAILS(checkpoint.read("v", "71 2 -:-"), "not a slice of the stored shape [70,2]");
}

TEST(Checkpoint, ReadsTheShardsOfVersion1) {
  const TemporaryFolder folder;
  const std::string meta =
      to_binary("SavedTensorSlices",
                "meta { tensor { name: 'v' type: DT_INT32 shape { dim { size: 4 } } } }");
  for (const int shard : {0, 1}) {
    const std::string data =
        to_binary("SavedTensorSlices",
                  fmt::format("data {{ name: 'v' slice {{ extent {{ start: {} length: 2 }} }} "
                              "data {{ int_val: [{}, 7] }} }}",
                              2 * shard, shard));
    folder.write(fmt::format("c-0000{}-of-00002", shard), sorted_table({{"", meta}, {"v", data}}));
  }
  EXPECT_TENSOR(Checkpoint(folder.path("c")).read("v"), "int32[4] [0 7 1 7]");
  EXPECT_FAILS(Checkpoint(folder.path("c-00000-of-00002")).read("v"), "hold 2 of 4 elements");
}

TEST(Checkpoint, IsReadByTheRestoreOps) {
  const TemporaryFolder folder;
  write_checkpoint(folder, "c", some_tensors());
  const std::string prefix = folder.path("c");
  EXPECT_TENSOR(call("RestoreSlice", {prefix, "layer/kernel", "2 3 1,1:-"}, {{"dt", DType::int32}}),
                "int32[1,3] [3 4 5]");
  EXPECT_FAILS(call("Restore", {prefix, "layer/kernel"}, {{"dt", DType::float32}}),
               "the checkpoint holds int32[2,3]");
}

}  // namespace
}  // namespace rillet::testing
