// A node as the caller states it. Rillet's own nodes do not tell a list of booleans from one of
// integers, or a quantised type from its integer, so the C API keeps the NodeDef as well.
#pragma once

#include "formats/tensorflow/proto/graph.pb.h"
#include "graph/op_def.h"
#include "tensor.h"

namespace rillet::capi {

using proto::AttrValue;
using proto::NodeDef;
using Types = std::vector<TF_DataType>;

/// Null if there is none.
const AttrValue* find_attr(const NodeDef& node, std::string_view name);
/// An empty value under this name, in place of any that was there.
AttrValue& reset_attr(NodeDef& node, std::string_view name);
/// Adds those of `attrs` that the node lacks, but for functions. A tensor gets only its dtype.
void add_missing_attrs(NodeDef& node, const Attrs& attrs);

void set_shape(proto::TensorShape& result, const int64_t* dims, int num_dims);
/// Keeps `dtype`, which may be quantised.
void set_tensor(proto::Tensor& result, const Array& value, int dtype);
void set_tensor(proto::Tensor& result, const TF_Tensor* tensor);
void set_list(AttrValue& value, std::span<const int64_t> values);
void set_list(AttrValue& value, std::span<const float> values);
void set_list(AttrValue& value, std::span<const unsigned char> values);
void set_list(AttrValue& value, std::span<const TF_DataType> values);
void set_strings(AttrValue& value, const void* const* texts, const size_t* lengths, int count);
void set_shapes(AttrValue& value, const int64_t* const* dims, const int* num_dims, int count);

/// Adds the attributes that follow from one argument's inputs. Returns false if one that is there
/// contradicts them.
bool derive_attrs(NodeDef& node, const ArgDef& arg, const Types& types);
/// The type of an output, as the node's attributes spell `inferred`.
TF_DataType stated_type(const NodeDef& node, DType inferred);

/// "list(int)" and so on. Empty if the op has no such attribute.
std::string attr_type(const OpDef& def, std::string_view name);
/// The kind that `attr_type` names, and whether it is a list of those.
std::pair<TF_AttrType, bool> attr_kind(std::string_view type);
/// The attributes without a default that the signature does not mention.
std::vector<std::string> required_attrs(const OpDef& def);

/// Throws `not_found`, as TensorFlow does, if there is none.
const OpDef& op_named(std::string_view name);
/// How many tensors the argument with this name stands for.
int length_of(const std::vector<ArgDef>& args, std::string_view name, const Node& node);

}  // namespace rillet::capi
