// Rillet computes with quint8 and its kin as plain integers, but TensorFlow tells them apart. The
// importer notes which attributes of a node were quantised, and the writer restores those.
#pragma once

#include "graph/node.h"

namespace rillet::proto {
class NodeDef;
}

namespace rillet::formats {

void note_quantized_attrs(const proto::NodeDef& definition, Node& node);

/// For a node whose op is unknown.
void restore_quantized_attrs(Node& node);
/// Gives the attributes and outputs of a node the types that TensorFlow needs, once its inputs have
/// theirs. Where an input's differs, a Bitcast is added to `graph`.
void restore_quantized_types(Node& node, Graph::Impl& graph);

/// `value` as `dtype`, if the two differ only in being quantised. Otherwise `value` itself.
Output reinterpreted(Output value, DType dtype, Graph::Impl& graph);

/// Whether the outputs that have the type of the node's first input are that input, or its like.
bool passes_input_on(const Node& node);

}  // namespace rillet::formats
