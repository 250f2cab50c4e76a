// Calling the `tf.function`s that a SavedModel's object graph lists.
#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "formats/tensorflow/graph_def.h"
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
  /// The tensor that is fed each asset's path.
  std::vector<std::string> asset_tensors = {};
};

/// See `Model::function`.
Function find_saved_function(const SavedObjects& objects, const Session& session,
                             std::string_view path, const SavedFunctionOptions& options);

/// For a model that has none: adds a call of its `__call__` to `graph` for each set of argument
/// types that it was saved for. The first is "serving_default", and the others "call_1" and so on.
Signatures add_call_signatures(const SavedObjects& objects, const Graph& graph);

}  // namespace rillet::formats
