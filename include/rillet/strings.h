/// Ops on tensors of strings. A string is any bytes; where characters matter, they are UTF-8.
/// Lookup tables, n-grams and the other string ops are available through `call`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rillet/operation.h"

namespace rillet::strings {

/// What lengths and positions count.
enum class Unit { bytes, characters };

/// The length of each string, as int32.
RILLET_API Tensor length(const Operand& text, Unit unit = Unit::bytes);
/// At most `count` units from `start` on. A negative start counts from the end.
RILLET_API Tensor substr(const Operand& text, const Operand& start, const Operand& count,
                         Unit unit = Unit::bytes);
/// Without white space at either end.
RILLET_API Tensor strip(const Operand& text);
/// In another case. `Unit::bytes` changes only the letters of ASCII.
RILLET_API Tensor lower(const Operand& text, Unit unit = Unit::bytes);
RILLET_API Tensor upper(const Operand& text, Unit unit = Unit::bytes);

/// Joins tensors of one shape, or scalars, element by element.
RILLET_API Tensor join(const std::vector<Tensor>& parts, std::string_view separator = {});
/// Joins the strings along an axis, which the result loses.
RILLET_API Tensor reduce_join(const Operand& text, int64_t axis, std::string_view separator = {});

struct SplitOptions {
  /// Empty stands for any run of white space.
  std::string separator = {};
  /// The most cuts to make in one string. A negative number sets no limit.
  int64_t max_splits = -1;
  /// What fills the ends of the shorter rows.
  std::string padding = {};
};
/// Cuts each string of a vector into a row of tokens.
RILLET_API Tensor split(const Operand& text, const SplitOptions& options = {});

/// Whether the whole of each string matches a pattern in RE2's syntax.
RILLET_API Tensor regex_full_match(const Operand& text, std::string_view pattern);
/// Replaces every match. In `rewrite`, \1 to \9 stand for the pattern's groups.
RILLET_API Tensor regex_replace(const Operand& text, std::string_view pattern,
                                std::string_view rewrite);

struct NumberOptions {
  /// The digits after the point of a float.
  int precision = -1;
  bool scientific = false;
  /// Shorter text is padded with spaces on the left.
  int width = -1;
};
/// Each number or truth value as text. Floats have six decimals unless the options say otherwise.
RILLET_API Tensor from_number(const Operand& x, const NumberOptions& options = {});
/// The number that each string spells. It is an error if one spells none.
RILLET_API Tensor to_number(const Operand& text, DType dtype = DType::float32);

/// An int64 in [0, buckets) for each string. It is FarmHash's fingerprint, and never changes.
RILLET_API Tensor hash_bucket(const Operand& text, int64_t buckets);

/// Base64 in the alphabet that is safe in URLs. Encoding adds no padding, and decoding needs none.
RILLET_API Tensor encode_base64(const Operand& bytes);
RILLET_API Tensor decode_base64(const Operand& text);

}  // namespace rillet::strings
