#include "ops/tokens/tokens.h"

#include <algorithm>

#include "core/memory_budget.h"
#include "ops/text/unicode_codec.h"

namespace rillet::ops {

void Tokens::add(std::string text, int64_t start, int64_t end, int64_t id) {
  require_room(size(), sizeof(std::string));
  texts.push_back(std::move(text));
  ids.push_back(id);
  starts.push_back(start);
  ends.push_back(end);
}

void Tokens::add_part(std::string_view input, std::string_view part) {
  const int64_t start = part.data() - input.data();
  add(std::string(part), start, start + std::ssize(part));
}

void Tokens::truncate(int64_t count) {
  texts.resize(count);
  for (Ints* numbers : {&ids, &starts, &ends}) numbers->resize(count);
}

Array to_string_vector(std::vector<std::string> texts) {
  Array vector(DType::string, {std::ssize(texts)});
  std::ranges::move(texts, vector.mutable_data<std::string>().begin());
  return vector;
}

void vector_outputs(Inference& op) {
  for (int output = 0; output < op.num_outputs(); ++output) op.set_shape(output, {kUnknownDim});
}

std::pair<std::string_view, int32_t> take_character(std::string_view& text) {
  const std::string_view before = text;
  const int32_t code = decode_first(text, Encoding::utf8);
  return {before.substr(0, before.size() - text.size()), code};
}

}  // namespace rillet::ops
