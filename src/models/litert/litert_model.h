// From a .tflite file to a model.
#pragma once

#include "formats/litert/litert_file.h"
#include "models/loader.h"

namespace rillet::litert {

/// The model shares the options and the resources of `parent`.
formats::LoadedModel load(const formats::litert::File& file, const LoadOptions& options,
                          const Session& parent);

}  // namespace rillet::litert
