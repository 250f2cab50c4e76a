#include "models/versions.h"

#include "models/warmup.h"

namespace rillet::serve {
namespace {

/// How many retired versions the status goes on showing.
constexpr int kRememberedVersions = 16;

size_t wanted_count(const pb::VersionPolicy& policy) {
  if (policy.has_all() || policy.has_specific()) return SIZE_MAX;
  return std::max<size_t>(policy.latest().num_versions(), 1);
}

bool is_due(const Versions::Version& version, const ModelOptions& options) {
  if (version.seen != version.tried) return true;
  return !version.status.ok() && version.retries < options.load_retries &&
         Clock::now() - version.tried_at > std::chrono::microseconds(options.retry_interval_micros);
}

}  // namespace

void Versions::refresh(const Options& options, bool waits_for_copies,
                       const std::function<void()>& publish) {
  const VersionPaths on_disk = candidates();
  std::vector<int64_t> kept;
  for (const auto& [number, path] : on_disk) {
    if (kept.size() == wanted_count(config.model_version_policy())) break;
    Version& version = all[number];
    const std::optional<size_t> before = std::exchange(version.seen, fingerprint_of(path));
    if (is_due(version, options.models)) {
      if (!version.servable) version.state = pb::ModelVersionStatus::LOADING;
      publish();
      if (!waits_for_copies || before == version.seen) load(number, path, options);
    }
    if (version.servable) kept.push_back(number);
  }
  // With nothing to take their place, versions whose files have gone serve on.
  if (!kept.empty()) retire_all_but(kept, on_disk);
}

VersionPaths Versions::candidates() try {
  VersionPaths paths = versions_under(config.base_path());
  if (const auto& policy = config.model_version_policy(); policy.has_specific()) {
    std::erase_if(paths, [&](const auto& entry) {
      return std::ranges::count(policy.specific().versions(), entry.first) == 0;
    });
  }
  folder_status = {};
  return paths;
} catch (const std::exception&) {
  const Status status = current_failure();
  if (folder_status.ok()) log("cannot list the versions of {}: {}", config.name(), status.message);
  folder_status = status;
  return {};
}

void Versions::load(int64_t number, const std::filesystem::path& path, const Options& options) {
  Version& version = all[number];
  version.retries = version.seen == version.tried ? version.retries + 1 : 0;
  version.tried = version.seen;
  try {
    auto servable = std::make_shared<Servable>(config.name(), number, path, options.models.load);
    warm_up(*servable, path, options);
    if (fingerprint_of(path) != version.seen)
      fail(kUnavailable, "the files of {} changed while they were read", path.string());
    version.servable = std::move(servable);
    version.status = {};
    log("serving {} version {} from {}", config.name(), number, path.string());
  } catch (const std::exception&) {
    version.status = current_failure();
    log("cannot load {} version {}: {}", config.name(), number, version.status.message);
  }
  version.state =
      version.servable ? pb::ModelVersionStatus::AVAILABLE : pb::ModelVersionStatus::END;
  version.tried_at = Clock::now();
}

void Versions::retire_all_but(const std::vector<int64_t>& kept, const VersionPaths& on_disk) {
  const bool has_enough = kept.size() == wanted_count(config.model_version_policy());
  int remembered = 0;
  for (auto entry = all.begin(); entry != all.end();) {
    auto& [number, version] = *entry;
    const bool is_wanted = on_disk.contains(number) && (!has_enough || number >= kept.back());
    if (!is_wanted) {
      if (version.servable) log("retired {} version {}", config.name(), number);
      version = {.state = pb::ModelVersionStatus::END, .status = version.status};
    }
    entry = is_wanted || ++remembered <= kRememberedVersions ? std::next(entry) : all.erase(entry);
  }
}

std::shared_ptr<const Servable> Versions::available(int64_t version) const {
  const auto found = all.find(version);
  return found == all.end() ? nullptr : found->second.servable;
}

std::shared_ptr<const Servable> Versions::latest() const {
  for (const auto& [number, version] : all) {
    if (version.servable) return version.servable;
  }
  return nullptr;
}

Status Versions::failure() const {
  if (latest()) return {};
  for (const auto& [number, version] : all) {
    if (!version.status.ok()) return version.status;
  }
  return folder_status;
}

}  // namespace rillet::serve
