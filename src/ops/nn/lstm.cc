// The fused LSTM ops. Their names for things are TensorFlow's: `i`, `f` and `o` are the input,
// forget and output gates, `cs` is the cell's state, `ci` its input and `co` its output.
#include <array>

#include "ops/support/composite.h"
#include "rillet/array.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

/// Where the cell's input and the forget gate are among the four blocks of the weights' columns.
/// The input gate is always first, and the output gate last.
struct GateOrder {
  int cell_input;
  int forget;
};
constexpr GateOrder kCellInputFirst = {1, 2};
constexpr GateOrder kForgetFirst = {2, 1};

/// What one step computes, in the order of the ops' outputs.
enum Output : uint8_t { kI, kCs, kF, kO, kCi, kCo, kH, kOutputs };
using Step = std::array<Value, kOutputs>;

/// The inputs that all the ops share. The ops on sequences have `seq_len_max` before them.
enum LstmInput : uint8_t { kX, kCsPrev, kHPrev, kW, kWci, kWcf, kWco, kB, kInputs };

struct StepGradients {
  Value cs_prev;
  Value gates;
  /// Of wci, wcf and wco.
  std::array<Value, 3> peepholes;
};

class Cell {
 public:
  Cell(Lowering& op, int first_input, GateOrder order)
      : op_(op),
        first_input_(first_input),
        order_(order),
        peephole_(op.attr("use_peephole").as_bool()),
        units_(op.shape(first_input + kCsPrev)[1]) {}

  /// An input, where those from `kInputs` on belong to the gradient ops.
  Value operator[](int input) const { return widen(op_.input(first_input_ + input)); }
  Value input_weights() const { return slice_axis((*this)[kW], 0, 0, (*this)[kX].dim(-1)); }
  Value state_weights() const { return slice_axis((*this)[kW], 0, (*this)[kX].dim(-1), units_); }

  /// `gates` is the product of the input and the last output with the weights, plus the bias.
  Step forward(Value gates, Value cs_prev) const {
    const auto block = [&](int index) { return slice_axis(gates, 1, index * units_, units_); };
    const double clip = op_.attr("cell_clip").as_float();
    const double forget_bias = op_.has_attr("forget_bias") ? op_.attr("forget_bias").as_float() : 0;
    Step step;
    step[kI] = logistic(peeping(block(0), cs_prev, kWci));
    step[kF] = logistic(peeping(block(order_.forget) + forget_bias, cs_prev, kWcf));
    step[kCi] = tanh(block(order_.cell_input));
    step[kCs] = step[kI] * step[kCi] + step[kF] * cs_prev;
    if (clip > 0) step[kCs] = minimum(maximum(step[kCs], -clip), clip);
    step[kO] = logistic(peeping(block(3), step[kCs], kWco));
    step[kCo] = tanh(step[kCs]);
    step[kH] = step[kO] * step[kCo];
    return step;
  }

  /// As in TensorFlow, the gradient passes through the clipping.
  StepGradients backward(const Step& step, Value cs_prev, Value by_cs, Value by_h) const {
    const auto gate_slope = [&](Output gate) { return step[gate] * (1 - step[gate]); };
    const auto tanh_slope = [&](Output value) { return 1 - step[value] * step[value]; };
    const Value by_o = gate_slope(kO) * by_h * step[kCo];
    by_cs = peeping(tanh_slope(kCo) * by_h * step[kO] + by_cs, by_o, kWco);
    const Value by_i = gate_slope(kI) * by_cs * step[kCi];
    const Value by_f = gate_slope(kF) * by_cs * cs_prev;

    std::vector<Value> gates = {by_i, {}, {}, by_o};
    gates[order_.cell_input] = tanh_slope(kCi) * by_cs * step[kI];
    gates[order_.forget] = by_f;
    const auto by_peephole = [&](Value gate, Value state) {
      return peephole_ ? reduce(ScalarOp::add, gate * state, {0})
                       : op_.builder().fill(gate.dtype(), {units_}, 0);
    };
    return {peeping(peeping(by_cs * step[kF], by_i, kWci), by_f, kWcf),
            ir::concat(gates, 1),
            {by_peephole(by_i, cs_prev), by_peephole(by_f, cs_prev), by_peephole(by_o, step[kCs])}};
  }

