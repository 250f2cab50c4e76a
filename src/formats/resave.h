// Saving a loaded SavedModel with new weights.
#pragma once

#include <string>
#include <vector>

#include "formats/restore.h"

namespace rillet::formats {

/// Where a SavedModel came from. Its files are read again for a save, so that a model which is only
/// run keeps no copy of them.
class SavedModelSource {
 public:
  /// `checkpoint` is empty if none was restored.
  SavedModelSource(const std::string& graph_file, uint64_t graph_size,
                   const std::string& checkpoint, std::vector<SavedVariable> variables);

  void save(const std::string& folder, const Session& session) const;

 private:
  NamedTensors present_checkpoint(const Session& session) const;

  std::string graph_file_;
  uint64_t graph_size_;
  std::string checkpoint_;
  std::vector<SavedVariable> variables_;
};

}  // namespace rillet::formats
