// The files that a model's ops read: its assets as they were loaded, and what its user allows.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/file.h"
#include "graph/node.h"

namespace rillet::formats {

/// What a model may read. Each of its nodes that reads files holds this as an attribute, so that it
/// stays bound when a tape or a trace copies the node out of the model's session.
class ModelFiles : public HostObject {
 public:
  static constexpr const char* kDescription = "a model's files";

  // These three are called while the model loads.

  /// Allows these files and folders, and the assets and variables of a SavedModel.
  void allow(const std::vector<std::string>& allowed,
             const std::optional<std::string>& model_folder);
  /// Reads a SavedModel's assets and its other `kCompanions` into memory. One that cannot or may
  /// not be read is an error only for a run that needs it, and for `companions`.
  void keep_companions(const FileSystem& files, const std::string& folder);
  /// Keeps copies of a checkpoint's files, in place of any that it kept before.
  void keep_checkpoint(const FileSystem& files, const std::vector<std::string>& paths);

  /// Where the file `path`, or the checkpoint with that prefix, is: among the copies, or else on
  /// disk. Throws `permission_denied` if it may not be read there.
  FileSystem find(const std::string& path) const;
  /// The contents, as they were loaded, if `path` is one of the model's own files.
  std::optional<std::string> asset(const std::string& path) const;
  /// All of those, by their paths within the model's folder. Throws if one was left out.
  std::map<std::string, std::string> companions() const;

 private:
  void keep_all_in(const FileSystem& files, const std::string& name,
                   std::set<std::filesystem::path>& visited);
  void index_copies();

  std::vector<std::filesystem::path> readable_;  // Without links or dots.
  std::string folder_;
  std::map<std::string, Array> companions_;  // Arrays, which count against a budget of memory.
  std::optional<Error> left_out_;
  std::map<std::string, std::string> checkpoint_;
  FileSystem copies_ = FileSystem(MemoryFiles());  // Views of the two above.
};

/// Binds a node to `files`, a handle to `ModelFiles`, if its op reads any.
void bind_to_files(Node& node, const Tensor& files);
/// Null unless the node reads files and belongs to a loaded model.
const ModelFiles* bound_files(const Node& node);

/// Where a node finds `path`. One that is not bound may read the whole disk.
FileSystem files_for(const Node& node, const std::string& path);

}  // namespace rillet::formats
