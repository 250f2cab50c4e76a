#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "rillet/tensor.h"

namespace rillet {

/// Tensors by name, such as a model's inputs or the contents of an archive.
class RILLET_API NamedTensors : public std::map<std::string, Tensor, std::less<>> {
 public:
  using map::map;

  /// The error for an unknown name lists the valid ones.
  const Tensor& at(std::string_view name) const;
};

}  // namespace rillet
