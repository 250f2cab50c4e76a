#include "formats/saved_functions.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <sstream>

#include "core/names.h"
#include "formats/proto/object_functions.pb.h"
#include "formats/proto/saved_model.pb.h"
#include "formats/protobuf.h"
#include "formats/tensor_proto.h"
#include "graph/handles.h"
#include "graph/op_def.h"
#include "runtime/devices.h"
#include "runtime/function_impl.h"
#include "runtime/session_impl.h"

namespace rillet::formats {
namespace {

using Objects = proto::ObjectFunctions;
using Value = proto::StructuredValue;

/// One trace of a function, for one combination of arguments.
struct Overload {
  FunctionRef function;
  std::vector<Type> parameters = {};
  bool training = false;
  /// The other Python values that it was traced with, serialised.
  std::string python_values = {};
  /// The function's last arguments. One that Rillet cannot provide is undefined.
  std::vector<Tensor> captures = {};
  std::shared_ptr<const ConcreteFunction> compiled = {};

  bool accepts(const std::vector<Tensor>& arguments) const {
    return std::equal(parameters.begin(), parameters.end(), arguments.begin(), arguments.end(),
                      [](const Type& type, const Tensor& x) {
                        return type.dtype == x.dtype() && type.shape.is_compatible_with(x.shape());
                      });
  }
};

std::string describe(const std::vector<Type>& types) {
  std::vector<std::string> parts;
  parts.reserve(types.size());
  for (const Type& type : types) parts.push_back(to_string(type));
  return "(" + join(parts) + ")";
}

class SavedFunction final : public Function::Impl {
 public:
  SavedFunction(std::string_view path, std::vector<Overload> overloads, Session session)
      : path_(path), overloads_(std::move(overloads)), session_(std::move(session)) {}

  std::shared_ptr<const ConcreteFunction> for_arguments(
      const std::vector<Tensor>& arguments) override {
    Overload* chosen = nullptr;
    for (Overload& overload : overloads_) {
      if (!overload.accepts(arguments)) continue;
      if (chosen == nullptr) chosen = &overload;
      require(overload.python_values == chosen->python_values,
              "'{}' was saved for several Python values, which tensors cannot choose among", path_);
    }
    if (chosen == nullptr) fail_mismatch(arguments);
    const std::scoped_lock lock(mutex_);
    if (chosen->compiled == nullptr) {
      const Session::Impl& session = session_.impl();
      chosen->compiled = std::make_shared<ConcreteFunction>(call_of(*chosen), session.resources,
                                                            device_for(session.options));
    }
    return chosen->compiled;
  }

 private:
  [[noreturn]] void fail_mismatch(const std::vector<Tensor>& arguments) const {
    std::vector<Type> given;
    given.reserve(arguments.size());
    for (const Tensor& argument : arguments) given.push_back({argument.dtype(), argument.shape()});
    std::set<std::string> valid;
    for (const Overload& overload : overloads_) valid.insert(describe(overload.parameters));
    fail("'{}' was not saved for {}, but for {}", path_, describe(given),
         join({valid.begin(), valid.end()}));
  }

  Subgraph call_of(const Overload& overload) const {
    Subgraph call{std::make_shared<Graph::Impl>()};
    const auto add = [&](const char* op, const Attrs& attrs) {
      return call.graph->add({.name = "argument", .op = op, .attrs = attrs}).output();
    };
    for (const Type& type : overload.parameters) {
      call.inputs.push_back(add("Placeholder", {{"dtype", type.dtype}, {"shape", type.shape}}));
    }
    std::vector<Output> inputs = call.inputs;
    for (const Tensor& value : overload.captures) {
      if (!value.defined()) {
        fail(ErrorCode::unimplemented,
             "'{}' captures an object other than a variable, a constant or a table in use", path_);
      }
      inputs.push_back(add("Const", {{"dtype", value.dtype()}, {"value", value}}));
    }
    std::vector<DType> results;
    for (const Output& output : overload.function->body().outputs) {
      results.push_back(output.info().type.dtype);
    }
    Node& node = call.graph->add({.name = path_,
                                  .op = "StatefulPartitionedCall",
                                  .inputs = inputs,
                                  .attrs = {{"f", overload.function}, {"Tout", results}}});
    for (int i = 0; i < std::ssize(results); ++i) call.outputs.push_back(node.output(i));
    call.targets = {&node};
    return call;
  }

