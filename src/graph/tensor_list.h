// The value of a variant tensor: a list. An optional is a list of its components.
#pragma once

#include <vector>

#include "core/array.h"

namespace rillet {

struct ListTraits {
  /// Invalid if the items may have any dtype.
  DType dtype = DType::invalid;
  Shape element_shape = Shape::unknown();
  /// Negative if there is no limit.
  int64_t max_size = -1;
  /// It grows with what is written to it. A gradient then leaves out the zeros at its end.
  bool is_open_ended = false;
};

struct TensorList : HostObject, ListTraits {
  static constexpr const char* kDescription = "a tensor list";

  explicit TensorList(ListTraits traits = {}, std::vector<Array> items = {})
      : ListTraits(std::move(traits)), items(std::move(items)) {}

  /// One that was never set is undefined.
  std::vector<Array> items;
};

inline Array to_variant(TensorList list) {
  return Array::holding(DType::variant, std::make_shared<TensorList>(std::move(list)));
}
inline const TensorList& list_in(const Array& variant) { return *variant.object<TensorList>(); }

}  // namespace rillet
