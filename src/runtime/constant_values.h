#pragma once

#include <unordered_map>

#include "ir/module.h"

namespace rillet {

/// Computes, on request, the values of a growing module that depend on constants alone.
class ConstantValues {
 public:
  explicit ConstantValues(const ir::Module& module) : module_(module) {}

  /// `id` must have constant variability. The result lives as long as this object.
  const Array& of(ir::ValueId id);

 private:
  const ir::Module& module_;
  std::unordered_map<ir::ValueId, Array> values_;
};

}  // namespace rillet
