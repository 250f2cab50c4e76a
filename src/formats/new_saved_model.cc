#include "formats/new_saved_model.h"

#include "formats/graph_writer.h"
#include "formats/proto/saved_model.pb.h"
#include "formats/protobuf.h"
#include "formats/saved_model_folder.h"
#include "formats/tensor_proto.h"
#include "graph/handles.h"

namespace rillet::formats {
namespace {

using Entries = google::protobuf::RepeatedPtrField<proto::SignatureDef::Entry>;

void write_entries(const Signature::Entries& entries, const Graph::Impl& graph,
                   const GraphWriter& writer, Entries& result) {
  for (const auto& [key, entry] : entries) {
    const Output output = graph.output(entry.tensor);
    proto::SignatureDef::Entry& written = *result.Add();
    written.set_key(key);
    proto::TensorInfo& info = *written.mutable_value();
    info.set_name(fmt::format("{}:{}", writer.name_of(*output.node), output.index));
    info.set_dtype(static_cast<proto::DataType>(entry.spec.dtype));
    to_proto(entry.spec.shape, *info.mutable_tensor_shape());
  }
}

std::string add_strings(GraphWriter& writer, const std::string& name,
                        const std::vector<std::string>& strings, const Shape& shape) {
  Array value(DType::string, shape);
  std::copy(strings.begin(), strings.end(), value.mutable_data<std::string>().begin());
  return writer.add_node(name, "Const", {},
                         {{"dtype", DType::string}, {"value", to_tensor(value)}});
}

proto::CollectionDef::Strings& add_collection(proto::MetaGraphDef& meta, const char* key) {
  proto::MetaGraphDef::Collection& collection = *meta.add_collection_def();
  collection.set_key(key);
  return *collection.mutable_value()->mutable_bytes_list();
}

/// Adds the nodes that save and restore the variables, and lists the variables for the loaders.
void write_saver(GraphWriter& writer, proto::MetaGraphDef& meta) {
  std::vector<std::string> keys;
  std::vector<DType> dtypes;
  for (const auto& [node, state] : writer.variables()) {
    keys.push_back(node);
    dtypes.push_back(state->declared().dtype);
  }
  const Shape count = {std::ssize(keys)};
  const std::string prefix = add_strings(writer, "save/Const", {"model"}, {});
  std::vector<std::string> inputs = {prefix, add_strings(writer, "save/tensor_names", keys, count),
                                     add_strings(writer, "save/shape_and_slices", {}, count)};
  const std::string reader =
      writer.add_node("save/RestoreV2", "RestoreV2", inputs, {{"dtypes", dtypes}});

  std::vector<std::string> assignments;
  proto::CollectionDef::Strings& all = add_collection(meta, "variables");
  proto::CollectionDef::Strings& trainable = add_collection(meta, "trainable_variables");
  for (size_t i = 0; i < keys.size(); ++i) {
    const Attrs dtype = {{"dtype", dtypes[i]}};
    proto::VariableDef variable;
    variable.set_variable_name(keys[i] + ":0");
    variable.set_initializer_name(writer.add_node(keys[i] + "/Assign", "AssignVariableOp",
                                                  {keys[i], fmt::format("{}:{}", reader, i)},
                                                  dtype));
    inputs.push_back(
        writer.add_node(keys[i] + "/Read/ReadVariableOp", "ReadVariableOp", {keys[i]}, dtype));
    variable.set_snapshot_name(inputs.back() + ":0");
    variable.set_is_resource(true);
    variable.set_trainable(writer.variables()[i].state->trainable);
    assignments.push_back("^" + variable.initializer_name());
    all.add_value(variable.SerializeAsString());
    if (variable.trainable()) trainable.add_value(variable.SerializeAsString());
  }

  const std::string saved = writer.add_node("save/SaveV2", "SaveV2", inputs, {{"dtypes", dtypes}});
  const std::string done = writer.add_node("save/control_dependency", "Identity",
                                           {prefix, "^" + saved}, {{"T", DType::string}});
  proto::MetaGraphDef::Saver& saver = *meta.mutable_saver_def();
  saver.set_filename_tensor_name(prefix + ":0");
  saver.set_save_tensor_name(done + ":0");
  saver.set_restore_op_name(writer.add_node("save/restore_all", "NoOp", assignments, {}));
  saver.set_version(proto::MetaGraphDef::Saver::V2);
}

}  // namespace

SavedModelContents new_saved_model(const LoadedModel& model) {
  proto::SavedModel saved;
  saved.set_saved_model_schema_version(1);
  proto::MetaGraphDef& meta = *saved.add_meta_graphs();
  meta.mutable_meta_info_def()->add_tags("serve");
  const Graph::Impl& graph = model.session.graph().impl();
  GraphWriter writer(*meta.mutable_graph_def());
  writer.add(graph);
  for (const auto& [key, signature] : model.signatures) {
    proto::MetaGraphDef::Signature& entry = *meta.add_signature_def();
    entry.set_key(key);
    proto::SignatureDef& definition = *entry.mutable_value();
    definition.set_method_name("tensorflow/serving/predict");
    write_entries(signature.inputs, graph, writer, *definition.mutable_inputs());
    write_entries(signature.outputs, graph, writer, *definition.mutable_outputs());
  }
  if (!writer.variables().empty()) write_saver(writer, meta);
  return {{{"saved_model.pb", serialize(saved)}}, {writer.variable_values()}};
}

void write_new_saved_model(const std::string& folder, const LoadedModel& model) {
  write_saved_model_folder(folder, new_saved_model(model));
}

void write_graph_def(const std::string& path, const Graph& graph, const SaveGraphOptions& options) {
  proto::GraphDef definition;
  GraphWriter writer(definition);
  writer.add(graph.impl());
  const std::string contents = serialize(definition, options.text);
  if (!options.checkpoint.empty()) save_checkpoint(options.checkpoint, writer.variable_values());
  replace_file(path, {contents});
}

}  // namespace rillet::formats
