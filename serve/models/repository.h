#pragma once

#include <mutex>
#include <thread>

#include "models/versions.h"

namespace rillet::serve {

/// All the models that are served. Requests read a snapshot, so they never wait for a load.
class Repository {
 public:
  using Catalog = std::map<std::string, Versions, std::less<>>;

  /// Loads the models that `options` name, and then watches their folders. Throws if the
  /// configuration is wrong, or if a model has versions and none of them loads.
  explicit Repository(const Options& options);

  /// Serves exactly these models from now on, or throws and changes nothing.
  void reconfigure(const pb::ModelServerConfig& config);

  std::shared_ptr<const Catalog> catalog() const;
  /// Throws `not_found` unless that version is available.
  std::shared_ptr<const Servable> find(const pb::ModelSpec& spec) const;
  pb::GetModelStatusResponse status(const pb::ModelSpec& spec) const;
  /// Whether every model has a version available.
  bool is_ready() const;

 private:
  void publish(const Catalog& catalog);
  void poll_folders();
  void poll_config_file();

  const Options& options_;
  /// Held during a whole change, loads included.
  std::mutex change_mutex_;
  mutable std::mutex catalog_mutex_;
  std::shared_ptr<const Catalog> catalog_ = std::make_shared<Catalog>();
  /// Of the configuration file as it was last applied.
  size_t config_fingerprint_ = 0;
  std::string last_config_error_;
  std::vector<std::jthread> watchers_;
};

}  // namespace rillet::serve
