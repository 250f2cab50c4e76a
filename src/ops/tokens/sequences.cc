// Joining neighbouring tokens, and trimming segments to a common length.
#include <algorithm>
#include <numeric>

#include "core/characters.h"
#include "ops/sparse/row_splits.h"
#include "ops/tokens/tokens.h"

namespace rillet::ops {
namespace {

// The rows are those of the last splits, or of the last axis if there are none.
void run_ngrams(Execution& op) {
  const int64_t width = op.attr("width").as_int();
  const int last = op.num_inputs() - 1;
  Shape shape = op.shape(0);
  require(width > 0 && op.attr("axis").as_int() == -1 && shape.rank() > 0,
          "n-grams need a positive width along the last axis, got {} along {} of {}", width,
          op.attr("axis").as_int(), shape);
  const std::span tokens = op.input(0).data<std::string>();
  const Ints rows = last > 0 ? checked_splits(op.input(last), std::ssize(tokens))
                             : uniform_splits(Shape{1}.concat(shape), shape.rank());
  Ints firsts;
  Ints splits = {0};
  for (size_t row = 0; row + 1 < rows.size(); ++row) {
    for (int64_t first = rows[row]; width <= rows[row + 1] - first; ++first)
      firsts.push_back(first);
    splits.push_back(std::ssize(firsts));
  }
  shape[shape.rank() - 1] = std::max<int64_t>(shape.dim(-1) - width + 1, 0);
  const std::span grams = op.allocate_output(0, last > 0 ? Shape{std::ssize(firsts)} : shape)
                              .mutable_data<std::string>();
  const std::string& separator = op.attr("string_separator").as_string();
  for (size_t i = 0; i < grams.size(); ++i) {
    for (int64_t k = 0; k < width; ++k) {
      if (k > 0) append_characters(grams[i], separator);
      append_characters(grams[i], tokens[firsts[i] + k]);
    }
  }
  for (int input = 1; input < last; ++input) op.set_output(input, op.input(input));
  if (last > 0) set_int_output(op, last, splits);
}

// How much of each segment is left if they take tokens in turn until there are `total`.
Ints share_in_turns(const Ints& sizes, int64_t total) {
  Ints ascending = sizes;
  std::ranges::sort(ascending);
  int64_t level = 0;
  int64_t left = std::max<int64_t>(total, 0);
  for (int64_t i = 0; i < std::ssize(ascending); ++i) {
    const int64_t takers = std::ssize(ascending) - i;
    const int64_t rounds = std::min(ascending[i] - level, left / takers);
    level += rounds;
    left -= rounds * takers;
    if (level < ascending[i]) break;
  }
  Ints shares;
  for (const int64_t size : sizes)
    shares.push_back(size > level && left-- > 0 ? level + 1 : std::min(size, level));
  return shares;
}

// The tokens that a segment keeps, and their rows.
struct Trimmed {
  Ints kept;
  Ints splits = {0};
};

std::vector<Trimmed> trim_segments(const Execution& op) {
  const int count = op.num_inputs() / 2;
  std::vector<Ints> splits;
  for (int i = 0; i < count; ++i) {
    require(op.shape(1 + i).rank() == 1, "input_values must be vectors, got {}", op.type(1 + i));
    splits.push_back(checked_splits(op.input(1 + count + i), op.input(1 + i).size()));
    require(splits[i].size() == splits[0].size(), "the segments have {} and {} rows",
            splits[0].size() - 1, splits[i].size() - 1);
  }
  std::vector<Trimmed> segments(count);
  for (size_t row = 0; count > 0 && row + 1 < splits[0].size(); ++row) {
    Ints sizes;
    for (const Ints& rows : splits) sizes.push_back(rows[row + 1] - rows[row]);
    const Ints shares = share_in_turns(sizes, op.input(0).to_int());
    for (int i = 0; i < count; ++i) {
      for (int64_t k = 0; k < shares[i]; ++k) segments[i].kept.push_back(splits[i][row] + k);
      segments[i].splits.push_back(std::ssize(segments[i].kept));
    }
  }
  return segments;
}

void run_trim(Execution& op) {
  const std::vector<Trimmed> segments = trim_segments(op);
  const auto count = static_cast<int>(segments.size());
  for (int i = 0; i < count; ++i) {
    op.set_output(i, take_rows(op.input(1 + i), segments[i].kept));
    set_int_output(op, count + i, segments[i].splits);
  }
}

void run_trim_masks(Execution& op) {
  const std::vector<Trimmed> segments = trim_segments(op);
  for (int i = 0; i < std::ssize(segments); ++i) {
    Array mask = Array::zeros(DType::boolean, op.shape(1 + i));
    for (const int64_t token : segments[i].kept) mask.mutable_data<bool>()[token] = true;
    op.set_output(i, std::move(mask));
  }
}

void register_token_sequences(OpRegistry& ops) {
  ops.add(
      {.name = "TFText>NgramsStringJoin",
       .doc = "Each run of neighbouring tokens, joined.",
       .signature =
           "input_values: string, input_row_splits: RAGGED_RANK*Tsplits -> output_values: string, "
           "output_row_splits: RAGGED_RANK*Tsplits where Tsplits: int64",
       .shape =
           [](Inference& op) {
             vector_outputs(op);
             op.set_shape(0, Shape::unknown(op.shape(0).rank()));
           },
       .run = run_ngrams});
  const auto signature = [](const char* outputs) {
    return fmt::format(
        "max_sequence_length: int32, input_values: N*T, input_row_splits: N*Tsplits -> {} where "
        "Tsplits: index",
        outputs);
  };
  ops.add({.name = "TFText>RoundRobinTrim",
           .doc = "Segments cut to a total length, which they fill in turns.",
           .signature = signature("values: N*T, row_splits: N*Tsplits"),
           .shape = vector_outputs,
           .run = run_trim});
  ops.add({.name = "TFText>RoundRobinGenerateMasks",
           .doc = "Which tokens RoundRobinTrim keeps.",
           .signature = signature("masks: N*bool"),
           .shape = vector_outputs,
           .run = run_trim_masks});
}

}  // namespace

extern const OpFamily kTokenSequencesFamily = {"TensorFlow Text", register_token_sequences};

}  // namespace rillet::ops
