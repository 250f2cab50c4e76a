/// What keeps a damaged or hostile model from harming its host. `LoadOptions` has the rest: a
/// budget of memory, and the files that a model may read.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>

#include "rillet/export.h"

namespace rillet {

/// Bounds for the whole process. Past one comes a `resource_exhausted` error, before the
/// allocation.
struct Limits {
  /// The axes of a tensor.
  int max_rank = 254;
  /// The depth of messages within messages in a file, and of functions within functions.
  int max_nesting = 100;
  /// The pixels of a decoded image, times its channels and frames.
  int64_t max_image_values = int64_t{1} << 29;
  /// What one compressed array or record may expand to.
  int64_t max_decompressed_bytes = int64_t{4} << 30;
  /// The compiled plans that are kept for shapes that may come again. Past it, those that have not
  /// run for longest are dropped, without an error.
  int64_t plan_cache_bytes = int64_t{128} << 20;
};

RILLET_API Limits limits();
/// Throws unless all are positive.
RILLET_API void set_limits(const Limits& limits);

struct StopOptions {
  /// Counted from the start of the scope. Past it comes a `deadline_exceeded` error.
  std::optional<std::chrono::duration<double>> timeout = {};
  /// A request to stop, from any thread, brings a `cancelled` error.
  std::stop_token token = {};
};

/// While it lives, all that Rillet computes for this thread can be stopped. That happens between
/// two kernels, and never halfway through a compiled update of variables. Scopes nest.
///
///     rl::StopScope scope({.timeout = std::chrono::seconds(2)});
///     model(inputs);
class RILLET_API StopScope {
 public:
  explicit StopScope(const StopOptions& options);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

  /// Whether this scope, or one around it, has been cancelled or is past its deadline.
  bool should_stop() const;
  /// Throws if so, as a long custom op may want to.
  void check() const;

 private:
  bool is_late() const;

  StopOptions options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const StopScope* outer_;
};

}  // namespace rillet
