#include "rillet/idx.h"

#include <zlib.h>

#include <algorithm>
#include <bit>

#include "graph/handles.h"

namespace rillet {
namespace {

/// The file's bytes, decompressed if need be. They grow as they arrive, so no header is trusted.
std::string read_bytes(const std::string& path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) fail(ErrorCode::not_found, "cannot open {}", path);
  std::string bytes;
  std::string chunk(size_t{1} << 16, '\0');
  for (int count; (count = gzread(file.get(), chunk.data(), chunk.size())) > 0;) {
    bytes.append(chunk, 0, count);
  }
  int status = Z_OK;
  const char* problem = gzerror(file.get(), &status);
  if (status != Z_OK) fail(ErrorCode::data_loss, "cannot read {}", problem);  // It names the file.
  return bytes;
}

DType dtype_of_code(char code) {
  // clang-format off
  switch (code) {
    case 0x08: return DType::uint8;
    case 0x09: return DType::int8;
    case 0x0B: return DType::int16;
    case 0x0C: return DType::int32;
    case 0x0D: return DType::float32;
    case 0x0E: return DType::float64;
    default: return DType::invalid;
  }
  // clang-format on
}

/// Takes big-endian numbers off the front of `bytes`.
Array take_array(std::string_view& bytes, const Type& type, const std::string& path) {
  if (type.bytes() > bytes.size()) {
    fail(ErrorCode::data_loss, "{} is truncated: {} takes {} bytes, but {} are left", path, type,
         type.bytes(), bytes.size());
  }
  Array array(type);
  auto* data = static_cast<char*>(array.mutable_raw());
  bytes.remove_prefix(bytes.copy(data, array.bytes()));
  const size_t width = size_of(type.dtype);
  if (std::endian::native == std::endian::little && width > 1) {
    for (size_t i = 0; i < array.bytes(); i += width) std::reverse(data + i, data + i + width);
  }
  return array;
}

}  // namespace

Tensor load_idx(const std::string& path) {
  const std::string contents = read_bytes(path);
  // Two zeros, the dtype and the rank, then the dimensions, then the elements.
  require(contents.size() >= 4 && contents[0] == 0 && contents[1] == 0 &&
              dtype_of_code(contents[2]) != DType::invalid,
          "{} is not an IDX file", path);
  std::string_view rest = std::string_view(contents).substr(4);
  const Array dims = take_array(rest, {DType::uint32, {static_cast<uint8_t>(contents[3])}}, path);
  const Array array = take_array(rest, {dtype_of_code(contents[2]), dims.to_ints()}, path);
  require(rest.empty(), "{} has {} bytes after its {}", path, rest.size(), array.type());
  return to_tensor(array);
}

}  // namespace rillet
