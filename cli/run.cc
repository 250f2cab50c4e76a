// `rillet run`.
#include <fmt/core.h>

#include "job.h"
#include "rillet/numpy.h"

namespace rillet::cli {

void run(const Options& options) {
  const Job job(load(options.model, options.load), options);
  const Function function = job.function();
  job.run_before();
  const std::vector<Tensor> results = function(job.feeds());

  NamedTensors named;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = job.result_names()[i];
    named[name] = results[i];
    if (options.output.empty()) {
      fmt::print("{}: {}{}\n{}\n", name, to_string(results[i].dtype()),
                 to_string(results[i].shape()), to_string(results[i]));
    }
  }
  if (!options.output.empty()) save_npz(options.output, named);
}

}  // namespace rillet::cli
