// Fused recurrent layers, whose state lasts from one run to the next. Those in integers run in
// reals, with their state rounded to its integers at each step.
#include <numeric>

#include "functions/steps.h"
#include "models/litert/program.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "rillet/indexing.h"
#include "rillet/math.h"
#include "rillet/nn.h"
#include "rillet/reductions.h"
#include "train/layer_parts.h"

namespace rillet::litert {
namespace {

/// Gives the next state, whose first part is the output.
using Advance = std::function<Tensors(const Tensor& x, const Tensors& state)>;

/// A cell, and the inputs of its operator that hold its state.
struct Recurrence {
  Advance advance;
  std::vector<size_t> states;
};

/// An operator's weights, read once outside its loop.
class Weights {
 public:
  Weights(const Step& step, const std::vector<size_t>& inputs, bool is_asymmetric)
      : is_asymmetric_(is_asymmetric) {
    const bool is_hybrid = is_floating(step.input(0).type.dtype);
    for (const size_t input : inputs) {
      const Weight one = step.has_input(input) ? step.bias(input, 2) : Weight{};
      all_.push_back(is_hybrid || !one.values.defined() ? one : Weight{one.real()});
    }
  }

  bool has(size_t index) const { return index < all_.size() && all_[index].values.defined(); }
  Tensor operator[](size_t index) const { return at(index).real(); }
  Tensor times(const Tensor& x, size_t index) const {
    return times_matrix(x, at(index), is_asymmetric_);
  }

 private:
  const Weight& at(size_t index) const {
    require(has(index), "it lacks its weights {}", index);
    return all_[index];
  }

