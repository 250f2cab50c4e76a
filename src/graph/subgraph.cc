#include "graph/subgraph.h"

#include <algorithm>
#include <memory_resource>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "graph/flatten.h"
#include "graph/op_def.h"

namespace rillet {
namespace {

// Visits the nodes that a run needs. `mark` says whether it sees a node for the first time.
template <class Mark>
void mark_needed(const Subgraph& subgraph, const Mark& mark) {
  const FedTensors fed(subgraph);
  std::vector<const Node*> stack;
  const auto reach = [&](Node& node) {
    if (mark(node)) stack.push_back(&node);
  };
  for (const Output& output : subgraph.outputs) {
    if (fed.position(output) < 0) reach(*output.node);
  }
  for (Node* target : subgraph.targets) {
    if (!fed.replaces(*target)) reach(*target);
  }
  while (!stack.empty()) {
    const Node& node = *stack.back();
    stack.pop_back();
    fed.for_each_dependency(node, reach);
  }
}

// Copies nodes depth first, without recursion.
class Extractor {
 public:
  Extractor(const Subgraph& source, bool moves) : source_(source), fed_(source), moves_(moves) {}

  Subgraph extract() {
    for (const Output& input : source_.inputs) {
      result_.inputs.push_back(append_placeholder(*result_.graph, input));
    }
    const std::vector<Node*> needed = needed_in_order(source_);
    progress_.reserve(needed.size());
    for (Node* node : needed) copy_after_inputs(*node);
    for (const Output& output : source_.outputs) result_.outputs.push_back(copy_of(output));
    for (const Node* target : source_.targets) {
      if (Node* copy = copy_of(*target)) result_.targets.push_back(copy);
    }
    return std::move(result_);
  }

 private:
  struct Progress {
    Node* copy = nullptr;
    bool is_visiting = false;
  };

  Node* copy_of(const Node& node) { return progress_[node.id].copy; }

  Output copy_of(Output output) {
    const int position = fed_.position(output);
    return position >= 0 ? result_.inputs[position] : copy_of(*output.node)->output(output.index);
  }

  void copy_after_inputs(Node& root) {
    stack_ = {&root};
    while (!stack_.empty()) {
      Node& node = *stack_.back();
      Progress& progress = progress_[node.id];
      const size_t height = stack_.size();
      if (progress.copy == nullptr) {
        fed_.for_each_dependency(node, [&](Node& input) {
          if (copy_of(input) == nullptr) stack_.push_back(&input);
        });
      }
      if (stack_.size() > height) {
        require(!progress.is_visiting, "the graph has a cycle through the node '{}'", node.name);
        progress.is_visiting = true;
        continue;
      }
      if (progress.copy == nullptr) progress.copy = &append(moves_ ? std::move(node) : Node(node));
      stack_.pop_back();
    }
  }

  Node& append(Node node) {
    for (Output& input : node.inputs) input = copy_of(input);
    for (Node*& input : node.control_inputs) input = copy_of(*input);
    std::erase(node.control_inputs, nullptr);
    return result_.graph->append(std::move(node));
  }

