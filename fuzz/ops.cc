// Fuzzes the ops. An input is a GraphDef of a few nodes, whose version number says how to run it.
#include <set>

#include "formats/tensorflow/tensor_proto.h"
#include "graph/handles.h"
#include "mutation.h"
#include "rillet/gradients.h"

namespace rillet::fuzz {
namespace {

using Tensors = std::vector<Tensor>;

/// How much the shape rules know of the graph's constants, which are otherwise fed.
enum class Knowledge : uint8_t { values, integers, shapes, ranks, nothing };
enum class Differentiation : uint8_t { none, by_tape, in_place };

struct Mode {
  static constexpr int kCount = 3 * 5 * 5;

  explicit Mode(uint32_t number)
      : backend(number % 3 == 0 ? Backend::reference : Backend::cpu),
        knowledge(static_cast<Knowledge>(number / 3 % 5)),
        differentiation(static_cast<Differentiation>(std::max<int>(number / 15 % 5, 2) - 2)) {}

  Backend backend;
  Knowledge knowledge;
  Differentiation differentiation;
};

struct Feeds {
  std::vector<Endpoint> names;
  Tensors values;
};

void become_placeholder(proto::NodeDef& node, const Type& type) {
  node.set_op("Placeholder");
  node.clear_attr();
  const auto add_attr = [&](const char* key) {
    node.add_attr()->set_key(key);
    return node.mutable_attr()->rbegin()->mutable_value();
  };
  add_attr("dtype")->set_type(static_cast<proto::DataType>(type.dtype));
  formats::to_proto(type.shape, *add_attr("shape")->mutable_shape());
}

Feeds take_constants(proto::GraphDef& graph, Knowledge knowledge) {
  Feeds feeds;
  for (proto::NodeDef& node : *graph.mutable_node()) {
    if (knowledge == Knowledge::values || node.op() != "Const") continue;
    const auto attr = std::find_if(node.attr().begin(), node.attr().end(),
                                   [](const auto& entry) { return entry.value().has_tensor(); });
    if (attr == node.attr().end()) continue;
    const Array value = formats::to_array(attr->value().tensor());
    if (knowledge == Knowledge::integers && is_integer(value.dtype())) continue;
    Type type = value.type();
    if (knowledge == Knowledge::ranks) type.shape = Shape::unknown(value.rank());
    if (knowledge == Knowledge::nothing) type.shape = Shape::unknown();
    become_placeholder(node, type);
    feeds.names.emplace_back(node.name());
    feeds.values.push_back(to_tensor(value));
  }
  return feeds;
}

/// The nodes that no other uses: their outputs, or themselves if they have none.
struct Ends {
  explicit Ends(Graph::Impl& graph) {
    std::set<const Node*> used;
    for (const Node& node : graph.nodes) {
      for (const Output& input : node.inputs) used.insert(input.node);
    }
    for (Node& node : graph.nodes) {
      if (used.contains(&node)) continue;
      if (node.outputs.empty()) targets.emplace_back(node.name);
      for (int i = 0; i < std::ssize(node.outputs); ++i)
        outputs.push_back(to_tensor(graph, node.output(i)));
    }
  }

  Tensors outputs;
  std::vector<Endpoint> targets;
};

Tensors floating(Tensors tensors) {
  std::erase_if(tensors, [](const Tensor& x) { return !is_floating(real_dtype(x.dtype())); });
  return tensors;
}

void append_connected(const std::vector<Gradient>& gradients, Tensors& results) {
  for (const Gradient& gradient : gradients) {
    if (gradient.connected()) results.push_back(gradient.dense());
  }
}

void differentiate_in_place(const Graph& graph, Tensors& outputs) {
  Tensors sources;
  for (Node& node : graph.impl().nodes) {
    if (node.inputs.empty() && !node.outputs.empty())
      sources.push_back(to_tensor(graph.impl(), node.output()));
  }
  const GraphScope scope(graph);
  append_connected(gradients(floating(outputs), floating(sources)), outputs);
}

Function with_gradients(const Function& forward, const RuntimeOptions& options) {
  const auto body = [forward](const Tensors& inputs) {
    GradientTape tape;
    for (const Tensor& input : floating(inputs)) tape.watch(input);
    Tensors results = forward(inputs);
    append_connected(tape.gradients(floating(results), floating(inputs)), results);
    return results;
  };
  return Function(body, {.runtime = options});
}

}  // namespace

void run(std::string_view input) {
  proto::GraphDef graph;
  if (!graph.ParseFromArray(input.data(), static_cast<int>(input.size()))) return;
  const Mode mode(graph.versions().producer());
  const Feeds feeds = take_constants(graph, mode.knowledge);
  const LoadOptions options = load_options(mode.backend);
  const Model model = load_from_memory(graph.SerializeAsString(), options);

  Ends ends(model.graph().impl());
  if (mode.differentiation == Differentiation::in_place)
    differentiate_in_place(model.graph(), ends.outputs);
  Function function = model.session().callable({ends.outputs.begin(), ends.outputs.end()},
                                               feeds.names, ends.targets);
  if (mode.differentiation == Differentiation::by_tape)
    function = with_gradients(function, options.runtime);
  for (const Tensor& result : function(feeds.values)) to_array(result).clone();
}

bool mutate(std::string& input, Random& random) {
  proto::GraphDef graph;
  if (!graph.ParseFromString(input)) return false;
  if (one_in(2, random))
    graph.mutable_versions()->set_producer(Mode::kCount + below(Mode::kCount, random));
  do {
    attempt([&] { mutate_graph(graph, random); });
  } while (one_in(3, random));
  input = graph.SerializeAsString();
  return true;
}

/// Chains two graphs, so that the compiler has something to fuse.
extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size,
                                            const uint8_t* second, size_t second_size,
                                            uint8_t* result, size_t max_size, unsigned seed) {
  constexpr int kMostNodes = 16;
  Random random(seed);
  proto::GraphDef head;
  proto::GraphDef tail;
  // libFuzzer would spend half of its time on this. An empty result makes it mutate instead.
  if (!one_in(5, random) || !head.ParseFromArray(first, static_cast<int>(first_size)) ||
      !tail.ParseFromArray(second, static_cast<int>(second_size)) ||
      head.node_size() + tail.node_size() > kMostNodes) {
    return 0;
  }
  splice(head, tail, random);
  return head.SerializeToArray(result, static_cast<int>(max_size)) ? head.ByteSizeLong() : 0;
}

}  // namespace rillet::fuzz
