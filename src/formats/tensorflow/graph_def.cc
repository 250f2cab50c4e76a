#include "formats/tensorflow/graph_def.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "core/evictable.h"
#include "core/mutex.h"
#include "core/names.h"
#include "formats/tensorflow/custom_gradient_form.h"
#include "formats/tensorflow/model_files.h"
#include "formats/tensorflow/proto/graph.pb.h"
#include "formats/tensorflow/quantized_types.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/attr_names.h"
#include "graph/handles.h"
#include "graph/op_def.h"
#include "graph/subgraph.h"
#include "rillet/limits.h"

namespace rillet::formats {
namespace {

using NodeDefs = google::protobuf::RepeatedPtrField<proto::NodeDef>;

/// Up to this version of the format, a placeholder's empty shape meant an unknown one.
constexpr int kLastVersionWithoutScalarPlaceholders = 21;

template <class List, class Convert>
auto converted(const List& list, const Convert& convert) {
  std::vector<std::decay_t<decltype(convert(list[0]))>> result;
  result.reserve(list.size());
  for (const auto& item : list) result.push_back(convert(item));
  return result;
}

}  // namespace

/// The functions of GraphDefs. Each is made when a node first names it.
class Library : public std::enable_shared_from_this<Library> {
 public:
  void add(const std::shared_ptr<proto::GraphDef>& definition) {
    for (proto::FunctionDef& function : *definition->mutable_library()->mutable_function()) {
      functions_.try_emplace(function.signature().name(), Entry{&function});
    }
    for (const auto& gradient : definition->library().registered_gradients()) {
      gradients_[gradient.registered_op_type()] = gradient.gradient_func();
    }
    if (!definition->library().function().empty()) definitions_.push_back(definition);
    version_ = definition->versions().producer();
  }

  /// Undefined if the nodes may read any file.
  Tensor files;

  /// That of the last GraphDef.
  int version() const { return version_; }

  /// Null if there is no such function.
  const proto::FunctionDef::Signature* signature(const std::string& name) const {
    const auto found = functions_.find(name);
    return found == functions_.end() ? nullptr : &found->second.definition->signature();
  }

  /// One that is not in the library is an error only when its body is needed.
  FunctionRef function(const std::string& name) {
    const auto found = functions_.find(name);
    if (found == functions_.end()) {
      return std::make_shared<FunctionDef>(name, [name]() -> Subgraph {
        fail(ErrorCode::not_found, "the function '{}' is not in the graph's library", name);
      });
    }
    const std::scoped_lock lock(mutex_);
    Entry& entry = found->second;
    FunctionRef result = entry.function.lock();
    if (result == nullptr) {
      result = std::make_shared<FunctionDef>(name, [self = shared_from_this(), &entry] {
        return self->import_body(*entry.definition);
      });
      entry.function = result;
    }
    return result;
  }

  /// The custom gradient that was saved under this name, or null.
  FunctionRef gradient(const std::string& registered_name) {
    const auto found = gradients_.find(registered_name);
    return found == gradients_.end() ? nullptr : function(found->second);
  }

  Tensor kept_weight(const proto::Tensor& tensor) {
    const std::scoped_lock lock(mutex_);
    const auto kept = weights_.find(&tensor);
    return kept == weights_.end() ? Tensor() : kept->second;
  }

  /// The value of a tensor, also after `keep_weights`.
  Tensor value(const proto::Tensor& tensor) {
    if (Tensor kept = kept_weight(tensor); kept.defined()) return kept;
    Array array = to_array(tensor);
    array.restamp();  // Before there are copies, so that evicting it frees its memory.
    return to_tensor(std::move(array));
  }

 private:
  struct Entry {
    proto::FunctionDef* definition = nullptr;
    std::weak_ptr<const FunctionDef> function;  // Weak, because a function keeps the library.
    int nesting = 0;                            // 0 until it is known.
  };

  int checked_nesting(const std::string& name, int depth);
  Subgraph import_body(proto::FunctionDef& function);
  void keep_weights(proto::NodeDef& definition, const Node& node);

