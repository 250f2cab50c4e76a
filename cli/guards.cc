#include "guards.h"

#include <fmt/core.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "system.h"

namespace rillet::cli {
namespace {

using Seconds = std::chrono::duration<double>;

// For a kernel to finish, so that the error can name its node.
constexpr Seconds kGrace(1);

void watch(const std::stop_token& done, Seconds timeout) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, done, timeout + kGrace, [] { return false; });
  if (done.stop_requested()) return;
  fmt::print(stderr, "rillet: the timeout of {} s has passed\n", timeout.count());
  std::_Exit(1);
}

// AddressSanitizer has mapped terabytes for itself, so any cap would end the program.
#if defined(__has_feature)
constexpr bool kCanCapMemory = !__has_feature(address_sanitizer);
#else
constexpr bool kCanCapMemory = true;
#endif

// It leaves room for the graph, the plans, idle buffers and the threads' stacks.
void cap_process_memory(uint64_t budget, int threads) {
  constexpr uint64_t kMebibyte = 1 << 20;
  const uint64_t stacks = threads > 0 ? threads : std::thread::hardware_concurrency();
  cap_memory(budget + budget / 2 + (512 + 8 * stacks) * kMebibyte);
}

}  // namespace

Guards::Guards(const Options& options) {
  if (kCanCapMemory && options.load.max_memory)
    cap_process_memory(*options.load.max_memory, options.load.runtime.threads);
  if (!options.timeout) return;
  scope_.emplace(StopOptions{.timeout = Seconds(*options.timeout)});
  watchdog_ = std::jthread(watch, Seconds(*options.timeout));
}

}  // namespace rillet::cli
