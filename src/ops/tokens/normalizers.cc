// Unicode's normal forms, and the normaliser of BERT.
#include <algorithm>
#include <locale>
#include <map>

#include "formats/flat_table.h"
#include "formats/text/double_array.h"
#include "formats/text/unicode_tables.h"
#include "graph/tensor_list.h"
#include "ops/sparse/row_splits.h"
#include "ops/tokens/tokens.h"

namespace rillet::ops {
namespace {

using formats::NormalForm;

NormalForm form_of(const OpContext& op) {
  static const std::map<std::string_view, NormalForm> kForms = {{"NFC", NormalForm::nfc},
                                                                {"NFD", NormalForm::nfd},
                                                                {"NFKC", NormalForm::nfkc},
                                                                {"NFKD", NormalForm::nfkd}};
  std::string name = op.attr("normalization_form").as_string();
  for (char& letter : name) letter = std::toupper(letter, std::locale::classic());
  require(kForms.contains(name), "normalization_form must be NFC, NFD, NFKC or NFKD, got '{}'",
          name);
  return kForms.at(name);
}

void lower_normalization(Lowering& op, NormalForm form) {
  lower_string_map(
      op, [form](const std::string& text) { return formats::normalized(text, form); },
      ItemCost(200));
}

/// Text that has been rewritten, with the place in the source of each byte and of the end.
struct Rewritten {
  void keep(std::string_view part, int64_t start) {
    text += part;
    for (int64_t i = 0; i < std::ssize(part); ++i) sources.push_back(start + i);
  }

  std::string text;
  Ints sources;
};

// The shortest start of the text that nothing after it changes.
std::string_view first_segment(std::string_view text, NormalForm form) {
  std::string_view rest = text;
  take_character(rest);
  while (!rest.empty()) {
    const std::string_view segment = text.substr(0, text.size() - rest.size());
    const std::string_view next = take_character(rest).first;
    const std::string alone = formats::normalized(next, form);
    std::string_view first = alone;
    if (!first.empty() && formats::is_combining(take_character(first).second)) continue;
    if (formats::normalized(text.substr(0, segment.size() + next.size()), form) ==
        formats::normalized(segment, form) + alone) {
      return segment;
    }
  }
  return text;
}

// Within a changed segment, only the first byte comes from its start, as ICU has it.
Rewritten normalized_with_sources(std::string_view text, NormalForm form) {
  Rewritten result;
  for (int64_t start = 0; start < std::ssize(text);) {
    const std::string_view segment = first_segment(text.substr(start), form);
    const std::string changed = formats::normalized(segment, form);
    const int64_t end = start + std::ssize(segment);
    if (changed == segment) {
      result.keep(segment, start);
    } else {
      result.text += changed;
      for (size_t i = 0; i < changed.size(); ++i) result.sources.push_back(i == 0 ? start : end);
    }
    start = end;
  }
  result.sources.push_back(std::ssize(text));
  return result;
}

// Each map is a list of one vector.
void run_with_offsets_map(Execution& op) {
  const NormalForm form = form_of(op);
  Array& texts = op.allocate_output(0, op.shape(0));
  Array maps(DType::variant, op.shape(0));
  for (int64_t i = 0; i < texts.size(); ++i) {
    Rewritten traced = normalized_with_sources(op.input(0).data<std::string>()[i], form);
    texts.mutable_data<std::string>()[i] = std::move(traced.text);
    const TensorList map({}, {Array::from_ints(DType::int64, traced.sources)});
    copy_elements(to_variant(map), 0, maps, i, 1);
  }
  op.set_output(1, std::move(maps));
}

void run_find_source_offsets(Execution& op) {
  Ints offsets = op.input(1).to_ints();
  const Ints splits = checked_splits(op.input(2), std::ssize(offsets));
  require(std::ssize(splits) == op.input(0).size() + 1, "there are {} maps for {} rows of offsets",
          op.input(0).size(), splits.size() - 1);
  for (int64_t row = 0; row < op.input(0).size(); ++row) {
    const std::vector<Array>& map = list_in(op.input(0).view(row, {})).items;
    require(map.size() == 1 && map[0].size() > 0, "offsets_map holds no map");
    const std::span sources = map[0].data<int64_t>();
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i)
      offsets[i] = sources[std::clamp<int64_t>(offsets[i], 0, std::ssize(sources) - 1)];
  }
  set_int_output(op, 0, offsets);
}

// A table of each character's replacement.
class BertNormalizer {
 public:
  explicit BertNormalizer(const formats::FlatTable& model)
      : trie_(model.numbers<uint32_t>(1)),
        zero_entry_(model.number<uint32_t>(2)),
        pool_(model.text(3)) {}

