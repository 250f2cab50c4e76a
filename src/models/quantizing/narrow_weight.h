// A weight in fewer bits, and the standard ops that turn it back into float32.
#pragma once

#include "models/quantizing/weight_uses.h"
#include "rillet/quantize.h"

namespace rillet::quantizing {

class NarrowWeight {
 public:
  /// A channel whose length is no whole number of groups gets int8 instead of int4. A weight that
  /// is not finite, or too large for the type, stays float32.
  NarrowWeight(const VariableState& original, MatrixForm form, WeightType type, int64_t group_size);

  WeightType type() const { return type_; }
  const MatrixForm& form() const { return form_; }
  /// Null for float32.
  const VariableRef& variable() const { return variable_; }
  int64_t bytes() const;

  // Each takes the handle of `variable`.
  Tensor read(const Tensor& handle) const;
  /// Where it can, it widens only those rows.
  Tensor gather_rows(const Tensor& handle, const Tensor& indices) const;
  /// The same as `read`, but before `spreads` and `means` are applied.
  Tensor read_standardized(const Tensor& handle) const;
  /// For int8: the codes in the original's shape. A product with them is then multiplied by
  /// `scales`.
  Tensor read_codes(const Tensor& handle) const;
  /// With the axes that the product keeps.
  Tensor scales(const Shape& channels) const;
  /// Defined for a table, whose integers stand for (weight - mean) / spread, with these two for
  /// each column. A tied output layer meets its largest inputs in columns that hardly vary, and a
  /// row's own steps would drown those.
  const Tensor& means() const { return means_; }
  const Tensor& spreads() const { return spreads_; }

 private:
  Tensor standardize(const Tensor& table);
  Tensor restored(const Tensor& rows) const;
  Tensor encode_int8(const Tensor& matrix);
  Tensor encode_int4(const Tensor& matrix);
  Tensor decode(const Tensor& codes, const Tensor& scales, const Tensor& zeros) const;

  Shape shape_;
  MatrixForm form_;
  WeightType type_;
  int64_t group_size_;
  VariableRef variable_;
  Tensor scales_;
  Tensor zeros_;
  Tensor means_;
  Tensor spreads_;
};

}  // namespace rillet::quantizing
