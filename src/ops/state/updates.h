// Turns an optimiser's update rule into its ops: dense and sparse, for both kinds of variable.
#pragma once

#include <string>
#include <vector>

#include "ops/support/common.h"

namespace rillet::ops {

/// The values that an update rule works on, under the op's argument names.
class UpdateStep {
 public:
  UpdateStep(const OpContext& op, std::vector<ir::Value> values);

  /// Assigning to a variable's entry updates it. A sparse op shows only the rows that it updates.
  ir::Value& operator[](std::string_view name);
  bool has(std::string_view name) const;
  /// False for an op that has no such attribute.
  bool flag(std::string_view attr) const { return op_.has_attr(attr) && op_.attr(attr).as_bool(); }

  const std::vector<ir::Value>& values() const { return values_; }

 private:
  const OpContext& op_;
  std::vector<ir::Value> values_;
};

struct UpdateRule {
  /// The ops are named Apply`name`, ResourceApply`name`, SparseApply`name` and so on.
  const char* name;
  const char* doc;
  std::vector<std::string> variables;
  /// The gradient, and scalars. A sparse op takes its indices after the gradient.
  std::vector<std::string> arguments;
  void (*apply)(UpdateStep& step);
  Attrs attrs = {};
  // Which forms TensorFlow has.
  bool sparse = true;
  bool reference = true;
};

void add_update_ops(OpRegistry& ops, const UpdateRule& rule);

}  // namespace rillet::ops
