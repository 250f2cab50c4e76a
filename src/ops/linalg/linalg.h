// What the ops that solve equations share with those that decompose matrices.
#pragma once

#include "numerics/matrices.h"
#include "ops/support/common.h"

namespace rillet::ops {

/// An input's shape, in parts. The batch has unknown rank if the input has.
struct Matrices {
  Shape batch;
  int64_t rows;
  int64_t columns;

  /// The batch followed by `inner`.
  Shape each(const Shape& inner) const { return batch.concat(inner); }
};
Matrices matrices_of(const Shape& shape);
/// These throw unless the input holds matrices, or square ones.
Matrices matrices_at(const Inference& op, int input);
Matrices square_matrices_at(const Inference& op, int input);

/// float64 or complex128, in which all linear algebra is computed.
DType precise_dtype(DType dtype);
ir::Value precise(ir::Value x);
ir::Value adjoint_of(ir::Value x);
ir::Value identity_matrix(ir::Builder& builder, DType dtype, int64_t size);

/// Applies a function of numerics/matrices.h to each matrix of precise operands, whose batches are
/// broadcast. `results` are the types for one matrix. For empty matrices they are all zeros.
std::vector<ir::Value> for_each_matrix(const char* name,
                                       void (*function)(numerics::Operands, numerics::Results),
                                       std::vector<ir::Value> operands, std::vector<Type> results);

/// Rounds the values to the op's leading outputs. Any further outputs are zeros.
void set_rounded_outputs(Lowering& op, const std::vector<ir::Value>& values);

/// The op "`arguments` where T: float|complex".
OpDef matrix_op(const char* name, const char* doc, std::string_view arguments, Attrs attrs,
                ShapeRule shape, LoweringRule lower, GradientRule gradient);

/// Identity matrices like the square matrices `a`.
Tensor identity_like(const Tensor& a);
/// The lower triangle of `a`, with half of the diagonal.
Tensor lower_half(const Tensor& a);

}  // namespace rillet::ops
