#include "runtime/backprop.h"

#include "graph/handles.h"
#include "graph/op_def.h"
#include "runtime/gradient_sources.h"

namespace rillet {

Backprop::Backprop(Operation operation, std::vector<Gradient> upstream, std::vector<bool> needed,
                   int64_t walk)
    : operation_(std::move(operation)),
      upstream_(std::move(upstream)),
      needed_(std::move(needed)),
      results_(needed_.size()),
      walk_(walk) {}

const Attr& Backprop::attr(std::string_view name) const {
  const Attr* value = operation_.attrs().find(name);
  if (value == nullptr) value = operation_.impl().def->attrs.find(name);
  require(value != nullptr, "the attribute '{}' is missing", name);
  return *value;
}

Attrs Backprop::attrs(std::initializer_list<std::string_view> names) const {
  Attrs chosen;
  for (const std::string_view name : names) chosen.set(name, attr(name));
  return chosen;
}

int Backprop::num_inputs() const { return static_cast<int>(operation_.impl().inputs.size()); }
int Backprop::num_outputs() const { return static_cast<int>(operation_.impl().outputs.size()); }
const Tensor& Backprop::input(int index) const { return operation_.impl().inputs.at(index); }
const Tensor& Backprop::output(int index) const { return operation_.impl().outputs.at(index); }

Tensor Backprop::upstream(int index) const {
  return upstream_.at(index).connected() ? upstream_[index].dense() : zero_gradient(output(index));
}

}  // namespace rillet
