// Putting a SavedModel on disk, so that a failure or a kill leaves an earlier one whole.
#pragma once

#include <map>
#include <string>

#include "rillet/named_tensors.h"

namespace rillet::formats {

struct SavedModelContents {
  /// The graph and the assets, by their paths within the folder.
  std::map<std::string, std::string> files;
  NamedTensors checkpoint;
};

/// What is in `folder` and is no part of a SavedModel stays.
void write_saved_model_folder(const std::string& folder, const SavedModelContents& contents);

}  // namespace rillet::formats