 private:
  Value peeping(Value sum, Value state, LstmInput weights) const {
    return peephole_ ? sum + state * (*this)[weights] : sum;
  }

  Lowering& op_;
  int first_input_;
  GateOrder order_;
  bool peephole_;
  int64_t units_;
};

/// Checks all the inputs, and returns the shape of an output: [time,] batch, units.
Shape step_shape(const Inference& op, int first) {
  if (first > 0) op.with_rank(0, 0);
  const Shape x = op.with_rank(first + kX, first + 2);
  const auto check = [&](int input, const Shape& expected) {
    return merge_shapes(
        op.shape(first + input), expected,
        fmt::format("the given and the required shape of {}", op.input_name(first + input)));
  };
  const Shape state = check(kHPrev, check(kCsPrev, {x.dim(-2), kUnknownDim}));
  const int64_t gates = multiply_dims(state[1], 4);
  check(kW, {add_dims(x.dim(-1), state[1]), gates});
  for (const LstmInput peephole : {kWci, kWcf, kWco}) check(peephole, {state[1]});
  check(kB, {gates});
  Shape shape = x.slice(0, first).concat(state);
  for (int input = kInputs; first + input < op.num_inputs(); ++input) check(input, shape);
  return shape;
}

ShapeRule lstm_shape(int first) {
  return [first](Inference& op) {
    const Shape shape = step_shape(op, first);
    for (int i = 0; i < kOutputs; ++i) op.set_shape(i, shape);
  };
}

// One step.

void lower_lstm_cell(Lowering& op) {
  const Cell cell(op, 0, kCellInputFirst);
  const Value gates = dot(ir::concat({cell[kX], cell[kHPrev]}, 1), cell[kW]) + cell[kB];
  const Step step = cell.forward(gates, cell[kCsPrev]);
  for (int i = 0; i < kOutputs; ++i) set_rounded_output(op, i, step[i]);
}

void cell_gradient(Backprop& op) {
  differentiate_formula(op, [&](const std::vector<Tensor>& in) -> std::vector<Tensor> {
    const auto peeping = [&](const Tensor& sum, const Tensor& state, LstmInput weights) {
      return op.attr("use_peephole").as_bool() ? sum + state * in[weights] : sum;
    };
    const std::vector<Tensor> gates =
        split(matmul(concat({in[kX], in[kHPrev]}, 1), in[kW]) + in[kB], 4, 1);
    const Tensor i = sigmoid(peeping(gates[0], in[kCsPrev], kWci));
    const Tensor f =
        sigmoid(peeping(gates[2] + op.attr("forget_bias").as_float(), in[kCsPrev], kWcf));
    const Tensor ci = tanh(gates[1]);
    Tensor cs = i * ci + f * in[kCsPrev];
    if (const float limit = op.attr("cell_clip").as_float(); limit > 0)
      cs = clip(cs, -limit, limit);
    const Tensor o = sigmoid(peeping(gates[3], cs, kWco));
    const Tensor co = tanh(cs);
    return {i, cs, f, o, ci, co, o * co};
  });
}

void lstm_grad_shape(Inference& op) {
  const Shape state = step_shape(op, 0);
  op.set_shape(0, state);
  op.set_shape(1, {state[0], multiply_dims(state[1], 4)});
  for (int i = 2; i < 5; ++i) op.set_shape(i, {state[1]});
}

void lower_lstm_cell_grad(Lowering& op) {
  const Cell cell(op, 0, kCellInputFirst);
  Step step;
  for (int i = 0; i < kH; ++i) step[i] = cell[kInputs + i];
  const int upstream = op.num_inputs() - 2;
  const StepGradients by = cell.backward(step, cell[kCsPrev], cell[upstream], cell[upstream + 1]);
  set_rounded_output(op, 0, by.cs_prev);
  set_rounded_output(op, 1, by.gates);
  for (int i = 0; i < 3; ++i) set_rounded_output(op, 2 + i, by.peepholes[i]);
}

