// LSTM and GRU.
#include "core/check.h"
#include "rillet/array.h"
#include "rillet/control_flow.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/indexing.h"
#include "rillet/layers.h"
#include "rillet/math.h"

namespace rillet {
namespace {

using Tensors = std::vector<Tensor>;

/// What sets one kind of recurrent layer apart.
struct Cell {
  const char* name;
  int64_t gates;
  int64_t states;
  /// The gate whose bias starts 1 higher, or -1.
  int64_t open_gate;
  bool has_recurrent_bias;
  /// The next state, given what the input and the first state each add to the gates.
  Tensors (*step)(const Tensor& from_input, const Tensor& from_state, const Tensors& state);
};

Tensors lstm_step(const Tensor& from_input, const Tensor& from_state, const Tensors& state) {
  const Tensors gates = split(from_input + from_state, 4, 1);
  const Tensor c = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(c), c};
}

Tensors gru_step(const Tensor& from_input, const Tensor& from_state, const Tensors& state) {
  const Tensors x = split(from_input, 3, 1);
  const Tensors h = split(from_state, 3, 1);
  const Tensor update = sigmoid(x[0] + h[0]);
  const Tensor reset = sigmoid(x[1] + h[1]);
  return {update * state[0] + (1 - update) * tanh(x[2] + reset * h[2])};
}

constexpr Cell kLstm = {.name = "lstm",
                        .gates = 4,
                        .states = 2,
                        .open_gate = 1,
                        .has_recurrent_bias = false,
                        .step = lstm_step};
constexpr Cell kGru = {.name = "gru",
                       .gates = 3,
                       .states = 1,
                       .open_gate = -1,
                       .has_recurrent_bias = true,
                       .step = gru_step};

Tensor swap_batch_and_time(const Tensor& x) { return transpose(x, {1, 0, 2}); }

class Recurrence : public Layer::Definition {
 public:
  Recurrence(const Cell& cell, int64_t units, const RecurrentOptions& options)
      : Definition(options.name.empty() ? cell.name : options.name),
        cell_(cell),
        units_(units),
        width_(checked_multiply(cell.gates, units)),
        options_(options) {
    require(units > 0, "the layer '{}' needs at least one unit, got {}", name(), units);
  }

  void build(DType dtype, const Shape& input) override {
    check_sequences(input);
    kernel_ =
        add_weight("kernel", dtype, {known_size(input, -1), width_}, options_.kernel_initializer);
    recurrent_kernel_ =
        add_weight("recurrent_kernel", dtype, {units_, width_}, options_.recurrent_initializer);
    if (!options_.use_bias) return;
    const auto initializer = [&](const Shape& shape, DType /*dtype*/) {
      const Tensor is_open = equal(range(width_) / units_, cell_.open_gate);
      return options_.bias_initializer(shape, dtype) + cast(is_open, dtype);
    };
    bias_ = add_weight("bias", dtype, cell_.has_recurrent_bias ? Shape{2, width_} : Shape{width_},
                       initializer);
  }

  Tensor call(const Tensor& x, const CallOptions& options) const override {
    return run(x, {}, options.mask).output;
  }

  RecurrentResult run(const Tensor& x, const Tensors& initial, const Tensor& mask) const {
    check_sequences(x.shape());
    // The input's share of all steps is one large product, outside the loop.
    Tensor inputs = matmul(swap_batch_and_time(x), *kernel_);
    Tensors biases;
    if (bias_) biases = cell_.has_recurrent_bias ? unstack(*bias_) : Tensors{*bias_};
    if (!biases.empty()) inputs += biases[0];
    // `scan` takes one tensor of rows and one of state, so each is joined along its features.
    if (mask.defined()) inputs = concat({inputs, mask_column(mask, x)}, 2);

    const Tensor recurrent_kernel = *recurrent_kernel_;
    const auto step = [&](const Tensor& joined, const Tensor& row) {
      const Tensors state = split(joined, cell_.states, 1);
      Tensor from_state = matmul(state[0], recurrent_kernel);
      if (biases.size() > 1) from_state += biases[1];
      if (!mask.defined()) return concat(cell_.step(row, from_state, state), 1);
      const Tensors parts = split_sizes(row, {width_, 1}, 1);
      return where(parts[1] > 0, concat(cell_.step(parts[0], from_state, state), 1), joined);
    };
    const Tensor states =
        ensure_shape(scan(step, in_reading_order(inputs), first_state(x, initial)),
                     {x.shape()[1], x.shape()[0], cell_.states * units_});

    const Tensors last = split(states[-1], cell_.states, 1);
    if (!options_.return_sequences) return {last[0], last};
    return {swap_batch_and_time(in_reading_order(split(states, cell_.states, 2)[0])), last};
  }

 private:
  void check_sequences(const Shape& input) const {
    require(input.rank() == 3 && input[1] != 0,
            "the layer '{}' needs [batch, time, features] with at least one step, got {}", name(),
            input);
  }

  Tensor mask_column(const Tensor& mask, const Tensor& x) const {
    const Shape expected = x.shape().slice(0, 2);
    require(mask.dtype() == DType::boolean && mask.shape().is_compatible_with(expected),
            "the layer '{}' needs a mask of bool{}, got {}{}", name(), expected, mask.dtype(),
            mask.shape());
    return swap_batch_and_time(expand_dims(cast(mask, x.dtype()), 2));
  }

  Tensor first_state(const Tensor& x, const Tensors& given) const {
    const Shape shape = {x.shape()[0], units_};
    if (given.empty()) {
      const Tensor zero = zeros(stack({dim_of(x, 0), constant(units_, DType::int32)}), x.dtype());
      return first_state(x, Tensors(cell_.states, zero));
    }
    require(std::ssize(given) == cell_.states, "the layer '{}' has a state of {} tensors, got {}",
            name(), cell_.states, given.size());
    Tensors checked = given;
    for (Tensor& part : checked) part = ensure_shape(part, shape);
    return concat(checked, 1);
  }

  Tensor in_reading_order(const Tensor& rows) const {
    return options_.reverse ? reverse(rows, 0) : rows;
  }

  Cell cell_;
  int64_t units_;
  int64_t width_;
  RecurrentOptions options_;
  std::optional<Variable> kernel_;
  std::optional<Variable> recurrent_kernel_;
  std::optional<Variable> bias_;
};

}  // namespace

RecurrentResult Recurrent::run(const Operand& x, const std::vector<Tensor>& state,
                               const CallOptions& options) const {
  auto& recurrence = static_cast<Recurrence&>(definition());
  RecurrentResult result;
  enter([&] { recurrence.build(x.dtype(), x.shape()); },
        [&] { result = recurrence.run(x.tensor(), state, options.mask); });
  return result;
}

LSTM::LSTM(int64_t units, const RecurrentOptions& options)
    : Recurrent(std::make_shared<Recurrence>(kLstm, units, options)) {}

GRU::GRU(int64_t units, const RecurrentOptions& options)
    : Recurrent(std::make_shared<Recurrence>(kGru, units, options)) {}

}  // namespace rillet
