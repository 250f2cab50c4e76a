#include "graph/subgraph.h"

#include <set>

#include "graph/flatten.h"
#include "graph/op_def.h"

namespace rillet {
namespace {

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

// Copies nodes depth first, without recursion.
class Extractor {
 public:
  explicit Extractor(const Subgraph& source)
      : source_(source),
        fed_(source),
        copies_(source.graph->nodes.size()),
        visiting_(copies_.size()) {}

  Subgraph extract() {
    for (const Output& input : source_.inputs) {
      result_.inputs.push_back(append_placeholder(*result_.graph, input));
    }
    const std::vector<bool> needed = needed_nodes(source_);
    for (const Node& node : source_.graph->nodes) {
      if (needed[node.id]) copy_after_inputs(node);
    }
    for (const Output& output : source_.outputs) result_.outputs.push_back(copy_of(output));
    for (Node* target : source_.targets) {
      if (copies_[target->id] != nullptr) result_.targets.push_back(copies_[target->id]);
    }
    return std::move(result_);
  }

 private:
  Output copy_of(Output output) const {
    const int position = fed_.position(output);
    return position >= 0 ? result_.inputs[position]
                         : copies_[output.node->id]->output(output.index);
  }

  void copy_after_inputs(const Node& root) {
    std::vector<const Node*> stack = {&root};
    while (!stack.empty()) {
      const Node& node = *stack.back();
      const size_t height = stack.size();
      if (copies_[node.id] == nullptr) {
        fed_.for_each_dependency(node, [&](const Node& input) {
          if (copies_[input.id] == nullptr) stack.push_back(&input);
        });
      }
      if (stack.size() > height) {
        require(!visiting_[node.id], "the graph has a cycle through the node '{}'", node.name);
        visiting_[node.id] = true;
        continue;
      }
      if (copies_[node.id] == nullptr) copy(node);
      stack.pop_back();
    }
  }

  void copy(const Node& original) {
    Node node = original;
    for (Output& input : node.inputs) input = copy_of(input);
    for (Node*& input : node.control_inputs) input = copies_[input->id];
    std::erase(node.control_inputs, nullptr);
    copies_[original.id] = &result_.graph->append(std::move(node));
  }

  const Subgraph& source_;
  FedTensors fed_;
  std::vector<Node*> copies_;
  std::vector<bool> visiting_;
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
  const FedTensors fed(subgraph);
  std::vector<bool> needed(subgraph.graph->nodes.size());
  std::vector<const Node*> stack;
  const auto reach = [&](const Node& node) {
    if (!needed[node.id]) stack.push_back(&node);
    needed[node.id] = true;
  };
  for (const Output& output : subgraph.outputs) {
    if (fed.position(output) < 0) reach(*output.node);
  }
  for (const Node* target : subgraph.targets) {
    if (!fed.replaces(*target)) reach(*target);
  }
  while (!stack.empty()) {
    const Node& node = *stack.back();
    stack.pop_back();
    fed.for_each_dependency(node, reach);
  }
  return needed;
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
  if (!like.node->op.starts_with("Placeholder")) node.outputs[0].type.shape = Shape::unknown();
  node.attrs.set("shape", node.outputs[0].type.shape);
  return graph.append(std::move(node)).output();
}

Subgraph extract(const Subgraph& subgraph) { return Extractor(subgraph).extract(); }

std::vector<std::string> missing_ops(const Subgraph& subgraph) {
  std::set<std::string> missing;
  std::set<const FunctionDef*> seen;
  std::vector<const Subgraph*> pending = {&subgraph};
  while (!pending.empty()) {
    const Subgraph& part = *pending.back();
    pending.pop_back();
    const std::vector<bool> needed = needed_nodes(part);
    for (const Node& node : part.graph->nodes) {
      if (!needed[node.id]) continue;
      if (find_op(node.op) == nullptr) missing.insert(node.op);
      for (const FunctionRef& function : functions_of(node)) {
        if (seen.insert(function.get()).second) pending.push_back(&function->body());
      }
    }
  }
  return {missing.begin(), missing.end()};
}

}  // namespace rillet
