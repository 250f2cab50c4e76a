// The one reverse pass, over a tape or a graph.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "rillet/gradients.h"
#include "runtime/gradient_sources.h"

namespace rillet {

/// Hears of each source's gradient as soon as this thread's next walk has finished it. If the
/// callback returns a node, the rest of the backward pass runs after that node.
class WalkListener {
 public:
  using Callback = std::function<std::optional<Operation>(size_t source, const Gradient&)>;

  explicit WalkListener(Callback callback);
  WalkListener(const WalkListener&) = delete;
  WalkListener& operator=(const WalkListener&) = delete;
  ~WalkListener();
};

/// Applies the gradient rules of `operations`, which are in running order, from the last to the
/// first, and returns the gradient of the sum of `targets` for each source. A walk through a loop's
/// body passes the number of the walk that it is part of.
std::vector<Gradient> backpropagate(const std::vector<Operation>& operations,
                                    const std::vector<Tensor>& targets, const Sources& sources,
                                    const GradientOptions& options, int64_t enclosing_walk = 0);

}  // namespace rillet
