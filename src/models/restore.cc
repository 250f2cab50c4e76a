#include "models/restore.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <unordered_set>

#include "core/limits.h"
#include "core/memory_budget.h"
#include "graph/flatten.h"
#include "graph/handles.h"
#include "graph/op_def.h"
#include "graph/resources.h"
#include "runtime/session_impl.h"

namespace rillet::formats {
namespace {

/// Savers call one function, which may call another for each kind of object.
constexpr int kDeepestCall = 8;

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), node.op) != ops.end();
}
bool is_reader(const Node& node) {
  return is_one_of(node, {"RestoreV2", "RestoreSlice", "Restore"});
}

/// The graph itself, or a call of a function within it.
struct Frame {
  const Frame* caller = nullptr;
  const Node* call = nullptr;
  int depth = 0;
};

struct Origin {
  Output output;
  const Frame* frame = nullptr;
};

/// Where a node's input comes from, looking through identities and a function's arguments.
Origin origin_of(const Node& consumer, size_t input, const Frame* frame) {
  require(input < consumer.inputs.size(), "{} '{}' lacks an input", consumer.op, consumer.name);
  Output output = consumer.inputs[input];
  while (true) {
    const Node& node = *output.node;
    if (node.is(OpKind::identity) && !node.inputs.empty()) {
      output = node.inputs[0];
    } else if (node.is(OpKind::placeholder) && frame->call != nullptr &&
               std::cmp_less(node.id, frame->call->inputs.size())) {
      output = frame->call->inputs[node.id];  // A function's first nodes are its arguments.
      frame = frame->caller;
    } else {
      return {output, frame};
    }
  }
}

/// The string that a reader's constant input holds for one of its outputs.
std::optional<std::string> constant_string(const Origin& reader, size_t input) {
  const Node& source = *origin_of(*reader.output.node, input, reader.frame).output.node;
  if (!source.is(OpKind::constant)) return std::nullopt;
  const Tensor& value = source.attr("value").as_tensor();
  if (value.dtype() != DType::string) return std::nullopt;
  const std::span strings = value.values<std::string>();
  if (std::cmp_greater_equal(reader.output.index, strings.size())) return std::nullopt;
  return strings[reader.output.index];
}

/// What a node restores, if it assigns a stored tensor as it is to a variable of the graph.
std::optional<SavedVariable> plain_assignment(const Node& node, const Frame& frame) {
  if (!node.is(OpKind::assignment)) return std::nullopt;
  const Origin target = origin_of(node, 0, &frame);
  const Origin value = origin_of(node, 1, &frame);
  if (target.frame->call != nullptr || !is_variable(*target.output.node) ||
      !is_reader(*value.output.node)) {
    return std::nullopt;
  }
  const auto key = constant_string(value, 1);
  const auto slice = value.output.node->op == "Restore" ? "" : constant_string(value, 2);
  if (!key || !slice) return std::nullopt;
  return SavedVariable{target.output.node, *key, *slice};
}

/// The same for stored keys and values that a node puts in a table of the graph.
std::optional<SavedTable> plain_import(const Node& node, const Frame& frame) {
  if (!is_one_of(node, {"LookupTableImport", "LookupTableImportV2"})) return std::nullopt;
  const auto stored_key = [&](size_t input) -> std::optional<std::string> {
    const Origin value = origin_of(node, input, &frame);
    if (value.output.node->op != "RestoreV2" || constant_string(value, 2) != "")
      return std::nullopt;
    return constant_string(value, 1);
  };
  const Origin table = origin_of(node, 0, &frame);
  const auto keys = stored_key(1);
  const auto values = stored_key(2);
  if (table.frame->call != nullptr || table.output.node->def == nullptr || !keys || !values) {
    return std::nullopt;
  }
  return SavedTable{table.output.node, *keys, *values};
}

void note_keys(Node& reader, const Frame& frame, RestorePlan& plan) {
  for (int i = 0; i < std::ssize(reader.outputs); ++i) {
    if (auto key = constant_string({reader.output(i), &frame}, 1)) plan.keys.push_back(*key);
  }
}

/// Whether a node does nothing but hand a value or a resource on.
bool is_passive(const Node& node) {
  return node.is(OpKind::no_op, OpKind::identity, OpKind::constant, OpKind::placeholder,
                 OpKind::optional_input) ||
         node.def->resource || node.op.starts_with("MutableDenseHashTable");
}

