#pragma once

#include <functional>
#include <memory>

#include "core/status.h"
#include "files.pb.h"
#include "models/folders.h"
#include "models/servable.h"
#include "wire/tensor_proto.h"

namespace rillet::serve {

/// The versions of one model that are loaded or were tried, kept in step with its folder.
class Versions {
 public:
  struct Version {
    /// Null unless it takes traffic.
    std::shared_ptr<const Servable> servable;
    pb::ModelVersionStatus::State state = pb::ModelVersionStatus::LOADING;
    /// Of the last attempt to load it.
    Status status;
    /// The fingerprints of its files at the last look, and at the last attempt.
    std::optional<size_t> seen, tried;
    int retries = 0;
    Clock::time_point tried_at;
  };

  pb::ModelConfig config;
  std::map<int64_t, Version, std::greater<>> all;
  /// Why the folder could not be listed at the last look.
  Status folder_status;

  /// Loads what the policy asks for, and then retires the rest. It calls `publish` before each
  /// load, and with `waits_for_copies` leaves files alone until two looks have found them the same.
  void refresh(const Options& options, bool waits_for_copies, const std::function<void()>& publish);

  /// Null if it is not available.
  std::shared_ptr<const Servable> available(int64_t version) const;
  std::shared_ptr<const Servable> latest() const;
  /// If no version is available because of a failure, that failure.
  Status failure() const;

 private:
  VersionPaths candidates();
  void load(int64_t number, const std::filesystem::path& path, const Options& options);
  void retire_all_but(const std::vector<int64_t>& kept, const VersionPaths& on_disk);
};

}  // namespace rillet::serve
