// Where a random op's stream starts: in the node's own state, at a seed, or at a key and a counter.
#pragma once

#include "ops/random/distributions.h"
#include "ops/support/common.h"

namespace rillet::ops {

/// A generator moves on by this many blocks for each number, however many it really used.
inline constexpr int64_t kBlocksPerDraw = 256;

/// Takes the next `blocks` of the node's own stream, which starts at its `seed` and `seed2`.
RandomStream own_stream(Lowering& op, int64_t blocks);
RandomStream seeded_stream(ir::Value seed);
void check_seed(const Inference& op, int input);

/// Lowers to one host call, whose operands are the key, the counter and all the op's inputs.
void draw_on_host(Lowering& op, const RandomStream& stream, ir::HostFunction function);

/// What an op draws, whatever its source of bits.
struct Distribution {
  const char* doc;
  ShapeRule shape;
  std::function<ir::Value(Lowering& op, const RandomStream& stream)> draw;
  /// How many blocks a run takes from a node's own stream.
  std::function<int64_t(Lowering& op)> blocks = [](Lowering& op) {
    return checked_multiply(op.output_shape().num_elements(), kBlocksPerDraw);
  };
  Attrs attrs = {};
};

OpDef stateful_op(const char* name, std::string signature, const Distribution& distribution);
/// Input number `seed` is the seed.
OpDef seeded_op(const char* name, std::string signature, const Distribution& distribution,
                int seed = 1);
/// Inputs 1 to 3 are the key, the counter and the algorithm.
OpDef keyed_op(const char* name, std::string signature, const Distribution& distribution);

}  // namespace rillet::ops
