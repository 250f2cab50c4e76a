#include "reports/inlined_graph.h"

#include <algorithm>
#include <map>

#include "graph/op_context.h"
#include "graph/op_def.h"

namespace rillet::reports {
namespace {

using Kind = InlinedNode::Kind;

// Functions that call each other can be endless, or grow exponentially.
constexpr int kDeepestNesting = 100;
constexpr size_t kMostNodes = 2'000'000;

// A tensor of the inlined graph.
struct Value {
  int node = -1;
  TensorInfo info = {};

  TensorSpec spec() const { return {info.type.dtype, info.type.shape}; }
};
using Values = std::vector<Value>;

// What became of a node. `node` stands for it in control edges.
struct Copy {
  int node = -1;
  Values outputs = {};
};

struct CallSite {
  std::string prefix;
  int depth = 0;
  bool repeats = false;

  CallSite inside(const std::string& scope) const {
    return {prefix + scope + "/", depth + 1, repeats};
  }
};

std::vector<FunctionRef> functions_in(const Node& node, std::initializer_list<const char*> attrs) {
  std::vector<FunctionRef> functions;
  for (const char* name : attrs) {
    const Attr* attr = node.attrs.find(name);
    if (attr == nullptr) continue;
    if (attr->kind() == Attr::Kind::function) functions.push_back(attr->as_function());
    if (attr->kind() == Attr::Kind::functions) functions = attr->as_functions();
  }
  return functions;
}

// A function's body does not know the shapes of its arguments, so its rules are applied again.
std::vector<TensorInfo> outputs_for(const Node& node, const Values& inputs) {
  if (node.def == nullptr || node.def->flow == Flow::joins) return node.outputs;
  std::vector<const TensorInfo*> infos;
  for (const Value& input : inputs) infos.push_back(&input.info);
  try {
    return Inference(node, infos).infer();
  } catch (const Error&) {
    return node.outputs;
  }
}

bool passes_unchanged(const Subgraph& body, size_t index) {
  if (index >= body.inputs.size() || index >= body.outputs.size()) return false;
  Output result = body.outputs[index];
  while (result.node->is(OpKind::identity) && result.node->inputs.size() == 1 &&
         result.node->inputs[0].node->id < result.node->id) {
    result = result.node->inputs[0];
  }
  return result == body.inputs[index];
}

// What the tensors of one body have become, at one call.
class Copies {
 public:
  Copies(const Subgraph& body, const Values& arguments) : copies_(body.graph->nodes.size()) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Output& input = body.inputs[i];
      Value& argument = arguments_[{input.node->id, input.index}] = arguments[i];
      if (!argument.info.type.shape.has_rank()) argument.info = input.info();
    }
  }

  Copy& of(const Node& node) { return copies_[node.id]; }

  // Its node is -1 if that has not been copied yet.
  Value of(const Output& output) const {
    const auto argument = arguments_.find({output.node->id, output.index});
    if (argument != arguments_.end()) return argument->second;
    const auto& [node, outputs] = copies_[output.node->id];
    return output.index < std::ssize(outputs) ? outputs[output.index] : Value{node, output.info()};
  }

 private:
  std::vector<Copy> copies_;
  std::map<std::pair<int, int>, Value> arguments_;
};

class Inliner {
 public:
  std::vector<InlinedNode> run(const NamedSubgraph& subgraph) && {
    Values arguments;
    for (size_t i = 0; i < subgraph.inputs.size(); ++i) {
      Value& input = arguments.emplace_back(Value{.info = subgraph.body.inputs[i].info()});
      input.node = add({Kind::input, subgraph.inputs[i], nullptr, input.spec()}, {});
    }
    const Values results = copy_body(subgraph.body, arguments, {});
    for (size_t i = 0; i < results.size(); ++i)
      add({Kind::output, subgraph.outputs[i], nullptr, results[i].spec()}, {results[i]});
    return std::move(nodes_);
  }

 private:
  int add(InlinedNode node, const Values& inputs) {
    if (nodes_.size() == kMostNodes)
      fail(ErrorCode::resource_exhausted, "cannot draw more than {} nodes", kMostNodes);
    nodes_.push_back(std::move(node));
    const int id = static_cast<int>(nodes_.size()) - 1;
    for (const Value& input : inputs) link(input, id, Link::Kind::data);
    return id;
  }

  int add_junction(const Values& inputs) { return add({Kind::junction}, inputs); }

