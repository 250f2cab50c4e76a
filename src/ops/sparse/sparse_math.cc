// Arithmetic on sparse tensors.
#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "core/vector_loop.h"
#include "ops/array/gathering.h"
#include "ops/math/segment_kernel.h"
#include "ops/sparse/sparse_tensor.h"
#include "ops/support/host_arrays.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/indexing.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

// Sparse with dense.

Shape adjusted_shape(const Shape& shape, bool is_adjoint) {
  return is_adjoint ? Shape{shape.dim(1), shape.dim(0)} : Shape{shape.dim(0), shape.dim(1)};
}

void sparse_matmul_shape(Inference& op) {
  merge_dims(sparse_sizes(op, 0).rank, 2, "the rank of a and that of a matrix");
  const Shape a = adjusted_shape(op.as_shape(2), op.attr("adjoint_a").as_bool());
  const Shape b = adjusted_shape(op.with_rank(3, 2), op.attr("adjoint_b").as_bool());
  merge_dims(a[1], b[0], "inner dimensions");
  op.set_shape(0, {a[0], b[1]});
}

/// Takes the positions and values of a, and b.
void multiply_sparse_by_dense(std::span<const Array> operands, std::span<Array> results) {
  const Positions positions(operands[0]);
  const int64_t width = results[0].shape()[1];
  positions.check_bounds({results[0].shape()[0], operands[2].shape()[0]});
  dispatch(kFloatTypes | kComplexTypes | kIndexTypes, results[0].dtype(), [&]<class T>() {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    const std::span<T> product = results[0].mutable_data<T>();
    std::fill(product.begin(), product.end(), T());
    const std::span<const T> values = operands[1].data<T>();
    const T* const dense = operands[2].data<T>().data();
    for (int64_t entry = 0; entry < positions.count; ++entry) {
      const auto factor = static_cast<Wrapping>(values[entry]);
      const T* from = dense + positions[entry][1] * width;
      T* to = product.data() + positions[entry][0] * width;
      vector_loop(width, [=](int64_t i) { to[i] = static_cast<T>(to[i] + factor * from[i]); });
    }
  });
}

void lower_matmul(Lowering& op) {
  ir::Value positions = op.input(0);
  ir::Value values = ir::widen(op.input(1));
  ir::Value b = ir::widen(op.input(3));
  if (op.attr("adjoint_a").as_bool()) {
    positions = ir::reverse(positions, {1});
    values = ir::conjugate(values);
  }
  if (op.attr("adjoint_b").as_bool()) b = ir::conjugate(ir::transpose(b, {1, 0}));
  const ir::HostCall call = {
      op.node().op, multiply_sparse_by_dense, {{b.dtype(), op.output_shape()}}};
  op.set_output(0,
                ir::convert(op.builder().host_call(call, {positions, values, b})[0], op.dtype(1)));
}

void sparse_dense_matmul_gradient(Backprop& op) {
  const bool adjoint_a = op.attr("adjoint_a").as_bool();
  const bool adjoint_b = op.attr("adjoint_b").as_bool();
  const auto adjoint = [](const Tensor& x) { return conjugated(transpose(x, {1, 0})); };
  if (op.needs(1)) {
    const Tensor rows = gather(op.upstream(), op.input(0)[{Slice{}, adjoint_a ? 1 : 0}]);
    const Tensor b = adjoint_b ? adjoint(op.input(3)) : op.input(3);
    const Tensor columns = gather(b, op.input(0)[{Slice{}, adjoint_a ? 0 : 1}]);
    const Tensor slopes = sum(rows * conjugated(columns), 1);
    op.set(1, adjoint_a ? conjugated(slopes) : slopes);
  }
  if (op.needs(3)) {
    const Tensor slopes =
        call("SparseTensorDenseMatMul", {op.input(0), op.input(1), op.input(2), op.upstream()},
             {{"adjoint_a", !adjoint_a}});
    op.set(3, adjoint_b ? adjoint(slopes) : slopes);
  }
}

