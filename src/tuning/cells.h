// Between the text of a table's cells and values.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/array.h"

namespace rillet::tuning {

std::string_view trimmed(std::string_view text);
/// Trimmed, and with ASCII in lower case.
std::string folded_name(std::string_view name);

/// A finite number, or true or false.
std::optional<double> as_number(std::string_view cell, bool has_decimal_commas);
/// One number, several between spaces, or JSON's lists of them: as int64 if all are written so, and
/// otherwise as float64. Throws for anything else.
Array numbers_in(std::string_view cell, bool has_decimal_commas);

/// Whether they start as a picture's or a sound's file does.
bool is_encoded_media(std::string_view bytes);

/// Elements as a cell has them: one by itself, and several as a JSON list, which may be cut short.
std::string cell_text(const Array& values, int64_t most_elements = INT64_MAX);

}  // namespace rillet::tuning
