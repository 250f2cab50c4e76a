#include "core/array_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/dispatch.h"

namespace rillet {
namespace {

/// The index that follows `index` among those shown along an axis.
int64_t next_shown(int64_t index, int64_t size, const TextLayout& layout) {
  const bool skips =
      layout.edge >= 0 && index + 1 == layout.edge && size - layout.edge > layout.edge;
  return skips ? size - layout.edge : index + 1;
}

class NestedWriter {
 public:
  NestedWriter(const Shape& shape, const TextLayout& layout, const std::vector<std::string>& words)
      : shape_(shape), layout_(layout), next_word_(words.begin()) {}

  void write(int axis) {
    text += '[';
    if (layout_.edge == 0 && shape_[axis] > 0) text += "...";
    for (int64_t index = 0, previous = -1; layout_.edge != 0 && index < shape_[axis];
         previous = index, index = next_shown(index, shape_[axis], layout_)) {
      if (index > previous + 1) {
        separate(axis, 3);
        text += "...";
      }
      const bool is_row = axis + 1 == shape_.rank();
      if (index > 0) separate(axis, is_row ? next_word_->size() : 0);
      if (is_row) {
        text += *next_word_++;
      } else {
        write(axis + 1);
      }
    }
    text += ']';
  }

  std::string text;

 private:
  void separate(int axis, size_t next_length) {
    const int inner_axes = shape_.rank() - axis - 1;
    if (inner_axes == 0) {
      // Each row leaves room for all the closing brackets.
      if (text.size() - line_start_ + 1 + next_length + shape_.rank() <= layout_.width) {
        text += ' ';
        return;
      }
      text.erase(text.find_last_not_of(' ') + 1);
    }
    text.append(std::max(inner_axes, 1), '\n');
    line_start_ = text.size();
    text.append(axis + 1, ' ');
  }

