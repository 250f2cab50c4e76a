// LSTM, GRU and their relatives.
#include "core/check.h"
#include "functions/steps.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/layers.h"
#include "train/layer_parts.h"

namespace rillet {
namespace {

using Tensors = std::vector<Tensor>;

/// What one step works with.
struct Turn {
  const RecurrentOptions& options;
  /// What the input adds to the gates.
  Tensor from_input;
  Tensors state;
  /// The first state after dropout.
  Tensor kept;
  /// What such a tensor adds to the gates in a range of them.
  std::function<Tensor(const Tensor&, int64_t first_gate, int64_t end_gate)> recur;

  Tensor activate(const Tensor& x) const { return options.activation ? options.activation(x) : x; }
  Tensor gate(const Tensor& x) const {
    return options.gate_activation ? options.gate_activation(x) : x;
  }
};

/// What sets one kind of recurrent layer apart.
struct Cell {
  const char* name;
  int64_t gates;
  int64_t states = 1;
  /// The gate whose bias starts 1 higher, or -1.
  int64_t open_gate = -1;
  bool has_recurrent_bias = false;
  /// Gives the next state.
  Tensors (*step)(const Turn& turn);
};

Tensors simple_step(const Turn& turn) {
  return {turn.activate(turn.from_input + turn.recur(turn.kept, 0, 1))};
}

Tensors lstm_step(const Turn& turn) {
  const Tensors gates = split(turn.from_input + turn.recur(turn.kept, 0, 4), 4, -1);
  const Tensor c =
      turn.gate(gates[1]) * turn.state[1] + turn.gate(gates[0]) * turn.activate(gates[2]);
  return {turn.gate(gates[3]) * turn.activate(c), c};
}

Tensors gru_step(const Turn& turn) {
  const bool resets_after = turn.options.reset_after;
  const int64_t at_once = resets_after ? 3 : 2;
  const Tensors x = split(turn.from_input, 3, -1);
  const Tensors h = split(turn.recur(turn.kept, 0, at_once), at_once, -1);
  const Tensor update = turn.gate(x[0] + h[0]);
  const Tensor reset = turn.gate(x[1] + h[1]);
  const Tensor recalled = resets_after ? reset * h[2] : turn.recur(reset * turn.kept, 2, 3);
  return {update * turn.state[0] + (1 - update) * turn.activate(x[2] + recalled)};
}

constexpr Cell kSimple = {.name = "simple_rnn", .gates = 1, .step = simple_step};
constexpr Cell kLstm = {.name = "lstm", .gates = 4, .states = 2, .open_gate = 1, .step = lstm_step};

Cell gru_cell(const RecurrentOptions& options) {
  return {.name = "gru", .gates = 3, .has_recurrent_bias = options.reset_after, .step = gru_step};
}

class Recurrence : public Layer::Definition {
 public:
  /// With a `window`, the products are convolutions.
  Recurrence(const Cell& cell, int64_t units, const RecurrentOptions& options, Shape window = {},
             ConvOptions geometry = {})
      : Definition(options.name.empty() ? cell.name : options.name),
        cell_(cell),
        units_(units),
        width_(checked_multiply(cell.gates, units)),
        options_(options),
        window_(std::move(window)),
        geometry_(std::move(geometry)) {
    require(units > 0, "the layer '{}' needs at least one unit, got {}", name(), units);
    require(window_.rank() <= 3 && geometry_.data_format == DataFormat::channels_last,
            "the layer '{}' takes up to 3 spatial axes, with the channels last", name());
    if (options.dropout != 0) dropout_ = add_layer(Dropout(options.dropout, {.shared_axes = {1}}));
    if (options.recurrent_dropout != 0)
      recurrent_dropout_ = add_layer(Dropout(options.recurrent_dropout));
  }

  void build(DType dtype, const Shape& input) override {
    check_sequences(input);
    kernel_ = add_weight("kernel", dtype, window_.concat({known_size(input, -1), width_}),
                         options_.kernel_initializer);
    recurrent_kernel_ = add_weight("recurrent_kernel", dtype, window_.concat({units_, width_}),
                                   options_.recurrent_initializer);
    if (!options_.use_bias) return;
    const auto initializer = [&](const Shape& shape, DType /*dtype*/) {
      const Tensor is_open = equal(range(width_) / units_, cell_.open_gate);
      return options_.bias_initializer(shape, dtype) + cast(is_open, dtype);
    };
    bias_ = add_weight("bias", dtype, cell_.has_recurrent_bias ? Shape{2, width_} : Shape{width_},
                       initializer);
  }

  Tensor call(const Tensor& x, const CallOptions& options) const override {
    return run(x, {}, options).output;
  }