  std::string path_;
  std::vector<Overload> overloads_;
  Session session_;
  std::mutex mutex_;
};

std::map<std::string, const Value*> sorted_fields(const Value& dict) {
  std::map<std::string, const Value*> fields;
  for (const Value::Field& field : dict.dict_value().fields()) fields[field.key()] = &field.value();
  return fields;
}

/// Adds the leaves of an argument, in the order of `tf.nest.flatten`.
void add_leaves(const Value& value, Overload& overload) {
  const auto& items = (value.has_list_value() ? value.list_value() : value.tuple_value()).values();
  for (const Value& item : items) add_leaves(item, overload);
  for (const auto& [key, field] : sorted_fields(value)) add_leaves(*field, overload);
  for (const auto& field : value.named_tuple_value().values()) add_leaves(field.value(), overload);
  if (value.has_tensor_spec_value()) {
    const Value::Spec& spec = value.tensor_spec_value();
    overload.parameters.push_back({to_dtype(spec.dtype()), to_shape(spec.shape())});
  } else if (value.has_bool_value() || value.has_string_value() ||
             value.kind_case() == Value::KIND_NOT_SET) {
    overload.python_values += value.SerializeAsString();
  }
}

/// The names of the positional parameters.
std::vector<std::string> parameter_names(const Objects::Parameters& parameters) {
  std::vector<std::string> names;
  for (const Value::Field& field : parameters.fullargspec().named_tuple_value().values()) {
    if (field.key() != "args") continue;
    for (const Value& name : field.value().list_value().values()) {
      names.push_back(name.string_value());
    }
  }
  if (parameters.is_method() && !names.empty()) names.erase(names.begin());
  return names;
}

void add_arguments(const Value& signature, const std::vector<std::string>& names,
                   Overload& overload) {
  const auto add = [&](std::string_view name, const Value& value) {
    if (name == "training" && !value.has_tensor_spec_value()) {
      overload.training = value.bool_value();
    } else {
      add_leaves(value, overload);
    }
  };
  const auto& parts = signature.tuple_value().values();
  if (parts.size() != 2) return;
  const auto& positional = parts[0].tuple_value().values();
  for (int i = 0; i < positional.size(); ++i) {
    add(i < std::ssize(names) ? names[i] : "", positional[i]);
  }
  for (const auto& [name, value] : sorted_fields(parts[1])) add(name, *value);
}

class ObjectReader {
 public:
  ObjectReader(const SavedObjects& saved, const Session& session)
      : saved_(saved), session_(session), resources_(saved.variables) {
    parse(saved.graph->SerializeAsString(), "the object graph", objects_);
    for (const auto& entry : objects_.concrete_functions()) traces_[entry.key()] = &entry.value();
    for (const Node& node : session.graph().impl().nodes) note_resources(node);
  }

  std::vector<Overload> overloads(std::string_view path) const {
    const Objects::Object& found = follow(path);
    std::vector<std::string> names(found.function().concrete_functions().begin(),
                                   found.function().concrete_functions().end());
    if (found.has_bare_concrete_function()) {
      names = {found.bare_concrete_function().concrete_function_name()};
    }
    require(!names.empty(), "'{}' is no function, or was saved without being traced", path);
    std::vector<Overload> result;
    for (const std::string& name : names) {
      const Objects::Trace& trace = *find_named(traces_, name, "concrete function");
      Overload& overload = result.emplace_back(Overload{saved_.functions(name)});
      add_arguments(trace.canonicalized_input_signature(),
                    parameter_names(found.function().function_spec()), overload);
      for (const int id : trace.bound_inputs()) overload.captures.push_back(value_of(id));
    }
    return result;
  }

 private:
  const Objects::Object& object(int id) const {
    require_intact(id >= 0 && id < objects_.nodes_size(), "the object graph",
                   "there is no object {}", id);
    return objects_.nodes(id);
  }

  const Objects::Object& follow(std::string_view path) const {
    int id = 0;
    std::istringstream names{std::string(path)};
    for (std::string name; std::getline(names, name, '/');) {
      std::map<std::string, int, std::less<>> children;
      for (const auto& child : object(id).children()) {
        children[child.local_name()] = child.node_id();
      }
      id = find_named(children, name, "saved attribute");
    }
    return object(id);
  }

  /// Nothing names a table's node, but the graph's own calls pass it in its object's place.
  void note_resources(const Node& call) {
    if (!call.op.ends_with("PartitionedCall")) return;
    const auto trace = traces_.find(call.attr("f").as_function()->name());
    if (trace == traces_.end()) return;
    const auto& ids = trace->second->bound_inputs();
    auto input = call.inputs.rbegin();
    for (auto id = ids.rbegin(); id != ids.rend() && input != call.inputs.rend(); ++id, ++input) {
      const OpDef* def = input->node->def;
      if (def != nullptr && def->resource) resources_.emplace(*id, input->node);
    }
  }

  Tensor value_of(int id) const {
    if (const auto node = resources_.find(id); node != resources_.end()) {
      return to_tensor(
          Array::holding(DType::resource, session_.impl().resources->named_by(*node->second)));
    }
    if (!object(id).has_constant()) return {};
    return session_.graph()
        .impl()
        .node(object(id).constant().operation())
        .attr("value")
        .as_tensor();
  }

  const SavedObjects& saved_;
  const Session& session_;
  Objects objects_;
  std::map<std::string, const Objects::Trace*, std::less<>> traces_;
  std::map<int, const Node*> resources_;
};

}  // namespace

Function find_saved_function(const SavedObjects& objects, const Session& session,
                             std::string_view path, const SavedFunctionOptions& options) {
  if (objects.graph == nullptr) {
    fail(ErrorCode::not_found,
         "there is no function '{}': only a SavedModel from TensorFlow 2 lists functions", path);
  }
  std::vector<Overload> overloads = ObjectReader(objects, session).overloads(path);
  std::erase_if(overloads, [&](const Overload& x) { return x.training != options.training; });
  if (overloads.empty()) {
    fail(ErrorCode::not_found, "'{}' was not saved with training={}{}", path, options.training,
         options.training ? "; a Keras 3 export holds only its inference mode" : "");
  }
  return Function(std::make_shared<SavedFunction>(path, std::move(overloads), session));
}

}  // namespace rillet::formats
