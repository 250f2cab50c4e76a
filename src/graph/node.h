// What a graph is made of.
#pragma once

#include <concepts>
#include <deque>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/array.h"
#include "core/device_choice.h"
#include "graph/op_kind.h"
#include "rillet/graph.h"

namespace rillet {

struct Node;
struct OpDef;

/// The elements of an integer scalar or vector, as far as they are known before a run.
using PartialInts = std::vector<std::optional<int64_t>>;

/// What is known of a tensor before a run.
struct TensorInfo {
  /// The dtype is invalid for the output of an op that is not registered.
  Type type = {DType::invalid, Shape::unknown()};
  /// The value, if it is defined.
  Array constant = {};
  /// For shape arithmetic that is only partly known.
  std::optional<PartialInts> ints = {};
  /// What a handle refers to: a variable's value, or an element of a list.
  std::optional<Type> held = {};
  /// The output of a TensorFlow 1 variable, which is read only when its consumer runs.
  bool is_reference = false;
};

/// One output of a node.
struct Output {
  Node* node = nullptr;
  int index = 0;

  const TensorInfo& info() const;
  /// "node:index".
  std::string name() const;
  bool operator==(const Output&) const = default;
};

struct Node {
  std::string name;
  std::string op;
  std::vector<Output> inputs = {};
  std::vector<Node*> control_inputs = {};
  Attrs attrs = {};
  std::string device = {};
  /// The user's code that made the node. Its line is 0 for a loaded one.
  std::source_location where = {};
  /// From a `DeviceScope`. The annotation in a file chooses nothing.
  DeviceChoice choice = {};

  // `Graph::Impl` fills in the rest.
  int id = -1;
  /// Null if the op is not registered, which matters only to a run that needs the node.
  const OpDef* def = nullptr;
  std::vector<TensorInfo> outputs = {};
  /// Whether the number of outputs is unknown, because the op is or an attribute is missing.
  bool has_open_outputs = false;
  /// From `OpDef::expand`.
  FunctionRef expansion = {};

  Output output(int index = 0) { return {this, index}; }
  /// That of its op. One that is not registered counts as a computation.
  OpKind kind() const;
  /// Whether it is of one of these kinds.
  bool is(std::same_as<OpKind> auto... kinds) const { return ((kind() == kinds) || ...); }
  /// The attribute or the op's default for it. The first gives null, the second throws, if neither
  /// exists.
  const Attr* find_attr(std::string_view attr_name) const;
  const Attr& attr(std::string_view attr_name) const;
};

inline const TensorInfo& Output::info() const { return node->outputs[index]; }

/// Throws `error` again, prefixed with the node's op and name and followed by where it was made.
[[noreturn]] void rethrow_at(const Node& node, const Error& error);

struct Graph::Impl : std::enable_shared_from_this<Graph::Impl> {
  /// Adds a node whose inputs are in this graph, under a name that is made unique, and infers its
  /// outputs. Throws, adding nothing, if the op is unknown or the inputs break its rules.
  Node& add(Node node);
  /// Adds a node from a file, whose name must be new. An unknown op or a broken rule is no error
  /// until a run needs the node. Such a node gets more outputs as `output_of` asks for them.
  /// The back edge of a loop may be appended to `Node::inputs` afterwards.
  Node& add_loaded(Node node);
  /// Like `add`, but a broken rule is left for a run to report.
  Node& add_leniently(Node node);
  /// Adds a node whose op and outputs are filled in already. It cannot be found by name.
  Node& append(Node node);
  /// Output `index` of a loaded node. Throws if the op is known to have no such output.
  static Output output_of(Node& node, int64_t index);

  /// Null if there is none.
  Node* find(std::string_view name) const;
  /// The error for an unknown name lists the valid ones.
  Node& node(std::string_view name) const;
  /// By "node" or "node:index".
  Output output(std::string_view name) const;
  void rename(Node& node, const std::string& name);

  /// A deque, so that nodes keep their addresses. A node's id is its place here.
  std::deque<Node> nodes;

 private:
  Node& insert(Node node);
  std::string unique_name(const std::string& wanted);

  std::unordered_map<std::string_view, Node*> by_name_;
  std::unordered_map<std::string, int> next_suffix_;
};

}  // namespace rillet
