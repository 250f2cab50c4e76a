#include "formats/tensorflow/tensor_proto.h"

#include <algorithm>
#include <array>
#include <complex>
#include <cstring>

#include "core/dispatch.h"
#include "core/memory_budget.h"
#include "formats/bytes.h"
#include "formats/file.h"
#include "formats/tensorflow/proto/graph.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "formats/tensorflow/variant_proto.h"

namespace rillet::formats {
namespace {

constexpr int kReferenceOffset = proto::DT_FLOAT_REF - proto::DT_FLOAT;
constexpr std::array<std::pair<int, DType>, 5> kQuantizedTypes = {{
    {proto::DT_QINT8, DType::int8},
    {proto::DT_QUINT8, DType::uint8},
    {proto::DT_QINT16, DType::int16},
    {proto::DT_QUINT16, DType::uint16},
    {proto::DT_QINT32, DType::int32},
}};

/// Fills the array with `value(0)` to `value(count - 1)` and then the last of them, or with zeros.
template <class T, class Value>
void fill_repeating_last(Array& array, int count, const Value& value) {
  const std::span elements(static_cast<T*>(array.mutable_raw()), array.size());
  const int given = static_cast<int>(std::min<int64_t>(count, array.size()));
  for (int i = 0; i < given; ++i) elements[i] = value(i);
  std::fill(elements.begin() + given, elements.end(), given > 0 ? elements[given - 1] : T());
}

template <class T, class List>
void fill_from(const List& list, Array& array) {
  if constexpr (kIsComplex<T>) {
    fill_repeating_last<T>(array, list.size() / 2,
                           [&](int i) { return T(list[2 * i], list[2 * i + 1]); });
  } else {
    fill_repeating_last<T>(array, list.size(), [&](int i) { return static_cast<T>(list[i]); });
  }
}

Array from_lists(const proto::Tensor& tensor, const Type& type) {
  Array array(type);
  if (const int given = tensor.string_val_size(); given > 0 && given < array.size())
    require_room(array.size() - given, tensor.string_val(given - 1).size());
  switch (type.dtype) {
      // clang-format off
    case DType::float32: fill_from<float>(tensor.float_val(), array); break;
    case DType::float64: fill_from<double>(tensor.double_val(), array); break;
    case DType::float16:
    case DType::bfloat16: fill_from<uint16_t>(tensor.half_val(), array); break;
    case DType::complex64: fill_from<std::complex<float>>(tensor.scomplex_val(), array); break;
    case DType::complex128: fill_from<std::complex<double>>(tensor.dcomplex_val(), array); break;
    case DType::int8:
    case DType::uint8: fill_from<uint8_t>(tensor.int_val(), array); break;
    case DType::int16:
    case DType::uint16: fill_from<uint16_t>(tensor.int_val(), array); break;
    case DType::int32: fill_from<int32_t>(tensor.int_val(), array); break;
    case DType::int64: fill_from<int64_t>(tensor.int64_val(), array); break;
    case DType::uint32: fill_from<uint32_t>(tensor.uint32_val(), array); break;
    case DType::uint64: fill_from<uint64_t>(tensor.uint64_val(), array); break;
    case DType::boolean: fill_from<bool>(tensor.bool_val(), array); break;
    default: fill_from<std::string>(tensor.string_val(), array);
      // clang-format on
  }
  return array;
}

/// The content holds all the lengths and then all the strings.
Array strings_from_content(std::string_view content, const Type& type) {
  require_intact(std::cmp_less_equal(type.shape.num_elements(), content.size()), "a tensor",
                 "{} bytes cannot hold {}", content.size(), type);
  Array array(type);
  ByteReader reader(content, "a tensor");
  std::vector<uint64_t> lengths(array.size());
  for (uint64_t& length : lengths) length = reader.varint();
  std::transform(lengths.begin(), lengths.end(), array.mutable_data<std::string>().begin(),
                 [&](uint64_t length) { return reader.take(length); });
  return array;
}

}  // namespace

DType to_dtype(int number) {
  if (number > kReferenceOffset) number -= kReferenceOffset;
  for (const auto& [quantized, storage] : kQuantizedTypes) {
    if (number == quantized) return storage;
  }
  return proto::DataType_IsValid(number) && number < kReferenceOffset ? static_cast<DType>(number)
                                                                      : DType::invalid;
}

bool is_quantized(int number) {
  return std::any_of(kQuantizedTypes.begin(), kQuantizedTypes.end(), [&](const auto& type) {
    return number == type.first || number == type.first + kReferenceOffset;
  });
}

DType as_quantized(DType storage) {
  for (const auto& [quantized, stored_as] : kQuantizedTypes) {
    if (storage == stored_as) return static_cast<DType>(quantized);
  }
  return storage;
}

Shape to_shape(const proto::TensorShape& shape) {
  if (shape.unknown_rank()) return Shape::unknown();
  Shape result;
  for (const auto& dim : shape.dim()) {
    require(dim.size() >= kUnknownDim, "a dimension cannot have the size {}", dim.size());
    result.push_back(dim.size());
  }
  return result;
}

Array to_array(const proto::Tensor& tensor) {
  if (tensor.dtype() == proto::DT_VARIANT) return read_variants(tensor);
  return to_array(tensor, {to_dtype(tensor.dtype()), to_shape(tensor.tensor_shape())});
}

Array to_array(const proto::Tensor& elements, const Type& type) {
  expect_readable(type.dtype);
  const size_t bytes = type.bytes();
  const std::string& content = elements.tensor_content();
  if (content.empty()) return from_lists(elements, type);
  if (type.dtype == DType::string) return strings_from_content(content, type);

  require_intact(content.size() == bytes, "a tensor", "{} takes {} bytes, but it has {}", type,
                 bytes, content.size());
  Array array(type);
  std::memcpy(array.mutable_raw(), content.data(), bytes);
  normalize_booleans(array);
  return array;
}

Array parse_tensor(std::string_view serialized) {
  proto::Tensor tensor;
  parse(serialized, "a serialised tensor", tensor);
  return to_array(tensor);
}

void to_proto(const Shape& shape, proto::TensorShape& result) {
  result.set_unknown_rank(!shape.has_rank());
  for (int axis = 0; axis < shape.rank(); ++axis) result.add_dim()->set_size(shape[axis]);
}

void to_proto(const Array& array, proto::Tensor& result) {
  if (array.dtype() == DType::variant) return write_variants(array, result);
  expect_readable(array.dtype());
  require(array.bytes() < INT32_MAX, "{} is too large to serialise", array.type());
  result.set_dtype(static_cast<proto::DataType>(array.dtype()));
  to_proto(array.shape(), *result.mutable_tensor_shape());
  if (array.dtype() == DType::string) {
    for (const std::string& text : array.data<std::string>()) result.add_string_val(text);
  } else {
    result.set_tensor_content(array.borrow().raw(), array.bytes());
  }
}

std::string serialize_tensor(const Array& array) {
  proto::Tensor tensor;
  to_proto(array, tensor);
  return tensor.SerializeAsString();
}

void expect_readable(DType dtype) {
  if (size_of(dtype) == 0 || (holds_objects(dtype) && dtype != DType::string)) {
    fail(ErrorCode::unimplemented, "a tensor of type {} cannot be read or written",
         proto::DataType_Name(static_cast<int>(dtype)));
  }
}

void normalize_booleans(Array& array) {
  if (array.dtype() != DType::boolean) return;
  for (uint8_t& byte : std::span(static_cast<uint8_t*>(array.mutable_raw()), array.size())) {
    byte = byte != 0 ? 1 : 0;
  }
}

}  // namespace rillet::formats
