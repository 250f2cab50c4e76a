// What most op families share.
#pragma once

#include <functional>
#include <initializer_list>

#include "graph/handles.h"
#include "graph/op_context.h"
#include "graph/op_def.h"

namespace rillet::ops {

// Arithmetic on partly known dimensions and shapes. An unknown operand gives an unknown result.

inline bool is_known(int64_t dim) { return dim != kUnknownDim; }
inline bool compatible(int64_t a, int64_t b) { return a == b || !is_known(a) || !is_known(b); }
int64_t add_dims(int64_t a, int64_t b);
int64_t multiply_dims(int64_t a, int64_t b);
/// All that is known from either. Throws "`what` differ: ..." if they contradict each other.
int64_t merge_dims(int64_t a, int64_t b, std::string_view what);
Shape merge_shapes(const Shape& a, const Shape& b, std::string_view what);
/// The most that is true of both.
Shape common_shape(const Shape& a, const Shape& b);
/// By NumPy's rules. Throws if the shapes do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);

// Shape rules.

/// The output has the first input's shape.
void same_shape(Inference& op);
/// All inputs have one shape, which the output has too.
void merged_shape(Inference& op);
/// All inputs are broadcast against each other.
void broadcast_shape(Inference& op);
/// Every output is a scalar.
void scalar_shape(Inference& op);

// Lowerings.

/// Lowers to one host call with all the op's inputs, and outputs as the shape rule gave them.
/// Unlike `OpDef::run`, this stays inside the compiled plan.
void lower_to_host_call(Lowering& op, ir::HostFunction function);

// Gradient rules, and their parts.

/// For an op that is constant almost everywhere: its inputs are unconnected.
void no_gradient(Backprop& op);
/// The first input gets the first output's gradient unchanged.
void pass_gradient(Backprop& op);

/// The shape of `x` as a vector: a constant if it is known, so that eager rules stay quick.
Tensor runtime_shape(const Tensor& x, DType dtype = DType::int32);
/// Sums `gradient` over the axes along which `operand` was broadcast, giving the operand's shape.
Tensor unbroadcast(const Tensor& gradient, const Tensor& operand);
/// The complex conjugate, or a real tensor as it is.
Tensor conjugated(const Tensor& x);

}  // namespace rillet::ops
