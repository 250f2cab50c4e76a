#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "core/array.h"

namespace rillet {

/// Bounds the bytes of the buffers that are allocated on its behalf, and still alive.
class MemoryBudget : public HostObject {
 public:
  /// Its name among a session's resources.
  static constexpr const char* kKey = ":budget";

  explicit MemoryBudget(size_t limit) : limit_(limit) {}

  /// Throws `resource_exhausted`, and then has taken nothing.
  void take(size_t bytes);
  void give(size_t bytes) { used_ -= bytes; }
  size_t limit() const { return limit_; }

 private:
  size_t limit_;
  std::atomic<size_t> used_ = 0;
};

/// While it lives, the thread's buffers count against a budget. With null it changes nothing.
class BudgetScope {
 public:
  explicit BudgetScope(const std::shared_ptr<MemoryBudget>& budget);
  BudgetScope(const BudgetScope&) = delete;
  BudgetScope& operator=(const BudgetScope&) = delete;
  ~BudgetScope();

  /// The thread's budget, or null.
  static const std::shared_ptr<MemoryBudget>& current();

 private:
  bool is_active_;
  const std::shared_ptr<MemoryBudget>* outer_ = nullptr;
};

/// Counts memory that is no buffer, such as a table's entries or a kernel's workspace, until it is
/// destroyed. It belongs to the first budget under which it grows, and counts nothing before that.
/// Growing throws `resource_exhausted` and then changes nothing, so charge before allocating.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  explicit MemoryCharge(size_t bytes) { add(bytes); }
  MemoryCharge(MemoryCharge&& other) noexcept;
  MemoryCharge& operator=(MemoryCharge&& other) noexcept;
  ~MemoryCharge();

  void add(size_t bytes);
  /// Gives back `bytes`, or all that it has if that is less.
  void remove(size_t bytes);
  /// Grows or shrinks to `bytes`.
  void resize(size_t bytes);

 private:
  std::shared_ptr<MemoryBudget> budget_;
  size_t bytes_ = 0;
};

/// What `allocate` gives, with its bytes counted against the thread's budget while it lives.
std::shared_ptr<void> charged(size_t bytes, const std::function<std::shared_ptr<void>()>& allocate);

/// More bytes than any machine can address. No tensor or axis is larger, so sums of sizes, and
/// their products with small numbers, cannot overflow.
inline constexpr int64_t kLargestSize = int64_t{1} << 48;

/// Throws `resource_exhausted` if `count` things of `size` bytes are more than that, or than the
/// whole of the thread's budget. Call it before working on a number that a model chose. It takes
/// nothing from the budget, and passes all that is small.
void require_room(int64_t count, size_t size);

}  // namespace rillet
