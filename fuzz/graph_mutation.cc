// Mutations that know what a graph is.
#include <algorithm>
#include <array>

#include "evaluator/wide.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/op_def.h"
#include "mutation.h"
#include "ops/support/host_arrays.h"

namespace rillet::fuzz {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeDef>;

DType any_dtype(Random& random) {
  using enum DType;
  static constexpr std::array kDTypes = {
      float32, float32, float32, float64, int32,   int64,    int64,     uint8,      int8,  int16,
      uint16,  uint32,  uint64,  boolean, float16, bfloat16, complex64, complex128, string};
  return any_of(kDTypes, random);
}

std::vector<proto::Tensor*> constants_in(Nodes& nodes) {
  std::vector<proto::Tensor*> tensors;
  for (proto::NodeDef& node : nodes) {
    for (proto::NodeDef::Attr& attr : *node.mutable_attr()) {
      if (attr.value().has_tensor()) tensors.push_back(attr.mutable_value()->mutable_tensor());
    }
  }
  return tensors;
}

void assign(proto::Tensor& tensor, const Array& value) {
  tensor.Clear();
  formats::to_proto(value, tensor);
}

/// The old elements repeat to fill the new shape.
void resize(proto::Tensor& tensor, const Shape& shape) {
  constexpr int64_t kMostSpelledOut = 512;
  const Array old = formats::to_array(tensor);
  if (old.size() == 0 || shape.num_elements() <= 0 || shape.num_elements() > kMostSpelledOut) {
    assign(tensor, Array::zeros(old.dtype(), {0}));
    tensor.clear_tensor_shape();
    return formats::to_proto(shape, *tensor.mutable_tensor_shape());
  }
  Array result(old.dtype(), shape);
  ops::fill_with(old.view(0, {std::min(old.size(), result.size())}), result);
  assign(tensor, result);
}

void convert(proto::Tensor& tensor, DType dtype) {
  const Array old = formats::to_array(tensor);
  Array result = Array::zeros(dtype, old.shape());
  if (!holds_objects(dtype) && !holds_objects(old.dtype()))
    reference::store<double>(reference::widened<double>(old), result);
  assign(tensor, result);
}

void set_element(proto::Tensor& tensor, Random& random) {
  Array array = formats::to_array(tensor);
  if (array.size() == 0) return;
  const int index = below(array.size(), random);
  if (array.dtype() == DType::string) {
    mutate_bytes(array.mutable_data<std::string>()[index]);
  } else if (is_integer(array.dtype())) {
    reference::store<int64_t>(std::array{any_integer(random)}, array, index);
  } else {
    reference::store<double>(std::array{any_real(random)}, array, index);
  }
  assign(tensor, array);
}

int64_t any_size(Random& random) { return std::max<int64_t>(any_integer(random), 0); }

void reshape(proto::Tensor& tensor, Random& random) {
  Ints sizes = formats::to_shape(tensor.tensor_shape()).to_vector();
  const auto place = sizes.begin() + below(std::ssize(sizes) + 1, random);
  if (place == sizes.end() || one_in(6, random)) {
    sizes.insert(place, below(3, random));
  } else if (one_in(4, random)) {
    sizes.erase(place);
  } else {
    *place = any_size(random);
  }
  resize(tensor, sizes);
}

/// So that shapes which must agree still do.
void resize_alike(const std::vector<proto::Tensor*>& tensors, Random& random) {
  const auto& dims = any_of(tensors, random)->tensor_shape().dim();
  if (dims.empty()) return;
  const int64_t from = any_of(dims, random).size();
  const int64_t to = any_size(random);
  for (proto::Tensor* tensor : tensors) {
    Ints sizes = formats::to_shape(tensor->tensor_shape()).to_vector();
    std::replace(sizes.begin(), sizes.end(), from, to);
    resize(*tensor, sizes);
  }
}

void convert_alike(Nodes& nodes, proto::DataType from, DType to) {
  for (proto::Tensor* tensor : constants_in(nodes)) {
    if (tensor->dtype() == from) convert(*tensor, to);
  }
  for (proto::NodeDef& node : nodes) {
    for (proto::NodeDef::Attr& attr : *node.mutable_attr()) {
      if (attr.value().type() == from)
        attr.mutable_value()->set_type(static_cast<proto::DataType>(to));
    }
  }
}

void mutate_constants(Nodes& nodes, Random& random) {
  const std::vector<proto::Tensor*> tensors = constants_in(nodes);
  if (tensors.empty()) return;
  proto::Tensor& tensor = *any_of(tensors, random);
  const int choice = below(16, random);
  if (choice < 7) return set_element(tensor, random);
  if (choice < 10) return reshape(tensor, random);
  if (choice < 13) return resize_alike(tensors, random);
  if (choice < 15) return convert_alike(nodes, tensor.dtype(), any_dtype(random));
  convert(tensor, any_dtype(random));
}

/// Mostly one that is no constant, since those are the majority.
proto::NodeDef& any_node(Nodes& nodes, Random& random) {
  proto::NodeDef* node = &any_of(nodes, random);
  for (int tries = 0; tries < 8 && node->op() == "Const"; ++tries) node = &any_of(nodes, random);
  return *node;
}

/// Gives an attribute that has a default another value of its kind.
void override_default(proto::NodeDef& node, Random& random) {
  const OpDef* def = find_op(node.op());
  if (def == nullptr || def->attrs.begin() == def->attrs.end()) return;
  const auto& [name, usual] =
      def->attrs.begin()[below(def->attrs.end() - def->attrs.begin(), random)];
  proto::NodeDef::Attr& attr = *node.add_attr();
  attr.set_key(name);
  proto::AttrValue& value = *attr.mutable_value();
  // clang-format off
  switch (usual.kind()) {
    case Attr::Kind::boolean: return value.set_b(!usual.as_bool());
    case Attr::Kind::integer: return value.set_i(any_integer(random));
    case Attr::Kind::real: return value.set_f(static_cast<float>(any_real(random)));
    case Attr::Kind::string: return value.set_s(usual.as_string());
    case Attr::Kind::dtype: return value.set_type(static_cast<proto::DataType>(any_dtype(random)));
    case Attr::Kind::shape: return value.mutable_shape()->add_dim()->set_size(any_size(random));
    case Attr::Kind::integers: return value.mutable_list()->mutable_i()->Add(usual.as_ints().begin(), usual.as_ints().end());
    default: return;
  }
  // clang-format on
}

/// Mostly a relative, which may take the same inputs and attributes.
void replace_op(proto::NodeDef& node, Random& random) {
  static const std::vector<const OpDef*> kOps = all_ops();
  const OpDef* old = find_op(node.op());
  std::vector<const OpDef*> relatives;
  std::copy_if(kOps.begin(), kOps.end(), std::back_inserter(relatives), [&](const OpDef* def) {
    return old != nullptr && def->family == old->family && def->inputs.size() == old->inputs.size();
  });
  node.set_op(any_of(relatives.empty() || one_in(3, random) ? kOps : relatives, random)->name);
}

void rewire(proto::NodeDef& node, const Nodes& nodes, Random& random) {
  auto& inputs = *node.mutable_input();
  const proto::NodeDef& other = any_of(nodes, random);
  // In a function, only a name that is in use is sure to be spelled right.
  const std::string source =
      other.input().empty() || one_in(2, random) ? other.name() : any_of(other.input(), random);
  if (inputs.empty() || one_in(6, random)) return node.add_input(source);
  if (one_in(6, random)) return inputs.RemoveLast();
  any_of(inputs, random) = source;
}

}  // namespace

