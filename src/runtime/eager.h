#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/op_def.h"

namespace rillet {

/// The compiled ops of eager calls, and the resources that they find by name.
class EagerCache;
std::shared_ptr<EagerCache> make_eager_cache();

/// While it lives, this thread's eager calls use `cache` instead of the process's own.
class EagerCacheScope {
 public:
  explicit EagerCacheScope(EagerCache& cache);
  ~EagerCacheScope();
  EagerCacheScope(const EagerCacheScope&) = delete;
  EagerCacheScope& operator=(const EagerCacheScope&) = delete;

 private:
  EagerCache* outer_;
};

/// Runs one op now, as a graph of one node from a cache. A dead output is an undefined tensor.
/// If `outputs` is not null it receives them all. The first is returned in any case.
Tensor run_eagerly(const OpDef& def, std::span<const Tensor> inputs, const Attrs& attrs,
                   std::vector<Tensor>* outputs);

}  // namespace rillet
