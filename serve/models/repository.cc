#include "models/repository.h"

#include <condition_variable>

#include "core/system.h"
#include "models/config_files.h"

namespace rillet::serve {
namespace {

std::jthread repeat_every(int seconds, std::function<void()> action) {
  return std::jthread([seconds, action = std::move(action)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    const auto has_stopped = [&] { return stop.stop_requested(); };
    while (!sleeper.wait_for(lock, stop, std::chrono::seconds(seconds), has_stopped)) action();
  });
}

void require_labels_available(const Versions& versions) {
  for (const auto& [label, number] : versions.config.version_labels()) {
    if (versions.available(number)) continue;
    fail(ErrorCode::failed_precondition,
         "the label '{}' of {} names version {}, which is not available", label,
         versions.config.name(), number);
  }
}

/// The version that `spec` asks for by number or by label, if it does.
std::optional<int64_t> chosen_version(const pb::ModelSpec& spec, const Versions* versions) {
  if (spec.has_version()) return spec.version().value();
  if (spec.version_choice_case() != pb::ModelSpec::kVersionLabel || versions == nullptr) return {};
  const auto& labels = versions->config.version_labels();
  const auto found = labels.find(spec.version_label());
  require(found != labels.end(), "Unrecognized servable version label: {}", spec.version_label());
  return found->second;
}

const Versions* versions_named(const Repository::Catalog& catalog, const pb::ModelSpec& spec) {
  require(!spec.name().empty(), "Missing ModelSpec");
  const auto found = catalog.find(spec.name());
  return found == catalog.end() ? nullptr : &found->second;
}

}  // namespace

Repository::Repository(const Options& options) : options_(options) {
  if (!options.config_file.empty()) config_fingerprint_ = fingerprint_of(options.config_file);
  reconfigure(models_named_by(options));
  if (options.models.poll_seconds > 0)
    watchers_.push_back(repeat_every(options.models.poll_seconds, [this] { poll_folders(); }));
  if (options.config_poll_seconds > 0 && !options.config_file.empty())
    watchers_.push_back(repeat_every(options.config_poll_seconds, [this] { poll_config_file(); }));
}

void Repository::reconfigure(const pb::ModelServerConfig& config) {
  check_models(config);
  const std::lock_guard lock(change_mutex_);
  const std::shared_ptr<const Catalog> old = catalog();
  Catalog next;
  for (const pb::ModelConfig& model : config.model_config_list().config()) {
    Versions& versions = next[model.name()];
    const auto before = old->find(model.name());
    if (before != old->end() && before->second.config.base_path() == model.base_path())
      versions = before->second;
    versions.config = model;
    versions.refresh(options_, /*waits_for_copies=*/false, [] {});
    if (const Status failure = versions.failure(); !failure.ok())
      fail(failure.code, "cannot serve {}: {}", model.name(), failure.message);
    if (!options_.models.allows_unavailable_labels) require_labels_available(versions);
    if (!versions.latest())
      log("waiting for a version of {} in {}", model.name(), model.base_path());
  }
  publish(next);
}

void Repository::poll_folders() {
  const std::lock_guard lock(change_mutex_);
  Catalog next = *catalog();
  bool has_changed = false;
  for (auto& [name, versions] : next) {
    versions.refresh(options_, /*waits_for_copies=*/true, [&] {
      has_changed = true;
      publish(next);
    });
  }
  publish(next);
  if (has_changed) release_free_memory();
}

void Repository::poll_config_file() try {
  const size_t fingerprint = fingerprint_of(options_.config_file);
  if (fingerprint == config_fingerprint_) return;
  reconfigure(models_named_by(options_));
  config_fingerprint_ = fingerprint;
  last_config_error_.clear();
  log("applied {}", options_.config_file);
} catch (const std::exception&) {
  const std::string error = current_failure().message;
  if (std::exchange(last_config_error_, error) != error) log("keeping the old models: {}", error);
}

void Repository::publish(const Catalog& catalog) {
  // The old snapshot may hold the last of a model, which is freed after the lock is.
  auto snapshot = std::make_shared<const Catalog>(catalog);
  const std::lock_guard lock(catalog_mutex_);
  catalog_.swap(snapshot);
}

std::shared_ptr<const Repository::Catalog> Repository::catalog() const {
  const std::lock_guard lock(catalog_mutex_);
  return catalog_;
}

std::shared_ptr<const Servable> Repository::find(const pb::ModelSpec& spec) const {
  const std::shared_ptr<const Catalog> snapshot = catalog();
  const Versions* versions = versions_named(*snapshot, spec);
  const std::optional<int64_t> number = chosen_version(spec, versions);
  if (versions != nullptr) {
    if (auto servable = number ? versions->available(*number) : versions->latest()) return servable;
  }
  fail(ErrorCode::not_found, "Servable not found for request: {}",
       number ? fmt::format("Specific({}, {})", spec.name(), *number)
              : fmt::format("Latest({})", spec.name()));
}

pb::GetModelStatusResponse Repository::status(const pb::ModelSpec& spec) const {
  const std::shared_ptr<const Catalog> snapshot = catalog();
  const Versions* versions = versions_named(*snapshot, spec);
  if (versions == nullptr || versions->all.empty())
    fail(ErrorCode::not_found, "Could not find any versions of model {}", spec.name());
  const std::optional<int64_t> chosen = chosen_version(spec, versions);
  if (chosen && !versions->all.contains(*chosen))
    fail(ErrorCode::not_found, "Could not find version {} of model {}", *chosen, spec.name());

  pb::GetModelStatusResponse response;
  for (const auto& [number, version] : versions->all) {
    if (chosen.value_or(number) != number) continue;
    pb::ModelVersionStatus& entry = *response.add_model_version_status();
    entry.set_version(number);
    entry.set_state(version.state);
    entry.mutable_status()->set_error_code(static_cast<pb::StatusProto::Code>(version.status.code));
    entry.mutable_status()->set_error_message(version.status.message);
  }
  return response;
}

bool Repository::is_ready() const {
  return std::ranges::all_of(*catalog(),
                             [](const auto& model) { return model.second.latest() != nullptr; });
}

}  // namespace rillet::serve
