#include "models/new_objects.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/names.h"
#include "formats/tensorflow/body_builder.h"
#include "formats/tensorflow/proto/new_objects.pb.h"
#include "formats/tensorflow/proto/saved_model.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/handles.h"
#include "graph/rewrite.h"

namespace rillet::formats {
namespace {

/// The places of `keys` in sorted order.
std::vector<size_t> sorted_places(const std::vector<std::string>& keys) {
  std::vector<size_t> places(keys.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](size_t place) { return keys[place]; });
  return places;
}

/// Gives `body` a further input for each resource that it holds, and returns their handles.
std::vector<Array> take_resources_as_inputs(Subgraph& body) {
  std::vector<Array> handles;
  std::map<Handle, Output> inputs;
  for (size_t id = 0, count = body.graph->nodes.size(); id < count; ++id) {
    Node& node = body.graph->nodes[id];
    if (!node.is(OpKind::constant) || node.outputs[0].type.dtype != DType::resource) continue;
    const Array handle = to_array(node.attr("value").as_tensor());
    const auto [input, is_new] = inputs.try_emplace(handle.item<Handle>());
    if (is_new) {
      input->second = body.inputs.emplace_back(add_argument(*body.graph, node.outputs[0]));
      handles.push_back(handle);
    }
    become(node, "Identity", {input->second}, {});
    node.outputs[0].constant = {};
  }
  return handles;
}

/// TensorFlow may infer less of a result's shape than the layers after it need.
Output with_stated_shape(Output result, Graph::Impl& graph) {
  const Type& type = result.info().type;
  if (!is_floating(type.dtype) || !type.shape.has_rank()) return result;
  return graph.add({"result", "EnsureShape", {result}, {}, {{"shape", type.shape}}}).output();
}

void describe_tensor(int dtype, const Shape& shape, proto::StructuredValue& value) {
  proto::StructuredValue::Spec& spec = *value.mutable_tensor_spec_value();
  spec.set_dtype(static_cast<proto::DataType>(dtype));
  to_proto(shape, *spec.mutable_shape());
}

using FunctionArgs = google::protobuf::RepeatedPtrField<proto::FunctionDef::Arg>;

/// The entries are the first of `args`.
void describe_by_key(const Signature::Entries& entries, const FunctionArgs& args,
                     proto::StructuredValue& value) {
  proto::StructuredValue::Dict& dict = *value.mutable_dict_value();
  for (const auto& [key, entry] : entries) {
    const int dtype = args.Get(dict.fields_size()).type();
    proto::StructuredValue::Field& field = *dict.add_fields();
    field.set_key(key);
    describe_tensor(dtype, entry.spec.shape, *field.mutable_value());
    field.mutable_value()->mutable_tensor_spec_value()->set_name(key);
  }
}

void describe_in_order(const FunctionArgs& args, proto::StructuredValue::Sequence& sequence) {
  for (const auto& arg : args)
    describe_tensor(arg.type(), Shape::unknown(), *sequence.add_values());
}

/// The call that a wrapped signature consists of.
const Node& call_of(const Signature& signature, const Graph::Impl& graph) {
  const Node* node = graph.output(signature.outputs.begin()->second.tensor).node;
  while (node->is(OpKind::identity)) node = node->inputs[0].node;
  return *node;
}

class ObjectWriter {
 public:
  ObjectWriter(GraphWriter& writer, proto::MetaGraphDef& meta)
      : writer_(writer), library_(*meta.mutable_graph_def()->mutable_library()) {
    add_user_object("_generic_user_object");
    for (const auto& gradient : library_.registered_gradients()) describe_gradient(gradient);
  }

  void add_variables(const SavedState& state) {
    const int all = add_list("variables");
    const int trainable = add_list("trainable_variables");
    for (const GraphWriter::WrittenVariable& variable : state.variables) {
      const int id = add_variable(state.key_of(variable), variable.node,
                                  {variable.dtype, variable.state->declared().shape});
      objects_.mutable_nodes(id)->mutable_variable()->set_trainable(variable.state->trainable);
      ids_[variable.state.get()] = id;
      append(all, id);
      if (variable.state->trainable) append(trainable, id);
    }
  }

  /// A table's entries are restored as two variables, from which its initialiser imports them.
  void add_tables(const SavedState& state) {
    const int list = add_list("tables");
    for (const GraphWriter::WrittenTable& table : writer_.tables()) {
      const TableState::Definition& definition = table.state->definition();
      BodyBuilder maker;
      std::vector<Output> inputs;
      for (const Array& key : definition.inputs) inputs.push_back(maker.constant(key));
      maker.body.outputs = {maker.add(definition.op, inputs, definition.attrs)};
      append(list, add_resource(table.node, *table.state, maker));
    }
    for (const GraphWriter::WrittenTable& table : state.tables) {
      const int id = ids_.at(table.state.get());
      BodyBuilder filler;
      std::vector<Output> inputs = {filler.argument(kHandle)};
      std::vector<int> bound = {id};
      for (const int part : {0, 1}) {
        const char* name = part == 0 ? "keys" : "values";
        const Type type = {(part == 0 ? table.state->key_type() : table.state->value_type()).dtype,
                           Shape::unknown()};
        inputs.push_back(filler.value_of(filler.argument({.type = kHandle.type, .held = type})));
        bound.push_back(add_variable(state.keys_of(table)[part], table.node + "/" + name, type));
        link(id, name, bound.back());
      }
      filler.add_effect("LookupTableImportV2", inputs);
      link(id, "_initialize", add_function(filler.finish("fill_table"), bound));
    }
  }

