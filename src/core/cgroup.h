// The share of the processor that a container or a service manager grants the process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace rillet::system {

/// The tightest quota of the process's control group and those above it, in cores, rounded up.
/// `root` holds `proc` and `sys`.
std::optional<int64_t> cgroup_cores(const std::filesystem::path& root = "/");

}  // namespace rillet::system
