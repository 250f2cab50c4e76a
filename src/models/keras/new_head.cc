#include "models/keras/new_head.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "models/keras/weight_store.h"

namespace rillet::keras {
namespace {

using Json = nlohmann::ordered_json;
using formats::KerasFile;

/// The first [layer, call, result] within a layer's calls or a model's outputs, and their number.
std::pair<Json*, int> find_references(Json& value) {
  if (value.is_array() && value.size() >= 3 && value[0].is_string() && value[1].is_number())
    return {&value, 1};
  std::pair<Json*, int> found = {nullptr, 0};
  if (!value.is_structured()) return found;
  for (Json& item : value) {
    const auto [first, count] = find_references(item);
    found = {found.first != nullptr ? found.first : first, found.second + count};
  }
  return found;
}

class HeadEditor {
 public:
  HeadEditor(KerasFile& file, const Part& model, Json& root)
      : file_(file),
        model_(model),
        config_(root["config"]),
        layers_(config_.is_array() ? config_ : config_["layers"]),
        is_functional_(config_.contains("output_layers")) {
    for (const auto& child : model.children()) {
      parts_.push_back(child.get());
      names_.reserve(child->name());
    }
  }

  bool add(const Head& head) {
    if (is_functional_ && !find_output()) return false;
    if (head.replaces && !remove_old_head()) return false;
    const int axes = head.features.shape.rank() - 2;
    if (axes > 3 || !model_.is_trainable()) return false;
    Shape shape = head.features.shape;
    if (axes > 0) {
      append(fmt::format("GlobalAveragePooling{}D", axes), "head_pooling", Json::object(), shape);
      shape = {shape[0], shape.dim(-1)};
    }
    const auto earlier = std::ranges::count(parts_, "Dense", &Part::kind);
    const std::string name =
        append("Dense", "head", {{"units", head.units}, {"activation", head.activation}}, shape);
    add_weights(name, earlier, Array::zeros(DType::float32, {shape[1], head.units}),
                Array::zeros(DType::float32, {head.units}));
    if (is_functional_) *find_references(config_["output_layers"]).first = last_;
    return true;
  }

 private:
  bool find_output() {
    const auto [output, count] = find_references(config_["output_layers"]);
    if (count != 1 || (*output)[0] != parts_.back()->name()) return false;
    last_ = *output;
    // Among Keras 3's outputs, a nested model's own construction counts as a call.
    if (model_.is_keras3() && parts_.back()->config().contains("input_layers") && last_[1] > 0)
      last_[1] = last_[1].get<int>() - 1;
    return true;
  }

  bool remove_old_head() {
    static const std::set<std::string> kAfterProduct = {"Activation", "Softmax", "Flatten",
                                                        "Reshape"};
    while (parts_.size() > 1) {
      const std::string kind = parts_.back()->kind();
      const bool is_product = kind == "Dense" || kind == "Conv2D";
      if ((!is_product && !kAfterProduct.contains(kind)) || !remove_last()) return false;
      if (is_product) return true;
    }
    return false;
  }

  bool remove_last() {
    const Part& part = *parts_.back();
    if (is_functional_) {
      const auto [input, count] = find_references(layers_.back()["inbound_nodes"]);
      if (count != 1 || last_[0] != part.name()) return false;
      last_ = {(*input)[0], (*input)[1], (*input)[2]};
    }
    const std::string group = file_.lists_weights() ? listed_group(part.name()) : part.path();
    std::erase_if(file_.weights, [&](const auto& entry) {
      return (modern_path(entry.first) + "/").starts_with(group + "/");
    });
    edit_layer_names([&](std::vector<std::string>& names) { std::erase(names, part.name()); });
    layers_.erase(layers_.size() - 1);
    parts_.pop_back();
    return true;
  }

