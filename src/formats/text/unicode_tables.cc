#include "formats/text/unicode_tables.h"

#include <re2/unicode_groups.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "core/check.h"
#include "core/memory_budget.h"

namespace rillet::formats {
namespace {

utf8proc_option_t options_for(NormalForm form) {
  constexpr std::array<int, 5> kOptions = {
      UTF8PROC_COMPOSE, UTF8PROC_DECOMPOSE, UTF8PROC_COMPOSE | UTF8PROC_COMPAT,
      UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT,
      UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE};
  return static_cast<utf8proc_option_t>(kOptions[static_cast<size_t>(form)] | UTF8PROC_STABLE);
}

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

class Normalizer {
 public:
  Normalizer(NormalForm form, std::string& text) : options_(options_for(form)), text_(text) {}

  void add(int32_t code) {
    constexpr int kLongestDecomposition = 18;
    std::array<int32_t, kLongestDecomposition> parts{};
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), options_, nullptr);
    require(count >= 0 && count <= kLongestDecomposition, "U+{:X} cannot be normalised", code);
    require_room(std::ssize(codes_), sizeof(int32_t));
    codes_.insert(codes_.end(), parts.begin(), parts.begin() + count);
  }

  void flush() {
    if (codes_.empty()) return;
    // utf8proc's own ordering of the marks takes quadratic time.
    for (auto mark = codes_.begin();
         (mark = std::find_if(mark, codes_.end(), is_combining)) != codes_.end();) {
      const auto end = std::find_if_not(mark, codes_.end(), is_combining);
      if (end - mark > 1) std::ranges::stable_sort(mark, end, {}, combining_class);
      mark = end;
    }
    codes_.push_back(0);  // Room for a terminator.
    const auto bytes = utf8proc_reencode(codes_.data(), std::ssize(codes_) - 1, options_);
    text_.append(reinterpret_cast<const char*>(codes_.data()), bytes);
    codes_.clear();
  }

 private:
  utf8proc_option_t options_;
  std::string& text_;
  std::vector<int32_t> codes_;
};

struct ScriptRange {
  int32_t first;
  int32_t last;
  int script;
};

// RE2's groups are the general categories, whose names have at most two letters, and the scripts.
std::vector<ScriptRange> list_scripts() {
  std::vector<ScriptRange> ranges;
  for (int script = 0; script < re2::num_unicode_groups; ++script) {
    const re2::UGroup& group = re2::unicode_groups[script];
    const std::string_view name = group.name;
    if (name.size() <= 2 && name != "Yi") continue;
    for (const auto range : std::span(group.r16, group.nr16))
      ranges.push_back({range.lo, range.hi, script});
    for (const auto range : std::span(group.r32, group.nr32))
      ranges.push_back({range.lo, range.hi, script});
  }
  std::ranges::sort(ranges, {}, &ScriptRange::last);
  return ranges;
}

}  // namespace

std::string normalized(std::string_view text, NormalForm form) {
  const auto is_ascii = [&](size_t i) {
    return i >= text.size() || static_cast<uint8_t>(text[i]) < 0x80;
  };
  std::string result;
  result.reserve(text.size());
  Normalizer normalizer(form, result);
  while (!text.empty()) {
    int32_t code = 0;
    // ASCII joins nothing before it, and only its case can change.
    const bool stands_alone = is_ascii(0) && is_ascii(1);
    const auto size = stands_alone ? -1
                                   : utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()),
                                                      std::ssize(text), &code);
    if (size > 0) {
      normalizer.add(code);
    } else {
      normalizer.flush();
      const bool folds = form == NormalForm::nfkc_casefold && text[0] >= 'A' && text[0] <= 'Z';
      result += folds ? static_cast<char>(text[0] - 'A' + 'a') : text[0];
    }
    text.remove_prefix(std::max<int64_t>(size, 1));
  }
  normalizer.flush();
  return result;
}

bool is_white_space(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_punctuation(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

bool is_combining(int32_t code) { return combining_class(code) != 0; }

int script_of(int32_t code) {
  static const auto* const ranges = new std::vector(list_scripts());
  const auto range = std::ranges::lower_bound(*ranges, code, {}, &ScriptRange::last);
  return range != ranges->end() && range->first <= code ? range->script : -1;
}

}  // namespace rillet::formats
