// From the frames of connectionist temporal classification to the likeliest sequences of labels.
#include <algorithm>
#include <deque>
#include <map>

#include "core/limits.h"
#include "core/memory_budget.h"
#include "ops/nn/ctc.h"
#include "ops/sparse/sparse_tensor.h"

namespace rillet::ops::ctc {
namespace {

/// Sets three outputs to the sparse matrix that has these rows.
void set_sequences(Execution& op, const std::vector<Ints>& rows, int first, int step) {
  Ints coordinates;
  Ints labels;
  int64_t longest = 0;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    for (int64_t i = 0; i < std::ssize(rows[row]); ++i)
      coordinates.insert(coordinates.end(), {row, i});
    labels.insert(labels.end(), rows[row].begin(), rows[row].end());
    longest = std::max<int64_t>(longest, std::ssize(rows[row]));
  }
  const SparseTensor matrix = {{std::ssize(labels), 2, std::move(coordinates)},
                               Array::from_ints(DType::int64, labels),
                               {std::ssize(rows), longest}};
  set_sparse_output(op, matrix, first, step);
}

void decoded_shapes(Inference& op) {
  const Shape logits = logits_shape(op);
  require(logits[0] != 0, "there must be at least one frame, but the logits are {}", op.type(0));
  const int paths = op.num_outputs() / 3;
  for (int path = 0; path < paths; ++path) set_sparse_shapes(op, {.rank = 2}, path, paths);
  op.set_shape(3 * paths, {logits[1], paths});
}

void run_greedy_decoder(Execution& op) {
  const int64_t classes = op.shape(0)[2];
  int64_t blank = op.attr("blank_index").as_int();
  require(blank >= -classes && blank < classes, "blank_index must be in [{}, {}), got {}", -classes,
          classes, blank);
  if (blank < 0) blank += classes;
  const bool merges = op.attr("merge_repeated").as_bool();

  std::vector<Ints> sequences(op.input(1).size());
  std::vector<double> costs(sequences.size());
  for (int64_t row = 0; row < std::ssize(sequences); ++row) {
    const Frames frames(op.input(0), op.input(1), row);
    int64_t previous = -1;
    for (int64_t time = 0; time < frames.size(); ++time) {
      const std::span logits = frames[time];
      const int64_t best = std::max_element(logits.begin(), logits.end()) - logits.begin();
      costs[row] -= logits[best];
      if (best != blank && !(merges && best == previous)) sequences[row].push_back(best);
      previous = best;
    }
  }
  set_sequences(op, sequences, 0, 1);
  store(costs, op.allocate_output(3, op.output_type(3).shape));
}

/// The log probabilities of a prefix's alignments so far, by what they end in.
struct Score {
  double blank = kLogZero;
  double label = kLogZero;
  double total = kLogZero;
};

/// A node in the tree of all the sequences that have been in the beam.
struct Prefix {
  Prefix* parent = nullptr;
  int64_t label = -1;
  Score earlier = {};
  Score now = {};
  std::map<int64_t, Prefix*> children = {};

  bool is_in_beam() const { return now.total != kLogZero; }
  /// The alignments that `next` can follow as a new label: a repeat needs a blank between.
  double followed_by(int64_t next) const { return next == label ? earlier.blank : earlier.total; }
};

class BeamSearch {
 public:
  explicit BeamSearch(int64_t width) : width_(width) {
    beam_.push_back(&tree_.emplace_back(Prefix{.now = {.blank = 0, .total = 0}}));
  }

  /// The last class is blank.
  void advance(std::span<const double> frame) {
    const std::vector<Prefix*> ranked = best_first();
    for (Prefix* prefix : ranked) prefix->earlier = prefix->now;
    for (Prefix* prefix : ranked) keep(*prefix, frame);
    std::make_heap(beam_.begin(), beam_.end(), is_better);
    for (Prefix* prefix : ranked) {
      if (!has_room_for(prefix->earlier.total)) continue;
      check_stop();
      require_room(std::ssize(tree_), sizeof(Prefix));
      for (int64_t label = 0; label + 1 < std::ssize(frame); ++label)
        extend(*prefix, label, frame[label]);
    }
  }

  std::vector<Prefix*> best_first() const {
    std::vector<Prefix*> ranked = beam_;
    std::stable_sort(ranked.begin(), ranked.end(), is_better);
    return ranked;
  }

 private:
  static bool is_better(const Prefix* a, const Prefix* b) { return a->now.total > b->now.total; }

