// The object graph of a new SavedModel, without which TensorFlow loads no custom gradient.
#pragma once

#include <vector>

#include "models/derived_model.h"
#include "models/saver_writer.h"

namespace rillet::formats {

/// What ends the keys of a checkpoint that has an object graph.
inline constexpr const char* kVariableValueSuffix = "/.ATTRIBUTES/VARIABLE_VALUE";

/// Turns the body of a signature into one call, as an object graph needs. Its function takes the
/// inputs in the order of their keys and then the resources, and gives the outputs in that order.
void wrap_in_call(FlatSignature& signature);

/// Adds the object graph to `meta`, and its counterpart to `checkpoint`. `model` is made of wrapped
/// signatures, and has been written. `assets` hold the paths of `meta`'s assets, in their order.
void write_objects(const LoadedModel& model, const SavedState& state,
                   const std::vector<GraphWriter::WrittenVariable>& assets, GraphWriter& writer,
                   proto::MetaGraphDef& meta, CheckpointContents& checkpoint);

}  // namespace rillet::formats
