#include "runtime/gradient_sources.h"

#include "graph/handles.h"
#include "graph/op_def.h"
#include "rillet/operation.h"

namespace rillet {

TensorKey key_of(const Tensor& tensor) {
  const Tensor::Impl& impl = tensor.impl();
  if (impl.graph == nullptr) {
    const bool is_handle = impl.value.dtype() == DType::resource && impl.value.size() == 1;
    return {is_handle ? static_cast<const void*>(impl.value.item<Handle>().get()) : &impl, -1};
  }
  const Node& node = *impl.output.node;
  if (node.is(OpKind::constant) && node.outputs[0].constant.defined())
    return key_of(node.attr("value").as_tensor());
  return {&node, impl.output.index};
}

bool has_gradients(DType dtype) {
  return is_floating(dtype) || is_complex(dtype) || dtype == DType::resource ||
         dtype == DType::variant;
}

Tensor zero_gradient(const Tensor& x) {
  if (x.dtype() != DType::resource) return call("ZerosLike", {x});
  const DType dtype = info_of(x).held.value_or(Type()).dtype;
  return call("ZerosLike", {call("ReadVariableOp", {x}, {{"dtype", dtype}})});
}

}  // namespace rillet
