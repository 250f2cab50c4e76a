// clang-format off
#include <cstdio>  // jpeglib.h needs it first.
#include <jpeglib.h>
// clang-format on

#include <algorithm>
#include <array>

#include "core/limits.h"
#include "core/memory_budget.h"
#include "formats/images/images.h"

namespace rillet::formats {
namespace {

/// Owns libjpeg's state. Its errors unwind as exceptions, and its warnings are dropped.
template <class State>
class Jpeg : public State {
 public:
  Jpeg() : State{} {
    this->err = jpeg_std_error(&errors_);
    errors_.output_message = [](j_common_ptr) {};
    errors_.error_exit = [](j_common_ptr state) {
      std::array<char, JMSG_LENGTH_MAX> message{};
      state->err->format_message(state, message.data());
      fail("the JPEG image is not valid: {}", message.data());
    };
  }
  Jpeg(const Jpeg&) = delete;
  Jpeg& operator=(const Jpeg&) = delete;
  ~Jpeg() { jpeg_destroy(reinterpret_cast<j_common_ptr>(static_cast<State*>(this))); }

 private:
  jpeg_error_mgr errors_{};
};

using Decoder = Jpeg<jpeg_decompress_struct>;
using Encoder = Jpeg<jpeg_compress_struct>;

/// It holds Exif or XMP data.
constexpr int kApplicationMarker = JPEG_APP0 + 1;

void read_header(Decoder& decoder, std::string_view contents, bool recover_truncated,
                 unsigned saved_marker_bytes = 0) {
  jpeg_create_decompress(&decoder);
  jpeg_save_markers(&decoder, kApplicationMarker, saved_marker_bytes);
  jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(contents.data()), contents.size());
  // At the end of the data, the library's own source makes up an end marker. This one stops.
  if (!recover_truncated) {
    decoder.src->fill_input_buffer = [](j_decompress_ptr) -> boolean { return FALSE; };
    decoder.src->skip_input_data = [](j_decompress_ptr state, long count) {
      const size_t skipped = std::min<size_t>(std::max(count, 0L), state->src->bytes_in_buffer);
      state->src->next_input_byte += skipped;
      state->src->bytes_in_buffer -= skipped;
    };
  }
  require(jpeg_read_header(&decoder, TRUE) == JPEG_HEADER_OK, "the JPEG image ends in its header");
}

/// Some cameras leave out the end marker. This supplies it, and fails if pixels are missing too.
void supply_end_marker(Decoder& decoder) {
  decoder.src->fill_input_buffer = [](j_decompress_ptr state) -> boolean {
    static constexpr std::array<JOCTET, 2> kEnd = {0xff, JPEG_EOI};
    state->src->next_input_byte = kEnd.data();
    state->src->bytes_in_buffer = kEnd.size();
    state->err->emit_message = [](j_common_ptr /*state*/, int level) {
      require(level >= 0, "the JPEG image is truncated");  // Warnings are negative.
    };
    return TRUE;
  };
}

/// libjpeg holds all coefficients of a file that has several scans.
MemoryCharge charge_coefficients(const Shape& image) {
  check_image_size(image);
  return MemoryCharge(image.num_elements() * sizeof(JCOEF));
}

/// Adobe's files store the inks inverted.
void cmyk_to_rgb(std::span<const uint8_t> cmyk, bool inverted, uint8_t* rgb) {
  const auto light = [&](size_t at) { return inverted ? cmyk[at] : UINT8_MAX - cmyk[at]; };
  for (size_t pixel = 0; pixel < cmyk.size(); pixel += 4) {
    for (size_t c = 0; c < 3; ++c) *rgb++ = light(pixel + c) * light(pixel + 3) / UINT8_MAX;
  }
}

Ints checked_window(const Decoder& decoder, const Ints& window) {
  if (window.empty()) return {0, 0, decoder.output_height, decoder.output_width};
  require(window[0] >= 0 && window[1] >= 0 && window[2] > 0 && window[3] > 0 &&
              window[0] + window[2] <= decoder.output_height &&
              window[1] + window[3] <= decoder.output_width,
          "the crop window {} is not within the image of {} rows and {} columns", to_string(window),
          decoder.output_height, decoder.output_width);
  return window;
}

/// Fills the image with the pixels from `top` and `left` on. Returns how many rows the data held.
int64_t read_rows(Decoder& decoder, int64_t top, int64_t left, Array& image) {
  const int64_t width = image.shape()[1];
  const int64_t row_size = width * image.shape()[2];
  JDIMENSION first_column = left;  // libjpeg moves it back to the start of a block.
  JDIMENSION columns = width;
  jpeg_crop_scanline(&decoder, &first_column, &columns);

  const size_t components = decoder.output_components;
  std::vector<uint8_t> line(decoder.output_width * components);
  const auto wanted =
      std::span(line).subspan((left - first_column) * components, width * components);
  uint8_t* destination = line.data();
  int64_t rows = 0;
  while (rows < image.shape()[0] && jpeg_read_scanlines(&decoder, &destination, 1) == 1) {
    if (decoder.output_scanline <= top) continue;
    uint8_t* row = &image.mutable_data<uint8_t>()[rows++ * row_size];
    if (decoder.out_color_space == JCS_CMYK) {
      cmyk_to_rgb(wanted, decoder.saw_Adobe_marker != FALSE, row);
    } else {
      std::copy(wanted.begin(), wanted.end(), row);
    }
  }
  const std::span unread = image.mutable_data<uint8_t>().subspan(rows * row_size);
  std::fill(unread.begin(), unread.end(), 0);
  return rows;
}

/// Collects an encoder's output in a string.
struct Destination : jpeg_destination_mgr {
  Destination() : jpeg_destination_mgr{} {
    init_destination = [](j_compress_ptr state) { grow(state); };
    empty_output_buffer = grow;
    term_destination = [](j_compress_ptr) {};
  }

