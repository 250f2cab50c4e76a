#include "models/saved_traces.h"

#include <algorithm>
#include <optional>
#include <sstream>

#include "core/names.h"
#include "core/unique_names.h"
#include "formats/tensorflow/proto/object_functions.pb.h"
#include "formats/tensorflow/proto/saved_model.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/handles.h"
#include "graph/op_def.h"

namespace rillet::formats {
namespace {

using Objects = proto::ObjectFunctions;
using PythonValue = proto::StructuredValue;
using PythonFields = std::map<std::string, const PythonValue*>;

const auto& items_of(const PythonValue& value) {
  return (value.has_list_value() ? value.list_value() : value.tuple_value()).values();
}

PythonFields fields_of(const PythonValue& value) {
  PythonFields fields;
  for (const auto& field : value.dict_value().fields()) fields[field.key()] = &field.value();
  for (const auto& field : value.named_tuple_value().values()) fields[field.key()] = &field.value();
  return fields;
}

/// Nothing for None, and for anything but a number, a Boolean or a string.
std::optional<Attr> scalar_in(const PythonValue& value) {
  if (value.has_bool_value()) return value.bool_value();
  if (value.has_int64_value()) return value.int64_value();
  if (value.has_float64_value()) return value.float64_value();
  return value.has_string_value() ? std::optional<Attr>(value.string_value()) : std::nullopt;
}

/// Values that Python takes as equal, such as 1 and 1.0, give one text.
std::string python_text(const Attr& value) {
  if (value.kind() == Attr::Kind::boolean) return value.as_bool() ? "True" : "False";
  if (value.kind() == Attr::Kind::integer) return std::to_string(value.as_int());
  if (value.kind() == Attr::Kind::real) return fmt::format("{}", value.as_float());
  return fmt::format("'{}'", value.as_string());
}

/// Undefined if a tensor of that type cannot hold it.
Array as_argument(const Attr& value, const Type& type) {
  const bool is_text = value.kind() == Attr::Kind::string;
  if (!type.shape.is_compatible_with({}) || is_text != (type.dtype == DType::string)) return {};
  if (is_text) return Array::scalar(value.as_string());
  if (holds_objects(type.dtype)) return {};
  if (value.kind() == Attr::Kind::real) return Array::number(type.dtype, value.as_float());
  const bool is_bool = value.kind() == Attr::Kind::boolean;
  return Array::number(type.dtype, static_cast<double>(is_bool ? value.as_bool() : value.as_int()));
}

/// The leaves of nested values, in the order of `tf.nest.flatten`.
class Flattener {
 public:
  /// A leaf in a dictionary is named by its key. Any other has its own name, or else `key`.
  void add(const PythonValue& value, const std::string& key, bool is_in_dictionary = false) {
    int index = 0;
    for (const PythonValue& item : items_of(value)) add(item, fmt::format("{}_{}", key, index++));
    for (const auto& field : value.named_tuple_value().values())
      add(field.value(), field.key(), true);
    if (value.has_dict_value()) {
      for (const auto& [name, field] : fields_of(value)) add(*field, name, true);
    }
    if (value.has_tensor_spec_value()) {
      const PythonValue::Spec& spec = value.tensor_spec_value();
      tensors.push_back({keys_.claim(is_in_dictionary || spec.name().empty() ? key : spec.name()),
                         {to_dtype(spec.dtype()), to_shape(spec.shape())}});
    } else if (value.has_type_spec_value()) {
      add_parts(value.type_spec_value().num_flat_components(), key);
    } else if (const std::optional<Attr> scalar = scalar_in(value)) {
      others.push_back(python_text(*scalar));
    } else if (value.has_none_value()) {
      others.emplace_back("None");
    } else if (value.kind_case() == PythonValue::KIND_NOT_SET) {
      others.push_back(value.SerializeAsString());
    }
  }

  std::vector<SavedTrace::Leaf> tensors;
  std::vector<std::string> others;

 private:
  void add_parts(int count, const std::string& key) {
    constexpr int kMostParts = 1024;
    require_intact(count <= kMostParts, "the object graph", "a tensor has {} parts", count);
    for (int part = 0; part < count; ++part) {
      tensors.push_back(
          {keys_.claim(fmt::format("{}/{}", key, part)), {DType::invalid, Shape::unknown()}});
    }
  }

