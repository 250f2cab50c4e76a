#include "ops/linalg/linalg.h"

#include <algorithm>

#include "core/memory_budget.h"
#include "core/parallel.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::Value;

/// The `index`th part of each array, without the leading `batch_rank` axes.
template <class Arrays>
std::vector<Array> members(const Arrays& arrays, int batch_rank, int64_t index) {
  std::vector<Array> parts;
  for (const Array& array : arrays) {
    const Shape inner = array.shape().slice(batch_rank, array.rank());
    parts.push_back(array.view(index * inner.num_elements(), inner));
  }
  return parts;
}

/// At most what Eigen allocates for one of `count` matrices: a copy and the factors of each
/// operand, and a few forms of each result.
size_t workspace_bytes(std::span<const Array> operands, std::span<const Array> results,
                       int64_t count) {
  constexpr size_t kCopies = 4;
  size_t bytes = 0;
  for (const std::span<const Array> arrays : {operands, results}) {
    for (const Array& array : arrays) bytes += array.bytes() / count;
  }
  return kCopies * bytes;
}

}  // namespace

Matrices matrices_of(const Shape& shape) {
  return {
      .batch = shape.slice(0, shape.rank() - 2), .rows = shape.dim(-2), .columns = shape.dim(-1)};
}

Matrices matrices_at(const Inference& op, int input) {
  return matrices_of(op.with_min_rank(input, 2));
}

Matrices square_matrices_at(const Inference& op, int input) {
  Matrices a = matrices_at(op, input);
  require(compatible(a.rows, a.columns), "{} must hold square matrices, got {}",
          op.input_name(input), op.type(input));
  a.rows = a.columns = std::max(a.rows, a.columns);
  return a;
}

DType precise_dtype(DType dtype) { return is_complex(dtype) ? DType::complex128 : DType::float64; }

Value precise(Value x) { return ir::convert(x, precise_dtype(x.dtype())); }

Value adjoint_of(Value x) { return ir::conjugate(ir::move_axis(x, -1, -2)); }

Value identity_matrix(ir::Builder& builder, DType dtype, int64_t size) {
  return ir::convert(
      ir::equal(builder.iota(DType::int64, {size, 1}), builder.iota(DType::int64, {size})), dtype);
}

std::vector<Value> for_each_matrix(const char* name,
                                   void (*function)(numerics::Operands, numerics::Results),
                                   std::vector<Value> operands, std::vector<Type> results) {
  Shape batch;
  for (const Value x : operands) batch = broadcast_shapes(batch, matrices_of(x.shape()).batch);
  for (Value& x : operands) x = ir::broadcast_to(x, batch.concat({x.dim(-2), x.dim(-1)}));
  for (Type& type : results) type.shape = batch.concat(type.shape);
  const auto loop = [function, batch](std::span<const Array> inputs, std::span<Array> outputs) {
    if (inputs[0].size() == 0) {
      for (Array& output : outputs)
        std::fill_n(static_cast<char*>(output.mutable_raw()), output.bytes(), 0);
      return;
    }
    const int64_t count = batch.num_elements();
    const size_t bytes = workspace_bytes(inputs, outputs, count);
    // A decomposition takes longer than this, which is enough to tell small matrices from large.
    parallel_for(count, ItemCost(200 + bytes / 16), [&](int64_t index) {
      const MemoryCharge workspace(bytes);
      std::vector<Array> parts = members(outputs, batch.rank(), index);
      function(members(inputs, batch.rank(), index), parts);
    });
  };
  return operands[0].builder().host_call(
      {.name = name, .function = loop, .results = std::move(results)}, operands);
}

void set_rounded_outputs(Lowering& op, const std::vector<Value>& values) {
  for (int index = 0; index < op.num_outputs(); ++index) {
    const Type& type = op.output_type(index);
    op.set_output(index, index < std::ssize(values) ? ir::convert(values[index], type.dtype)
                                                    : op.builder().fill(type.dtype, type.shape, 0));
  }
}

OpDef matrix_op(const char* name, const char* doc, std::string_view arguments, Attrs attrs,
                ShapeRule shape, LoweringRule lower, GradientRule gradient) {
  return {.name = name,
          .doc = doc,
          .signature = fmt::format("{} where T: float|complex", arguments),
          .attrs = std::move(attrs),
          .shape = std::move(shape),
          .lower = std::move(lower),
          .gradient = std::move(gradient)};
}

Tensor identity_like(const Tensor& a) { return matrix_band_part(ones_like(a), 0, 0); }

Tensor lower_half(const Tensor& a) {
  return matrix_band_part(a, -1, 0) - matrix_band_part(a, 0, 0) / 2;
}

}  // namespace rillet::ops
