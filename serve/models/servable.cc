#include "models/servable.h"

#include <fstream>

#include "core/status.h"
#include "files.pb.h"

namespace rillet::serve {
namespace {

namespace fs = std::filesystem;

/// The one model file in a version's folder, as in 3/model.tflite, or else `path` itself.
fs::path model_within(const fs::path& path) {
  if (!fs::is_directory(path)) return path;
  for (const char* marker : {"saved_model.pb", "saved_model.pbtxt", "config.json"}) {
    if (fs::exists(path / marker)) return path;
  }
  constexpr std::array kEndings = {".keras", ".h5",   ".hdf5", ".tflite", ".pb",
                                   ".pbtxt", ".meta", ".zip",  ".gz",     ".tgz"};
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const fs::path& file = entry.path();
    const bool is_companion = file.stem() == "fingerprint" || file.stem() == "keras_metadata";
    if (!is_companion && std::ranges::count(kEndings, file.extension().string()) > 0)
      files.push_back(file);
  }
  require(files.size() <= 1, "{} holds {} model files, and must hold one", path.string(),
          files.size());
  return files.empty() ? path : files.front();
}

Model load_with_signature(const fs::path& path, const LoadOptions& options) {
  const Model model = load(model_within(path).string(), options);
  // Freezing gives a bare graph a signature, from its placeholders to its unused results.
  return model.signatures().empty() ? model.variables_to_constants() : model;
}

bool uses_op_like(const ModelSummary& summary, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(summary.ops, [&](const auto& op) {
    return std::ranges::any_of(parts,
                               [&](auto part) { return op.first.find(part) != op.first.npos; });
  });
}

}  // namespace

Servable::Servable(std::string name, int64_t version, const fs::path& path,
                   const LoadOptions& options)
    : name_(std::move(name)), version_(version), model_(load_with_signature(path, options)) {
  const ModelSummary summary = model_.summary();
  has_loops_ = uses_op_like(summary, {"While", "NextIteration"});
  const bool has_other_state =
      uses_op_like(summary, {"TableInsert", "TableRemove", "Queue", "IteratorGetNext"});
  for (const auto& [key, signature] : model_.signatures()) {
    Method& method = methods_[key];
    method.key = key;
    method.signature = &signature;
    method.changes_state = has_other_state || !model_.assigned_variables(key).empty();
  }
  read_method_names(path / "saved_model.pb");
}

void Servable::read_method_names(const fs::path& saved_model) {
  std::ifstream file(saved_model, std::ios::binary);
  tensorflow::serving::SavedModel contents;
  if (!file || !contents.ParseFromIstream(&file)) return;
  for (const auto& graph : contents.meta_graphs()) {
    for (const auto& signature : graph.signature_def()) {
      if (const auto found = methods_.find(signature.key()); found != methods_.end())
        found->second.name = signature.value().method_name();
    }
  }
}

const Method* Servable::default_method() const {
  const auto found = methods_.size() == 1 ? methods_.begin() : methods_.find("serving_default");
  return found == methods_.end() ? nullptr : &found->second;
}

const Method& Servable::method(std::string_view key) const {
  if (const Method* method = key.empty() ? default_method() : nullptr) return *method;
  if (const auto found = methods_.find(key); found != methods_.end()) return found->second;
  fail(ErrorCode::failed_precondition, "Serving signature key \"{}\" not found. There are {}",
       key.empty() ? "serving_default" : key, quoted_keys(methods_));
}

}  // namespace rillet::serve
