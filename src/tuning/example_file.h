// One file or folder of examples, as rows of named fields that no model has shaped yet.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/array.h"
#include "formats/file.h"
#include "rillet/dataset.h"

namespace rillet::tuning {

/// A cell of a table, or a folder's "file" and "label", is a scalar string.
using Fields = std::map<std::string, Array>;

struct Row {
  /// Its line, or else its place among the file's rows.
  int64_t number;
  /// It holds all that it needs, and may be called on any thread.
  std::function<Fields()> fields;
};

struct ExampleFile {
  enum class Kind : uint8_t { table, folder, arrays };
  /// Gives the row with this index. Unless the file `seeks`, indices must rise.
  using Cursor = std::function<Row(int64_t index)>;

  std::string path;
  Kind kind;
  int64_t size = 0;
  bool seeks = true;
  /// Of its fields, in its own order. A table's may repeat, and the first of those is the field.
  std::vector<std::string> names = {};
  /// Why some further ones are of no use.
  std::map<std::string, std::string> misfits = {};
  bool has_decimal_commas = false;
  /// Whether a field has the same shape in every row.
  bool is_rectangular = false;
  std::function<Cursor(int64_t epoch)> open = {};
  /// Such as "reviews.csv, line 17".
  std::function<std::string(int64_t number)> describe = {};

  /// The one of `names` that is this, but for case and outer spaces. Throws if several are.
  std::optional<std::string> find(const std::string& name) const;
};

/// The files that a user's path stands for.
std::vector<ExampleFile> open_example_files(const std::string& path);
ExampleFile dataset_as_file(const Dataset& dataset);

// These read the whole file once, to count and check its rows.
ExampleFile open_csv(const formats::FileOpener& open, std::string_view compression);
ExampleFile open_json_lines(const formats::FileOpener& open, std::string_view compression);
ExampleFile open_records(const formats::FileOpener& open, std::string_view compression);

}  // namespace rillet::tuning
