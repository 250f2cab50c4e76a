// Calling the `tf.function`s that a SavedModel's object graph lists.
#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "formats/graph_def.h"
#include "graph/node.h"
#include "rillet/model.h"

namespace rillet::proto {
class SavedObjectGraph;
}

namespace rillet::formats {

struct SavedObjects {
  /// Null if the model has none.
  std::shared_ptr<const proto::SavedObjectGraph> graph = {};
  FunctionFinder functions = {};
  /// The node of each variable, by its place among the objects.
  std::map<int, const Node*> variables = {};
};

/// See `Model::function`.
Function find_saved_function(const SavedObjects& objects, const Session& session,
                             std::string_view path, const SavedFunctionOptions& options);

}  // namespace rillet::formats
