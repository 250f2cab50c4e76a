// From a model's files to a session that is ready to run.
#pragma once

#include <string>
#include <vector>

#include "formats/file.h"
#include "rillet/model.h"

namespace rillet::formats {

struct LoadedModel {
  Session session;
  Signatures signatures;
  std::vector<Variable> variables;
};

LoadedModel load_model(const FileSystem& files, const std::string& path,
                       const LoadOptions& options);

}  // namespace rillet::formats
