#include "node_def.h"

#include "formats/tensorflow/graph_writer.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/node.h"

namespace rillet::capi {

const AttrValue* find_attr(const NodeDef& node, std::string_view name) {
  for (const NodeDef::Attr& attr : node.attr()) {
    if (attr.key() == name) return &attr.value();
  }
  return nullptr;
}

AttrValue& reset_attr(NodeDef& node, std::string_view name) {
  for (NodeDef::Attr& attr : *node.mutable_attr()) {
    if (attr.key() == name) return *attr.mutable_value() = {};
  }
  NodeDef::Attr& attr = *node.add_attr();
  attr.set_key(std::string(name));
  return *attr.mutable_value();
}

void add_missing_attrs(NodeDef& node, const Attrs& attrs) {
  Attrs missing;
  for (const auto& [name, attr] : attrs) {
    if (name.starts_with('_') || find_attr(node, name) != nullptr) continue;
    if (attr.kind() == Attr::Kind::tensor) {
      reset_attr(node, name)
          .mutable_tensor()
          ->set_dtype(static_cast<proto::DataType>(attr.as_tensor().dtype()));
    } else if (attr.kind() != Attr::Kind::function && attr.kind() != Attr::Kind::functions) {
      missing.set(name, attr);
    }
  }
  if (missing.begin() == missing.end()) return;
  proto::GraphDef written;
  formats::GraphWriter(written).add_node("node", node.op(), {}, missing);
  node.mutable_attr()->MergeFrom(written.node(0).attr());
}

void set_shape(proto::TensorShape& result, const int64_t* dims, int num_dims) {
  result.set_unknown_rank(num_dims < 0);
  for (const int64_t size : items(dims, num_dims)) result.add_dim()->set_size(size);
}

void set_tensor(proto::Tensor& result, const Array& value, int dtype) {
  result.Clear();
  formats::to_proto(value.borrow(), result);
  result.set_dtype(static_cast<proto::DataType>(dtype));
}

void set_tensor(proto::Tensor& result, const TF_Tensor* tensor) {
  const Array value = view_of(tensor);
  set_tensor(result, value, tensor->dtype);
}

void set_list(AttrValue& value, std::span<const int64_t> values) {
  value.mutable_list()->mutable_i()->Add(values.begin(), values.end());
}
void set_list(AttrValue& value, std::span<const float> values) {
  value.mutable_list()->mutable_f()->Add(values.begin(), values.end());
}
void set_list(AttrValue& value, std::span<const unsigned char> values) {
  value.mutable_list()->mutable_b()->Add(values.begin(), values.end());
}
void set_list(AttrValue& value, std::span<const TF_DataType> values) {
  value.mutable_list()->mutable_type()->Add(values.begin(), values.end());
}

void set_strings(AttrValue& value, const void* const* texts, const size_t* lengths, int count) {
  AttrValue::List& list = *value.mutable_list();
  for (int i = 0; i < count; ++i) list.add_s(texts[i], lengths[i]);
}

void set_shapes(AttrValue& value, const int64_t* const* dims, const int* num_dims, int count) {
  AttrValue::List& list = *value.mutable_list();
  for (int i = 0; i < count; ++i) set_shape(*list.add_shape(), dims[i], num_dims[i]);
}

bool derive_attrs(NodeDef& node, const ArgDef& arg, const Types& types) {
  const auto state = [&](const std::string& name, const AttrValue& value) {
    const AttrValue* stated = find_attr(node, name);
    if (stated == nullptr) reset_attr(node, name) = value;
    return stated == nullptr || stated->SerializeAsString() == value.SerializeAsString();
  };
  AttrValue value;
  if (!arg.count.empty()) {
    value.set_i(std::ssize(types));
    if (!state(arg.count, value)) return false;
  }
  if (arg.is_type_list) {
    set_list(value, types);
  } else if (arg.type_attr.empty() || types.empty() || types[0] == 0) {
    return true;
  } else {
    value.set_type(static_cast<proto::DataType>(types[0]));
  }
  return state(arg.type_attr, value);
}

TF_DataType stated_type(const NodeDef& node, DType inferred) {
  for (const NodeDef::Attr& attr : node.attr()) {
    const TF_DataType type = value_type(attr.value().type());
    if (type != 0 && formats::to_dtype(type) == inferred) return type;
  }
  return static_cast<TF_DataType>(inferred);
}

const OpDef& op_named(std::string_view name) {
  const OpDef* def = find_op(name);
  if (def == nullptr) fail(ErrorCode::not_found, "Rillet has no op or function named '{}'", name);
  return *def;
}

int length_of(const std::vector<ArgDef>& args, std::string_view name, const Node& node) {
  for (const ArgDef& arg : args) {
    if (arg.name == name) return arg_length(arg, node);
  }
  fail("{} has no argument named '{}'", node.op, name);
}

}  // namespace rillet::capi
