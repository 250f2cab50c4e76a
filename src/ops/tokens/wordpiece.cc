// WordPiece: a word is the longest piece of a vocabulary that it starts with, and so on for its
// rest.
#include <algorithm>
#include <array>
#include <numeric>

#include "core/characters.h"
#include "core/limits.h"
#include "formats/flat_table.h"
#include "formats/text/double_array.h"
#include "formats/text/unicode_tables.h"
#include "ops/sparse/row_splits.h"
#include "ops/state/lookup_table.h"
#include "ops/tokens/tokens.h"

namespace rillet::ops {
namespace {

// With the vocabulary in a lookup table.
class TableWordpiece {
 public:
  explicit TableWordpiece(const Execution& op)
      : table_(op.input(1).object<LookupTable>()),
        suffix_mark_(op.attr("suffix_indicator").as_string()),
        unknown_(op.attr("unknown_token").as_string()),
        has_unknown_(op.attr("use_unknown_token").as_bool()),
        splits_unknown_(op.attr("split_unknown_characters").as_bool()),
        longest_word_(op.attr("max_bytes_per_word").as_int()),
        most_characters_(op.attr("max_chars_per_token").as_int()) {}

  void add_word(std::string_view word, Tokens& tokens) {
    const std::string whole(has_unknown_ ? unknown_ : word);
    // TensorFlow gives this token the length of its own text.
    if (std::ssize(word) > longest_word_) return tokens.add(whole, 0, std::ssize(whole));
    const int64_t first = tokens.size();
    for (int64_t start = 0; start < std::ssize(word); start = tokens.ends.back()) {
      if (add_piece(word, start, tokens)) continue;
      tokens.truncate(first);
      return tokens.add(whole, 0, std::ssize(word));
    }
  }

 private:
  bool add_piece(std::string_view word, int64_t start, Tokens& tokens) {
    check_stop();
    const std::string mark = start > 0 ? suffix_mark_ : "";
    ends_.clear();
    for (std::string_view rest = word.substr(start);
         !rest.empty() && (most_characters_ <= 0 || std::ssize(ends_) < most_characters_);) {
      take_character(rest);
      ends_.push_back(rest.data() - word.data());
    }
    std::string& piece = key_.mutable_data<std::string>()[0];
    for (auto end = ends_.rbegin(); end != ends_.rend(); ++end) {
      (piece = mark) += word.substr(start, *end - start);
      table_->find(key_, absent_, id_);
      if (id_.item<int64_t>() == absent_.item<int64_t>()) continue;
      tokens.add(piece, start, *end);
      return true;
    }
    if (splits_unknown_) tokens.add(has_unknown_ ? mark + unknown_ : piece, start, ends_[0]);
    return splits_unknown_;
  }

