// What both protocols say about a version and its signatures.
#pragma once

#include "models/servable.h"
#include "wire/tensor_proto.h"

namespace rillet::serve {

pb::ModelSpec spec_of(const Servable& servable, std::string_view signature_key = {});
pb::SignatureDefMap signatures_of(const Servable& servable);

}  // namespace rillet::serve
