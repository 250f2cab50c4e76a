// The saver of a new SavedModel.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/graph_writer.h"

namespace rillet::proto {
class MetaGraphDef;
}

namespace rillet::formats {

/// What a checkpoint is to hold.
struct SavedState {
  std::vector<GraphWriter::WrittenVariable> variables = {};
  std::vector<GraphWriter::WrittenTable> tables = {};
  /// What ends each key.
  std::string key_suffix = {};

  std::string key_of(const GraphWriter::WrittenVariable& variable) const;
  /// For its keys and for its values.
  std::array<std::string, 2> keys_of(const GraphWriter::WrittenTable& table) const;
  /// The present values.
  CheckpointContents checkpoint() const;
};

/// Adds the nodes that save and restore the state, if there is any, and lists the variables in the
/// collections.
void write_saver(const SavedState& state, GraphWriter& writer, proto::MetaGraphDef& meta);

}  // namespace rillet::formats
