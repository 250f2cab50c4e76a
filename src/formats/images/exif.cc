// Turning a picture the way that its camera was held.
#include <algorithm>

#include "formats/images/images.h"

namespace rillet::formats {
namespace {

constexpr uint32_t kUpright = 1;

/// Exif data is a TIFF file. Viewers ignore it if it is damaged, so it reads as zeros past its end.
uint32_t exif_orientation(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr uint64_t kEntrySize = 12;
  if (exif.starts_with(kExifPrefix)) exif.remove_prefix(kExifPrefix.size());
  const auto number = [exif](uint64_t offset, uint64_t size) {
    uint32_t value = 0;
    for (uint64_t i = 0; i < size && offset + size <= exif.size(); ++i) {
      const uint64_t place = exif.starts_with("MM") ? i : size - 1 - i;
      value = value << 8U | static_cast<uint8_t>(exif[offset + place]);
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint32_t index = 0; index < number(directory, 2); ++index) {
    const uint64_t entry = directory + 2 + index * kEntrySize;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return kUpright;
}

}  // namespace

Array upright(const Array& image, std::string_view exif) {
  const uint32_t orientation = exif_orientation(exif);
  if (orientation <= kUpright || orientation > 8) return image;
  // Which of the stored axes run backwards, and whether they change places.
  const bool reverses_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool transposes = orientation >= 5;

  const int64_t rows = image.shape()[0];
  const int64_t columns = image.shape()[1];
  Array result(image.dtype(), transposes ? Shape{columns, rows, image.shape()[2]} : image.shape());
  const int64_t pixel_size = static_cast<int64_t>(image.bytes()) / (rows * columns);
  const auto* from = static_cast<const std::byte*>(image.raw());
  auto* to = static_cast<std::byte*>(result.mutable_raw());
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t y = reverses_rows ? rows - 1 - row : row;
    for (int64_t column = 0; column < columns; ++column, from += pixel_size) {
      const int64_t x = reverses_columns ? columns - 1 - column : column;
      std::copy_n(from, pixel_size,
                  to + (transposes ? x * rows + y : y * columns + x) * pixel_size);
    }
  }
  return result;
}

}  // namespace rillet::formats
