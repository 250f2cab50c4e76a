#include "formats/tensorflow/branch_recovery.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/flatten.h"
#include "graph/op_def.h"
#include "graph/rewrite.h"

namespace rillet::formats {
namespace {

bool is_merge(const Node& node) { return node.is(OpKind::merge); }
bool is_switch(const Node& node) { return node.is(OpKind::branch); }

/// The tensors that are alive together. The first place is the outside of all branches.
struct Place {
  int parent = 0;
  Output selector = {};
  int branch = 0;
  int branch_count = 0;
  /// The branch of the outermost conditional that this place lies in.
  int outer_branch = 0;
};

/// Finds the place of each node, or that the graph's switches and merges do not nest.
class Places {
 public:
  explicit Places(const Graph::Impl& graph) : places_(1), of_nodes_(graph.nodes.size()) {
    is_regular_ = std::ranges::all_of(graph.nodes, [&](const Node& node) { return add(node); });
  }

  bool is_regular() const { return is_regular_; }
  const Place& operator[](int place) const { return places_[place]; }
  /// For a switch that of its inputs, and for a merge that of its output.
  int of(const Node& node) const { return of_nodes_[node.id]; }
  int of(Output output) const {
    const auto branches = of_switches_.find(output.node->id);
    return branches == of_switches_.end() ? of(*output.node) : branches->second + output.index;
  }

 private:
  bool add(const Node& node) {
    if (is_merge(node)) return add_merge(node);
    if (node.def->flow != Flow::plain && !is_switch(node)) return false;
    int& place = of_nodes_[node.id];
    const auto enter = [&](int other) {
      if (lies_in(other, place)) place = other;
      return lies_in(place, other);
    };
    const auto enter_input = [&](Output input) {
      const bool is_merge_index = is_merge(*input.node) && input.index == 1;
      return !is_merge_index && enter(of(input));
    };
    if (!std::ranges::all_of(node.inputs, enter_input) ||
        !std::ranges::all_of(node.control_inputs, [&](Node* input) { return enter(of(*input)); })) {
      return false;
    }
    if (is_switch(node)) add_branches(node);
    return true;
  }

  void add_branches(const Node& node) {
    Output selector = node.inputs.at(1);
    while (selector.node->is(OpKind::identity)) selector = selector.node->inputs.at(0);
    const int parent = of(node);
    const int count = static_cast<int>(node.outputs.size());
    const auto [first, is_new] = first_branches_.try_emplace(
        {parent, selector.node->id, selector.index, count}, static_cast<int>(places_.size()));
    for (int i = 0; is_new && i < count; ++i)
      places_.push_back(
          {parent, selector, i, count, parent == 0 ? i : places_[parent].outer_branch});
    of_switches_[node.id] = first->second;
  }

  /// It must have one input from each branch of a conditional.
  bool add_merge(const Node& merge) {
    std::set<int> sources;
    for (const Output& input : merge.inputs) sources.insert(of(input));
    if (sources.empty() || sources.size() != merge.inputs.size()) return false;
    const Place& first = places_[*sources.begin()];
    of_nodes_[merge.id] = first.parent;
    return first.branch == 0 && first.branch_count == std::ssize(sources) &&
           *sources.rbegin() - *sources.begin() == first.branch_count - 1 &&
           std::ranges::all_of(merge.control_inputs,
                               [&](Node* input) { return lies_in(first.parent, of(*input)); });
  }

  bool lies_in(int inner, int outer) const {
    while (inner > outer) inner = places_[inner].parent;
    return inner == outer;
  }

