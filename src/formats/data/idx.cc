#include "rillet/idx.h"

#include <algorithm>
#include <bit>

#include "formats/byte_window.h"
#include "formats/data/rows.h"
#include "graph/handles.h"

namespace rillet {
namespace {

using formats::ByteWindow;
using formats::InputFile;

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

/// Two zeros, the dtype and the rank, then the dimensions, then the elements.
class IdxFile {
 public:
  explicit IdxFile(InputFile file)
      : bytes_(std::make_shared<ByteWindow>(file, compression_of(file))) {
    const std::string start(bytes_->peek(4));
    if (start.size() < 4 || start[0] != 0 || start[1] != 0 ||
        dtype_of_code(start[2]) == DType::invalid) {
      bytes_->refuse_known_kind("an IDX file");
      fail("{} is not an IDX file", bytes_->name());
    }
    bytes_->skip(start.size());
    const Array dims = take({DType::uint32, {static_cast<uint8_t>(start[3])}});
    type_ = {dtype_of_code(start[2]), dims.to_ints()};
  }

  const Type& type() const { return type_; }

  /// Reads big-endian numbers.
  Array take(const Type& type) {
    const std::string_view bytes = bytes_->peek(type.bytes());
    if (bytes.size() < type.bytes()) {
      fail(ErrorCode::data_loss, "{} is truncated: {} takes {} bytes, but {} are left",
           bytes_->name(), type, type.bytes(), bytes.size());
    }
    Array array(type);
    auto* data = static_cast<char*>(array.mutable_raw());
    bytes_->skip(bytes.copy(data, bytes.size()));
    const size_t width = size_of(type.dtype);
    if (std::endian::native == std::endian::little && width > 1) {
      for (size_t i = 0; i < array.bytes(); i += width) std::reverse(data + i, data + i + width);
    }
    return array;
  }

  /// This also makes zlib verify its checksum.
  void expect_end() {
    const uint64_t end = bytes_->offset();
    bytes_->skip(UINT64_MAX);
    require(bytes_->offset() == end, "{} has {} bytes after its {}", bytes_->name(),
            bytes_->offset() - end, type_);
  }

 private:
  std::shared_ptr<ByteWindow> bytes_;
  Type type_;
};

}  // namespace

Tensor load_idx(const std::string& path) {
  IdxFile file(InputFile::file_or_pipe(path));
  Array array = file.take(file.type());
  file.expect_end();
  return to_tensor(std::move(array));
}

formats::RowReader formats::idx_rows(InputFile source) {
  IdxFile file(std::move(source));
  return {file.type().shape, [file, row = int64_t{0}]() mutable {
            const auto& [dtype, shape] = file.type();
            Array array = file.take({dtype, shape.slice(1, shape.rank())});
            if (++row == shape[0]) file.expect_end();
            return array;
          }};
}

}  // namespace rillet
