// Data in pipes, with other compression or company, and in files of the wrong kind.
#include "formats/input_files.h"

#include <unistd.h>
#include <zlib.h>

#include <filesystem>

#include "api/tensor_checks.h"
#include "rillet/dataset.h"
#include "rillet/image_io.h"
#include "rillet/model.h"
#include "rillet/tfrecord.h"

namespace rillet::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

class InputFiles : public ::testing::Test {
 protected:
  ~InputFiles() override {
    for (const int end : pipes_) close(end);
  }

  /// The path of a pipe that holds a few bytes.
  std::string piped(std::string_view contents) {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    EXPECT_EQ(write(ends[1], contents.data(), contents.size()), std::ssize(contents));
    close(ends[1]);
    pipes_.push_back(ends[0]);
    return "/dev/fd/" + std::to_string(ends[0]);
  }

  static std::string with_zlib(std::string_view bytes) {
    uLongf size = compressBound(bytes.size());
    std::string packed(size, '\0');
    compress(reinterpret_cast<Bytef*>(packed.data()), &size,
             reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    return packed.substr(0, size);
  }

  /// Each "x" of two epochs.
  static std::vector<int64_t> twice(const Dataset& dataset) {
    std::vector<int64_t> values;
    DatasetReader reader(dataset);
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (const NamedTensors& element : reader) values.push_back(element.at("x").item<int64_t>());
    }
    return values;
  }

  const Tensor numbers = Tensor::of<int64_t>({4, 5});
  const std::string archive = npz_with_objects("x", numbers, "notes");
  const std::string records = tf_records({serialize_example({{"x", Tensor::scalar(4)}}),
                                          serialize_example({{"x", Tensor::scalar(5)}})});
  TemporaryFolder folder;

 private:
  std::vector<int> pipes_;
};

TEST_F(InputFiles, ObjectsSpoilOnlyTheirOwnArray) {
  const std::string path = folder.write("a.npz", archive);
  const NpzArchive opened(path);
  EXPECT_THAT(opened.keys(), ElementsAre("notes", "x"));
  EXPECT_TENSOR(opened.read("x"), "int64[2] [4 5]");
  EXPECT_FAILS(opened.read("notes"), "Python objects");
  EXPECT_FAILS(opened.read("y"), "its keys are: notes, x");
  EXPECT_THAT(twice(Dataset::from_npz(path, {"x"})), ElementsAre(4, 5, 4, 5));
}

TEST_F(InputFiles, ExamplesAreToldByTheirContents) {
  for (const std::string& contents : {archive, records, with_zlib(records)}) {
    for (const std::string& path : {folder.write("data", contents), piped(contents)}) {
      EXPECT_THAT(twice(Dataset::from_examples(path, {{"x", {DType::int64, {}}}})),
                  ElementsAre(4, 5, 4, 5));
    }
  }
}

TEST_F(InputFiles, PipesAreRead) {
  save_npy(folder.path("x.npy"), numbers);
  EXPECT_TENSOR(load_npy(piped(folder.read("x.npy"))), "int64[2] [4 5]");
  EXPECT_THAT(twice(Dataset::from_npy({{"x", piped(folder.read("x.npy"))}})),
              ElementsAre(4, 5, 4, 5));
  EXPECT_EQ(Dataset::from_idx({{"x", piped("\0\0\x08\1\0\0\0\2\7\5"s)}}).size(), 2);
  EXPECT_EQ(read_file(piped("abc")).item<std::string>(), "abc");
  EXPECT_TENSOR(load_image(piped(bmp_file({}, "\3\2\1"))), "uint8[1,1,3] [1 2 3]");
}

TEST_F(InputFiles, WritingKeepsALinkAndItsTargetsMode) {
  namespace fs = std::filesystem;
  const std::string target = folder.write("target", "old");
  const std::string link = folder.path("link");
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(target, mode);
  fs::create_symlink(target, link);

  save_npz(link, {{"x", numbers}});
  EXPECT_TENSOR(load_npz(target).at("x"), "int64[2] [4 5]");
  TFRecordWriter writer(link);
  writer.write("one");
  writer.close();
  EXPECT_EQ(folder.read("target"), tf_records({"one"}));
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(fs::status(target).permissions(), mode);
}

TEST_F(InputFiles, AMisspeltFieldOfANodeIsAnError) {
  const auto constant_with = [&](const std::string& fields) {
    return load(
        folder.write("g.pbtxt", node("c", "Const", {}, constant_attrs("DT_INT32", fields))));
  };
  EXPECT_EQ(constant_with("int_val: 3 version_number: 0").run({"c"})[0].item<int32_t>(), 3);
  EXPECT_FAILS(constant_with("int_vall: 3"), "no field named \"int_vall\"");
}

TEST_F(InputFiles, AWrongKindIsNamed) {
  const std::string tensors = R"({"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})";
  const std::vector<std::pair<std::string, std::string>> files = {
      {"a CSV file", "x,y\n1,2\n3,4\n"},
      {"a CSV file", "\xef\xbb\xbfSales\r\nBMI;y\r\n1,5;2\r\n"},
      {"a CSV file", "BMI\tage\n20\t30\n"},
      {"plain text", "one\ntwo\nthree\n"},
      {"a JSON file", R"({"x": [1, 2]})"},
      {"a safetensors file", "\x35\0\0\0\0\0\0\0"s + tensors + "a"},
      // The length of this one's header starts as a zlib stream does.
      {"a safetensors file", "\x78\1\0\0\0\0\0\0"s + tensors + std::string(324, ' ')},
      {"a GGUF file", "GGUF\3\0\0\0\0\0\0\0"s},
      {"a Parquet file", "PAR1\x15\4\x15\x10\0\0"s},
      {"a TIFF image", "II*\0\x08\0\0\0\0\0"s},
      {"a HEIC image",
       "\0\0\0\x18"
       "ftypheic\0\0\0\0"s},
      {"a WAV sound", "RIFF\0\0\0\0WAVEfmt "s}};
  for (const auto& [kind, contents] : files) {
    const std::string path = folder.write("file", contents);
    EXPECT_FAILS(load(path), ", but " + kind);
    EXPECT_FAILS(load_npy(path), ", but " + kind);
    EXPECT_FAILS(load_npz(path), ", but " + kind);
    EXPECT_FAILS(load_image(path), ", but " + kind);
    EXPECT_FAILS(DatasetReader(Dataset::from_tfrecord({path})).next(), ", but " + kind);
  }
  EXPECT_FAILS(load_npz(folder.write("file", records)), "but a TFRecord file");
  EXPECT_FAILS(load(folder.write("file", bmp_file({}, "abc"))), "but a picture");
  EXPECT_FAILS(load(folder.write("file", "node { name: 'a', op: 'b' ")), "line 1");
}

}  // namespace
}  // namespace rillet::testing
