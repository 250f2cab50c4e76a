// From a GraphDef to a graph.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "rillet/graph.h"

namespace rillet::proto {
class AttrValue;
class GraphDef;
class Tensor;
}  // namespace rillet::proto

namespace rillet::formats {

/// Gives any function of a graph's library, even one that no node calls.
using FunctionFinder = std::function<FunctionRef(const std::string& name)>;

class Library;

/// Imports in steps, so that a GraphDef may use the nodes and functions of earlier ones.
class GraphImporter {
 public:
  GraphImporter();

  /// Binds the nodes that it imports from now on to this handle to `ModelFiles`.
  void set_files(Tensor files) const;
  /// Of two functions with one name, the first stays. Call it before `add_nodes`.
  void add_functions(const std::shared_ptr<proto::GraphDef>& definition);
  /// After an error, some of the nodes may be in the graph.
  void add_nodes(proto::GraphDef& definition, Graph::Impl& graph) const;

  FunctionRef function(const std::string& name) const;
  Attr attr(const proto::AttrValue& value) const;
  /// The elements that a constant in a function's definition has lost. Undefined if it has not.
  Tensor kept_weight(const proto::Tensor& tensor) const;

 private:
  std::shared_ptr<Library> library_;
};

/// The graph's functions keep `definition` until their bodies are needed. It loses the elements of
/// its constants as they are converted, so that no weights are held twice.
Graph import_graph(const std::shared_ptr<proto::GraphDef>& definition,
                   FunctionFinder* functions = nullptr, GraphImporter importer = {});

}  // namespace rillet::formats
