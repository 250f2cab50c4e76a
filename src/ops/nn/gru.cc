// The fused GRU ops: `r` and `u` are the reset and update gates, and `c` is the candidate state.
#include "ops/support/composite.h"
#include "rillet/array.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::Value;

/// The last four belong to the gradient op.
enum GruInput : uint8_t { kGruX, kGruHPrev, kWRu, kWC, kBRu, kBC, kR, kU, kC, kByH };

/// Checks all the inputs, and returns the shape of the state.
Shape state_shape(const Inference& op) {
  const auto check = [&](int input, const Shape& expected) {
    return merge_shapes(
        op.shape(input), expected,
        fmt::format("the given and the required shape of {}", op.input_name(input)));
  };
  const Shape x = op.with_rank(kGruX, 2);
  Shape state = check(kGruHPrev, {x[0], kUnknownDim});
  const int64_t units = state[1];
  check(kWRu, {add_dims(x[1], units), multiply_dims(units, 2)});
  check(kWC, {add_dims(x[1], units), units});
  check(kBRu, {multiply_dims(units, 2)});
  check(kBC, {units});
  for (int input = kR; input < op.num_inputs(); ++input) check(input, state);
  return state;
}

void lower_gru_cell(Lowering& op) {
  const std::vector<Value> in = op.inputs();
  const int64_t units = in[kGruHPrev].dim(1);
  const Value gates = logistic(dot(ir::concat({in[kGruX], in[kGruHPrev]}, 1), in[kWRu]) + in[kBRu]);
  const Value r = slice_axis(gates, 1, 0, units);
  const Value u = slice_axis(gates, 1, units, units);
  const Value c = tanh(dot(ir::concat({in[kGruX], in[kGruHPrev] * r}, 1), in[kWC]) + in[kBC]);
  int output = 0;
  for (const Value value : {r, u, c, u * (in[kGruHPrev] - c) + c}) op.set_output(output++, value);
}

std::vector<Tensor> cell_formula(const std::vector<Tensor>& in) {
  const std::vector<Tensor> gates =
      split(sigmoid(matmul(concat({in[kGruX], in[kGruHPrev]}, 1), in[kWRu]) + in[kBRu]), 2, 1);
  const Tensor c =
      tanh(matmul(concat({in[kGruX], in[kGruHPrev] * gates[0]}, 1), in[kWC]) + in[kBC]);
  return {gates[0], gates[1], c, gates[1] * (in[kGruHPrev] - c) + c};
}

void gru_grad_shape(Inference& op) {
  const Shape state = state_shape(op);
  op.set_shape(0, op.with_rank(kGruX, 2));
  op.set_shape(1, state);
  op.set_shape(2, state);
  op.set_shape(3, {state[0], multiply_dims(state[1], 2)});
}

void lower_gru_cell_grad(Lowering& op) {
  const std::vector<Value> in = op.inputs();
  const int64_t inputs = in[kGruX].dim(1);
  const auto x_part = [&](Value both) { return slice_axis(both, 1, 0, inputs); };
  const auto h_part = [&](Value both) { return slice_axis(both, 1, inputs, both.dim(1) - inputs); };

  const Value by_c = in[kByH] * (1 - in[kU]) * (1 - in[kC] * in[kC]);
  const Value through_c = dot(by_c, in[kWC], {.transpose_b = true});
  const Value by_r = h_part(through_c) * in[kGruHPrev] * in[kR] * (1 - in[kR]);
  const Value by_u = in[kByH] * (in[kGruHPrev] - in[kC]) * in[kU] * (1 - in[kU]);
  const Value by_gates = ir::concat({by_r, by_u}, 1);
  const Value through_gates = dot(by_gates, in[kWRu], {.transpose_b = true});
  op.set_output(0, x_part(through_gates) + x_part(through_c));
  op.set_output(1, h_part(through_gates) + h_part(through_c) * in[kR] + in[kByH] * in[kU]);
  op.set_output(2, by_c);
  op.set_output(3, by_gates);
}

void register_gru_ops(OpRegistry& ops) {
  ops.add({.name = "GRUBlockCell",
           .doc = "One step of a GRU.",
           .signature = "x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T -> "
                        "r: T, u: T, c: T, h: T where T: float",
           .shape =
               [](Inference& op) {
                 const Shape state = state_shape(op);
                 for (int i = 0; i < op.num_outputs(); ++i) op.set_shape(i, state);
               },
           .lower = lower_gru_cell,
           .gradient = [](Backprop& op) { differentiate_formula(op, cell_formula); }});
  ops.add({.name = "GRUBlockCellGrad",
           .doc = "The gradients of GRUBlockCell for its input, its state and its gates.",
           .signature =
               "x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T, r: T, u: T, c: T, d_h: T -> "
               "d_x: T, d_h_prev: T, d_c_bar: T, d_r_bar_u_bar: T where T: float",
           .shape = gru_grad_shape,
           .lower = lower_gru_cell_grad});
}

}  // namespace

extern const OpFamily kGruFamily = {"Fused GRU", register_gru_ops};

}  // namespace rillet::ops
