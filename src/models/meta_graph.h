// Finding the MetaGraph in a model of any format, and reading its description of the graph.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/tensorflow/model_path.h"
#include "rillet/model.h"

namespace rillet::proto {
class MetaGraphDef;
}

namespace rillet::formats {

struct MetaGraph {
  /// A bare GraphDef becomes a MetaGraph that holds nothing else.
  std::shared_ptr<proto::MetaGraphDef> definition;
  /// Set for a SavedModel.
  std::optional<std::string> folder = {};
  /// A SavedModel's graph file, the place of this graph in it, and how many graphs it has.
  std::optional<InputFile> file = {};
  int place = 0;
  int graphs = 1;
  /// Set if the path named a checkpoint rather than its graph.
  std::string checkpoint = {};
};

/// "node" for "node:1".
std::string node_of(const std::string& tensor);

/// Tells the format by the contents. `tags` choose among the graphs of a SavedModel.
MetaGraph read_meta_graph(const InputFile& file, const ModelPath& found,
                          const std::vector<std::string>& tags);

/// Where a declared dtype or shape contradicts `graph`, the graph is right, as in TensorFlow.
Signatures signatures_of(const proto::MetaGraphDef& meta, const Graph& graph);
/// The nodes to run once the variables are restored, which usually fill tables.
std::vector<std::string> init_ops_of(const proto::MetaGraphDef& meta);
/// Makes this node the init op, wherever the graph names one.
void set_init_op(proto::MetaGraphDef& meta, const std::string& node);
/// The nodes that set up TensorFlow 1's local variables and tables. They stand in for an init op.
std::vector<std::string> initializers_of(const proto::MetaGraphDef& meta);
/// The names of the variable nodes that TensorFlow 1 lists as trainable.
std::set<std::string> trainable_nodes_of(const proto::MetaGraphDef& meta);

/// A file in a SavedModel's assets folder, and the tensor that is fed its path.
struct Asset {
  std::string tensor;
  std::string path;
};
std::vector<Asset> assets_of(const proto::MetaGraphDef& meta, const std::string& folder);

}  // namespace rillet::formats
