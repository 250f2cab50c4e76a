#include "models/keras/networks.h"

#include <algorithm>
#include <deque>

#include "models/keras/layers.h"
#include "models/result_names.h"
#include "rillet/array.h"
#include "rillet/text.h"

namespace rillet::keras {
namespace {

constexpr std::string_view kConstantArgument = "_CONSTANT_VALUE";

/// [layer, which of its calls, which of that one's results], and in Keras 2 perhaps the keywords.
bool is_reference(const Config& value) {
  if (!value.is_list() || value.items().size() < 3) return false;
  return value.at(0).is_text() && value.at(1).is_integer();
}

void collect_references(const Config& value, std::vector<Config>& found) {
  if (is_reference(value)) {
    if (value.at(0).text() != kConstantArgument) found.push_back(value);
    if (value.items().size() > 3) collect_references(value.at(3), found);
  } else if (value.is_list() || value.is_dict()) {
    for (const Config& item : value.items()) collect_references(item, found);
  }
}

std::vector<Config> references_in(const Config& value) {
  std::vector<Config> found;
  collect_references(value, found);
  return found;
}

std::vector<Config> layer_entries(const Part& model) {
  // Early versions of Keras 2 describe a Sequential model by the list alone.
  return (model.config().is_list() ? model.config() : model["layers"]).items();
}

bool is_functional(const Part& model) { return model.config().contains("input_layers"); }

Config declared_shape(const Part& layer) {
  return layer["batch_shape"].is_none() ? layer["batch_input_shape"] : layer["batch_shape"];
}

Type declared_type(const Part& input) {
  if (input["sparse"].flag() || input["ragged"].flag()) {
    fail(ErrorCode::unimplemented,
         "the input '{}' is sparse or ragged. Export a SavedModel instead",
         printable(input.name()));
  }
  const Config shape = declared_shape(input);
  return {input.compute_dtype(), shape.is_none() ? Shape::unknown() : Shape(shape.integers())};
}

Values call_and_name(Part& layer, const Call& call) {
  Values results = layer(call);
  require(!results.empty(), "the layer '{}' gives no result", printable(layer.name()));
  for (Value& result : results)
    result.tensor = formats::name_result(result.tensor, layer.name(), !layer.children().empty());
  return results;
}

/// As Keras does, it adds or drops a last axis of size 1.
Value conformed(Value value, const Part& input) {
  const Type type = declared_type(input);
  Tensor& x = value.tensor;
  if (input.is_keras3() || is_floating(x.dtype())) x = as_dtype(x, type.dtype);
  if (!type.shape.has_rank()) return value;
  if (x.rank() == type.shape.rank() + 1 && x.shape().dim(-1) == 1) x = squeeze(x, {-1});
  if (x.rank() + 1 == type.shape.rank() && type.shape.dim(-1) == 1) x = expand_dims(x, -1);
  return value;
}

Rule sequential(Part& model) {
  model.disable_autocast();
  const std::vector<Part*> layers = model.add_children(layer_entries(model), "layers");
  return [layers](const Call& call) {
    Values values = call.inputs();
    values[0] = call.input();
    for (Part* layer : layers) {
      if (layer->kind() == "InputLayer") {
        if (layer->is_keras3()) values[0] = conformed(values[0], *layer);
        continue;
      }
      const Value argument = values.size() == 1 ? values[0] : Value{.items = values};
      values = call_and_name(*layer, {.args = {argument}, .training = call.training});
    }
    return values;
  };
}

class Functional {
 public:
  explicit Functional(Part& model) : model_(model) {
    model.disable_autocast();
    const std::vector<Config> entries = layer_entries(model);
    const std::vector<Part*> parts = model.add_children(entries, "layers");
    for (size_t i = 0; i < parts.size(); ++i) {
      std::vector<Config> calls = entries[i]["inbound_nodes"].items();
      if (parts[i]->kind() == "InputLayer") calls = {Config()};
      layers_[entries[i]["name"].text(parts[i]->name())] = {nodes_.size(), calls.size()};
      for (const Config& call : calls) nodes_.push_back({parts[i], call});
    }
    find_skipped_calls();
    order_nodes();
  }

