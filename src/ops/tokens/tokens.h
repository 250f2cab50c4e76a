// What the ops of TensorFlow Text share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/support/host_arrays.h"

namespace rillet::ops {

/// A ragged list of tokens, with a row for each input.
struct Tokens {
  void add(std::string text, int64_t start, int64_t end, int64_t id = 0);
  /// A part of `input`.
  void add_part(std::string_view input, std::string_view part);
  int64_t size() const { return std::ssize(texts); }
  /// Drops all but the first `count`.
  void truncate(int64_t count);
  void end_row() { splits.push_back(size()); }

  std::vector<std::string> texts;
  Ints ids;
  /// In bytes of the input.
  Ints starts;
  Ints ends;
  Ints splits = {0};
};

Array to_string_vector(std::vector<std::string> texts);

/// A shape rule for outputs that are all vectors.
void vector_outputs(Inference& op);

/// Removes the first character from text that is not empty, and gives its bytes and its code point.
std::pair<std::string_view, int32_t> take_character(std::string_view& text);

}  // namespace rillet::ops
