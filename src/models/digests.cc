// Checkpoints hold these, so their values must not change from one version to the next.
#include <bit>
#include <set>

#include "core/fingerprints.h"
#include "graph/flatten.h"
#include "graph/handles.h"
#include "rillet/model.h"
#include "rillet/training_checkpoint.h"

namespace rillet {
namespace {

class Digester {
 public:
  Digester& add(uint64_t word) {
    state_ = combine_fingerprints(state_, word);
    return *this;
  }
  Digester& add(std::string_view bytes) { return add(fingerprint(bytes)); }
  Digester& add(const Tensor& tensor) {
    const Array array = to_array(tensor).borrow();
    for (const int64_t size : array.shape()) add(size);
    if (array.dtype() == DType::string) {
      for (const std::string& text : array.data<std::string>()) add(text);
    } else if (!holds_objects(array.dtype()) && array.size() > 0) {
      add(std::string_view(static_cast<const char*>(array.raw()), array.bytes()));
    }
    return *this;
  }

  uint64_t value() const { return state_; }

 private:
  uint64_t state_ = 0;
};

std::string counted_digest(size_t count, std::string_view noun, uint64_t value) {
  return fmt::format("{} {}{} with the digest {:016x}", count, noun, count == 1 ? "" : "s", value);
}

uint64_t digest_of_node(const Node& node) {
  uint64_t sum = fingerprint(node.op);
  for (const auto& [name, attr] : node.attrs) {
    if (name.starts_with('_') || name == "shared_name") continue;
    Digester digester;
    if (attr.kind() == Attr::Kind::tensor) digester.add(attr.as_tensor());
    if (attr.kind() == Attr::Kind::string) digester.add(attr.as_string());
    if (attr.kind() == Attr::Kind::boolean) digester.add(attr.as_bool() ? 1 : 0);
    if (attr.kind() == Attr::Kind::integer) digester.add(attr.as_int());
    if (attr.kind() == Attr::Kind::real) digester.add(std::bit_cast<uint32_t>(attr.as_float()));
    if (attr.kind() == Attr::Kind::integers) digester.add(to_string(attr.as_ints()));
    sum += digester.value();
  }
  Digester digester;
  for (const Output& input : node.inputs) digester.add(input.node->op).add(input.index);
  return digester.add(sum).value();
}

}  // namespace

std::string digest(const Dataset& dataset) {
  Digester digester;
  size_t count = 0;
  for (const NamedTensors& element : DatasetReader(dataset)) {
    for (const auto& [name, value] : element) digester.add(name).add(value);
    ++count;
  }
  return counted_digest(count, "element", digester.value());
}

std::string digest(const std::vector<Variable>& variables) {
  const EagerScope now;
  uint64_t sum = 0;
  for (const Variable& variable : variables)
    sum += Digester().add(variable.name()).add(variable.read()).value();
  return counted_digest(variables.size(), "variable", sum);
}

std::string digest(const Model& model) {
  Subgraph all{model.graph().impl().shared_from_this()};
  for (const auto& [key, signature] : model.signatures()) {
    for (const auto& [name, output] : signature.outputs)
      all.outputs.push_back(all.graph->output(output.tensor));
  }
  uint64_t sum = 0;
  size_t count = 0;
  std::set<const FunctionDef*> seen;
  for (std::vector<const Subgraph*> pending = {&all}; !pending.empty();) {
    const std::vector<Node*> nodes = needed_in_order(*pending.back());
    pending.pop_back();
    count += nodes.size();
    for (const Node* node : nodes) {
      sum += digest_of_node(*node);
      for (const FunctionRef& function : functions_of(*node)) {
        if (seen.insert(function.get()).second) pending.push_back(&function->body());
      }
    }
  }
  return counted_digest(count, "node", sum);
}

}  // namespace rillet
