#include "models/meta_graph.h"

#include <google/protobuf/arena.h>

#include <algorithm>
#include <array>

#include "formats/file_kinds.h"
#include "formats/tensorflow/model_path.h"
#include "formats/tensorflow/proto/saved_model.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "formats/tensorflow/sorted_table.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/node.h"

namespace rillet::formats {
namespace {

constexpr std::string_view kModel = "a model";
constexpr std::string_view kInitSignature = "__saved_model_init_op";
constexpr std::array kInitCollections = {"saved_model_main_op", "legacy_init_op"};
constexpr std::string_view kTrainSignature = "__saved_model_train_op";

/// In an arena, because a graph is many small messages.
template <class Message>
std::shared_ptr<Message> new_message() {
  const auto arena = std::make_shared<google::protobuf::Arena>();
  return {arena, google::protobuf::Arena::CreateMessage<Message>(arena.get())};
}

/// Much that is no graph parses as one, but then its nodes lack names or ops.
bool is_graph(const proto::GraphDef& graph) {
  return !graph.node().empty() &&
         std::none_of(graph.node().begin(), graph.node().end(),
                      [](const auto& node) { return node.name().empty() || node.op().empty(); });
}

std::set<std::string> tags_of(const proto::MetaGraphDef& meta) {
  return {meta.meta_info_def().tags().begin(), meta.meta_info_def().tags().end()};
}

std::string describe(const std::set<std::string>& tags) {
  return "{" + join({tags.begin(), tags.end()}) + "}";
}

int choose_graph(const proto::SavedModel& model, const std::vector<std::string>& tags) {
  if (tags.empty() && model.meta_graphs_size() == 1) return 0;
  std::set<std::string> wanted(tags.begin(), tags.end());
  if (wanted.empty()) wanted = {"serve"};
  std::vector<std::string> valid;
  for (const proto::MetaGraphDef& meta : model.meta_graphs()) {
    if (tags_of(meta) == wanted) return static_cast<int>(valid.size());
    valid.push_back(describe(tags_of(meta)));
  }
  fail(ErrorCode::not_found, "no graph has the tags {}; the valid sets are: {}", describe(wanted),
       join(valid));
}

MetaGraph graph_of(const std::shared_ptr<proto::SavedModel>& model, const InputFile& file,
                   const std::vector<std::string>& tags) {
  const int place = choose_graph(*model, tags);
  return {{model, model->mutable_meta_graphs(place)},
          parent_path(file.name()),
          file,
          place,
          model->meta_graphs_size()};
}

MetaGraph read_saved_model(InputFile file, const std::vector<std::string>& tags) {
  const auto model = new_message<proto::SavedModel>();
  const std::optional<std::string> problem = try_parse(file, *model);
  const bool is_intact = !problem && !model->meta_graphs().empty();
  if (!is_intact) refuse_known_kind(file, kModel);
  require_intact(is_intact, file.name(), "{}", problem.value_or("it holds no graph"));
  return graph_of(model, file, tags);
}

/// Reads a file whose name says nothing of its format.
MetaGraph read_graph_file(InputFile file, const std::vector<std::string>& tags) {
  auto meta = new_message<proto::MetaGraphDef>();
  const std::optional<std::string> problem = try_parse(file, *meta->mutable_graph_def());
  if (!problem && is_graph(meta->graph_def())) return {meta};
  meta = new_message<proto::MetaGraphDef>();
  if (!try_parse(file, *meta) && is_graph(meta->graph_def())) return {meta};
  const auto model = new_message<proto::SavedModel>();
  if (!try_parse(file, *model) && !model->meta_graphs().empty() &&
      is_graph(model->meta_graphs(0).graph_def())) {
    return graph_of(model, file, tags);
  }
  refuse_known_kind(file, kModel);
  require(!is_sorted_table(file),
          "{} is a checkpoint, which holds weights but no graph. Load the model's graph, and give "
          "this as its checkpoint",
          file.name());
  fail(ErrorCode::data_loss, "{} is truncated, or is no GraphDef or MetaGraph: {}", file.name(),
       problem.value_or("it holds no valid nodes"));
}

const proto::CollectionDef& collection(const proto::MetaGraphDef& meta, std::string_view key) {
  for (const auto& entry : meta.collection_def()) {
    if (entry.key() == key) return entry.value();
  }
  return proto::CollectionDef::default_instance();
}

/// A sparse or ragged tensor is several, whose keys continue its own.
void add_entries(const std::string& key, const proto::TensorInfo& info,
                 Signature::Entries& entries) {
  if (info.has_coo_sparse()) {
    const proto::TensorInfo::CooSparse& sparse = info.coo_sparse();
    entries[key + "/indices"] = {sparse.indices_tensor_name(), {DType::int64, Shape::unknown(2)}};
    entries[key + "/values"] = {sparse.values_tensor_name(),
                                {to_dtype(info.dtype()), Shape::unknown(1)}};
    entries[key + "/dense_shape"] = {sparse.dense_shape_tensor_name(),
                                     {DType::int64, Shape::unknown(1)}};
  } else if (info.has_composite_tensor()) {
    int index = 0;
    for (const proto::TensorInfo& component : info.composite_tensor().components()) {
      add_entries(fmt::format("{}/{}", key, index++), component, entries);
    }
  } else {
    const Shape shape = info.has_tensor_shape() ? to_shape(info.tensor_shape()) : Shape::unknown();
    entries[key] = {info.name(), {to_dtype(info.dtype()), shape}};
  }
}

void correct_declarations(Signature::Entries& entries, const Graph::Impl& graph) {
  for (auto& [key, entry] : entries) {
    if (graph.find(node_of(entry.tensor)) == nullptr) continue;
    try {
      const Type& actual = graph.output(entry.tensor).info().type;
      if (actual.dtype != DType::invalid) entry.spec.dtype = actual.dtype;
      if (!actual.shape.is_compatible_with(entry.spec.shape)) entry.spec.shape = actual.shape;
    } catch (const Error&) {
      continue;  // A tensor that does not exist is an error only for a call of its signature.
    }
  }
}

}  // namespace

std::string node_of(const std::string& tensor) { return tensor.substr(0, tensor.find(':')); }

MetaGraph read_meta_graph(const InputFile& file, const ModelPath& found,
                          const std::vector<std::string>& tags) {
  MetaGraph meta = has_saved_model_name(found.graph_file) ? read_saved_model(file, tags)
                                                          : read_graph_file(file, tags);
  meta.checkpoint = found.checkpoint;
  return meta;
}

Signatures signatures_of(const proto::MetaGraphDef& meta, const Graph& graph) {
  Signatures signatures;
  for (const auto& entry : meta.signature_def()) {
    if (entry.key() == kInitSignature || entry.key() == kTrainSignature) continue;
    Signature& signature = signatures[entry.key()];
    for (const auto& input : entry.value().inputs()) {
      add_entries(input.key(), input.value(), signature.inputs);
    }
    for (const auto& output : entry.value().outputs()) {
      add_entries(output.key(), output.value(), signature.outputs);
    }
    correct_declarations(signature.inputs, graph.impl());
    correct_declarations(signature.outputs, graph.impl());
  }
  return signatures;
}

std::vector<std::string> init_ops_of(const proto::MetaGraphDef& meta) {
  for (const auto& entry : meta.signature_def()) {
    if (entry.key() == kInitSignature && !entry.value().outputs().empty()) {
      return {node_of(entry.value().outputs(0).value().name())};
    }
  }
  for (const std::string_view key : kInitCollections) {
    const auto& nodes = collection(meta, key).node_list().value();
    if (!nodes.empty()) return {node_of(nodes[0])};
  }
  return {};
}

void set_init_op(proto::MetaGraphDef& meta, const std::string& node) {
  for (auto& entry : *meta.mutable_signature_def()) {
    if (entry.key() != kInitSignature) continue;
    for (auto& output : *entry.mutable_value()->mutable_outputs()) {
      output.mutable_value()->set_name(node);
    }
  }
  for (auto& entry : *meta.mutable_collection_def()) {
    if (std::count(kInitCollections.begin(), kInitCollections.end(), entry.key()) == 0) continue;
    entry.mutable_value()->Clear();
    entry.mutable_value()->mutable_node_list()->add_value(node);
  }
}

std::vector<std::string> initializers_of(const proto::MetaGraphDef& meta) {
  std::vector<std::string> nodes;
  for (const std::string& bytes : collection(meta, "local_variables").bytes_list().value()) {
    proto::VariableDef variable;
    parse(bytes, "an item of the collection 'local_variables'", variable);
    nodes.push_back(node_of(variable.initializer_name()));
  }
  for (const std::string& name : collection(meta, "table_initializer").node_list().value()) {
    nodes.push_back(node_of(name));
  }
  return nodes;
}

std::set<std::string> trainable_nodes_of(const proto::MetaGraphDef& meta) {
  const proto::CollectionDef& trainable = collection(meta, "trainable_variables");
  std::set<std::string> nodes;
  for (const std::string& name : trainable.node_list().value()) nodes.insert(node_of(name));
  for (const std::string& bytes : trainable.bytes_list().value()) {
    proto::VariableDef variable;
    parse(bytes, "an item of the collection 'trainable_variables'", variable);
    nodes.insert(node_of(variable.variable_name()));
  }
  return nodes;
}

std::vector<Asset> assets_of(const proto::MetaGraphDef& meta, const std::string& folder) {
  std::vector<Asset> assets;
  const auto add = [&](const proto::AssetFileDef& asset) {
    assets.push_back(
        {asset.tensor_info().name(), join_paths(folder, "assets/" + asset.filename())});
  };
  std::for_each(meta.asset_file_def().begin(), meta.asset_file_def().end(), add);
  if (!assets.empty()) return assets;
  for (const auto& any : collection(meta, "saved_model_assets").any_list().value()) {
    proto::AssetFileDef asset;
    parse(any.value(), "an item of the collection 'saved_model_assets'", asset);
    add(asset);
  }
  return assets;
}

}  // namespace rillet::formats
