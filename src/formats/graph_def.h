// From a GraphDef to a graph.
#pragma once

#include <memory>

#include "rillet/graph.h"

namespace rillet::proto {
class GraphDef;
}

namespace rillet::formats {

/// The graph's functions keep `definition` until their bodies are needed. It loses the elements of
/// its constants as they are converted, so that no weights are held twice.
Graph import_graph(const std::shared_ptr<proto::GraphDef>& definition);

}  // namespace rillet::formats
