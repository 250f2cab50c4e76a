#include "wire/examples.h"

#include "wire/json_output.h"

namespace rillet::serve {
namespace {

constexpr const char* kExamplesKey = "inputs";

/// Null if there is no such output.
const Tensor* class_output(const NamedTensors& outputs, const char* key, DType dtype,
                           int64_t examples) {
  const auto found = outputs.find(key);
  if (found == outputs.end()) return nullptr;
  const Tensor& tensor = found->second;
  require(tensor.dtype() == dtype && tensor.rank() == 2 && tensor.shape()[0] == examples,
          "to classify, '{}' must be {}[{},?], not {}{}", key, to_string(dtype), examples,
          to_string(tensor.dtype()), to_string(tensor.shape()));
  return &tensor;
}

}  // namespace

NamedTensors example_inputs(const pb::Input& input, int64_t max_bytes) {
  const auto& list =
      input.has_example_list() ? input.example_list() : input.example_list_with_context();
  const int64_t count = list.examples_size();
  require(count > 0, "Input is empty.");
  TensorAllowance(max_bytes).take({&count, 1}, sizeof(std::string) + list.context().size());
  std::vector<std::string> examples;
  // Joining two messages merges them, and the later one's features win.
  for (const std::string& example : list.examples()) examples.push_back(list.context() + example);
  return {{kExamplesKey, Tensor::of(examples)}};
}

int64_t example_count(const NamedTensors& inputs) { return inputs.at(kExamplesKey).shape()[0]; }

pb::ClassificationResult classification_of(const NamedTensors& outputs, int64_t examples) {
  const Tensor* labels = class_output(outputs, "classes", DType::string, examples);
  const Tensor* scores = class_output(outputs, "scores", DType::float32, examples);
  require(labels != nullptr || scores != nullptr,
          "to classify, a signature needs the output 'classes' or 'scores', and this has {}",
          quoted_keys(outputs));
  const Shape& shape = (labels != nullptr ? labels : scores)->shape();
  if (scores != nullptr) {
    require(scores->shape() == shape, "'classes' has the shape {}, but 'scores' {}",
            to_string(shape), to_string(scores->shape()));
  }

  pb::ClassificationResult result;
  for (int64_t example = 0; example < examples; ++example) {
    auto& classes = *result.add_classifications();
    for (int64_t at = example * shape[1]; at < (example + 1) * shape[1]; ++at) {
      auto& scored = *classes.add_classes();
      if (labels != nullptr) scored.set_label(as_utf8(labels->values<std::string>()[at]));
      if (scores != nullptr) scored.set_score(scores->values<float>()[at]);
    }
  }
  return result;
}

pb::RegressionResult regression_of(const NamedTensors& outputs, int64_t examples) {
  require(outputs.contains("outputs"),
          "to regress, a signature needs the output 'outputs', and this has {}",
          quoted_keys(outputs));
  const Tensor& values = outputs.at("outputs");
  const bool fits = values.shape() == Shape{examples} || values.shape() == Shape{examples, 1};
  require(fits && values.dtype() == DType::float32,
          "to regress, 'outputs' must be float32[{0}] or float32[{0},1], not {1}{2}", examples,
          to_string(values.dtype()), to_string(values.shape()));
  pb::RegressionResult result;
  for (const float value : values.values<float>()) result.add_regressions()->set_value(value);
  return result;
}

}  // namespace rillet::serve
