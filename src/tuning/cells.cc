#include "tuning/cells.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <locale>
#include <sstream>

#include "formats/keras/config.h"
#include "graph/handles.h"
#include "rillet/math.h"
#include "rillet/text.h"

namespace rillet::tuning {
namespace {

template <class T>
std::optional<T> parse_whole(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  T number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

std::string element_text(const Array& values, int64_t index) {
  const Array one = values.view(index, {});
  if (one.dtype() == DType::string) return one.item<std::string>();
  if (one.dtype() == DType::boolean) return one.item<bool>() ? "true" : "false";
  if (one.dtype() == DType::uint64) return std::to_string(one.item<uint64_t>());
  if (is_integer(one.dtype())) return std::to_string(one.to_int());
  if (one.dtype() == DType::float64) return fmt::format("{}", one.to_double());
  return is_floating(one.dtype()) ? fmt::format("{}", static_cast<float>(one.to_double()))
                                  : to_string(to_tensor(one));
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  for (size_t before = SIZE_MAX; text.size() < before;) {
    before = text.size();
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  }
  return text;
}

std::string folded_name(std::string_view name) {
  std::string lower(trimmed(name));
  for (char& letter : lower) letter = std::tolower(letter, std::locale::classic());
  return lower;
}

std::optional<double> as_number(std::string_view cell, bool has_decimal_commas) {
  if (cell.size() > 100) return std::nullopt;
  std::string text = folded_name(cell);
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  if (has_decimal_commas && text.find('.') != std::string::npos) return std::nullopt;
  if (has_decimal_commas) std::ranges::replace(text, ',', '.');
  const std::optional<double> number = parse_whole<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

Array numbers_in(std::string_view cell, bool has_decimal_commas) {
  cell = trimmed(cell);
  require(!cell.empty(), "it is empty, but a number is needed");
  if (const auto whole = parse_whole<int64_t>(cell)) return Array::scalar(*whole);
  if (const auto number = as_number(cell, has_decimal_commas)) return Array::scalar(*number);
  if (cell.starts_with('[') && cell.find(',') != std::string_view::npos)
    return formats::Config::parse(cell, "its list").array();
  if (cell.starts_with('[') && cell.ends_with(']')) cell = cell.substr(1, cell.size() - 2);
  std::vector<double> numbers;
  std::istringstream words{std::string(cell)};
  for (std::string word; words >> word;) {
    const std::optional<double> number = as_number(word, has_decimal_commas);
    require(number.has_value(),
            "'{}' is no number. Write those with a decimal {}, and without units or separators of "
            "thousands",
            printable(cell.substr(0, 60)),
            has_decimal_commas ? "comma, as the file's others" : "point");
    numbers.push_back(*number);
  }
  return to_array(Tensor::of(numbers));
}

bool is_encoded_media(std::string_view bytes) {
  return std::ranges::any_of(std::array{"\x89PNG", "\xff\xd8\xff", "GIF8", "RIFF"},
                             [&](const char* magic) { return bytes.starts_with(magic); });
}

std::string cell_text(const Array& values, int64_t most_elements) {
  if (values.size() == 1) return element_text(values, 0);
  std::string text = "[";
  for (int64_t i = 0; i < std::min(values.size(), most_elements); ++i)
    text += (i > 0 ? ", " : "") + element_text(values, i);
  return text + (values.size() > most_elements ? ", ...]" : "]");
}

}  // namespace rillet::tuning