void dense_add_shape(Inference& op) {
  sparse_sizes(op, 0);
  op.set_shape(0, merge_shapes(op.as_shape(2), op.shape(3), "the shapes of a and b"));
}

void lower_dense_add(Lowering& op) {
  op.set_output(0,
                checked_scatter_nd(op, ir::ScalarOp::add, op.input(3), op.input(0), op.input(1)));
}

void dense_add_gradient(Backprop& op) {
  if (op.needs(1)) op.set(1, gather_nd(op.upstream(), op.input(0)));
  op.set(3, op.upstream());
}

void check_broadcast(std::span<const Array> operands, const Shape& dense) {
  const Shape shape = operands[1].to_ints();
  require(shape.is_fully_known() && broadcast_shapes(shape, dense) == shape,
          "cannot broadcast the dense shape {} to the sparse one, {}", dense, shape);
  Positions(operands[0]).check_bounds(shape.to_vector());
}

/// Combines each entry with the element of the dense tensor that is broadcast to its position.
void lower_entrywise(Lowering& op, ir::ScalarOp operation) {
  const Shape dense = op.shape(3);
  const int64_t rank = op.shape(0)[1];
  require(dense.rank() <= rank, "cannot broadcast {} to rank {}", op.type(3), rank);
  op.builder().check({op.input(0), op.input(2)}, [dense](std::span<const Array> operands) {
    check_broadcast(operands, dense);
  });
  Ints strides(rank - dense.rank());
  for (int axis = 0; axis < dense.rank(); ++axis) {
    strides.push_back(dense[axis] == 1 ? 0 : row_major_strides(dense)[axis]);
  }
  const ir::Value steps =
      op.input(0) * op.builder().constant(Array::from_ints(DType::int64, strides));
  const ir::Value partners = ir::gather(ir::reshape(op.input(3), {dense.num_elements()}),
                                        ir::reduce(ir::ScalarOp::add, steps, {1}));
  op.set_output(0, ir::binary(operation, op.input(1), partners));
}

void entrywise_gradient(Backprop& op, ir::ScalarOp operation) {
  const Tensor& dense = op.input(3);
  const Tensor count = num_elements(dense, DType::int64);
  const Tensor numbers = reshape(range(count), runtime_shape(dense));
  const Tensor places =
      call("SparseDenseCwiseAdd",
           {op.input(0), zeros_like(op.input(1), {.dtype = DType::int64}), op.input(2), numbers});
  const Tensor partners = conjugated(gather(reshape(dense, {-1}), places));
  Tensor to_values = op.upstream();
  Tensor to_partners = op.upstream();
  if (operation == ir::ScalarOp::multiply) {
    to_values *= partners;
    to_partners *= conjugated(op.input(1));
  } else if (operation == ir::ScalarOp::divide) {
    to_values /= partners;
    to_partners = -to_values * conjugated(op.output());
  }
  op.set(1, to_values);
  if (op.needs(3))
    op.set(3, reshape(segment_sum(to_partners, places, count), runtime_shape(dense)));
}

// Sparse with sparse.

void pair_shape(Inference& op) {
  if (op.num_inputs() == 7) op.with_rank(6, 0);
  set_sparse_shapes(
      op, {.rank = merge_dims(sparse_sizes(op, 0).rank, sparse_sizes(op, 3).rank, "the ranks")});
}

/// The entries of the first two operands after each other.
SparseTensor all_entries(const Execution& op) {
  SparseTensor both = sparse_input(op, 0);
  const SparseTensor second = sparse_input(op, 3);
  require(both.shape == second.shape, "the shapes of a and b differ: {} and {}",
          to_string(both.shape), to_string(second.shape));
  both.positions.append(second.positions);
  both.values = concat_rows({both.values, second.values});
  return both;
}

