#include "core/cgroup.h"

#include <algorithm>
#include <fstream>
#include <locale>
#include <string>

namespace rillet::system {
namespace {

// The program's own locale might take the space between two numbers for a digit separator.
std::ifstream numbers_in(const std::filesystem::path& path) {
  std::ifstream file;
  file.imbue(std::locale::classic());
  file.open(path);
  return file;
}

// Version 2 of control groups has one file, and version 1 two.
std::optional<int64_t> quota_of(const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(numbers_in(group / "cpu.max") >> quota >> period)) {
    numbers_in(group / "cpu.cfs_quota_us") >> quota;
    numbers_in(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota + period - 1) / period;
}

}  // namespace

std::optional<int64_t> cgroup_cores(const std::filesystem::path& root) {
  std::optional<int64_t> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(memberships, number, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    const bool is_unified = controllers.empty();
    if (!is_unified && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    // A container may see its own group as the top, and then the rest of the path does not exist.
    std::filesystem::path group = root / (is_unified ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    for (const std::filesystem::path& part : std::filesystem::path(path)) {
      group /= part.relative_path();
      if (const auto quota = quota_of(group))
        tightest = std::min(*quota, tightest.value_or(*quota));
    }
  }
  return tightest;
}

}  // namespace rillet::system
