// What data parallelism needs from a library such as MPI. A module beside librillet provides it.
#pragma once

#include <cstddef>

#include "core/launch.h"
#include "rillet/dtype.h"

namespace rillet::distributed {

/// Its calls come one at a time, from any thread, and return when the data is in place. If another
/// rank is lost, the job ends.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int num_ranks() const = 0;
  /// `dtype` is float32, float64, bfloat16, int32 or int64.
  virtual void sum(DType dtype, void* data, int count) = 0;
  virtual void broadcast(int root, void* data, int bytes) = 0;
};

}  // namespace rillet::distributed

/// Joins the job. The transport lasts as long as the process.
extern "C" RILLET_API rillet::distributed::Transport* rillet_open_transport(
    const rillet::Launch& launch);