void trace(const Subgraph& subgraph, const Frame& frame, RestorePlan& plan) {
  for (Node* node : needed_in_order(subgraph)) {
    if (std::optional<SavedVariable> variable = plain_assignment(*node, frame)) {
      plan.variables.push_back(std::move(*variable));
    } else if (std::optional<SavedTable> table = plain_import(*node, frame)) {
      plan.tables.push_back(std::move(*table));
    } else if (is_reader(*node)) {
      note_keys(*node, frame, plan);
    } else if (node->is(OpKind::call)) {
      require(frame.depth < kDeepestCall, "the restore op's calls are nested too deeply");
      check_stop();
      trace(node->attr("f").as_function()->body(), {&frame, node, frame.depth + 1}, plan);
    } else if (node->def != nullptr && !is_passive(*node)) {
      plan.has_other_effects = true;
    }
  }
}

void assign(const SavedVariable& saved, const Checkpoint::Impl& checkpoint, VariableState& state) {
  Array value = checkpoint.read(saved.key, saved.shape_and_slice);
  const Type& declared = state.declared();
  require(value.dtype() == declared.dtype && declared.shape.is_compatible_with(value.shape()),
          "the variable '{}' is {}, but the checkpoint holds {} under '{}'", saved.node->name,
          declared, value.type(), saved.key);
  state.assign(std::move(value));
}

}  // namespace

bool is_variable(const Node& node) { return node.is(OpKind::variable); }

RestorePlan trace_restore(Graph::Impl& graph, Node& restore_op) {
  RestorePlan plan;
  trace({.graph = graph.shared_from_this(), .targets = {&restore_op}}, {}, plan);
  return plan;
}

RestorePlan trace_all_restores(const Graph::Impl& graph) {
  RestorePlan plan;
  for (const Node& node : graph.nodes) {
    if (node.inputs.size() == 2) {
      if (auto variable = plain_assignment(node, {}))
        plan.variables.push_back(std::move(*variable));
    } else if (node.inputs.size() == 3) {
      if (auto table = plain_import(node, {})) plan.tables.push_back(std::move(*table));
    }
  }
  return plan;
}

Tensor handle_of(const Session& session, const Node& state) {
  if (state.def == nullptr || !state.def->resource) return session.run({state.name})[0];
  return to_tensor(Array::holding(DType::resource, session.impl().resources->named_by(state)));
}

std::string state_name(const Node& variable) {
  const Attr* shared = variable.attrs.find("shared_name");
  return shared == nullptr || shared->as_string().empty() ? variable.name : shared->as_string();
}

void assign_variables(const std::vector<SavedVariable>& variables,
                      const Checkpoint::Impl& checkpoint, const Session& session,
                      ThreadPool& pool) {
  std::vector<std::pair<const SavedVariable*, std::shared_ptr<VariableState>>> empty;
  std::unordered_set<const VariableState*> seen;
  for (const SavedVariable& saved : variables) {
    auto state = to_array(session.variable(saved.node->name).handle()).object<VariableState>();
    if (!state->is_initialized() && seen.insert(state.get()).second)
      empty.emplace_back(&saved, std::move(state));
  }
  std::vector<std::exception_ptr> errors(empty.size());
  const std::shared_ptr<MemoryBudget>& budget = BudgetScope::current();
  pool.run(std::ssize(empty), [&](int64_t i, int /*thread*/) {
    try {
      const BudgetScope charged(budget);
      assign(*empty[i].first, checkpoint, *empty[i].second);
    } catch (...) {
      errors[i] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

void import_table(const SavedTable& table, const Checkpoint::Impl& checkpoint,
                  const Session& session) {
  const EagerScope now;
  operation("LookupTableImportV2",
            {handle_of(session, *table.node), to_tensor(checkpoint.read(table.keys)),
             to_tensor(checkpoint.read(table.values))});
}

void export_table(const SavedTable& table, const Session& session, NamedTensors& tensors) {
  const EagerScope now;
  const Operation contents = operation(
      "LookupTableExportV2", {handle_of(session, *table.node)},
      {{"Tkeys", table.node->attr("key_dtype")}, {"Tvalues", table.node->attr("value_dtype")}});
  tensors[table.keys] = contents.output(0);
  tensors[table.values] = contents.output(1);
}

}  // namespace rillet::formats