  std::shared_ptr<LookupTable> table_;
  const std::string& suffix_mark_;
  const std::string& unknown_;
  bool has_unknown_;
  bool splits_unknown_;
  int64_t longest_word_;
  int64_t most_characters_;
  Array key_{DType::string, {}};
  Array id_{DType::int64, {}};
  Array absent_ = Array::scalar(int64_t{-1});
  Ints ends_;
};

void run_table_wordpiece(Execution& op) {
  TableWordpiece wordpiece(op);
  Tokens tokens;
  for (const std::string& word : op.input(0).data<std::string>()) {
    wordpiece.add_word(word, tokens);
    tokens.end_row();
  }
  Ints rows = tokens.splits;
  if (op.attr("output_row_partition_type").as_string() == "row_lengths") {
    std::adjacent_difference(rows.begin(), rows.end(), rows.begin());
    rows.erase(rows.begin());
  }
  op.set_output(0, to_string_vector(std::move(tokens.texts)));
  set_int_output(op, 1, rows);
  set_int_output(op, 2, tokens.starts);
  set_int_output(op, 3, tokens.ends);
}

// BERT makes a word of each of these: punctuation, the symbols of ASCII, and Chinese characters.
bool is_word_alone(int32_t code) {
  constexpr std::array<std::pair<int32_t, int32_t>, 10> kRanges = {{{'!', '/'},
                                                                    {':', '@'},
                                                                    {'[', '`'},
                                                                    {'{', '~'},
                                                                    {0x3400, 0x4DBF},
                                                                    {0x4E00, 0x9FFF},
                                                                    {0xF900, 0xFAFF},
                                                                    {0x20000, 0x2A6DF},
                                                                    {0x2A700, 0x2CEAF},
                                                                    {0x2F800, 0x2FA1F}}};
  return formats::is_punctuation(code) || std::ranges::any_of(kRanges, [code](auto range) {
           return code >= range.first && code <= range.second;
         });
}

// With the vocabulary in a trie. The model also has links that spare going back in a word, which
// for words as short as these gains nothing.
class TrieWordpiece {
 public:
  explicit TrieWordpiece(const Array& model)
      : model_(model.data<uint8_t>(), "the WordPiece model"),
        trie_(model_.numbers<uint32_t>(kTrie)),
        suffix_root_(model_.number<uint32_t>(kSuffixRoot)),
        longest_word_(model_.number<int32_t>(kLongestWord)),
        suffix_mark_(model_.text(kSuffixMark)),
        unknown_(model_.text(kUnknown)),
        unknown_id_(model_.number<int32_t>(kUnknownId)),
        splits_words_(model_.number<uint8_t>(kSplitsWords) != 0) {}

  void add_text(std::string_view text, Tokens& tokens) const {
    int64_t start = 0;
    for (std::string_view rest = text; splits_words_ && !rest.empty();) {
      // Most characters are such letters, which need neither decoding nor Unicode's tables.
      if (rest.front() >= 'a' && rest.front() <= 'z') {
        rest.remove_prefix(1);
        continue;
      }
      const auto [character, code] = take_character(rest);
      const bool is_space = formats::is_white_space(code);
      if (!is_space && !is_word_alone(code)) continue;
      const int64_t end = character.data() - text.data();
      add_word(text.substr(start, end - start), start, tokens);
      if (!is_space) add_word(character, end, tokens);
      start = end + std::ssize(character);
    }
    add_word(text.substr(start), start, tokens);
  }

  std::string join_pieces(std::span<const int32_t> ids) const {
    require(model_.number<uint8_t>(kHasVocabulary) != 0,
            "the model was not built with support_detokenization");
    const std::span is_suffix = model_.numbers<uint8_t>(kIsSuffix);
    std::string text;
    for (size_t i = 0; i < ids.size(); ++i) {
      require(ids[i] >= 0 && ids[i] < std::ssize(is_suffix), "the id {} is not in [0, {})", ids[i],
              is_suffix.size());
      if (i > 0 && is_suffix[ids[i]] == 0) text += ' ';
      if (i == 0 && is_suffix[ids[i]] != 0) text += suffix_mark_;
      append_characters(text, model_.text(kVocabulary, ids[i]));
    }
    return text;
  }

 private:
  enum Field : uint8_t {
    // clang-format off
    kTrie = 0, kSuffixRoot = 3, kLongestWord, kSuffixMark, kUnknown, kUnknownId, kPiecesOfMark,
    kSplitsWords = 10, kHasVocabulary, kVocabulary, kIsSuffix,
    // clang-format on
  };

  // A value holds a flag for suffixes, the id, and one less than the length without the mark.
  static int64_t id_in(uint32_t value) { return value % (1U << 30U) >> 8U; }

  struct Match {
    int64_t end = 0;
    int64_t id = 0;
  };

  Match longest_match(std::string_view word, int64_t start) const {
    Match match;
    std::optional<formats::DoubleArray::Node> node =
        start > 0 ? suffix_root_ : formats::DoubleArray::kRoot;
    for (int64_t i = start; i < std::ssize(word) && (node = trie_.child(*node, word[i])); ++i) {
      if (const std::optional<uint32_t> value = trie_.value(*node)) match = {i + 1, id_in(*value)};
    }
    return match;
  }

