#include "core/limits.h"

#include <atomic>
#include <utility>

#include "core/check.h"

namespace rillet {
namespace {

// Each is read on its own, so they need not change together.
std::atomic<int> max_rank = Limits().max_rank;
std::atomic<int> max_nesting = Limits().max_nesting;
std::atomic<int64_t> max_image_values = Limits().max_image_values;
std::atomic<int64_t> max_decompressed_bytes = Limits().max_decompressed_bytes;
std::atomic<int64_t> most_plan_bytes = Limits().plan_cache_bytes;

thread_local const StopScope* innermost = nullptr;

}  // namespace

Limits limits() {
  return {max_rank, max_nesting, max_image_values, max_decompressed_bytes, most_plan_bytes};
}

void set_limits(const Limits& limits) {
  require(limits.max_rank > 0 && limits.max_nesting > 0 && limits.max_image_values > 0 &&
              limits.max_decompressed_bytes > 0 && limits.plan_cache_bytes > 0,
          "all limits must be positive, got {}, {}, {}, {} and {}", limits.max_rank,
          limits.max_nesting, limits.max_image_values, limits.max_decompressed_bytes,
          limits.plan_cache_bytes);
  max_rank = limits.max_rank;
  max_nesting = limits.max_nesting;
  max_image_values = limits.max_image_values;
  max_decompressed_bytes = limits.max_decompressed_bytes;
  most_plan_bytes = limits.plan_cache_bytes;
}

void check_rank(int64_t rank) {
  if (rank <= max_rank) return;
  fail(ErrorCode::resource_exhausted, "the rank {} is more than the limit max_rank of {}", rank,
       max_rank.load());
}

void check_decompressed(uint64_t bytes, std::string_view source) {
  if (std::cmp_less_equal(bytes, max_decompressed_bytes.load())) return;
  fail(ErrorCode::resource_exhausted,
       "{} expands to {} bytes, more than the limit max_decompressed_bytes of {}", source, bytes,
       max_decompressed_bytes.load());
}

StopScope::StopScope(const StopOptions& options) : options_(options), outer_(innermost) {
  require(!options.timeout || options.timeout->count() >= 0,
          "a timeout cannot be negative or NaN, got {} s",
          options.timeout ? options.timeout->count() : 0);
  innermost = this;
}

StopScope::~StopScope() { innermost = outer_; }

bool StopScope::is_late() const {
  return options_.timeout && std::chrono::steady_clock::now() - start_ >= *options_.timeout;
}

bool StopScope::should_stop() const {
  for (const StopScope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (scope->options_.token.stop_requested() || scope->is_late()) return true;
  }
  return false;
}

void StopScope::check() const {
  for (const StopScope* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto& [timeout, token] = scope->options_;
    if (token.stop_requested()) fail(ErrorCode::cancelled, "the run was cancelled");
    if (timeout && scope->is_late())
      fail(ErrorCode::deadline_exceeded, "the timeout of {} s has passed", timeout->count());
  }
}

const StopScope* current_stop_scope() { return innermost; }

void check_stop() {
  if (const StopScope* scope = innermost) scope->check();
}

Unstoppable::Unstoppable() : hidden_(std::exchange(innermost, nullptr)) {}

Unstoppable::~Unstoppable() { innermost = hidden_; }

}  // namespace rillet
