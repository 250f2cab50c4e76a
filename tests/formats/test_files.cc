#include "formats/test_files.h"

#include <fmt/core.h>
#include <google/protobuf/text_format.h>
#include <snappy.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>

#include "formats/bytes.h"
#include "formats/file.h"
#include "formats/tensorflow/proto/checkpoint.pb.h"
#include "graph/handles.h"

namespace rillet::testing {
namespace {

namespace fs = std::filesystem;
using formats::Checksum;

template <class T>
std::string fixed(T number) {
  return std::string(formats::bytes_of(number));
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes.push_back(static_cast<char>(number | 0x80));
  return bytes + static_cast<char>(number);
}

/// Appends a block to the file, and returns its place.
std::string append_block(const std::map<std::string, std::string>& records, bool snappy,
                         std::string& file) {
  std::string block;
  std::string last;
  for (const auto& [key, value] : records) {
    const size_t shared =
        std::mismatch(key.begin(), key.end(), last.begin(), last.end()).first - key.begin();
    block += varint(shared) + varint(key.size() - shared) + varint(value.size());
    block += key.substr(shared) + value;
    last = key;
  }
  block += fixed(0U) + fixed(1U);
  std::string stored = block;
  if (snappy) snappy::Compress(block.data(), block.size(), &stored);
  std::string place = varint(file.size()) + varint(stored.size());
  stored.push_back(snappy ? 1 : 0);
  file += stored + fixed(Checksum().add(stored).masked());
  return place;
}

std::string stored_bytes(const Array& array, Checksum& checksum) {
  if (array.dtype() != DType::string) {
    std::string bytes(static_cast<const char*>(array.raw()), array.bytes());
    checksum.add(bytes);
    return bytes;
  }
  std::string lengths;
  std::string texts;
  for (const std::string& text : array.data<std::string>()) {
    lengths += varint(text.size());
    checksum.add(fixed(static_cast<uint32_t>(text.size())));
    texts += text;
  }
  texts.insert(0, fixed(checksum.masked()));
  checksum.add(texts);
  return lengths + texts;
}

std::string variable(const std::string& name, const std::string& dtype, const std::string& dims) {
  return node(name, "VarHandleOp", {},
              attr("dtype", "type: " + dtype) + attr("shape", "shape {" + dims + "}") +
                  attr("shared_name", "s: '" + name + "'"));
}

std::string call(const std::string& name, const std::vector<std::string>& inputs,
                 const std::string& results) {
  return node(name, "StatefulPartitionedCall", inputs,
              attr("f", "func { name: '" + name + "' }") + attr("Tout", "list {" + results + "}"));
}

std::string functions() {
  const auto step = [](const std::string& name, const std::string& op,
                       const std::vector<std::string>& inputs, const std::string& attrs) {
    return node(name, op, inputs, attrs, "node_def");
  };
  const std::string floats = attr("dtype", "type: DT_FLOAT");
  const std::string three = "tensor_shape { dim { size: 3 } } ";
  return R"(function {
      signature { name: 'scale' input_arg { name: 'x' type: DT_FLOAT }
                  input_arg { name: 'w' type: DT_RESOURCE } output_arg { name: 'y' type: DT_FLOAT } }
      ret { key: 'y' value: 'product:z:0' })" +
         step("product", "Mul", {"x", "read:value:0"}, "") +
         step("read", "ReadVariableOp", {"w"}, floats) + R"(} function {
      signature { name: 'restore' input_arg { name: 'prefix' type: DT_STRING }
                  input_arg { name: 'a' type: DT_RESOURCE } input_arg { name: 'b' type: DT_RESOURCE }
                  input_arg { name: 'c' type: DT_RESOURCE } })" +
         step("keys", "Const", {},
              constant_attrs("DT_STRING",
                             three + "string_val: ['w', '_all_variables/0', 'count']")) +
         step("slices", "Const", {}, constant_attrs("DT_STRING", three)) +
         step("stored", "RestoreV2", {"prefix", "keys:output:0", "slices:output:0"},
              attr("dtypes", "list { type: [DT_FLOAT, DT_FLOAT, DT_INT32] }")) +
         step("set_a", "AssignVariableOp", {"a", "stored:tensors:0"}, floats) +
         step("set_b", "AssignVariableOp", {"b", "stored:tensors:1"}, floats) +
         step("set_c", "AssignVariableOp", {"c", "stored:tensors:2"},
              attr("dtype", "type: DT_INT32")) +
         "}";
}

