#pragma once

#include <rillet/rillet.h>

/// A folder that bench/workloads.py wrote, loaded for calls through Rillet's public API.
class Workload {
 public:
  Workload(const std::string& folder, int threads)
      : model_(rillet::load(folder + "/model", {.runtime = {.threads = threads}})) {
    std::vector<rillet::Endpoint> feeds;
    for (const auto& [key, value] : rillet::load_npz(folder + "/inputs.npz")) {
      feeds.emplace_back(model_.signature().inputs.at(key).tensor);
      inputs_.push_back(value);
    }
    std::vector<rillet::Endpoint> fetches;
    for (const auto& [key, output] : model_.signature().outputs)
      fetches.emplace_back(output.tensor);
    function_ = model_.session().callable(fetches, feeds);
  }

  std::vector<rillet::Tensor> operator()() const { return (*function_)(inputs_); }

 private:
  rillet::Model model_;
  std::vector<rillet::Tensor> inputs_;
  std::optional<rillet::Function> function_;
};