  static boolean grow(j_compress_ptr state) {
    auto& self = *static_cast<Destination*>(state->dest);
    const size_t used = self.bytes.size();
    self.bytes.resize(2 * used + 4096);
    self.next_output_byte = reinterpret_cast<JOCTET*>(&self.bytes[used]);
    self.free_in_buffer = self.bytes.size() - used;
    return TRUE;
  }

  std::string bytes;
};

void configure(Encoder& encoder, const Shape& shape, const JpegEncoding& options) {
  encoder.image_height = shape[0];
  encoder.image_width = shape[1];
  encoder.input_components = static_cast<int>(shape[2]);
  encoder.in_color_space = shape[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&encoder);
  encoder.optimize_coding = options.optimize_size ? TRUE : FALSE;
  encoder.density_unit = options.density_per_inch ? 1 : 2;
  encoder.X_density = options.x_density;
  encoder.Y_density = options.y_density;
  jpeg_set_quality(&encoder, options.quality, TRUE);
  if (options.progressive) jpeg_simple_progression(&encoder);
  if (!options.chroma_downsampling) {
    encoder.comp_info[0].h_samp_factor = 1;
    encoder.comp_info[0].v_samp_factor = 1;
  }
}

}  // namespace

Array decode_jpeg(std::string_view contents, const JpegDecoding& options) {
  Decoder decoder;
  read_header(decoder, contents, options.recover_truncated);
  const bool has_inks =
      decoder.jpeg_color_space == JCS_CMYK || decoder.jpeg_color_space == JCS_YCCK;
  const bool is_gray =
      options.channels == 0 ? decoder.num_components == 1 : options.channels == 1 && !has_inks;
  const int channels = is_gray ? 1 : 3;
  const J_COLOR_SPACE color = has_inks ? JCS_CMYK : JCS_RGB;
  decoder.out_color_space = is_gray ? JCS_GRAYSCALE : color;
  decoder.do_fancy_upsampling = options.fancy_upscaling ? TRUE : FALSE;
  decoder.scale_denom = options.ratio;
  decoder.dct_method = options.accurate_transform ? JDCT_ISLOW : JDCT_IFAST;
  jpeg_calc_output_dimensions(&decoder);

  const Ints window = checked_window(decoder, options.window);
  MemoryCharge workspace;
  // Only one scan of Huffman codes shows by itself whether it is whole.
  if (jpeg_has_multiple_scans(&decoder) != FALSE) {
    workspace =
        charge_coefficients({decoder.image_height, decoder.image_width, decoder.num_components});
  } else if (decoder.arith_code == FALSE && !options.recover_truncated &&
             options.acceptable_fraction >= 1) {
    supply_end_marker(decoder);
  }
  jpeg_progress_mgr progress{.progress_monitor = [](j_common_ptr) { check_stop(); }};
  decoder.progress = &progress;
  Array image = allocate_image(DType::uint8, {window[2], window[3], channels});
  require(jpeg_start_decompress(&decoder) != FALSE, "the progressive JPEG image is truncated");
  const int64_t rows = read_rows(decoder, window[0], window[1], image);
  require(static_cast<double>(rows) / static_cast<double>(window[2]) >=
              std::min(options.acceptable_fraction, 1.0F),
          "the JPEG image is truncated after {} of its {} rows", rows, window[2]);
  return with_channels(image, options.channels);
}

std::string jpeg_exif(std::string_view contents) {
  Decoder decoder;
  read_header(decoder, contents, false, UINT16_MAX);
  for (const auto* marker = decoder.marker_list; marker != nullptr; marker = marker->next) {
    std::string data(marker->data, marker->data + marker->data_length);
    if (data.starts_with(kExifPrefix)) return data;
  }
  return {};
}

Shape jpeg_shape(std::string_view contents) {
  Decoder decoder;
  read_header(decoder, contents, false);
  return {decoder.image_height, decoder.image_width, decoder.num_components};
}

std::string encode_jpeg(const Array& image, const JpegEncoding& options) {
  const Shape& shape = image.shape();
  require(image.size() > 0 && (shape[2] == 1 || shape[2] == 3) &&
              std::max(shape[0], shape[1]) <= JPEG_MAX_DIMENSION,
          "a JPEG image needs sides of 1 to {} pixels, and 1 or 3 channels, got {}",
          JPEG_MAX_DIMENSION, shape);
  require(options.quality >= 0 && options.quality <= 100, "quality must be in [0, 100], got {}",
          options.quality);

  const MemoryCharge workspace(
      options.progressive || options.optimize_size ? image.size() * sizeof(JCOEF) : 0);
  Destination destination;
  Encoder encoder;
  jpeg_create_compress(&encoder);
  encoder.dest = &destination;
  configure(encoder, shape, options);
  jpeg_start_compress(&encoder, TRUE);
  if (!options.xmp_metadata.empty()) {
    const std::string marker =
        std::string("http://ns.adobe.com/xap/1.0/") + '\0' + options.xmp_metadata;
    jpeg_write_marker(&encoder, kApplicationMarker, reinterpret_cast<const JOCTET*>(marker.data()),
                      marker.size());
  }
  for (int64_t y = 0; y < shape[0]; ++y) {
    auto* row = const_cast<uint8_t*>(&image.data<uint8_t>()[y * shape[1] * shape[2]]);
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  destination.bytes.resize(destination.bytes.size() - destination.free_in_buffer);
  return std::move(destination.bytes);
}

}  // namespace rillet::formats
