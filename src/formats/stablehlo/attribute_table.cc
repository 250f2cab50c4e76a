#include "formats/stablehlo/attribute_table.h"

#include <algorithm>
#include <cstring>

#include "core/limits.h"

namespace rillet::stablehlo {
namespace {

enum class BuiltinCode : uint8_t { dictionary = 1, string = 2 };

enum class AttributeCode : uint8_t {
  // clang-format off
  array = 1, boolean, comparison_direction, comparison_type, api_version, dictionary, fft_type,
  floating, integer, precision = 11, rng_algorithm, rng_distribution, string, tensor, transpose,
  // clang-format on
};

enum class TypeCode : uint8_t {
  // clang-format off
  complex = 1, tensor = 20, bounded_tensor, token, tuple, quantized, unranked_tensor,
  quantized_per_axis = 30,
  // clang-format on
};

// Tuples that each hold the last one twice would grow exponentially.
constexpr size_t kLargestTuple = 4096;

template <class Code>
Code read_code(Cursor& bytes) {
  return static_cast<Code>(std::min<uint64_t>(bytes.number(), UINT8_MAX));
}

void check_depth(int depth) {
  if (depth > limits().max_nesting) {  // Also stops an entry that refers to itself.
    fail(ErrorCode::resource_exhausted,
         "attributes or types are nested more than {} deep, the limit max_nesting",
         limits().max_nesting);
  }
}

ValueType element_type(TypeCode code) {
  using enum DType;
  static const std::map<int, DType> kDTypes = {
      {0, boolean}, {2, bfloat16}, {3, float16}, {4, float32}, {5, float64},
      {9, int64},   {11, int8},    {12, int16},  {13, int32},  {14, int64},
      {16, uint8},  {17, uint16},  {18, uint32}, {19, uint64}};
  const auto found = kDTypes.find(static_cast<int>(code));
  if (found != kDTypes.end()) return {{{found->second, {}}}};
  const bool is_quantized = code == TypeCode::quantized || code == TypeCode::quantized_per_axis;
  return {.unsupported = is_quantized ? "quantised types"
                                      : fmt::format("the VHLO type {}, such as an 8-bit float or a "
                                                    "4-bit integer",
                                                    static_cast<int>(code))};
}

// Blank for a type that Rillet lacks.
Attribute read_number(Cursor& bytes, const ValueType& type) {
  if (type.tensors.size() != 1 || is_complex(type.tensors[0].dtype)) return {};
  Array number(type.tensors[0].dtype, {});
  const int64_t bits = number.bytes() == 1 ? bytes.byte() : bytes.signed_number();
  if (number.dtype() == DType::boolean) return {int64_t{bits != 0}};
  std::memcpy(number.mutable_raw(), &bits, number.bytes());
  if (is_floating(number.dtype())) return {number.to_double()};
  return {number.to_int()};
}

// Eight to a byte. One byte of equal bits stands for any number.
Array unpack_bools(std::string_view bits, const Type& type) {
  if (bits == std::string_view("\0", 1) || bits == "\xff") return Array::scalar(bits[0] != 0);
  expect(bits.size() == (type.bytes() + 7) / 8, "a constant has the wrong size");
  Array bools(type);
  const std::span<bool> elements = bools.mutable_data<bool>();
  for (size_t i = 0; i < elements.size(); ++i)
    elements[i] = (static_cast<uint8_t>(bits[i / 8]) >> (i % 8) & 1U) != 0;
  return bools;
}

Constant read_constant(Cursor& bytes, TypeRef declared) {
  const std::string_view data = bytes.blob();
  if (!declared->unsupported.empty()) return {std::move(declared), {}};
  expect(declared->tensors.size() == 1 && declared->tensors[0].shape.is_fully_known(),
         "a constant has no static shape");
  Type type = declared->tensors[0];
  if (type.dtype == DType::boolean) return {std::move(declared), unpack_bools(data, type)};
  if (data.size() == size_of(type.dtype)) type.shape = {};
  expect(data.size() == type.bytes(), "a constant has the wrong size");
  Array elements(type);
  std::ranges::copy(data, static_cast<char*>(elements.mutable_raw()));
  elements.restamp();
  return {std::move(declared), std::move(elements)};
}

}  // namespace

AttributeTable::AttributeTable(Cursor sizes, Cursor data, std::span<const std::string_view> strings,
                               std::span<const std::string_view> dialects)
    : strings_(strings) {
  const size_t attributes = sizes.count();
  const size_t types = sizes.count();
  const auto list = [&](auto& entries, size_t count) {
    while (entries.size() < count) {
      const std::string_view dialect = item_at(dialects, sizes.number());
      for (size_t left = sizes.count(); left > 0; --left) {
        const auto [size, is_encoded] = sizes.flagged();
        entries.push_back({is_encoded ? dialect : "", data.take(size)});
      }
    }
  };
  list(attributes_, attributes);
  list(types_, types);
}

AttributeRef AttributeTable::attribute(uint64_t index, int depth) {
  check_depth(depth);
  Entry<AttributeRef>& entry = item_at(attributes_, index);
  if (entry.decoded != nullptr) return entry.decoded;
  Cursor bytes(entry.bytes);
  Attribute decoded;
  if (entry.dialect == "vhlo") decoded = read_attribute(bytes, depth + 1);
  if (entry.dialect == "builtin") decoded = read_builtin_attribute(bytes, depth + 1);
  return entry.decoded = std::make_shared<const Attribute>(std::move(decoded));
}

TypeRef AttributeTable::type(uint64_t index, int depth) {
  check_depth(depth);
  Entry<TypeRef>& entry = item_at(types_, index);
  if (entry.decoded != nullptr) return entry.decoded;
  Cursor bytes(entry.bytes);
  return entry.decoded = std::make_shared<const ValueType>(
             entry.dialect == "vhlo" ? read_type(bytes, depth + 1)
                                     : ValueType{.unsupported = "types of other dialects"});
}

Attribute AttributeTable::read_builtin_attribute(Cursor& bytes, int depth) {
  const auto code = read_code<BuiltinCode>(bytes);
  if (code == BuiltinCode::dictionary) return {read_dictionary(bytes, depth)};
  if (code == BuiltinCode::string) return {item_at(strings_, bytes.number())};
  return {};
}

Attribute AttributeTable::read_attribute(Cursor& bytes, int depth) {
  using enum AttributeCode;
  switch (read_code<AttributeCode>(bytes)) {
    case array: {
      std::vector<AttributeRef> items(bytes.count());
      for (AttributeRef& item : items) item = attribute(bytes.number(), depth);
      return {std::move(items)};
    }
    case dictionary:
      return {read_dictionary(bytes, depth)};
    case string:
      return {item_at(strings_, bytes.number())};
    case floating:
    case integer:
      return read_number(bytes, *type(bytes.number(), depth));
    case tensor:
      return {read_constant(bytes, type(bytes.number(), depth))};
    case boolean:
    case comparison_direction:
    case comparison_type:
    case api_version:
    case fft_type:
    case precision:
    case rng_algorithm:
    case rng_distribution:
    case transpose:
      return {static_cast<int64_t>(bytes.number())};
    default:
      return {};
  }
}

Dictionary AttributeTable::read_dictionary(Cursor& bytes, int depth) {
  Dictionary entries;
  for (size_t left = bytes.count(); left > 0; --left) {
    const AttributeRef key = attribute(bytes.number(), depth);
    const auto* name = std::get_if<std::string_view>(&key->value);
    expect(name != nullptr, "a dictionary's key is no string");
    entries.emplace(*name, attribute(bytes.number(), depth));
  }
  return entries;
}

ValueType AttributeTable::read_type(Cursor& bytes, int depth) {
  switch (const auto code = read_code<TypeCode>(bytes)) {
    case TypeCode::complex: {
      const std::vector<Type> part = type(bytes.number(), depth)->tensors;
      expect(part.size() == 1, "a complex number has no parts");
      return {{{part[0].dtype == DType::float64 ? DType::complex128 : DType::complex64, {}}}};
    }
    case TypeCode::bounded_tensor:
      bytes.number();  // The bounds of its dynamic sizes.
      return read_tensor_type(bytes, depth);
    case TypeCode::tensor:
      return read_tensor_type(bytes, depth);
    case TypeCode::unranked_tensor:
      return {.unsupported = "tensors of unknown rank"};
    case TypeCode::token:
      return {.tensors = {{DType::boolean, {}}}, .is_token = true};
    case TypeCode::tuple:
      return read_tuple_type(bytes, depth);
    default:
      return element_type(code);
  }
}

ValueType AttributeTable::read_tensor_type(Cursor& bytes, int depth) {
  const auto rank = static_cast<int64_t>(bytes.count());
  check_rank(rank);
  Ints sizes(rank);
  for (int64_t& size : sizes) size = std::max(bytes.signed_number(), kUnknownDim);
  const TypeRef element = type(bytes.number(), depth);
  if (!element->unsupported.empty()) return *element;
  expect(element->tensors.size() == 1, "a tensor holds tuples");
  return {{{element->tensors[0].dtype, sizes}}};
}

ValueType AttributeTable::read_tuple_type(Cursor& bytes, int depth) {
  ValueType tuple;
  for (size_t left = bytes.count(); left > 0; --left) {
    const TypeRef element = type(bytes.number(), depth);
    if (!element->unsupported.empty()) return *element;
    if (tuple.tensors.size() + element->tensors.size() > kLargestTuple)
      return {.unsupported = fmt::format("tuples of more than {} tensors", kLargestTuple)};
    tuple.tensors.insert(tuple.tensors.end(), element->tensors.begin(), element->tensors.end());
    tuple.element_sizes.push_back(std::ssize(element->tensors));
  }
  return tuple;
}

}  // namespace rillet::stablehlo
