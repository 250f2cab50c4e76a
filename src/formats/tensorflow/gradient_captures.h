// A saved custom gradient may use tensors of the forward function, as Keras's swish does.
#pragma once

namespace rillet::proto {
class MetaGraphDef;
}

namespace rillet::formats {

/// Appends those tensors to the inputs of the IdentityN node that marks the gradient, and notes
/// their number in its attribute `_gradient_captures`. A gradient that captures anything else, such
/// as a variable, stays as it is, and differentiating through it is an error.
/// The attribute `_gradient_targets` lists the inputs that the gradient's results belong to.
void bind_gradient_captures(proto::MetaGraphDef& meta);

}  // namespace rillet::formats