  /// Gives the new layer's name.
  std::string append(const std::string& kind, const std::string& wanted, Json config,
                     const Shape& input) {
    std::string name = names_.claim(wanted);
    config.update({{"name", name}, {"trainable", true}, {"dtype", "float32"}});
    Json entry = {{"class_name", kind}, {"config", std::move(config)}};
    if (!file_.lists_weights())
      entry.update({{"module", "keras.layers"}, {"registered_name", nullptr}});
    if (is_functional_)
      entry.update({{"name", name}, {"inbound_nodes", Json::array({call_on_last(input)})}});
    layers_.push_back(std::move(entry));
    last_ = {name, 0, 0};
    edit_layer_names([&](std::vector<std::string>& names) { names.push_back(name); });
    if (file_.lists_weights())
      file_.weights[listed_group(name)].attributes["weight_names"] = {{}, true};
    return name;
  }

  Json call_on_last(const Shape& input) const {
    if (!model_.is_keras3()) return Json::array({{last_[0], last_[1], last_[2], Json::object()}});
    Json shape = Json::array();
    for (const int64_t size : input) shape.push_back(size == kUnknownDim ? Json() : Json(size));
    const Json tensor = {
        {"class_name", "__keras_tensor__"},
        {"config", {{"shape", shape}, {"dtype", "float32"}, {"keras_history", last_}}}};
    return {{"args", Json::array({tensor})}, {"kwargs", Json::object()}};
  }

  void add_weights(const std::string& name, int64_t earlier, const Array& kernel,
                   const Array& bias) {
    if (file_.lists_weights()) {
      const std::string group = listed_group(name);
      file_.weights[group].attributes["weight_names"] = {{name + "/kernel:0", name + "/bias:0"},
                                                         true};
      file_.weights[group + "/" + name];
      file_.weights[group + "/" + name + "/kernel:0"].array = kernel;
      file_.weights[group + "/" + name + "/bias:0"].array = bias;
      return;
    }
    const std::string group =
        earlier == 0 ? "layers/dense" : fmt::format("layers/dense_{}", earlier);
    for (const std::string& holder : {std::string("layers"), group, group + "/vars"})
      file_.weights[holder];
    require(!file_.weights.contains(group + "/vars/0"),
            "{} numbers its layers as no recent Keras does. Load and save it with Keras again",
            file_.name);
    file_.weights[group + "/vars/0"].array = kernel;
    file_.weights[group + "/vars/1"].array = bias;
  }

  static std::string listed_group(const std::string& layer) {
    return formats::join_paths(KerasFile::kListedWeights, layer);
  }

  void edit_layer_names(const std::function<void(std::vector<std::string>&)>& edit) {
    if (!file_.lists_weights()) return;
    formats::Hdf5Object& group = file_.weights.at(KerasFile::kListedWeights);
    std::vector<std::string> names = list_attribute(group, "layer_names");
    edit(names);
    std::erase_if(group.attributes,
                  [](const auto& entry) { return entry.first.starts_with("layer_names"); });
    group.attributes["layer_names"] = {names, true};
  }

  KerasFile& file_;
  const Part& model_;
  Json& config_;
  Json& layers_;
  bool is_functional_;
  /// One for each of `layers_` that was there before.
  std::vector<const Part*> parts_;
  UniqueNames names_;
  /// In a functional model, the reference to the tensor that it now ends in.
  Json last_;
};

}  // namespace

bool add_head(KerasFile& file, const Part& model, const Head& head) {
  Json root = Json::parse(file.config, nullptr, /*allow_exceptions=*/false);
  if (root.is_discarded() || !HeadEditor(file, model, root).add(head)) return false;
  // The loss and the metrics were those of the old head.
  root.erase("compile_config");
  file.weights[""].attributes.erase("training_config");
  std::erase_if(file.weights, [](const auto& entry) { return entry.first.starts_with("metrics"); });
  file.config = root.dump(-1, ' ', true);
  file.task.clear();
  return true;
}

}  // namespace rillet::keras
