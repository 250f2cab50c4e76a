#include "tuning/columns.h"

#include <algorithm>
#include <set>

#include "core/names.h"
#include "formats/data/folders.h"
#include "tuning/cells.h"

namespace rillet::tuning {
namespace {

using Names = std::vector<std::string>;

std::vector<Row> first_rows(const ExampleFile& file) {
  constexpr int64_t kSampleRows = 20;
  std::vector<Row> rows;
  const ExampleFile::Cursor cursor = file.open(0);
  for (int64_t i = 0; i < std::min(file.size, kSampleRows); ++i) rows.push_back(cursor(i));
  return rows;
}

/// Throws if the name is in a cell, since then a title was taken for the header.
void refuse_lower_header(const ExampleFile& file, const std::string& name) {
  if (file.kind != ExampleFile::Kind::table) return;
  for (const Row& row : first_rows(file)) {
    for (const auto& [key, cell] : row.fields()) {
      require(folded_name(cell_text(cell, 1)) != folded_name(name),
              "{} seems to be the header, since it has '{}'. Remove the lines above it",
              file.describe(row.number), name);
    }
  }
}

/// What most of a field's first values are.
enum class Holds : uint8_t { numbers, media, text };

Holds survey_field(const ExampleFile& file, const std::vector<Fields>& sample,
                   const std::string& name) {
  std::map<Holds, int> votes;
  for (const Fields& fields : sample) {
    const auto found = fields.find(name);
    if (found == fields.end() || found->second.size() == 0) continue;
    if (found->second.dtype() != DType::string) return Holds::numbers;
    const std::string_view cell = trimmed(found->second.data<std::string>()[0]);
    const bool is_media = file.kind == ExampleFile::Kind::table
                              ? formats::is_media_name(std::string(cell))
                              : is_encoded_media(cell);
    const bool is_numeric = as_number(cell, file.has_decimal_commas) ||
                            cell.find_first_not_of("0123456789-+.,e[] ") == std::string_view::npos;
    if (!cell.empty()) ++votes[is_media ? Holds::media : is_numeric ? Holds::numbers : Holds::text];
  }
  const auto count = [](const auto& entry) { return entry.second; };
  return votes.empty() ? Holds::numbers : std::ranges::max_element(votes, {}, count)->first;
}

/// Empty unless there is just one way.
Names fitting_columns(const ExampleFile& file, const Names& unused, const TensorSpec& spec) {
  std::vector<Fields> sample;
  for (const Row& row : first_rows(file)) sample.push_back(row.fields());
  std::map<Holds, Names> by_kind;
  for (const std::string& name : unused) by_kind[survey_field(file, sample, name)].push_back(name);
  if (unused.size() == 1) return unused;
  const bool is_path = file.kind == ExampleFile::Kind::table;
  if (by_kind[Holds::media].size() == 1 && (spec.dtype != DType::string || !is_path))
    return by_kind[Holds::media];
  if (spec.dtype == DType::string)
    return by_kind[Holds::text].size() == 1 ? by_kind[Holds::text] : Names();
  if (file.kind != ExampleFile::Kind::table || !spec.shape.has_rank()) return {};
  const int64_t width =
      spec.shape.slice(std::min(1, spec.shape.rank()), spec.shape.rank()).num_elements();
  if (std::ssize(unused) == width) return unused;
  return std::ssize(by_kind[Holds::numbers]) == width ? by_kind[Holds::numbers] : Names();
}

/// Empty unless the file has them all.
Names found_in(const ExampleFile& file, const Names& wanted) {
  Names found;
  for (const std::string& name : wanted) {
    const std::optional<std::string> own = file.find(name);
    if (!own) return {};
    found.push_back(*own);
  }
  return found;
}

void require_fields(const ExampleFile& file, const Names& wanted, const std::string& input) {
  for (const std::string& name : wanted) {
    if (!file.find(name))
      fail_for_missing_field(
          file, name, fmt::format("The input '{0}' needs it, or others: --column {0}=A,B", input));
  }
}

}  // namespace

void fail_for_missing_field(const ExampleFile& file, const std::string& name,
                            std::string_view advice) {
  refuse_lower_header(file, name);
  fail(ErrorCode::not_found, "{} has no '{}', but only: {}. {}", file.path, name,
       join(file.names, kNamesInMessage), advice);
}

Columns choose_columns(const ExampleFile& file, const Signature& signature,
                       const std::string& label, const Columns& given, const Columns& saved) {
  for (const auto& [input, names] : given) find_named(signature.inputs, input, "input");
  Columns columns;
  Names unmatched;
  std::set<std::string> used = {"", file.find(label).value_or("")};
  for (const auto& [input, entry] : signature.inputs) {
    if (given.contains(input)) require_fields(file, given.at(input), input);
    Names names = given.contains(input) ? found_in(file, given.at(input)) : Names();
    if (names.empty() && saved.contains(input)) names = found_in(file, saved.at(input));
    if (names.empty()) names = found_in(file, {input});
    if (names.empty()) unmatched.push_back(input);
    used.insert(names.begin(), names.end());
    columns[input] = names;
  }
  if (file.kind == ExampleFile::Kind::folder) used.insert("label");
  for (const std::string& input : unmatched) {
    const Names expected = saved.contains(input) ? saved.at(input) : Names{input};
    Names unused;
    std::ranges::copy_if(file.names, std::back_inserter(unused),
                         [&](const auto& name) { return !used.contains(name); });
    // Several columns under other names may well be in another order.
    if (unmatched.size() == 1 && (expected.size() == 1 || file.kind != ExampleFile::Kind::table))
      columns[input] =
          found_in(file, fitting_columns(file, unused, signature.inputs.at(input).spec));
    if (columns[input].empty()) require_fields(file, expected, input);
    refuse_lower_header(file, expected[0]);
    constexpr int64_t kMostWordsInName = 5;
    require(
        std::ranges::count(columns[input][0], ' ') < kMostWordsInName,
        "{} seems to have no header, since that would be '{}'. Add one, or give --column {}=NAME",
        file.path, columns[input][0], input);
  }
  return columns;
}

}  // namespace rillet::tuning
