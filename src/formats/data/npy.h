// NumPy's .npy format, in a file of its own or in an archive.
#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include "formats/data/rows.h"
#include "formats/file.h"
#include "rillet/tensor.h"

namespace rillet::formats {

/// A file or an archive's member, read from start to end.
class NpyStream {
 public:
  using Reader = std::function<void(uint64_t offset, uint64_t count, void* destination)>;

  NpyStream(std::string name, uint64_t size, Reader reader, bool seeks = false)
      : name_(std::move(name)), size_(size), reader_(std::move(reader)), seeks_(seeks) {}

  bool seeks() const { return seeks_; }
  /// A copy that is `count` bytes further on.
  NpyStream ahead(uint64_t count) const {
    expect(count);
    NpyStream copy = *this;
    copy.offset_ += count;
    return copy;
  }

  const std::string& name() const { return name_; }
  void expect(uint64_t count) const {
    require_intact(count <= size_ - offset_, name_, "{} more bytes are needed, but it has only {}",
                   count, size_ - offset_);
  }
  void read(uint64_t count, void* destination) {
    expect(count);
    reader_(offset_, count, destination);
    offset_ += count;
  }
  /// The bytes grow as they arrive, since an archive can claim any size for a member.
  std::string read(uint64_t count) {
    constexpr uint64_t kPiece = 1 << 20;
    expect(count);
    std::string bytes;
    while (bytes.size() < count) {
      const size_t done = bytes.size();
      bytes.resize(std::min(count, done + kPiece));
      read(bytes.size() - done, &bytes[done]);
    }
    return bytes;
  }

 private:
  std::string name_;
  uint64_t size_;
  uint64_t offset_ = 0;
  Reader reader_;
  bool seeks_;
};

Tensor read_npy(NpyStream stream);
RowReader read_npy_rows(NpyStream stream);

/// An .npy file in two pieces, so that numbers are written from where they are.
struct EncodedNpy {
  std::string start;
  std::string_view numbers;
};

EncodedNpy encode_npy(const Array& array);

}  // namespace rillet::formats
