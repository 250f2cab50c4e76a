#include "models/substitution.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "graph/flatten.h"
#include "graph/handles.h"
#include "graph/op_def.h"
#include "graph/rewrite.h"

namespace rillet::formats {
namespace {

std::shared_ptr<VariableState> variable_of(const Node& node) {
  if (!node.is(OpKind::constant)) return nullptr;
  return variable_in(to_array(node.attr("value").as_tensor()));
}

bool is_effect(const Node& node) {
  return node.def->stateful && node.outputs.empty() && !node.inputs.empty();
}

bool same_attr(const Attr& a, const Attr& b) {
  if (a == b) return true;
  if (a.kind() != b.kind()) return false;
  if (a.kind() == Attr::Kind::tensor)
    return identical(to_array(a.as_tensor()).borrow(), to_array(b.as_tensor()).borrow());
  if (a.kind() != Attr::Kind::function) return false;
  const Subgraph& first = a.as_function()->body();
  const Subgraph& second = b.as_function()->body();
  return first.is_flat && second.is_flat && same_computation(first, second);
}

/// Two traces of one piece of Python differ in annotations, inferred shapes and automatic seeds.
bool has_attrs_of(const Node& node, const Node& other) {
  return std::ranges::all_of(other.attrs, [&](const Attrs::Entry& entry) {
    const auto& [name, value] = entry;
    if (name.starts_with('_') || name == "output_shapes" || name == "seed2") return true;
    const Attr* own = node.find_attr(name);
    return own != nullptr && same_attr(*own, value);
  });
}

bool same_op(const Node& a, const Node& b) {
  if (a.op != b.op || a.inputs.size() != b.inputs.size() || !has_attrs_of(a, b)) return false;
  return std::ranges::all_of(a.attrs, [&](const Attrs::Entry& entry) {
    const bool is_compared = b.attrs.find(entry.first) != nullptr || entry.first.starts_with('_');
    const Attr* usual = b.find_attr(entry.first);
    return is_compared || (usual != nullptr && *usual == entry.second);
  });
}

/// A place where a graph does what a pattern does.
struct Occurrence {
  /// The tensor for each of the pattern's inputs. Its node is null while none has turned up.
  std::vector<Output> arguments;
  /// The graph's tensors for some of the pattern's outputs, by their places.
  std::vector<std::pair<size_t, Output>> results = {};
  std::set<const Node*> nodes = {};
  bool has_variable = false;

  bool agrees_with(const Occurrence& other) const {
    return std::ranges::equal(arguments, other.arguments, [](Output a, Output b) {
      return a.node == nullptr || b.node == nullptr || a == b;
    });
  }

  void absorb(const Occurrence& other) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].node == nullptr) arguments[i] = other.arguments[i];
    }
    results.insert(results.end(), other.results.begin(), other.results.end());
    nodes.insert(other.nodes.begin(), other.nodes.end());
  }
};

/// Follows the data edges back from `wanted` in the pattern and from `found` in step. It goes
/// breadth first, because a wrong place soon meets another variable.
std::optional<Occurrence> match(const Subgraph& pattern, Output wanted, Output found) {
  Occurrence occurrence{std::vector<Output>(pattern.inputs.size())};
  std::set<std::pair<const Node*, const Node*>> seen;
  for (std::deque<std::pair<Output, Output>> pending = {{wanted, found}}; !pending.empty();
       pending.pop_front()) {
    const Output p = behind_identities(pending.front().first);
    const Output g = behind_identities(pending.front().second);
    if (p.node->inputs.empty()) {
      const auto input = std::ranges::find(pattern.inputs, p);
      if (input != pattern.inputs.end()) {
        Output& argument = occurrence.arguments[input - pattern.inputs.begin()];
        if (argument.node != nullptr && argument != g) return std::nullopt;
        argument = g;
        continue;
      }
    }
    if (p.index != g.index) return std::nullopt;
    if (!seen.emplace(p.node, g.node).second) continue;
    if (!same_op(*p.node, *g.node)) return std::nullopt;
    occurrence.nodes.insert(g.node);
    occurrence.has_variable = occurrence.has_variable || variable_of(*p.node) != nullptr;
    for (size_t i = 0; i < p.node->inputs.size(); ++i)
      pending.emplace_back(p.node->inputs[i], g.node->inputs[i]);
  }
  return occurrence;
}

