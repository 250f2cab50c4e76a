// Primitives that move elements without looking at them.
#include <algorithm>
#include <array>

#include "core/characters.h"
#include "evaluator/primitives.h"

namespace rillet::reference {
namespace {

using detail::dense;
using detail::Placement;

/// Calls `body.operator()<T>()` with a type that can carry the elements of `dtype`.
template <class Body>
void with_carrier(DType dtype, Body body) {
  if (dtype == DType::string) return body.template operator()<std::string>();
  if (holds_objects(dtype)) return body.template operator()<Handle>();
  // clang-format off
  switch (size_of(dtype)) {
    case 1:  return body.template operator()<std::array<std::byte, 1>>();
    case 2:  return body.template operator()<std::array<std::byte, 2>>();
    case 4:  return body.template operator()<std::array<std::byte, 4>>();
    case 8:  return body.template operator()<std::array<std::byte, 8>>();
    default: return body.template operator()<std::array<std::byte, 16>>();
  }
  // clang-format on
}

template <class T>
void put(T& place, const T& element) {
  place = element;
}

void put(std::string& place, const std::string& element) { assign_characters(place, element); }

/// `to[target(index)] = from[source(index)]` for every index of `space`.
void copy(const Shape& space, const Array& from, const Placement& source, Array& to,
          const Placement& target) {
  with_carrier(from.dtype(), [&]<class T>() {
    const auto* input = static_cast<const T*>(from.raw());
    auto* output = static_cast<T*>(to.mutable_raw());
    detail::for_each_offset(space, source, target,
                            [=](int64_t i, int64_t o) { put(output[o], input[i]); });
  });
}

void read(const Array& x, const Placement& source, Array& result) {
  copy(result.shape(), x, source, result, dense(result.shape()));
}

/// Restricts an axis to `count` indices: `start`, `start + step` and so on.
void restrict_axis(Placement& placement, int64_t axis, int64_t start, int64_t step, int64_t count) {
  placement.first += start * placement.strides[axis];
  placement.strides[axis] *= count > 1 ? step : 0;  // A step that is never taken may be huge.
}

}  // namespace

void broadcast(const Array& x, Array& result) { read(x, dense(x.shape()), result); }

void transpose(const Array& x, const Ints& permutation, Array& result) {
  const Placement original = dense(x.shape());
  Placement source;
  for (const int64_t axis : permutation) source.strides.push_back(original.strides[axis]);
  read(x, source, result);
}

void slice(const Array& x, const ir::Slice& slice, Array& result) {
  Placement source = dense(x.shape());
  for (int axis = 0; axis < x.rank(); ++axis) {
    restrict_axis(source, axis, slice.starts[axis], slice.strides[axis], result.shape()[axis]);
  }
  read(x, source, result);
}

void pad(const Array& x, const Array& filler, const ir::Padding& padding, Array& result) {
  read(filler, {.strides = Ints(result.rank())}, result);
  Shape surviving = x.shape();
  Placement source = dense(x.shape());
  Placement target = dense(result.shape());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t low = padding[axis].low;
    const int64_t step = x.shape()[axis] > 1 ? padding[axis].interior + 1 : 1;
    const auto [first, last] = steps_inside(low, step, x.shape()[axis], result.shape()[axis]);
    if (first == last) return;
    surviving[axis] = last - first;
    restrict_axis(source, axis, first, 1, last - first);
    restrict_axis(target, axis, low + (first * step), step, last - first);
  }
  copy(surviving, x, source, result, target);
}

void concat(std::span<const Array> parts, int64_t axis, Array& result) {
  Placement target = dense(result.shape());
  for (const Array& part : parts) {
    copy(part.shape(), part, dense(part.shape()), result, target);
    target.first += part.shape()[axis] * target.strides[axis];
  }
}

void select(const Array& condition, const Array& if_true, const Array& if_false, Array& result) {
  with_carrier(result.dtype(), [&]<class T>() {
    const std::span<const bool> conditions = condition.data<bool>();
    const auto* a = static_cast<const T*>(if_true.raw());
    const auto* b = static_cast<const T*>(if_false.raw());
    auto* output = static_cast<T*>(result.mutable_raw());
    for (size_t i = 0; i < conditions.size(); ++i) put(output[i], conditions[i] ? a[i] : b[i]);
  });
}

void gather(const Array& x, const Array& indices, Array& result) {
  const int64_t outer = x.shape()[1];
  const int64_t rows = x.shape()[2];
  const int64_t inner = x.shape()[3];
  const int64_t picks = indices.shape()[1];
  const Ints wanted = indices.to_ints();
  with_carrier(x.dtype(), [&]<class T>() {
    const auto* input = static_cast<const T*>(x.raw());
    auto* output = static_cast<T*>(result.mutable_raw());
    for (int64_t table = 0; table < x.shape()[0] * outer; ++table) {
      for (const int64_t row : std::span(wanted).subspan(table / outer * picks, picks)) {
        if (row >= 0 && row < rows) {
          copy_elements(x.dtype(), input + (((table * rows) + row) * inner), output, inner);
        } else {
          std::fill_n(output, inner, T{});
        }
        output += inner;
      }
    }
  });
}

void scatter_overwrite(const Array& x, const Array& indices, const Array& updates, Array& result) {
  if (result.raw() != x.raw()) copy_elements(x, 0, result, 0, x.size());
  const int64_t inner = x.shape()[1];
  const Ints rows = indices.to_ints();
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (rows[i] < 0 || rows[i] >= x.shape()[0]) continue;
    copy_elements(updates, i * inner, result, rows[i] * inner, inner);
  }
}

}  // namespace rillet::reference
