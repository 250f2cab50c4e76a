// Input files of kinds that Rillet reads but does not write.
#pragma once

#include <string>
#include <string_view>

#include "formats/bytes.h"
#include "formats/test_files.h"
#include "rillet/numpy.h"

namespace rillet::testing {

struct BmpLayout {
  int32_t width = 1;
  int32_t height = 1;
  uint16_t bits = 24;
  uint32_t compression = 0;
  /// The palette or the masks.
  std::string_view table = {};
};

inline std::string bmp_file(const BmpLayout& layout, std::string_view pixels) {
  constexpr uint32_t kHeaderSize = 40;
  const auto offset = static_cast<uint32_t>(14 + kHeaderSize + layout.table.size());
  std::string file = "BM" + std::string(8, '\0');
  const auto add = [&](const auto&... numbers) { (file.append(formats::bytes_of(numbers)), ...); };
  add(offset, kHeaderSize, layout.width, layout.height, uint16_t{1}, layout.bits,
      layout.compression);
  return file.append(20, '\0').append(layout.table).append(pixels);
}

/// An archive of one tensor, and of one array whose header says that it holds Python objects.
inline std::string npz_with_objects(const std::string& key, const Tensor& value,
                                    const std::string& objects_key) {
  const TemporaryFolder folder;
  save_npz(folder.path("a.npz"), {{key, value}, {objects_key, Tensor::of<std::string>({"a"})}});
  std::string file = folder.read("a.npz");
  return file.replace(file.find("'|S1'"), 5, "'|O' ");
}

}  // namespace rillet::testing
