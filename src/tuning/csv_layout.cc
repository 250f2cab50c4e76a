#include "tuning/csv_layout.h"

#include <algorithm>
#include <tuple>

#include "tuning/cells.h"

namespace rillet::tuning {
namespace {

using formats::CsvDialect;
using formats::CsvRow;

/// The first rows as one dialect reads them.
class Reading {
 public:
  Reading(const formats::FileOpener& open, std::string_view compression, CsvDialect dialect)
      : dialect_(dialect) {
    constexpr size_t kSampleRows = 200;
    const formats::CsvRows next = formats::csv_rows(open(), compression, dialect);
    try {
      for (std::optional<CsvRow> row; rows_.size() < kSampleRows && (row = next());) {
        // Excel takes a first line such as "sep=;" for the name of the delimiter.
        if (!rows_.empty() || !row->cells[0].starts_with("sep=")) rows_.push_back(std::move(*row));
      }
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
      is_whole_ = false;
    }
    for (const CsvRow& row : rows_) widths_.push_back(row.cells.size());
    std::ranges::sort(widths_);
  }

  CsvLayout layout() const { return {dialect_, rows_.empty() ? CsvRow() : header()}; }

  /// Greater is likelier. A wrong delimiter cuts few rows, or cuts the data and not its header.
  auto plausibility() const {
    if (rows_.empty()) return std::tuple(false, int64_t{0}, false, false);
    return std::tuple(has_columns(), -header().place.line, is_whole_,
                      widths_.back() <= header().cells.size());
  }

 private:
  bool has_columns() const {
    return widths_[(widths_.size() - 1) / 2] > 1 ||
           rows_[0].cells.size() >= std::max<size_t>(widths_.back(), 2);
  }

  /// A title or a note above it is narrower than the rows.
  const CsvRow& header() const {
    if (!has_columns()) return rows_[0];
    const size_t usual = widths_[(widths_.size() - 1) * 9 / 10];
    return *std::ranges::find_if(rows_,
                                 [&](const CsvRow& row) { return row.cells.size() >= usual; });
  }

  CsvDialect dialect_;
  std::vector<CsvRow> rows_;
  std::vector<size_t> widths_;
  bool is_whole_ = true;
};

}  // namespace

CsvLayout find_csv_layout(const formats::FileOpener& open, std::string_view compression) {
  std::vector<Reading> readings;
  // Many files with tabs know no quoting.
  for (const CsvDialect dialect : {CsvDialect{','}, {';'}, {'\t'}, {'|'}, {'\t', false}})
    readings.emplace_back(open, compression, dialect);
  if (!std::get<0>(readings.back().plausibility())) readings.pop_back();
  CsvLayout layout = std::ranges::max_element(readings, {}, &Reading::plausibility)->layout();
  const std::vector<std::string>& names = layout.header.cells;
  const auto is_number = [](const std::string& name) {
    return as_number(name, false) || as_number(name, true);
  };
  require(names.empty() || !std::ranges::all_of(names, is_number),
          "{} has no header: line {} holds numbers. Add a line above it that names the columns",
          open().name(), layout.header.place.line);
  return layout;
}

}  // namespace rillet::tuning
