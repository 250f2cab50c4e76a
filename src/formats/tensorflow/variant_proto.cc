#include "formats/tensorflow/variant_proto.h"

#include <typeinfo>

#include "core/limits.h"
#include "formats/bytes.h"
#include "formats/tensorflow/proto/graph.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "graph/tensor_list.h"

namespace rillet::formats {
namespace {

using Variant = proto::Tensor::Variant;

constexpr const char* kListName = "tensorflow::TensorList";
constexpr const char* kOptionalName = "tensorflow::data::Optional";

// Packed variants are parsed one by one, so protobuf's own limit on nesting does not see them.
Array read_item(const proto::Tensor& tensor, int depth) {
  if (depth >= limits().max_nesting) {
    fail(ErrorCode::resource_exhausted, "lists are nested more than {} deep, the limit max_nesting",
         limits().max_nesting);
  }
  return tensor.dtype() == proto::DT_VARIANT ? read_variants(tensor, depth + 1) : to_array(tensor);
}

// The metadata is the number of unset items, their places, the dtype, the limit and the shape.
TensorList read_list(const Variant& variant, int depth) {
  ByteReader reader(variant.metadata(), "a constant list");
  const uint64_t unset = reader.varint();
  require_intact(unset <= variant.metadata().size(), "a constant list", "it has {} unset items",
                 unset);
  std::vector<uint64_t> gaps(unset);
  for (uint64_t& gap : gaps) gap = reader.varint();
  TensorList list;
  list.dtype = to_dtype(static_cast<int>(reader.varint()));
  list.max_size = static_cast<int64_t>(reader.varint());
  proto::TensorShape shape;
  parse(reader.rest(), "the shape of a constant list", shape);
  list.element_shape = to_shape(shape);
  auto gap = gaps.begin();
  const auto add_gaps = [&] {
    for (; gap != gaps.end() && *gap == list.items.size(); ++gap) list.items.emplace_back();
  };
  for (const proto::Tensor& tensor : variant.tensors()) {
    add_gaps();
    const Type& type = list.items.emplace_back(read_item(tensor, depth)).type();
    require_intact(type.dtype == list.dtype, "a constant list", "it is of {}, but holds {}",
                   list.dtype, type);
  }
  add_gaps();
  require_intact(gap == gaps.end(), "a constant list", "its unset items are out of order");
  return list;
}

TensorList read_variant(const Variant& variant, int depth) {
  if (variant.type_name() == kListName) return read_list(variant, depth);
  if (variant.type_name() != kOptionalName && variant.type_name() != "tensorflow::Tensor")
    fail(ErrorCode::unimplemented, "a constant of the kind '{}' cannot be read",
         variant.type_name());
  TensorList components;
  for (const proto::Tensor& tensor : variant.tensors())
    components.items.push_back(read_item(tensor, depth));
  return components;
}

void write_variant(const TensorList& list, Variant& variant) {
  Ints gaps;
  for (int64_t i = 0; i < std::ssize(list.items); ++i) {
    if (list.items[i].defined()) {
      to_proto(list.items[i], *variant.add_tensors());
    } else {
      gaps.push_back(i);
    }
  }
  std::string& metadata = *variant.mutable_metadata();
  variant.set_type_name(list.dtype == DType::invalid ? kOptionalName : kListName);
  if (list.dtype == DType::invalid) return metadata.push_back(list.items.empty() ? 0 : 1);
  append_varint(gaps.size(), metadata);
  for (const int64_t gap : gaps) append_varint(gap, metadata);
  append_varint(static_cast<uint64_t>(list.dtype), metadata);
  append_varint(list.max_size, metadata);
  proto::TensorShape shape;
  to_proto(list.element_shape, shape);
  metadata += shape.SerializeAsString();
}

}  // namespace

Array read_variants(const proto::Tensor& tensor, int depth) {
  const Shape shape = to_shape(tensor.tensor_shape());
  google::protobuf::RepeatedPtrField<Variant> unpacked;
  if (!tensor.tensor_content().empty()) {
    const Array messages = to_array(tensor, {DType::string, shape});
    for (const std::string& bytes : messages.data<std::string>())
      parse(bytes, "a variant", *unpacked.Add());
  }
  const auto& variants = unpacked.empty() ? tensor.variant_val() : unpacked;
  require_intact(shape.num_elements() == variants.size(), "a tensor",
                 "it has {} variants for the shape {}", variants.size(), shape);
  Array array(DType::variant, shape);
  std::ranges::transform(variants, array.mutable_data<Handle>().begin(),
                         [&](const Variant& variant) {
                           return std::make_shared<TensorList>(read_variant(variant, depth));
                         });
  return array;
}

void write_variants(const Array& array, proto::Tensor& result) {
  result.set_dtype(proto::DT_VARIANT);
  to_proto(array.shape(), *result.mutable_tensor_shape());
  for (const Handle& element : array.data<Handle>()) {
    const HostObject* object = element.get();
    if (object == nullptr || typeid(*object) != typeid(TensorList))
      fail(ErrorCode::unimplemented,
           "a variant that is neither a list nor an optional cannot be written");
    write_variant(static_cast<const TensorList&>(*object), *result.add_variant_val());
  }
}

}  // namespace rillet::formats
