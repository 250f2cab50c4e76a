// From the path that a user gives to the files of a model.
#pragma once

#include <array>
#include <string>

#include "formats/file.h"

namespace rillet::formats {

/// The files and folders of a SavedModel besides its graph, its weights and its fingerprint.
inline constexpr std::array kCompanions = {"assets", "assets.extra", "keras_metadata.pb",
                                           "tfhub_module.pb"};

/// The subfolder of a SavedModel that holds its successor while the files around it are replaced.
/// If a kill leaves it there, it is the model.
inline constexpr const char* kUnfinishedSave = "unfinished_save";

struct ModelPath {
  std::string graph_file;
  /// Set if the path named a checkpoint that has its MetaGraph beside it.
  std::string checkpoint = {};
};

/// `path` is a graph's file, a SavedModel's folder, a folder of numbered versions of one, or a
/// checkpoint as `checkpoint_prefix` takes it.
ModelPath find_model(const FileSystem& files, const std::string& path);

InputFile open_model(const FileSystem& files, const ModelPath& found);

bool has_saved_model_name(const std::string& file);

}  // namespace rillet::formats
