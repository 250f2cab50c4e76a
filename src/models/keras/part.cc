#include "models/keras/part.h"

#include <algorithm>
#include <cctype>

#include "core/exceptions.h"
#include "core/limits.h"
#include "models/keras/layers.h"
#include "models/keras/regularizers.h"
#include "models/keras/weight_store.h"
#include "rillet/graph.h"
#include "rillet/text.h"
#include "train/variables.h"

namespace rillet::keras {
namespace {

/// Models that call each other twice could otherwise make a few lines stand for years of work.
constexpr int64_t kMostCalls = 100'000;

const LayerTable& built_in_layers() {
  static const LayerTable kAll = [] {
    LayerTable all;
    for (const auto family : {linear_layers, plain_layers, merging_layers, recurrent_layers,
                              attention_layers, preprocessing_layers, networks, op_layers})
      all.merge(family());
    return all;
  }();
  return kAll;
}

std::string without_package(const std::string& name) { return name.substr(name.rfind('>') + 1); }

/// An .h5 file does not say where a class comes from, and people give layers of their own the names
/// that `keras.applications` uses. Only the settings can tell them apart.
bool is_namesake(const std::string& kind, const Config& config) {
  static const std::map<std::string, std::set<std::string>> kSettings = {
      {"LayerScale", {"init_values", "projection_dim"}},
      {"StochasticDepth", {"drop_path_rate"}},
      {"CustomScaleLayer", {"scale"}}};
  const auto expected = kSettings.find(without_package(kind));
  if (expected == kSettings.end()) return false;
  std::set<std::string> given;
  for (const std::string& key : config.keys()) given.insert(key);
  for (const char* common : {"name", "trainable", "dtype"}) given.erase(common);
  return given != expected->second;
}

/// Where the "2D" of a class is.
size_t place_of_rank(const std::string& kind) {
  return std::min({kind.find("1D"), kind.find("2D"), kind.find("3D")});
}

[[noreturn]] void fail_for_code(const std::string& what) {
  fail(ErrorCode::unimplemented,
       "{} is Python code, which Rillet never runs. Give an implementation in "
       "LoadOptions::custom_layers, or export a SavedModel from Python with model.export(FOLDER)",
       what);
}

void collect_weights(const Part& part, std::set<const void*>& seen,
                     std::vector<std::pair<const Part*, Weight>>& all) {
  if (!seen.insert(&part).second) return;
  for (const Weight& weight : part.weights()) {
    if (seen.insert(identity_of(weight.variable)).second) all.emplace_back(&part, weight);
  }
  for (const auto& child : part.children()) collect_weights(*child, seen, all);
}

}  // namespace

Part::Part(Import& import, const Config& entry, const Part* parent, std::string path)
    : import_(import), entry_(entry), parent_(parent), path_(std::move(path)) {
  kind_ = entry["class_name"].text();
  name_ = entry["name"].text((*this)["name"].text(kind_));
  try {
    if (!is_op()) read_policy();
    rule_ = make_rule();
  } catch (...) {
    rethrow();
  }
}

void Part::rethrow() const {
  const Error error = current_error();
  if (parent_ == nullptr) throw Error(error);
  throw Error(error.code(),
              fmt::format("{} '{}': {}", printable(kind_), printable(name_), error.what()));
}

bool Part::is_op() const { return is_keras3() && !config().contains("trainable") && has_op(kind_); }

const std::string& Part::outer_name() const {
  return parent_ == nullptr || parent_->parent_ == nullptr ? name_ : parent_->outer_name();
}

int Part::spatial_rank() const {
  const size_t place = place_of_rank(kind_);
  require(place != std::string::npos, "its class has no number of axes");
  return kind_[place] - '0';
}

void Part::read_policy() {
  Config policy = (*this)["dtype"];
  if (policy.is_dict()) policy = policy["config"];
  if (policy.contains("default_policy")) policy = policy["default_policy"];
  std::string name = policy.is_dict() ? policy["name"].text(policy["source_name"].text("float32"))
                                      : policy.text("float32");
  quantization_ = policy["mode"].text("");
  if (const size_t from = name.find("_from_"); from != std::string::npos) {
    quantization_ = name.substr(0, from);
    name.erase(0, name.find('_', from + 1) + 1);
  }
  const bool is_mixed = name.starts_with("mixed_");
  compute_dtype_ = dtype_from_name(is_mixed ? name.substr(name.find('_') + 1) : name);
  variable_dtype_ = is_mixed ? DType::float32 : compute_dtype_;
}

const CustomLayer* Part::find_custom(const std::vector<std::string>& names) const {
  for (const std::string& name : names) {
    const auto found = import_.custom_layers.find(name);
    if (found != import_.custom_layers.end()) return &found->second;
  }
  return nullptr;
}

Rule Part::make_rule() {
  if (const CustomLayer* custom = find_custom({name_, kind_, without_package(kind_)}))
    return custom_rule(*custom);
  const std::string module = entry_["module"].text("keras");
  const std::string package = module.substr(0, module.find('.'));
  if (package == "keras" || package == "tf_keras" || package == "tensorflow") {
    if (is_op()) {
      disable_autocast();
      return op_rule(*this, kind_);
    }
    std::string family = kind_;
    if (const size_t rank = place_of_rank(family); rank != std::string::npos) family.erase(rank, 2);
    const auto found = built_in_layers().find(family);
    if (found != built_in_layers().end() && !is_namesake(kind_, entry_["config"]))
      return found->second(*this);
  }
  fail_for_code(kind_ == "Lambda" ? "its function" : "its class, unknown to Rillet,");
}

std::vector<Variable> Part::adopt_stored(bool are_state) {
  is_bound_ = true;
  std::vector<Variable> all;
  for (const auto& [role, place] : import_.store.claim_all(*this)) {
    const Variable& variable = all.emplace_back(import_.store.bind_new(variable_name(role), place));
    const bool is_state =
        are_state || !is_floating(variable.dtype()) || role.find("moving_") != std::string::npos;
    variable.set_trainable(!is_state && is_trained());
    adopt({variable, "", is_state});
  }
  return all;
}

Rule Part::custom_rule(const CustomLayer& layer) {
  const CustomLayerCall known = {
      .name = name_, .config = config().json(), .weights = adopt_stored(false)};
  return [layer, known](const Call& call) {
    CustomLayerCall given = known;
    given.training = call.training;
    Value all{.items = call.args};
    for (const auto& [key, value] : call.kwargs) {
      if (key != "mask") all.items.push_back(value);
    }
    for (const Value& input : all.leaves()) {
      given.inputs.push_back(input.tensor);
      given.masks.push_back(input.mask);
    }
    return values_of(layer(given));
  };
}

Activation Part::activation(const std::string& key) {
  Config given = (*this)[key];
  if (given.is_dict() && given["config"].is_dict()) {
    Part& layer = add_child(given, key);
    return [&layer](const Operand& x) { return layer({{{x.tensor()}}}).at(0).tensor; };
  }
  const std::string name = (given.is_dict() ? given["config"] : given).text("linear");
  if (const CustomLayer* custom = find_custom({name, without_package(name)})) {
    return [custom, name](const Operand& x) {
      return (*custom)({.name = name, .inputs = {x.tensor()}, .masks = {Tensor()}}).at(0);
    };
  }
  if (name == "linear") return {};
  Activation found = activation_named(name, is_keras3());
  if (!found) fail_for_code(fmt::format("the activation '{}'", printable(name)));
  return found;
}

Part& Part::add_child_at(const Config& entry, const std::string& path) {
  const Config id = entry["shared_object_id"];
  std::shared_ptr<Part> child = id.is_none() ? nullptr : import_.shared[id.integer()].lock();
  if (child == nullptr) child = std::make_shared<Part>(import_, entry, this, path);
  if (!id.is_none()) import_.shared[id.integer()] = child;
  return *children_.emplace_back(std::move(child));
}

Part& Part::add_child(const Config& entry, const std::string& attribute) {
  return add_child_at(entry, formats::join_paths(path_, attribute));
}

std::vector<Part*> Part::add_children(const std::vector<Config>& entries,
                                      const std::string& attribute) {
  std::vector<Part*> added;
  std::map<std::string, size_t> counts;
  for (const Config& entry : entries) {
    const std::string kind = without_package(entry["class_name"].text());
    const std::string path =
        import_.store.path_of(formats::join_paths(path_, attribute), kind, counts[kind]);
    Part& child = add_child_at(entry, path);
    if (child.path() == path && !child.is_op()) ++counts[kind];
    added.push_back(&child);
  }
  return added;
}

std::string Part::variable_name(std::string_view role) const {
  std::string name(role);
  for (const Part* part = this; part->parent_ != nullptr; part = part->parent_)
    name.insert(0, part->name_ + "/");
  return import_.variable_names.claim(name);
}

Variable Part::add_variable(std::string_view role, DType dtype, const Shape& shape, bool is_state) {
  require(shape.is_fully_known(), "its {} needs a known shape, got {}", role, shape);
  const Variable variable = empty_variable(variable_name(role), dtype, shape);
  variable.set_trainable(!is_state && is_trained());
  const size_t slash = role.find('/');
  adopt({variable, slash == role.npos ? "" : fmt::format("{}_dense", role.substr(0, slash)),
         is_state, std::string(role)});
  return variable;
}

Variable Part::add_weight(std::string_view role, const Shape& shape) {
  return add_variable(role, variable_dtype_, shape, false);
}

Variable Part::add_state(std::string_view role, DType dtype, const Shape& shape) {
  return add_variable(role, dtype, shape, true);
}

void Part::autocast(Value& value) const {
  if (value.tensor.defined() && is_floating(value.tensor.dtype()))
    value.tensor = as_dtype(value.tensor, compute_dtype_);
  for (Value& item : value.items) autocast(item);
}

Values Part::operator()(Call call) {
  try {
    check_stop();
    if (++import_.calls > kMostCalls)
      fail(ErrorCode::resource_exhausted, "a model may make {} calls of layers", kMostCalls);
    // Keras 3 passes the model's mode to every layer, whatever the call says.
    if (!is_keras3()) call.training = call.keyword("training").literal.flag(call.training);
    if (autocasts_ && is_floating(compute_dtype_)) {
      for (Value& value : call.args) autocast(value);
      for (auto& [key, value] : call.kwargs) autocast(value);
    }
    std::optional<NameScope> scope;
    if (parent_ != nullptr) scope.emplace(name_);
    const StoredWeights stored([&](std::string_view role, DType, const Shape& shape, bool trained) {
      return add_variable(role, variable_dtype_, shape, !trained);
    });
    Values results = rule_(call);
    if (import_.penalties) {
      for (const Value& result : Value{.items = results}.leaves()) {
        if (Tensor penalty = activity_penalty(*this, result.tensor); penalty.defined())
          import_.penalties->push_back(std::move(penalty));
      }
    }
    return results;
  } catch (...) {
    rethrow();
  }
}

std::vector<std::pair<const Part*, Weight>> weights_within(const Part& part) {
  std::set<const void*> seen;
  std::vector<std::pair<const Part*, Weight>> all;
  collect_weights(part, seen, all);
  return all;
}

}  // namespace rillet::keras