  std::vector<Place> places_;
  std::vector<int> of_nodes_;
  std::map<int, int> of_switches_;  // The place of the first output. The others follow it.
  std::map<std::tuple<int, int, int, int>, int> first_branches_;
  bool is_regular_ = false;
};

/// One outermost conditional: its switches, its merges and all between them, in their order.
using Region = std::vector<Node*>;

std::vector<Region> outermost_regions(Graph::Impl& graph, const Places& places) {
  std::vector<int> leaders(graph.nodes.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](int id) {
    while (leaders[id] != id) id = leaders[id] = leaders[leaders[id]];
    return id;
  };
  const auto join = [&](const Node& a, const Node& b) {
    leaders[leader_of(a.id)] = leader_of(b.id);
  };
  for (const Node& node : graph.nodes) {
    for (const Output& input : node.inputs) {
      if (places.of(input) != 0) join(node, *input.node);
    }
    for (const Node* input : node.control_inputs) {
      if (places.of(*input) != 0) join(node, *input);
    }
  }
  std::map<int, Region> by_leader;
  for (Node& node : graph.nodes) {
    if (places.of(node) != 0 || node.def->flow != Flow::plain)
      by_leader[leader_of(node.id)].push_back(&node);
  }
  std::vector<Region> regions;
  regions.reserve(by_leader.size());
  for (auto& [leader, region] : by_leader) regions.push_back(std::move(region));
  return regions;
}

/// Whether one node can stand for the region without changing the order of effects or making a
/// cycle: nothing outside it that is stateful, or that it needs, comes after its first result.
bool is_separable(const Region& region, const Graph::Impl& graph, const Places& places) {
  const std::set<const Node*> members(region.begin(), region.end());
  std::set<const Node*> after_results;
  bool has_started = false;
  for (int id = region.front()->id; id <= region.back()->id; ++id) {
    const Node& node = graph.nodes[id];
    const bool uses_result = std::ranges::any_of(
        node.inputs, [&](Output input) { return after_results.contains(input.node); });
    const bool is_member = members.contains(&node);
    if (is_member ? uses_result : has_started && node.def->stateful) return false;
    const bool is_result = is_member && is_merge(node) && places.of(node) == 0;
    if (uses_result || is_result) after_results.insert(&node);
    has_started = has_started || is_result || (is_member && node.def->stateful);
  }
  return true;
}

/// Makes the If or the Case for one region.
class ConditionalBuilder {
 public:
  ConditionalBuilder(const Region& region, Graph::Impl& graph, const Places& places)
      : region_(region), graph_(graph), places_(places) {
    for (Node* node : region_) {
      if (places_.of(*node) != 0) {
        note_outside_inputs(*node);
      } else {
        (is_switch(*node) ? switches_ : merges_).push_back(node);
      }
    }
  }

  /// The new node, which is not yet in the graph.
  Node build() const {
    Node& first = *switches_.front();
    std::vector<FunctionRef> branches;
    bool is_stateful = false;
    for (int i = 0; i < std::ssize(first.outputs); ++i) {
      const Subgraph body = recover_branches(branch(i));
      is_stateful = is_stateful || !body.targets.empty();
      branches.push_back(std::make_shared<const FunctionDef>("branch", body));
    }
    const bool is_if = first.op == "Switch";
    Node node{.name = first.name + "/branches",
              .op = fmt::format("{}{}", is_stateful ? "" : "Stateless", is_if ? "If" : "Case"),
              .inputs = {first.inputs[1]},
              .attrs = is_if ? Attrs{{"else_branch", branches[0]}, {"then_branch", branches[1]}}
                             : Attrs{{"branches", branches}},
              .where = first.where};
    node.def = &get_op(node.op);
    for (const Node* gate : switches_) node.inputs.push_back(gate->inputs[0]);
    node.inputs.insert(node.inputs.end(), outside_.begin(), outside_.end());
    std::vector<DType> dtypes;
    std::vector<Shape> shapes;
    for (const Node* merge : merges_) {
      const Type& type = node.outputs.emplace_back(merge->outputs[0]).type;
      dtypes.push_back(type.dtype);
      shapes.push_back(type.shape);
    }
    node.attrs.set("Tout", dtypes).set("output_shapes", shapes);
    return node;
  }

  const std::vector<Node*>& merges() const { return merges_; }

 private:
  /// Constants are copied into the branches, where shape rules can read them.
  void note_outside_inputs(const Node& node) {
    for (const Output& input : node.inputs) {
      const bool is_copied =
          input.node->is(OpKind::constant) && input.info().type.dtype != DType::resource;
      if (places_.of(input) == 0 && !is_copied && seen_.emplace(input.node->id, input.index).second)
        outside_.push_back(input);
    }
  }