  bool has_room_for(double score) const {
    return score > kLogZero && (std::ssize(beam_) < width_ || score > beam_.front()->now.total);
  }

  /// Scores the ways in which this frame leaves the sequence at `prefix`.
  static void keep(Prefix& prefix, std::span<const double> frame) {
    Score& score = prefix.now;
    if (prefix.parent != nullptr) {
      if (prefix.parent->is_in_beam())
        score.label = log_add(score.label, prefix.parent->followed_by(prefix.label));
      score.label += frame[prefix.label];
    }
    score.blank = prefix.earlier.total + frame.back();
    score.total = log_add(score.blank, score.label);
  }

  void extend(Prefix& parent, int64_t label, double emission) {
    const auto known = parent.children.find(label);
    Prefix* child = known == parent.children.end() ? nullptr : known->second;
    if (child != nullptr && child->is_in_beam()) return;
    const double score = parent.followed_by(label) + emission;
    if (!has_room_for(score)) {
      // As in TensorFlow, a prefix that this frame has pushed out is not extended either.
      if (child != nullptr) child->earlier = {};
      return;
    }
    if (child == nullptr)
      child = parent.children[label] = &tree_.emplace_back(Prefix{&parent, label});
    if (std::ssize(beam_) == width_) {
      std::pop_heap(beam_.begin(), beam_.end(), is_better);
      beam_.back()->now = {};
      beam_.pop_back();
    }
    child->now = {.label = score, .total = score};
    beam_.push_back(child);
    std::push_heap(beam_.begin(), beam_.end(), is_better);
  }

  int64_t width_;
  std::deque<Prefix> tree_;
  std::vector<Prefix*> beam_;  // A heap with the worst in front.
};

Ints labels_of(const Prefix* prefix, bool merges) {
  Ints labels;
  for (; prefix->parent != nullptr; prefix = prefix->parent) {
    if (!merges || prefix->label != prefix->parent->label) labels.push_back(prefix->label);
  }
  return {labels.rbegin(), labels.rend()};
}

void run_beam_search(Execution& op) {
  const int64_t width = op.attr("beam_width").as_int();
  const int count = op.num_outputs() / 3;
  require(count >= 1 && count <= width, "top_paths must be in [1, beam_width], got {} and {}",
          count, width);
  std::vector<std::vector<Ints>> paths(count);
  std::vector<double> scores;
  for (int64_t row = 0; row < op.input(1).size(); ++row) {
    Frames frames(op.input(0), op.input(1), row);
    frames.normalize();
    BeamSearch search(width);
    for (int64_t time = 0; time < frames.size(); ++time) search.advance(frames[time]);
    const std::vector<Prefix*> ranked = search.best_first();
    require(count <= std::ssize(ranked), "top_paths is {}, but sequence {} has only {} paths",
            count, row, ranked.size());
    for (int path = 0; path < count; ++path) {
      paths[path].push_back(labels_of(ranked[path], op.attr("merge_repeated").as_bool()));
      scores.push_back(ranked[path]->now.total);
    }
  }
  for (int path = 0; path < count; ++path) set_sequences(op, paths[path], path, count);
  store(scores, op.allocate_output(3 * count, op.output_type(3 * count).shape));
}

std::string decoder_signature(const char* type) {
  return fmt::format(
      "inputs: T, sequence_length: int32 -> decoded_indices: {0}, decoded_values: {0}, "
      "decoded_shape: {0}, log_probability: T where T: float32|float64",
      type);
}

void register_ctc_decoders(OpRegistry& ops) {
  ops.add({.name = "CTCGreedyDecoder",
           .doc = "The likeliest class of each frame without the blanks, as a sparse matrix.",
           .signature = decoder_signature("int64"),
           .attrs = {{"merge_repeated", false}, {"blank_index", -1}},
           .shape = decoded_shapes,
           .run = run_greedy_decoder,
           .gradient = no_gradient});
  ops.add({.name = "CTCBeamSearchDecoder",
           .doc = "The likeliest label sequences that a beam search finds, as sparse matrices.",
           .signature = decoder_signature("top_paths*int64"),
           .attrs = {{"merge_repeated", true}},
           .shape = decoded_shapes,
           .run = run_beam_search,
           .gradient = no_gradient});
}

}  // namespace

}  // namespace rillet::ops::ctc

namespace rillet::ops {

extern const OpFamily kCtcDecodersFamily = {"Sequence labelling", ctc::register_ctc_decoders};

}  // namespace rillet::ops
