#pragma once

namespace rillet {

/// While it lives, the nodes that this thread makes name no line of code in their errors. It is for
/// importers, whose lines mean nothing to the owner of a file.
class WithoutCallSites {
 public:
  WithoutCallSites() { ++depth_; }
  WithoutCallSites(const WithoutCallSites&) = delete;
  WithoutCallSites& operator=(const WithoutCallSites&) = delete;
  ~WithoutCallSites() { --depth_; }

  static bool is_active() { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace rillet