  std::vector<Weight> all_;
  bool is_asymmetric_;
};

std::vector<size_t> inputs_from(size_t first, size_t count) {
  std::vector<size_t> inputs(count);
  std::iota(inputs.begin(), inputs.end(), first);
  return inputs;
}

/// After `first` come the kernels for the input, those for the state, the peepholes, the biases and
/// the projection. The gates are the input gate, which may be left out, the forget gate, the
/// candidate and the output gate.
Recurrence lstm_cell(const Step& step, size_t first, size_t state, bool is_asymmetric) {
  enum : uint8_t {
    kKernels = 0,
    kRecurrent = 4,
    kPeepholes = 8,
    kBiases = 11,
    kProjection = 15,
    kNorms = 17
  };
  std::vector<size_t> inputs = inputs_from(first, kNorms);
  if (step.op().inputs.size() == 24)
    std::ranges::copy(inputs_from(20, 4), std::back_inserter(inputs));
  const Weights w(step, inputs, is_asymmetric);
  const auto clipped = [&step](const Tensor& x, int field) {
    const auto limit = step.option<float>(field);
    return limit > 0 ? clip(x, -limit, limit) : x;
  };
  const Advance advance = [=, &step](const Tensor& x, const Tensors& old) {
    const auto gate = [&](size_t index, const Tensor& c) {
      Tensor sum = w.times(x, kKernels + index);
      if (!w.has(kNorms + index)) sum += w[kBiases + index];
      sum += w.times(old[0], kRecurrent + index);
      if (const size_t peephole = kPeepholes + std::min<size_t>(index, 2);
          index != 2 && w.has(peephole))
        sum += c * w[peephole];
      if (!w.has(kNorms + index)) return sum;
      return layer_normalization(sum, -1, {w[kNorms + index], w[kBiases + index], 1e-8});
    };
    const Tensor kept = sigmoid(gate(1, old[1]));
    const Tensor added = w.has(kKernels) ? sigmoid(gate(0, old[1])) : 1 - kept;
    const Tensor c = clipped(kept * old[1] + added * step.activated(gate(2, {}), 0), 1);
    Tensor h = sigmoid(gate(3, c)) * step.activated(c, 0);
    if (w.has(kProjection)) h = w.times(h, kProjection);
    if (w.has(kProjection + 1)) h += w[kProjection + 1];
    return Tensors{w.has(kProjection) ? clipped(h, 2) : h, c};
  };
  return {advance, {state, state + 1}};
}

/// After `first` come the two kernels, the bias and the state.
Recurrence rnn_cell(const Step& step, size_t first, int activation, bool is_asymmetric) {
  const Weights w(step, inputs_from(first, 3), is_asymmetric);
  return {[=, &step](const Tensor& x, const Tensors& old) {
            return Tensors{step.activated(w.times(x, 0) + w[2] + w.times(old[0], 1), activation)};
          },
          {first + 3}};
}

/// `rows` has the time first.
Tensor sweep(const Step& step, const Recurrence& cell, const Tensor& rows) {
  Tensors first;
  for (const size_t input : cell.states)
    first.push_back(reshape_to(step.state(input), {sizes_of(rows, 1, 2)[0], constant(-1)}));
  const Tensors results = stack_steps({rows}, first, [&](const Tensors& state, const Tensors& row) {
    Tensors next = cell.advance(row[0], state);
    for (size_t i = 0; i < next.size(); ++i) {
      const TensorRecord& kept = step.input(cell.states[i]);
      if (step.program().stays_quantized(kept))
        next[i] =
            dequantize(quantize(next[i], kept.quantization, kept.type.dtype), kept.quantization);
      next[i] = ensure_shape(next[i], first[i].shape());
    }
    next.insert(next.begin(), next[0]);
    return next;
  });
  for (size_t i = 0; i < first.size(); ++i) {
    const Variable kept = step.state(cell.states[i]);
    kept.assign(reshape(results[i + 1], kept.shape()));
  }
  return ensure_shape(results[0], Shape{rows.shape().dim(0)}.concat(first[0].shape()));
}

Tensor one_step(const Step& step, const Recurrence& cell) {
  return sweep(step, cell, expand_dims(step[0], 0))[0];
}

Tensor one_way(const Step& step, const Recurrence& cell, bool is_time_major,
               bool is_reversed = false) {
  const auto timed = [&](const Tensor& x) { return is_time_major ? x : swap_axes(x, 0, 1); };
  const auto read = [&](const Tensor& x) { return is_reversed ? reverse(x, 0) : x; };
  return timed(read(sweep(step, cell, read(timed(step[0])))));
}

Tensors both_ways(const Step& step, const std::array<Recurrence, 2>& cells, bool is_time_major,
                  bool merges, size_t auxiliary) {
  if (step.has_input(auxiliary))
    fail(ErrorCode::unimplemented, "an auxiliary input is not supported");
  const Tensors each = {one_way(step, cells[0], is_time_major),
                        one_way(step, cells[1], is_time_major, true)};
  return merges ? Tensors{concat(each, -1)} : each;
}

/// It takes and gives its state as plain tensors.
Tensors basic_lstm(const Step& step) {
  const Tensor joined = concat({step[0], step[1]}, -1);
  const Tensor sums = times_matrix(joined, {step.weight(2).real()}, false) + step.bias(3, 2).real();
  const Tensors gates = split(sums, 4, -1);
  const Tensor c = sigmoid(gates[0]) * tanh(gates[1]) + sigmoid(gates[2]) * step[4];
  return {sigmoid(gates[3]) * tanh(c), c, joined, sums};
}

/// Each filter remembers its last responses, and weighs them. `rank` filters make an output.
Tensor svdf(const Step& step) {
  const Weights w(step, {1, 2, 3}, step.flag(2));
  const Variable kept = step.state(4);
  const Tensor taps = w[1];
  const Tensor past = reshape(kept, {-1, taps.shape().dim(0), taps.shape().dim(1)});
  const Tensor memory =
      concat({past[{ellipsis, Slice{1}}], expand_dims(w.times(step[0], 0), -1)}, -1);
  kept.assign(reshape(memory, kept.shape()));
  const Tensor y = sum(reshape_to(sum(memory * taps, -1), {sizes_of(memory, 0, 1)[0], constant(-1),
                                                           constant(step.option(0))}),
                       -1);
  return step.activated(w.has(2) ? y + w[2] : y, 1);
}

}  // namespace

void add_recurrent_rules(RuleTable& rules) {
  constexpr Treatment kComputes = Treatment::computes;
  rules.add(16, "LSTM", kComputes, [](const Step& step) {
    return step.flag(3) ? basic_lstm(step)
                        : Tensors{one_step(step, lstm_cell(step, 1, 18, step.flag(4)))};
  });
  rules.add(44, "UNIDIRECTIONAL_SEQUENCE_LSTM", kComputes, [](const Step& step) {
    if (step.flag(5))
      fail(ErrorCode::unimplemented, "diagonal recurrent weights are not supported");
    return one_way(step, lstm_cell(step, 1, 18, step.flag(4)), step.flag(3));
  });
  rules.add(52, "BIDIRECTIONAL_SEQUENCE_LSTM", kComputes, [](const Step& step) {
    return both_ways(step,
                     {lstm_cell(step, 1, 35, step.flag(5)), lstm_cell(step, 18, 37, step.flag(5))},
                     step.flag(4, true), step.flag(3), 39);
  });
  rules.add(24, "RNN", kComputes,
            [](const Step& step) { return one_step(step, rnn_cell(step, 1, 0, step.flag(1))); });
  rules.add(35, "UNIDIRECTIONAL_SEQUENCE_RNN", kComputes, [](const Step& step) {
    return one_way(step, rnn_cell(step, 1, 1, step.flag(2)), step.flag(0));
  });
  rules.add(46, "BIDIRECTIONAL_SEQUENCE_RNN", kComputes, [](const Step& step) {
    return both_ways(step, {rnn_cell(step, 1, 1, step.flag(3)), rnn_cell(step, 5, 1, step.flag(3))},
                     step.flag(0), step.flag(2), 9);
  });
  rules.add(27, "SVDF", kComputes, svdf);
}

}  // namespace rillet::litert
