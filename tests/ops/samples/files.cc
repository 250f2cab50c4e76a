// Samples of the ops that decode and encode.
#include "formats/test_files.h"
#include "ops/op_samples.h"
#include "rillet/image_io.h"
#include "rillet/math.h"

namespace rillet::testing {
namespace {

using namespace std::string_literals;
using Strings = std::vector<std::string>;
using DTypes = std::vector<DType>;

Tensor text(const std::string& value) { return Tensor::scalar(value); }
Tensor texts(const Strings& values) { return Tensor::of(values); }

std::vector<OpSample> codec_samples() {
  const Tensor image = cast(sample({5, 4, 3}, 0, 255), DType::uint8);
  const Tensor png = encode_png(image);
  const Tensor jpeg = encode_jpeg(image);
  const Tensor bmp = text("BM\0\0\0\0\0\0\0\0\x1e\0\0\0\0\0\0\0\1\0\0\0\1\0\0\0\1\0\x18\0bgr\0"s);
  return {
      {"DecodePng", {png}, {{"channels", 1}}},
      {"DecodeJpeg", {jpeg}},
      {"DecodeAndCropJpeg", {jpeg, ints({1, 1, 2, 3})}},
      {"DecodeGif", {jpeg}},
      {"DecodeWebP", {png}},
      {"DecodeBmp", {bmp}},
      {"DecodeImage", {png}, {{"expand_animations", false}, {"dtype", DType::float32}}},
      {"ExtractJpegShape", {jpeg}},
      {"EncodePng", {cast(sample({2, 5, 4, 1}, 0, 255), DType::uint8)}},
      {"EncodeJpeg", {image}},
      {"EncodeJpegVariableQuality", {image, integer(50)}},
      {"ShardedFilename", {text("a"), integer(0), integer(2)}},
      {"ShardedFilespec", {text("a"), integer(2)}},
      {"SerializeTensor", {image}},
      {"ParseTensor", {call("SerializeTensor", {image})}, {{"out_type", DType::uint8}}},
  };
}

/// One sparse and one dense int64 feature, each with the key "a", in every section.
Attrs parsing_attrs(std::initializer_list<std::string> prefixes) {
  Attrs attrs = {{"num_sparse", 1},
                 {"feature_list_dense_types", DTypes{DType::int64}},
                 {"feature_list_dense_missing_assumed_empty", Strings{}}};
  for (const std::string& prefix : prefixes) {
    attrs.set("N" + prefix + "sparse", 1).set("N" + prefix + "dense", 1);
    attrs.set(prefix + "sparse_keys", Strings{"a"}).set(prefix + "dense_keys", Strings{"a"});
    attrs.set(prefix + "sparse_types", DTypes{DType::int64});
    attrs.set(prefix + "dense_shapes", std::vector{Shape{2}});
  }
  return attrs;
}

std::vector<OpSample> parsing_samples() {
  const std::string feature = "int64_list { value: [1, 2] }";
  const std::string record =
      to_binary("Example", "features { feature { key: 'a' value {" + feature + "} } } " +
                               "feature_lists { feature_list { key: 'a' value { feature {" +
                               feature + "} } } }");
  const Tensor one = text(record);
  const Tensor batch = texts({record, record, record});
  const Tensor none = texts({});
  const Tensor key = text("a");
  const Tensor keys = texts({"a"});
  const Tensor fallback = Tensor::of<int64_t>({0, 0});
  const Attrs plain = parsing_attrs({""});
  const Attrs sequence = parsing_attrs({"context_", "feature_list_"});
  Attrs ragged = plain;
  ragged.set("ragged_value_types", DTypes{DType::int64})
      .set("ragged_split_types", DTypes{DType::int32});
  return {
      {"ParseExample", {batch, none, key, key, fallback}, plain},
      {"ParseExampleV2", {batch, none, keys, keys, keys, fallback}, ragged},
      {"ParseExampleV2", {one, none, keys, keys, keys, fallback}, ragged},
      {"ParseSingleExample", {one, fallback}, plain},
      {"ParseSequenceExample", {batch, none, fallback}, sequence},
      {"ParseSequenceExampleV2",
       {batch, none, keys, keys, none, keys, keys, none, Tensor::of({false}), fallback},
       sequence},
      {"ParseSingleSequenceExample", {one, none, key, key, key, key, fallback, text("")}, sequence},
  };
}

const SampleTable kCodecSamples(codec_samples);
const SampleTable kParsingSamples(parsing_samples);

}  // namespace
}  // namespace rillet::testing
