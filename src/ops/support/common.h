// What most op families share.
#pragma once

#include <functional>
#include <initializer_list>

#include "core/shapes.h"
#include "graph/handles.h"
#include "graph/op_context.h"
#include "graph/op_def.h"
#include "runtime/backprop.h"

namespace rillet::ops {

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

/// Applies `forward` to the op's inputs once more, and differentiates that. The compiler merges
/// the two copies.
void differentiate_again(
    Backprop& op, const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& forward);

/// The shape of `x` as a vector: a constant if it is known, so that eager rules stay quick.
Tensor runtime_shape(const Tensor& x, DType dtype = DType::int32);
/// Sums `gradient` over the axes along which `operand` was broadcast, giving the operand's shape.
Tensor unbroadcast(const Tensor& gradient, const Tensor& operand);
/// The complex conjugate, or a real tensor as it is.
Tensor conjugated(const Tensor& x);

}  // namespace rillet::ops
