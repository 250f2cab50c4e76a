#include "formats/byte_window.h"

#include <algorithm>
#include <utility>

#include "core/limits.h"
#include "formats/file_kinds.h"

namespace rillet::formats {
namespace {

constexpr uint64_t kWindowPiece = 1 << 16;

/// Many other files start with what could be its two bytes of header.
bool is_zlib_stream(const InputFile& file) try {
  ByteWindow(file, "ZLIB").peek(1);
  return true;
} catch (const Error& error) {
  if (error.code() != ErrorCode::data_loss) throw;
  return false;
}

}  // namespace

ByteWindow::ByteWindow(InputFile file, std::string_view compression, uint64_t start)
    : file_(std::move(file)),
      file_offset_(std::min(start, file_.size())),
      offset_(start),
      compressed_(!compression.empty()) {
  require(compression.empty() || compression == "GZIP" || compression == "ZLIB",
          "the compression must be '', 'GZIP' or 'ZLIB', not '{}'", compression);
  constexpr int kEitherHeader = 32;
  if (compressed_ && inflateInit2(&zlib_, MAX_WBITS + kEitherHeader) != Z_OK) {
    throw std::bad_alloc();
  }
}

ByteWindow::~ByteWindow() {
  if (compressed_) inflateEnd(&zlib_);
}

std::string_view ByteWindow::peek(uint64_t count) {
  if (compressed_) check_decompressed(count, name());
  while (buffer_.size() - start_ < count && refill()) {
  }
  return std::string_view(buffer_).substr(start_, count);
}

void ByteWindow::skip(uint64_t count) {
  for (uint64_t step = 1; count > 0 && step > 0; count -= step) {
    step = peek(std::min(count, kWindowPiece)).size();
    start_ += step;
    offset_ += step;
  }
}

std::string_view ByteWindow::peek_line(std::string_view ends) {
  for (uint64_t length = 256;; length *= 2) {
    const std::string_view bytes = peek(length);
    const size_t end = bytes.find_first_of(ends);
    if (end != std::string_view::npos) return bytes.substr(0, end + 1);
    if (bytes.size() < length) return bytes;
  }
}

void ByteWindow::refuse_known_kind(std::string_view expected) {
  InputFile start(name(), std::string_view(buffer_).substr(start_));
  formats::refuse_known_kind(start, expected);
}

std::string ByteWindow::next_piece() {
  // The first pieces are small, since a reader that seeks may want only a line.
  piece_bytes_ = std::min(2 * piece_bytes_, kWindowPiece);
  std::string piece = file_.read(file_offset_, std::min(piece_bytes_, file_.size() - file_offset_));
  file_offset_ += piece.size();
  return piece;
}

bool ByteWindow::refill() {
  buffer_.erase(0, std::exchange(start_, 0));
  charge_.resize(buffer_.size() + kWindowPiece);
  const bool file_ended = file_offset_ == file_.size();
  if (!compressed_) {
    buffer_ += next_piece();
    return !file_ended;
  }
  if (zlib_.avail_in == 0) {
    if (file_ended && between_streams_) return false;
    input_ = next_piece();
    zlib_.next_in = reinterpret_cast<Bytef*>(input_.data());
    zlib_.avail_in = input_.size();
  }
  buffer_.resize(buffer_.size() + kWindowPiece);
  zlib_.next_out = reinterpret_cast<Bytef*>(&buffer_[buffer_.size() - kWindowPiece]);
  zlib_.avail_out = kWindowPiece;
  const int status = inflate(&zlib_, Z_NO_FLUSH);
  buffer_.resize(buffer_.size() - zlib_.avail_out);
  require_intact(status == Z_OK || status == Z_STREAM_END, name(),
                 "it cannot be decompressed past offset {}: {}", offset_ + buffer_.size(),
                 zlib_.msg != nullptr ? zlib_.msg : "unexpected end of file");
  between_streams_ = status == Z_STREAM_END;
  if (between_streams_) inflateReset(&zlib_);  // Gzip files may be joined.
  return true;
}

std::string_view compression_of(InputFile& file) {
  if (file.read(0, std::min<uint64_t>(file.size(), 2)) == "\x1f\x8b") return "GZIP";
  return file.size() > 0 && is_zlib_stream(file) ? "ZLIB" : "";
}

}  // namespace rillet::formats
