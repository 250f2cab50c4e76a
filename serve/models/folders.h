// Which versions of a model are on disk.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>

namespace rillet::serve {

/// The newest comes first.
using VersionPaths = std::map<int64_t, std::filesystem::path, std::greater<>>;

/// The subfolders whose names are numbers. A path that is itself a model is version 1.
VersionPaths versions_under(const std::filesystem::path& base);

/// A hash of the names, sizes and times of the files at `path`, which changes while they are
/// copied.
size_t fingerprint_of(const std::filesystem::path& path);

}  // namespace rillet::serve
