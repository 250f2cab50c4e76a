// Moving elements, for sizes that may be unknown. Each adds no node if it would change nothing.
#pragma once

#include "ops/xla/sizes.h"

namespace rillet::xla {

Tensor reshaped(const Tensor& x, const Sizes& sizes);
/// By NumPy's rules.
Tensor broadcast(const Tensor& x, const Sizes& sizes);
/// Axis i of the result is axis `order[i]` of x.
Tensor permuted(const Tensor& x, const Ints& order);
/// The reverse: axis i of x becomes axis `places[i]`.
Tensor unpermuted(const Tensor& x, const Ints& places);
/// `count` elements along one axis.
Tensor sliced(const Tensor& x, int64_t axis, const Size& start, const Size& count,
              const Size& stride = 1);
/// int64 positions along one axis, with size 1 along the others.
Tensor positions(const Size& size, int64_t axis, int64_t rank);

/// `interior` fillers go between neighbours, and then the edges are added or, if negative, cut.
struct Padding {
  Size low = 0;
  Size high = 0;
  Size interior = 0;
};
Tensor padded(Tensor x, const Tensor& filler, const std::vector<Padding>& padding);

}  // namespace rillet::xla
