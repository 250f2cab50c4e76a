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
  /// The scales and the zero points of int4. They are a quarter of its size, so they are variables
  /// too, which all their readers share. Empty for other types.
  const std::vector<VariableRef>& group_tables() const { return group_tables_; }
  int64_t bytes() const;

  /// Of `variable`, and then of each of the `group_tables`.
  using Handles = std::vector<Tensor>;
  Tensor read(const Handles& handles) const;
  /// Where it can, it widens only those rows.
  Tensor gather_rows(const Handles& handles, const Tensor& indices) const;
  /// The same as `read`, but before `spreads` and `means` are applied.
  Tensor read_standardized(const Handles& handles) const;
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
  Tensor encode_int4(const Tensor& matrix, const std::string& name);
  DType stored_dtype(size_t handle) const {
    return handle == 0 ? variable_->type().dtype : DType::float16;
  }
  /// From all the rows or some: of each variable, and of the scales of int8.
  Tensor decode(const std::vector<Tensor>& stored, const Tensor& scales) const;

  Shape shape_;
  MatrixForm form_;
  WeightType type_;
  int64_t group_size_;
  VariableRef variable_;
  Tensor scales_;
  std::vector<VariableRef> group_tables_;
  Tensor means_;
  Tensor spreads_;
};

}  // namespace rillet::quantizing
