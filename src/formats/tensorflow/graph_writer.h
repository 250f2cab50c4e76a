// From a graph to a GraphDef.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/unique_names.h"
#include "formats/tensorflow/custom_gradient_form.h"
#include "graph/resources.h"
#include "graph/subgraph.h"
#include "graph/table_state.h"

namespace rillet::proto {
class AttrValue;
class FunctionDef;
class GraphDef;
class NodeDef;
}  // namespace rillet::proto

namespace rillet::formats {

class ModelFiles;

/// A binary GraphDef for a viewer such as TensorBoard. Nothing is refused, and large constants are
/// left out, so it may not run.
std::string serialize_for_viewing(const Graph& graph);

/// Adds nodes and the functions that they call to a GraphDef, in the form that TensorFlow needs.
class GraphWriter {
 public:
  enum class Purpose : uint8_t { graph_def, saved_model, viewing };

  // A resource that the graph held as a constant handle gets a node that makes it, empty.
  struct WrittenVariable {
    std::string node;
    std::shared_ptr<VariableState> state;
    /// As the file has it.
    DType dtype;
  };
  struct WrittenTable {
    std::string node;
    std::shared_ptr<TableState> state;
    /// The nodes that pass the handle on to its users.
    std::vector<proto::NodeDef*> handles = {};
  };

  explicit GraphWriter(proto::GraphDef& definition, Purpose purpose = Purpose::graph_def);

  /// Adds all the nodes. A name that is taken, or that TensorFlow would refuse, is changed.
  void add(const Graph::Impl& graph, const std::string& prefix = "");
  /// The name that a node of the last graph was given, and the dtype that its output has there.
  const std::string& name_of(const Node& node) const { return top_.names.at(node.id); }
  DType dtype_of(Output output) const;
  const std::string& function_called_by(const Node& call) const;

  /// Adds a node whose inputs and attributes are as a file has them, and returns its name.
  std::string add_node(const std::string& name, const std::string& op,
                       const std::vector<std::string>& inputs, const Attrs& attrs);
  std::string add_constant(const std::string& name, const Array& value);
  std::string add_function(const FunctionRef& function);

  const std::vector<WrittenVariable>& variables() const { return variables_; }
  const std::vector<WrittenTable>& tables() const { return tables_; }
  /// The contents of a loaded model's asset, if `path` names one and a written node may read it.
  std::optional<std::string> asset_at(const Array& path) const;

 private:
  /// The graph itself or a function.
  struct Scope {
    proto::FunctionDef* function = nullptr;
    UniqueNames taken = {};
    std::vector<std::string> names = {};  // By node id.

    std::string input_name(Output output) const;
  };

  void write_nodes(const Graph::Impl& graph, Scope& scope);
  void write_node(const Node& node, Scope& scope);
  void write_attrs(const Attrs& attrs, proto::NodeDef& definition);
  void write_attr(const Attr& attr, proto::AttrValue& value);
  void write_handle(const Array& handle, const Scope& scope, proto::NodeDef& definition);
  const std::string& variable_node(const std::shared_ptr<VariableState>& state);
  WrittenTable& written_table(const std::shared_ptr<TableState>& state);
  std::string function_name(const FunctionRef& function);
  std::string gradient_name(const FunctionRef& function);
  void write_function(const Subgraph& body, proto::FunctionDef& definition);
  void expect_no_constant_assets() const;
  GradientForm gradient_form() const;

  proto::GraphDef& definition_;
  Purpose purpose_;
  std::shared_ptr<const Graph::Impl> last_graph_;
  Scope top_;
  std::vector<WrittenVariable> variables_;
  std::vector<WrittenTable> tables_;
  std::unordered_map<const HostObject*, size_t> resource_positions_;
  std::set<const ModelFiles*> files_;
  std::unordered_map<FunctionRef, std::string> functions_;  // The name of the last copy of each.
  UniqueNames function_names_;
};

}  // namespace rillet::formats