  void link(const Value& from, int to, Link::Kind kind) {
    if (from.node >= 0) nodes_[to].inputs.push_back({from.node, from.spec(), kind});
  }

  // Gives the body's results.
  Values copy_body(const Subgraph& body, const Values& arguments, const CallSite& site) {
    require(site.depth <= kDeepestNesting, "functions are nested more than {} deep",
            kDeepestNesting);
    require(arguments.size() == body.inputs.size(),
            "the function in '{}' takes {} arguments, got {}", site.prefix, body.inputs.size(),
            arguments.size());
    Copies copies(body, arguments);
    const std::vector<bool> needed = needed_nodes(body);
    std::vector<std::pair<Output, int>> back_edges;
    for (const Node& node : body.graph->nodes) {
      if (!needed[node.id]) continue;
      Values inputs;
      for (const Output& input : node.inputs) {
        Value& value = inputs.emplace_back(copies.of(input));
        if (value.node < 0) back_edges.emplace_back(input, value.node = add_junction({}));
      }
      copies.of(node) = copy_node(node, inputs, site);
      for (const Node* before : node.control_inputs)
        link({copies.of(*before).node}, copies.of(node).node, Link::Kind::control);
    }
    for (const auto& [next, variable] : back_edges)
      link(copies.of(next), variable, Link::Kind::next_turn);
    Values results;
    for (const Output& output : body.outputs) results.push_back(copies.of(output));
    return results;
  }

  Copy copy_node(const Node& node, const Values& inputs, const CallSite& site) {
    if (node.is(OpKind::identities)) return {add_junction(inputs), inputs};
    const std::vector<FunctionRef> callee = functions_in(node, {"f"});
    if (callee.size() == 1 && node.is(OpKind::call)) {
      const Values results = copy_body(callee[0]->body(), inputs, site.inside(node.name));
      return {add_junction(results), results};
    }
    const std::vector<FunctionRef> loop = functions_in(node, {"cond", "body"});
    if (loop.size() == 2) return copy_loop(node, loop[0]->body(), loop[1]->body(), inputs, site);
    const std::vector<FunctionRef> branches =
        functions_in(node, {"then_branch", "else_branch", "branches"});
    if (!branches.empty() && !inputs.empty()) return copy_branches(node, branches, inputs, site);

    Copy copy{add({Kind::op, site.prefix + node.name, &node, {}, {}, site.repeats}, inputs)};
    for (TensorInfo& info : outputs_for(node, inputs))
      copy.outputs.push_back({copy.node, std::move(info)});
    return copy;
  }

  Copy copy_loop(const Node& node, const Subgraph& condition, const Subgraph& body,
                 Values variables, const CallSite& outside) {
    CallSite site = outside.inside(node.name);
    site.repeats = true;
    for (size_t i = 0; i < variables.size(); ++i) {
      if (passes_unchanged(body, i)) continue;
      variables[i] = {add_junction({variables[i]}),
                      i < node.outputs.size() ? node.outputs[i] : TensorInfo()};
    }
    copy_body(condition, variables, site.inside("condition"));
    Values results = copy_body(body, variables, site);
    for (size_t i = 0; i < std::min(variables.size(), results.size()); ++i) {
      if (passes_unchanged(body, i)) continue;
      link(results[i], variables[i].node, Link::Kind::next_turn);
      results[i].info = variables[i].info;
    }
    return {add_junction(results), results};
  }

  // The node comes after its branches, and picks among their results.
  Copy copy_branches(const Node& node, const std::vector<FunctionRef>& branches,
                     const Values& inputs, const CallSite& outside) {
    const CallSite site = outside.inside(node.name);
    const Values arguments(inputs.begin() + 1, inputs.end());
    Values choices = {inputs[0]};
    for (size_t i = 0; i < branches.size(); ++i) {
      std::string name = fmt::format("branch_{}", i);
      if (node.find_attr("then_branch") != nullptr) name = i == 0 ? "then" : "else";
      const Values results = copy_body(branches[i]->body(), arguments, site.inside(name));
      choices.insert(choices.end(), results.begin(), results.end());
    }
    return {add({Kind::op, site.prefix + node.op, &node, {}, {}, site.repeats}, choices)};
  }

  std::vector<InlinedNode> nodes_;
};

}  // namespace

std::vector<InlinedNode> inline_functions(const NamedSubgraph& subgraph) {
  return Inliner().run(subgraph);
}

}  // namespace rillet::reports
