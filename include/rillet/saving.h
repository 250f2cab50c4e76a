// Writing what was built in C++ in TensorFlow's formats. See also `Model::save` and
// `save_checkpoint`.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "rillet/function.h"
#include "rillet/graph.h"
#include "rillet/named_tensors.h"

namespace rillet {

/// What one signature of a new SavedModel does.
struct SignatureFunction {
  /// By key. Dimensions may be unknown.
  std::map<std::string, TensorSpec> inputs;
  /// It is traced once, and gives the outputs by key.
  std::function<NamedTensors(const NamedTensors& inputs)> body;
};

/// Writes a SavedModel with these signatures and the variables, tables and assets that they use, as
/// those are now. A failure or a kill leaves an earlier save whole.
RILLET_API void save_model(const std::string& folder,
                           const std::map<std::string, SignatureFunction>& signatures);
/// The same for the one signature "serving_default".
///
///     save_model("export", {.inputs = {{"x", {DType::float32, {kUnknownDim, 4}}}},
///                           .body = [&](const NamedTensors& inputs) {
///                             return NamedTensors{{"y", network(inputs.at("x"))}};
///                           }});
RILLET_API void save_model(const std::string& folder, const SignatureFunction& serving_default);

struct SaveGraphOptions {
  /// Writes protobuf's text format rather than the binary one.
  bool text = false;
  /// If given, the values of the `Variable`s that the graph uses are saved under this prefix.
  std::string checkpoint = {};
};

/// Writes a GraphDef, replacing the file in one step. Each `Variable` becomes a VarHandleOp node,
/// and a table is filled with its present entries by the first run that uses it.
RILLET_API void save_graph(const std::string& path, const Graph& graph,
                           const SaveGraphOptions& options = {});

}  // namespace rillet
