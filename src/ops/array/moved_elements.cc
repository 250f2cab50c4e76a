#include "ops/array/moved_elements.h"

#include "rillet/array.h"
#include "rillet/math.h"

namespace rillet::ops {

void moved_elements_gradient(Backprop& op, const std::vector<int>& from,
                             const std::vector<int>& to) {
  std::vector<Tensor> inputs = op.operation().inputs();
  Tensor total = Tensor::scalar<int64_t>(0);
  for (const int input : from) {
    const Tensor end = total + num_elements(op.input(input), DType::int64);
    inputs[input] = reshape(range(total, end), runtime_shape(op.input(input)));
    total = end;
  }
  // The dtype of the elements is the only attribute that changes.
  Attrs attrs = op.operation().attrs();
  for (const char* name : {"T", "Tvalues"}) {
    if (attrs.find(name) != nullptr) attrs.set(name, DType::int64);
  }
  const Operation origins = operation(op.operation().op(), inputs, attrs);
  std::vector<Tensor> sums;
  sums.reserve(to.size());
  for (const int output : to) {
    sums.push_back(segment_sum(op.upstream(output), origins.output(output), total));
  }
  const Tensor all = add_n(sums);
  for (const int input : from) {
    if (op.needs(input)) op.set(input, gather(all, inputs[input]));
  }
}

}  // namespace rillet::ops
