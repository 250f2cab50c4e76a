// Writing a model or a graph that has no files of its own.
#pragma once

#include <string>

#include "models/derived_model.h"
#include "models/saved_model_folder.h"
#include "rillet/saving.h"

namespace rillet::formats {

/// The signatures, with all the state that they use as it is now. There is a saver, a main op and
/// collections, which both of TensorFlow's loaders restore. Only a model with a custom gradient
/// also has an object graph. Throws for what cannot be written.
SavedModelContents new_saved_model(FlatSignatures signatures);
SavedModelContents new_saved_model(const LoadedModel& model);

void write_graph_def(const std::string& path, const Graph& graph, const SaveGraphOptions& options);

}  // namespace rillet::formats
