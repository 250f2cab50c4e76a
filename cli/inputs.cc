#include "inputs.h"

#include <fmt/core.h>

#include <fstream>
#include <iterator>

#include "rillet/error.h"
#include "rillet/numpy.h"

namespace rillet::cli {
namespace {

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(ErrorCode::not_found, "cannot open " + path);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// One string, in the only shape with one element that the input allows.
Tensor string_for(const TensorSpec& spec, const std::string& bytes) {
  return Tensor::of({bytes}, std::vector<int64_t>(std::max(spec.shape.rank(), 0), 1));
}

Tensor read_input(const std::string& source, const TensorSpec& spec) {
  if (spec.dtype != DType::string || source.ends_with(".npy")) return load_npy(source);
  return string_for(spec, read_file(source));
}

}  // namespace

NamedTensors read_inputs(const Options& options, const Names& names) {
  NamedTensors inputs;
  if (!options.inputs_archive.empty()) inputs = load_npz(options.inputs_archive);
  for (const std::string& assignment : options.inputs) {
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos) {
      throw UsageError(fmt::format("--input takes NAME=FILE, not '{}'", assignment));
    }
    const std::string name = assignment.substr(0, equals);
    inputs[name] = read_input(assignment.substr(equals + 1), names.input(name).spec);
  }
  return inputs;
}

}  // namespace rillet::cli
