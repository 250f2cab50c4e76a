// WAV files. They are little-endian, like the machines that Rillet runs on.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/support/common.h"

namespace rillet::ops {
namespace {

struct WavFormat {
  uint16_t encoding;
  uint16_t channels;
  uint32_t sample_rate;
  uint32_t bytes_per_second;
  uint16_t bytes_per_frame;
  uint16_t bits_per_sample;
};
constexpr uint16_t kPcm = 1;
constexpr uint16_t kSampleBits = 16;
constexpr float kFullScale = 32768;
/// A chunk starts with a name of four letters and a 32-bit length.
constexpr size_t kChunkHeader = 8;

template <class T>
T read_at(std::string_view bytes, size_t offset) {
  require(offset + sizeof(T) <= bytes.size(), "the WAV file is truncated");
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

template <class T>
std::string bytes_of(const T& value) {
  std::string bytes(sizeof(T), '\0');
  std::memcpy(bytes.data(), &value, sizeof(T));
  return bytes;
}

std::string_view find_chunk(std::string_view chunks, std::string_view name) {
  for (size_t at = 0; at < chunks.size();) {
    const size_t length = read_at<uint32_t>(chunks, at + name.size());
    require(length <= chunks.size() - at - kChunkHeader, "the WAV file is truncated");
    if (chunks.substr(at, name.size()) == name) return chunks.substr(at + kChunkHeader, length);
    at += kChunkHeader + length + (length % 2);
  }
  fail("the WAV file has no '{}' chunk", name);
}

std::string make_chunk(const char* name, const std::string& contents) {
  require(std::in_range<uint32_t>(contents.size()), "{} bytes do not fit in a WAV file",
          contents.size());
  return name + bytes_of(static_cast<uint32_t>(contents.size())) + contents;
}

void decode_wav_shape(Inference& op) {
  op.with_rank(0, 0);
  const int64_t samples = op.attr("desired_samples").as_int();
  const int64_t channels = op.attr("desired_channels").as_int();
  require(samples >= -1 && channels >= -1,
          "desired_samples and desired_channels must be at least -1, got {} and {}", samples,
          channels);
  op.set_shape(0, {samples, channels});
  op.set_shape(1, {});
}

void decode_wav(Execution& op) {
  const std::string_view file = op.input(0).item<std::string>();
  require(file.size() > kChunkHeader && file.starts_with("RIFF") &&
              file.substr(kChunkHeader).starts_with("WAVE"),
          "the contents are not a WAV file");
  const std::string_view chunks = file.substr(kChunkHeader + std::strlen("WAVE"));
  const auto format = read_at<WavFormat>(find_chunk(chunks, "fmt "), 0);
  require(format.encoding == kPcm && format.bits_per_sample == kSampleBits,
          "only 16-bit PCM is read, got {} bits in WAV format {}", format.bits_per_sample,
          format.encoding);
  require(format.channels > 0 && format.bytes_per_frame == format.channels * sizeof(int16_t),
          "a WAV frame of {} bytes cannot hold {} channels", format.bytes_per_frame,
          format.channels);
  const std::string_view data = find_chunk(chunks, "data");
  const int64_t stored = std::ssize(data) / format.bytes_per_frame;

  const Shape& desired = op.output_type(0).shape;
  const int64_t frames = is_known(desired[0]) ? desired[0] : stored;
  const int64_t channels = is_known(desired[1]) ? desired[1] : format.channels;
  Array audio = Array::zeros(DType::float32, {frames, channels});
  float* next = audio.mutable_data<float>().data();
  for (int64_t frame = 0; frame < std::min(frames, stored); ++frame) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t index =
          (frame * format.channels) + std::min<int64_t>(channel, format.channels - 1);
      *next++ = static_cast<float>(read_at<int16_t>(data, index * sizeof(int16_t))) / kFullScale;
    }
  }
  op.set_output(0, std::move(audio));
  op.set_output(1, Array::scalar(static_cast<int32_t>(format.sample_rate)));
}

void encode_wav_shape(Inference& op) {
  op.with_rank(0, 2);
  op.set_shape(0, op.with_rank(1, 0));
}

void encode_wav(Execution& op) {
  const int64_t channels = op.shape(0)[1];
  const int64_t rate = op.input(1).to_int();
  require(rate > 0 && channels > 0 && std::in_range<int16_t>(channels),
          "a WAV file cannot hold {} channels at {} Hz", channels, rate);
  const auto frame_bytes = static_cast<uint16_t>(channels * sizeof(int16_t));
  const WavFormat format = {.encoding = kPcm,
                            .channels = static_cast<uint16_t>(channels),
                            .sample_rate = static_cast<uint32_t>(rate),
                            .bytes_per_second = static_cast<uint32_t>(rate * frame_bytes),
                            .bytes_per_frame = frame_bytes,
                            .bits_per_sample = kSampleBits};
  std::string data;
  for (const float sample : op.input(0).data<float>()) {
    const float level = std::isnan(sample) ? 0 : std::round(sample * kFullScale);
    data += bytes_of(static_cast<int16_t>(std::clamp(level, -kFullScale, kFullScale - 1)));
  }
  op.set_output(0, Array::scalar(make_chunk("RIFF", "WAVE" + make_chunk("fmt ", bytes_of(format)) +
                                                        make_chunk("data", data))));
}

void register_wav_ops(OpRegistry& ops) {
  ops.add({.name = "DecodeWav",
           .doc = "Reads a 16-bit PCM WAV file.",
           .signature = "contents: string -> audio: float32, sample_rate: int32",
           .attrs = {{"desired_channels", -1}, {"desired_samples", -1}},
           .shape = decode_wav_shape,
           .run = decode_wav});
  ops.add({.name = "EncodeWav",
           .doc = "Writes a 16-bit PCM WAV file.",
           .signature = "audio: float32, sample_rate: int32 -> contents: string",
           .shape = encode_wav_shape,
           .run = encode_wav,
           .gradient = no_gradient});
}

}  // namespace

extern const OpFamily kWavFamily = {"Audio", register_wav_ops};

}  // namespace rillet::ops