  // The trie lacks the mark itself, so the model lists its pieces.
  Match match_in_mark(size_t piece, int64_t start) const {
    const std::span values = model_.numbers<uint32_t>(kPiecesOfMark);
    if (piece >= values.size() || id_in(values[piece]) == unknown_id_) return {};
    return {std::min<int64_t>(start + values[piece] % 256 + 1, std::ssize(suffix_mark_)),
            id_in(values[piece])};
  }

  void add_word(std::string_view word, int64_t offset, Tokens& tokens) const {
    const int64_t first = tokens.size();
    for (int64_t start = 0; start < std::ssize(word);) {
      Match match;
      if (std::ssize(word) <= longest_word_)
        match = word == suffix_mark_ ? match_in_mark(tokens.size() - first, start)
                                     : longest_match(word, start);
      if (match.end == 0) {
        tokens.truncate(first);
        return tokens.add(std::string(unknown_), offset, offset + std::ssize(word), unknown_id_);
      }
      std::string piece(start > 0 ? suffix_mark_ : "");
      piece += match.id == unknown_id_ ? unknown_ : word.substr(start, match.end - start);
      tokens.add(std::move(piece), offset + start, offset + match.end, match.id);
      start = match.end;
    }
  }

  formats::FlatTable model_;
  formats::DoubleArray trie_;
  uint32_t suffix_root_;
  int64_t longest_word_;
  std::string_view suffix_mark_;
  std::string_view unknown_;
  int64_t unknown_id_;
  bool splits_words_;
};

void run_trie_wordpiece(Execution& op) {
  const TrieWordpiece wordpiece(op.input(1));
  Tokens tokens;
  for (const std::string& text : op.input(0).data<std::string>()) {
    wordpiece.add_text(text, tokens);
    tokens.end_row();
  }
  op.set_output(0, to_string_vector(std::move(tokens.texts)));
  int output = 1;
  for (const Ints* numbers : {&tokens.ids, &tokens.splits, &tokens.starts, &tokens.ends})
    set_int_output(op, output++, *numbers);
}

void run_join_pieces(Execution& op) {
  const TrieWordpiece wordpiece(op.input(2));
  const std::span ids = op.input(0).data<int32_t>();
  const Ints splits = checked_splits(op.input(1), std::ssize(ids));
  std::vector<std::string> texts;
  for (size_t row = 0; row + 1 < splits.size(); ++row)
    texts.push_back(wordpiece.join_pieces(ids.subspan(splits[row], splits[row + 1] - splits[row])));
  op.set_output(0, to_string_vector(std::move(texts)));
}

void register_wordpiece(OpRegistry& ops) {
  ops.add({.name = "WordpieceTokenizeWithOffsets",
           .doc = "Words as the pieces that a table holds.",
           .signature =
               "input_values: string, vocab_lookup_table: resource -> output_values: string, "
               "output_row_lengths: int64, start_values: int64, limit_values: int64",
           .attrs = {{"max_chars_per_token", 0},
                     {"split_unknown_characters", false},
                     {"output_row_partition_type", "row_lengths"}},
           .shape = vector_outputs,
           .run = run_table_wordpiece,
           .stateful = true,
           .only_reads = true});
  ops.add(
      {.name = "FastWordpieceTokenizeWithOffsets",
       .doc = "Words or text as the pieces that a model holds.",
       .signature =
           "input_values: string, wp_model: uint8 -> output_subwords: string, output_ids: int64, "
           "output_row_splits: int64, start_values: int64, end_values: int64",
       .shape = vector_outputs,
       .run = run_trie_wordpiece});
  ops.add(
      {.name = "TFText>FastWordpieceDetokenize",
       .doc = "The text that rows of pieces spell.",
       .signature =
           "input_values: int32, input_row_splits: int64, wp_model: uint8 -> output_words: string",
       .shape = vector_outputs,
       .run = run_join_pieces});
}

}  // namespace

extern const OpFamily kWordpieceFamily = {"TensorFlow Text", register_wordpiece};

}  // namespace rillet::ops