  std::vector<std::shared_ptr<proto::GraphDef>> definitions_;
  int version_ = 0;
  std::unordered_map<std::string_view, Entry> functions_;
  std::unordered_map<std::string, std::string> gradients_;
  std::unordered_map<const proto::Tensor*, Tensor> weights_;
  Mutex mutex_;
};

namespace {

Attr to_attr(const proto::AttrValue::List& list, Library& library) {
  if (!list.s().empty()) return std::vector<std::string>(list.s().begin(), list.s().end());
  if (!list.f().empty()) return std::vector<float>(list.f().begin(), list.f().end());
  if (!list.b().empty()) return Ints(list.b().begin(), list.b().end());
  if (!list.type().empty()) return converted(list.type(), to_dtype);
  if (!list.shape().empty()) return converted(list.shape(), to_shape);
  if (!list.tensor().empty()) {
    return converted(list.tensor(), [&](const auto& tensor) { return library.value(tensor); });
  }
  if (!list.func().empty()) {
    return converted(list.func(), [&](const auto& func) { return library.function(func.name()); });
  }
  return Ints(list.i().begin(), list.i().end());
}

Attr to_attr(const proto::AttrValue& value, Library& library) {
  switch (value.value_case()) {
      // clang-format off
    case proto::AttrValue::kS: return value.s();
    case proto::AttrValue::kI: return value.i();
    case proto::AttrValue::kF: return static_cast<double>(value.f());
    case proto::AttrValue::kB: return value.b();
    case proto::AttrValue::kType: return to_dtype(value.type());
    case proto::AttrValue::kShape: return to_shape(value.shape());
    case proto::AttrValue::kTensor: return library.value(value.tensor());
    case proto::AttrValue::kFunc: return library.function(value.func().name());
    default: return to_attr(value.list(), library);
      // clang-format on
  }
}

void release_elements(proto::Tensor& tensor) {
  std::string().swap(*tensor.mutable_tensor_content());
}

void release_constant(proto::NodeDef& node) {
  for (proto::NodeDef::Attr& attr : *node.mutable_attr()) {
    if (attr.value().has_tensor()) release_elements(*attr.mutable_value()->mutable_tensor());
  }
}

/// An input as a file spells it: "node", "node:1" or "^node", and in a function "node:output:1".
struct InputName {
  explicit InputName(std::string_view text) : is_control(text.starts_with('^')) {
    std::string_view rest = text.substr(is_control ? 1 : 0);
    const auto next_part = [&rest] {
      const std::string_view part = rest.substr(0, rest.find(':'));
      rest.remove_prefix(std::min(part.size() + 1, rest.size()));
      return part;
    };
    node = next_part();
    if (!rest.empty() && (rest.front() < '0' || rest.front() > '9')) output = next_part();
    const char* end = rest.data() + rest.size();
    const auto [stop, error] = std::from_chars(rest.data(), end, index);
    require(rest.empty() || (error == std::errc() && stop == end && index >= 0),
            "'{}' is not the name of an input", text);
  }

  bool is_control;
  std::string_view node;
  std::string_view output;
  int index = 0;
};

/// Adds the nodes of a graph or of a function's body, each after its inputs.
class NodeImporter {
 public:
  NodeImporter(Graph::Impl& graph, Library& library, NodeDefs& nodes)
      : graph_(graph), library_(library), nodes_(nodes) {
    pending_.reserve(nodes.size());
    for (proto::NodeDef& node : nodes) {
      require(pending_.emplace(node.name(), Pending{&node}).second && !graph.find(node.name()),
              "two nodes are named '{}'", node.name());
    }
  }

  /// Calls `added` with the definition of each node that is done.
  void import_all(const std::function<void(proto::NodeDef&)>& added) {
    for (const proto::NodeDef& node : nodes_) import_with_inputs(pending_.at(node.name()), added);
    for (const BackEdge& edge : back_edges_) {
      auto& inputs = edge.merge->inputs;
      inputs.insert(inputs.begin() + edge.position, output(InputName(edge.source)));
    }
  }

  Node& node(std::string_view name) const {
    Node* found = graph_.find(name);
    require(found != nullptr, "there is no node '{}'", name);
    return *found;
  }

  Output output(const InputName& name) const {
    Node& source = node(name.node);
    return Graph::Impl::output_of(source, first_index(source, name.output) + name.index);
  }

 private:
  enum class State : uint8_t { waiting, visiting, done };
  struct Pending {
    proto::NodeDef* definition;
    State state = State::waiting;
    int next_input = 0;
  };
  struct BackEdge {
    Node* merge;
    int position;
    std::string_view source;
  };

  /// A depth-first walk on a stack of its own, since graphs can be a million nodes deep.
  void import_with_inputs(Pending& root, const std::function<void(proto::NodeDef&)>& added) {
    if (root.state == State::done) return;
    std::vector<Pending*> path = {&root};
    while (!path.empty()) {
      Pending& current = *path.back();
      proto::NodeDef& definition = *current.definition;
      current.state = State::visiting;
      if (current.next_input == definition.input_size()) {
        add(definition);
        added(definition);
        current.state = State::done;
        path.pop_back();
        continue;
      }
      const InputName input(definition.input(current.next_input++));
      const auto source = pending_.find(input.node);
      if (source == pending_.end() || is_back_edge(input, definition)) continue;
      require(source->second.state != State::visiting,
              "the graph has a cycle through '{}' and '{}'", input.node, definition.name());
      if (source->second.state == State::waiting) path.push_back(&source->second);
    }
  }

