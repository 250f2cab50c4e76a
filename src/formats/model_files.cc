#include "formats/model_files.h"

#include <map>

#include "graph/resources.h"

namespace rillet::formats {
namespace {

/// Filled while a model loads, and only read afterwards.
struct KeptFiles : HostObject {
  std::map<std::string, std::string> contents;
};

KeptFiles& kept_files(ResourceStore& resources) {
  return dynamic_cast<KeptFiles&>(
      *resources.find_or_create(":files", [] { return std::make_shared<KeptFiles>(); }));
}

}  // namespace

void keep_files(ResourceStore& resources, const FileSystem& files,
                const std::vector<std::string>& paths) {
  auto& contents = kept_files(resources).contents;
  contents.clear();
  for (const std::string& path : paths) contents[path] = files.open(path).read_all();
}

FileSystem files_for(ResourceStore& resources, const std::string& path) {
  const auto& contents = kept_files(resources).contents;
  const FileSystem kept(MemoryFiles(contents.begin(), contents.end()));
  return kept.files_starting_with(path).empty() ? FileSystem() : kept;
}

}  // namespace rillet::formats
