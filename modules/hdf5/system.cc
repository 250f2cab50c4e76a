#include <sys/resource.h>

#include "module.h"

namespace rillet::hdf5 {

void limit_effort(uint64_t file_bytes) {
  const auto limit = [](auto resource, rlim_t most) {
    const rlimit both = {most, most};
    setrlimit(resource, &both);
  };
  limit(RLIMIT_CORE, 0);
  limit(RLIMIT_CPU, 2 + file_bytes / (uint64_t{4} << 20U));
  limit(RLIMIT_DATA, (uint64_t{1} << 30U) + 16 * file_bytes);
}

}  // namespace rillet::hdf5
