// Putting a SavedModel on disk, so that a failure or a kill leaves the earlier or the new one
// whole.
#pragma once

#include <map>
#include <string>

#include "formats/tensorflow/checkpoint.h"

namespace rillet::formats {

struct SavedModelContents {
  /// The graph and the assets, by their paths within the folder.
  std::map<std::string, std::string> files;
  CheckpointContents checkpoint;
};

/// Throws unless a SavedModel could be written to `folder`. It changes nothing.
void check_saved_model_folder(const std::string& folder);

/// What is in `folder` and is no part of a SavedModel stays.
void write_saved_model_folder(const std::string& folder, const SavedModelContents& contents);

}  // namespace rillet::formats
