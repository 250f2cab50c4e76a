#include "elements.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "emulator.h"

namespace emulator {
namespace {

constexpr int kFloat16Fraction = 10;
constexpr int kLowestFloat16Exponent = -14;
constexpr uint16_t kFloat16Infinity = 0x7c00;

double from_float16(uint16_t bits) {
  const int exponent = bits >> kFloat16Fraction & 31;
  const int fraction = bits & 1023;
  const double size =
      exponent == 31 ? (fraction == 0 ? INFINITY : NAN)
                     : std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
  return bits >> 15 != 0 ? -size : size;
}

uint16_t to_float16(double x) {
  const double size = std::abs(rounded(x, Element::float16));
  const int sign = std::signbit(x) ? 0x8000 : 0;
  if (std::isnan(x)) return kFloat16Infinity | 0x200;
  if (size >= 0x1p16) return sign | kFloat16Infinity;
  const int exponent = std::max(std::ilogb(size), kLowestFloat16Exponent);
  return sign | (((exponent - kLowestFloat16Exponent) << kFloat16Fraction) +
                 static_cast<int>(std::ldexp(size, kFloat16Fraction - exponent)));
}

float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16U); }

uint16_t to_bfloat16(double x) {
  return std::bit_cast<uint32_t>(static_cast<float>(rounded(x, Element::bfloat16))) >> 16U;
}

template <class T>
T* elements_at(const void* device_address, size_t count) {
  return static_cast<T*>(on_host(device_address, count * sizeof(T)));
}

}  // namespace

double rounded(double x, Element type) {
  if (type == Element::float64 || x == 0 || !std::isfinite(x)) return x;
  if (type == Element::float32) return static_cast<float>(x);
  const int exponent =
      std::max(std::ilogb(x), type == Element::float16 ? kLowestFloat16Exponent : -126);
  const int last_place = exponent - (type == Element::bfloat16 ? 7 : kFloat16Fraction);
  return std::ldexp(std::rint(std::ldexp(x, -last_place)), last_place);
}

std::vector<double> load(const void* device_address, int64_t count, Element type) {
  std::vector<double> numbers(count);
  if (type == Element::float64) {
    std::copy_n(elements_at<double>(device_address, count), count, numbers.begin());
  } else if (type == Element::float32) {
    std::copy_n(elements_at<float>(device_address, count), count, numbers.begin());
  } else {
    const uint16_t* bits = elements_at<uint16_t>(device_address, count);
    for (int64_t i = 0; i < count; ++i)
      numbers[i] = type == Element::float16 ? from_float16(bits[i]) : from_bfloat16(bits[i]);
  }
  return numbers;
}

void store(const std::vector<double>& numbers, const void* device_address, Element type) {
  if (type == Element::float64) {
    std::ranges::copy(numbers, elements_at<double>(device_address, numbers.size()));
  } else if (type == Element::float32) {
    std::ranges::copy(numbers, elements_at<float>(device_address, numbers.size()));
  } else {
    std::ranges::transform(numbers, elements_at<uint16_t>(device_address, numbers.size()),
                           type == Element::float16 ? to_float16 : to_bfloat16);
  }
}

}  // namespace emulator