  const Shape& shape_;
  const TextLayout& layout_;
  std::vector<std::string>::const_iterator next_word_;
  size_t line_start_ = 0;
};

constexpr int kMostDecimals = 8;

/// A floating element, and the number with the fewest digits that its dtype reads back as it.
struct Number {
  double exact;
  double shortest;
};

template <class T>
Number to_number(T element) {
  const double exact = element;
  if (!std::isfinite(exact) || std::is_same_v<T, double>) return {exact, exact};
  for (int decimals = 0;; ++decimals) {
    const std::string text = fmt::format("{:.{}e}", exact, decimals);
    double parsed = 0;
    std::from_chars(text.data(), text.data() + text.size(), parsed);
    if (static_cast<double>(T(static_cast<float>(parsed))) == exact) return {exact, parsed};
  }
}

/// How many digits follow the point in the shortest text of `number`.
int count_decimals(double number, std::chars_format format) {
  std::array<char, 64> buffer{};
  char* end = std::to_chars(buffer.begin(), buffer.end(), number, format).ptr;
  end = std::find(buffer.begin(), end, 'e');
  return static_cast<int>(std::max<ptrdiff_t>(end - std::find(buffer.begin(), end, '.') - 1, 0));
}

bool needs_exponents(const std::vector<Number>& numbers) {
  double largest = 0;
  double smallest = HUGE_VAL;
  for (const Number& number : numbers) {
    if (!std::isfinite(number.exact) || number.exact == 0) continue;
    largest = std::max(largest, std::abs(number.shortest));
    smallest = std::min(smallest, std::abs(number.shortest));
  }
  return largest >= 1e8 || smallest < 1e-4 || largest / smallest > 1e3;
}

/// At most eight decimals, without zeros at the end of them: "1.5", "2." or "1.5e-07".
std::string trimmed_text(const Number& number, bool with_exponent) {
  const int needed = count_decimals(
      number.shortest, with_exponent ? std::chars_format::scientific : std::chars_format::fixed);
  const double value = needed > kMostDecimals ? number.exact : number.shortest;
  const int decimals = std::min(needed, kMostDecimals);
  std::string text = with_exponent ? fmt::format("{:#.{}e}", value, decimals)
                                   : fmt::format("{:#.{}f}", value, decimals);
  const size_t end = std::min(text.find('e'), text.size());
  const size_t last = text.find_last_not_of('0', end - 1);
  return text.erase(last + 1, end - last - 1);
}

size_t decimals_in(const std::string& text) {
  return std::min(text.find('e'), text.size()) - text.find('.') - 1;
}

void align_right(std::vector<std::string>& words, size_t width = 0) {
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
}

/// Words of one length whose points line up. An imaginary part has a sign and ends in j.
std::vector<std::string> float_words(const std::vector<Number>& numbers, bool imaginary) {
  const bool with_exponent = needs_exponents(numbers);
  std::vector<std::string> words;
  size_t decimals = 0;
  for (const Number& number : numbers) {
    const bool is_finite = std::isfinite(number.exact);
    if (is_finite) {
      words.push_back(trimmed_text(number, with_exponent));
      decimals = std::max(decimals, decimals_in(words.back()));
    } else {
      words.emplace_back(std::isnan(number.exact) ? "nan" : number.exact > 0 ? "inf" : "-inf");
    }
  }
  for (size_t i = 0; i < words.size(); ++i) {
    std::string& word = words[i];
    const size_t missing = std::isfinite(numbers[i].exact) ? decimals - decimals_in(word) : 0;
    if (with_exponent && missing > 0) word = fmt::format("{:#.{}e}", numbers[i].exact, decimals);
    if (imaginary) word = (word[0] == '-' ? "" : "+") + word + 'j';
    if (!with_exponent) word.append(missing, ' ');
  }
  align_right(words);
  return words;
}

/// A scalar keeps all its digits: "1.0", "0.25" or "1e-07".
std::string scalar_text(const Number& number, bool keeps_point) {
  if (std::isnan(number.exact)) return "nan";
  const std::string text = fmt::format("{}", number.shortest);
  return keeps_point && text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

template <class T>
std::vector<std::string> complex_words(std::span<const T> all, const Ints& offsets,
                                       bool is_scalar) {
  std::vector<Number> real_parts;
  std::vector<Number> imaginary_parts;
  for (const int64_t offset : offsets) {
    real_parts.push_back(to_number(all[offset].real()));
    imaginary_parts.push_back(to_number(all[offset].imag()));
  }
  if (is_scalar) {
    const std::string imaginary = scalar_text(imaginary_parts[0], false);
    return {fmt::format("({}{}{}j)", scalar_text(real_parts[0], false),
                        imaginary[0] == '-' ? "" : "+", imaginary)};
  }
  std::vector<std::string> words = float_words(real_parts, false);
  const std::vector<std::string> tails = float_words(imaginary_parts, true);
  for (size_t i = 0; i < words.size(); ++i) words[i] += tails[i];
  return words;
}

template <class T>
std::vector<std::string> words_of(std::span<const T> all, const Ints& offsets, bool is_scalar) {
  std::vector<std::string> words;
  if constexpr (kIsComplex<T>) {
    words = complex_words(all, offsets, is_scalar);
  } else if constexpr (is_floating(dtype_of<T>)) {
    std::vector<Number> numbers;
    for (const int64_t offset : offsets) numbers.push_back(to_number(all[offset]));
    words = is_scalar ? std::vector{scalar_text(numbers[0], true)} : float_words(numbers, false);
  } else if constexpr (std::is_same_v<T, std::string>) {
    for (const int64_t at : offsets)
      words.push_back(is_scalar ? all[at] : in_quotes(all[at], '\''));
  } else if constexpr (std::is_same_v<T, bool>) {
    for (const int64_t offset : offsets) words.emplace_back(all[offset] ? "True" : "False");
    if (!is_scalar) align_right(words, 5);
  } else {
    for (const int64_t offset : offsets) words.push_back(std::to_string(all[offset]));
    align_right(words);
  }
  return words;
}

}  // namespace

Ints shown_offsets(const Shape& shape, const TextLayout& layout) {
  if (shape.num_elements() == 0 || (layout.edge == 0 && shape.rank() > 0)) return {};
  Ints offsets = {0};
  for (const int64_t size : shape) {
    Ints finer;
    for (const int64_t offset : offsets) {
      for (int64_t index = 0; index < size; index = next_shown(index, size, layout)) {
        finer.push_back(offset * size + index);
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

std::string nested_text(const Shape& shape, const TextLayout& layout,
                        const std::vector<std::string>& words) {
  if (shape.rank() == 0) return words[0];
  if (shape.num_elements() == 0) return "[]";
  NestedWriter writer(shape, layout, words);
  writer.write(0);
  return std::move(writer.text);
}

std::string in_quotes(std::string_view bytes, char quote) {
  constexpr std::string_view kSpecial = "\n\r\t\\";
  std::string text(1, quote);
  for (const char byte : bytes) {
    const auto code = static_cast<uint8_t>(byte);
    if (const size_t special = kSpecial.find(byte); special != std::string_view::npos) {
      text += {'\\', "nrt\\"[special]};
    } else if (byte == quote || byte == '\'') {
      text += {'\\', byte};
    } else if (code < ' ' || code == 0x7F) {
      text += fmt::format("\\{:03o}", code);
    } else {
      text += byte;
    }
  }
  return text + quote;
}

std::string numpy_text(const Array& array) {
  if (array.dtype() == DType::resource || array.dtype() == DType::variant) {
    return fmt::format("<{}>", array.type());
  }
  const TextLayout layout = {.edge = array.size() > 1000 ? 3 : -1, .width = 75};
  const Ints offsets = shown_offsets(array.shape(), layout);
  std::vector<std::string> words;
  dispatch(kBoolType | kRealTypes | kComplexTypes | kStringType, array.dtype(),
           [&]<class T>() { words = words_of(array.data<T>(), offsets, array.rank() == 0); });
  return nested_text(array.shape(), layout, words);
}

}  // namespace rillet