  Values operator()(const Call& call) const {
    std::vector<Values> results(nodes_.size());
    const std::vector<Config> inputs = references_in(model_["input_layers"]);
    const Values given = in_order_of(inputs, call);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const size_t node = node_of(inputs[i]);
      results[node] = {conformed(given[i], *nodes_[node].layer)};
    }
    for (const size_t node : order_) {
      if (nodes_[node].call.is_none()) continue;
      Call inner = arguments_of(nodes_[node].call, results);
      inner.training = call.training;
      results[node] = call_and_name(*nodes_[node].layer, inner);
    }
    Values outputs;
    for (const Config& output : references_in(model_["output_layers"]))
      outputs.push_back(result_of(output, results, true));
    return outputs;
  }

 private:
  struct Node {
    Part* layer;
    Config call;
  };
  struct Calls {
    size_t first;
    size_t count;
    /// A nested model's own construction may count as its call 0.
    int64_t skipped = 0;
  };

  template <class Self>
  static auto& calls_of(Self& self, const Config& reference) {
    const auto found = self.layers_.find(reference.at(0).text());
    require(found != self.layers_.end(), "it refers to a layer '{}' that it lacks",
            printable(reference.at(0).text()));
    return found->second;
  }

  void find_skipped_calls() {
    std::vector<Config> all;
    for (const Node& node : nodes_) collect_references(node.call, all);
    if (!model_.is_keras3()) collect_references(model_["output_layers"], all);
    for (const Config& reference : all) {
      Calls& calls = calls_of(*this, reference);
      if (std::cmp_equal(reference.at(1).integer(), calls.count)) calls.skipped = 1;
    }
  }

  size_t node_of(const Config& reference, bool is_output = false) const {
    const Calls& calls = calls_of(*this, reference);
    int64_t index = reference.at(1).integer();
    const bool is_shifted = is_output && model_.is_keras3() && calls.count > 0 && index > 0 &&
                            is_functional(*nodes_[calls.first].layer);
    if (index > 0) index -= is_shifted ? 1 : calls.skipped;
    require(index >= 0 && std::cmp_less(index, calls.count), "the layer '{}' has no call {}",
            printable(reference.at(0).text()), index);
    return calls.first + index;
  }

  void order_nodes() {
    std::vector<size_t> awaited(nodes_.size());
    std::vector<std::vector<size_t>> users(nodes_.size());
    for (size_t node = 0; node < nodes_.size(); ++node) {
      for (const Config& reference : references_in(nodes_[node].call)) {
        users[node_of(reference)].push_back(node);
        ++awaited[node];
      }
    }
    std::set<size_t> ready;
    for (size_t node = 0; node < nodes_.size(); ++node) {
      if (awaited[node] == 0) ready.insert(node);
    }
    while (!ready.empty()) {
      order_.push_back(ready.extract(ready.begin()).value());
      for (const size_t user : users[order_.back()]) {
        if (--awaited[user] == 0) ready.insert(user);
      }
    }
    require(order_.size() == nodes_.size(), "its layers call each other in a circle");
  }

  /// A dict may be given for a list, with the inputs' names as its keys.
  Values in_order_of(const std::vector<Config>& inputs, const Call& call) const {
    Values given = call.inputs();
    require(given.size() == inputs.size(), "it has {} inputs, got {}", inputs.size(), given.size());
    if (given.size() == 1) return {call.input()};
    const std::vector<std::string> keys = call.argument(0, "inputs").literal.keys();
    if (keys.size() != given.size() || model_["input_layers"].is_dict()) return given;
    Values sorted;
    for (const Config& input : inputs) {
      const auto key = std::ranges::find(keys, input.at(0).text());
      if (key == keys.end()) return given;
      sorted.push_back(given[key - keys.begin()]);
    }
    return sorted;
  }