/// A sum of two entries is dropped if it is smaller than the threshold.
void run_add(Execution& op) {
  const SparseTensor both = all_entries(op);
  const Groups groups(both.positions);
  const SparseTensor sums = both.combined(groups, SegmentReduction::sum);
  Ints terms(groups.firsts.size());
  for (const int64_t id : groups.ids) ++terms[id];
  const double threshold = op.input(6).to_double();
  Ints kept;
  dispatch(kRealTypes | kComplexTypes, sums.values.dtype(), [&]<class T>() {
    using Wide = std::conditional_t<kIsComplex<T>, T, double>;
    for (int64_t i = 0; i < sums.positions.count; ++i) {
      const bool is_small = std::abs(static_cast<Wide>(sums.values.data<T>()[i])) < threshold;
      if (terms[i] == 1 || !is_small) kept.push_back(i);
    }
  });
  set_sparse_output(op, sums.entries(kept));
}

/// An entry that only one operand has meets the other's zero.
void run_extreme(Execution& op, SegmentReduction reduction) {
  SparseTensor both = all_entries(op);
  const Groups present(both.positions);
  Groups padded = present;
  padded.order.clear();
  padded.ids.clear();
  for (size_t i = 0; i < present.order.size(); ++i) {
    const int64_t id = present.ids[i];
    const bool is_alone = present.order[i] == present.firsts[id] &&
                          (i + 1 == present.ids.size() || present.ids[i + 1] != id);
    padded.order.insert(padded.order.end(),
                        {present.order[i], is_alone ? both.positions.count : present.order[i]});
    padded.ids.insert(padded.ids.end(), {id, id});
  }
  both.values = concat_rows({both.values, Array::zeros(both.values.dtype(), {1})});
  set_sparse_output(op, both.combined(padded, reduction));
}

/// For each row of `wanted`, its number among the rows of `present`, or -1.
ir::Value find_positions(ir::Value wanted, ir::Value present) {
  const auto find = [](std::span<const Array> operands, std::span<Array> results) {
    Positions all(operands[1]);
    const int64_t count = all.count;
    all.append(Positions(operands[0]));
    const Groups groups(all);
    for (size_t i = 0; i < groups.order.size(); ++i) {
      const int64_t first = groups.firsts[groups.ids[i]];
      if (groups.order[i] < count) continue;
      results[0].mutable_data<int64_t>()[groups.order[i] - count] = first < count ? first : -1;
    }
  };
  const ir::HostCall call = {"find positions", find, {{DType::int64, {wanted.dim(0)}}}};
  return wanted.builder().host_call(call, {wanted, present})[0];
}

/// Checks that the last input has a row for each value, and that an input has rows like those.
/// Returns the shape of that one's values.
Shape gradient_shape(const Inference& op, int input) {
  const Shape present = op.with_rank(3, 2);
  merge_dims(op.with_rank(0, 1)[0], present[0], "the numbers of values and of indices");
  merge_dims(op.with_rank(input, 2)[1], present[1], "the lengths of the indices");
  return {op.shape(input).dim(0)};
}

void lower_add_grad(Lowering& op) {
  for (int side = 0; side < 2; ++side) {
    op.set_output(side, ir::gather(op.input(0), find_positions(op.input(1 + side), op.input(3))));
  }
}

void slice_grad_shape(Inference& op) {
  merge_dims(op.with_rank(2, 1)[0], op.with_rank(1, 2)[1],
             "the lengths of input_start and an index");
  op.set_shape(0, gradient_shape(op, 1));
}

void lower_slice_grad(Lowering& op) {
  op.set_output(0, ir::gather(op.input(0), find_positions(op.input(1), op.input(3) + op.input(2))));
}

/// Both gradient ops pick values. Run on the values' numbers plus one, they tell which.
void picking_gradient(Backprop& op) {
  const Tensor count = num_elements(op.input(0), DType::int64);
  const Operation origins =
      operation(op.operation().op(), {range(count) + 1, op.input(1), op.input(2), op.input(3)});
  std::vector<Tensor> sums;
  sums.reserve(op.num_outputs());
  for (int i = 0; i < op.num_outputs(); ++i) {
    sums.push_back(segment_sum(op.upstream(i), origins.output(i) - 1, count));
  }
  op.set(0, add_n(sums));
}

void sparse_add_gradient(Backprop& op) {
  const Operation parts =
      operation("SparseAddGrad", {op.upstream(1), op.input(0), op.input(3), op.output(0)});
  op.set(1, parts.output(0));
  op.set(4, parts.output(1));
}

