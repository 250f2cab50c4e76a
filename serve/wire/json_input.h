// From the JSON of a REST request to tensors.
#pragma once

#include <string>

#include "api.pb.h"
#include "rillet/model.h"
#include "wire/json_document.h"

namespace rillet::serve {

/// Whether a request gives a list of "instances", or "inputs" with a whole tensor for each key.
enum class JsonLayout : uint8_t { rows, columns };

struct JsonInputs {
  JsonLayout layout;
  NamedTensors tensors;
};

/// Empty if the request names none.
std::string signature_name_in(const Json& request);

/// The inputs of a predict request, with the signature's dtypes.
JsonInputs inputs_in(const Json& request, const Signature& signature, int64_t max_bytes);

/// The "examples" and the "context" of a classify or regress request.
tensorflow::serving::Input examples_in(const Json& request);

}  // namespace rillet::serve
