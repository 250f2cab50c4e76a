#include "core/parallel.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "core/limits.h"
#include "core/memory_budget.h"
#include "core/mutex.h"
#include "core/thread_pool.h"

namespace rillet {
namespace {

constinit thread_local ThreadPool* scoped_pool = nullptr;

class FirstFailure {
 public:
  bool is_before(int64_t item) const { return item_ < item; }

  void record_current(int64_t item) {
    const std::lock_guard lock(mutex_);
    if (is_before(item)) return;
    item_ = item;
    error_ = std::current_exception();
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  Mutex mutex_;
  std::atomic<int64_t> item_ = INT64_MAX;
  std::exception_ptr error_;
};

}  // namespace

PoolScope::PoolScope(ThreadPool& pool) : outer_(std::exchange(scoped_pool, &pool)) {}
PoolScope::~PoolScope() { scoped_pool = outer_; }

int64_t items_per_piece(ItemCost cost) {
  // Handing over a piece takes about a microsecond, and waking a thread far longer.
  constexpr ItemCost kPieceTime = std::chrono::microseconds(15);
  return 1 + static_cast<int64_t>(kPieceTime / std::max(cost, ItemCost(0.01)));
}

void for_each_piece(int64_t count, int64_t piece, const void* context, PieceFunction function) {
  if (count <= piece || scoped_pool == nullptr) return function(context, 0, count);
  const std::shared_ptr<MemoryBudget>& budget = BudgetScope::current();
  const StopScope* const stop = current_stop_scope();
  FirstFailure failure;
  scoped_pool->run_ranges(count, piece, [&](int64_t begin, int64_t end, int /*thread*/) {
    if (failure.is_before(begin)) return;
    try {
      if (stop != nullptr) stop->check();
      const BudgetScope charged(budget);
      function(context, begin, end);
    } catch (...) {
      failure.record_current(begin);
    }
  });
  failure.rethrow();
}

}  // namespace rillet
