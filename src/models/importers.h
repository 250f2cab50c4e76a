// Choosing the importer for a model's file by its contents.
#pragma once

#include <string>

#include "models/loader.h"

namespace rillet::formats {

/// See `rillet::load`.
LoadedModel import_model(const FileSystem& files, const std::string& path,
                         const LoadOptions& options);

}  // namespace rillet::formats
