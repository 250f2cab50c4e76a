#include "core/check.h"
#include "rillet/model.h"
#include "rillet/prepared_call.h"

namespace rillet {

PreparedCall prepare(const Model& model, const std::map<std::string, Shape>& shapes,
                     std::string_view signature_key, const PrepareOptions& options) {
  const Signature& signature = model.signature(signature_key);
  PrepareOptions named{.runtime = options.runtime, .allow_allocation = options.allow_allocation};
  std::vector<Endpoint> feeds;
  std::vector<TensorSpec> specs;
  for (const auto& [key, entry] : signature.inputs) {
    named.input_names.push_back(key);
    feeds.emplace_back(entry.tensor);
    const Shape& shape = shapes.contains(key) ? shapes.at(key) : entry.spec.shape;
    require(shape.is_fully_known(), "the input '{}' needs a full shape, got {}", key, shape);
    specs.push_back({entry.spec.dtype, shape});
  }
  for (const auto& [key, shape] : shapes) {
    require(signature.inputs.contains(key), "there is no input '{}'; the inputs are: {}", key,
            join(named.input_names));
  }
  std::vector<Endpoint> fetches;
  for (const auto& [key, entry] : signature.outputs) {
    named.output_names.push_back(key);
    fetches.emplace_back(entry.tensor);
  }
  return prepare(model.session().callable(fetches, feeds), specs, named);
}

}  // namespace rillet
