// From Philox's random bits to distributions, in the way that gives TensorFlow's own numbers.
#pragma once

#include "ir/builder.h"

namespace rillet::ops {

/// A place in the sequence of 128-bit blocks that Philox makes from a key.
struct RandomStream {
  ir::Value key;      ///< uint32[2]
  ir::Value counter;  ///< uint32[4]
};

/// In [0, 1).
ir::Value uniform(const RandomStream& stream, const Type& type);
/// All values of a 32- or 64-bit integer dtype.
ir::Value uniform_bits(const RandomStream& stream, const Type& type);
/// In [low, high), which are scalars.
ir::Value uniform_integers(const RandomStream& stream, const Shape& shape, ir::Value low,
                           ir::Value high);
ir::Value normal(const RandomStream& stream, const Type& type);
/// Normal, within two standard deviations.
ir::Value truncated_normal(const RandomStream& stream, const Type& type);
/// The numbers below `count` in random order, as int64.
ir::Value permutation(const RandomStream& stream, int64_t count);
/// int64[batch, count] class numbers for logits[batch, classes]. A logit that is not finite counts
/// as impossible.
ir::Value categorical(const RandomStream& stream, ir::Value logits, int64_t count);

}  // namespace rillet::ops
