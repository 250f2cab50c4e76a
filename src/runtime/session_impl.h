#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "core/mutex.h"
#include "graph/resources.h"
#include "rillet/session.h"

namespace rillet {

struct Session::Impl {
  Graph graph;
  RuntimeOptions options;
  std::shared_ptr<ResourceStore> resources = std::make_shared<ResourceStore>();

  Mutex mutex = {};
  /// By the names of their fetches, feeds and targets.
  std::unordered_map<std::string, Function> callables = {};
};

}  // namespace rillet
