#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "graph/resources.h"
#include "rillet/session.h"

namespace rillet {

struct Session::Impl {
  Graph graph;
  RuntimeOptions options;
  std::shared_ptr<ResourceStore> resources = std::make_shared<ResourceStore>();

  std::mutex mutex = {};
  /// By the names of their fetches, feeds and targets.
  std::unordered_map<std::string, Function> callables = {};
};

}  // namespace rillet
