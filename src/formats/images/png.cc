#include <png.h>

#include <algorithm>
#include <array>

#include "formats/bytes.h"
#include "formats/images/images.h"

namespace rillet::formats {
namespace {

/// Owns libpng's state. Its errors unwind as exceptions, and its warnings are dropped.
class Png {
 public:
  enum class Mode : uint8_t { read, write };

  explicit Png(Mode mode) : mode_(mode) {
    const auto create = mode == Mode::read ? png_create_read_struct : png_create_write_struct;
    const auto raise = [](png_struct*, const char* message) {
      fail("the PNG image is not valid: {}", message);
    };
    state_ = create(PNG_LIBPNG_VER_STRING, nullptr, raise, [](png_struct*, const char*) {});
    if (state_ == nullptr) throw std::bad_alloc();
    info_ = png_create_info_struct(state_);
  }
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;
  ~Png() {
    if (mode_ == Mode::read) {
      png_destroy_read_struct(&state_, &info_, nullptr);
    } else {
      png_destroy_write_struct(&state_, &info_);
    }
  }

  operator png_struct*() const { return state_; }
  png_info* info() const { return info_; }

 private:
  Mode mode_;
  png_struct* state_ = nullptr;
  png_info* info_ = nullptr;
};

/// Has libpng convert what is stored to the wanted channels, and returns their number.
int choose_conversions(const Png& png, int channels, std::optional<DType> dtype, Reading reading) {
  const int type = png_get_color_type(png, png.info());
  const int depth = png_get_bit_depth(png, png.info());
  const bool has_alpha = (type & PNG_COLOR_MASK_ALPHA) != 0;
  const bool has_transparent_colors = png_get_valid(png, png.info(), PNG_INFO_tRNS) != 0;
  const bool is_gray = (type & PNG_COLOR_MASK_COLOR) == 0;
  if (channels == 0) {
    const int palette_channels = has_transparent_colors ? 4 : 3;
    channels =
        type == PNG_COLOR_TYPE_PALETTE ? palette_channels : png_get_channels(png, png.info());
  }

  if (channels % 2 == 1) {
    png_set_strip_alpha(png);
  } else if (!has_alpha && has_transparent_colors) {
    png_set_tRNS_to_alpha(png);
  } else if (!has_alpha) {
    // Below 8 bits, TensorFlow's alpha is nearly transparent.
    const uint32_t opaque = reading == Reading::tensorflow ? (1U << depth) - 1 : UINT16_MAX;
    png_set_add_alpha(png, opaque, PNG_FILLER_AFTER);
  }
  if (dtype == DType::uint8) png_set_strip_16(png);
  png_set_swap(png);
  png_set_packing(png);
  if (type == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(png);
  if (is_gray && depth < 8) png_set_expand_gray_1_2_4_to_8(png);
  if (channels < 3 && !is_gray) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  if (channels >= 3 && is_gray) png_set_gray_to_rgb(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, png.info());
  return channels;
}

std::vector<png_byte*> row_pointers(const Array& image) {
  std::vector<png_byte*> rows(image.shape()[0]);
  auto* first = static_cast<png_byte*>(const_cast<void*>(image.raw()));
  for (size_t y = 0; y < rows.size(); ++y) rows[y] = first + y * (image.bytes() / rows.size());
  return rows;
}

Array widened(const Array& image) {
  Array wide(DType::uint16, image.shape());
  std::transform(image.data<uint8_t>().begin(), image.data<uint8_t>().end(),
                 wide.mutable_data<uint16_t>().begin(),
                 [](uint8_t value) { return value * (UINT16_MAX / UINT8_MAX); });
  return wide;
}

/// Reads all that comes before the pixels.
void read_png_header(const Png& png, ByteReader& source) {
  png_set_read_fn(png, &source, [](png_struct* state, png_byte* out, size_t count) {
    std::copy_n(static_cast<ByteReader*>(png_get_io_ptr(state))->take(count).data(), count, out);
  });
  // libpng would expand and keep any amount of text.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER,
                              reinterpret_cast<const png_byte*>("zTXt\0iTXt\0tEXt"), 3);
  png_read_info(png, png.info());
}

}  // namespace

Array decode_png(std::string_view contents, int channels, std::optional<DType> dtype,
                 Reading reading) {
  const Png png(Png::Mode::read);
  ByteReader source(contents, "the PNG image");
  read_png_header(png, source);
  channels = choose_conversions(png, channels, dtype, reading);

  const int64_t height = png_get_image_height(png, png.info());
  const Array image =
      allocate_image(png_get_bit_depth(png, png.info()) == 16 ? DType::uint16 : DType::uint8,
                     {height, png_get_image_width(png, png.info()), channels});
  require(png_get_rowbytes(png, png.info()) * height == image.bytes(),
          "the PNG image cannot be converted to {} channels", channels);
  png_read_image(png, row_pointers(image).data());
  if (!source.rest().empty()) png_read_end(png, png.info());  // The closing chunk may be missing.
  return !dtype || image.dtype() == dtype ? image : widened(image);
}

std::string png_exif(std::string_view contents) {
  const Png png(Png::Mode::read);
  ByteReader source(contents, "the PNG image");
  read_png_header(png, source);
  png_uint_32 size = 0;
  png_byte* exif = nullptr;
  png_get_eXIf_1(png, png.info(), &size, &exif);
  return {exif, exif + size};
}

std::string encode_png(const Array& image, int compression) {
  constexpr std::array kColorTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                      PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
  const Shape& shape = image.shape();
  require(image.size() > 0 && shape[2] <= 4 && std::max(shape[0], shape[1]) <= INT32_MAX,
          "a PNG image needs some pixels, of 1 to 4 channels, got {}", shape);
  require(compression >= -1 && compression <= 9, "compression must be in [-1, 9], got {}",
          compression);

  const Png png(Png::Mode::write);
  std::string contents;
  const auto append = [](png_struct* state, png_byte* bytes, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(state))->append(bytes, bytes + count);
  };
  png_set_write_fn(png, &contents, append, [](png_struct*) {});
  png_set_compression_level(png, compression);
  png_set_compression_mem_level(png, 9);
  png_set_IHDR(png, png.info(), shape[1], shape[0], image.dtype() == DType::uint16 ? 16 : 8,
               kColorTypes[shape[2] - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, png.info());
  png_set_swap(png);
  png_write_image(png, row_pointers(image).data());
  png_write_end(png, nullptr);
  return contents;
}

}  // namespace rillet::formats
