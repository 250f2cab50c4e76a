// What the tests of programs on a GPU share.
#pragma once

#include "api/tensor_checks.h"
#include "backends/cuda/gpu.h"
#include "rillet/rillet.h"

namespace rillet::testing {

inline constexpr RuntimeOptions kOnGpu = {.backend = Backend::cuda};

inline cuda::Gpu& gpu() { return cuda::Gpu::get(0); }
inline bool is_emulated() { return list_devices().at(1).description == "Emulated GPU"; }

inline Tensor normal(const Shape& shape, int seed) {
  return stateless::random_normal(shape, {seed, 0});
}

inline float distance(const Tensor& a, const Tensor& b) {
  return max(abs(cast(a, DType::float32) - cast(b, DType::float32))).item<float>();
}

/// The names of the steps in a profile of `run`, without the copies.
inline std::vector<std::string> steps_of(const std::function<void()>& run) {
  run();  // Work on weights is done in the first run.
  const Profiler profiler;
  run();
  std::vector<std::string> names;
  for (const ProfiledStep& step : profiler.profile().steps) {
    if (step.kind != "upload" && step.kind != "download") names.push_back(step.name);
  }
  return names;
}

}  // namespace rillet::testing