/// Calls `visit` for each node of `flat` that computes what `wanted` does.
template <class Visitor>
void for_each_match(const Subgraph& flat, const Subgraph& pattern, Output wanted,
                    const Visitor& visit) {
  for (Node& node : flat.graph->nodes) {
    if (node.op != wanted.node->op) continue;
    const Output found = node.output(wanted.index);
    if (auto occurrence = match(pattern, wanted, found)) visit(std::move(*occurrence), found);
  }
}

std::vector<Occurrence> find_occurrences(const Subgraph& flat, const Subgraph& pattern) {
  std::vector<Occurrence> all;
  const auto join_earlier = [&](const Occurrence& part) {
    const auto earlier =
        std::ranges::find_if(all, [&](const Occurrence& one) { return one.agrees_with(part); });
    if (earlier != all.end()) earlier->absorb(part);
    return earlier != all.end();
  };
  for (size_t i = 0; i < pattern.outputs.size(); ++i) {
    const Output wanted = behind_identities(pattern.outputs[i]);
    for_each_match(flat, pattern, wanted, [&](Occurrence part, Output found) {
      part.results = {{i, found}};
      if (part.has_variable && !join_earlier(part)) all.push_back(std::move(part));
    });
  }
  for (Node& node : pattern.graph->nodes) {
    if (all.empty() || !is_effect(node)) continue;
    for_each_match(flat, pattern, node.output(),
                   [&](const Occurrence& part, Output /*found*/) { join_earlier(part); });
  }
  return all;
}

/// Whether the occurrence has a tensor for each input that `replacement` reads.
bool can_feed(const Occurrence& occurrence, const Subgraph& replacement) {
  const auto is_missing = [&](Output tensor) {
    const auto input = std::ranges::find(replacement.inputs, tensor);
    return input != replacement.inputs.end() &&
           occurrence.arguments[input - replacement.inputs.begin()].node == nullptr;
  };
  return std::ranges::none_of(replacement.outputs, is_missing) &&
         std::ranges::none_of(replacement.graph->nodes, [&](const Node& node) {
           return std::ranges::any_of(node.inputs, is_missing);
         });
}

Subgraph append_copy(Graph::Impl& graph, const Subgraph& replacement,
                     const Occurrence& occurrence) {
  std::vector<Output> arguments;
  for (const Output& argument : occurrence.arguments) {
    const bool is_unused = argument.node == nullptr;
    Node node{.name = "argument", .op = is_unused ? "NoOp" : "Identity"};
    if (!is_unused) node.inputs = {argument};
    arguments.push_back(graph.add_leniently(std::move(node)).output());
  }
  return copy_into(graph, replacement, std::move(arguments), [](auto&&...) {});
}

bool steers_branches(const Node& node) {
  return node.def->flow != Flow::plain || node.is(OpKind::trigger) ||
         std::ranges::any_of(node.inputs, [](const Output& input) {
           return input.node->def->flow == Flow::branches;
         });
}

/// Empties the nodes whose results are no longer used, and the effects among `replaced`. Control
/// edges would keep them running, but may still order other nodes through them.
void retire(Subgraph& flat, const std::set<const Node*>& replaced) {
  std::vector<Node*> pending;
  for (const auto* ends : {&flat.inputs, &flat.outputs}) {
    for (const Output& end : *ends) pending.push_back(end.node);
  }
  for (Node& node : flat.graph->nodes) {
    if (replaced.contains(&node)) continue;
    if (node.def->stateful) flat.targets.push_back(&node);
    if (node.def->stateful || steers_branches(node)) pending.push_back(&node);
  }
  std::vector<bool> is_live(flat.graph->nodes.size());
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (is_live[node->id]) continue;
    is_live[node->id] = true;
    for (const Output& input : node->inputs) pending.push_back(input.node);
  }
  for (Node& node : flat.graph->nodes) {
    if (is_live[node.id]) continue;
    node.op = "NoOp";
    node.def = &get_op(node.op);
    node.inputs = {};
    node.outputs = {};
    node.attrs = {};
  }
}

