#include "models/new_saved_model.h"

#include <algorithm>
#include <filesystem>

#include "formats/tensorflow/branch_recovery.h"
#include "formats/tensorflow/graph_writer.h"
#include "formats/tensorflow/loop_variables.h"
#include "formats/tensorflow/proto/saved_model.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/flatten.h"
#include "models/new_objects.h"

namespace rillet::formats {
namespace {

using Entries = google::protobuf::RepeatedPtrField<proto::SignatureDef::Entry>;
using WrittenTable = GraphWriter::WrittenTable;
using WrittenVariable = GraphWriter::WrittenVariable;

void write_entries(const Signature::Entries& entries, const Graph::Impl& graph,
                   const GraphWriter& writer, Entries& result) {
  for (const auto& [key, entry] : entries) {
    const Output output = graph.output(entry.tensor);
    proto::SignatureDef::Entry& written = *result.Add();
    written.set_key(key);
    proto::TensorInfo& info = *written.mutable_value();
    info.set_name(fmt::format("{}:{}", writer.name_of(*output.node), output.index));
    info.set_dtype(static_cast<proto::DataType>(writer.dtype_of(output)));
    to_proto(entry.spec.shape, *info.mutable_tensor_shape());
  }
}

void write_signatures(const LoadedModel& model, const GraphWriter& writer,
                      proto::MetaGraphDef& meta) {
  const Graph::Impl& graph = model.session.graph().impl();
  for (const auto& [key, signature] : model.signatures) {
    proto::MetaGraphDef::Signature& entry = *meta.add_signature_def();
    entry.set_key(key);
    proto::SignatureDef& definition = *entry.mutable_value();
    definition.set_method_name("tensorflow/serving/predict");
    write_entries(signature.inputs, graph, writer, *definition.mutable_inputs());
    write_entries(signature.outputs, graph, writer, *definition.mutable_outputs());
  }
}

/// Adds a node that fills the empty table with its present entries, after the nodes `after`.
std::string add_filling(GraphWriter& writer, const WrittenTable& table,
                        const std::vector<std::string>& after = {}) {
  const auto [keys, values] = table.state->contents();
  std::vector<std::string> inputs = {table.node, writer.add_constant(table.node + "/keys", keys),
                                     writer.add_constant(table.node + "/values", values)};
  for (const std::string& node : after) inputs.push_back("^" + node);
  return writer.add_node(table.node + "/fill",
                         table.state->is_mutable() ? "LookupTableInsertV2" : "LookupTableImportV2",
                         inputs, {{"Tin", keys.dtype()}, {"Tout", values.dtype()}});
}

bool fills_a_table(const Node& node) {
  const auto has_such_node = [](const FunctionRef& function) {
    return std::ranges::any_of(function->body().graph->nodes, fills_a_table);
  };
  return node.op.starts_with("InitializeTable") || node.op.starts_with("LookupTableImport") ||
         std::ranges::any_of(functions_of(node), has_such_node);
}

/// A table without contents is of use only to a graph that fills it.
void expect_filled_tables(const GraphWriter& writer, const Graph::Impl& graph) {
  for (const WrittenTable& table : writer.tables()) {
    if (!table.state->is_initialized() && std::ranges::none_of(graph.nodes, fills_a_table)) {
      fail(ErrorCode::failed_precondition,
           "the table '{}' has no contents to save: run its initialiser first",
           table.state->definition().name);
    }
  }
}

/// Nothing runs before a GraphDef's outputs, so they wait for the table to be filled. A second
/// table remembers that this was done, by having an entry.
void fill_at_first_use(GraphWriter& writer, const WrittenTable& table) {
  const auto add = [&](const char* name, const char* op, const std::vector<std::string>& inputs,
                       const Attrs& attrs) {
    return writer.add_node(fmt::format("{}/{}", table.node, name), op, inputs, attrs);
  };
  constexpr DType kCount = DType::int64;
  const Attrs counts = {{"T", kCount}};
  const std::string fillings =
      add("fillings", "MutableHashTableV2", {}, {{"key_dtype", kCount}, {"value_dtype", kCount}});
  const std::string count = add("count", "LookupTableSizeV2", {fillings}, {});
  const std::string is_filled =
      add("is_filled", "Cast", {count}, {{"SrcT", kCount}, {"DstT", DType::boolean}});
  const std::string branches = add("switch", "Switch", {count, is_filled}, counts);
  const std::string pending = add("pending", "Identity", {branches}, counts);

  const std::string imported = add_filling(writer, table, {pending});
  const std::string noted =
      add("note", "LookupTableInsertV2", {fillings, pending, pending, "^" + imported},
          {{"Tin", kCount}, {"Tout", kCount}});
  const std::string filled = add("filled", "Identity", {pending, "^" + noted}, counts);
  const std::string ready =
      add("ready", "Merge", {filled, branches + ":1"}, {{"T", kCount}, {"N", 2}});
  for (proto::NodeDef* handle : table.handles) handle->add_input("^" + ready);
}

/// A loader feeds the asset's path to the main op. This returns the node that keeps it.
std::string add_asset(GraphWriter& writer, const WrittenVariable& variable,
                      const std::string& file_name, proto::MetaGraphDef& meta) {
  const std::string path = writer.add_constant(variable.node + "/asset", Array::scalar(file_name));
  proto::AssetFileDef& asset = *meta.add_asset_file_def();
  asset.mutable_tensor_info()->set_name(path + ":0");
  asset.set_filename(file_name);
  return writer.add_node(variable.node + "/Assign", "AssignVariableOp", {variable.node, path},
                         {{"dtype", DType::string}});
}

/// Where the state of a SavedModel goes.
struct StatePlan {
  SavedState saved;
  std::vector<WrittenVariable> assets = {};
  /// Those that the main op fills.
  std::vector<WrittenTable> constant_tables = {};
};

/// An object graph's loader runs no main op, so with one all tables are in the checkpoint.
StatePlan plan_state(const GraphWriter& writer, bool has_objects) {
  StatePlan plan{.saved = {.key_suffix = has_objects ? kVariableValueSuffix : ""}};
  for (const WrittenVariable& variable : writer.variables()) {
    const bool is_asset = writer.asset_at(variable.state->read()).has_value();
    (is_asset ? plan.assets : plan.saved.variables).push_back(variable);
  }
  for (const WrittenTable& table : writer.tables()) {
    if (!table.state->is_initialized()) continue;
    const bool is_saved = has_objects || table.state->is_mutable();
    (is_saved ? plan.saved.tables : plan.constant_tables).push_back(table);
  }
  return plan;
}

void write_main_op(const StatePlan& plan, GraphWriter& writer, proto::MetaGraphDef& meta,
                   SavedModelContents& contents) {
  std::vector<std::string> steps;
  UniqueNames file_names;
  for (const WrittenVariable& variable : plan.assets) {
    const Array path = variable.state->read();
    const std::string name =
        file_names.claim(std::filesystem::path(path.item<std::string>()).filename());
    contents.files["assets/" + name] = writer.asset_at(path).value_or("");
    steps.push_back("^" + add_asset(writer, variable, name, meta));
  }
  for (const WrittenTable& table : plan.constant_tables)
    steps.push_back("^" + add_filling(writer, table));
  if (steps.empty()) return;
  proto::MetaGraphDef::Collection& collection = *meta.add_collection_def();
  collection.set_key("saved_model_main_op");
  collection.mutable_value()->mutable_node_list()->add_value(
      writer.add_node("main_op", "NoOp", steps, {}));
}

CheckpointContents variable_values(const GraphWriter& writer) {
  const StatePlan plan = plan_state(writer, false);
  if (!plan.assets.empty()) {
    fail(ErrorCode::unimplemented,
         "the variable '{}' names an asset, which a GraphDef holds only once it is frozen",
         plan.assets[0].state->name());
  }
  return SavedState{.variables = plan.saved.variables}.checkpoint();
}

}  // namespace

SavedModelContents new_saved_model(FlatSignatures signatures) {
  const bool has_objects = std::ranges::any_of(
      signatures, [](const auto& entry) { return has_custom_gradient(*entry.second.body.graph); });
  for (auto& [key, signature] : signatures) {
    signature.body = recover_branches(read_variables_before_loops(signature.body));
    if (has_objects) wrap_in_call(signature);
  }
  const LoadedModel model = model_of(signatures, Session(Graph()));

  proto::SavedModel saved;
  saved.set_saved_model_schema_version(1);
  proto::MetaGraphDef& meta = *saved.add_meta_graphs();
  meta.mutable_meta_info_def()->add_tags("serve");
  GraphWriter writer(*meta.mutable_graph_def(), GraphWriter::Purpose::saved_model);
  writer.add(model.session.graph().impl());
  expect_filled_tables(writer, model.session.graph().impl());
  write_signatures(model, writer, meta);

  const StatePlan plan = plan_state(writer, has_objects);
  SavedModelContents contents{.checkpoint = plan.saved.checkpoint()};
  write_saver(plan.saved, writer, meta);
  write_main_op(plan, writer, meta, contents);
  if (has_objects) write_objects(model, plan.saved, plan.assets, writer, meta, contents.checkpoint);
  contents.files["saved_model.pb"] = serialize(saved);
  return contents;
}

SavedModelContents new_saved_model(const LoadedModel& model) {
  return new_saved_model(flatten_signatures(model));
}

void write_graph_def(const std::string& path, const Graph& graph, const SaveGraphOptions& options) {
  proto::GraphDef definition;
  GraphWriter writer(definition);
  writer.add(graph.impl());
  expect_filled_tables(writer, graph.impl());
  for (const WrittenTable& table : writer.tables()) {
    if (table.state->size() > 0) fill_at_first_use(writer, table);
  }
  const std::string contents = serialize(definition, options.text);
  if (!options.checkpoint.empty()) write_checkpoint(options.checkpoint, variable_values(writer));
  replace_file(path, {contents});
}

}  // namespace rillet::formats