void register_with_dense(OpRegistry& registry) {
  registry.add({.name = "SparseTensorDenseMatMul",
                .doc = "The product of a sparse matrix and a dense one.",
                .signature = "a_indices: Tindices, a_values: T, a_shape: int64, b: T -> product: T "
                             "where T: float|complex|index, Tindices: index",
                .attrs = {{"adjoint_a", false}, {"adjoint_b", false}},
                .shape = sparse_matmul_shape,
                .lower = lower_matmul,
                .gradient = sparse_dense_matmul_gradient});
  registry.add({.name = "SparseTensorDenseAdd",
                .doc = "The sum of a sparse tensor and a dense one.",
                .signature =
                    "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T -> output: T "
                    "where T: number, Tindices: index",
                .shape = dense_add_shape,
                .lower = lower_dense_add,
                .gradient = dense_add_gradient});
  const auto add_entrywise = [&](const std::string& suffix, const std::string& verb,
                                 ir::ScalarOp operation) {
    registry.add({.name = "SparseDenseCwise" + suffix,
                  .doc = "Each entry of a sparse tensor " + verb + " a dense tensor's element.",
                  .signature = "sp_indices: int64, sp_values: T, sp_shape: int64, dense: T -> "
                               "output: T where T: number",
                  .shape = [](Inference& op) { op.set_shape(0, {sparse_sizes(op, 0).count}); },
                  .lower = [operation](Lowering& op) { lower_entrywise(op, operation); },
                  .gradient = [operation](Backprop& op) { entrywise_gradient(op, operation); }});
  };
  add_entrywise("Add", "plus", ir::ScalarOp::add);
  add_entrywise("Mul", "times", ir::ScalarOp::multiply);
  add_entrywise("Div", "divided by", ir::ScalarOp::divide);
}

void register_sparse_math_ops(OpRegistry& registry) {
  register_with_dense(registry);
  const std::string pair =
      "a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: "
      "int64";
  registry.add({.name = "SparseAdd",
                .doc = "The sum of two sparse tensors.",
                .signature = pair + ", thresh: Treal -> sum_indices: int64, sum_values: T, "
                                    "sum_shape: int64 where T: number, Treal: real",
                .shape = pair_shape,
                .run = run_add,
                .gradient = sparse_add_gradient});
  for (const auto reduction : {SegmentReduction::maximum, SegmentReduction::minimum}) {
    const bool is_maximum = reduction == SegmentReduction::maximum;
    registry.add({.name = is_maximum ? "SparseSparseMaximum" : "SparseSparseMinimum",
                  .doc = fmt::format("The {} of two sparse tensors, element by element.",
                                     is_maximum ? "larger" : "smaller"),
                  .signature = pair + " -> output_indices: int64, output_values: T where T: real",
                  .shape = pair_shape,
                  .run = [reduction](Execution& op) { run_extreme(op, reduction); }});
  }
  registry.add({.name = "SparseAddGrad",
                .doc = "The gradient of SparseAdd.",
                .signature = "backprop_val_grad: T, a_indices: int64, b_indices: int64, "
                             "sum_indices: int64 -> a_val_grad: T, b_val_grad: T where T: number",
                .shape =
                    [](Inference& op) {
                      for (int side = 0; side < 2; ++side)
                        op.set_shape(side, gradient_shape(op, 1 + side));
                    },
                .lower = lower_add_grad,
                .gradient = picking_gradient});
  registry.add({.name = "SparseSliceGrad",
                .doc = "The gradient of SparseSlice.",
                .signature = "backprop_val_grad: T, input_indices: int64, input_start: int64, "
                             "output_indices: int64 -> val_grad: T where T: number",
                .shape = slice_grad_shape,
                .lower = lower_slice_grad,
                .gradient = picking_gradient});
}

}  // namespace

extern const OpFamily kSparseMathFamily = {"Sparse arithmetic", register_sparse_math_ops};

}  // namespace rillet::ops
