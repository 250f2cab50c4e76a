// BMP images: with a palette or bit masks, plain or run-length encoded.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "formats/bytes.h"
#include "formats/file.h"
#include "formats/images/images.h"

namespace rillet::formats {
namespace {

constexpr std::string_view kBmpName = "the BMP image";
constexpr uint64_t kBmpFileHeaderSize = 14;

/// The bits of a pixel that hold red, green, blue and alpha.
using BmpMasks = std::array<uint32_t, 4>;
constexpr BmpMasks kByteMasks = {0xff0000, 0xff00, 0xff, 0xff000000};
constexpr BmpMasks kFiveBitMasks = {0x7c00, 0x3e0, 0x1f, 0};

using Rgb = std::array<uint8_t, 3>;

struct BmpHeader {
  enum Compression : uint8_t { kPlain, kRuns8, kRuns4, kThreeMasks, kFourMasks = 6 };

  uint64_t pixels_offset = 0;
  uint64_t size = 0;
  int64_t width = 0;
  int64_t height = 0;
  bool is_top_down = false;
  int bits = 0;
  uint32_t compression = kPlain;
  uint32_t colors = 0;

  bool is_os2() const { return size == 12; }
  bool has_runs() const { return compression == kRuns8 || compression == kRuns4; }
  /// The row of the picture that is stored in this place.
  int64_t row(int64_t place) const { return is_top_down ? place : height - 1 - place; }
};

ByteReader bmp_from(std::string_view contents, uint64_t offset) {
  ByteReader reader(contents, kBmpName);
  reader.take(offset);
  return reader;
}

BmpHeader read_bmp_header(std::string_view contents) {
  ByteReader reader = bmp_from(contents, kBmpFileHeaderSize - sizeof(uint32_t));
  BmpHeader header{.pixels_offset = reader.fixed<uint32_t>(), .size = reader.fixed<uint32_t>()};
  const auto side = [&]() -> int64_t {
    return header.is_os2() ? reader.fixed<uint16_t>() : reader.fixed<int32_t>();
  };
  header.width = side();
  const int64_t signed_height = side();
  header.height = std::abs(signed_height);
  header.is_top_down = signed_height < 0;
  reader.take(2);
  header.bits = reader.fixed<uint16_t>();
  if (header.size >= 40) {
    header.compression = reader.fixed<uint32_t>();
    reader.take(12);
    header.colors = reader.fixed<uint32_t>();
  }
  require_intact(header.width > 0, kBmpName, "its width is {}", header.width);
  return header;
}

void check_bmp_encoding(const BmpHeader& header) {
  const int bits = header.bits;
  const auto is_valid = [&] {
    switch (header.compression) {
      case BmpHeader::kPlain:
        return bits == 24 || (bits <= 32 && std::has_single_bit(static_cast<unsigned>(bits)));
      case BmpHeader::kRuns8:
        return bits == 8;
      case BmpHeader::kRuns4:
        return bits == 4;
      case BmpHeader::kThreeMasks:
      case BmpHeader::kFourMasks:
        return bits == 16 || bits == 24 || bits == 32;
      default:
        return false;
    }
  };
  require(is_valid(), "a BMP image of {} bits a pixel with compression {} cannot be read", bits,
          header.compression);
}

BmpMasks read_bmp_masks(std::string_view contents, const BmpHeader& header) {
  if (header.compression == BmpHeader::kPlain)
    return header.bits == 16 ? kFiveBitMasks : kByteMasks;
  ByteReader reader = bmp_from(contents, kBmpFileHeaderSize + 40);
  const bool has_alpha = header.size >= 56 || header.compression == BmpHeader::kFourMasks;
  BmpMasks masks = {};
  for (uint32_t& mask : std::span(masks).first(has_alpha ? 4 : 3)) mask = reader.fixed<uint32_t>();
  return masks;
}

/// It is empty if the pixels follow the header directly.
std::vector<Rgb> read_bmp_palette(std::string_view contents, const BmpHeader& header) {
  const uint64_t start = kBmpFileHeaderSize + header.size;
  const uint64_t entry_size = header.is_os2() ? 3 : 4;
  const uint64_t room = (std::max(header.pixels_offset, start) - start) / entry_size;
  std::vector<Rgb> palette(std::min<uint64_t>(
      {room, 1U << header.bits, header.colors > 0 ? header.colors : UINT32_MAX}));
  ByteReader reader = bmp_from(contents, start);
  for (Rgb& color : palette) {
    const std::string_view bgr = reader.take(entry_size).substr(0, color.size());
    std::copy(bgr.rbegin(), bgr.rend(), color.begin());
  }
  return palette;
}

/// Rows are padded to four bytes, but some programs leave the last one short.
std::string_view bmp_row(std::string_view contents, const BmpHeader& header, int64_t place) {
  const int64_t bits = header.width * header.bits;
  return bmp_from(contents, header.pixels_offset + checked_multiply((bits + 31) / 32 * 4, place))
      .take((bits + 7) / 8);
}

/// Number `place` of those of 1 to 8 bits that the bytes hold, from the high bits down.
uint8_t packed_index(std::string_view bytes, int64_t place, int bits) {
  const auto byte = static_cast<uint8_t>(bytes[place * bits / 8]);
  return (byte >> (8 - bits - place * bits % 8)) & ((1U << bits) - 1);
}

/// Pixels that the runs pass over keep the first colour.
void expand_bmp_runs(std::string_view contents, const BmpHeader& header,
                     std::span<uint8_t> indices) {
  enum Escape : uint8_t { kEndOfRow, kEndOfImage, kJump };
  ByteReader reader = bmp_from(contents, header.pixels_offset);
  int64_t x = 0;
  for (int64_t y = 0; y < header.height && (y + 1 < header.height || x < header.width);) {
    const auto put = [&](uint8_t index) {
      if (x < header.width) indices[header.row(y) * header.width + x++] = index;
    };
    const int repeats = reader.fixed<uint8_t>();
    const std::string_view second = reader.take(1);
    const int code = static_cast<uint8_t>(second[0]);
    if (repeats > 0) {
      for (int i = 0; i < repeats; ++i)
        put(packed_index(second, i % (8 / header.bits), header.bits));
    } else if (code == kEndOfImage) {
      return;
    } else if (code == kEndOfRow) {
      x = 0;
      ++y;
    } else if (code == kJump) {
      x += reader.fixed<uint8_t>();
      y += reader.fixed<uint8_t>();
    } else {
      const std::string_view literal = reader.take((code * header.bits + 15U) / 16 * uint64_t{2});
      for (int i = 0; i < code; ++i) put(packed_index(literal, i, header.bits));
    }
  }
}

Array read_bmp_indices(std::string_view contents, const BmpHeader& header) {
  Array image = allocate_image(DType::uint8, {header.height, header.width, 1});
  const std::span indices = image.mutable_data<uint8_t>();
  if (header.has_runs()) {
    std::fill(indices.begin(), indices.end(), 0);
    expand_bmp_runs(contents, header, indices);
    return image;
  }
  for (int64_t y = 0; y < header.height; ++y) {
    const std::string_view row = bmp_row(contents, header, y);
    for (int64_t x = 0; x < header.width; ++x)
      indices[header.row(y) * header.width + x] = packed_index(row, x, header.bits);
  }
  return image;
}

/// A palette of greys gives one channel.
Array in_palette_colors(const Array& indices, const std::vector<Rgb>& palette) {
  const bool is_gray = std::all_of(palette.begin(), palette.end(), [](const Rgb& color) {
    return color[0] == color[1] && color[1] == color[2];
  });
  const int channels = is_gray ? 1 : 3;
  Array image = allocate_image(DType::uint8, indices.shape().slice(0, 2).concat({channels}));
  uint8_t* out = image.mutable_data<uint8_t>().data();
  for (const size_t index : indices.data<uint8_t>()) {
    require(index < palette.size(), "the BMP image uses colour {} of {}", index, palette.size());
    out = std::copy_n(palette[index].begin(), channels, out);
  }
  return image;
}

/// The bits under the mask, stretched to a byte.
uint8_t masked_byte(uint32_t pixel, uint32_t mask) {
  if (mask == 0) return 0;
  const int shift = std::countr_zero(mask);
  const uint64_t value = (pixel & mask) >> shift;
  const uint64_t largest = mask >> shift;
  return largest == UINT8_MAX ? value : (value * UINT8_MAX + largest / 2) / largest;
}

Array read_bmp_colors(std::string_view contents, const BmpHeader& header, const BmpMasks& masks) {
  const int channels = header.bits == 32 || (header.bits == 16 && masks[3] != 0) ? 4 : 3;
  Array image = allocate_image(DType::uint8, {header.height, header.width, channels});
  const size_t pixel_size = header.bits / 8;
  for (int64_t y = 0; y < header.height; ++y) {
    const std::string_view row = bmp_row(contents, header, y);
    uint8_t* out = &image.mutable_data<uint8_t>()[header.row(y) * header.width * channels];
    for (size_t at = 0; at < row.size(); at += pixel_size) {
      uint32_t pixel = 0;
      std::memcpy(&pixel, &row[at], pixel_size);
      for (int c = 0; c < channels; ++c) *out++ = masked_byte(pixel, masks[c]);
    }
  }
  return image;
}

/// Most programs leave the fourth byte zero, and mean no alpha by it.
void make_unused_alpha_opaque(Array& image) {
  if (image.shape()[2] != 4) return;
  const std::span values = image.mutable_data<uint8_t>();
  for (size_t at = 3; at < values.size(); at += 4) {
    if (values[at] != 0) return;
  }
  for (size_t at = 3; at < values.size(); at += 4) values[at] = UINT8_MAX;
}

}  // namespace

Array decode_bmp(std::string_view contents, Reading reading) {
  const BmpHeader header = read_bmp_header(contents);
  check_bmp_encoding(header);
  // A file that is too short is refused before its image is allocated.
  if (!header.has_runs() && header.height > 0) bmp_row(contents, header, header.height - 1);
  // TensorFlow takes whole bytes as they are stored, whatever the palette or the masks say.
  const bool is_raw = reading == Reading::tensorflow && !header.is_os2() && !header.has_runs() &&
                      header.bits >= 8 && header.bits != 16;
  if (header.bits <= 8) {
    const Array indices = read_bmp_indices(contents, header);
    if (is_raw) return indices;
    const std::vector<Rgb> palette = read_bmp_palette(contents, header);
    return palette.empty() && header.bits == 8 ? indices : in_palette_colors(indices, palette);
  }
  Array image =
      read_bmp_colors(contents, header, is_raw ? kByteMasks : read_bmp_masks(contents, header));
  if (!is_raw) make_unused_alpha_opaque(image);
  return image;
}

}  // namespace rillet::formats
