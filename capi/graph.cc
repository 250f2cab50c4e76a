#include "graph.h"

#include <cctype>
#include <unordered_map>

#include "core/shapes.h"
#include "graph/handles.h"
#include "graph/op_context.h"

using namespace rillet;
using namespace rillet::capi;

namespace {

/// States the defaults, and the attributes that Rillet has derived, as TensorFlow would.
void complete(NodeDef& stated, const Node& node) {
  if (node.def == nullptr || stated.op() != node.op) return;
  add_missing_attrs(stated, node.attrs);
  add_missing_attrs(stated, node.def->attrs);
  if (node.def->outputs.empty() || node.outputs.empty()) return;
  const ArgDef& result = node.def->outputs[0];
  if (!result.type_attr.empty() && !result.is_type_list) {
    add_missing_attrs(stated, {{result.type_attr, node.outputs[0].type.dtype}});
  }
}

/// A file may list the shapes of outputs that no rule gives, such as those of a call.
/// Returns whether anything was learnt. A contradiction is left for a run to find.
bool refine_shapes(Node& node, bool has_refined_input) {
  bool is_refined = false;
  const auto refine = [&](size_t index, const Shape& more) {
    Shape& shape = node.outputs[index].type.shape;
    const Shape merged = merge_shapes(shape, more, "shapes");
    is_refined = is_refined || merged != shape;
    shape = merged;
  };
  try {
    if (const Attr* listed = node.attrs.find("_output_shapes")) {
      const std::vector<Shape>& shapes = listed->as_shapes();
      if (node.has_open_outputs) node.outputs.resize(std::max(node.outputs.size(), shapes.size()));
      for (size_t i = 0; i < std::min(shapes.size(), node.outputs.size()); ++i)
        refine(i, shapes[i]);
    }
    if (!has_refined_input || node.def == nullptr || node.def->flow == Flow::joins)
      return is_refined;
    const std::vector<TensorInfo> outputs = inferred_outputs(node);
    for (size_t i = 0; i < std::min(outputs.size(), node.outputs.size()); ++i) {
      refine(i, outputs[i].type.shape);
      is_refined = is_refined || node.outputs[i].ints != outputs[i].ints;
      node.outputs[i].ints = outputs[i].ints;
    }
  } catch (const Error&) {
    return is_refined;
  }
  return is_refined;
}

}  // namespace

std::vector<TensorInfo> capi::inferred_outputs(const Node& node) {
  std::vector<const TensorInfo*> inputs;
  for (const Output& input : node.inputs) inputs.push_back(&input.info());
  try {
    get_op(node.op);
    return Inference(node, inputs).infer();
  } catch (const Error& error) {
    rethrow_at(node, error);
  }
}

void capi::check_name(const std::string& name) {
  const auto may_start = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.'; };
  const auto may_follow = [&](char c) {
    return may_start(c) || std::string_view("_-/>").find(c) != std::string_view::npos;
  };
  require(!name.empty() && may_start(name[0]) && std::all_of(name.begin(), name.end(), may_follow),
          "'{}' is not a valid name for a node", name);
}

std::string capi::input_name(Output output) {
  return output.index == 0 ? output.node->name : output.name();
}

AttrValue TF_Operation::attr(std::string_view name, ErrorCode code) const {
  const AttrValue* found = find_attr(*stated, name);
  if (found == nullptr) fail(code, "Operation '{}' has no attr named '{}'.", node->name, name);
  AttrValue value = *found;
  if (value.has_tensor()) {
    set_tensor(*value.mutable_tensor(), to_array(node->attr(name).as_tensor()),
               found->tensor().dtype());
  }
  return value;
}

NodeDef TF_Operation::definition() const {
  // The loops that a gradient makes or rewrites have functions that are in no library.
  if (node->is(OpKind::loop) && (node->op != stated->op() || !find_attr(*stated, "body"))) {
    fail(ErrorCode::unimplemented, "'{}' is part of a loop's gradient, which cannot be exported",
         node->name);
  }
  NodeDef result = *stated;
  result.set_name(node->name);
  result.set_device(node->device);
  result.clear_input();
  for (const Output& input : node->inputs) result.add_input(input_name(input));
  for (const Node* input : node->control_inputs) result.add_input("^" + input->name);
  for (NodeDef::Attr& entry : *result.mutable_attr()) {
    if (entry.value().has_tensor()) *entry.mutable_value() = attr(entry.key(), ErrorCode::internal);
  }
  return result;
}

Node& TF_Graph::node_of(const TF_Operation* oper) const {
  require(oper != nullptr, "an operation is null");
  require(oper->graph == this, "the operation '{}' belongs to another graph", oper->node->name);
  return *oper->node;
}

Output TF_Graph::output_of(TF_Output output) const {
  Node& node = node_of(output.oper);
  if (output.index < 0 || (output.index >= std::ssize(node.outputs) && !node.has_open_outputs)) {
    fail(ErrorCode::out_of_range, "{} '{}' has no output {}: it has {}", node.op, node.name,
         output.index, node.outputs.size());
  }
  return Graph::Impl::output_of(node, output.index);
}

