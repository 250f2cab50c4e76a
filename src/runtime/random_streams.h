// The positions of random nodes in their streams, and carrying them over to another process.
//
// A restored position waits until a node with the same op, name and seeds draws, because the
// function that holds that node may not have been traced yet.
#pragma once

#include <memory>

#include "graph/node.h"
#include "graph/resources.h"
#include "ir/module.h"

namespace rillet {

/// A call from the value of a node's `generator` to the state at which this run draws, and the
/// generator's next value. A node without seeds starts a fresh stream in each run.
ir::HostCall take_from_stream(const Node& node, const std::shared_ptr<VariableState>& generator,
                              int64_t blocks);

/// The number of draws from seeded streams so far.
int64_t stream_clock();
/// The positions of all seeded streams in use. Among equal nodes, a resumed program meets those
/// that have drawn since the clock showed `run_start` first.
Ints save_streams(int64_t run_start);
/// Each stream goes on from its saved position, or else starts again.
void restore_streams(const Ints& words);
/// Lets the streams that have not drawn since then stay where they are.
void forget_restored_streams();

}  // namespace rillet
