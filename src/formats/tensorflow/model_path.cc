#include "formats/tensorflow/model_path.h"

#include <charconv>
#include <map>
#include <optional>

#include "core/names.h"
#include "formats/tensorflow/checkpoint.h"

namespace rillet::formats {
namespace {

constexpr std::string_view kSavedVariables = "variables/variables";

std::optional<std::string> saved_model_in(const FileSystem& files, const std::string& folder) {
  for (const std::string& place : {join_paths(folder, kUnfinishedSave), folder}) {
    for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
      if (std::string file = join_paths(place, name); files.is_file(file)) return file;
    }
  }
  return std::nullopt;
}

/// TensorFlow Serving's layout: each version is a SavedModel whose name is a number.
std::optional<std::string> newest_version_in(const FileSystem& files, const std::string& folder) {
  std::map<uint64_t, std::string> versions;
  for (const std::string& name : files.names_in(folder)) {
    uint64_t number = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), number).ptr !=
        name.data() + name.size()) {
      continue;
    }
    if (const auto file = saved_model_in(files, join_paths(folder, name))) versions[number] = *file;
  }
  if (versions.empty()) return std::nullopt;
  return versions.rbegin()->second;
}

ModelPath model_of_checkpoint(const FileSystem& files, const std::string& prefix) {
  if (files.is_file(prefix + ".meta")) return {prefix + ".meta", prefix};
  if (("/" + prefix).ends_with("/" + std::string(kSavedVariables))) {
    const std::string folder = prefix.substr(0, prefix.size() - kSavedVariables.size());
    if (const auto file = saved_model_in(files, folder)) return {*file};
  }
  fail(
      "{0} is a checkpoint, which holds weights but no graph, and there is no {0}.meta. Load the "
      "model's graph, and give this as its checkpoint",
      prefix);
}

}  // namespace

ModelPath find_model(const FileSystem& files, const std::string& path) {
  const bool is_folder = files.is_folder(path);
  if (is_folder) {
    if (const auto file = saved_model_in(files, path)) return {*file};
    if (const auto file = newest_version_in(files, path)) return {*file};
  }
  // A graph may share its name with a checkpoint's prefix.
  const std::string prefix = checkpoint_prefix(files, path);
  if ((prefix != path || !files.is_file(path)) && files.is_file(prefix + ".index")) {
    return model_of_checkpoint(files, prefix);
  }
  if (is_folder) {
    check_checkpoint_list(files, path);
    if (prefix != path) {
      if (files.is_file(prefix + ".meta")) return {prefix + ".meta", prefix};
      fail(ErrorCode::not_found,
           "the latest checkpoint that {} lists is {}, but {}.meta is missing", path, prefix,
           prefix);
    }
    fail(ErrorCode::not_found,
         "the folder {} is no SavedModel: it has no saved_model.pb. It holds: {}", path,
         join(files.names_in(path), kNamesInMessage));
  }
  return {path};
}

InputFile open_model(const FileSystem& files, const ModelPath& found) {
  return files.in_memory() ? files.open(found.graph_file)
                           : InputFile::file_or_pipe(found.graph_file);
}

bool has_saved_model_name(const std::string& file) {
  const std::string name = base_name(file);
  return name == "saved_model.pb" || name == "saved_model.pbtxt";
}

}  // namespace rillet::formats
