// Counting the characters of strings against a memory budget. An array's buffer holds only the
// `std::string` objects, so what they allocate is charged here, for as long as the buffer lives.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace rillet {

class Array;

/// Counts the characters of new, empty strings against the thread's budget until the result is
/// destroyed. It is null if there is no budget.
std::shared_ptr<void> open_character_account(std::span<const std::string> strings);

/// Makes room in an element of an array, and charges for it first. Of any other string, it checks
/// only that the size is within the budget.
void reserve_characters(std::string& element, size_t size);

// Wherever a result can be many times larger than its operands, write it with these.

inline void assign_characters(std::string& element, std::string_view text) {
  if (text.size() > element.capacity()) reserve_characters(element, text.size());
  element.assign(text);
}

inline void append_characters(std::string& element, std::string_view text) {
  const size_t size = element.size() + text.size();
  if (size > element.capacity()) reserve_characters(element, size);
  element.append(text);
}

/// Charges for what was written in other ways to an array that is now complete. It does so once for
/// each buffer, and does nothing for other dtypes.
void count_characters(const Array& array);

}  // namespace rillet
