#include "rillet/gradients.h"

namespace rillet {

Tensor stop_gradient(const Operand& x) { return call("StopGradient", {x}); }

}  // namespace rillet
