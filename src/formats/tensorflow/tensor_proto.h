// Dtypes, shapes and tensors as TensorFlow's files hold them.
#pragma once

#include <string>
#include <string_view>

#include "core/array.h"

namespace rillet::proto {
class Tensor;
class TensorShape;
}  // namespace rillet::proto

namespace rillet::formats {

/// A reference type gives the type of its value, and a quantised type the integer that stores it.
/// A number that Rillet has no dtype for is kept, and refused when an array of it is made.
DType to_dtype(int number);
/// Whether a file's dtype is quint8 or one of its kin.
bool is_quantized(int number);
/// The file's number for the quantised type that `storage` stores, or else `storage` itself. No
/// array has such a dtype: it is only for writing.
DType as_quantized(DType storage);
Shape to_shape(const proto::TensorShape& shape);

/// Throws `unimplemented` for a dtype that Rillet cannot read.
Array to_array(const proto::Tensor& tensor);
/// The same for a message that holds only the elements.
Array to_array(const proto::Tensor& elements, const Type& type);

void to_proto(const Shape& shape, proto::TensorShape& result);
void to_proto(const Array& array, proto::Tensor& result);

/// From and to the bytes of a TensorProto.
Array parse_tensor(std::string_view serialized);
std::string serialize_tensor(const Array& array);

/// Throws `unimplemented` unless elements of this dtype can be read from a file.
void expect_readable(DType dtype);
/// Makes every byte of a boolean array 0 or 1, as C++ needs. Other arrays stay as they are.
void normalize_booleans(Array& array);

}  // namespace rillet::formats