  /// Each is a variable of no checkpoint, whose initialiser assigns the asset's path to it.
  void add_assets(const std::vector<GraphWriter::WrittenVariable>& assets) {
    const int list = add_list("assets");
    for (int index = 0; index < std::ssize(assets); ++index) {
      const Type path = {DType::string, {}};
      BodyBuilder maker;
      maker.body.outputs = {
          maker.add("VarHandleOp", {}, {{"dtype", path.dtype}, {"shape", path.shape}})};
      const int id = add_resource(assets[index].node, *assets[index].state, maker);
      append(list, id);
      const int file = add_object();
      objects_.mutable_nodes(file)->mutable_asset()->set_asset_file_def_index(index);
      link(id, "file", file);
      BodyBuilder filler;
      filler.add_effect("AssignVariableOp",
                        {filler.argument(kHandle), filler.argument({.type = path})});
      link(id, "_initialize", add_function(filler.finish("locate_asset"), {id, file}));
    }
  }

  void add_signatures(const LoadedModel& model) {
    const int map = add_user_object("signature_map");
    link(kRoot, "signatures", map);
    for (const auto& [key, signature] : model.signatures)
      link(map, key, add_signature(signature, call_of(signature, model.session.graph().impl())));
  }

  void finish(proto::MetaGraphDef& meta, CheckpointContents& checkpoint) {
    for (int id = 0; id < objects_.nodes_size(); ++id)
      *checkpoint_objects_.mutable_nodes(id)->mutable_children() = objects_.nodes(id).children();
    parse(objects_.SerializeAsString(), "the new object graph", *meta.mutable_object_graph_def());
    checkpoint.tensors.emplace("_CHECKPOINTABLE_OBJECT_GRAPH",
                               to_tensor(Array::scalar(checkpoint_objects_.SerializeAsString())));
  }

 private:
  static constexpr int kRoot = 0;
  static inline const TensorInfo kHandle = {.type = {DType::resource, {}}};

  int add_object() {
    objects_.add_nodes();
    checkpoint_objects_.add_nodes();
    return objects_.nodes_size() - 1;
  }

  void link(int parent, const std::string& name, int child) {
    proto::ObjectFunctions::Child& edge = *objects_.mutable_nodes(parent)->add_children();
    edge.set_local_name(name);
    edge.set_node_id(child);
  }

  void append(int list, int item) {
    link(list, std::to_string(objects_.nodes(list).children_size()), item);
  }

  int add_user_object(const char* identifier) {
    const int id = add_object();
    proto::NewObjects::UserObject& object = *objects_.mutable_nodes(id)->mutable_user_object();
    object.set_identifier(identifier);
    object.mutable_version()->set_producer(1);
    object.mutable_version()->set_min_consumer(1);
    return id;
  }

  int add_list(const char* name) {
    const int id = add_user_object("trackable_list_wrapper");
    link(kRoot, name, id);
    return id;
  }

  int add_variable(const std::string& key, const std::string& name, const Type& type) {
    const int id = add_object();
    proto::NewObjects::Variable& variable = *objects_.mutable_nodes(id)->mutable_variable();
    variable.set_name(name);
    variable.set_dtype(static_cast<proto::DataType>(type.dtype));
    to_proto(type.shape, *variable.mutable_shape());
    auto& value = *checkpoint_objects_.mutable_nodes(id)->add_attributes();
    value.set_name("VARIABLE_VALUE");
    value.set_checkpoint_key(key);
    return id;
  }

  /// The loader tells resources apart by the names of the nodes that make them.
  int add_resource(const std::string& name, const HostObject& state, BodyBuilder& maker) {
    const int id = ids_[&state] = add_object();
    objects_.mutable_nodes(id)->mutable_resource();
    maker.body.graph->rename(*maker.body.outputs[0].node, name);
    link(id, "_create_resource", add_function(maker.finish("create_resource"), {}));
    return id;
  }

  proto::FunctionDef& function_named(const std::string& name) {
    return *std::ranges::find(*library_.mutable_function(), name,
                              [](const auto& function) { return function.signature().name(); });
  }

  /// So far it takes no arguments but the objects `bound`, and gives None.
  proto::ObjectFunctions::Trace& add_trace(const std::string& name, const std::vector<int>& bound) {
    proto::ObjectFunctions::TraceEntry& entry = *objects_.add_concrete_functions();
    entry.set_key(name);
    proto::ObjectFunctions::Trace& trace = *entry.mutable_value();
    trace.mutable_bound_inputs()->Add(bound.begin(), bound.end());
    auto& arguments = *trace.mutable_canonicalized_input_signature()->mutable_tuple_value();
    arguments.add_values()->mutable_tuple_value();
    arguments.add_values()->mutable_dict_value();
    trace.mutable_output_signature()->mutable_none_value();
    return trace;
  }

