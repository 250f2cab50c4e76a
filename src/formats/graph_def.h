// From a GraphDef to a graph.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "rillet/graph.h"

namespace rillet::proto {
class GraphDef;
}

namespace rillet::formats {

/// Gives any function of a graph's library, even one that no node calls.
using FunctionFinder = std::function<FunctionRef(const std::string& name)>;

/// The graph's functions keep `definition` until their bodies are needed. It loses the elements of
/// its constants as they are converted, so that no weights are held twice.
Graph import_graph(const std::shared_ptr<proto::GraphDef>& definition,
                   FunctionFinder* functions = nullptr);

}  // namespace rillet::formats