  UniqueNames keys_;
};

/// A Python function's parameters.
struct Declaration {
  explicit Declaration(const Objects::Parameters& parameters) {
    const PythonFields spec = fields_of(parameters.fullargspec());
    const auto field = [&](const char* name) -> const PythonValue& {
      return spec.contains(name) ? *spec.at(name) : PythonValue::default_instance();
    };
    for (const PythonValue& name : items_of(field("args"))) names.push_back(name.string_value());
    defaults = fields_of(field("kwonlydefaults"));
    const auto& values = items_of(field("defaults"));
    auto name = names.rbegin();
    for (auto value = values.rbegin(); value != values.rend() && name != names.rend(); ++value)
      defaults[*name++] = &*value;
    if (parameters.is_method() && !names.empty()) names.erase(names.begin());
  }

  /// Of the positional ones.
  std::vector<std::string> names;
  PythonFields defaults;
};

std::vector<std::pair<std::string, const PythonValue*>> named_arguments(
    const Objects::Trace& trace, const Declaration& declaration) {
  std::vector<std::pair<std::string, const PythonValue*>> arguments;
  const auto& parts = items_of(trace.canonicalized_input_signature());
  if (parts.size() != 2) return arguments;
  for (const PythonValue& value : items_of(parts[0])) {
    const size_t i = arguments.size();
    arguments.emplace_back(
        i < declaration.names.size() ? declaration.names[i] : fmt::format("args_{}", i), &value);
  }
  for (const auto& keyword : fields_of(parts[1])) arguments.emplace_back(keyword);
  return arguments;
}

std::string python_text(const PythonValue& value) {
  Flattener leaves;
  leaves.add(value, "");
  return join(leaves.others);
}

/// Fills in the arguments of `result`, and returns whether they fit `options`.
bool read_arguments(const Objects::Trace& trace, const Declaration& declaration,
                    const SavedFunctionOptions& options, SavedTrace& result) {
  const Attr training = options.training;
  bool takes_training = false;
  int64_t unused = options.arguments.end() - options.arguments.begin();
  Flattener leaves;
  for (const auto& [name, value] : named_arguments(trace, declaration)) {
    const Attr* asked = options.arguments.find(name);
    if (asked != nullptr) --unused;
    const bool is_training = name == "training" || name == "is_training";
    if (is_training && asked == nullptr) asked = &training;
    takes_training = takes_training || is_training;
    const auto usual = declaration.defaults.find(name);
    const bool has_default = usual != declaration.defaults.end();

    leaves.add(*value, name);
    if (value->has_tensor_spec_value()) {
      std::optional<Attr> fallback = has_default ? scalar_in(*usual->second) : std::nullopt;
      if (asked != nullptr) fallback = *asked;
      SavedTrace::Leaf& leaf = leaves.tensors.back();
      if (fallback) leaf.fallback = as_argument(*fallback, leaf.type);
      continue;
    }
    const std::string text = is_training && value->has_none_value() ? "False" : python_text(*value);
    if (asked != nullptr && text != python_text(*asked)) return false;
    if (asked == nullptr && has_default && text != python_text(*usual->second)) ++result.departures;
    if (!text.empty()) result.python_values[name] = text;
  }
  result.parameters = std::move(leaves.tensors);
  return unused == 0 && (takes_training || !options.training);
}

std::vector<SavedTrace::Leaf> read_results(const PythonValue& structure) {
  Flattener leaves;
  leaves.add(structure, "output");
  if (!structure.has_dict_value() && !structure.has_named_tuple_value()) {
    for (size_t i = 0; i < leaves.tensors.size(); ++i)
      leaves.tensors[i].key = fmt::format("output_{}", i);
  }
  return leaves.tensors;
}

/// The object graph does not give the types of a sparse or ragged tensor's parts.
void complete_types(SavedTrace& trace) {
  const auto complete = [&](std::vector<SavedTrace::Leaf>& leaves, auto ends) {
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (leaves[i].type.dtype != DType::invalid) continue;
      const std::vector<Output>& tensors = trace.function->body().*ends;
      if (i < tensors.size()) leaves[i].type = tensors[i].info().type;
    }
  };
  complete(trace.parameters, &Subgraph::inputs);
  complete(trace.results, &Subgraph::outputs);
}

std::string shared_name_of(const Node& node) {
  const Attr* name = node.find_attr("shared_name");
  return name != nullptr && name->kind() == Attr::Kind::string ? name->as_string() : "";
}

}  // namespace