  static proto::StructuredValue& arguments_of(proto::ObjectFunctions::Trace& trace, bool by_key) {
    auto& both = *trace.mutable_canonicalized_input_signature()->mutable_tuple_value();
    return *both.mutable_values(by_key ? 1 : 0);
  }

  int add_function_object(const std::string& name, const std::vector<std::string>& keywords) {
    const int id = add_object();
    auto& function = *objects_.mutable_nodes(id)->mutable_bare_concrete_function();
    function.set_concrete_function_name(name);
    for (const std::string& keyword : keywords) function.add_argument_keywords(keyword);
    function.set_allowed_positional_arguments(keywords.size() == 1 ? 1 : 0);
    return id;
  }

  /// For one that gives a handle or nothing.
  int add_function(const FunctionRef& function, const std::vector<int>& bound) {
    const std::string name = writer_.add_function(function);
    proto::ObjectFunctions::Trace& trace = add_trace(name, bound);
    if (!function->body().outputs.empty())
      describe_tensor(proto::DT_RESOURCE, {}, *trace.mutable_output_signature());
    return add_function_object(name, {});
  }

  void describe_gradient(const proto::FunctionLibrary::RegisteredGradient& gradient) {
    const auto& signature = function_named(gradient.gradient_func()).signature();
    proto::ObjectFunctions::Trace& trace = add_trace(signature.name(), {});
    describe_in_order(signature.input_arg(), *arguments_of(trace, false).mutable_tuple_value());
    describe_in_order(signature.output_arg(),
                      *trace.mutable_output_signature()->mutable_list_value());
  }

  int add_signature(const Signature& signature, const Node& call) {
    proto::FunctionDef& function = function_named(writer_.function_called_by(call));
    proto::NodeDef::Attr& shapes = *function.add_attr();
    shapes.set_key("_input_shapes");
    proto::AttrValue::List& listed = *shapes.mutable_value()->mutable_list();
    std::vector<int> bound;
    for (const Output& input : call.inputs) {
      const TensorInfo& info = input.info();
      to_proto(info.type.shape, *listed.add_shape());
      if (info.constant.defined()) bound.push_back(ids_.at(info.constant.item<Handle>().get()));
    }
    const std::string& name = function.signature().name();
    proto::ObjectFunctions::Trace& trace = add_trace(name, bound);
    describe_by_key(signature.inputs, function.signature().input_arg(), arguments_of(trace, true));
    describe_by_key(signature.outputs, function.signature().output_arg(),
                    *trace.mutable_output_signature());
    return add_function_object(name, keys_of(signature.inputs));
  }

  GraphWriter& writer_;
  proto::FunctionLibrary& library_;
  proto::NewObjects objects_;
  proto::NewCheckpointObjects checkpoint_objects_;
  std::map<const HostObject*, int> ids_;
};

}  // namespace

void wrap_in_call(FlatSignature& signature) {
  const Subgraph flat = duplicate(signature.body);
  Subgraph body{.graph = flat.graph, .targets = flat.targets, .is_flat = true};
  BodyBuilder caller;
  for (const Output& input : flat.inputs) caller.argument(input.info());
  std::vector<Output> arguments;
  for (const size_t place : sorted_places(signature.inputs)) {
    body.inputs.push_back(flat.inputs[place]);
    arguments.push_back(caller.body.inputs[place]);
  }
  for (const Array& handle : take_resources_as_inputs(body))
    arguments.push_back(caller.constant(handle));

  const std::vector<size_t> places = sorted_places(signature.outputs);
  std::vector<Shape> shapes;
  for (const size_t place : places) {
    body.outputs.push_back(with_stated_shape(flat.outputs[place], *body.graph));
    shapes.push_back(flat.outputs[place].info().type.shape);
  }
  const Attrs attrs = {{"f", std::make_shared<const FunctionDef>("signature", body)},
                       {"Tout", dtypes_of(body.outputs)},
                       {"output_shapes", shapes}};
  Node& call = caller.add_effect("StatefulPartitionedCall", arguments, attrs);
  caller.body.outputs.resize(places.size());
  for (int i = 0; i < std::ssize(places); ++i) caller.body.outputs[places[i]] = call.output(i);
  signature.body = caller.body;
}

void write_objects(const LoadedModel& model, const SavedState& state,
                   const std::vector<GraphWriter::WrittenVariable>& assets, GraphWriter& writer,
                   proto::MetaGraphDef& meta, CheckpointContents& checkpoint) {
  ObjectWriter objects(writer, meta);
  objects.add_variables(state);
  objects.add_tables(state);
  objects.add_assets(assets);
  objects.add_signatures(model);
  objects.finish(meta, checkpoint);
}

}  // namespace rillet::formats
