// Products of matrices and of vectors.
#include "ops/support/common.h"
#include "rillet/array.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::Value;

/// MatMul and SparseMatMul can transpose their operands. The batched ops take adjoints instead.
struct Flavor {
  const char* swap_a;
  const char* swap_b;
  bool conjugates;
};
constexpr Flavor kPlain = {"transpose_a", "transpose_b", false};
constexpr Flavor kBatched = {"adj_x", "adj_y", true};

template <class Context>
ir::Dot layout_of(const Context& op, const Flavor& flavor) {
  return {.transpose_a = op.attr(flavor.swap_a).as_bool(),
          .transpose_b = op.attr(flavor.swap_b).as_bool()};
}

/// The rows and columns of the product.
Shape product_shape(const Inference& op, const Flavor& flavor) {
  const auto [swap_a, swap_b] = layout_of(op, flavor);
  const Shape& a = op.with_min_rank(0, 2);
  const Shape& b = op.with_min_rank(1, 2);
  require(compatible(a.dim(swap_a ? -2 : -1), b.dim(swap_b ? -1 : -2)),
          "inner dimensions differ: {} is {}{}, {} is {}{}", op.input_name(0), op.type(0),
          swap_a ? " transposed" : "", op.input_name(1), op.type(1), swap_b ? " transposed" : "");
  return {a.dim(swap_a ? -1 : -2), b.dim(swap_b ? -2 : -1)};
}

void matmul_shape(Inference& op) {
  op.with_rank(0, 2);
  op.with_rank(1, 2);
  op.set_shape(0, product_shape(op, kPlain));
}

ShapeRule batched_shape(bool broadcasts) {
  return [broadcasts](Inference& op) {
    const Shape matrix = product_shape(op, kBatched);
    const Shape a = op.shape(0).slice(0, op.shape(0).rank() - 2);
    const Shape b = op.shape(1).slice(0, op.shape(1).rank() - 2);
    const Shape batch =
        broadcasts ? broadcast_shapes(a, b) : merge_shapes(a, b, "batch dimensions");
    op.set_shape(0, batch.concat(matrix));
  };
}

LoweringRule lower_product(const Flavor& flavor) {
  return [&flavor](Lowering& op) {
    const ir::Dot layout = layout_of(op, flavor);
    const auto operand = [&](int index, bool swapped) {
      const Value x = ir::convert(op.input(index), op.output_dtype());
      return swapped && flavor.conjugates ? ir::conjugate(x) : x;
    };
    op.set_output(0,
                  ir::dot(operand(0, layout.transpose_a), operand(1, layout.transpose_b), layout));
  };
}

/// `a^H g` summed over the batch, as one product, for a matrix that the whole batch shares.
/// Undefined if the sizes that this needs are not known.
Tensor shared_matrix_gradient(const Tensor& a, const Tensor& b, const Tensor& g) {
  if (b.rank() != 2 || a.rank() <= 2 || b.shape().num_elements() <= 0) return {};
  return matmul(reshape(a, {-1, b.shape()[0]}), reshape(g, {-1, b.shape()[1]}),
                {.adjoint_a = true});
}

GradientRule matmul_gradient(const Flavor& flavor) {
  return [&flavor](Backprop& op) {
    const auto [swap_a, swap_b] = layout_of(op, flavor);
    const Tensor g = op.upstream();
    // The formulas are for adjoints, and a transpose is the adjoint of the conjugate.
    const auto as_adjoint = [&](const Tensor& x, bool swapped) {
      return swapped && !flavor.conjugates ? conj(x) : x;
    };
    const Tensor a = as_adjoint(cast(op.input(0), g.dtype()), swap_a);
    const Tensor b = as_adjoint(cast(op.input(1), g.dtype()), swap_b);
    const auto set = [&](int input, const Tensor& product, bool swapped) {
      const Tensor& x = op.input(input);
      const Tensor summed = flavor.conjugates ? unbroadcast(product, x) : product;
      op.set(input, cast(as_adjoint(summed, swapped), x.dtype()));
    };
    if (op.needs(0)) {
      set(0,
          swap_a ? matmul(b, g, {.adjoint_a = swap_b, .adjoint_b = true})
                 : matmul(g, b, {.adjoint_b = !swap_b}),
          swap_a);
    }
    if (!op.needs(1)) return;
    Tensor product = swap_a || swap_b ? Tensor() : shared_matrix_gradient(a, b, g);
    if (!product.defined()) {
      product = swap_b ? matmul(g, a, {.adjoint_a = true, .adjoint_b = swap_a})
                       : matmul(a, g, {.adjoint_a = !swap_a});
    }
    set(1, product, swap_b);
  };
}

OpDef product_op(const char* name, const char* doc, const char* signature, const Flavor& flavor,
                 ShapeRule shape) {
  return {.name = name,
          .doc = doc,
          .signature = signature,
          .attrs = {{flavor.swap_a, false}, {flavor.swap_b, false}},
          .shape = std::move(shape),
          .lower = lower_product(flavor),
          .gradient = matmul_gradient(flavor)};
}

void cross_shape(Inference& op) {
  merged_shape(op);
  for (const int input : {0, 1}) {
    require(compatible(op.with_min_rank(input, 1).dim(-1), 3),
            "the last axis must have size 3, got {}", op.type(input));
  }
}

void lower_cross(Lowering& op) {
  const int last = op.output_shape().rank() - 1;
  const auto rotated = [&](int input, int64_t by) {
    const Value x = ir::widen(op.input(input));
    return ir::concat({ir::slice_axis(x, last, by, 3 - by), ir::slice_axis(x, last, 0, by)}, last);
  };
  const Value product = rotated(0, 1) * rotated(1, 2) - rotated(0, 2) * rotated(1, 1);
  op.set_output(0, ir::convert(product, op.output_dtype()));
}

void cross_gradient(Backprop& op) {
  if (op.needs(0)) op.set(0, cross(op.input(1), op.upstream()));
  if (op.needs(1)) op.set(1, cross(op.upstream(), op.input(0)));
}

void register_matmul_ops(OpRegistry& ops) {
  ops.add(product_op("MatMul", "The product of two matrices.",
                     "a: T, b: T -> product: T where T: number", kPlain, matmul_shape));
  ops.add(product_op(
      "SparseMatMul", "MatMul of float32 or bfloat16 matrices that may hold many zeros.",
      "a: Ta, b: Tb -> product: float32 where Ta: float32|bfloat16, Tb: float32|bfloat16", kPlain,
      matmul_shape));
  ops.add(product_op("BatchMatMul", "The products of two equal batches of matrices.",
                     "x: T, y: T -> output: T where T: number", kBatched, batched_shape(false)));
  ops.add(product_op("BatchMatMulV2", "The products of two batches of matrices, which broadcast.",
                     "x: T, y: T -> output: T where T: number", kBatched, batched_shape(true)));
  ops.add(product_op("BatchMatMulV3", "BatchMatMulV2 of operands converted to the output's dtype.",
                     "x: Ta, y: Tb -> output: Tout where Ta: number, Tb: number, Tout: number",
                     kBatched, batched_shape(true)));
  ops.add({.name = "Cross",
           .doc = "The cross product of 3-vectors.",
           .signature = "a: T, b: T -> product: T where T: real",
           .shape = cross_shape,
           .lower = lower_cross,
           .gradient = cross_gradient});
}

}  // namespace

extern const OpFamily kMatmulFamily = {"Matrix products", register_matmul_ops};

}  // namespace rillet::ops
