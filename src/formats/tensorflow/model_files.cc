#include "formats/tensorflow/model_files.h"

#include <algorithm>

#include "formats/tensorflow/model_path.h"
#include "graph/handles.h"
#include "graph/op_def.h"

namespace rillet::formats {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFilesAttr = "_files";

bool reads_files(std::string_view op) {
  const OpDef* def = find_op(op);
  return def != nullptr && def->reads_files;
}

/// Empty if the path cannot be followed.
fs::path resolved(const std::string& path) {
  std::error_code ignored;
  const fs::path result = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  return result.has_filename() ? result : result.parent_path();
}

bool lies_in(const fs::path& path, const fs::path& root) {
  return !root.empty() &&
         std::mismatch(root.begin(), root.end(), path.begin(), path.end()).first == root.end();
}

void check_readable(const std::vector<fs::path>& roots, const std::string& path) {
  const fs::path real = resolved(path);
  // The system would end the name at a zero byte, and so open another file.
  if (path.find('\0') != std::string::npos ||
      std::none_of(roots.begin(), roots.end(),
                   [&](const auto& root) { return lies_in(real, root); })) {
    fail(ErrorCode::permission_denied,
         "the model may not read {}, which is not one of its own files: allow that with "
         "LoadOptions::readable or --allow-read",
         real.empty() ? path : real.string());
  }
}

std::string_view text_of(const Array& bytes) {
  return {static_cast<const char*>(bytes.raw()), bytes.bytes()};
}

}  // namespace

void ModelFiles::allow(const std::vector<std::string>& allowed,
                       const std::optional<std::string>& model_folder) {
  for (const std::string& path : allowed) readable_.push_back(resolved(path));
  if (!model_folder) return;
  // These are not resolved themselves, as a model could make them links to anywhere.
  const fs::path folder = resolved(model_folder->empty() ? "." : *model_folder);
  readable_.push_back(folder / "variables");
  for (const char* name : kCompanions) readable_.push_back(folder / name);
}

void ModelFiles::keep_companions(const FileSystem& files, const std::string& folder) {
  folder_ = folder;
  std::set<fs::path> visited;
  for (const char* name : kCompanions) keep_all_in(files, name, visited);
  index_copies();
}

void ModelFiles::keep_all_in(const FileSystem& files, const std::string& name,
                             std::set<fs::path>& visited) {
  const std::string path = join_paths(folder_, name);
  const bool is_file = files.is_file(path);
  if (!is_file && !files.is_folder(path)) return;
  try {
    if (!files.in_memory() && !(is_file && is_cache_link(path))) check_readable(readable_, path);
    if (is_file) {
      InputFile file = files.open(path);
      Array bytes(DType::uint8, {static_cast<int64_t>(file.size())});
      file.read(0, file.size(), bytes.mutable_raw());
      companions_[name] = std::move(bytes);
      return;
    }
    std::error_code ignored;
    require(files.in_memory() || !fs::is_symlink(path, ignored) ||
                visited.insert(resolved(parent_path(path)) / base_name(path)).second,
            "the links to folders around {} go in a circle", path);
  } catch (const Error& error) {
    if (!left_out_) left_out_ = error;
    return;
  }
  for (const std::string& inner : files.names_in(path)) {
    if (!inner.empty()) keep_all_in(files, join_paths(name, inner), visited);
  }
}

void ModelFiles::keep_checkpoint(const FileSystem& files, const std::vector<std::string>& paths) {
  checkpoint_.clear();
  for (const std::string& path : paths) checkpoint_[path] = files.open(path).read_all();
  index_copies();
}

void ModelFiles::index_copies() {
  MemoryFiles views(checkpoint_.begin(), checkpoint_.end());
  for (const auto& [name, bytes] : companions_) views[join_paths(folder_, name)] = text_of(bytes);
  copies_ = FileSystem(views);
}

FileSystem ModelFiles::find(const std::string& path) const {
  if (copies_.is_file(path) || copies_.is_file(path + ".index") ||
      !copies_.files_starting_with(path + "-00000-of-").empty()) {
    return copies_;
  }
  check_readable(readable_, path);
  return {};
}

std::optional<std::string> ModelFiles::asset(const std::string& path) const {
  if (!copies_.is_file(path)) return std::nullopt;
  return copies_.open(path).read_all();
}

std::map<std::string, std::string> ModelFiles::companions() const {
  if (left_out_) fail(left_out_->code(), "a save would lack a file: {}", left_out_->what());
  std::map<std::string, std::string> files;
  for (const auto& [name, bytes] : companions_) files.emplace(name, text_of(bytes));
  return files;
}

void bind_to_files(Node& node, const Tensor& files) {
  if (reads_files(node.op)) node.attrs.set(kFilesAttr, files);
}

const ModelFiles* bound_files(const Node& node) {
  const Attr* files = node.attrs.find(kFilesAttr);
  return files == nullptr ? nullptr : to_array(files->as_tensor()).object<ModelFiles>().get();
}

FileSystem files_for(const Node& node, const std::string& path) {
  if (!reads_files(node.op)) fail(ErrorCode::internal, "the op is not known to read files");
  const ModelFiles* files = bound_files(node);
  return files == nullptr ? FileSystem() : files->find(path);
}

}  // namespace rillet::formats
