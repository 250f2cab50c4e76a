#include "graph/node.h"

#include <algorithm>
#include <charconv>

#include "core/exceptions.h"
#include "graph/derived_attrs.h"
#include "graph/op_context.h"
#include "graph/op_def.h"
#include "rillet/text.h"

namespace rillet {
namespace {

std::vector<const TensorInfo*> input_infos(const Node& node) {
  std::vector<const TensorInfo*> infos;
  infos.reserve(node.inputs.size());
  for (const Output& input : node.inputs) infos.push_back(&input.info());
  return infos;
}

// Finds out as much about the outputs as the node allows.
void infer_leniently(Node& node) {
  node.def = find_op(node.op);
  node.has_open_outputs = true;
  if (node.def == nullptr) return;
  try {
    if (node.is(OpKind::merge) && node.attr("N").as_int() > std::ssize(node.inputs)) {
      // The head of a loop still lacks its back edge, along which the shape may change.
      node.outputs = {{.type = {node.attr("T").as_dtype(), Shape::unknown()},
                       .is_reference = node.def->outputs[0].is_reference},
                      {.type = {DType::int32, {}}}};
      node.has_open_outputs = false;
      return;
    }
    Inference inference(node, input_infos(node));
    node.outputs = inference.declared_outputs();
    node.has_open_outputs = false;
    node.outputs = inference.infer();
  } catch (const std::bad_alloc&) {
    throw;  // No fault of the node's, so it must not be remembered.
  } catch (const std::exception&) {
    return;  // A run that needs the node applies the rules again, and reports it.
  }
}

// How alike two names are: the length of what they share at their starts and ends.
size_t likeness(std::string_view a, std::string_view b) {
  return (std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin()) +
         (std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin());
}

}  // namespace

void derive_attrs(Node& node) {
  const auto args = input_args(*node.def, node.attrs, static_cast<int>(node.inputs.size()));
  for (const ArgDef& arg : node.def->inputs) {
    std::vector<DType> dtypes;
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i] == &arg) dtypes.push_back(node.inputs[i].info().type.dtype);
    }
    if (!arg.count.empty()) node.attrs.set(arg.count, dtypes.size());
    if (arg.is_type_list) {
      node.attrs.set(arg.type_attr, dtypes);
    } else if (!arg.type_attr.empty() && !dtypes.empty() && dtypes[0] != DType::invalid &&
               !(arg.is_reference && dtypes[0] == DType::resource)) {
      node.attrs.set(arg.type_attr, dtypes[0]);
    }
  }
}

std::string Output::name() const { return fmt::format("{}:{}", node->name, index); }

OpKind Node::kind() const { return def != nullptr ? def->kind : kind_of_op(op); }

const Attr* Node::find_attr(std::string_view attr_name) const {
  const Attr* value = attrs.find(attr_name);
  return value != nullptr || def == nullptr ? value : def->attrs.find(attr_name);
}

const Attr& Node::attr(std::string_view attr_name) const {
  const Attr* value = find_attr(attr_name);
  require(value != nullptr, "the attribute '{}' is missing", attr_name);
  return *value;
}

void rethrow_at(const Node& node, const Error& error) {
  std::string message = node.op;
  if (!node.name.empty()) message += fmt::format(" '{}'", node.name);
  message = fmt::format("{}: {}", printable(message), printable_lines(error.what()));
  if (node.where.line() != 0) {
    message += fmt::format("\n  created at {}:{}", node.where.file_name(), node.where.line());
  }
  throw Error(error.code(), message);
}

Node& Graph::Impl::add(Node node) {
  node.name = unique_name(node.name);
  node.def = &get_op(node.op);
  try {
    node.outputs = Inference(node, input_infos(node)).infer();
    derive_attrs(node);
  } catch (...) {
    rethrow_at(node, current_error());
  }
  return insert(std::move(node));
}

Node& Graph::Impl::add_leniently(Node node) {
  node.name = unique_name(node.name);
  infer_leniently(node);
  return insert(std::move(node));
}

Node& Graph::Impl::add_loaded(Node node) {
  require(find(node.name) == nullptr, "two nodes are named '{}'", node.name);
  infer_leniently(node);
  return insert(std::move(node));
}

Node& Graph::Impl::append(Node node) {
  node.id = static_cast<int>(nodes.size());
  return nodes.emplace_back(std::move(node));
}

Node& Graph::Impl::insert(Node node) {
  if (node.def != nullptr && node.def->expand) node.expansion = node.def->expand(node);
  Node& stored = append(std::move(node));
  by_name_.emplace(stored.name, &stored);
  return stored;
}

std::string Graph::Impl::unique_name(const std::string& wanted) {
  std::string name = wanted;
  while (by_name_.contains(name)) name = fmt::format("{}_{}", wanted, ++next_suffix_[wanted]);
  return name;
}

void Graph::Impl::rename(Node& node, const std::string& name) {
  by_name_.erase(node.name);
  node.name = unique_name(name);
  by_name_.emplace(node.name, &node);
}

Output Graph::Impl::output_of(Node& node, int64_t index) {
  constexpr int64_t kMostOpenOutputs = 1 << 16;
  const int64_t limit = node.has_open_outputs ? kMostOpenOutputs : std::ssize(node.outputs);
  if (index < 0 || index >= limit) {
    fail(ErrorCode::not_found, "{} '{}' has no output {}: it has {}", node.op, node.name, index,
         node.outputs.size());
  }
  if (index >= std::ssize(node.outputs)) node.outputs.resize(index + 1);
  return node.output(static_cast<int>(index));
}

Node* Graph::Impl::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

Node& Graph::Impl::node(std::string_view name) const {
  if (Node* found = find(name)) return *found;
  std::vector<std::string> names;
  for (const Node& other : nodes) names.push_back(other.name);
  std::stable_sort(names.begin(), names.end(), [&](const std::string& a, const std::string& b) {
    return likeness(name, a) > likeness(name, b);
  });
  constexpr size_t kNamesShown = 40;
  fail(ErrorCode::not_found, "the graph has no node named '{}'; its nodes are: {}", name,
       join(names, kNamesShown));
}

Output Graph::Impl::output(std::string_view name) const {
  const size_t colon = name.rfind(':');
  if (colon != std::string_view::npos) {
    int64_t index = 0;
    const char* const end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, index);
    if (error == std::errc() && stop == end) return output_of(node(name.substr(0, colon)), index);
  }
  return output_of(node(name), 0);
}

}  // namespace rillet