class SavedTraces::Reader {
 public:
  Reader(const SavedObjects& saved, const Graph& graph)
      : saved_(saved), graph_(graph.impl()), resources_(saved.variables) {
    parse(saved.graph->SerializeAsString(), "the object graph", objects);
    for (const auto& entry : objects.concrete_functions()) traces_[entry.key()] = &entry.value();
    for (const Node& node : graph_.nodes) {
      note_resources(node);
      if (node.op == "AssignVariableOp" && node.inputs.size() == 2)
        assigned_from_[node.inputs[1].name()] = node.inputs[0].node;
      if (node.def != nullptr && node.def->resource) by_shared_name_[shared_name_of(node)] = &node;
    }
    by_shared_name_.erase("");
  }

  const Objects::Object& object(int id) const {
    require_intact(id >= 0 && id < objects.nodes_size(), "the object graph",
                   "there is no object {}", id);
    return objects.nodes(id);
  }

  std::map<std::string, int, std::less<>> children(int id) const {
    std::map<std::string, int, std::less<>> children;
    for (const auto& child : object(id).children()) children[child.local_name()] = child.node_id();
    return children;
  }

  std::vector<std::string> trace_names(int id) const {
    const Objects::Object& found = object(id);
    if (found.has_bare_concrete_function())
      return {found.bare_concrete_function().concrete_function_name()};
    const auto& names = found.function().concrete_functions();
    return {names.begin(), names.end()};
  }

  std::optional<SavedTrace> read(const std::string& name, const Declaration& declaration,
                                 const SavedFunctionOptions& options) const {
    const Objects::Trace& trace = *find_named(traces_, name, "concrete function");
    SavedTrace result{saved_.functions(name)};
    if (!read_arguments(trace, declaration, options, result)) return std::nullopt;
    result.results = read_results(trace.output_signature());
    complete_types(result);
    for (const int id : trace.bound_inputs()) {
      result.captures.push_back(node_of(id));
      result.is_read.push_back(object(id).has_asset());
    }
    return result;
  }

  Objects objects;

 private:
  /// Nothing names a table's node, but the graph's own calls pass it in its object's place.
  void note_resources(const Node& call) {
    const bool is_call = call.is(OpKind::call);
    const Attr* callee = is_call ? call.find_attr("f") : nullptr;
    if (callee == nullptr || callee->kind() != Attr::Kind::function) return;
    const auto trace = traces_.find(callee->as_function()->name());
    if (trace == traces_.end()) return;
    const auto& ids = trace->second->bound_inputs();
    auto input = call.inputs.rbegin();
    for (auto id = ids.rbegin(); id != ids.rend() && input != call.inputs.rend(); ++id, ++input) {
      const OpDef* def = input->node->def;
      if (def != nullptr && def->resource) resources_.emplace(*id, input->node);
    }
  }

  const Node* node_of(int id) const {
    if (const auto node = resources_.find(id); node != resources_.end()) return node->second;
    const Objects::Object& found = object(id);
    if (found.has_constant()) return graph_.find(found.constant().operation());
    return found.has_asset() ? variable_with_path(found.asset()) : resource_made_by(id);
  }

  /// The init op keeps each asset's path in a variable.
  const Node* variable_with_path(const Objects::Asset& asset) const {
    const auto index = static_cast<size_t>(asset.asset_file_def_index());
    if (index >= saved_.asset_tensors.size()) return nullptr;
    const auto variable = assigned_from_.find(saved_.asset_tensors[index]);
    return variable != assigned_from_.end() ? variable->second : nullptr;
  }

  /// A table that no call in the graph uses has the shared name of the one that its object makes.
  const Node* resource_made_by(int id) const {
    const auto attributes = children(id);
    const auto maker = attributes.find("_create_resource");
    if (maker == attributes.end()) return nullptr;
    for (const std::string& name : trace_names(maker->second)) {
      const FunctionRef function = saved_.functions(name);
      for (const Node& node : function->body().graph->nodes) {
        const auto twin = by_shared_name_.find(shared_name_of(node));
        if (twin != by_shared_name_.end() && twin->second->op == node.op) return twin->second;
      }
    }
    return nullptr;
  }

