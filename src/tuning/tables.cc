// The files whose rows follow each other: CSV, JSON Lines and TFRecord.
#include <google/protobuf/stubs/common.h>

#include <algorithm>
#include <memory>

#include "core/limits.h"
#include "core/names.h"
#include "formats/byte_window.h"
#include "formats/data/example.h"
#include "formats/data/records.h"
#include "formats/keras/config.h"
#include "rillet/text.h"
#include "tuning/cells.h"
#include "tuning/csv_layout.h"
#include "tuning/example_file.h"

namespace rillet::tuning {
namespace {

using formats::FileOpener;
using formats::TextPlace;

/// The names of fields are taken from this many rows, since the first may lack some.
constexpr int64_t kNamingRows = 100;

struct PlacedRow {
  TextPlace place;
  std::function<Fields()> fields;
};
using PlacedRows = std::function<std::optional<PlacedRow>()>;
using RowsFrom = std::function<PlacedRows(TextPlace start)>;

/// A place to start reading, and the index of its row.
using Milestone = std::pair<int64_t, TextPlace>;

/// Gives the file its size and a cursor, from one pass over `all`. Milestones are so far apart that
/// they take next to no memory, and so close that reading from the last one takes microseconds.
void index_rows(ExampleFile& file, const PlacedRows& all, RowsFrom rows_from) {
  constexpr uint64_t kMilestoneBytes = 8192;
  constexpr int64_t kMilestoneRows = 32;
  const auto milestones = std::make_shared<std::vector<Milestone>>(1);
  for (std::optional<PlacedRow> row; (row = all()); ++file.size) {
    check_stop();
    const auto& [index, place] = milestones->back();
    const bool is_far =
        file.size >= index + kMilestoneRows || row->place.offset >= place.offset + kMilestoneBytes;
    if (file.seeks && file.size > 0 && is_far) milestones->emplace_back(file.size, row->place);
  }
  file.open = [milestones, rows_from = std::move(rows_from), path = file.path](int64_t /*epoch*/) {
    return [=, rows = PlacedRows(), next = int64_t{0}](int64_t index) mutable {
      const auto& [first, place] =
          *--std::ranges::upper_bound(*milestones, index, {}, &Milestone::first);
      if (!rows || index < next || first > next)
        std::tie(rows, next) = std::pair(rows_from(place), first);
      std::optional<PlacedRow> row;
      for (; next <= index; ++next) row = rows();
      require(row.has_value(), "{} has changed while it was in use", path);
      return Row{row->place.line, std::move(row->fields)};
    };
  };
}

ExampleFile text_file(const FileOpener& open, std::string_view compression) {
  const std::string path = open().name();
  return {.path = path,
          .kind = ExampleFile::Kind::table,
          .seeks = compression.empty(),
          .describe = [path](int64_t line) { return fmt::format("{}, line {}", path, line); }};
}

void add_names(const std::vector<std::string>& keys, std::vector<std::string>& names) {
  for (const std::string& key : keys) {
    if (std::ranges::count(names, key) == 0) names.push_back(key);
  }
}

/// Whether a cell is a number in which this mark cannot separate thousands.
bool shows_decimal_mark(std::string_view cell, char mark) {
  cell = trimmed(cell);
  const size_t place = cell.find(mark);
  if (place == std::string_view::npos || !as_number(cell, mark == ',')) return false;
  const std::string_view whole = cell.substr(0, place).substr(cell.starts_with('-') ? 1 : 0);
  return cell.size() - place != 4 || whole.starts_with('0') || whole.size() > 3;
}

/// The rows below the header. Joined files may repeat that.
formats::CsvRows data_rows(formats::CsvRows rows, const formats::CsvRow& header) {
  return [rows = std::move(rows), line = header.place.line, names = header.cells] {
    std::optional<formats::CsvRow> row = rows();
    while (row && (row->place.line <= line || row->cells == names)) row = rows();
    return row;
  };
}

void check_cells(const ExampleFile& file, const formats::CsvRow& row) {
  for (const std::string& cell : row.cells) {
    require(google::protobuf::internal::IsStructurallyValidUTF8(cell) &&
                cell.find('\0') == std::string::npos,
            "{}: '{}' is not UTF-8. Save the file as CSV UTF-8", file.describe(row.place.line),
            printable(cell.substr(0, 60)));
  }
  require(row.cells.size() <= file.names.size(),
          "{} has {} cells, but the header has {}. A cell that holds the delimiter needs quotes",
          file.describe(row.place.line), row.cells.size(), file.names.size());
}

Fields json_fields(const std::string& line) {
  const auto object = formats::Config::parse(line, "its JSON");
  require(object.is_dict(), "it is no JSON object. JSON Lines has one on each line");
  Fields fields;
  for (const std::string& key : object.keys()) {
    const formats::Config value = object[key];
    try {
      fields[key] = value.is_none() ? Array::scalar(std::string()) : value.array();
    } catch (const Error&) {
      fields[key] = Array::scalar(value.json());  // It is no array, and perhaps of no use.
    }
  }
  return fields;
}

/// Passes the rows on, and takes the names of the first ones' fields.
PlacedRows naming(PlacedRows rows, ExampleFile& file) {
  return [rows = std::move(rows), &file] {
    std::optional<PlacedRow> row = rows();
    if (!row || file.size >= kNamingRows) return row;
    try {
      add_names(keys_of(row->fields()), file.names);
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", file.describe(row->place.line), error.what());
    }
    return row;
  };
}

}  // namespace

ExampleFile open_csv(const FileOpener& open, std::string_view compression) {
  ExampleFile file = text_file(open, compression);
  const CsvLayout layout = find_csv_layout(open, compression);
  for (const std::string& cell : layout.header.cells) file.names.emplace_back(trimmed(cell));
  if (!file.names.empty()) check_cells(file, layout.header);
  const auto cells_from = [=](TextPlace start) {
    return data_rows(formats::csv_rows(open(), compression, layout.dialect, start), layout.header);
  };
  bool has_commas = false;
  bool has_points = false;
  const auto checked = [&, rows = cells_from({})]() -> std::optional<PlacedRow> {
    const std::optional<formats::CsvRow> row = rows();
    if (!row) return std::nullopt;
    check_cells(file, *row);
    for (const std::string& cell : row->cells) {
      has_commas = has_commas || shows_decimal_mark(cell, ',');
      has_points = has_points || shows_decimal_mark(cell, '.');
    }
    return PlacedRow{row->place, {}};
  };
  const auto names = std::make_shared<const std::vector<std::string>>(file.names);
  index_rows(file, checked, [=](TextPlace start) -> PlacedRows {
    return [names, rows = cells_from(start)]() -> std::optional<PlacedRow> {
      std::optional<formats::CsvRow> row = rows();
      if (!row) return std::nullopt;
      return PlacedRow{row->place, [names, cells = std::move(row->cells)] {
                         Fields fields;
                         for (size_t i = 0; i < names->size(); ++i)
                           fields.emplace((*names)[i],
                                          Array::scalar(i < cells.size() ? cells[i] : ""));
                         return fields;
                       }};
    };
  });
  file.has_decimal_commas = has_commas && !has_points;
  return file;
}

ExampleFile open_json_lines(const FileOpener& open, std::string_view compression) {
  ExampleFile file = text_file(open, compression);
  const auto rows_from = [=](TextPlace start) -> PlacedRows {
    const auto window = std::make_shared<formats::ByteWindow>(open(), compression, start.offset);
    return [window, number = start.line]() mutable -> std::optional<PlacedRow> {
      while (!window->peek(1).empty()) {
        const TextPlace place = {window->offset(), number++};
        std::string line(window->peek_line("\r\n"));
        window->skip(line.size());
        if (line.back() == '\r' && window->peek(1) == "\n") window->skip(1);
        if (line.starts_with(formats::kByteOrderMark))
          line.erase(0, formats::kByteOrderMark.size());
        if (!trimmed(line).empty())
          return PlacedRow{place, std::bind_front(json_fields, std::move(line))};
      }
      return std::nullopt;
    };
  };
  index_rows(file, naming(rows_from({}), file), rows_from);
  return file;
}

ExampleFile open_records(const FileOpener& open, std::string_view compression) {
  const std::string path = open().name();
  ExampleFile file = {
      .path = path,
      .kind = ExampleFile::Kind::arrays,
      .seeks = compression.empty(),
      .describe = [path](int64_t number) { return fmt::format("{}, record {}", path, number); }};
  const auto features_of = [](const std::string& record) {
    const formats::Example example(record);
    Fields fields;
    for (const std::string& key : example.keys()) {
      if (Array values = example.feature(key); values.defined()) fields[key] = std::move(values);
    }
    return fields;
  };
  const auto rows_from = [=](TextPlace start) -> PlacedRows {
    return [=, records = formats::tf_records(open(), compression, start.offset),
            number = start.line]() mutable -> std::optional<PlacedRow> {
      std::optional<formats::Record> record = records();
      if (!record) return std::nullopt;
      return PlacedRow{{record->position, number++},
                       std::bind_front(features_of, std::move(record->value))};
    };
  };
  index_rows(file, naming(rows_from({}), file), rows_from);
  return file;
}

}  // namespace rillet::tuning
