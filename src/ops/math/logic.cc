// Comparisons, logic, bits, and ops that choose between values.
#include <algorithm>
#include <bit>

#include "ops/math/elementwise.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

// Comparisons.

bool can_broadcast(const Shape& a, const Shape& b) {
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    if (a.dim(-back) != b.dim(-back) && a.dim(-back) != 1 && b.dim(-back) != 1) return false;
  }
  return true;
}

/// Without `incompatible_shape_error`, tensors that do not broadcast give one scalar answer.
void equality_shape(Inference& op) {
  const Shape& x = op.shape(0);
  const Shape& y = op.shape(1);
  if (op.attr("incompatible_shape_error").as_bool() || x.rank() == 0 || y.rank() == 0) {
    broadcast_shape(op);
  } else if (x.is_fully_known() && y.is_fully_known()) {
    op.set_shape(0, can_broadcast(x, y) ? broadcast_shapes(x, y) : Shape());
  }
}

OpDef equality_op(const char* name, const char* doc, ScalarOp comparison) {
  const auto lower = [comparison](Lowering& op) {
    if (can_broadcast(op.shape(0), op.shape(1))) return Elementwise(comparison)(op);
    op.set_output(0, op.builder().scalar(DType::boolean, comparison == ScalarOp::equal ? 0 : 1));
  };
  return {.name = name,
          .doc = doc,
          .signature = "x: T, y: T -> z: bool where T: number|bool|string",
          .attrs = {{"incompatible_shape_error", true}},
          .shape = equality_shape,
          .lower = lower,
          .gradient = no_gradient};
}

void lower_approximate_equality(Lowering& op) {
  const Value distance = ir::abs(ir::widen(op.input(0)) - ir::widen(op.input(1)));
  op.set_output(0, distance < op.attr("tolerance").as_float());
}

void add_comparisons(OpRegistry& ops) {
  ops.add(equality_op("Equal", "x == y.", ScalarOp::equal));
  ops.add(equality_op("NotEqual", "x != y.", ScalarOp::not_equal));
  const auto add = [&](const char* name, const char* doc, const Elementwise& formula) {
    OpDef def = binary_op(name, doc, "real", formula);
    def.signature = "x: T, y: T -> z: bool where T: real";
    ops.add(std::move(def));
  };
  add("Less", "x < y.", ScalarOp::less);
  add("LessEqual", "x <= y.", ScalarOp::less_equal);
  add("Greater", "x > y.", [](Value x, Value y) { return x > y; });
  add("GreaterEqual", "x >= y.", [](Value x, Value y) { return x >= y; });
  ops.add({.name = "ApproximateEqual",
           .doc = "|x - y| < tolerance.",
           .signature = "x: T, y: T -> z: bool where T: float|complex",
           .attrs = {{"tolerance", 1e-5}},
           .shape = merged_shape,
           .lower = lower_approximate_equality,
           .gradient = no_gradient});
}

// Logic and bits.

void count_bits(std::span<const Array> operands, std::span<Array> results) {
  const size_t width = size_of(operands[0].dtype());
  const auto* next = static_cast<const uint8_t*>(operands[0].raw());
  for (uint8_t& count : results[0].mutable_data<uint8_t>()) {
    count = 0;
    for (size_t byte = 0; byte < width; ++byte) count += std::popcount(*next++);
  }
}

void add_logic(OpRegistry& ops) {
  ops.add({.name = "LogicalNot",
           .doc = "Not x.",
           .signature = "x: bool -> y: bool",
           .shape = same_shape,
           .lower = Elementwise(ScalarOp::bit_not)});
  const auto add = [&](const char* name, const char* doc, ScalarOp op) {
    ops.add({.name = name,
             .doc = doc,
             .signature = "x: bool, y: bool -> z: bool",
             .shape = broadcast_shape,
             .lower = Elementwise(op)});
  };
  add("LogicalAnd", "x and y.", ScalarOp::bit_and);
  add("LogicalOr", "x or y.", ScalarOp::bit_or);

  ops.add(unary_op("Invert", "Flips every bit.", "int", Elementwise(ScalarOp::bit_not)));
  ops.add(binary_op("BitwiseAnd", "The bits set in both.", "int", Elementwise(ScalarOp::bit_and)));
  ops.add(binary_op("BitwiseOr", "The bits set in either.", "int", Elementwise(ScalarOp::bit_or)));
  ops.add(binary_op("BitwiseXor", "The bits that differ.", "int", Elementwise(ScalarOp::bit_xor)));
  ops.add(binary_op("LeftShift", "x << y.", "int", Elementwise(ScalarOp::shift_left)));
  ops.add(binary_op("RightShift", "x >> y.", "int", Elementwise(ScalarOp::shift_right)));
  ops.add({.name = "PopulationCount",
           .doc = "How many bits are set.",
           .signature = "x: T -> y: uint8 where T: int",
           .shape = same_shape,
           .lower = [](Lowering& op) { lower_to_host_call(op, count_bits); }});
}

// Selection.

