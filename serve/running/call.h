#pragma once

#include "models/servable.h"

namespace rillet::serve {

/// One request's call of a signature. The servable must outlive it.
class Call {
 public:
  /// Throws unless the inputs fit the signature. No `output_keys` means all outputs.
  Call(const Servable& servable, const Method& method, NamedTensors inputs,
       std::vector<std::string> output_keys = {});

  const Servable& servable() const { return *servable_; }
  const Method& method() const { return *method_; }
  const NamedTensors& inputs() const { return inputs_; }
  const std::vector<std::string>& output_keys() const { return output_keys_; }

  /// Computes the outputs for these inputs, which may be a whole batch's.
  NamedTensors compute(const NamedTensors& inputs) const;
  /// Gives this request's outputs the form that it expects.
  NamedTensors present(NamedTensors outputs) const;
  NamedTensors run() const { return present(compute(inputs_)); }

 private:
  void fit_input(const std::string& key, Tensor& value);

  const Servable* servable_;
  const Method* method_;
  NamedTensors inputs_;
  std::vector<std::string> output_keys_;
  bool has_added_axis_ = false;
};

}  // namespace rillet::serve
