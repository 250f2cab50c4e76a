// The files that a model's ops read, which for a model loaded from memory are not on disk.
#pragma once

#include <string>
#include <vector>

#include "formats/file.h"

namespace rillet {
class ResourceStore;
}

namespace rillet::formats {

/// Gives a session its own copies of these files, in place of any that it kept before.
void keep_files(ResourceStore& resources, const FileSystem& files,
                const std::vector<std::string>& paths);

/// Where an op finds the file `path`, or the checkpoint with that prefix: among those that the
/// session keeps, or else on disk.
FileSystem files_for(ResourceStore& resources, const std::string& path);

}  // namespace rillet::formats
