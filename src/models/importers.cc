#include "models/importers.h"

#include <algorithm>

#include "core/exceptions.h"
#include "core/memory_budget.h"
#include "core/names.h"
#include "formats/file_kinds.h"
#include "formats/litert/litert_file.h"
#include "formats/tensorflow/model_path.h"
#include "models/keras/keras_model.h"
#include "models/litert/litert_model.h"
#include "models/meta_graph.h"
#include "runtime/call_sites.h"
#include "runtime/session_impl.h"

namespace rillet::formats {
namespace {

/// Hubs hand out a .keras file, which is an archive, in another one.
constexpr int kDeepestPacking = 2;

/// The paths at which an archive has a model. A SavedModel goes ahead of single files.
std::vector<std::string> models_in(const UnpackedFiles& members, const FileSystem& files) {
  std::vector<std::string> folders;
  std::vector<std::string> singles;
  for (const auto& [path, contents] : members) {
    const std::string name = base_name(path);
    if (name.starts_with("._")) continue;  // macOS keeps a file's attributes so.
    const std::string folder = path.substr(0, path.size() - name.size());
    if (has_saved_model_name(path)) folders.push_back(path);
    if (name == "config.json" && is_keras_folder(files, folder)) folders.push_back(folder);
    for (const char* ending : {".keras", ".h5", ".hdf5", ".tflite", ".pb"}) {
      if (name.ends_with(ending)) singles.push_back(path);
    }
  }
  if (folders.empty()) return singles;
  const auto depth = [](const std::string& path) { return std::ranges::count(path, '/'); };
  const auto least = depth(std::ranges::min(folders, {}, depth));
  std::erase_if(folders, [&](const std::string& path) { return depth(path) > least; });
  return folders;
}

class Importer {
 public:
  Importer(const FileSystem& files, const LoadOptions& options)
      : outer_files_(files), options_(options) {}

  /// `name` stands for the model in errors.
  LoadedModel import(const FileSystem& files, const std::string& path, const std::string& name,
                     int depth) const {
    if (is_keras_folder(files, path)) return from_keras(read_keras_folder(files, path, name));
    const ModelPath found = find_model(files, path);
    InputFile file = open_model(files, found);
    if (is_keras_file(file)) return from_keras(read_keras_file(file));
    if (litert::is_litert_file(file)) {
      require(options_.checkpoint.empty(), "{} holds its weights, and takes no checkpoint", name);
      return rillet::litert::load(litert::read_file(file), options_, new_session());
    }
    if (is_packed(file) && depth < kDeepestPacking) return from_archive(file, depth);
    return load_model(files, read_meta_graph(file, found, options_.tags), options_);
  }

 private:
  Session new_session() const {
    const Session session(Graph(), options_.runtime);
    if (options_.max_memory)
      session.impl().resources->find_or_create(MemoryBudget::kKey, BudgetScope::current);
    return session;
  }

  LoadedModel from_keras(KerasFile file) const {
    if (!options_.checkpoint.empty()) replace_weights(file, outer_files_.open(options_.checkpoint));
    return keras::load(std::move(file), options_, new_session());
  }

  LoadedModel from_archive(InputFile& file, int depth) const {
    const UnpackedFiles members = unpack(file);
    const FileSystem files(MemoryFiles(members.begin(), members.end()));
    const std::vector<std::string> models = models_in(members, files);
    if (models.empty()) refuse_known_kind(file, "a model");
    require(models.size() == 1, "{} holds {} models: {}. Unpack it, and name one", file.name(),
            models.size(), join(models, kNamesInMessage));
    return import(files, models[0], file.name(), depth + 1);
  }

  const FileSystem& outer_files_;
  const LoadOptions& options_;
};

}  // namespace

LoadedModel import_model(const FileSystem& files, const std::string& path,
                         const LoadOptions& options) {
  try {
    const auto budget = budget_for(options);
    const BudgetScope charged(budget);
    const EagerScope outside_any_trace;
    const WithoutCallSites unattributed;
    return Importer(files, options).import(files, path, path, 0);
  } catch (...) {
    throw current_error();
  }
}

}  // namespace rillet::formats