TF_Operation* TF_Graph::operation_of(const Node* node) const {
  return node == nullptr ? nullptr : by_node_id_[node->id];
}

TF_Output TF_Graph::handle_of(Output output) const {
  return {operation_of(output.node), output.index};
}

bool TF_Graph::is_taken(const std::string& name) const {
  const std::string scope = name + "/";
  return graph.contains(name) ||
         std::any_of(operations.begin(), operations.end(),
                     [&](const TF_Operation& oper) { return oper.node->name.starts_with(scope); });
}

std::string TF_Graph::free_name(const std::string& name) const {
  std::string candidate = name;
  for (int i = 1; is_taken(candidate); ++i) candidate = fmt::format("{}_{}", name, i);
  return candidate;
}

void TF_Graph::grow(const std::shared_ptr<proto::GraphDef>& stated,
                    const std::function<void()>& add) {
  const size_t first = by_node_id_.size();
  try {
    add();
  } catch (...) {
    // Nodes cannot be removed, but no valid name starts like this.
    Graph::Impl& impl = graph.impl();
    for (size_t id = first; id < impl.nodes.size(); ++id) impl.rename(impl.nodes[id], "?");
    by_node_id_.resize(impl.nodes.size());
    throw;
  }
  adopt(first, stated);
}

void TF_Graph::adopt(size_t first, const std::shared_ptr<proto::GraphDef>& stated) {
  std::unordered_map<std::string_view, NodeDef*> by_name;
  for (int i = 0; stated != nullptr && i < stated->node_size(); ++i) {
    by_name[stated->node(i).name()] = stated->mutable_node(i);
  }
  std::deque<Node>& nodes = graph.impl().nodes;
  std::vector<bool> refined(nodes.size());
  for (size_t id = first; id < nodes.size(); ++id) {
    Node& node = nodes[id];
    std::shared_ptr<NodeDef> own(stated, by_name[node.name]);
    if (own == nullptr) {
      own = std::make_shared<NodeDef>();
      own->set_op(node.op);
    }
    complete(*own, node);
    refined[id] =
        refine_shapes(node, std::any_of(node.inputs.begin(), node.inputs.end(),
                                        [&](Output input) { return refined[input.node->id]; }));
    by_node_id_.push_back(&operations.emplace_back(TF_Operation{this, &node, std::move(own)}));
  }
  for (size_t id = first; id < nodes.size(); ++id) {
    for (const Output& input : nodes[id].inputs)
      operation_of(input.node)->users.push_back(by_node_id_[id]);
    for (const Node* input : nodes[id].control_inputs)
      operation_of(input)->users.push_back(by_node_id_[id]);
  }
}

void TF_Graph::import(const std::shared_ptr<proto::GraphDef>& definition,
                      const std::function<void()>& check) {
  grow(definition, [&] {
    functions.add(definition);
    functions.importer().add_nodes(*definition, graph.impl());
    if (check) check();
  });
  version = std::min(version, definition->versions().producer());
}

TF_Operation* TF_Graph::add(NodeDef node) {
  // TensorFlow takes any name here, but these could not be told from an input or a hidden node.
  require(!node.name().empty() && node.name().find_first_of(":^?") == std::string::npos,
          "a node's name cannot be empty or contain any of :^?, got '{}'", node.name());
  const auto definition = std::make_shared<proto::GraphDef>();
  definition->mutable_versions()->set_producer(kFormatVersion);
  *definition->add_node() = std::move(node);
  import(definition, [&] { inferred_outputs(graph.impl().nodes.back()); });
  return &operations.back();
}

proto::GraphDef TF_Graph::definition() const {
  proto::GraphDef result;
  for (const TF_Operation& oper : operations) *result.add_node() = oper.definition();
  *result.mutable_library() = functions.library();
  result.mutable_versions()->set_producer(version);
  return result;
}

TF_Graph* TF_NewGraph() {
  const auto graph = std::make_shared<TF_Graph>();
  graph->self = graph;
  return graph.get();
}

void TF_DeleteGraph(TF_Graph* graph) {
  if (graph != nullptr) std::exchange(graph->self, nullptr);
}

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name) {
  return with_graph(graph, nullptr,
                    [&] { return graph->operation_of(graph->graph.impl().find(name)); });
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position) {
  const std::scoped_lock lock(graph->mutex);
  return *position < graph->operations.size() ? &graph->operations[(*position)++] : nullptr;
}

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status) {
  with_graph(graph, status, [&] { fill_buffer(graph_def, graph->definition()); });
}

void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* node_def, TF_Status* status) {
  with_graph(oper->graph, status, [&] { fill_buffer(node_def, oper->definition()); });
}

void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status) {
  with_graph(graph, status, [&] {
    proto::GraphDef::Versions versions;
    versions.set_producer(graph->version);
    fill_buffer(version_def, versions);
  });
}