  Subgraph branch(int index) const {
    const auto is_within = [&](int place) {
      return place != 0 && places_[place].outer_branch == index;
    };
    Subgraph body{graph_.shared_from_this()};
    for (Node* gate : switches_) body.inputs.push_back(gate->output(index));
    body.inputs.insert(body.inputs.end(), outside_.begin(), outside_.end());
    for (const Node* merge : merges_) {
      body.outputs.push_back(*std::ranges::find_if(
          merge->inputs, [&](Output input) { return is_within(places_.of(input)); }));
    }
    for (Node* node : region_) {
      if (node->def->stateful && is_within(places_.of(*node))) body.targets.push_back(node);
    }
    return extract(body);
  }

  const Region& region_;
  Graph::Impl& graph_;
  const Places& places_;
  std::vector<Node*> switches_;
  std::vector<Node*> merges_;
  std::vector<Output> outside_;
  std::set<std::pair<int, int>> seen_;
};

/// Leaves only the control edges that make a node dead, and makes each stateful node a target.
Subgraph with_implicit_order(const Subgraph& flat) {
  Subgraph result = extract(flat);
  result.targets.clear();
  for (Node& node : result.graph->nodes) {
    std::erase_if(node.control_inputs, [](Node* input) { return input->is(OpKind::trigger); });
    if (node.def->stateful) result.targets.push_back(&node);
  }
  return extract(result);
}

void recover_branches_in_functions(Node& node) {
  for (const char* attr : {"cond", "body"}) {
    const Attr* value = node.attrs.find(attr);
    if (value == nullptr || value->kind() != Attr::Kind::function) continue;
    const FunctionRef function = value->as_function();
    node.attrs.set(attr, std::make_shared<const FunctionDef>(function->name(),
                                                             recover_branches(function->body())));
  }
}

void replace_regions(const std::vector<Region>& regions, const Places& places, Subgraph& flat) {
  Graph::Impl& graph = *flat.graph;
  std::vector<ConditionalBuilder> builders;
  std::vector<Node> conditionals;
  for (const Region& region : regions)
    conditionals.push_back(builders.emplace_back(region, graph, places).build());
  for (size_t i = 0; i < regions.size(); ++i) {
    const bool is_stateful = conditionals[i].def->stateful;
    Node& conditional = graph.append(std::move(conditionals[i]));
    int output = 0;
    for (Node* merge : builders[i].merges()) {
      become(*merge, "Identity", {conditional.output(output++)}, {});
      merge->outputs.resize(1);
    }
    // The last node keeps the conditional's place among the effects.
    Node& last = *regions[i].back();
    if (places.of(last) != 0) {
      become(last, "NoOp", {}, {});
      last.outputs.clear();
      last.control_inputs = {&conditional};
    }
    const std::set<Node*> members(regions[i].begin(), regions[i].end());
    std::erase_if(flat.targets, [&](Node* target) { return members.contains(target); });
    if (is_stateful) flat.targets.push_back(&last);
  }
}

bool recover_outermost(Subgraph& flat) {
  Graph::Impl& graph = *flat.graph;
  const Places places(graph);
  const auto is_outside = [&](Output output) {
    return places.of(output) == 0 && (!is_merge(*output.node) || output.index == 0);
  };
  if (!places.is_regular() || !std::ranges::all_of(flat.outputs, is_outside)) return false;
  for (Node& node : graph.nodes)
    std::erase_if(node.control_inputs, [&](Node* input) { return places.of(*input) == 0; });
  std::vector<Region> regions = outermost_regions(graph, places);
  std::erase_if(regions,
                [&](const Region& region) { return !is_separable(region, graph, places); });
  for (Node& node : graph.nodes) {
    if (places.of(node) == 0) recover_branches_in_functions(node);
  }
  replace_regions(regions, places, flat);
  return true;
}

}  // namespace

Subgraph recover_branches(const Subgraph& flat) {
  Subgraph result = with_implicit_order(flat);
  if (recover_outermost(result)) result = extract(result);
  result.is_flat = true;
  return result;
}

}  // namespace rillet::formats
