#include "formats/data/records.h"

#include <algorithm>
#include <utility>

#include "formats/byte_window.h"
#include "formats/bytes.h"

namespace rillet::formats {
namespace {

constexpr uint64_t kRecordHeaderSize = sizeof(uint64_t) + sizeof(uint32_t);

/// Takes `count` bytes and the checksum that follows them.
std::string take_checked(ByteWindow& window, uint64_t count, uint64_t record_offset) {
  const std::string_view bytes = window.peek(count + sizeof(uint32_t));
  require_intact(bytes.size() >= sizeof(uint32_t) && bytes.size() - sizeof(uint32_t) == count,
                 window.name(), "it ends within the record at offset {}", record_offset);
  std::string value(bytes.substr(0, count));
  require_intact(bytes.substr(count) == bytes_of(Checksum().add(value).masked()), window.name(),
                 "the record at offset {} fails its checksum", record_offset);
  window.skip(bytes.size());
  return value;
}

std::string with_checksum(std::string_view bytes) {
  return std::string(bytes).append(bytes_of(Checksum().add(bytes).masked()));
}

}  // namespace

std::string framed_record(std::string_view record) {
  return with_checksum(bytes_of(uint64_t{record.size()})) + with_checksum(record);
}

bool starts_with_tf_record(std::string_view bytes) {
  return bytes.size() >= kRecordHeaderSize &&
         bytes.starts_with(with_checksum(bytes.substr(0, sizeof(uint64_t))));
}

std::string_view tf_record_compression(InputFile& file) {
  // A record's length may begin as a compressed file does, but then its checksum follows.
  const bool is_plain =
      starts_with_tf_record(file.read(0, std::min(file.size(), kRecordHeaderSize)));
  return is_plain ? "" : compression_of(file);
}

RecordSource tf_records(InputFile file, std::string_view compression, uint64_t start) {
  const auto window = std::make_shared<ByteWindow>(std::move(file), compression, start);
  return [window]() -> std::optional<Record> {
    if (window->peek(1).empty()) return std::nullopt;
    const uint64_t offset = window->offset();
    if (offset == 0 && !starts_with_tf_record(window->peek(kRecordHeaderSize)))
      window->refuse_known_kind("a TFRecord file");
    const std::string length = take_checked(*window, sizeof(uint64_t), offset);
    return Record{offset, take_checked(*window, ByteReader(length, "").fixed<uint64_t>(), offset)};
  };
}

RecordSource fixed_length_records(InputFile file, const FixedLengthLayout& layout,
                                  std::string_view compression) {
  require(layout.record_bytes > 0 &&
              std::min({layout.header_bytes, layout.footer_bytes, layout.hop_bytes}) >= 0,
          "record_bytes must be positive, and the header, footer and hop cannot be negative");
  const auto window = std::make_shared<ByteWindow>(std::move(file), compression);
  window->skip(layout.header_bytes);
  return [window, layout, number = uint64_t{0}]() mutable -> std::optional<Record> {
    const uint64_t needed = checked_add(layout.record_bytes, layout.footer_bytes);
    const std::string_view bytes = window->peek(needed);
    if (bytes.size() < needed) return std::nullopt;
    Record record{number++, std::string(bytes.substr(0, layout.record_bytes))};
    window->skip(layout.hop_bytes > 0 ? layout.hop_bytes : layout.record_bytes);
    return record;
  };
}

RecordSource text_lines(InputFile file, int64_t header_lines, std::string_view compression) {
  const auto window = std::make_shared<ByteWindow>(std::move(file), compression);
  RecordSource next = [window, number = uint64_t{0}]() mutable -> std::optional<Record> {
    std::string line(window->peek_line());
    if (line.empty()) return std::nullopt;
    window->skip(line.size());
    if (line.back() == '\n') line.pop_back();
    std::erase(line, '\r');
    return Record{++number, std::move(line)};
  };
  while (header_lines-- > 0 && next()) {
  }
  return next;
}

}  // namespace rillet::formats
