#include "functions/operands.h"

#include "graph/handles.h"
#include "graph/partial_ints.h"

namespace rillet {

Tensor converted(const Operand& x, DType dtype) {
  const Tensor tensor = x.tensor_like(dtype);
  return tensor.dtype() == dtype ? tensor : call("Cast", {tensor}, {{"DstT", dtype}});
}

Tensor as_vector(const Tensor& x) {
  if (x.rank() == 1) return x;
  if (x.is_symbolic()) return call("Reshape", {x, Ints{-1}});
  return to_tensor(to_array(x).reshaped({x.shape().num_elements()}));
}

std::optional<Ints> known_ints(const Tensor& x) {
  if (!is_integer(x.dtype())) return std::nullopt;
  if (const Array* value = constant_value(x)) return value->to_ints();
  return fully_known(info_of(x).ints);
}

}  // namespace rillet
