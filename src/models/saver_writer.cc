#include "models/saver_writer.h"

#include <algorithm>

#include "formats/tensorflow/proto/saved_model.pb.h"
#include "graph/handles.h"

namespace rillet::formats {
namespace {

class SaverWriter {
 public:
  SaverWriter(GraphWriter& writer, proto::MetaGraphDef& meta) : writer_(writer), meta_(meta) {}

  void write(const SavedState& state) {
    add_reader(state);
    proto::CollectionDef::Strings& all = add_collection("variables");
    proto::CollectionDef::Strings& trainable = add_collection("trainable_variables");
    for (const GraphWriter::WrittenVariable& variable : state.variables) {
      const proto::VariableDef definition = connect(variable);
      all.add_value(definition.SerializeAsString());
      if (definition.trainable()) trainable.add_value(definition.SerializeAsString());
    }
    for (const GraphWriter::WrittenTable& table : state.tables) connect(table);
    describe_saver();
  }

 private:
  proto::CollectionDef::Strings& add_collection(const char* key) {
    proto::MetaGraphDef::Collection& collection = *meta_.add_collection_def();
    collection.set_key(key);
    return *collection.mutable_value()->mutable_bytes_list();
  }

  void add_reader(const SavedState& state) {
    std::vector<std::string> keys;
    for (const GraphWriter::WrittenVariable& variable : state.variables) {
      keys.push_back(state.key_of(variable));
      dtypes_.push_back(variable.dtype);
    }
    for (const GraphWriter::WrittenTable& table : state.tables) {
      std::ranges::copy(state.keys_of(table), std::back_inserter(keys));
      dtypes_.insert(dtypes_.end(),
                     {table.state->key_type().dtype, table.state->value_type().dtype});
    }
    Array names(DType::string, {std::ssize(keys)});
    std::ranges::copy(keys, names.mutable_data<std::string>().begin());
    saved_ = {writer_.add_constant("save/Const", Array::scalar<std::string>("model")),
              writer_.add_constant("save/tensor_names", names),
              writer_.add_constant("save/shape_and_slices", Array(names.type()))};
    reader_ = writer_.add_node("save/RestoreV2", "RestoreV2", saved_, {{"dtypes", dtypes_}});
  }

  std::string next_restored() { return fmt::format("{}:{}", reader_, restored_++); }

  proto::VariableDef connect(const GraphWriter::WrittenVariable& variable) {
    const std::string& node = variable.node;
    const Attrs dtype = {{"dtype", variable.dtype}};
    proto::VariableDef definition;
    definition.set_variable_name(node + ":0");
    definition.set_initializer_name(
        writer_.add_node(node + "/Assign", "AssignVariableOp", {node, next_restored()}, dtype));
    saved_.push_back(
        writer_.add_node(node + "/Read/ReadVariableOp", "ReadVariableOp", {node}, dtype));
    definition.set_snapshot_name(saved_.back() + ":0");
    definition.set_is_resource(true);
    definition.set_trainable(variable.state->trainable);
    restores_.push_back("^" + definition.initializer_name());
    return definition;
  }

  void connect(const GraphWriter::WrittenTable& table) {
    const DType keys = table.state->key_type().dtype;
    const DType values = table.state->value_type().dtype;
    restores_.push_back("^" + writer_.add_node(table.node + "/import", "LookupTableImportV2",
                                               {table.node, next_restored(), next_restored()},
                                               {{"Tin", keys}, {"Tout", values}}));
    const std::string exported =
        writer_.add_node(table.node + "/export", "LookupTableExportV2", {table.node},
                         {{"Tkeys", keys}, {"Tvalues", values}});
    saved_.insert(saved_.end(), {exported, exported + ":1"});
  }

  void describe_saver() {
    const std::string& prefix = saved_.front();
    const std::string saved =
        writer_.add_node("save/SaveV2", "SaveV2", saved_, {{"dtypes", dtypes_}});
    const std::string done = writer_.add_node("save/control_dependency", "Identity",
                                              {prefix, "^" + saved}, {{"T", DType::string}});
    proto::MetaGraphDef::Saver& saver = *meta_.mutable_saver_def();
    saver.set_filename_tensor_name(prefix + ":0");
    saver.set_save_tensor_name(done + ":0");
    saver.set_restore_op_name(writer_.add_node("save/restore_all", "NoOp", restores_, {}));
    saver.set_version(proto::MetaGraphDef::Saver::V2);
  }

  GraphWriter& writer_;
  proto::MetaGraphDef& meta_;
  std::vector<DType> dtypes_;
  std::string reader_;
  int restored_ = 0;
  std::vector<std::string> saved_;     // The inputs of the save op.
  std::vector<std::string> restores_;  // Those of the restore op.
};

}  // namespace

std::string SavedState::key_of(const GraphWriter::WrittenVariable& variable) const {
  return variable.node + key_suffix;
}

// No node's name has a colon, so no variable has either key.
std::array<std::string, 2> SavedState::keys_of(const GraphWriter::WrittenTable& table) const {
  return {table.node + ":keys" + key_suffix, table.node + ":values" + key_suffix};
}

CheckpointContents SavedState::checkpoint() const {
  CheckpointContents contents;
  for (const GraphWriter::WrittenVariable& variable : variables) {
    contents.tensors.emplace(key_of(variable), to_tensor(variable.state->read()));
    if (variable.state->is_quantized) contents.quantized.insert(key_of(variable));
  }
  for (const GraphWriter::WrittenTable& table : tables) {
    const auto [keys, values] = table.state->exported();
    contents.tensors.emplace(keys_of(table)[0], to_tensor(keys));
    contents.tensors.emplace(keys_of(table)[1], to_tensor(values));
  }
  return contents;
}

void write_saver(const SavedState& state, GraphWriter& writer, proto::MetaGraphDef& meta) {
  if (!state.variables.empty() || !state.tables.empty()) SaverWriter(writer, meta).write(state);
}

}  // namespace rillet::formats
