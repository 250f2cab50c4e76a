// From a model's files to a session that is ready to run.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/file.h"
#include "models/saved_functions.h"
#include "rillet/model.h"

namespace rillet::formats {

class GraphImporter;
class SavedModelSource;
struct MetaGraph;

struct LoadedModel {
  Session session;
  Signatures signatures;
  std::vector<Variable> variables;
  std::vector<std::string> init_ops;
  /// Null for a model that is saved from its signatures.
  std::shared_ptr<const SavedModelSource> source = {};
  SavedObjects objects = {};
};

LoadedModel load_model(const FileSystem& files, const std::string& path,
                       const LoadOptions& options);
/// The same for a graph that has been read already, and will not be saved. It loses the elements of
/// its constants.
LoadedModel load_model(const FileSystem& files, const MetaGraph& meta, const LoadOptions& options,
                       const GraphImporter& importer);

ModelSummary summarize(const LoadedModel& model);

}  // namespace rillet::formats
