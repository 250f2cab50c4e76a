// The traces of the `tf.function`s that a SavedModel's object graph lists, and calls of them.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/subgraph.h"
#include "models/saved_functions.h"

namespace rillet::formats {

/// One trace of a function, for one combination of arguments.
struct SavedTrace {
  /// An argument or a result, once lists and dictionaries are flattened.
  struct Leaf {
    /// Distinct, and as TensorFlow would name it in a signature.
    std::string key;
    /// Its dtype is invalid for a part of a sparse or ragged tensor.
    Type type;
    /// Defined for an argument that may be left out.
    Array fallback = {};
  };

  /// The arguments that have no fallback.
  std::vector<Type> required_types() const;

  FunctionRef function;
  std::vector<Leaf> parameters = {};
  std::vector<Leaf> results = {};
  /// The arguments that were no tensors, as text.
  std::map<std::string, std::string> python_values = {};
  /// How many of those were not asked for, and are not their defaults either.
  int departures = 0;
  /// The objects that are the function's last arguments. It is null for an unsupported kind.
  std::vector<const Node*> captures = {};
  /// The captures that are variables whose value is meant, as an asset's path is.
  std::vector<bool> is_read = {};
};

/// Objects go by their places in the object graph.
class SavedTraces {
 public:
  /// `objects` must have a graph.
  SavedTraces(const SavedObjects& objects, const Graph& graph);
  ~SavedTraces();

  int num_objects() const;
  bool root_has(std::string_view attribute) const;
  /// By its attribute path from the root.
  int find(std::string_view path) const;
  bool is_traced_function(int object) const;
  /// Those that fit `options`, the nearest to the defaults first.
  std::vector<SavedTrace> traces(int object, const SavedFunctionOptions& options) const;

 private:
  class Reader;

  std::unique_ptr<const Reader> reader_;
};

/// Adds a call of `trace` to the graph of its captures or to a new one, with placeholders for its
/// required arguments and for the first `optional` of the others.
Subgraph add_call(const std::shared_ptr<Graph::Impl>& graph, const SavedTrace& trace,
                  const std::string& name, size_t optional = 0);

}  // namespace rillet::formats
