#include "models/saved_model_folder.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "core/system.h"
#include "formats/file.h"
#include "formats/tensorflow/model_path.h"

namespace rillet::formats {
namespace {

namespace fs = std::filesystem;

/// Empty if the folder holds no model. Of two graphs, loaders take the binary one.
fs::path graph_file_in(const fs::path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (fs::exists(folder / name)) return name;
  }
  return {};
}

/// All that lies in a folder, by its path from there, each folder before what is in it. Links are
/// not followed.
std::vector<fs::path> entries_under(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const auto& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    entries.push_back(entry.path().lexically_relative(folder));
  }
  return entries;
}

bool belongs_to_model(const fs::path& entry) {
  const std::string first = *entry.begin();
  return has_saved_model_name(first) || first == "variables" || first == "fingerprint.pb" ||
         std::count(kCompanions.begin(), kCompanions.end(), first) > 0;
}

bool differs_only_in_weights(const fs::path& folder, const SavedModelContents& contents) {
  return contents.files.contains(graph_file_in(folder)) &&
         std::all_of(contents.files.begin(), contents.files.end(), [&](const auto& file) {
           const fs::path path = folder / file.first;
           return fs::is_regular_file(path) && fs::file_size(path) == file.second.size() &&
                  InputFile(path).read_all() == file.second;
         });
}

void write_weights(const fs::path& folder, const CheckpointContents& checkpoint) {
  fs::remove(folder / "fingerprint.pb");  // It is optional, and identifies the earlier weights.
  if (checkpoint.tensors.empty() && checkpoint.opaque.empty()) return;
  write_checkpoint(folder / "variables/variables", checkpoint);
  flush_folder(folder);
}

/// The graph comes last, since it is what makes the folder a model.
void write_new(const fs::path& folder, const SavedModelContents& contents) {
  write_weights(folder, contents.checkpoint);
  for (const bool graph : {false, true}) {
    for (const auto& [name, bytes] : contents.files) {
      if (name.starts_with("saved_model.pb") != graph) continue;
      make_folders((folder / name).parent_path());
      replace_file(folder / name, {bytes});
    }
  }
}

/// Makes a new model as private as the one that it will replace. A part without a counterpart
/// follows the earlier index, graph or folder.
void copy_all_access(const fs::path& earlier, const fs::path& staged) {
  for (const fs::path& entry : entries_under(staged)) {
    fs::path like = earlier / entry;
    if (!fs::exists(like) && entry.parent_path() == "variables")
      like = earlier / "variables/variables.index";
    if (!fs::exists(like))
      like = fs::is_directory(staged / entry) ? earlier : earlier / graph_file_in(earlier);
    system::copy_access(like, staged / entry);
  }
  system::copy_access(earlier, staged);
}

/// Whether nothing would be lost with the folder itself: no other file, link or mount point, nor
/// the place where the program runs.
bool is_only_a_model(const fs::path& folder, const fs::path& staged) {
  std::error_code ignored;
  const fs::path current = fs::current_path(ignored);
  const std::vector<fs::path> entries = entries_under(folder);
  return current != folder && std::all_of(entries.begin(), entries.end(), [&](const auto& entry) {
           const fs::path path = folder / entry;
           return *entry.begin() == staged.filename() ||
                  (belongs_to_model(entry) && path != current && !fs::is_symlink(path) &&
                   !system::is_mount_point(path));
         });
}

/// Puts `staged` in the place of the folder that it lies in, in one step. Returns false where that
/// cannot be done, as for a mount point or on NFS.
bool exchange_folders(const fs::path& folder, const fs::path& staged) {
  const fs::path beside = partial_path(folder);
  std::error_code error;
  fs::rename(staged, beside, error);
  if (error) return false;
  if (!system::exchange_paths(beside, folder)) {
    fs::rename(beside, staged);
    return false;
  }
  flush_folder(folder.parent_path());
  fs::remove_all(beside, error);
  return true;
}

void remove_parts_not_in(const fs::path& successor, const fs::path& folder) {
  for (const fs::path& entry : entries_under(folder)) {
    const fs::path path = folder / entry;
    if (!belongs_to_model(entry) || system::is_mount_point(path)) continue;
    const bool is_renewed = fs::exists(successor / entry) &&
                            fs::is_directory(successor / entry) == fs::is_directory(path);
    if (!is_renewed) fs::remove_all(path);
  }
}

/// Copies the model in the folder's `kUnfinishedSave`, if there is one, over the files around it.
/// The earlier graph is emptied first, so that no loader can pair it with the new weights.
void finish_save(const fs::path& folder) {
  const fs::path successor = folder / kUnfinishedSave;
  const fs::path graph = graph_file_in(successor);
  if (graph.empty()) return;
  if (const fs::path earlier = graph_file_in(folder); !earlier.empty()) {
    replace_file(folder / earlier, {std::string_view()});
  }
  remove_parts_not_in(successor, folder);
  for (const fs::path& entry : entries_under(successor)) {
    if (!fs::is_directory(successor / entry)) {
      if (entry != graph) replace_with_copy(folder / entry, successor / entry);
    } else if (!fs::exists(folder / entry)) {
      make_folders(folder / entry);
      system::copy_access(successor / entry, folder / entry);
    }
  }
  replace_with_copy(folder / graph, successor / graph);

  const fs::path finished = partial_path(successor);
  fs::rename(successor, finished);
  flush_folder(folder);
  std::error_code ignored;
  fs::remove_all(finished, ignored);
}

/// The new model is written inside the folder, which may be the only place with room or permission.
void replace_model(const fs::path& folder, const SavedModelContents& contents) {
  const fs::path staged = partial_path(folder / "model");
  try {
    fs::create_directory(staged);
    std::error_code without_modes;
    fs::permissions(staged, fs::perms::owner_all, without_modes);
    write_new(staged, contents);
    copy_all_access(folder, staged);
    if (is_only_a_model(folder, staged) && exchange_folders(folder, staged)) return;
    fs::rename(staged, folder / kUnfinishedSave);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(staged, ignored);
    throw;
  }
  flush_folder(folder);
  finish_save(folder);
}

}  // namespace

void check_saved_model_folder(const std::string& folder) {
  require(!folder.empty(), "a SavedModel needs a folder, but the path is empty");
  check_writable(folder);
  check_writable(join_paths(folder, "variables"));
}

void write_saved_model_folder(const std::string& folder, const SavedModelContents& contents) {
  check_saved_model_folder(folder);
  make_folders(folder);
  try {
    finish_save(folder);
    if (graph_file_in(folder).empty()) {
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
