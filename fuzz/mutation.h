// Changing protobuf messages so that they still parse, and mostly still make sense.
#pragma once

#include <google/protobuf/message.h>

#include "formats/tensorflow/proto/graph.pb.h"
#include "harness.h"

namespace rillet::fuzz {

/// Mostly small, and otherwise at an edge of some integer type.
int64_t any_integer(Random& random);
double any_real(Random& random);

/// Sets, adds, repeats or removes one value, at any depth.
void mutate_field(google::protobuf::Message& message, Random& random);

/// Changes a constant, an attribute, an op or an edge, or one size or dtype throughout.
void mutate_graph(proto::GraphDef& graph, Random& random);
/// Adds the nodes of `second` to `first`, with a tensor of `first` in place of a constant.
void splice(proto::GraphDef& first, proto::GraphDef second, Random& random);

}  // namespace rillet::fuzz
