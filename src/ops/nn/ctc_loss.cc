// The loss of connectionist temporal classification (Graves and others, 2006): how unlikely a
// sequence of labels is, over all the ways to spread it across the frames with blanks between.
#include <algorithm>
#include <cmath>

#include "core/memory_budget.h"
#include "core/parallel.h"
#include "ops/nn/ctc.h"
#include "ops/sparse/sparse_tensor.h"
#include "rillet/array.h"
#include "rillet/math.h"

namespace rillet::ops::ctc {
namespace {

using Table = std::vector<std::vector<double>>;

struct Rules {
  bool blank_is_first;
  bool collapses_labels;
  bool merges_frames;
  bool ignores_long_labels;
};

/// The values in each row of the sparse matrix.
std::vector<Ints> label_rows(const Array& indices, const Array& values, int64_t batch) {
  const Positions positions(indices);
  positions.check_order();
  std::vector<Ints> rows(batch);
  for (int64_t i = 0; i < positions.count; ++i) {
    const int64_t row = positions[i][0];
    require(row >= 0 && row < batch, "labels_indices names the sequence {} in a batch of {}", row,
            batch);
    rows[row].push_back(values.data<int32_t>()[i]);
  }
  return rows;
}

/// Drops the blanks, which may only pad the end of a row.
Ints target_of(const Ints& row, int64_t classes, const Rules& rules) {
  const int64_t first_label = rules.blank_is_first ? 1 : 0;
  Ints labels;
  bool has_ended = false;
  for (const int64_t label : row) {
    require(label >= 0, "labels cannot be negative, got {}", label);
    if (label < first_label || label >= first_label + classes - 1) {
      has_ended = true;
      continue;
    }
    require(!has_ended, "the label {} follows a blank in {}", label, to_string(row));
    if (!rules.collapses_labels || labels.empty() || labels.back() != label)
      labels.push_back(label);
  }
  return labels;
}

/// Entry [time][state] is the log probability of all ways to arrive at that state at that frame,
/// not counting the frame itself. Even states are blanks, and odd ones labels.
Table arrivals(const Table& emissions, const Ints& states, bool merges_frames) {
  Table table(emissions.size(), std::vector(states.size(), kLogZero));
  std::fill_n(table[0].begin(), std::min<size_t>(states.size(), 2), 0.0);
  for (size_t time = 1; time < table.size(); ++time) {
    const auto from = [&](size_t state) {
      return table[time - 1][state] + emissions[time - 1][state];
    };
    for (size_t state = 0; state < states.size(); ++state) {
      const bool is_label = state % 2 == 1;
      double& total = table[time][state];
      if (merges_frames || !is_label) total = from(state);
      if (state >= 1) total = log_add(total, from(state - 1));
      if (state >= 2 && is_label && !(merges_frames && states[state] == states[state - 2]))
        total = log_add(total, from(state - 2));
    }
  }
  return table;
}

/// With both time and the states running backwards.
Table reversed(Table table) {
  std::reverse(table.begin(), table.end());
  for (std::vector<double>& row : table) std::reverse(row.begin(), row.end());
  return table;
}

struct Loss {
  double value = 0;
  Table gradient;  // [time][class]
};

/// Labels that no alignment gives have an infinite loss.
Loss sequence_loss(const Frames& frames, const Ints& labels, const Rules& rules) {
  Ints states(2 * labels.size() + 1, rules.blank_is_first ? 0 : frames.classes() - 1);
  for (size_t i = 0; i < labels.size(); ++i) states[2 * i + 1] = labels[i];
  require_room(frames.size(), states.size() * sizeof(double));
  Table emissions(frames.size());
  for (int64_t time = 0; time < frames.size(); ++time) {
    for (const int64_t label : states) emissions[time].push_back(frames[time][label]);
  }
  const Table before = arrivals(emissions, states, rules.merges_frames);
  const Table after = reversed(
      arrivals(reversed(emissions), {states.rbegin(), states.rend()}, rules.merges_frames));
  const auto through = [&](int64_t time, size_t state) {
    return before[time][state] + emissions[time][state] + after[time][state];
  };

  double total = kLogZero;
  for (size_t state = 0; state < states.size(); ++state) total = log_add(total, through(0, state));
  Loss loss{-total, Table(frames.size())};
  for (int64_t time = 0; time < frames.size(); ++time) {
    std::vector<double>& row = loss.gradient[time];
    for (const double value : frames[time]) row.push_back(std::exp(value));
    for (size_t state = 0; state < states.size() && total != kLogZero; ++state)
      row[states[state]] -= std::exp(through(time, state) - total);
  }
  return loss;
}

void compute_losses(std::span<const Array> operands, std::span<Array> results, const Rules& rules) {
  const Shape& shape = operands[0].shape();
  const std::vector<Ints> sequences = label_rows(operands[1], operands[2], shape[1]);
  const std::vector<double> zeros(shape[2]);
  std::vector<double> values(sequences.size());
  parallel_for(std::ssize(sequences), ItemCost(30) * shape[0] * shape[2], [&](int64_t row) {
    const Ints& labels = sequences[row];
    require(!labels.empty() || rules.blank_is_first, "sequence {} has no labels", row);
    Frames frames(operands[0], operands[3], row);
    frames.normalize();
    const bool fits = std::ssize(labels) <= frames.size();
    require(fits || frames.size() == 0 || rules.ignores_long_labels,
            "sequence {} has {} labels, but only {} frames: set ignore_longer_outputs_than_inputs",
            row, labels.size(), frames.size());
    const Ints target = target_of(labels, shape[2], rules);
    Loss loss = fits && frames.size() > 0 ? sequence_loss(frames, target, rules) : Loss();
    values[row] = loss.value;
    loss.gradient.resize(shape[0], zeros);
    for (int64_t time = 0; time < shape[0]; ++time)
      store(loss.gradient[time], results[1], (time * shape[1] + row) * shape[2]);
  });
  store(values, results[0]);
}

void loss_shape(Inference& op) {
  const Shape logits = logits_shape(op);
  const int64_t count = op.with_rank(2, 1)[0];
  require(op.shape(1).is_compatible_with({count, 2}),
          "labels_indices must hold a pair for each of labels_values, got {} and {}", op.type(1),
          op.type(2));
  require(logits[1] != 0, "the batch cannot be empty, but the logits are {}", op.type(0));
  op.set_shape(0, {logits[1]});
  op.set_shape(1, logits);
}

void lower_loss(Lowering& op) {
  const Rules rules = {
      .blank_is_first = op.node().op == "CTCLossV2",
      .collapses_labels = op.attr("preprocess_collapse_repeated").as_bool(),
      .merges_frames = op.attr("ctc_merge_repeated").as_bool(),
      .ignores_long_labels = op.attr("ignore_longer_outputs_than_inputs").as_bool()};
  lower_to_host_call(op, [rules](std::span<const Array> operands, std::span<Array> results) {
    compute_losses(operands, results, rules);
  });
}

void loss_gradient(Backprop& op) {
  const Tensor slope =
      call("PreventGradient", {op.output(1)}, {{"message", "CTCLoss has no second derivative"}});
  op.set(0, expand_dims(op.upstream(), -1) * slope);
}

void register_losses(OpRegistry& ops) {
  OpDef def = {.name = "CTCLoss",
               .doc = "The CTC loss of sparse labels, and its gradient. The last class is blank.",
               .signature =
                   "inputs: T, labels_indices: int64, labels_values: int32, "
                   "sequence_length: int32 -> loss: T, gradient: T where T: float32|float64",
               .attrs = {{"preprocess_collapse_repeated", false},
                         {"ctc_merge_repeated", true},
                         {"ignore_longer_outputs_than_inputs", false}},
               .shape = loss_shape,
               .lower = lower_loss,
               .gradient = loss_gradient};
  ops.add(def);
  def.name = "CTCLossV2";
  def.doc = "CTCLoss, but the first class is blank.";
  def.signature =
      "inputs: float32, labels_indices: int64, labels_values: int32, sequence_length: int32 -> "
      "loss: float32, gradient: float32";
  ops.add(def);
}

}  // namespace

}  // namespace rillet::ops::ctc

namespace rillet::ops {

extern const OpFamily kCtcLossFamily = {"Sequence labelling", ctc::register_losses};

}  // namespace rillet::ops
