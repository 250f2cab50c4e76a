#include "models/quantizing/narrow_weight.h"

#include "graph/handles.h"
#include "rillet/rillet.h"

namespace rillet::quantizing {
namespace {

constexpr double kLargestFloat16 = 65504;

/// Codes in [-8, 7], and their scales and zero points, for groups along `axis`. Of a few ranges
/// that are narrower than a group's own, each takes the one with the least squared error.
std::vector<Tensor> fit_int4(const Tensor& groups, int axis) {
  const ReduceOptions keeping = {.keep_dims = true};
  const Tensor low = minimum(min(groups, axis, keeping), 0);
  const Tensor high = maximum(max(groups, axis, keeping), 0);
  const auto codes_for = [&](const Tensor& scales, const Tensor& zeros) {
    return clip(round(divide_no_nan(groups, scales) + zeros), -8, 7);
  };
  const auto as_stored = [](const Tensor& x) {
    return cast(cast(x, DType::float16), DType::float32);
  };
  std::vector<Tensor> best;
  for (const double share : {1.0, 0.96, 0.92, 0.88, 0.84}) {
    const Tensor scales = as_stored((high - low) * (share / 15));
    const Tensor zeros = as_stored(clip(-0.5 - divide_no_nan((high + low) / 2, scales), -16, 16));
    const Tensor error =
        sum(squared_difference((codes_for(scales, zeros) - zeros) * scales, groups), axis, keeping);
    const std::vector<Tensor> tried = {error, scales, zeros};
    const Tensor is_better = best.empty() ? Tensor() : error < best[0];
    best.resize(tried.size());
    for (size_t i = 0; i < tried.size(); ++i)
      best[i] = is_better.defined() ? where(is_better, tried[i], best[i]) : tried[i];
  }
  return {cast(codes_for(best[1], best[2]), DType::int8), cast(best[1], DType::float16),
          cast(best[2], DType::float16)};
}

VariableRef frozen_variable(const std::string& name, const Tensor& value) {
  auto variable = std::make_shared<VariableState>(name, Type{value.dtype(), value.shape()});
  variable->assign(to_array(value));
  variable->trainable = false;
  return variable;
}

}  // namespace

NarrowWeight::NarrowWeight(const VariableState& original, MatrixForm form, WeightType type,
                           int64_t group_size)
    : shape_(original.type().shape), form_(form), type_(type), group_size_(group_size) {
  if (type == WeightType::float32) return;
  const EagerScope eager;
  const Tensor whole = to_tensor(original.read().borrow());
  Tensor matrix = reshape(whole, {shape_.slice(0, form.leading_axes).num_elements(), -1});
  const bool has_groups =
      matrix.shape()[form.sums_rows ? 0 : 1] % group_size == 0 && matrix.shape()[1] % 2 == 0;
  if (type_ == WeightType::int4 && !has_groups) type_ = WeightType::int8;
  if (!all(abs(whole) <= (type_ == WeightType::int8 ? 1e30 : kLargestFloat16)).item<bool>()) {
    type_ = WeightType::float32;
    return;
  }
  if (type_ != WeightType::float16 && shape_.rank() == 2 && !form.sums_rows)
    matrix = standardize(matrix);
  const Tensor codes = type_ == WeightType::float16 ? cast(whole, DType::float16)
                       : type_ == WeightType::int8  ? encode_int8(matrix)
                                                    : encode_int4(matrix, original.name());
  variable_ = frozen_variable(original.name(), codes);
  variable_->trainable = type_ == WeightType::float16 && original.trainable;
}

Tensor NarrowWeight::standardize(const Tensor& table) {
  means_ = mean(table, 0);
  const Tensor centred = table - means_;
  spreads_ = mean(abs(centred), 0);
  return divide_no_nan(centred, spreads_);
}

Tensor NarrowWeight::restored(const Tensor& rows) const {
  return means_.defined() ? rows * spreads_ + means_ : rows;
}

Tensor NarrowWeight::encode_int8(const Tensor& matrix) {
  scales_ = max(abs(matrix), form_.sums_rows ? 0 : 1, {.keep_dims = true}) / 127;
  return cast(clip(round(divide_no_nan(matrix, scales_)), -127, 127), DType::int8);
}

Tensor NarrowWeight::encode_int4(const Tensor& matrix, const std::string& name) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  const Ints grouped =
      form_.sums_rows ? Ints{-1, group_size_, columns} : Ints{rows, -1, group_size_};
  const std::vector<Tensor> fitted = function([&](const Tensor& x) {
    return fit_int4(reshape(x, grouped), form_.sums_rows ? 1 : 2);
  })(matrix);
  group_tables_ = {frozen_variable(name + "/scales", fitted[1]),
                   frozen_variable(name + "/zeros", fitted[2])};
  // Neighbours in a row share a byte, whose low half is the first.
  const std::vector<Tensor> halves = unstack(reshape(fitted[0], {rows, -1, 2}), 2);
  return (halves[0] & 15) | left_shift(halves[1], 4);
}