std::string saved_graph() {
  const std::string strings = attr("dtype", "type: DT_STRING");
  const std::string integers = attr("dtype", "type: DT_INT32");
  return node("input_x", "Placeholder", {}, attr("dtype", "type: DT_FLOAT")) +
         node("input_step", "Placeholder", {}, integers) +
         node("prefix", "Placeholder", {}, strings) + node("asset", "Placeholder", {}, strings) +
         variable("Variable", "DT_FLOAT", "dim { size: 2 }") +
         variable("w_1", "DT_FLOAT", "dim { size: 2 }") + variable("count", "DT_INT32", "") +
         variable("asset_path", "DT_STRING", "") +
         node("init", "AssignVariableOp", {"asset_path", "asset"}, strings) +
         node("path", "ReadVariableOp", {"asset_path"}, strings) +
         node("read_note", "ReadFile", {"path"}) +
         call("scale", {"input_x", "w_1"}, "type: DT_FLOAT") +
         call("restore", {"prefix", "Variable", "w_1", "count"}, "") +
         node("increase", "AssignAddVariableOp", {"count", "input_step"}, integers) +
         node("total", "ReadVariableOp", {"count", "^increase"}, integers) +
         node("unused", "NotAnOp", {"input_x"}) + "library {" + functions() + "}";
}

constexpr std::string_view kDescription = R"(
  meta_info_def { tags: 'serve' }
  saver_def { filename_tensor_name: 'prefix:0' restore_op_name: 'restore' }
  asset_file_def { tensor_info { name: 'asset:0' } filename: 'note.txt' }
  signature_def { key: '__saved_model_init_op' value { outputs { value { name: 'init' } } } }
  signature_def { key: 'serving_default' value {
    inputs { key: 'x' value { name: 'input_x:0' dtype: DT_FLOAT
                              tensor_shape { dim { size: -1 } dim { size: 2 } } } }
    outputs { key: 'y' value { name: 'scale:0' dtype: DT_FLOAT } }
    outputs { key: 'note' value { name: 'read_note:0' dtype: DT_STRING } } } }
  signature_def { key: 'add' value {
    inputs { key: 'step' value { name: 'input_step:0' dtype: DT_INT32 tensor_shape {} } }
    outputs { key: 'count' value { name: 'total:0' dtype: DT_INT32 } } } }
  object_graph_def { nodes { variable { name: 'w' trainable: true } }
                     nodes { variable { name: 'w' trainable: true } }
                     nodes { variable { name: 'count' } } })";

}  // namespace

