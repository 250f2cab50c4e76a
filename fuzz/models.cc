// Fuzzes the reading of models. An input's first byte says what kind of file the rest is.
#include "formats/tensorflow/proto/saved_model.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "formats/test_files.h"
#include "graph/handles.h"
#include "mutation.h"
#include "rillet/rillet.h"

namespace rillet::fuzz {
namespace {

using testing::attr;
using testing::node;
using Tensors = std::vector<Tensor>;

enum Kind : uint8_t { kSavedModel, kMetaGraph, kGraph, kKinds };

Kind kind_of(std::string_view input) { return Kind(static_cast<uint8_t>(input[0]) % kKinds); }

/// The tests' SavedModel, by the names of its files. Every input is loaded with its weights.
const std::map<std::string, std::string>& sample_files() {
  static const auto kFiles = [] {
    const testing::TemporaryFolder folder;
    testing::write_saved_model(folder);
    std::map<std::string, std::string> files;
    for (const std::string name : {"saved_model.pb", "assets/note.txt", "variables/variables.index",
                                   "variables/variables.data-00000-of-00001"}) {
      files["model/" + name] = folder.read("model/" + name);
    }
    return files;
  }();
  return kFiles;
}

Model load_input(Kind kind, std::string_view contents) {
  MemoryFiles files(sample_files().begin(), sample_files().end());
  const std::string path = kind == kSavedModel ? "model/saved_model.pb" : "graph";
  files[path] = contents;
  LoadOptions options = load_options();
  if (kind == kMetaGraph) options.checkpoint = "model/variables/variables";
  return load_from_memory(files, path, options);
}

Tensor value_for(const TensorSpec& spec) {
  Shape shape = spec.shape.has_rank() ? spec.shape : Shape();
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = shape[axis] < 0 ? 2 : shape[axis];
  return to_tensor(Array::zeros(spec.dtype, shape));
}

void call(const Model& model, const Signature& signature) {
  NamedTensors feeds;
  for (const auto& [key, entry] : signature.inputs) feeds[entry.tensor] = value_for(entry.spec);
  std::vector<std::string> fetches;
  for (const auto& [key, entry] : signature.outputs) fetches.push_back(entry.tensor);
  for (const Tensor& result : model.run(fetches, feeds)) to_string(result);
}

void call_all(const Model& model) {
  attempt([&] { call(model, model.summary().likely_signature); });
  for (const auto& entry : model.signatures()) attempt([&] { call(model, entry.second); });
}

// Seeds.

std::string control_flow_graph() {
  const Graph graph;
  const GraphScope scope(graph);
  const Tensor x = placeholder(DType::float32, {3, 2}, "x");
  const Tensor chosen = cond(sum(x) > 0, [&] { return sin(x); }, [&] { return x + 1; });
  scan([](const Tensor& state, const Tensor& row) { return tanh(state + row); }, chosen,
       zeros({2}));
  const testing::TemporaryFolder folder;
  save_graph(folder.path("graph"), graph);
  return folder.read("graph");
}

/// TensorFlow 1's form of: while (x < 3) x = exp(x).
std::string frame_graph() {
  const std::string frame = attr("frame_name", "s: 'loop'");
  return node("x", "Placeholder", {}, attr("dtype", "type: DT_FLOAT")) +
         node("limit", "Const", {}, testing::constant_attrs("DT_FLOAT", "float_val: 3")) +
         node("enter", "Enter", {"x"}, frame) + node("bound", "Enter", {"limit"}, frame) +
         node("merge", "Merge", {"enter", "next"},
              attr("N", "i: 2") + attr("T", "type: DT_FLOAT")) +
         node("less", "Less", {"merge", "bound"}) + node("go", "LoopCond", {"less"}) +
         node("switch", "Switch", {"merge", "go"}) + node("exp", "Exp", {"switch:1"}) +
         node("next", "NextIteration", {"exp"}) + node("exit", "Exit", {"switch"});
}

/// Lists the sample's function "scale" as the attribute `__call__`.
constexpr const char* kObjectFunctions = R"(
  nodes { children { node_id: 1 local_name: '__call__' } }
  concrete_functions { key: 'scale' value { bound_inputs: 0 canonicalized_input_signature {
    tuple_value { values { tuple_value { values { tensor_spec_value { dtype: DT_FLOAT } } } }
                  values { dict_value { fields { key: 'training' value { bool_value: false } } } } }
  } } })";

std::string with_functions(proto::SavedModel model) {
  proto::SavedObjectGraph& objects = *model.mutable_meta_graphs(0)->mutable_object_graph_def();
  proto::SavedObjectGraph listed;
  listed.ParseFromString(testing::to_binary(
      "ObjectFunctions",
      std::string(kObjectFunctions) + "nodes { function { concrete_functions: 'scale' } }"));
  for (int i = 0; i < listed.nodes_size(); ++i)
    objects.mutable_nodes(i)->MergeFrom(listed.nodes(i));
  *objects.mutable_concrete_functions() = listed.concrete_functions();
  return model.SerializeAsString();
}

// Mutation.

/// Text stays text, and now and then becomes binary, or the reverse.
template <class Message, class GraphOf>
bool mutate_as(std::string& input, const GraphOf& graph_of, Random& random) {
  Message message;
  formats::InputFile file("input", std::string_view(input).substr(1));
  if (formats::try_parse(file, message)) return false;
  proto::GraphDef* graph = graph_of(message);
  if (graph != nullptr && one_in(2, random)) {
    mutate_graph(*graph, random);
  } else {
    mutate_field(message, random);
  }
  input = input[0] + formats::serialize(
                         message, formats::is_text(file) ? !one_in(2, random) : one_in(50, random));
  return true;
}

}  // namespace

