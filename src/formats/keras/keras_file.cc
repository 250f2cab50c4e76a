#include "formats/keras/keras_file.h"

#include <algorithm>

#include "formats/keras/config.h"
#include "formats/zip.h"

namespace rillet::formats {
namespace {

constexpr const char* kConfigMember = "config.json";
constexpr const char* kMetadataMember = "metadata.json";
constexpr const char* kTaskAttribute = "rillet_task";
constexpr const char* kWeightsMember = "model.weights.h5";

std::string root_attribute(const Hdf5Tree& tree, const std::string& name) {
  const auto root = tree.find("");
  if (root == tree.end() || !root->second.attributes.contains(name)) return {};
  const std::vector<std::string>& items = root->second.attributes.at(name).items;
  return items.empty() ? std::string() : items[0];
}

Hdf5Tree read_weights(InputFile& file) {
  Hdf5Tree tree = read_hdf5(file.read_all(), file.name());
  const bool is_bare =
      !root_attribute(tree, "layer_names").empty() || !root_attribute(tree, "layer_names0").empty();
  if (is_bare) {
    Hdf5Tree moved = {{"", {}}};
    for (auto& [path, object] : tree)
      moved[KerasFile::kListedWeights + (path.empty() ? "" : "/" + path)] = std::move(object);
    return moved;
  }
  std::erase_if(tree, [](const auto& entry) { return entry.first.starts_with("optimizer"); });
  return tree;
}

void read_assets(const FileSystem& files, const std::string& folder, const std::string& path,
                 int depth, UnpackedFiles& members) {
  const std::string whole = join_paths(folder, path);
  if (files.is_file(whole)) members[path] = files.open(whole).read_all();
  if (depth == 0 || !files.is_folder(whole)) return;
  for (const std::string& name : files.names_in(whole))
    read_assets(files, folder, join_paths(path, name), depth - 1, members);
}

}  // namespace

bool is_keras_file(InputFile& file) {
  if (starts_with(file, kHdf5Magic)) return true;
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 256));
  const size_t first = start.find_first_not_of("\xef\xbb\xbf \t\r\n");
  return first != std::string::npos && start[first] == '{' &&
         start.find("\"class_name\"") != std::string::npos &&
         start.find("modelTopology") == std::string::npos;
}

KerasFile read_keras_file(InputFile& file) {
  KerasFile model{file.name(), ""};
  if (!starts_with(file, kHdf5Magic)) {
    model.config = file.read_all();
    const Config root = Config::parse(model.config, model.name);
    model.version = root["keras_version"].text(root.contains("module") ? "3" : "");
    return model;
  }
  model.weights = read_weights(file);
  model.config = root_attribute(model.weights, "model_config");
  model.version = root_attribute(model.weights, "keras_version");
  model.task = root_attribute(model.weights, kTaskAttribute);
  require(!model.config.empty(),
          "{} is an HDF5 file without a model's description, such as one of Keras's save_weights. "
          "Load the model, or the JSON of its to_json, and give this as its checkpoint",
          file.name());
  return model;
}

bool is_keras_folder(const FileSystem& files, const std::string& folder) {
  return files.is_file(join_paths(folder, kConfigMember)) &&
         files.is_file(join_paths(folder, kWeightsMember));
}

KerasFile read_keras_folder(const FileSystem& files, const std::string& folder,
                            const std::string& name) {
  constexpr int kDeepestAsset = 32;
  KerasFile model{name, files.open(join_paths(folder, kConfigMember)).read_all()};
  InputFile weights = files.open(join_paths(folder, kWeightsMember));
  model.weights = read_weights(weights);
  model.task = root_attribute(model.weights, kTaskAttribute);
  for (const char* member : {kMetadataMember, "assets"})
    read_assets(files, folder, member, kDeepestAsset, model.members);
  model.version = "3";
  if (model.members.contains(kMetadataMember))
    model.version = Config::parse(model.members[kMetadataMember], name)["keras_version"].text("3");
  return model;
}

void replace_weights(KerasFile& model, InputFile weights) {
  require(starts_with(weights, kHdf5Magic),
          "the weights for {} must be an HDF5 file, but {} is not", model.name, weights.name());
  model.weights = read_weights(weights);
}

std::string_view extension_of(const KerasFile& model) {
  return model.lists_weights() ? ".h5" : ".keras";
}

void write_keras_file(const std::string& path, KerasFile model) {
  model.weights[""].attributes.erase(kTaskAttribute);
  if (!model.task.empty()) model.weights[""].attributes[kTaskAttribute] = {{model.task}};
  if (model.lists_weights()) {
    model.weights[""].attributes["model_config"] = {{model.config}};
    model.weights[""].attributes["keras_version"] = {{model.version}};
    return replace_file(path, {write_hdf5(model.weights)});
  }
  model.members[kConfigMember] = model.config;
  model.members[kWeightsMember] = write_hdf5(model.weights);
  model.members.try_emplace(kMetadataMember,
                            fmt::format(R"({{"keras_version": "{}"}})", model.version));
  std::vector<NewZipMember> members;
  for (const auto& [name, contents] : model.members) members.push_back({name, {contents}});
  write_zip(path, members);
}

}  // namespace rillet::formats
