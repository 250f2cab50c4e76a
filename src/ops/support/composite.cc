#include "ops/support/composite.h"

namespace rillet::ops {

void differentiate_formula(Backprop& op, const Formula& formula) {
  // One tensor may fill several inputs, or be computed from another, so each gets its own copy.
  std::vector<Tensor> inputs;
  inputs.reserve(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) inputs.push_back(call("Identity", {op.input(i)}));

  GradientTape tape;
  std::vector<int> needed;
  Sources sources;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (!op.needs(i) || !is_floating(inputs[i].dtype())) continue;
    tape.watch(inputs[i]);
    needed.push_back(i);
    sources.emplace_back(inputs[i]);
  }

  const std::vector<Tensor> outputs = formula(inputs);
  std::vector<Tensor> targets;
  GradientOptions options;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (!op.raw_upstream(i).connected()) continue;
    targets.push_back(outputs[i]);
    options.upstream.push_back(op.upstream(i));
  }
  if (targets.empty()) return;

  const std::vector<Gradient> results = tape.gradients(targets, sources, options);
  for (size_t i = 0; i < needed.size(); ++i) op.set(needed[i], results[i]);
}

}  // namespace rillet::ops
