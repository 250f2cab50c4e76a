#pragma once

#include "runtime/lowering/lowering.h"
#include "runtime/segment.h"

namespace rillet {

/// Lowers nodes from `start` up to `limit`, for the tensors that are in the frame now, and compiles
/// them. The segment ends early before a node that needs a host kernel, or that needs to know a
/// value which the segment itself computes. For a prepared call, that throws `CannotLower`.
Segment specialize(const Schedule& schedule, int start, int limit, const Frame& frame,
                   SlotMap& slots, const HostEnvironment& environment,
                   const compiler::Device& device, LoweringScope::Mode mode);

}  // namespace rillet
