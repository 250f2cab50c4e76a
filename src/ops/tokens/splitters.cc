// Splitting text at patterns, at white space, and where its script changes.
#include <algorithm>

#include "formats/pattern.h"
#include "formats/text/unicode_tables.h"
#include "ops/sparse/row_splits.h"
#include "ops/tokens/tokens.h"

namespace rillet::ops {
namespace {

struct KeptPattern : HostObject, formats::Pattern {
  using Pattern::Pattern;
};

// One that is a constant of the graph is compiled once for the session.
formats::Pattern pattern_at(Execution& op, int input) {
  const std::string& text = op.input(input).item<std::string>();
  if (!op.node().inputs[input].info().constant.defined()) return formats::Pattern(text);
  const Handle kept = op.resources().find_or_create(
      "pattern " + text, [&] { return std::make_shared<KeptPattern>(text); });
  return *std::static_pointer_cast<KeptPattern>(kept);
}

void run_regex_split(Execution& op) {
  const formats::Pattern delimiters = pattern_at(op, 1);
  const formats::Pattern kept = pattern_at(op, 2);
  const bool keeps_any = !op.input(2).item<std::string>().empty();
  Tokens tokens;
  for (const std::string_view text : op.input(0).data<std::string>()) {
    std::string_view rest = text;
    // An empty match splits nothing, and the search goes on after the next character.
    for (std::string_view unsearched = text; !unsearched.empty();) {
      const auto found = delimiters.find(unsearched);
      if (!found) break;
      const auto [match, delimiter] = *found;
      unsearched = text.substr(match.data() + match.size() - text.data());
      if (match.empty()) {
        if (!unsearched.empty()) take_character(unsearched);
        continue;
      }
      if (delimiter.data() > rest.data())
        tokens.add_part(text, rest.substr(0, delimiter.data() - rest.data()));
      if (keeps_any && kept.matches_whole(delimiter)) tokens.add_part(text, delimiter);
      rest = unsearched;
    }
    if (!rest.empty()) tokens.add_part(text, rest);
    tokens.end_row();
  }
  op.set_output(0, to_string_vector(std::move(tokens.texts)));
  set_int_output(op, 1, tokens.starts);
  set_int_output(op, 2, tokens.ends);
  set_int_output(op, 3, tokens.splits);
}

// The second input has a bit for each code point, which is set for white space.
void run_whitespace_split(Execution& op) {
  const std::string& bits = op.input(1).item<std::string>();
  const auto is_space = [&](int32_t code) {
    return code >= 0 && code / 8 < std::ssize(bits) &&
           (static_cast<uint8_t>(bits[code / 8]) >> code % 8 & 1) != 0;
  };
  Tokens tokens;
  for (const std::string_view text : op.input(0).data<std::string>()) {
    const char* start = text.data();
    for (std::string_view rest = text; !rest.empty();) {
      const auto [character, code] = take_character(rest);
      if (!is_space(code)) continue;
      // As in TensorFlow, whose tokens models have learned, only the last byte of a space is cut.
      if (character.data() > start) tokens.add_part(text, {start, rest.data() - 1});
      start = rest.data();
    }
    if (start < text.data() + text.size()) tokens.add_part(text, text.substr(start - text.data()));
    tokens.end_row();
  }
  op.set_output(0, to_string_vector(std::move(tokens.texts)));
  set_int_output(op, 1, tokens.splits);
  set_int_output(op, 2, tokens.starts);
  set_int_output(op, 3, tokens.ends);
}

// Each token is a run of code points of one kind, from which white space may be left out.
void split_code_points(Execution& op, bool keeps_space,
                       const std::function<int(int32_t)>& kind_of) {
  const std::span codes = op.input(0).data<int32_t>();
  const Ints rows = checked_splits(op.input(1), std::ssize(codes));
  Ints kept;
  Ints token_splits;
  Ints starts;
  Ints ends;
  Ints row_splits = {0};
  for (size_t row = 0; row + 1 < rows.size(); ++row) {
    bool is_open = false;
    for (int64_t i = rows[row]; i < rows[row + 1]; ++i) {
      is_open = is_open && kind_of(codes[i]) == kind_of(codes[i - 1]);
      if (!keeps_space && formats::is_white_space(codes[i])) continue;
      if (!std::exchange(is_open, true)) {
        token_splits.push_back(std::ssize(kept));
        starts.push_back(i - rows[row]);
        ends.emplace_back();
      }
      kept.push_back(codes[i]);
      ends.back() = i + 1 - rows[row];
    }
    row_splits.push_back(std::ssize(starts));
  }
  token_splits.push_back(std::ssize(kept));
  int output = 0;
  for (const Ints* numbers : {&kept, &token_splits, &starts, &ends, &row_splits})
    set_int_output(op, output++, *numbers);
}

void run_script_split(Execution& op) {
  const bool keeps_space = op.attr("keep_whitespace").as_bool();
  split_code_points(op, keeps_space, [&](int32_t code) {
    return 2 * formats::script_of(code) + (keeps_space && formats::is_white_space(code) ? 1 : 0);
  });
}

void register_splitters(OpRegistry& ops) {
  ops.add({.name = "RegexSplitWithOffsets",
           .doc = "The parts of text between the matches of a pattern, and some of those matches.",
           .signature =
               "input: string, delim_regex_pattern: string, keep_delim_regex_pattern: string -> "
               "tokens: string, begin_offsets: int64, end_offsets: int64, row_splits: int64",
           .shape = vector_outputs,
           .run = run_regex_split});
  ops.add({.name = "TFText>WhitespaceTokenizeWithOffsetsV2",
           .doc = "The parts of text between white space.",
           .signature =
               "input_values: string, input_config: string -> output_tokens: string, "
               "output_row_splits: int64, output_start_offsets: int32, output_end_offsets: int32",
           .shape = vector_outputs,
           .run = run_whitespace_split});
  const std::string of_code_points =
      "input_values: int32, input_splits: Tsplits -> output_values: int32, "
      "output_values_inner_splits: Tsplits, "
      "output_offset_starts: int64, output_offset_limits: int64, output_outer_splits: Tsplits "
      "where Tsplits: index";
  ops.add({.name = "WhitespaceTokenizeWithOffsets",
           .doc = "The runs of code points between white space.",
           .signature = of_code_points,
           .shape = vector_outputs,
           .run = [](Execution& op) { split_code_points(op, false, formats::is_white_space); }});
  ops.add({.name = "UnicodeScriptTokenizeWithOffsets",
           .doc = "The runs of code points of one script.",
           .signature = of_code_points,
           .attrs = {{"keep_whitespace", false}},
           .shape = vector_outputs,
           .run = run_script_split});
}

}  // namespace

extern const OpFamily kSplittersFamily = {"TensorFlow Text", register_splitters};

}  // namespace rillet::ops