/// The condition of Select is a scalar, has the shape of the branches, or picks their rows.
void select_shape(Inference& op) {
  const Shape& condition = op.shape(0);
  Shape shape = merge_shapes(op.shape(1), op.shape(2), "the shapes of the branches");
  if (condition.rank() > 1 || (condition.rank() == 1 && shape.rank() == 0)) {
    shape = merge_shapes(condition, shape, "the shapes of the condition and the branches");
  } else if (condition.rank() == 1 && shape.has_rank()) {
    shape[0] = merge_dims(condition[0], shape[0], "the rows of the condition and the branches");
  }
  op.set_shape(0, shape);
}

void lower_select(Lowering& op) {
  Shape aligned = op.shape(0);
  while (aligned.rank() < op.shape(1).rank()) aligned.push_back(1);
  op.set_output(0, ir::select(ir::reshape(op.input(0), aligned), op.input(1), op.input(2)));
}

void select_gradient(Backprop& op) {
  const Tensor g = op.upstream();
  const Tensor none = zeros_like(g);
  if (op.needs(1)) op.set(1, call("Select", {op.input(0), g, none}));
  if (op.needs(2)) op.set(2, call("Select", {op.input(0), none, g}));
}

void broadcasting_select_gradient(Backprop& op) {
  if (op.needs(1)) op.set(1, unbroadcast(where(op.input(0), op.upstream(), 0), op.input(1)));
  if (op.needs(2)) op.set(2, unbroadcast(where(op.input(0), 0, op.upstream()), op.input(2)));
}

void clip_shape(Inference& op) {
  for (const int limit : {1, 2}) {
    require(op.shape(limit).rank() == 0 || op.shape(limit).is_compatible_with(op.shape(0)),
            "{} must be a scalar or have the shape of {}, got {}", op.input_name(limit), op.type(0),
            op.type(limit));
  }
  same_shape(op);
}

/// The parts of a complex number are clipped separately.
Value clipped(Value x, Value low, Value high) {
  const auto clip_part = [&](ScalarOp part) {
    return ir::maximum(ir::minimum(ir::unary(part, x), ir::unary(part, high)),
                       ir::unary(part, low));
  };
  if (!is_complex(x.dtype())) return clip_part(ScalarOp::real);
  return ir::binary(ScalarOp::complex, clip_part(ScalarOp::real), clip_part(ScalarOp::imag));
}

void clip_gradient(Backprop& op) {
  const Tensor g = op.upstream();
  const Tensor below = op.input(0) < op.input(1);
  const Tensor above = op.input(0) > op.input(2);
  if (op.needs(0)) op.set(0, where(below || above, 0, g));
  if (op.needs(1)) op.set(1, unbroadcast(where(below, g, 0), op.input(1)));
  if (op.needs(2)) op.set(2, unbroadcast(where(above, g, 0), op.input(2)));
}

void bucketize_shape(Inference& op) {
  const std::vector<float>& boundaries = op.attr("boundaries").as_floats();
  require(std::is_sorted(boundaries.begin(), boundaries.end()), "boundaries must be sorted, got {}",
          to_string(op.attr("boundaries")));
  same_shape(op);
}

void lower_bucketize(Lowering& op) {
  const auto search = [boundaries = op.attr("boundaries").as_floats()](
                          std::span<const Array> operands, std::span<Array> results) {
    int32_t* bucket = results[0].mutable_data<int32_t>().data();
    for (const double x : operands[0].data<double>()) {
      const auto above = std::upper_bound(boundaries.begin(), boundaries.end(), x);
      *bucket++ = static_cast<int32_t>(above - boundaries.begin());
    }
  };
  // As in C++, an integer is compared with a float32 boundary as a float32.
  const Value x = is_integer(op.dtype(0)) ? ir::convert(op.input(0), DType::float32) : op.input(0);
  op.set_output(0, op.builder().host_call(
                       {.name = "bucketize", .function = search, .results = {op.output_type()}},
                       {ir::convert(x, DType::float64)})[0]);
}

void add_selections(OpRegistry& ops) {
  ops.add({.name = "Select",
           .doc = "Takes elements or rows from t where the condition holds, and otherwise from e.",
           .signature = "condition: bool, t: T, e: T -> output: T",
           .shape = select_shape,
           .lower = lower_select,
           .gradient = select_gradient});
  ops.add({.name = "SelectV2",
           .doc = "Takes t where the condition holds, and otherwise e. All three broadcast.",
           .signature = "condition: bool, t: T, e: T -> output: T",
           .shape = broadcast_shape,
           .lower =
               [](Lowering& op) {
                 op.set_output(0, ir::select(op.input(0), op.input(1), op.input(2)));
               },
           .gradient = broadcasting_select_gradient});
  ops.add({.name = "ClipByValue",
           .doc = "Limits t to a range.",
           .signature = "t: T, clip_value_min: T, clip_value_max: T -> output: T where T: number",
           .shape = clip_shape,
           .lower = Elementwise(clipped),
           .gradient = clip_gradient});
  ops.add({.name = "Bucketize",
           .doc = "How many of the sorted boundaries are at most the input.",
           .signature = "input: T -> output: int32 where T: index|float32|float64",
           .shape = bucketize_shape,
           .lower = lower_bucketize,
           .gradient = no_gradient});
}

void register_logic_ops(OpRegistry& ops) {
  add_comparisons(ops);
  add_logic(ops);
  add_selections(ops);
}

}  // namespace

extern const OpFamily kLogicFamily = {"Comparison, logic and selection", register_logic_ops};

}  // namespace rillet::ops