  RecurrentResult run(const Tensor& x, const Tensors& initial, const CallOptions& options) const {
    check_sequences(x.shape());
    Tensors biases;
    if (bias_) biases = cell_.has_recurrent_bias ? unstack(read(*bias_)) : Tensors{read(*bias_)};
    // The input's share of all steps is one large product, outside the loop.
    Tensor inputs = times_kernel(swap_axes(dropout_ ? (*dropout_)(x, options) : x, 0, 1));
    if (!biases.empty()) inputs += biases[0];
    Tensors sequences = {in_reading_order(inputs)};
    if (options.mask.defined()) sequences.push_back(in_reading_order(mask_rows(options.mask, x)));

    const Tensors first = first_state(inputs, initial);
    const Tensor survivors =
        recurrent_dropout_ ? (*recurrent_dropout_)(ones_like(first[0]), options) : Tensor();
    const bool drops = survivors.defined() && options.training;
    const auto recur =
        std::bind_front(&Recurrence::times_recurrent_kernel, this, read(*recurrent_kernel_),
                        biases.size() > 1 ? biases[1] : Tensor());
    Tensors results = stack_steps(sequences, first, [&](const Tensors& state, const Tensors& rows) {
      Tensors next =
          cell_.step({options_, rows[0], state, drops ? state[0] * survivors : state[0], recur});
      for (size_t i = 0; rows.size() > 1 && i < next.size(); ++i)
        next[i] = where(rows[1], next[i], state[i]);
      next.insert(next.begin(), next[0]);
      return next;
    });

    Tensors last;
    for (size_t i = 1; i < results.size(); ++i)
      last.push_back(ensure_shape(results[i], first[0].shape()));
    if (!options_.return_sequences) return {last[0], last};
    const Tensor outputs = ensure_shape(results[0], Shape{x.shape()[1]}.concat(first[0].shape()));
    return {swap_axes(in_reading_order(outputs), 0, 1), last};
  }

 private:
  void check_sequences(const Shape& input) const {
    require(input.rank() == window_.rank() + 3 && input[1] != 0,
            "the layer '{}' needs [batch, time, {}features] with at least one step, got {}", name(),
            window_.rank() > 0 ? "spatial..., " : "", input);
  }

  Tensor convolve(const Tensor& x, const Tensor& kernel, const ConvOptions& geometry) const {
    return std::array{conv1d, conv2d, conv3d}[window_.rank() - 1](x, kernel, geometry);
  }

  Tensor times_kernel(const Tensor& steps) const {
    if (window_.rank() == 0) return matmul(steps, read(*kernel_));
    return split_leading_axis(convolve(join_leading_axes(steps), read(*kernel_), geometry_), steps);
  }

  Tensor times_recurrent_kernel(const Tensor& kernel, const Tensor& bias, const Tensor& h,
                                int64_t first_gate, int64_t end_gate) const {
    if (window_.rank() > 0) return convolve(h, kernel, {.padding = Padding::same});
    const int64_t columns = (end_gate - first_gate) * units_;
    const Tensor y = matmul(
        h, columns == width_ ? kernel : slice(kernel, {0, first_gate * units_}, {-1, columns}));
    return bias.defined() ? y + bias : y;
  }

  /// A row for each step, which broadcasts against a state.
  Tensor mask_rows(const Tensor& mask, const Tensor& x) const {
    const Shape expected = x.shape().slice(0, 2);
    require(mask.dtype() == DType::boolean && mask.shape().is_compatible_with(expected),
            "the layer '{}' needs a mask of bool{}, got {}{}", name(), expected, mask.dtype(),
            mask.shape());
    Tensor rows = swap_axes(mask, 0, 1);
    while (rows.rank() < x.rank()) rows = expand_dims(rows, -1);
    return rows;
  }

  /// `inputs` has the time first, and then a state's shape but for the last axis.
  Tensors first_state(const Tensor& inputs, const Tensors& given) const {
    const Shape shape = inputs.shape().slice(1, inputs.rank() - 1).concat({units_});
    if (given.empty()) {
      Tensors sizes = sizes_of(inputs, 1, inputs.rank() - 1);
      sizes.push_back(constant(units_, DType::int32));
      return first_state(inputs, Tensors(cell_.states, zeros(stack(sizes), inputs.dtype())));
    }
    require(std::ssize(given) == cell_.states, "the layer '{}' has a state of {} tensors, got {}",
            name(), cell_.states, given.size());
    Tensors checked = given;
    for (Tensor& part : checked) part = ensure_shape(part, shape);
    return checked;
  }

  Tensor in_reading_order(const Tensor& rows) const {
    return options_.reverse ? reverse(rows, 0) : rows;
  }

  Cell cell_;
  int64_t units_;
  int64_t width_;
  RecurrentOptions options_;
  Shape window_;
  ConvOptions geometry_;
  std::optional<Variable> kernel_;
  std::optional<Variable> recurrent_kernel_;
  std::optional<Variable> bias_;
  std::optional<Layer> dropout_;
  std::optional<Layer> recurrent_dropout_;
};

}  // namespace

RecurrentResult Recurrent::run(const Operand& x, const std::vector<Tensor>& state,
                               const CallOptions& options) const {
  auto& recurrence = static_cast<Recurrence&>(definition());
  RecurrentResult result;
  enter([&] { recurrence.build(x.dtype(), x.shape()); },
        [&] { result = recurrence.run(x.tensor(), state, options); });
  return result;
}

LSTM::LSTM(int64_t units, const RecurrentOptions& options)
    : Recurrent(std::make_shared<Recurrence>(kLstm, units, options)) {}

GRU::GRU(int64_t units, const RecurrentOptions& options)
    : Recurrent(std::make_shared<Recurrence>(gru_cell(options), units, options)) {}

SimpleRNN::SimpleRNN(int64_t units, const RecurrentOptions& options)
    : Recurrent(std::make_shared<Recurrence>(kSimple, units, options)) {}

ConvLSTM::ConvLSTM(int64_t filters, const std::vector<int64_t>& size, const ConvOptions& geometry,
                   const RecurrentOptions& options)
    : Recurrent(std::make_shared<Recurrence>(kLstm, filters, options, size, geometry)) {}

}  // namespace rillet
