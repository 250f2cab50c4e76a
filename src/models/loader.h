// From a model's files to a session that is ready to run.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/file.h"
#include "models/saved_functions.h"
#include "rillet/model.h"

namespace rillet {
class MemoryBudget;
}
namespace rillet::keras {
class Source;
}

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
  /// Set for a model from a Keras file.
  std::shared_ptr<keras::Source> keras = {};
  Task task = {};
  /// Set for a model that was edited, and whose training mode is another's with the same edit.
  std::function<std::optional<Model>(const TrainingModeOptions&)> training_mode = {};
  /// For an edited model from a Keras file: why that format cannot hold it any more.
  std::string beyond_keras = {};
};

/// Null if the options set no limit.
std::shared_ptr<MemoryBudget> budget_for(const LoadOptions& options);

/// Loads a graph of TensorFlow's, under the thread's budget. It loses the elements of its
/// constants.
LoadedModel load_model(const FileSystem& files, const MetaGraph& meta, const LoadOptions& options);
/// The same for one that will not be saved, under a budget of its own.
LoadedModel load_model(const FileSystem& files, const MetaGraph& meta, const LoadOptions& options,
                       const GraphImporter& importer);

Model as_model(LoadedModel loaded);
const LoadedModel& loaded_of(const Model& model);

ModelSummary summarize(const LoadedModel& model);

}  // namespace rillet::formats
