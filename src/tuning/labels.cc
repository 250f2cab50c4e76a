#include "tuning/labels.h"

#include <algorithm>

#include "core/names.h"
#include "rillet/text.h"
#include "tuning/cells.h"
#include "tuning/columns.h"

namespace rillet::tuning {
namespace {

/// More different whole numbers than this are no classes with names.
constexpr size_t kMostCountedNumbers = 50'000;

/// One spelling for "1", "1.0" and "+1", and for "TRUE" and "true".
std::string canonical_name(std::string_view cell, bool has_decimal_commas) {
  const std::optional<double> number = as_number(cell, has_decimal_commas);
  if (!number) return std::string(cell);
  if (cell.find_first_of(".,+") == std::string_view::npos) return folded_name(cell);
  return fmt::format("{}", *number);
}

void add_number(LabelSurvey& survey, double number) {
  survey.are_whole = survey.are_whole && number == std::floor(number);
  survey.least = std::min(survey.least, number);
  survey.greatest = std::max(survey.greatest, number);
}

void count(LabelSurvey& survey, const std::string& name, std::optional<double> number) {
  const bool is_counted =
      !number || (*number == std::floor(*number) && survey.counts.size() < kMostCountedNumbers);
  if (is_counted || survey.are_folders || survey.counts.contains(name)) ++survey.counts[name];
}

void add_name(LabelSurvey& survey, const Example& example, const std::string& name) {
  survey.are_names = true;
  survey.are_folders = example.file->kind == ExampleFile::Kind::folder;
  const std::optional<double> number = as_number(name, false);
  if (number) add_number(survey, *number);
  if (!number && survey.texts++ == 0)
    survey.first_text = fmt::format("{} has '{}'", example.where(), printable(name));
  count(survey, name, number);
}

void add_array(LabelSurvey& survey, const Array& label) {
  survey.shapes_vary = survey.shapes_vary || !survey.shape.is_compatible_with(label.shape());
  survey.shape = label.shape();
  double sum = 0;
  for (int64_t i = 0; i < label.size(); ++i) {
    const double number = label.view(i, {}).to_double();
    add_number(survey, number);
    sum += number;
    if (label.size() == 1) count(survey, fmt::format("{}", number), number);
  }
  const double rows = label.rank() == 0 ? 1
                                        : static_cast<double>(label.size()) /
                                              static_cast<double>(label.shape().dim(-1));
  survey.sum_to_one = survey.sum_to_one && std::abs(sum - rows) < 1e-3 * rows;
}

}  // namespace

std::vector<std::string> LabelSurvey::sorted_names() const {
  std::vector<std::string> names = keys_of(counts);
  if (texts == 0 && !are_folders)
    std::ranges::stable_sort(names, {},
                             [](const std::string& name) { return as_number(name, false); });
  return names;
}

Labels::Labels(const Examples& examples, const std::string& name) : examples_(examples) {
  for (const ExampleFile& file : *examples.impl().files) {
    const std::optional<std::string> own =
        file.find(file.kind == ExampleFile::Kind::folder ? "label" : name);
    if (!own) fail_for_missing_field(file, name, "Name the one that holds the labels with --label");
    names_[&file] = *own;
  }
}

Array Labels::read(const ExampleFile& file, const Fields& fields) const {
  const std::string& name = names_.at(&file);
  const auto found = fields.find(name);
  require(found != fields.end(), "it has no label '{}'", name);
  const Array& field = found->second;
  const bool is_text = field.dtype() == DType::string;
  if (!is_text && (file.kind == ExampleFile::Kind::arrays || field.rank() > 0)) return field;
  require(field.size() == 1, "its label '{}' has {} names, but an example can be of only one class",
          name, field.size());
  if (file.kind == ExampleFile::Kind::folder) {
    require(!field.item<std::string>().empty(), "it is not in the folder of a class");
    return field;
  }
  const std::string cell(trimmed(cell_text(field)));
  require(!cell.empty(), "its label '{}' is empty", name);
  if (cell.starts_with('[') && cell.find_first_not_of("0123456789-+.,e[] ") == std::string::npos)
    return numbers_in(cell, false);
  return Array::scalar(canonical_name(cell, file.has_decimal_commas));
}

LabelSurvey Labels::survey() const {
  LabelSurvey survey;
  const ExampleStream next = examples_.impl().stream();
  for (std::optional<Example> example; (example = next()); ++survey.total) {
    const ExampleFile& file = *example->file;
    const Array label =
        example->with_fields([&](const Fields& fields) { return read(file, fields); });
    label.dtype() == DType::string ? add_name(survey, *example, label.item<std::string>())
                                   : add_array(survey, label);
  }
  return survey;
}

}  // namespace rillet::tuning
