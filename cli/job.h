// The computation that `run` does once and `bench` repeats.
#pragma once

#include <string>
#include <vector>

#include "names.h"

namespace rillet::cli {

class Job {
 public:
  /// Reads the inputs and looks up all the names.
  Job(Model model, const Options& options);

  /// Runs what `--before` names.
  void run_before() const;
  /// A function from `feeds` to the results, gradients included.
  Function function() const;

  const std::vector<Tensor>& feeds() const { return feed_values_; }
  const std::vector<std::string>& result_names() const { return result_names_; }

 private:
  void add_feed(const Signature::Entry& input, const std::string& name, const Tensor& value);
  std::vector<Tensor> results_and_gradients(std::vector<Tensor> values) const;

  Model model_;
  const Options& options_;
  Names names_;
  NamedTensors inputs_;

  // Tensors go by their names in the graph.
  std::vector<std::string> feeds_;
  std::vector<Tensor> feed_values_;
  std::vector<std::string> fetches_;
  std::vector<std::string> sources_;
  std::vector<std::string> result_names_;
};

}  // namespace rillet::cli
