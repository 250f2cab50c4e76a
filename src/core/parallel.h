// Threads for code that runs on the host, outside the back ends' kernels.
#pragma once

#include <chrono>
#include <cstdint>

namespace rillet {

class ThreadPool;

/// While it lives, `parallel_for` on this thread uses the pool.
class PoolScope {
 public:
  explicit PoolScope(ThreadPool& pool);
  PoolScope(const PoolScope&) = delete;
  PoolScope& operator=(const PoolScope&) = delete;
  ~PoolScope();

 private:
  ThreadPool* outer_;
};

/// About how long one item of a loop takes.
using ItemCost = std::chrono::duration<double, std::nano>;

/// How many items make a piece that is worth handing to another thread.
int64_t items_per_piece(ItemCost cost);

using PieceFunction = void (*)(const void* context, int64_t begin, int64_t end);
void for_each_piece(int64_t count, int64_t piece, const void* context, PieceFunction function);

/// Calls `body(i)` for each i in [0, count), under the caller's budget and deadline. If some calls
/// throw, the error is that of the first, as in a plain loop.
template <class Body>
void parallel_for(int64_t count, ItemCost cost, const Body& body) {
  const PieceFunction loop = [](const void* context, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) (*static_cast<const Body*>(context))(i);
  };
  for_each_piece(count, items_per_piece(cost), &body, loop);
}

}  // namespace rillet
