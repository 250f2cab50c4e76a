// Files that are a series of records.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/file.h"

namespace rillet::formats {

struct Record {
  /// Where in its file the record is: an offset, or the number of a record or line.
  uint64_t position = 0;
  std::string value;
};

/// Gives the next record, or nothing at the end. A damaged one is an error with its file and
/// offset. Memory does not grow with the file.
using RecordSource = std::function<std::optional<Record>()>;

// `compression` is "", "GZIP" or "ZLIB".

/// Verifies each record's checksums. An uncompressed file may be read from a later record's offset.
RecordSource tf_records(InputFile file, std::string_view compression, uint64_t start = 0);

/// Whether the bytes start with a length and its checksum.
bool starts_with_tf_record(std::string_view bytes);
/// How a TFRecord file is compressed, by its first bytes.
std::string_view tf_record_compression(InputFile& file);
/// A record as a TFRecord file holds it, with its length and checksums.
std::string framed_record(std::string_view record);

struct FixedLengthLayout {
  int64_t header_bytes = 0;
  int64_t record_bytes = 0;
  int64_t footer_bytes = 0;
  /// From the start of one record to that of the next. 0 means the length of a record.
  int64_t hop_bytes = 0;
};
RecordSource fixed_length_records(InputFile file, const FixedLengthLayout& layout,
                                  std::string_view compression);

/// Lines are numbered from 1, and lose their line ends.
RecordSource text_lines(InputFile file, int64_t header_lines, std::string_view compression = "");

}  // namespace rillet::formats
