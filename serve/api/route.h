#pragma once

#include <map>
#include <string>

#include "wire/tensor_proto.h"

namespace rillet::serve {

/// The parts of /v1/models/NAME[/versions/NUMBER|/labels/LABEL][/RESOURCE|:VERB].
struct ModelRoute {
  pb::ModelSpec spec;
  /// With its sign and in lower case, as in "/metadata" or ":predict". Empty for the status.
  std::string action;
};

/// There is none if the path has another form.
std::optional<ModelRoute> model_route(std::string_view path);

using Query = std::map<std::string, std::string>;
/// From what follows the "?" of a URL.
Query parse_query(std::string_view text);

}  // namespace rillet::serve
