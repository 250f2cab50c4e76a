// A plug-in with one op and its gradient:
//
//     rillet run graph.pb --plugin build/lib/libcube_plugin.so ...
#include <rillet/custom_op.h>
#include <rillet/math.h>

namespace rl = rillet;

void rillet_register_ops() {
  rl::register_op({
      .name = "Cube",
      .signature = "x: T -> y: T where T: float",
      .compute =
          [](const std::vector<rl::Tensor>& inputs, const rl::Attrs& /*attrs*/) {
            return std::vector{inputs[0] * inputs[0] * inputs[0]};
          },
      .shapes = [](const std::vector<rl::Shape>& inputs,
                   const rl::Attrs& /*attrs*/) { return inputs; },
      .gradient =
          [](const rl::Operation& op, const std::vector<rl::Tensor>& upstream) {
            return std::vector<rl::Gradient>{upstream[0] * 3 * rl::square(op.inputs()[0])};
          },
  });
}
