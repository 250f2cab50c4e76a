#include "rillet/fills.h"

#include "functions/operands.h"
#include "graph/handles.h"
#include "rillet/array.h"

namespace rillet {
namespace {

Tensor zero(DType dtype) { return to_tensor(Array::zeros(dtype, {})); }

Tensor one(DType dtype) {
  require(!holds_objects(dtype), "ones need a numeric or boolean dtype, got {}", dtype);
  return to_tensor(Array::number(dtype, 1));
}

}  // namespace

Tensor alphas(const Operand& shape, const Operand& value) { return call("Fill", {shape, value}); }

Tensor alphas(const Operand& shape, const Operand& value, DType dtype) {
  return alphas(shape, converted(value, dtype));
}

Tensor alphas_like(const Operand& like, const Operand& value, const FillOptions& options) {
  const Tensor filler = options.dtype ? converted(value, *options.dtype) : value.tensor();
  if (options.optimize && like.shape().is_fully_known()) return alphas(like.shape(), filler);
  return alphas(shape_of(like, DType::int64), filler);
}

Tensor zeros(const Operand& shape, DType dtype) { return alphas(shape, zero(dtype)); }

Tensor ones(const Operand& shape, DType dtype) { return alphas(shape, one(dtype)); }

Tensor zeros_like(const Operand& like, const FillOptions& options) {
  const DType dtype = options.dtype.value_or(like.dtype());
  if (dtype == DType::variant) return call("ZerosLike", {like});  // A list of zeros.
  return alphas_like(like, zero(dtype), {.optimize = options.optimize});
}

Tensor ones_like(const Operand& like, const FillOptions& options) {
  return alphas_like(like, one(options.dtype.value_or(like.dtype())),
                     {.optimize = options.optimize});
}

}  // namespace rillet
