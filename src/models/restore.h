// Giving a loaded graph's variables and tables their values from a checkpoint.
#pragma once

#include <string>
#include <vector>

#include "core/thread_pool.h"
#include "formats/tensorflow/checkpoint.h"
#include "graph/node.h"
#include "rillet/session.h"

namespace rillet::formats {

/// A variable node and the place of its value in a checkpoint.
struct SavedVariable {
  Node* node = nullptr;
  std::string key;
  std::string shape_and_slice = {};
};

/// A table node and the checkpoint keys of its contents.
struct SavedTable {
  Node* node = nullptr;
  std::string keys;
  std::string values;
};

/// What a saver's restore op does.
struct RestorePlan {
  std::vector<SavedVariable> variables;
  std::vector<SavedTable> tables = {};
  /// Whether it does more than fill those, such as compute a variable from a stored tensor. Ops
  /// that Rillet lacks do not count: their state, such as a data set's position, cannot matter to
  /// a run.
  bool has_other_effects = false;
  /// All that it reads.
  std::vector<std::string> keys = {};

  bool needs_checkpoint() const {
    return !variables.empty() || !tables.empty() || has_other_effects;
  }
};

bool is_variable(const Node& node);

/// Follows the restore op, also into the functions that it calls, without running it. This lets
/// each weight be read straight into its variable, with nothing to compile and no second copy.
RestorePlan trace_restore(Graph::Impl& graph, Node& restore_op);
/// The variables and tables that any node of the graph itself fills straight from a checkpoint.
RestorePlan trace_all_restores(const Graph::Impl& graph);
/// For a graph that has no saver: each variable node's key is its name.
RestorePlan restore_by_name(Graph::Impl& graph);
/// The same, but a name that the checkpoint lacks may be that of a slice, or have another key in
/// what is left of a saver. Tables that the checkpoint holds are restored too.
RestorePlan restore_by_name(Graph::Impl& graph, const Checkpoint::Impl& checkpoint);

/// The session's handle to a variable or a table.
Tensor handle_of(const Session& session, const Node& state);
/// The name under which a session keeps the node's state.
std::string state_name(const Node& variable);

/// Throws unless each stored tensor fits its variable. Nodes that share state are read once.
void assign_variables(const std::vector<SavedVariable>& variables,
                      const Checkpoint::Impl& checkpoint, const Session& session, ThreadPool& pool);

void import_table(const SavedTable& table, const Checkpoint::Impl& checkpoint,
                  const Session& session);
/// Adds the table's present contents under its two keys.
void export_table(const SavedTable& table, const Session& session, NamedTensors& tensors);

}  // namespace rillet::formats
