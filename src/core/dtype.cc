#include "rillet/dtype.h"

#include <Eigen/Core>
#include <array>
#include <bit>

#include "core/array.h"

namespace rillet {
namespace {

struct Description {
  std::string_view name = "invalid";
  size_t size = 0;
};

constexpr auto kDescriptions = [] {
  std::array<Description, 24> table;
  const auto describe = [&](DType dtype, std::string_view name, size_t size) {
    table[static_cast<size_t>(dtype)] = {name, size};
  };
  describe(DType::invalid, "invalid", 0);
  describe(DType::boolean, "bool", 1);
  describe(DType::int8, "int8", 1);
  describe(DType::int16, "int16", 2);
  describe(DType::int32, "int32", 4);
  describe(DType::int64, "int64", 8);
  describe(DType::uint8, "uint8", 1);
  describe(DType::uint16, "uint16", 2);
  describe(DType::uint32, "uint32", 4);
  describe(DType::uint64, "uint64", 8);
  describe(DType::float16, "float16", 2);
  describe(DType::bfloat16, "bfloat16", 2);
  describe(DType::float32, "float32", 4);
  describe(DType::float64, "float64", 8);
  describe(DType::complex64, "complex64", 8);
  describe(DType::complex128, "complex128", 16);
  describe(DType::string, "string", sizeof(std::string));
  describe(DType::resource, "resource", sizeof(Handle));
  describe(DType::variant, "variant", sizeof(Handle));
  return table;
}();

// A file may name a dtype that Rillet lacks.
const Description& description_of(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return kDescriptions[index < kDescriptions.size() ? index : 0];
}

}  // namespace

Float16::Float16(float value) : bits(Eigen::numext::bit_cast<uint16_t>(Eigen::half(value))) {}
Float16::operator float() const { return Eigen::numext::bit_cast<Eigen::half>(bits); }

BFloat16::BFloat16(float value) : bits(Eigen::numext::bit_cast<uint16_t>(Eigen::bfloat16(value))) {}
BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16U); }

std::string_view to_string(DType dtype) { return description_of(dtype).name; }

size_t size_of(DType dtype) { return description_of(dtype).size; }

DType dtype_from_name(std::string_view name) {
  for (size_t index = 0; index < kDescriptions.size(); ++index) {
    if (kDescriptions[index].name == name) return static_cast<DType>(index);
  }
  return DType::invalid;
}

}  // namespace rillet