/// `arguments` holds the variable, if any, that each input is a handle to.
void add_assigned(const Subgraph& flat,
                  const std::vector<std::shared_ptr<VariableState>>& arguments,
                  std::vector<std::shared_ptr<VariableState>>& assigned) {
  const auto variable_behind = [&](Output handle) -> std::shared_ptr<VariableState> {
    // Identities, switches and loops pass a handle on.
    while (!handle.node->inputs.empty() && handle.info().type.dtype == DType::resource) {
      const bool is_loop = !functions_of(*handle.node).empty();
      handle = handle.node->inputs.at(is_loop ? handle.index : 0);
    }
    const size_t input = std::ranges::find(flat.inputs, handle) - flat.inputs.begin();
    return input < arguments.size() ? arguments[input] : variable_of(*handle.node);
  };
  for (const Node& node : flat.graph->nodes) {
    if (node.inputs.empty()) continue;
    const std::vector<FunctionRef> functions = functions_of(node);
    if (!functions.empty()) {
      std::vector<std::shared_ptr<VariableState>> passed;
      for (const Output& input : node.inputs) passed.push_back(variable_behind(input));
      for (const FunctionRef& function : functions) {
        if (function->body().is_flat) add_assigned(function->body(), passed, assigned);
      }
    } else if (is_effect(node) || node.op.starts_with("Assign")) {
      const auto variable = variable_behind(node.inputs[0]);
      if (variable != nullptr && std::ranges::count(assigned, variable) == 0)
        assigned.push_back(variable);
    }
  }
}

}  // namespace

Output behind_identities(Output output) {
  while (output.node->is(OpKind::identity) && output.node->inputs.size() == 1)
    output = output.node->inputs[0];
  return output;
}

bool same_computation(const Subgraph& a, const Subgraph& b) {
  if (a.inputs.size() != b.inputs.size() || a.outputs.size() != b.outputs.size()) return false;
  const Occurrence in_order{b.inputs};
  for (size_t i = 0; i < a.outputs.size(); ++i) {
    const std::optional<Occurrence> found = match(a, a.outputs[i], b.outputs[i]);
    if (!found || !found->agrees_with(in_order)) return false;
  }
  return true;
}

bool contains_computation(const Subgraph& flat, const Subgraph& pattern) {
  return !find_occurrences(flat, pattern).empty();
}

bool substitute(Subgraph& flat, const Subgraph& pattern, const Subgraph& replacement) {
  Subgraph result = extract(flat);
  std::map<std::pair<const Node*, int>, Output> moved;
  std::set<const Node*> replaced;
  for (const Occurrence& occurrence : find_occurrences(result, pattern)) {
    if (!can_feed(occurrence, replacement)) continue;
    const Subgraph copy = append_copy(*result.graph, replacement, occurrence);
    for (const auto& [place, old] : occurrence.results)
      moved.emplace(std::pair(old.node, old.index), copy.outputs.at(place));
    replaced.insert(occurrence.nodes.begin(), occurrence.nodes.end());
  }
  if (moved.empty()) return false;

  const auto redirect = [&](std::vector<Output>& tensors) {
    for (Output& tensor : tensors) {
      const auto successor = moved.find({tensor.node, tensor.index});
      if (successor != moved.end()) tensor = successor->second;
    }
  };
  for (Node& node : result.graph->nodes) redirect(node.inputs);
  redirect(result.outputs);
  retire(result, replaced);
  flat = extract(result);
  flat.is_flat = true;
  return true;
}

std::set<const HostObject*> variables_used_in(const Subgraph& flat) {
  std::set<const HostObject*> variables;
  for (const Node& node : flat.graph->nodes) {
    if (const auto variable = variable_of(node)) variables.insert(variable.get());
  }
  return variables;
}

std::vector<std::shared_ptr<VariableState>> assigned_in(const Subgraph& flat) {
  std::vector<std::shared_ptr<VariableState>> assigned;
  add_assigned(flat, {}, assigned);
  return assigned;
}

}  // namespace rillet::formats