  bool is_back_edge(const InputName& input, const proto::NodeDef& consumer) const {
    if (input.is_control || kind_of_op(consumer.op()) != OpKind::merge) return false;
    const auto source = pending_.find(input.node);
    if (source == pending_.end()) return false;
    const std::string& op = source->second.definition->op();
    return kind_of_op(op) == OpKind::next_iteration;
  }

  void add(const proto::NodeDef& definition) {
    Node node{.name = definition.name(), .op = definition.op(), .device = definition.device()};
    const size_t first_back_edge = back_edges_.size();
    try {
      connect(definition, node);
      convert_attrs(definition, node);
    } catch (const Error& error) {
      rethrow_at(node, error);
    }
    Node& added = graph_.add_loaded(std::move(node));
    for (size_t i = first_back_edge; i < back_edges_.size(); ++i) back_edges_[i].merge = &added;
  }

  void connect(const proto::NodeDef& definition, Node& consumer) {
    int position = 0;
    for (const std::string& text : definition.input()) {
      const InputName input(text);
      if (input.is_control) {
        consumer.control_inputs.push_back(&node(input.node));
      } else if (is_back_edge(input, definition)) {
        back_edges_.push_back({nullptr, position++, text});
      } else {
        consumer.inputs.push_back(output(input));
        ++position;
      }
    }
  }

  void convert_attrs(const proto::NodeDef& definition, Node& node) {
    const OpDef* def = find_op(node.op);
    for (const proto::NodeDef::Attr& attr : definition.attr()) {
      // TensorFlow too ignores what another version of it knew.
      const bool is_known = def == nullptr || may_have_attr(*def, attr.key());
      try {
        node.attrs.set(is_known ? attr.key() : "_ignored_" + attr.key(),
                       to_attr(attr.value(), library_));
      } catch (const Error& error) {
        // A constant that cannot be read counts as a missing op: it harms only runs that need it.
        if (error.code() != ErrorCode::unimplemented) throw;
        node.op += fmt::format("<{}>", proto::DataType_Name(attr.value().tensor().dtype()));
      }
    }
    if (const auto* signature = library_.signature(node.op)) make_call(node, *signature);
    if (node.is(OpKind::identities)) attach_custom_gradient(node);
    restore_custom_gradient(node);
    note_quantized_attrs(definition, node);
    if (library_.files.defined()) bind_to_files(node, library_.files);
    if (node.is(OpKind::placeholder) &&
        library_.version() <= kLastVersionWithoutScalarPlaceholders) {
      const Attr* shape = node.attrs.find("shape");
      if (shape != nullptr && *shape == Attr(Shape())) node.attrs.set("shape", Shape::unknown());
    }
  }

  /// A node may use a function's name as its op.
  void make_call(Node& node, const proto::FunctionDef::Signature& signature) {
    const auto dtype = [](const proto::FunctionDef::Arg& arg) { return to_dtype(arg.type()); };
    node.attrs.set("f", library_.function(node.op));
    node.attrs.set("Tin", converted(signature.input_arg(), dtype));
    node.attrs.set("Tout", converted(signature.output_arg(), dtype));
    node.op = "StatefulPartitionedCall";
  }

  void attach_custom_gradient(Node& node) {
    const Attr* name = node.attrs.find("_gradient_op_type");
    if (name == nullptr) return;
    if (FunctionRef function = library_.gradient(name->as_string())) {
      node.attrs.set("_gradient_function", std::move(function));
    }
  }

  /// Where a named output, which may be a list, starts among the node's outputs.
  int64_t first_index(const Node& source, std::string_view output) const {
    if (output.empty() || source.def == nullptr) return 0;
    const auto pending = pending_.find(source.name);
    const auto* called =
        pending == pending_.end() ? nullptr : library_.signature(pending->second.definition->op());
    int64_t index = 0;
    if (called != nullptr) {
      for (const auto& arg : called->output_arg()) {
        if (arg.name() == output) return index;
        ++index;
      }
    } else {
      for (const ArgDef& arg : source.def->outputs) {
        if (arg.name == output) return index;
        index += arg_length(arg, source);
      }
    }
    fail("{} '{}' has no output named '{}'", source.op, source.name, output);
  }