TemporaryFolder::TemporaryFolder() : path_(fs::temp_directory_path() / "rillet test XXXXXX") {
  require(mkdtemp(path_.data()) != nullptr, "cannot make {}", path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(std::string_view name, std::string_view contents) const {
  fs::create_directories(fs::path(path(name)).parent_path());
  std::ofstream(path(name), std::ios::binary) << contents;
  return path(name);
}

std::string TemporaryFolder::read(std::string_view name) const {
  return formats::InputFile(path(name)).read_all();
}

std::string to_binary(const std::string& message_type, const std::string& text) {
  namespace pb = google::protobuf;
  const pb::Descriptor* type =
      pb::DescriptorPool::generated_pool()->FindMessageTypeByName("rillet.proto." + message_type);
  const std::unique_ptr<pb::Message> message(
      pb::MessageFactory::generated_factory()->GetPrototype(type)->New());
  require(pb::TextFormat::ParseFromString(text, message.get()), "this is no {}: {}", message_type,
          text);
  return message->SerializeAsString();
}

std::string node(const std::string& name, const std::string& op,
                 const std::vector<std::string>& inputs, const std::string& attrs,
                 const std::string& field) {
  std::string text = fmt::format("{} {{ name: '{}' op: '{}' ", field, name, op);
  for (const std::string& input : inputs) text += fmt::format("input: '{}' ", input);
  return text + attrs + "}\n";
}

std::string attr(const std::string& key, const std::string& value) {
  return fmt::format("attr {{ key: '{}' value {{ {} }} }} ", key, value);
}

std::string constant_attrs(const std::string& dtype, const std::string& fields) {
  return attr("dtype", "type: " + dtype) +
         attr("value", "tensor { dtype: " + dtype + " " + fields + "}");
}

std::string sorted_table(const std::map<std::string, std::string>& records, bool snappy) {
  std::string file;
  std::map<std::string, std::string> index;
  std::map<std::string, std::string> block;
  for (const auto& [key, value] : records) {
    block[key] = value;
    if (block.size() < 2 && key != records.rbegin()->first) continue;
    index[key] = append_block(block, snappy, file);
    block.clear();
  }
  std::string footer = append_block({}, false, file);
  footer += append_block(index, snappy, file);
  footer.resize(40);
  return file + footer + fixed(uint64_t{0xdb4775248b80fb57});
}

void write_checkpoint(const TemporaryFolder& folder, const std::string& prefix,
                      const NamedTensors& tensors, int shards, bool snappy) {
  std::map<std::string, std::string> index = {
      {"", to_binary("BundleHeader", fmt::format("num_shards: {}", shards))}};
  std::vector<std::string> data(shards);
  for (const auto& [key, tensor] : tensors) {
    const int shard = static_cast<int>(index.size() % shards);
    Checksum checksum;
    const std::string bytes = stored_bytes(to_array(tensor), checksum);
    proto::BundleEntry entry;
    entry.set_dtype(static_cast<proto::DataType>(tensor.dtype()));
    for (const int64_t size : tensor.shape()) entry.mutable_shape()->add_dim()->set_size(size);
    entry.set_shard_id(shard);
    entry.set_offset(std::ssize(data[shard]));
    entry.set_size(std::ssize(bytes));
    entry.set_crc32c(checksum.masked());
    index[key] = entry.SerializeAsString();
    data[shard] += bytes;
  }
  folder.write(prefix + ".index", sorted_table(index, snappy));
  for (int shard = 0; shard < shards; ++shard) {
    folder.write(fmt::format("{}.data-{:05}-of-{:05}", prefix, shard, shards), data[shard]);
  }
}

std::string write_saved_model(const TemporaryFolder& folder) {
  folder.write("model/saved_model.pb",
               to_binary("SavedModel", fmt::format("meta_graphs {{ graph_def {{ {} }} {} }}",
                                                   saved_graph(), kDescription)));
  folder.write("model/assets/note.txt", "hello");
  const std::string keys = to_binary("TrackableObjectGraph", R"(
      nodes { attributes { checkpoint_key: 'w' } }
      nodes { attributes { checkpoint_key: '_all_variables/0' } }
      nodes { attributes { checkpoint_key: 'count' } })");
  write_checkpoint(folder, "model/variables/variables",
                   {{"w", Tensor::of({2.0F, 3.0F})},
                    {"_all_variables/0", Tensor::of({2.0F, 3.0F})},
                    {"count", Tensor::scalar(10)},
                    {"_CHECKPOINTABLE_OBJECT_GRAPH", Tensor::scalar(keys)}});
  return folder.path("model");
}

std::string sample_path(const std::string& name) { return RILLET_SAMPLE_FILES "/" + name; }

std::string tf_records(const std::vector<std::string>& records) {
  std::string file;
  for (const std::string& record : records) {
    for (const std::string& part : {fixed(uint64_t{record.size()}), record}) {
      file += part + fixed(Checksum().add(part).masked());
    }
  }
  return file;
}

}  // namespace rillet::testing
