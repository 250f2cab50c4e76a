#include "formats/data/csv.h"

#include <csv.h>

#include <memory>
#include <utility>

#include "formats/byte_window.h"

namespace rillet::formats {
namespace {

/// Feeds libcsv a line at a time, so that it knows where each row starts.
class CsvReader {
 public:
  CsvReader(InputFile file, std::string_view compression, CsvDialect dialect, TextPlace start)
      : window_(std::move(file), compression, start.offset), line_(start.line) {
    csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser_, dialect.delimiter);
    if (!dialect.quotes) csv_set_quote(&parser_, '\0');
    if (start.offset == 0 && window_.peek(kByteOrderMark.size()) == kByteOrderMark)
      window_.skip(kByteOrderMark.size());
  }
  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;
  ~CsvReader() { csv_free(&parser_); }

  std::optional<CsvRow> next() {
    for (row_.cells.clear(); row_.cells.empty();) {
      if (window_.peek(1).empty()) return std::nullopt;
      row_.place = {window_.offset(), line_};
      read_row();
      while (!row_.cells.empty() && row_.cells.back().find_first_not_of(" \t") == std::string::npos)
        row_.cells.pop_back();
    }
    return std::exchange(row_, {});
  }

 private:
  static void add_cell(void* text, size_t size, void* self) {
    static_cast<CsvReader*>(self)->row_.cells.emplace_back(
        std::string_view(static_cast<char*>(text), size));
  }
  static void end_row(int /*last*/, void* self) {
    static_cast<CsvReader*>(self)->is_in_row_ = false;
  }

  void read_row() {
    do {
      std::string line(window_.peek_line("\r\n"));
      if (line.empty()) return expect_parsed(csv_fini(&parser_, add_cell, end_row, this) == 0);
      window_.skip(line.size());
      if (line.back() == '\r' && window_.peek(1) == "\n") window_.skip(1);
      if (line.back() == '\r') line.back() = '\n';
      ++line_;
      is_in_row_ |= line.find_first_not_of(" \t\n") != std::string::npos;
      expect_parsed(csv_parse(&parser_, line.data(), line.size(), add_cell, end_row, this) ==
                    line.size());
    } while (is_in_row_);
  }

  void expect_parsed(bool has_succeeded) {
    if (!has_succeeded && csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
    require(has_succeeded,
            "{}, line {}: a quote is out of place or never closed. A cell that has one must be "
            "in quotes itself, with its own doubled",
            window_.name(), row_.place.line);
  }

  ByteWindow window_;
  csv_parser parser_{};
  int64_t line_;
  CsvRow row_;
  bool is_in_row_ = false;
};

}  // namespace

CsvRows csv_rows(InputFile file, std::string_view compression, CsvDialect dialect,
                 TextPlace start) {
  return [reader = std::make_shared<CsvReader>(std::move(file), compression, dialect, start)] {
    return reader->next();
  };
}

std::string csv_cell(std::string_view text) {
  const bool is_plain = text.find_first_of(",;\t\"\r\n") == std::string_view::npos &&
                        !text.starts_with(' ') && !text.ends_with(' ');
  if (is_plain) return std::string(text);
  std::string quoted(csv_write(nullptr, 0, text.data(), text.size()), '\0');
  csv_write(quoted.data(), quoted.size(), text.data(), text.size());
  return quoted;
}

}  // namespace rillet::formats