  Graph::Impl& graph_;
  Library& library_;
  NodeDefs& nodes_;
  std::unordered_map<std::string_view, Pending> pending_;
  std::vector<BackEdge> back_edges_;
};

/// What a call must run besides its results. Older files do not say, and mean every effect.
std::vector<Node*> effects(const proto::FunctionDef& function, Graph::Impl& body) {
  std::vector<Node*> targets = converted(
      function.control_ret(), [&](const auto& entry) { return &body.node(entry.value()); });
  if (!targets.empty()) return targets;
  for (Node& node : body.nodes) {
    if (node.def != nullptr && node.def->stateful) targets.push_back(&node);
  }
  return targets;
}

}  // namespace

/// A function may be imported again, so its large constants are kept, but only as converted.
void Library::keep_weights(proto::NodeDef& definition, const Node& node) {
  for (proto::NodeDef::Attr& attr : *definition.mutable_attr()) {
    if (attr.value().tensor().tensor_content().size() < kSmallestEvictable) continue;
    const Attr* converted = node.attrs.find(attr.key());
    if (converted == nullptr || converted->kind() != Attr::Kind::tensor) continue;
    const std::scoped_lock lock(mutex_);
    weights_.emplace(&attr.value().tensor(), converted->as_tensor());
    release_elements(*attr.mutable_value()->mutable_tensor());
  }
}

/// The length of the longest chain of calls that starts with this function. Bodies hold their
/// callees, so a cycle would never be freed, and a very long chain not without a deep recursion.
int Library::checked_nesting(const std::string& name, int depth) {
  const auto found = functions_.find(name);
  if (found == functions_.end()) return 0;
  Entry& entry = found->second;
  if (depth + std::max(entry.nesting, 1) > limits().max_nesting) {
    fail(ErrorCode::resource_exhausted,
         "functions are nested more than {} deep, the limit max_nesting", limits().max_nesting);
  }
  if (entry.nesting > 0) return entry.nesting;
  int deepest = 0;
  const auto follow = [&](const std::string& callee) {
    deepest = std::max(deepest, checked_nesting(callee, depth + 1));
  };
  for (const proto::NodeDef& node : entry.definition->node_def()) {
    follow(node.op());
    for (const proto::NodeDef::Attr& attr : node.attr()) {
      if (attr.value().has_func()) follow(attr.value().func().name());
      for (const proto::FunctionName& callee : attr.value().list().func()) follow(callee.name());
    }
  }
  return entry.nesting = deepest + 1;
}

Subgraph Library::import_body(proto::FunctionDef& function) {
  const auto& signature = function.signature();
  Subgraph body{.graph = std::make_shared<Graph::Impl>()};
  try {
    {
      const std::scoped_lock lock(mutex_);
      checked_nesting(signature.name(), 0);
    }
    for (const auto& arg : signature.input_arg()) {
      if (arg.type() == proto::DT_INVALID) {
        fail(ErrorCode::unimplemented, "the argument '{}' has no fixed dtype", arg.name());
      }
      const Attrs attrs = {{"dtype", to_dtype(arg.type())}, {"shape", Shape::unknown()}};
      Node& input =
          body.graph->add_loaded({.name = arg.name(), .op = "Placeholder", .attrs = attrs});
      body.inputs.push_back(Graph::Impl::output_of(input, 0));
    }
    NodeImporter importer(*body.graph, *this, *function.mutable_node_def());
    importer.import_all(
        [&](proto::NodeDef& node) { keep_weights(node, body.graph->nodes.back()); });

    std::unordered_map<std::string_view, std::string_view> results;
    for (const auto& entry : function.ret()) results[entry.key()] = entry.value();
    for (const auto& arg : signature.output_arg()) {
      body.outputs.push_back(importer.output(InputName(find_named(results, arg.name(), "result"))));
    }
    body.targets = effects(function, *body.graph);
  } catch (const Error& error) {
    fail(error.code(), "function '{}': {}", signature.name(), error.what());
  }
  return body;
}

GraphImporter::GraphImporter() : library_(std::make_shared<Library>()) {}

void GraphImporter::set_files(Tensor files) const { library_->files = std::move(files); }

void GraphImporter::add_functions(const std::shared_ptr<proto::GraphDef>& definition) {
  library_->add(definition);
}

void GraphImporter::add_nodes(proto::GraphDef& definition, Graph::Impl& graph) const {
  NodeImporter(graph, *library_, *definition.mutable_node()).import_all(release_constant);
}

FunctionRef GraphImporter::function(const std::string& name) const {
  return library_->function(name);
}

Attr GraphImporter::attr(const proto::AttrValue& value) const { return to_attr(value, *library_); }

Tensor GraphImporter::kept_weight(const proto::Tensor& tensor) const {
  return library_->kept_weight(tensor);
}

Graph import_graph(const std::shared_ptr<proto::GraphDef>& definition, FunctionFinder* functions,
                   GraphImporter importer) {
  Graph graph;
  importer.add_functions(definition);
  importer.add_nodes(*definition, graph.impl());
  if (functions != nullptr) *functions = std::bind_front(&GraphImporter::function, importer);
  return graph;
}

}  // namespace rillet::formats