// Whole sequences. The steps are unrolled, and all work that need not wait for the last step is
// done in one product.

int64_t steps_of(Lowering& op) {
  const int64_t steps = op.integer(0);
  require(steps >= 0 && steps <= op.shape(1)[0], "seq_len_max must be in [0, {}], got {}",
          op.shape(1)[0], steps);
  return steps;
}

Value at_time(Value sequence, int64_t time) {
  return reshape(slice_axis(sequence, 0, time, 1), {sequence.dim(1), sequence.dim(2)});
}

/// Stacks the steps, with zeros after the last.
Value as_sequence(ir::Builder& builder, std::vector<Value> steps, DType dtype, const Shape& shape) {
  const int64_t missing = shape[0] - std::ssize(steps);
  if (missing > 0 || steps.empty())
    steps.push_back(builder.fill(dtype, {missing * shape[1], shape[2]}, 0));
  return reshape(ir::concat(steps, 0), shape);
}

void lower_sequence(Lowering& op, GateOrder order) {
  const Cell cell(op, 1, order);
  const int64_t steps = steps_of(op);
  const Value from_inputs = dot(slice_axis(cell[kX], 0, 0, steps), cell.input_weights()) + cell[kB];
  const Value state_weights = cell.state_weights();
  std::array<std::vector<Value>, kOutputs> history;
  Step step;
  step[kCs] = cell[kCsPrev];
  step[kH] = cell[kHPrev];
  for (int64_t time = 0; time < steps; ++time) {
    step = cell.forward(dot(step[kH], state_weights) + at_time(from_inputs, time), step[kCs]);
    for (int i = 0; i < kOutputs; ++i) history[i].push_back(step[i]);
  }
  for (int i = 0; i < kOutputs; ++i) {
    set_rounded_output(op, i,
                       as_sequence(op.builder(), history[i], step[kH].dtype(), op.output_shape(i)));
  }
}

void sequence_grad_shape(Inference& op) {
  step_shape(op, 1);
  for (int i = 0; i < kInputs; ++i) op.set_shape(i, op.shape(1 + i));
}

void lower_sequence_grad(Lowering& op, GateOrder order) {
  const Cell cell(op, 1, order);
  const int64_t steps = steps_of(op);
  const auto saved = [&](int output) { return cell[kInputs + output]; };
  const auto zeros_like = [&](LstmInput input) {
    return op.builder().fill(cell[input].dtype(), cell[input].shape(), 0);
  };
  const Value state_weights = cell.state_weights();

  std::array<Value, kInputs> by;
  for (const LstmInput input : {kCsPrev, kHPrev, kWci, kWcf, kWco}) by[input] = zeros_like(input);
  std::vector<Value> by_gates(steps);
  for (int64_t time = steps; time-- > 0;) {
    Step step;
    for (int i = 0; i < kH; ++i) step[i] = at_time(saved(i), time);
    const StepGradients gradients =
        cell.backward(step, time == 0 ? cell[kCsPrev] : at_time(saved(kCs), time - 1),
                      by[kCsPrev] + at_time(saved(kOutputs), time),
                      by[kHPrev] + at_time(saved(kOutputs + 1), time));
    by_gates[time] = gradients.gates;
    by[kCsPrev] = gradients.cs_prev;
    by[kHPrev] = dot(gradients.gates, state_weights, {.transpose_b = true});
    for (int i = 0; i < 3; ++i) by[kWci + i] = by[kWci + i] + gradients.peepholes[i];
  }

  const Shape x = cell[kX].shape();
  const Shape state = cell[kHPrev].shape();
  const Value gates =
      as_sequence(op.builder(), by_gates, by[kHPrev].dtype(), {steps, x[1], 4 * state[1]});
  const Value h_prev = ir::concat({reshape(cell[kHPrev], Shape{1}.concat(state)), saved(kH)}, 0);
  const Value xh =
      ir::concat({slice_axis(cell[kX], 0, 0, steps), slice_axis(h_prev, 0, 0, steps)}, 2);
  const auto rows = [&](Value sequence) {
    return reshape(sequence, {steps * x[1], sequence.dim(2)});
  };
  by[kX] =
      pad(dot(gates, cell.input_weights(), {.transpose_b = true}), 0, {{0, x[0] - steps}, {}, {}});
  by[kW] = dot(rows(xh), rows(gates), {.transpose_a = true});
  by[kB] = reduce(ScalarOp::add, gates, {0, 1});
  for (int i = 0; i < kInputs; ++i) set_rounded_output(op, i, by[i]);
}