int64_t NarrowWeight::bytes() const {
  if (variable_ == nullptr) return shape_.num_elements() * static_cast<int64_t>(sizeof(float));
  size_t total = variable_->type().bytes();
  for (const VariableRef& table : group_tables_) total += table->type().bytes();
  for (const Tensor& numbers : {scales_, means_, spreads_})
    total += numbers.defined() ? to_array(numbers).bytes() : 0;
  return static_cast<int64_t>(total);
}

Tensor NarrowWeight::decode(const std::vector<Tensor>& stored, const Tensor& scales) const {
  const Tensor& codes = stored[0];
  if (type_ == WeightType::float16) return cast(codes, DType::float32);
  if (type_ == WeightType::int8) return cast(codes, DType::float32) * scales;
  const int64_t columns = 2 * variable_->type().shape[1];
  const Tensor apart = stack({right_shift(left_shift(codes, 4), 4), right_shift(codes, 4)}, -1);
  const Tensor groups =
      reshape(apart, form_.sums_rows ? Ints{-1, group_size_, columns}
                                     : Ints{-1, columns / group_size_, group_size_});
  return (cast(groups, DType::float32) - cast(stored[2], DType::float32)) *
         cast(stored[1], DType::float32);
}

Tensor NarrowWeight::read(const Handles& handles) const {
  return restored(read_standardized(handles));
}

Tensor NarrowWeight::read_standardized(const Handles& handles) const {
  std::vector<Tensor> stored;
  for (size_t i = 0; i < handles.size(); ++i)
    stored.push_back(call("ReadVariableOp", {handles[i]}, {{"dtype", stored_dtype(i)}}));
  return reshape(decode(stored, scales_), shape_);
}

Tensor NarrowWeight::gather_rows(const Handles& handles, const Tensor& indices) const {
  if (type_ != WeightType::float16 && form_ != MatrixForm{1, false})
    return gather(read(handles), indices);
  const Tensor flat = reshape(indices, {-1});
  std::vector<Tensor> stored;
  for (size_t i = 0; i < handles.size(); ++i)
    stored.push_back(call("ResourceGather", {handles[i], flat}, {{"dtype", stored_dtype(i)}}));
  const Shape row = shape_.slice(1, shape_.rank());
  const Tensor rows =
      restored(reshape(decode(stored, scales_.defined() ? gather(scales_, flat) : scales_),
                       concat({shape_of(indices), Operand(row).tensor()}, 0)));
  return indices.shape().has_rank() ? ensure_shape(rows, indices.shape().concat(row)) : rows;
}

Tensor NarrowWeight::read_codes(const Tensor& handle) const {
  return reshape(call("ReadVariableOp", {handle}, {{"dtype", DType::int8}}), shape_);
}

Tensor NarrowWeight::scales(const Shape& channels) const {
  return to_tensor(to_array(scales_).reshaped(channels));
}

}  // namespace rillet::quantizing
