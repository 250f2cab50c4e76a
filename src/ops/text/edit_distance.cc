// Levenshtein distances between the sequences along the last axis of two sparse tensors.
#include <algorithm>
#include <map>
#include <numeric>

#include "ops/sparse/sparse_tensor.h"
#include "ops/support/key_index.h"

namespace rillet::ops {
namespace {

/// The items' numbers in an index.
using Sequence = Ints;

int64_t count_edits(const Sequence& a, const Sequence& b) {
  // Entry j is the distance from the part of `a` that has been seen to the first j items of `b`.
  Ints row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const int64_t item : a) {
    int64_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const int64_t replaced = diagonal + (item == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, diagonal + 1, row[j] + 1});
    }
  }
  return row.back();
}

/// The sequences that are not empty, by their offset in an array of `shape`.
std::map<int64_t, Sequence> sequences_of(const SparseTensor& tensor, const Ints& shape,
                                         KeyIndex& index) {
  Ints axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  const Ints offsets = tensor.positions.columns(axes).offsets(shape);
  std::map<int64_t, Sequence> sequences;
  const Ints items = index.insert(Keys(tensor.values, tensor.values.size()));
  for (size_t i = 0; i < items.size(); ++i) sequences[offsets[i]].push_back(items[i]);
  return sequences;
}

void edit_distance_shape(Inference& op) {
  const int64_t rank = merge_dims(sparse_sizes(op, 0).rank, sparse_sizes(op, 3).rank,
                                  "the ranks of hypothesis and truth");
  if (!is_known(rank)) return;
  require(rank >= 2, "the sequences must have a rank of at least 2, got {}", rank);
  op.set_shape(0, Shape::unknown(rank - 1));
}

void run_edit_distance(Execution& op) {
  const SparseTensor hypothesis = sparse_input(op, 0).sorted();
  const SparseTensor truth = sparse_input(op, 3).sorted();
  Ints shape;
  for (size_t axis = 0; axis + 1 < truth.shape.size(); ++axis)
    shape.push_back(std::max(hypothesis.shape[axis], truth.shape[axis]));
  KeyIndex index({truth.values.dtype(), {}});
  std::map<int64_t, Sequence> guesses = sequences_of(hypothesis, shape, index);
  std::map<int64_t, Sequence> answers = sequences_of(truth, shape, index);
  for (const auto& [offset, answer] : answers) guesses.try_emplace(offset);

  const bool normalizes = op.attr("normalize").as_bool();
  Array distances = Array::zeros(DType::float32, Shape(shape));
  for (const auto& [offset, guess] : guesses) {
    const Sequence& answer = answers[offset];
    distances.mutable_data<float>()[offset] = static_cast<float>(count_edits(guess, answer)) /
                                              static_cast<float>(normalizes ? answer.size() : 1);
  }
  op.set_output(0, std::move(distances));
}

}  // namespace

extern const OpFamily kEditDistanceFamily = {
    "Sequence labelling", [](OpRegistry& ops) {
      ops.add(
          {.name = "EditDistance",
           .doc = "How many insertions, deletions and replacements turn one sequence into another.",
           .signature = "hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64, "
                        "truth_indices: int64, truth_values: T, truth_shape: int64 -> "
                        "output: float32",
           .attrs = {{"normalize", true}},
           .shape = edit_distance_shape,
           .run = run_edit_distance,
           .gradient = no_gradient});
    }};

}  // namespace rillet::ops
