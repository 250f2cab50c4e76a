#include "runtime/schedule.h"

#include <algorithm>

#include "graph/flatten.h"
#include "graph/handles.h"
#include "graph/op_def.h"

namespace rillet {
namespace {

struct Facts {
  bool is_source = false;  // An argument or a constant, which is there from the start.
  bool is_static = false;  // It follows from constants and shapes, so the compiler can fold it.
  bool is_fixed = false;   // It follows from constants alone.
  bool may_be_dead = false;
  bool runs_on_host = false;
  bool has_host_lists = true;  // Its lists are objects, which only host kernels can use.
  int phase = 0;               // Even for host kernels, odd for compiled nodes.
  TensorId first_output = -1;
  int position = -1;
};

bool is_plain_constant(const Node& node) {
  return node.is(OpKind::constant) && node.control_inputs.empty() && node.outputs.size() == 1 &&
         node.outputs[0].constant.defined();
}

bool gives_list(const Node& node) {
  return node.outputs.size() == 1 && node.outputs[0].type.dtype == DType::variant;
}

Facts facts_of(const Node& node, const std::vector<Facts>& known, int earliest_phase) {
  const OpDef& def = *node.def;
  Facts facts{.is_static = true,
              .is_fixed = !def.stateful,
              .may_be_dead = def.flow == Flow::branches,
              .phase = earliest_phase};
  const auto follow = [&](const Facts& input) {
    facts.phase = std::max(facts.phase, input.phase);
    facts.may_be_dead = facts.may_be_dead || input.may_be_dead;
  };
  bool takes_host_list = false;
  for (const Output& input : node.inputs) {
    follow(known[input.node->id]);
    takes_host_list = takes_host_list || (input.info().type.dtype == DType::variant &&
                                          known[input.node->id].has_host_lists);
    facts.is_static = facts.is_static && known[input.node->id].is_static;
    facts.is_fixed = facts.is_fixed && known[input.node->id].is_fixed;
  }
  for (const Node* input : node.control_inputs) follow(known[input->id]);
  facts.is_static = def.reads_only_shapes || (facts.is_static && !def.stateful);
  facts.runs_on_host = !def.lower || def.prefers_host || (def.run && takes_host_list);
  const int parity = !facts.runs_on_host || facts.is_static ? 1 : 0;
  // Even at the start of a segment: a loop can compile a folded list, but not a host kernel's.
  if (facts.is_static && def.run && !takes_host_list && gives_list(node))
    facts.runs_on_host = false;
  facts.has_host_lists = parity == 0 || takes_host_list;
  if (facts.phase % 2 != parity) ++facts.phase;
  return facts;
}

}  // namespace

Schedule::Schedule(const Subgraph& flat) {
  std::vector<Facts> facts(flat.graph->nodes.size());
  for (const Output& input : flat.inputs) {
    facts[input.node->id] = {.is_source = true,
                             .first_output = static_cast<TensorId>(tensors.size())};
    tensors.emplace_back();
  }
  int stateful_phase = 0;
  for (const Node& node : flat.graph->nodes) {
    Facts& own = facts[node.id];
    if (own.is_source) continue;
    const auto first_output = static_cast<TensorId>(tensors.size());
    tensors.resize(tensors.size() + node.outputs.size());
    if (is_plain_constant(node)) {
      own = {.is_source = true, .is_static = true, .is_fixed = true, .has_host_lists = false};
      tensors.back().constant = node.outputs[0].constant;
    } else {
      own = facts_of(node, facts, node.def->stateful ? stateful_phase : 0);
      for (ScheduledTensor& output : std::span(tensors).subspan(first_output))
        output.is_fixed = own.is_fixed && !own.may_be_dead;
      if (node.def->stateful) stateful_phase = own.phase;
      nodes.push_back(
          {.node = &node, .first_output = first_output, .runs_on_host = own.runs_on_host});
    }
    own.first_output = first_output;
  }

  const auto phase_of = [&](const ScheduledNode& entry) { return facts[entry.node->id].phase; };
  std::stable_sort(nodes.begin(), nodes.end(),
                   [&](const auto& a, const auto& b) { return phase_of(a) < phase_of(b); });
  for (int position = size() - 1; position >= 0; --position) {
    const bool is_last = position == size() - 1 ||
                         phase_of(nodes[position + 1]) != phase_of(nodes[position]) ||
                         nodes[position + 1].node->choice != nodes[position].node->choice;
    nodes[position].phase_end = is_last ? position + 1 : nodes[position + 1].phase_end;
  }

  const auto use = [&](TensorId id, int position) {
    tensors[id].last_use = position;
    return id;
  };
  for (int position = 0; position < size(); ++position) {
    ScheduledNode& entry = nodes[position];
    facts[entry.node->id].position = position;
    for (int i = 0; i < entry.num_outputs(); ++i)
      tensors[entry.first_output + i].producer = position;
    for (const Output& input : entry.node->inputs) {
      entry.inputs.push_back(use(facts[input.node->id].first_output + input.index, position));
    }
    for (const Node* input : entry.node->control_inputs) {
      if (!facts[input->id].may_be_dead) continue;
      TensorId& token = nodes[facts[input->id].position].token;
      if (token < 0) {
        token = static_cast<TensorId>(tensors.size());
        tensors.push_back({.producer = facts[input->id].position});
      }
      entry.gates.push_back(use(token, position));
    }
  }
  for (const Output& output : flat.outputs) {
    results.push_back(use(facts[output.node->id].first_output + output.index, size()));
  }
  for (int origin = 0; origin < size() + std::ssize(inner_nodes); ++origin) {
    const Node& node = node_at(origin);
    if (!node.is(OpKind::loop)) continue;
    for (const FunctionRef& function : functions_of(node)) {
      if (!first_origins.emplace(function, size() + std::ssize(inner_nodes)).second) continue;
      for (const Node& inner : function->body().graph->nodes) inner_nodes.push_back(&inner);
    }
  }
}

}  // namespace rillet
