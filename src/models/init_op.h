// What a SavedModel's init op does to the state that its checkpoint restored.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "models/restore.h"
#include "models/supported_run.h"
#include "rillet/model.h"

namespace rillet::formats {

/// How a save deals with an init op that overwrites restored state, as TensorFlow 1's
/// `global_variables_initializer` does.
struct InitConflicts {
  /// Set if the saved model needs another init op: the steps that this should run.
  std::optional<std::vector<std::string>> harmless_steps = {};
  /// The checkpoint keys whose state even that init op overwrites.
  std::set<std::string> overwritten_keys = {};
};

/// `whole` is the run of `init_ops`. Steps are dropped only if the graph `is_editable`.
InitConflicts find_init_conflicts(const Session& session, const std::vector<std::string>& init_ops,
                                  const std::vector<Feed>& assets, const SupportedRun& whole,
                                  const RestorePlan& plan, bool is_editable);

/// A binary SavedModel of one graph, with an init op that runs just these steps.
std::string with_init_steps(const std::string& saved_model, const std::vector<std::string>& steps);

/// Runs the initialisers of a TensorFlow 1 model that has no init op. The model may also expect its
/// user to run them, so one that fails is an error only if a signature could not work without it.
void run_initializers(const Session& session, const std::vector<std::string>& initializers,
                      const std::vector<Feed>& assets, const Signatures& signatures);

}  // namespace rillet::formats