  const SavedObjects& saved_;
  const Graph::Impl& graph_;
  std::map<std::string, const Objects::Trace*, std::less<>> traces_;
  std::map<int, const Node*> resources_;
  /// Variables, by the tensor that is assigned to them.
  std::map<std::string, const Node*> assigned_from_;
  std::map<std::string, const Node*> by_shared_name_;
};

std::vector<Type> SavedTrace::required_types() const {
  std::vector<Type> types;
  for (const Leaf& parameter : parameters) {
    if (!parameter.fallback.defined()) types.push_back(parameter.type);
  }
  return types;
}

SavedTraces::SavedTraces(const SavedObjects& objects, const Graph& graph)
    : reader_(std::make_unique<Reader>(objects, graph)) {}

SavedTraces::~SavedTraces() = default;

int SavedTraces::num_objects() const { return reader_->objects.nodes_size(); }

int SavedTraces::find(std::string_view path) const {
  int id = 0;
  std::istringstream names{std::string(path)};
  for (std::string name; std::getline(names, name, '/');) {
    const auto children = reader_->children(id);
    id = find_named(children, name, "saved attribute");
  }
  return id;
}

bool SavedTraces::root_has(std::string_view attribute) const {
  return reader_->children(0).contains(attribute);
}

bool SavedTraces::is_traced_function(int object) const {
  return !reader_->trace_names(object).empty();
}

std::vector<SavedTrace> SavedTraces::traces(int object, const SavedFunctionOptions& options) const {
  const Declaration declaration(reader_->object(object).function().function_spec());
  std::vector<SavedTrace> fitting;
  for (const std::string& name : reader_->trace_names(object)) {
    if (auto trace = reader_->read(name, declaration, options))
      fitting.push_back(std::move(*trace));
  }
  std::ranges::stable_sort(fitting, {}, &SavedTrace::departures);
  return fitting;
}

namespace {

/// In another graph, a copy of a node names the same resource.
std::vector<Output> captures_in(Graph::Impl& graph, const SavedTrace& trace,
                                const std::string& name) {
  std::vector<Output> captures;
  for (const Node* node : trace.captures) {
    if (node == nullptr) {
      fail(ErrorCode::unimplemented,
           "'{}' captures an object other than a variable, a constant, an asset or a table", name);
    }
    Node* own = graph.find(node->name);
    if (own == nullptr)
      own = &graph.add_leniently({.name = node->name, .op = node->op, .attrs = node->attrs});
    captures.push_back(Graph::Impl::output_of(*own, 0));
  }
  for (size_t i = 0; i < captures.size(); ++i) {
    if (!trace.is_read[i]) continue;
    const Attrs dtype = {{"dtype", DType::string}};
    captures[i] = graph.add({name + "/asset", "ReadVariableOp", {captures[i]}, {}, dtype}).output();
  }
  return captures;
}

}  // namespace

Subgraph add_call(const std::shared_ptr<Graph::Impl>& graph, const SavedTrace& trace,
                  const std::string& name, size_t optional) {
  const std::vector<Output> captures = captures_in(*graph, trace, name);
  Subgraph call{graph};
  std::vector<Output> inputs;
  for (const auto& [key, type, fallback] : trace.parameters) {
    const auto add = [&](const char* op, const Attrs& attrs) {
      inputs.push_back(graph->add({.name = name + "/" + key, .op = op, .attrs = attrs}).output());
    };
    if (fallback.defined() && optional == 0) {
      add("Const", {{"dtype", type.dtype}, {"value", to_tensor(fallback)}});
      continue;
    }
    if (fallback.defined()) --optional;
    add("Placeholder", {{"dtype", type.dtype}, {"shape", type.shape}});
    call.inputs.push_back(inputs.back());
  }
  inputs.insert(inputs.end(), captures.begin(), captures.end());
  std::vector<DType> dtypes;
  for (const Output& output : trace.function->body().outputs)
    dtypes.push_back(output.info().type.dtype);
  Node& node = graph->add_leniently({.name = name,
                                     .op = "StatefulPartitionedCall",
                                     .inputs = inputs,
                                     .attrs = {{"f", trace.function}, {"Tout", dtypes}}});
  for (int i = 0; i < std::ssize(dtypes); ++i)
    call.outputs.push_back(Graph::Impl::output_of(node, i));
  call.targets = {&node};
  return call;
}

}  // namespace rillet::formats
