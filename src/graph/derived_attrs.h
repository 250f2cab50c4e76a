#pragma once

namespace rillet {

struct Node;

/// States the attributes that follow from the inputs, as a file would. The op must be registered.
void derive_attrs(Node& node);

}  // namespace rillet
