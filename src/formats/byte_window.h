#pragma once

#include <zlib.h>

#include <string>
#include <string_view>

#include "core/memory_budget.h"
#include "formats/file.h"

namespace rillet::formats {

/// A window that moves through a file's bytes, decompressed if need be.
class ByteWindow {
 public:
  /// `compression` is "", "GZIP" or "ZLIB". Only without one can it `start` further on.
  ByteWindow(InputFile file, std::string_view compression, uint64_t start = 0);
  ByteWindow(const ByteWindow&) = delete;
  ByteWindow& operator=(const ByteWindow&) = delete;
  ~ByteWindow();

  const std::string& name() const { return file_.name(); }
  uint64_t offset() const { return offset_; }

  /// The next `count` bytes, or fewer at the end. They are valid until the next call.
  std::string_view peek(uint64_t count);
  void skip(uint64_t count);
  /// The bytes up to and with the first of `ends`, or all that are left. It does not move on.
  std::string_view peek_line(std::string_view ends = "\n");
  /// Throws if the bytes at hand start a file of a well-known kind, as `refuse_known_kind` does.
  void refuse_known_kind(std::string_view expected);

 private:
  std::string next_piece();
  /// False at the end.
  bool refill();

  InputFile file_;
  uint64_t file_offset_ = 0;
  uint64_t piece_bytes_ = 2048;
  std::string buffer_;
  MemoryCharge charge_;
  size_t start_ = 0;
  uint64_t offset_ = 0;

  bool compressed_;
  bool between_streams_ = true;
  std::string input_;
  z_stream zlib_{};
};

/// "GZIP", "ZLIB" or "", by the file's first bytes.
std::string_view compression_of(InputFile& file);

}  // namespace rillet::formats
