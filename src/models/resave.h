// Saving a loaded SavedModel as it is now.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "formats/tensorflow/graph_file.h"
#include "formats/tensorflow/model_files.h"
#include "models/init_op.h"
#include "models/restore.h"
#include "models/saved_model_folder.h"

namespace rillet::formats {

/// All that a save needs of a SavedModel's files besides the state in its session, so that it never
/// goes back to them.
class SavedModelSource {
 public:
  /// The graph's own way to write a checkpoint.
  struct Saver {
    std::string target;
    std::string filename;
  };

  SavedModelSource(Session session, GraphFile graph, std::shared_ptr<const ModelFiles> files,
                   RestorePlan plan, InitConflicts init, Saver saver);

  /// Keeps those of these entries that the session's variables and tables cannot give back. Call it
  /// once the init op has run.
  void keep_entries(const Checkpoint::Impl& checkpoint, const std::vector<std::string>& keys);
  /// Keeps one more entry, if this other checkpoint has it.
  void keep_entry(const Checkpoint::Impl& checkpoint, const std::string& key) {
    if (checkpoint.contains(key)) checkpoint.copy_to(key, as_loaded_);
  }
  /// Makes every save fail for this reason.
  void refuse(const Error& reason) { refusal_ = reason; }

  SavedModelContents contents() const;
  /// Throws if a save would fail once the trainable variables have changed.
  void check_tunable() const;

 private:
  /// The entries as the session's state gives them.
  CheckpointContents present_entries() const;
  void add_variables(NamedTensors& tensors) const;
  void add_other_state(NamedTensors& tensors) const;

  Session session_;
  GraphFile graph_;
  std::shared_ptr<const ModelFiles> files_;
  RestorePlan plan_;
  InitConflicts init_;
  Saver saver_;

  CheckpointContents as_loaded_;
  /// The whole tensors of which variables are slices.
  std::map<std::string, TensorSpec, std::less<>> partitioned_;
  /// What the init op made of the entries that it overwrites.
  NamedTensors after_init_;
  std::optional<Error> refusal_;
};

}  // namespace rillet::formats
