#include "formats/saved_model_folder.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <ostream>
#include <set>

#include "core/system.h"
#include "formats/file.h"

namespace rillet::formats {
namespace {

namespace fs = std::filesystem;

bool is_graph_file(const std::string& name) { return name.starts_with("saved_model.pb"); }

bool holds_model(const fs::path& folder) {
  return fs::exists(folder / "saved_model.pb") || fs::exists(folder / "saved_model.pbtxt");
}

bool differs_only_in_weights(const fs::path& folder, const SavedModelContents& contents) {
  return std::all_of(contents.files.begin(), contents.files.end(), [&](const auto& file) {
    const fs::path path = folder / file.first;
    return fs::is_regular_file(path) && InputFile(path).read_all() == file.second;
  });
}

void write_weights(const fs::path& folder, const NamedTensors& checkpoint) {
  if (!checkpoint.empty()) save_checkpoint(folder / "variables/variables", checkpoint);
  fs::remove(folder / "fingerprint.pb");  // It is optional, and identifies the earlier weights.
}

/// The graph comes last, since it is what makes the folder a model.
void write_new(const fs::path& folder, const SavedModelContents& contents) {
  write_weights(folder, contents.checkpoint);
  for (const bool graph : {false, true}) {
    for (const auto& file : contents.files) {
      if (is_graph_file(file.first) != graph) continue;
      const fs::path path = folder / file.first;
      make_folders(path.parent_path());
      replace_file_durably(path, [&](std::ostream& out) { out << file.second; });
    }
  }
}

void replace_model(const fs::path& folder, const SavedModelContents& contents) {
  const fs::path other = partial_path(folder);
  try {
    write_new(other, contents);
    if (!system::exchange_paths(other, folder)) {
      fail(ErrorCode::failed_precondition, "cannot replace the other model in {}: {}",
           folder.string(), std::generic_category().message(errno));
    }
  } catch (...) {
    fs::remove_all(other);
    throw;
  }
  const std::set<fs::path> of_model = {"saved_model.pb", "saved_model.pbtxt", "variables",
                                       "assets",         "fingerprint.pb",    "keras_metadata.pb"};
  for (const fs::path& entry : std::vector<fs::path>(fs::directory_iterator(other), {})) {
    const fs::path kept = folder / entry.filename();
    if (!of_model.contains(entry.filename()) && !fs::exists(kept)) fs::rename(entry, kept);
  }
  fs::remove_all(other);
}

}  // namespace

void write_saved_model_folder(const std::string& folder, const SavedModelContents& contents) {
  require(!folder.empty(), "a SavedModel needs a folder, but the path is empty");
  try {
    if (!holds_model(folder)) {
      write_new(folder, contents);
    } else if (differs_only_in_weights(folder, contents)) {
      write_weights(folder, contents.checkpoint);
    } else {
      replace_model(fs::canonical(folder), contents);
    }
  } catch (const fs::filesystem_error& error) {
    fail(ErrorCode::failed_precondition, "cannot save to {}: {}", folder, error.what());
  }
}

}  // namespace rillet::formats
