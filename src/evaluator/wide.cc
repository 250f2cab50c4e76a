#include "evaluator/wide.h"

#include <algorithm>
#include <limits>

#include "core/truncated.h"

namespace rillet::reference {
namespace {

constexpr auto kNumericTypes = kBoolType | kRealTypes | kComplexTypes;

template <class To, class From>
To converted(From x) {
  if constexpr (std::is_same_v<To, bool>) {
    return x != From{};
  } else if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return To(x);
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<typename To::value_type>(x));
  } else if constexpr (kIsComplex<From>) {
    return converted<To>(x.real());
  } else if constexpr (is_half(dtype_of<To>)) {
    return To(static_cast<float>(x));
  } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    return truncated<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace

template <class Wide>
void load(const Array& from, int64_t first, std::span<Wide> to) {
  dispatch(kNumericTypes, from.dtype(), [&]<class T>() {
    const T* elements = from.data<T>().data() + first;
    for (size_t i = 0; i < to.size(); ++i) to[i] = converted<Wide>(elements[i]);
  });
}

template <class Wide>
void store(std::span<const Wide> from, Array& to, int64_t first) {
  dispatch(kNumericTypes, to.dtype(), [&]<class T>() {
    T* elements = to.mutable_data<T>().data() + first;
    for (size_t i = 0; i < from.size(); ++i) elements[i] = converted<T>(from[i]);
  });
}

template void load(const Array&, int64_t, std::span<int64_t>);
template void load(const Array&, int64_t, std::span<uint64_t>);
template void load(const Array&, int64_t, std::span<double>);
template void load(const Array&, int64_t, std::span<Complex>);
template void store(std::span<const int64_t>, Array&, int64_t);
template void store(std::span<const uint64_t>, Array&, int64_t);
template void store(std::span<const double>, Array&, int64_t);
template void store(std::span<const Complex>, Array&, int64_t);

}  // namespace rillet::reference