  Value result_of(const Config& reference, const std::vector<Values>& results,
                  bool is_output = false) const {
    if (reference.at(0).text() == kConstantArgument) return literal_value(reference.at(2));
    const Values& all = results[node_of(reference, is_output)];
    const int64_t index = reference.at(2).integer();
    require(index >= 0 && index < std::ssize(all), "the layer '{}' has no result {}",
            printable(reference.at(0).text()), index);
    return all[index];
  }

  Value resolve(const Config& value, const std::vector<Values>& results) const {
    if (is_reference(value)) return result_of(value, results);
    if (value["config"].contains("keras_history"))
      return result_of(value["config"]["keras_history"], results);
    Value resolved{.literal = value};
    if (!value.is_list() && !value.is_dict()) return resolved;
    for (const Config& item : value.items()) resolved.items.push_back(resolve(item, results));
    return resolved;
  }

  Call arguments_of(const Config& node, const std::vector<Values>& results) const {
    Call call;
    Config keywords = node["kwargs"];
    if (node.contains("args")) {
      call.args = resolve(node["args"], results).items;
    } else {
      // Keras 2 has the first argument, with the keywords after each tensor of it.
      call.args = {
          resolve(node.is_list() && node.items().size() == 1 ? node.at(0) : node, results)};
      Config first = node;
      while ((first.is_list() || first.is_dict()) && !is_reference(first) && !first.items().empty())
        first = first.items()[0];
      if (first.items().size() > 3) keywords = first.at(3);
    }
    for (const std::string& key : keywords.keys())
      call.kwargs[key] = resolve(keywords[key], results);
    return call;
  }

  const Part& model_;
  std::map<std::string, Calls> layers_;
  std::vector<Node> nodes_;
  std::vector<size_t> order_;
};

std::vector<std::string> names_of_ends(const Config& ends) {
  std::vector<std::string> names;
  for (const Config& reference : references_in(ends)) names.push_back(reference.at(0).text());
  return ends.keys().size() == names.size() ? ends.keys() : names;
}

Ends ends_of_sequential(const Part& model) {
  require(!model.children().empty(), "the model has no layers");
  const Part& first = *model.children()[0];
  Type type = declared_type(first);
  const bool has_input = first.kind() == "InputLayer";
  for (const Config& shape :
       {model["build_input_shape"], model.entry()["build_config"]["input_shape"]}) {
    if (!type.shape.has_rank() && shape.is_list()) type.shape = shape.integers();
  }
  require(type.shape.has_rank(), "the model was saved before it was built, so it has no input");
  return {{has_input ? first.name() : first.name() + "_input"},
          {type},
          {model.children().back()->name()}};
}

}  // namespace

Ends ends_of(const Part& model) {
  require(!model.is_bound(), "the outermost model must be a Sequential or a Functional one");
  if (!is_functional(model)) return ends_of_sequential(model);
  Ends ends{names_of_ends(model["input_layers"]), {}, names_of_ends(model["output_layers"])};
  std::map<std::string, const Part*> by_name;
  for (const auto& child : model.children()) by_name[child->name()] = child.get();
  for (const Config& input : references_in(model["input_layers"])) {
    const auto found = by_name.find(input.at(0).text());
    require(found != by_name.end(), "the model lacks its input '{}'",
            printable(input.at(0).text()));
    ends.input_types.push_back(declared_type(*found->second));
  }
  return ends;
}

LayerTable networks() {
  const auto functional = [](Part& model) -> Rule { return Functional(model); };
  return {{"Sequential", sequential},
          {"Pipeline", sequential},
          {"Functional", functional},
          {"Model", functional},
          {"InputLayer", [](Part& /*input*/) -> Rule { return &Call::inputs; }}};
}

}  // namespace rillet::keras