std::vector<std::string> seeds() {
  proto::SavedModel model;
  model.ParseFromString(sample_files().at("model/saved_model.pb"));
  const proto::MetaGraphDef& meta = model.meta_graphs(0);
  const auto input = [](Kind kind, const std::string& file) {
    return static_cast<char>(kind) + file;
  };
  std::vector<std::string> all = {input(kSavedModel, with_functions(model)),
                                  input(kGraph, control_flow_graph()), input(kGraph, frame_graph()),
                                  input(kGraph, testing::to_binary("GraphDef", frame_graph()))};
  for (const bool as_text : {false, true}) {
    all.push_back(input(kSavedModel, formats::serialize(model, as_text)));
    all.push_back(input(kMetaGraph, formats::serialize(meta, as_text)));
    all.push_back(input(kGraph, formats::serialize(meta.graph_def(), as_text)));
  }
  return all;
}

void run(std::string_view input) {
  if (input.empty()) return;
  const Model model = load_input(kind_of(input), input.substr(1));
  call_all(model);
  // One further use for each input, so that all stay quick.
  switch (input.size() % 5) {
    case 0:
      to_dot(model);
      break;
    case 1:
      model.function("__call__")({Tensor::scalar(1.0F)});
      break;
    case 2:
      call_all(model.variables_to_constants());
      break;
    case 3:
      call_all(model.constants_to_variables());
      break;
    default:
      call_all(model.submodel({}));
  }
}

bool mutate(std::string& input, Random& random) {
  if (input.empty() || one_in(3, random)) return false;
  if (kind_of(input) == kGraph)
    return mutate_as<proto::GraphDef>(input, [](auto& graph) { return &graph; }, random);
  if (kind_of(input) == kMetaGraph)
    return mutate_as<proto::MetaGraphDef>(
        input, [](auto& meta) { return meta.mutable_graph_def(); }, random);
  const auto first_graph = [](proto::SavedModel& model) {
    return model.meta_graphs().empty() ? nullptr
                                       : model.mutable_meta_graphs(0)->mutable_graph_def();
  };
  return mutate_as<proto::SavedModel>(input, first_graph, random);
}

}  // namespace rillet::fuzz
