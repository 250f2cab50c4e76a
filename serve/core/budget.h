#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string_view>
#include <utility>

#include "core/status.h"

namespace rillet::serve {

/// A quantity that all requests share, such as the places in the queue.
struct Budget {
  /// The flag that sets `limit`, for the message.
  std::string_view flag;
  int64_t limit;
  /// So much of each share is not counted, so that large requests cannot shut out small ones.
  int64_t free_per_share = 0;
  std::atomic<int64_t> used = 0;
};

/// The part of a budget that one request holds, until this is destroyed or assigned to.
class Share {
 public:
  Share() = default;
  explicit Share(Budget& budget) : budget_(&budget) {}
  Share(Share&& other) noexcept { *this = std::move(other); }
  Share& operator=(Share&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Share() {
    if (budget_ != nullptr) budget_->used -= counted(size_);
  }

  /// Throws an `unavailable` error if the budget has no room.
  void grow(int64_t amount) {
    const int64_t added = counted(size_ + amount) - counted(size_);
    if (added > 0 && (budget_->used += added) > budget_->limit) {
      budget_->used -= added;
      fail(kUnavailable, "the server is at its limit of {}={}", budget_->flag, budget_->limit);
    }
    size_ += amount;
  }

  /// For what exists already, and so cannot be refused.
  void set(int64_t size) {
    budget_->used += counted(size) - counted(size_);
    size_ = size;
  }

 private:
  int64_t counted(int64_t size) const {
    return std::max<int64_t>(size - budget_->free_per_share, 0);
  }

  Budget* budget_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace rillet::serve
