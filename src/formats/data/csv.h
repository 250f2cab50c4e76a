// Reading and writing the rows of CSV files.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file.h"

namespace rillet::formats {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

/// Where a row of a text file starts.
struct TextPlace {
  uint64_t offset = 0;
  int64_t line = 1;
};

struct CsvDialect {
  char delimiter = ',';
  bool quotes = true;
};

struct CsvRow {
  TextPlace place;
  /// Without empty ones at the end. Line breaks within them are '\n'.
  std::vector<std::string> cells;
};

/// Gives each row that is not blank, and then nothing. Errors name the line.
using CsvRows = std::function<std::optional<CsvRow>()>;
CsvRows csv_rows(InputFile file, std::string_view compression, CsvDialect dialect,
                 TextPlace start = {});

/// With quotes, if it needs them.
std::string csv_cell(std::string_view text);

}  // namespace rillet::formats
