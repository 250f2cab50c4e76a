#include "core/memory_budget.h"

#include <algorithm>
#include <utility>

namespace rillet {
namespace {

constinit const std::shared_ptr<MemoryBudget> kNone;
constinit thread_local const std::shared_ptr<MemoryBudget>* current_budget = &kNone;

struct ChargedBuffer {
  MemoryCharge charge;
  std::shared_ptr<void> buffer;
};

}  // namespace

void MemoryBudget::take(size_t bytes) {
  size_t used = used_;
  while (bytes <= limit_ - used) {
    if (used_.compare_exchange_weak(used, used + bytes)) return;
  }
  fail(ErrorCode::resource_exhausted,
       "{} more bytes would pass the model's max_memory of {}, of which {} are in use", bytes,
       limit_, used);
}

MemoryCharge::MemoryCharge(MemoryCharge&& other) noexcept
    : budget_(std::move(other.budget_)), bytes_(std::exchange(other.bytes_, 0)) {}

MemoryCharge& MemoryCharge::operator=(MemoryCharge&& other) noexcept {
  if (this == &other) return *this;
  remove(bytes_);
  budget_ = std::move(other.budget_);
  bytes_ = std::exchange(other.bytes_, 0);
  return *this;
}

MemoryCharge::~MemoryCharge() { remove(bytes_); }

void MemoryCharge::add(size_t bytes) {
  if (budget_ == nullptr) budget_ = BudgetScope::current();
  if (budget_ == nullptr) return;
  budget_->take(bytes);
  bytes_ += bytes;
}

void MemoryCharge::remove(size_t bytes) {
  bytes = std::min(bytes, bytes_);
  if (bytes > 0) budget_->give(bytes);
  bytes_ -= bytes;
}

void MemoryCharge::resize(size_t bytes) {
  bytes > bytes_ ? add(bytes - bytes_) : remove(bytes_ - bytes);
}

std::shared_ptr<void> charged(size_t bytes,
                              const std::function<std::shared_ptr<void>()>& allocate) {
  if (BudgetScope::current() == nullptr) return allocate();
  const auto owner = std::make_shared<ChargedBuffer>();
  owner->charge.add(bytes);
  owner->buffer = allocate();
  return {owner, owner->buffer.get()};
}

void require_room(int64_t count, size_t size) {
  constexpr int64_t kSmall = int64_t{1} << 20;
  const int64_t bytes = checked_multiply(count, static_cast<int64_t>(size));
  if (bytes <= kSmall) return;
  if (const MemoryBudget* budget = current_budget->get();
      budget && std::cmp_greater(bytes, budget->limit())) {
    fail(ErrorCode::resource_exhausted, "{} bytes are more than the model's max_memory of {}",
         bytes, budget->limit());
  }
  if (bytes > kLargestSize)
    fail(ErrorCode::resource_exhausted, "the size of {} bytes is too large", bytes);
}

BudgetScope::BudgetScope(const std::shared_ptr<MemoryBudget>& budget)
    : is_active_(budget != nullptr) {
  if (is_active_) outer_ = std::exchange(current_budget, &budget);
}

BudgetScope::~BudgetScope() {
  if (is_active_) current_budget = outer_;
}

const std::shared_ptr<MemoryBudget>& BudgetScope::current() { return *current_budget; }

}  // namespace rillet