  const Subgraph& source_;
  FedTensors fed_;
  bool moves_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<int, Progress> progress_{&memory_};
  std::vector<Node*> stack_;
  Subgraph result_{std::make_shared<Graph::Impl>()};
};

}  // namespace

FunctionDef::FunctionDef(std::string name, Subgraph body)
    : name_(std::move(name)), body_(std::move(body)) {}

FunctionDef::FunctionDef(std::string name, std::function<Subgraph()> load)
    : name_(std::move(name)), load_(std::move(load)) {}

const Subgraph& FunctionDef::body() const {
  const std::lock_guard lock(mutex_);
  if (load_) {
    body_ = load_();
    load_ = nullptr;
  }
  return body_;
}

FedTensors::FedTensors(const Subgraph& subgraph) {
  for (int i = 0; i < std::ssize(subgraph.inputs); ++i) {
    const Output input = subgraph.inputs[i];
    const bool is_new = positions_.emplace(std::pair(input.node->id, input.index), i).second;
    require(is_new, "the tensor '{}:{}' is fed twice", input.node->name, input.index);
  }
}

int FedTensors::position(Output output) const {
  const auto found = positions_.find({output.node->id, output.index});
  return found == positions_.end() ? -1 : found->second;
}

bool FedTensors::replaces(const Node& node) const {
  return node.outputs.size() == 1 && positions_.contains({node.id, 0});
}

std::vector<bool> needed_nodes(const Subgraph& subgraph) {
  std::vector<bool> needed(subgraph.graph->nodes.size());
  mark_needed(subgraph, [&](const Node& node) {
    const bool is_new = !needed[node.id];
    needed[node.id] = true;
    return is_new;
  });
  return needed;
}

std::vector<FunctionRef> functions_of(const Node& node) {
  std::vector<FunctionRef> functions;
  for (const auto& [name, attr] : node.attrs) {
    if (name.starts_with('_')) continue;  // An annotation, which no run calls.
    if (attr.kind() == Attr::Kind::function) functions.push_back(attr.as_function());
    if (attr.kind() == Attr::Kind::functions) {
      functions.insert(functions.end(), attr.as_functions().begin(), attr.as_functions().end());
    }
  }
  return functions;
}

std::vector<Node*> needed_in_order(const Subgraph& subgraph) {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<int> seen(&memory);
  std::vector<int> ids;
  mark_needed(subgraph, [&](const Node& node) {
    const bool is_new = seen.insert(node.id).second;
    if (is_new) ids.push_back(node.id);
    return is_new;
  });
  std::sort(ids.begin(), ids.end());
  std::vector<Node*> nodes;
  nodes.reserve(ids.size());
  for (const int id : ids) nodes.push_back(&subgraph.graph->nodes[id]);
  return nodes;
}

Output append_placeholder(Graph::Impl& graph, Output like) {
  const TensorInfo& info = like.info();
  Node node{.name = like.index == 0 ? like.node->name : like.name(),
            .op = "Placeholder",
            .attrs = {{"dtype", info.type.dtype}},
            .where = like.node->where,
            .def = &get_op("Placeholder"),
            .outputs = {{.type = info.type, .held = info.held}}};
  // Only a declared shape binds the feed. An inferred one may rest on constants that it replaces.
  if (!like.node->is(OpKind::placeholder, OpKind::optional_input))
    node.outputs[0].type.shape = Shape::unknown();
  node.attrs.set("shape", node.outputs[0].type.shape);
  return graph.append(std::move(node)).output();
}

Subgraph extract(const Subgraph& subgraph) { return Extractor(subgraph, false).extract(); }

Subgraph extract_by_moving(const Subgraph& subgraph) { return Extractor(subgraph, true).extract(); }

std::vector<int> branch_depths(const Graph::Impl& flat) {
  std::vector<int> depths(flat.nodes.size());
  for (const Node& node : flat.nodes) {
    int& depth = depths[node.id];
    for (const Output& input : node.inputs) depth = std::max(depth, depths[input.node->id]);
    for (const Node* input : node.control_inputs) depth = std::max(depth, depths[input->id]);
    if (node.def != nullptr && node.def->flow == Flow::branches) ++depth;
    if (node.is(OpKind::merge)) depth = std::max(depth - 1, 0);
  }
  return depths;
}

const OpDef& missing_op() {
  static const auto* const def = new OpDef{.name = "a missing op", .stateful = true};
  return *def;
}

std::vector<std::string> missing_ops(const Subgraph& subgraph) {
  std::set<std::string> missing;
  std::set<const FunctionDef*> seen;
  std::vector<const Subgraph*> pending = {&subgraph};
  while (!pending.empty()) {
    const Subgraph& part = *pending.back();
    pending.pop_back();
    // All of a flat graph is needed.
    const std::vector<bool> needed =
        part.is_flat ? std::vector(part.graph->nodes.size(), true) : needed_nodes(part);
    for (const Node& node : part.graph->nodes) {
      if (!needed[node.id]) continue;
      const bool is_unknown = node.def == nullptr || node.def == &missing_op();
      if (is_unknown && find_op(node.op) == nullptr) missing.insert(node.op);
      for (const FunctionRef& function : functions_of(node)) {
        if (seen.insert(function.get()).second) pending.push_back(&function->body());
      }
    }
  }
  return {missing.begin(), missing.end()};
}

}  // namespace rillet
