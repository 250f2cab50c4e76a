#include "models/keras/weight_store.h"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "graph/handles.h"
#include "graph/resources.h"
#include "rillet/graph.h"
#include "rillet/text.h"

namespace rillet::keras {
namespace {

using formats::join_paths;

/// The same for "PReLU" and "p_re_lu".
std::string folded(std::string name) {
  std::erase(name, '_');
  for (char& letter : name) letter = std::tolower(letter, std::locale::classic());
  return name;
}

/// Whether the two differ only by axes of size 1, or by last axes that `wanted` has joined.
bool holds_same_layout(const Shape& wanted, const Shape& stored) {
  Ints a = wanted.to_vector();
  Ints b = stored.to_vector();
  std::erase(a, 1);
  std::erase(b, 1);
  return wanted.num_elements() == stored.num_elements() && a.size() <= b.size() &&
         (a.empty() || std::equal(a.begin(), a.end() - 1, b.begin()));
}

Array recast(const Array& value, const Type& type) {
  const EagerScope eager;
  return to_array(as_dtype(to_tensor(value), type.dtype)).reshaped(type.shape);
}

}  // namespace

std::string modern_path(std::string path) {
  std::ranges::replace(path, '\\', '/');
  std::string modern;
  for (const auto letters : std::views::split(path, '/')) {
    std::string step(letters.begin(), letters.end());
    if (step.starts_with('_')) step.erase(0, 1);
    modern = join_paths(modern, step == "layer_checkpoint_dependencies" ? "layers" : step);
  }
  return modern;
}

std::vector<std::string> list_attribute(const formats::Hdf5Object& group, const std::string& name) {
  if (group.attributes.contains(name)) return group.attributes.at(name).items;
  std::vector<std::string> all;
  for (int i = 0; group.attributes.contains(name + std::to_string(i)); ++i)
    std::ranges::copy(group.attributes.at(name + std::to_string(i)).items, std::back_inserter(all));
  return all;
}

WeightStore::WeightStore(formats::KerasFile file) : file_(std::move(file)) {
  if (file_.lists_weights()) return;
  for (const auto& [place, object] : file_.weights) {
    if (object.array.defined()) arrays_[modern_path(place)] = place;
    index(place);
  }
}

void WeightStore::index(const std::string& place) {
  const std::string path = modern_path(place);
  std::string kind = formats::base_name(path);
  int64_t number = 0;
  const size_t last = kind.find_last_not_of("0123456789");
  if (last != std::string::npos && kind[last] == '_') {
    std::from_chars(kind.data() + last + 1, kind.data() + kind.size(), number);
    kind.resize(last);
  }
  layers_[{path.substr(0, path.rfind('/')), folded(kind)}][number] = path;
}

std::string WeightStore::path_of(const std::string& list, const std::string& kind,
                                 size_t earlier) const {
  // Versions of Keras leave different gaps in the numbers, so only their order counts.
  const auto found = layers_.find({list, folded(kind)});
  if (found == layers_.end() || earlier >= found->second.size())
    return join_paths(list, fmt::format("{} {}", kind, earlier));
  const auto& numbered = found->second;
  const auto number = static_cast<int64_t>(earlier);
  const bool has_gaps = numbered.rbegin()->first >= std::ssize(numbered);
  return has_gaps ? std::next(numbered.begin(), number)->second : numbered.at(number);
}

const std::string* WeightStore::asset(const Part& part, const std::string& name) const {
  const std::string wanted = join_paths("assets/" + part.path(), name);
  for (const auto& [path, contents] : file_.members) {
    if (modern_path(path) == wanted) return &contents;
  }
  return nullptr;
}

std::vector<std::string> WeightStore::listed_for(const std::string& layer) const {
  const std::string group = join_paths(formats::KerasFile::kListedWeights, layer);
  const auto found = file_.weights.find(group);
  if (found == file_.weights.end()) return {};
  std::vector<std::string> places;
  for (const std::string& name : list_attribute(found->second, "weight_names")) {
    // Some versions of Keras 2 list the states of random generators.
    if (name.find("StateVar") == std::string::npos) places.push_back(group + "/" + name);
  }
  return places;
}

std::vector<std::pair<std::string, std::string>> WeightStore::claim_all(const Part& part) {
  std::vector<std::pair<std::string, std::string>> claimed;
  for (const std::string& place : listed_for(part.outer_name())) {
    const size_t own = place.rfind("/" + part.name() + "/");
    if (own == std::string::npos) continue;
    const std::string role = place.substr(own + part.name().size() + 2);
    claimed.emplace_back(role.substr(0, role.find(':')), place);
  }
  const std::string prefix = part.path().empty() ? "" : part.path() + "/";
  for (auto it = arrays_.lower_bound(prefix); it != arrays_.end() && it->first.starts_with(prefix);
       ++it)
    claimed.emplace_back(it->first.substr(prefix.size()), it->second);
  if (!file_.lists_weights()) {
    std::ranges::stable_sort(claimed, {}, [](const auto& entry) {
      const std::string& role = entry.first;
      return std::tuple(!role.starts_with("vars/"), formats::parent_path(role), role.size());
    });
  }
  return claimed;
}

Variable WeightStore::bind_new(const std::string& name, const std::string& place) {
  const auto stored = file_.weights.find(place);
  formats::require_intact(stored != file_.weights.end() && stored->second.array.defined(),
                          file_.name, "it lacks the array {}", printable(place));
  const EagerScope eager;
  const Variable variable(to_tensor(stored->second.array), {.name = name});
  bindings_.emplace(place, Binding{variable, stored->second.array.type()});
  return variable;
}

void WeightStore::bind(const Part& part, const std::vector<Variable>& variables,
                       const std::vector<std::string>& places) {
  formats::require_intact(variables.size() == places.size(), file_.name,
                          "{} '{}' needs {} arrays of weights, but has {}", printable(part.kind()),
                          printable(part.name()), variables.size(), places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    const auto stored = file_.weights.find(places[i]);
    formats::require_intact(stored != file_.weights.end() && stored->second.array.defined(),
                            file_.name, "it lacks the array {}", printable(places[i]));
    const Array& value = stored->second.array;
    const Type wanted = {variables[i].dtype(), variables[i].shape()};
    require(holds_same_layout(wanted.shape, value.shape()), "'{}' must be {}, but {} has {}",
            printable(variables[i].name()), wanted, file_.name, value.type());
    variable_in(to_array(variables[i].handle()))->assign(recast(value, wanted));
    bindings_.emplace(places[i], Binding{variables[i], value.type()});
  }
}

void WeightStore::bind_by_path(const Part& part, std::set<const Part*>& seen) {
  if (!seen.insert(&part).second || part.is_bound()) return;
  std::map<std::string, std::vector<Variable>> by_holder = {{"", {}}};
  for (const Weight& weight : part.weights()) by_holder[weight.holder].push_back(weight.variable);
  for (const auto& [holder, variables] : by_holder) {
    const std::string group =
        join_paths(holder.empty() ? part.path() : join_paths(part.path(), holder), "vars/");
    std::vector<std::string> places;
    while (arrays_.contains(group + std::to_string(places.size())))
      places.push_back(arrays_.at(group + std::to_string(places.size())));
    bind(part, variables, places);
  }
  for (const auto& child : part.children()) bind_by_path(*child, seen);
}

void WeightStore::bind_by_order(const Part& layer, const std::string& name) {
  auto weights = weights_within(layer);
  std::erase_if(weights, [](const auto& entry) { return entry.first->is_bound(); });
  // Each layer lists its state last. Then the trainable weights of all come first.
  for (auto run = weights.begin(); run != weights.end();) {
    const auto end = std::find_if(run, weights.end(),
                                  [&](const auto& entry) { return entry.first != run->first; });
    std::stable_partition(run, end, [](const auto& entry) { return !entry.second.is_state; });
    run = end;
  }
  if (layer.is_trainable() || !layer.is_keras3()) {
    std::ranges::stable_partition(weights, [](const auto& entry) {
      return !entry.second.is_state && entry.first->is_trainable();
    });
  }
  std::vector<Variable> variables;
  for (const auto& [part, weight] : weights) variables.push_back(weight.variable);
  std::vector<std::string> places = listed_for(name);
  std::erase_if(places, [&](const std::string& place) { return bindings_.contains(place); });
  bind(layer, variables, places);
}

void WeightStore::bind_all(const Part& model) {
  if (file_.lists_weights()) {
    // The weights of a checkpoint go by the order of the layers, whose names may differ.
    std::vector<std::string> names =
        list_attribute(file_.weights.at(formats::KerasFile::kListedWeights), "layer_names");
    std::erase_if(names, [&](const std::string& name) { return listed_for(name).empty(); });
    std::vector<const Part*> layers;
    std::set<const Part*> seen;
    for (const auto& child : model.children()) {
      if (!weights_within(*child).empty() && seen.insert(child.get()).second)
        layers.push_back(child.get());
    }
    require(layers.size() == names.size(), "the model has {} layers with weights, but {} has {}",
            layers.size(), file_.name, names.size());
    const bool is_by_name = std::ranges::none_of(
        layers, [&](const Part* layer) { return listed_for(layer->name()).empty(); });
    for (size_t i = 0; i < layers.size(); ++i)
      bind_by_order(*layers[i], is_by_name ? layers[i]->name() : names[i]);
  } else {
    std::set<const Part*> seen;
    bind_by_path(model, seen);
  }
  for (const auto& [place, binding] : bindings_) file_.weights.at(place).array = {};
}

formats::KerasFile WeightStore::current() const {
  formats::KerasFile file = file_;
  const EagerScope eager;
  for (const auto& [place, binding] : bindings_) {
    const Array value = variable_in(to_array(binding.variable.handle()))->read();
    require(value.size() == binding.stored.shape.num_elements(),
            "the variable '{}' is {}, but Keras expects {}", binding.variable.name(), value.type(),
            binding.stored);
    file.weights.at(place).array = recast(value, binding.stored);
  }
  return file;
}

}  // namespace rillet::keras
