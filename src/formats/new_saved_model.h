// Writing a model or a graph that has no files to copy.
#pragma once

#include <string>

#include "formats/loader.h"
#include "formats/saved_model_folder.h"
#include "rillet/saving.h"

namespace rillet::formats {

/// `model` comes from `model_of`. It is written with a saver and collections, and no object graph,
/// which is the one layout that both of TensorFlow's loaders restore.
SavedModelContents new_saved_model(const LoadedModel& model);
void write_new_saved_model(const std::string& folder, const LoadedModel& model);

void write_graph_def(const std::string& path, const Graph& graph, const SaveGraphOptions& options);

}  // namespace rillet::formats
