#include "running/call.h"

#include "core/status.h"

namespace rillet::serve {
namespace {

Tensor with_shape(const Tensor& value, const Shape& shape) {
  return Tensor::from_data(value.dtype(), shape, value.data(value.dtype()), shape.num_elements());
}

bool is_column(const Shape& shape) { return shape.rank() == 2 && shape[1] == 1; }

}  // namespace

Call::Call(const Servable& servable, const Method& method, NamedTensors inputs,
           std::vector<std::string> output_keys)
    : servable_(&servable),
      method_(&method),
      inputs_(std::move(inputs)),
      output_keys_(std::move(output_keys)) {
  for (auto& [key, value] : inputs_) fit_input(key, value);
  const Signature::Entries& outputs = method.signature->outputs;
  for (const std::string& key : output_keys_) {
    if (outputs.contains(key)) continue;
    fail(ErrorCode::invalid_argument, "there is no output '{}', only {}", key,
         quoted_keys(outputs));
  }
  std::ranges::sort(output_keys_);
  const auto twice = std::ranges::adjacent_find(output_keys_);
  if (twice != output_keys_.end())
    fail(ErrorCode::invalid_argument, "the output '{}' is asked for twice", *twice);
}

void Call::fit_input(const std::string& key, Tensor& value) {
  const Signature::Entries& inputs = method_->signature->inputs;
  const auto found = inputs.find(key);
  if (found == inputs.end())
    fail(ErrorCode::invalid_argument, "there is no input '{}', only {}", key, quoted_keys(inputs));
  const TensorSpec& spec = found->second.spec;
  // TensorFlow does not check a feed's shape, and clients rely on it to send [n] for [n,1].
  if (is_column(spec.shape) && value.rank() == 1) {
    value = with_shape(value, {value.shape()[0], 1});
    has_added_axis_ = true;
  }
  if (value.dtype() != spec.dtype || !spec.shape.is_compatible_with(value.shape())) {
    fail(ErrorCode::invalid_argument, "the input '{}' must be {}{}, but it is {}{}", key,
         to_string(spec.dtype), to_string(spec.shape), to_string(value.dtype()),
         to_string(value.shape()));
  }
}

NamedTensors Call::compute(const NamedTensors& inputs) const {
  const Signature& signature = *method_->signature;
  if (output_keys_.empty()) return servable_->model().call(method_->key, inputs);

  NamedTensors feeds;
  for (const auto& [key, value] : inputs) feeds[signature.inputs.at(key).tensor] = value;
  std::vector<std::string> fetches;
  for (const std::string& key : output_keys_) fetches.push_back(signature.outputs.at(key).tensor);
  const std::vector<Tensor> results = servable_->model().run(fetches, feeds);
  NamedTensors outputs;
  for (size_t index = 0; index < results.size(); ++index)
    outputs[output_keys_[index]] = results[index];
  return outputs;
}

NamedTensors Call::present(NamedTensors outputs) const {
  const auto is_a_column = [](const auto& input) { return is_column(input.second.shape()); };
  // Only then could TensorFlow have carried vectors all the way through.
  if (!has_added_axis_ || !std::ranges::all_of(inputs_, is_a_column)) return outputs;
  for (auto& [key, value] : outputs) {
    if (is_column(value.shape())) value = with_shape(value, {value.shape()[0]});
  }
  return outputs;
}

}  // namespace rillet::serve
