#pragma once

#include <unordered_map>

#include "ir/module.h"

namespace rillet::reference {

/// Computes, on request, the values of a growing module that depend on constants alone.
class ConstantValues {
 public:
  explicit ConstantValues(const ir::Module& module) : module_(module) {}

  /// `id` must have constant variability. The result lives as long as this object.
  const Array& of(ir::ValueId id);
  /// The same, or null if it is no constant or would be computed with more than `largest` elements.
  const Array* find(ir::ValueId id, int64_t largest);

 private:
  const ir::Module& module_;
  std::unordered_map<ir::ValueId, Array> values_;
};

}  // namespace rillet::reference
