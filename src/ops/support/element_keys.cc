#include "ops/support/element_keys.h"

#include <cmath>

#include "core/dispatch.h"

namespace rillet::ops {
namespace {

void append_bytes(const void* bytes, size_t count, std::string& key) {
  key.append(static_cast<const char*>(bytes), count);
}

bool append_number(double number, std::string& key) {
  if (number == 0) number = 0;
  append_bytes(&number, sizeof number, key);
  return !std::isnan(number);
}

}  // namespace

bool append_key(const Array& x, int64_t index, std::string& key) {
  if (is_integer(x.dtype()) || x.dtype() == DType::boolean) {
    const size_t size = size_of(x.dtype());
    append_bytes(static_cast<const char*>(x.raw()) + index * size, size, key);
    return true;
  }
  bool is_number = true;
  dispatch(kFloatTypes | kHalfTypes | kComplexTypes | kStringType, x.dtype(), [&]<class T>() {
    const T& element = x.data<T>()[index];
    if constexpr (std::is_same_v<T, std::string>) {
      append_number(static_cast<double>(element.size()), key);  // Keeps neighbours apart.
      key += element;
    } else if constexpr (kIsComplex<T>) {
      is_number = append_number(element.real(), key) && append_number(element.imag(), key);
    } else {
      is_number = append_number(element, key);
    }
  });
  return is_number;
}

}  // namespace rillet::ops
