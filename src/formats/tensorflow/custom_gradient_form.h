// Custom gradients in new files.
#pragma once

#include <string_view>

#include "graph/node.h"

namespace rillet::formats {

/// In both forms, annotations keep the node as it was, and Rillet loads that.
enum class GradientForm : uint8_t {
  /// An IdentityN that names a gradient which TensorFlow does not know, so that differentiating it
  /// there is an error. TensorFlow's own GraphDefs are like this.
  named,
  /// A form whose gradient `tf.saved_model.load` registers, given an object graph.
  registered,
};

/// A function that the writer is to register as the gradient of the node that has this attribute.
inline constexpr std::string_view kRegisteredGradientAttr = "_registered_gradient";
/// Where a node names its gradient.
inline constexpr std::string_view kGradientNameAttr = "_gradient_op_type";

/// Whether an attribute belongs in a new file. Other annotations speak of what may not be there.
bool is_written(std::string_view attr);

/// Also looks into functions.
bool has_custom_gradient(const Graph::Impl& graph);

/// Does nothing to a node without a custom gradient. May add nodes to `graph`.
void standardize_custom_gradient(Node& node, Graph::Impl& graph, GradientForm form);
/// The inverse, for a node that is being loaded.
void restore_custom_gradient(Node& node);

}  // namespace rillet::formats
