// Fuzzes the readers of data. An input's first byte chooses the reader, and its second the options.
#include <zlib.h>

#include <array>

#include "checkpoints.h"
#include "formats/bytes.h"
#include "formats/data/example.h"
#include "formats/data/records.h"
#include "formats/data/rows.h"
#include "formats/images/images.h"
#include "formats/samples/samples.h"
#include "formats/tensorflow/tensor_proto.h"
#include "formats/test_files.h"
#include "graph/handles.h"
#include "rillet/rillet.h"

namespace rillet::fuzz {
namespace {

using namespace std::string_literals;
using formats::ByteReader;
using formats::Checksum;
using Files = std::vector<std::string>;

/// Of a file's rows or records.
constexpr int kMostItems = 100;

const testing::TemporaryFolder& folder() {
  static const testing::TemporaryFolder kFolder;
  return kFolder;
}

std::string on_disk(std::string_view contents) { return folder().write("input", contents); }
Tensor text(std::string_view contents) { return Tensor::scalar(std::string(contents)); }

std::string gzipped(const std::string& contents) {
  gzFile file = gzopen(folder().path("seed").c_str(), "wb");
  gzwrite(file, contents.data(), contents.size());
  gzclose(file);
  return folder().read("seed");
}

void read_rows(const formats::RowReader& rows) {
  for (int row = 0; rows.shape.rank() > 0 && row < std::min<int64_t>(rows.shape[0], kMostItems);
       ++row)
    rows.next();
}

void read_records(const formats::RecordSource& next) {
  for (int count = 0; count < kMostItems && next();) ++count;
}

// Arrays.

NamedTensors sample_tensors() {
  return {{"numbers", Tensor::of({1.0, 2.0, 3.0, 4.0}, {2, 2})},
          {"flags", Tensor::of({true, false})},
          {"texts", Tensor::of<std::string>({"one", "three"})}};
}

Files npy_seeds() {
  Files files = {
      "\x93NUMPY\2\0\x33\0\0\0{'descr':'>U1','fortran_order':True,'shape':(2,1),}\0\0\0a\0\0\1\1"s};
  for (const auto& [name, tensor] : sample_tensors()) {
    save_npy(folder().path("seed"), tensor);
    files.push_back(folder().read("seed"));
  }
  return files;
}

void read_npy(std::string_view file, int options) {
  if (options % 4 == 3) return read_rows(formats::npy_rows({"input", file}));
  to_string(load_npy_from_memory(file));
}

Files npz_seeds() {
  save_npz(folder().path("seed.npz"), sample_tensors());
  return {folder().read("seed.npz")};
}

void read_npz(std::string_view file, int options) {
  if (options % 4 != 3) return static_cast<void>(load_npz_from_memory(file));
  for (const auto& [name, rows] : formats::npz_rows({"input", file}, {})) read_rows(rows);
}

Files idx_seeds() {
  const std::string file = "\0\0\x0b\2\0\0\0\2\0\0\0\1wxyz"s;
  return {file, gzipped(file)};
}

void read_idx(std::string_view file, int options) {
  if (options % 2 == 1) return read_rows(formats::idx_rows({"input", file}));
  load_idx(on_disk(file));
}

Files tensor_seeds() {
  Files files = {testing::to_binary(
      "Tensor", "dtype: DT_COMPLEX64 tensor_shape { dim { size: 3 } } scomplex_val: [1, 2]")};
  for (const auto& [name, tensor] : sample_tensors())
    files.push_back(formats::serialize_tensor(to_array(tensor)));
  return files;
}

void read_tensor(std::string_view file, int /*options*/) {
  to_string(to_tensor(formats::parse_tensor(file)));
}

// Records.

std::string with_record_checksums(std::string file) {
  const auto seal = [&](ByteReader& reader, uint64_t size) {
    const std::string_view bytes = reader.take(size);
    const size_t place = reader.take(sizeof(uint32_t)).data() - file.data();
    formats::bytes_of(Checksum().add(bytes).masked()).copy(&file[place], sizeof(uint32_t));
    return ByteReader(bytes, "");
  };
  attempt([&] {
    for (ByteReader reader(file, ""); !reader.rest().empty();)
      seal(reader, seal(reader, sizeof(uint64_t)).fixed<uint64_t>());
  });
  return file;
}

Files record_seeds() {
  const std::string file = testing::tf_records({"one\r\n", "", "three\n"});
  return {file, gzipped(file)};
}

void read_any_records(std::string_view contents, int options) {
  formats::InputFile file("input", contents);
  const std::string_view compression = formats::tf_record_compression(file);
  const std::string sealed =
      compression.empty() ? with_record_checksums(std::string(contents)) : std::string(contents);
  attempt([&] { read_records(formats::tf_records({"input", sealed}, compression)); });
  read_records(formats::text_lines(file, options % 3));
  read_records(formats::fixed_length_records(
      file, {options % 4, options / 4 % 4 + 1, options / 16 % 4, options / 64}, compression));
}

Files example_seeds() {
  return {serialize_example(sample_tensors()) +
          testing::to_binary("Example",
                             "feature_lists { feature_list { key: 'steps' value { feature { "
                             "int64_list { value: [1, 2] } } feature {} } } }")};
}

void read_example(std::string_view record, int /*options*/) {
  formats::Example(record).feature_list("steps");
  parse_example(record, {{"flags", {DType::int64}},
                         {"numbers", {DType::float32, {kUnknownDim, 2}}},
                         {"texts", {DType::string, {2}}}});
}

// Images and sound.

std::string with_png_checksums(std::string file) {
  const auto big_endian = [](uint32_t number) { return __builtin_bswap32(number); };
  attempt([&] {
    ByteReader reader(file, "");
    for (reader.take(8); !reader.rest().empty();) {
      const std::string_view chunk =
          reader.take(big_endian(reader.fixed<uint32_t>()) + uint64_t{4});
      const uint32_t checksum =
          big_endian(crc32(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size()));
      formats::bytes_of(checksum).copy(&file[reader.take(4).data() - file.data()], 4);
    }
  });
  return file;
}

Files image_seeds() {
  Files files = {"BM\0\0\0\0\0\0\0\0\x1e\0\0\0\0\0\0\0\1\0\0\0\1\0\0\0\1\0\x18\0bgr\0"s,
                 "GIF89a\1\0\1\0\x80\0\0rgbRGB!\xf9\4\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"s};
  for (const int channels : {1, 3}) {
    const Array image =
        to_array(cast(reshape(range(90 * channels), {10, 9, channels}), DType::uint8));
    files.push_back(formats::encode_png(image, 0));
    files.push_back(formats::encode_jpeg(image, {.progressive = channels == 1}));
    files.push_back(formats::encode_png(Array::zeros(DType::uint16, {3, 2, channels + 1}), -1));
  }
  return files;
}

void read_image(std::string_view file, int options) {
  const int channels = std::array{0, 1, 3, 4}[options % 4];
  const auto has = [options](int bit) { return (options >> bit) % 2 == 1; };
  const auto reading = has(7) ? formats::Reading::as_shown : formats::Reading::tensorflow;
  const auto frames = has(2) ? formats::Frames::first : formats::Frames::all;
  if (has(7)) attempt([&] { formats::decode_picture(file, channels); });
  switch (formats::image_format(file)) {
    case formats::ImageFormat::png:
      formats::decode_png(with_png_checksums(std::string(file)), channels,
                          has(2) ? DType::uint16 : DType::uint8, reading);
      break;
    case formats::ImageFormat::jpeg:
      formats::decode_jpeg(file, {.channels = channels,
                                  .ratio = has(2) ? 2 : 1,
                                  .fancy_upscaling = !has(3),
                                  .recover_truncated = has(4),
                                  .acceptable_fraction = has(5) ? 0.0F : 1.0F,
                                  .window = has(6) ? Ints{1, 2, 3, 2} : Ints()});
      break;
    case formats::ImageFormat::gif:
      formats::decode_gif(file, channels, frames, reading);
      break;
    case formats::ImageFormat::bmp:
      formats::decode_bmp(file, reading);
      break;
    case formats::ImageFormat::webp:
      formats::decode_webp(file, frames);
  }
}

Files wav_seeds() { return {call("EncodeWav", {ones({4, 2}), 8000}).item<std::string>()}; }

void read_wav(std::string_view file, int options) {
  call("DecodeWav", {text(file)},
       {{"desired_channels", options % 4 - 1}, {"desired_samples", options / 4 % 4 - 1}});
}

// Text.

Files text_seeds() { return {R"(1.5e3,-7,"a ""b""")", "aGk=", "0x1p-3", "é€😀ß"}; }

void read_text(std::string_view contents, int options) {
  const Tensor input = text(contents);
  const int variant = options / 8 % 4;
  switch (options % 8) {
    case 0:
      call("DecodeBase64", {input});
      break;
    case 1:
      call("StringToNumber", {input},
           {{"out_type",
             std::array{DType::float32, DType::float64, DType::int32, DType::uint64}[variant]}});
      break;
    case 2:
      call("UnicodeDecode", {input},
           {{"input_encoding", std::array{"UTF-8", "UTF-16-BE", "UTF-32-LE", "ASCII"}[variant]}});
      break;
    case 3:
      call(variant == 0 ? "StringLower" : "StringUpper", {input}, {{"encoding", "utf-8"}});
      break;
    default:
      call("DecodeCSV", {input, Tensor::of({0.0F}), Tensor::of({0}), text("")},
           {{"use_quote_delim", variant > 0}});
  }
}

Files program_seeds() { return {testing::sample_file("program.mlirbc")}; }

struct Reader {
  Files (*seeds)();
  void (*read)(std::string_view file, int options);
};

constexpr std::array kReaders = std::to_array<Reader>({
    {checkpoint_seeds, [](std::string_view file, int /*options*/) { read_checkpoint(file); }},
    {npy_seeds, read_npy},
    {npz_seeds, read_npz},
    {idx_seeds, read_idx},
    {tensor_seeds, read_tensor},
    {record_seeds, read_any_records},
    {example_seeds, read_example},
    {image_seeds, read_image},
    {wav_seeds, read_wav},
    {text_seeds, read_text},
    {program_seeds,
     [](std::string_view file, int /*options*/) { testing::run_program(std::string(file)); }},
});

size_t reader_of(std::string_view input) {
  return static_cast<uint8_t>(input[0]) % kReaders.size();
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  for (size_t reader = 0; reader < kReaders.size(); ++reader) {
    for (const std::string& file : kReaders[reader].seeds()) {
      for (const char options : {0, 1, 2, 3, 12})
        inputs.push_back(std::string{static_cast<char>(reader), options} + file);
    }
  }
  return inputs;
}

void run(std::string_view input) {
  if (input.size() >= 2)
    kReaders[reader_of(input)].read(input.substr(2), static_cast<uint8_t>(input[1]));
}

bool mutate(std::string& input, Random& random) {
  if (input.size() < 2) return false;
  if (one_in(10, random)) {
    input[1] = static_cast<char>(random());
    return true;
  }
  std::string file = input.substr(2);
  if (kReaders[reader_of(input)].seeds != checkpoint_seeds || one_in(2, random) ||
      !mutate_checkpoint(file, random))
    return false;
  input.replace(2, std::string::npos, file);
  return true;
}

}  // namespace rillet::fuzz
