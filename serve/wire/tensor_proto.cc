#include "wire/tensor_proto.h"

#include <utility>

#include "rillet/limits.h"

namespace rillet::serve {
namespace {

template <class T>
const auto& list_in(const pb::TensorProto& proto) {
  // clang-format off
  if constexpr (std::is_same_v<T, float>) return proto.float_val();
  else if constexpr (std::is_same_v<T, double>) return proto.double_val();
  else if constexpr (std::is_same_v<T, bool>) return proto.bool_val();
  else if constexpr (std::is_same_v<T, int64_t>) return proto.int64_val();
  else if constexpr (std::is_same_v<T, uint32_t>) return proto.uint32_val();
  else if constexpr (std::is_same_v<T, uint64_t>) return proto.uint64_val();
  else if constexpr (std::is_same_v<T, std::complex<float>>) return proto.scomplex_val();
  else if constexpr (std::is_same_v<T, std::complex<double>>) return proto.dcomplex_val();
  else if constexpr (HalfFloat<T>) return proto.half_val();
  else if constexpr (Text<T>) return proto.string_val();
  else return proto.int_val();
  // clang-format on
}

template <class T>
auto& list_to_fill(pb::TensorProto& proto) {
  using List = std::remove_cvref_t<decltype(list_in<T>(proto))>;
  return const_cast<List&>(list_in<T>(proto));
}

template <class T>
Elements<T> listed_elements(const pb::TensorProto& proto) {
  const auto& list = list_in<T>(proto);
  Elements<T> elements;
  if constexpr (Complex<T>) {
    require(list.size() % 2 == 0, "complex numbers come in pairs, not {} parts", list.size());
    for (int at = 0; at < list.size(); at += 2) elements.emplace_back(list[at], list[at + 1]);
  } else if constexpr (HalfFloat<T>) {
    for (const int32_t bits : list) elements.emplace_back().bits = static_cast<uint16_t>(bits);
  } else {
    if constexpr (is_integer(dtype_of<T>) && sizeof(T) < sizeof(int32_t)) {
      for (const int32_t value : list)
        require(std::in_range<T>(value), "{} does not fit {}", value, to_string(dtype_of<T>));
    }
    elements.assign(list.begin(), list.end());
  }
  return elements;
}

template <class T>
Tensor from_list(const pb::TensorProto& proto, const Shape& shape, TensorAllowance& allowance) {
  Elements<T> elements = listed_elements<T>(proto);
  const int64_t missing = shape.num_elements() - std::ssize(elements);
  require(missing >= 0, "{} values are too many for {} elements", elements.size(),
          shape.num_elements());
  const auto last = elements.empty() ? typename Elements<T>::value_type{} : elements.back();
  if constexpr (Text<T>) {
    if (missing > 0) allowance.take({&missing, 1}, last.size());
  }
  elements.resize(shape.num_elements(), last);
  return tensor_from<T>(elements, shape);
}

template <class T>
Tensor from_content(std::string content, const Shape& shape) {
  require(!Text<T>, "strings belong in string_val, not in tensor_content");
  const size_t count = shape.num_elements();
  require(content.size() == count * sizeof(T),
          "tensor_content has {} bytes, and its shape needs {}", content.size(), count * sizeof(T));
  if constexpr (std::is_same_v<T, bool>) {
    require(content.find_first_not_of(std::string_view("\0\1", 2)) == std::string::npos,
            "a bool in tensor_content must be 0 or 1");
  }
  // What comes from the heap is aligned for any element, which a short string's own bytes are not.
  if (content.size() <= sizeof(std::string))
    return Tensor::from_data(dtype_of<T>, shape, content.data(), count);
  const auto owner = std::make_shared<const std::string>(std::move(content));
  return Tensor::wrap(dtype_of<T>, owner->data(), shape, owner);
}

Tensor read_tensor(pb::TensorProto& proto, TensorAllowance& allowance) {
  require(pb::DataType_IsValid(proto.dtype()), "the dtype {} is not supported",
          static_cast<int>(proto.dtype()));
  require(!proto.tensor_shape().unknown_rank(), "a tensor's rank must be known");
  require(proto.tensor_shape().dim_size() <= limits().max_rank, "a tensor has over {} axes",
          limits().max_rank);
  std::vector<int64_t> dims;
  for (const auto& dim : proto.tensor_shape().dim()) dims.push_back(dim.size());
  return with_element_type(static_cast<DType>(proto.dtype()), [&]<class T>() {
    allowance.take(dims, sizeof(T));
    return proto.tensor_content().empty()
               ? from_list<T>(proto, dims, allowance)
               : from_content<T>(std::move(*proto.mutable_tensor_content()), dims);
  });
}

template <class T>
void write_list(std::span<const T> values, pb::TensorProto& proto) {
  auto& list = list_to_fill<T>(proto);
  if constexpr (Complex<T>) {
    for (const T& value : values) {
      list.Add(value.real());
      list.Add(value.imag());
    }
  } else if constexpr (HalfFloat<T>) {
    for (const T& value : values) list.Add(value.bits);
  } else {
    list.Add(values.begin(), values.end());
  }
}

}  // namespace

NamedTensors take_inputs(pb::PredictRequest& request, int64_t max_bytes) {
  TensorAllowance allowance(max_bytes);
  NamedTensors inputs;
  for (auto& [key, proto] : *request.mutable_inputs()) {
    try {
      inputs[key] = read_tensor(proto, allowance);
    } catch (const Error& error) {
      fail(error.code(), "input '{}': {}", key, error.what());
    }
  }
  return inputs;
}

void write_tensor(const Tensor& tensor, bool as_content, pb::TensorProto& proto) {
  proto.set_dtype(static_cast<pb::DataType>(tensor.dtype()));
  write_shape(tensor.shape(), *proto.mutable_tensor_shape());
  with_element_type(tensor.dtype(), [&]<class T>() {
    const std::span<const T> values = tensor.values<T>();
    if (!as_content || Text<T>) return write_list(values, proto);
    proto.mutable_tensor_content()->assign(reinterpret_cast<const char*>(values.data()),
                                           values.size_bytes());
  });
}

void write_shape(const Shape& shape, pb::TensorShapeProto& proto) {
  proto.set_unknown_rank(!shape.has_rank());
  for (const int64_t size : shape) proto.add_dim()->set_size(size);
}

}  // namespace rillet::serve