void mutate_graph(proto::GraphDef& graph, Random& random) {
  auto& functions = *graph.mutable_library()->mutable_function();
  Nodes& nodes = functions.empty() || one_in(2, random)
                     ? *graph.mutable_node()
                     : *any_of(functions, random).mutable_node_def();
  const int choice = below(20, random);
  if (nodes.empty() || choice == 0) return mutate_field(graph, random);
  if (choice < 11) return mutate_constants(nodes, random);
  proto::NodeDef& node = any_node(nodes, random);
  if (choice < 12) return replace_op(node, random);
  if (choice < 13) return rewire(node, nodes, random);
  if (choice < 16 || node.attr().empty()) return override_default(node, random);
  mutate_field(*any_of(*node.mutable_attr(), random).mutable_value(), random);
}

void splice(proto::GraphDef& first, proto::GraphDef second, Random& random) {
  if (first.node().empty() || second.node().empty()) return;
  const std::string prefix = std::to_string(below(1000, random));
  for (proto::NodeDef& node : *second.mutable_node()) {
    node.set_name(prefix + node.name());
    for (std::string& input : *node.mutable_input())
      input.insert(input.starts_with('^') ? 1 : 0, prefix);
  }
  auto& inputs = *any_node(*second.mutable_node(), random).mutable_input();
  if (!inputs.empty())
    (one_in(2, random) ? inputs[0] : any_of(inputs, random)) = first.node().rbegin()->name();
  first.MergeFrom(second);
}

}  // namespace rillet::fuzz