/// As in TensorFlow, gradients flow from `cs` and `h` alone.
void sequence_gradient(Backprop& op, const char* gradient_op) {
  std::vector<Tensor> inputs = op.operation().inputs();
  for (int i = 0; i < kOutputs; ++i) inputs.push_back(op.output(i));
  inputs.push_back(op.upstream(kCs));
  inputs.push_back(op.upstream(kH));
  const Operation gradients = operation(gradient_op, inputs, op.attrs({"use_peephole"}));
  for (int i = 0; i < kInputs; ++i) op.set(1 + i, gradients.output(i));
}

constexpr const char* kInputList =
    "x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T";
constexpr const char* kGateList = "i: T, cs: T, f: T, o: T, ci: T, co: T";

void add_sequence_ops(OpRegistry& ops, const char* name, const char* gradient_op, GateOrder order,
                      const Attrs& defaults) {
  ops.add({.name = name,
           .doc = fmt::format("An LSTM over a whole sequence, with its weights in the order {}.",
                              order.forget == 1 ? "i, f, ci, o" : "i, ci, f, o"),
           .signature = fmt::format("seq_len_max: int64, {} -> {}, h: T where T: float", kInputList,
                                    kGateList),
           .attrs = defaults,
           .shape = lstm_shape(1),
           .lower = [order](Lowering& op) { lower_sequence(op, order); },
           .gradient = [gradient_op](Backprop& op) { sequence_gradient(op, gradient_op); }});
  ops.add({.name = gradient_op,
           .doc = fmt::format("The gradients of {}.", name),
           .signature =
               fmt::format("seq_len_max: int64, {}, {}, h: T, cs_grad: T, h_grad: T -> x_grad: T, "
                           "cs_prev_grad: T, h_prev_grad: T, w_grad: T, wci_grad: T, "
                           "wcf_grad: T, wco_grad: T, b_grad: T where T: float",
                           kInputList, kGateList),
           .shape = sequence_grad_shape,
           .lower = [order](Lowering& op) { lower_sequence_grad(op, order); }});
}

void register_lstm_ops(OpRegistry& ops) {
  const Attrs defaults = {{"forget_bias", 1.0}, {"cell_clip", 3.0}, {"use_peephole", false}};
  ops.add({.name = "LSTMBlockCell",
           .doc = "One step of an LSTM.",
           .signature = fmt::format("{} -> {}, h: T where T: float", kInputList, kGateList),
           .attrs = defaults,
           .shape = lstm_shape(0),
           .lower = lower_lstm_cell,
           .gradient = cell_gradient});
  ops.add({.name = "LSTMBlockCellGrad",
           .doc = "The gradients of LSTMBlockCell for its state, its gates and its peepholes.",
           .signature = fmt::format("{}, {}, cs_grad: T, h_grad: T -> cs_prev_grad: T, dicfo: T, "
                                    "wci_grad: T, wcf_grad: T, wco_grad: T where T: float",
                                    kInputList, kGateList),
           .shape = lstm_grad_shape,
           .lower = lower_lstm_cell_grad});
  add_sequence_ops(ops, "BlockLSTM", "BlockLSTMGrad", kCellInputFirst, defaults);
  add_sequence_ops(ops, "BlockLSTMV2", "BlockLSTMGradV2", kForgetFirst,
                   {{"cell_clip", 0.0}, {"use_peephole", false}});
}

}  // namespace

extern const OpFamily kLstmFamily = {"Fused LSTM", register_lstm_ops};

}  // namespace rillet::ops
