#include "compiler/hoisted_values.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

namespace rillet::compiler {
namespace {

/// The sources of all programs, by their stamps. Its lock comes after a program's.
struct Followers {
  using Key = std::tuple<uint64_t, uintptr_t, size_t>;

  Mutex mutex;
  std::map<Key, std::weak_ptr<HoistedValues>> all;
};

Followers& followers() {
  static auto* const instance = new Followers;  // Never destroyed: static models have programs.
  return *instance;
}

/// Removes one from the list, with the place of its source.
std::optional<std::pair<std::weak_ptr<HoistedValues>, size_t>> take_follower(uint64_t stamp) {
  const std::lock_guard lock(followers().mutex);
  const auto found = followers().all.lower_bound({stamp, 0, 0});
  if (found == followers().all.end() || std::get<0>(found->first) != stamp) return std::nullopt;
  const auto entry = followers().all.extract(found);
  return std::pair(entry.mapped(), std::get<2>(entry.key()));
}

}  // namespace

void retire_stamp(uint64_t stamp) {
  while (const auto follower = take_follower(stamp)) {
    if (const auto values = follower->first.lock()) values->retire(follower->second, stamp);
  }
}

HoistedValues::~HoistedValues() {
  for (size_t source = 0; source < sources_.size(); ++source) follow(source, 0);
}

std::shared_ptr<const HoistedValues::Parts> HoistedValues::current(
    std::span<const Array* const> parameters, const Compute& compute) {
  const auto is_unchanged = [&](const Source& source) {
    return source.stamp != 0 && parameters[source.parameter]->stamp() == source.stamp;
  };
  const std::lock_guard lock(mutex_);
  if (whole_ != nullptr && std::ranges::all_of(sources_, is_unchanged)) return whole_;
  whole_ = nullptr;
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (is_unchanged(sources_[i])) continue;
    latest_[sources_[i].part] = nullptr;
    follow(i, parameters[sources_[i].parameter]->stamp());
  }
  for (size_t part = 0; part < latest_.size(); ++part) {
    if (latest_[part] == nullptr) latest_[part] = compute(part, !has_run_);
  }
  has_run_ = true;
  return whole_ = std::make_shared<const Parts>(latest_);
}

void HoistedValues::follow(size_t source, uint64_t stamp) {
  const auto self = reinterpret_cast<uintptr_t>(this);
  const std::lock_guard lock(followers().mutex);
  followers().all.erase({std::exchange(sources_[source].stamp, 0), self, source});
  if (stamp != 0) followers().all[{stamp, self, source}] = weak_from_this();
  sources_[source].stamp = stamp;
}

void HoistedValues::retire(size_t source, uint64_t stamp) {
  const std::lock_guard lock(mutex_);
  if (sources_[source].stamp != stamp) return;
  sources_[source].stamp = 0;
  latest_[sources_[source].part] = nullptr;
  whole_ = nullptr;
}

}  // namespace rillet::compiler