  Rewritten operator()(std::string_view text) const {
    Rewritten result;
    for (std::string_view rest = text; !rest.empty();) {
      const int64_t start = rest.data() - text.data();
      const std::string_view character = take_character(rest).first;
      const uint32_t entry = character[0] == '\0' ? zero_entry_ : trie_.find(character).value_or(0);
      if ((entry & kChanges) == 0) {
        result.keep(character, start);
        continue;
      }
      const size_t offset = (entry & (kChanges - 1)) >> kLengthBits;
      result.text += pool_.substr(std::min(offset, pool_.size()), entry % (1U << kLengthBits));
      result.sources.resize(result.text.size(), start);
    }
    result.sources.push_back(std::ssize(text));
    return result;
  }

 private:
  // An entry has this flag, the replacement's place in the pool, and its length.
  static constexpr uint32_t kChanges = 1U << 30U;
  static constexpr uint32_t kLengthBits = 6;

  formats::DoubleArray trie_;
  uint32_t zero_entry_;
  std::string_view pool_;
};

void run_bert_normalizer(Execution& op) {
  const BertNormalizer normalize({op.input(1).data<uint8_t>(), "the normaliser's model"});
  const bool has_offsets = op.attr("get_offsets").as_bool();
  std::vector<std::string> texts;
  Ints sources;
  Ints splits(has_offsets ? 1 : 0);
  for (const std::string& text : op.input(0).data<std::string>()) {
    Rewritten traced = normalize(text);
    texts.push_back(std::move(traced.text));
    if (!has_offsets) continue;
    sources.insert(sources.end(), traced.sources.begin(), traced.sources.end());
    splits.push_back(std::ssize(sources));
  }
  op.set_output(0, to_string_vector(std::move(texts)));
  set_int_output(op, 1, sources);
  set_int_output(op, 2, splits);
}

void register_normalizers(OpRegistry& ops) {
  ops.add({.name = "NormalizeUTF8",
           .doc = "Text in one of Unicode's normal forms.",
           .signature = "input: string -> output: string",
           .shape = same_shape,
           .lower = [](Lowering& op) { lower_normalization(op, form_of(op)); }});
  ops.add({.name = "CaseFoldUTF8",
           .doc = "Text in the form NFKC, with its case folded.",
           .signature = "input: string -> output: string",
           .shape = same_shape,
           .lower = [](Lowering& op) { lower_normalization(op, NormalForm::nfkc_casefold); }});
  ops.add({.name = "NormalizeUTF8WithOffsetsMap",
           .doc = "NormalizeUTF8, and where each byte of the result comes from.",
           .signature = "input: string -> output: string, offsets_map: variant",
           .shape =
               [](Inference& op) {
                 for (const int output : {0, 1}) op.set_shape(output, op.shape(0));
               },
           .run = run_with_offsets_map});
  ops.add(
      {.name = "FindSourceOffsets",
       .doc = "Takes offsets in normalised text back to the source.",
       .signature =
           "offsets_map: variant, input_offsets_values: int64, input_offsets_splits: Tsplits -> "
           "output_offsets_values: int64 where Tsplits: index",
       .shape = vector_outputs,
       .run = run_find_source_offsets});
  ops.add({.name = "FastBertNormalize",
           .doc = "Text with each character replaced as a model says.",
           .signature =
               "input_values: string, fast_bert_normalizer_model: uint8 -> output_values: string, "
               "output_offsets: int64, output_row_splits: int64",
           .attrs = {{"get_offsets", false}},
           .shape = vector_outputs,
           .run = run_bert_normalizer});
}

}  // namespace

extern const OpFamily kNormalizersFamily = {"TensorFlow Text", register_normalizers};

}  // namespace rillet::ops
