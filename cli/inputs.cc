#include "inputs.h"

#include <fmt/core.h>

#include <filesystem>

#include "literals.h"
#include "pictures.h"
#include "rillet/error.h"
#include "rillet/image_io.h"
#include "rillet/numpy.h"

namespace rillet::cli {
namespace {

Tensor one_string(const std::string& text, const TensorSpec& spec) {
  return Tensor::of({text}, with_batch_axes({}, spec));
}

Tensor from_file(const std::string& path, const TensorSpec& spec, const Options& options) {
  if (path.ends_with(".npy")) return load_npy(path);
  const Tensor contents = read_file(path);
  if (spec.dtype == DType::string) return one_string(contents.item<std::string>(), spec);
  return picture_for(spec, contents, options.pixel_range);
}

/// Plain text counts as a string, unless it looks like the path of a file that is missing.
Tensor from_text(const std::string& text, const TensorSpec& spec) {
  const bool is_string = spec.dtype == DType::string;
  if (!is_string || text.starts_with('[') || text.starts_with('"')) {
    Tensor literal = parse_literal(text, spec);
    if (literal.defined()) return literal;
  }
  if (is_string &&
      (text.find(' ') != std::string::npos || text.find_first_of("./") == std::string::npos)) {
    return one_string(text, spec);
  }
  throw Error(ErrorCode::not_found,
              fmt::format("there is no file {}, and it is no JSON literal either", text));
}

Tensor read_input(const std::string& source, const TensorSpec& spec, const Options& options) {
  std::error_code ignored;
  return std::filesystem::exists(source, ignored) ? from_file(source, spec, options)
                                                  : from_text(source, spec);
}

}  // namespace

NamedTensors read_inputs(const Options& options, const Names& names) {
  NamedTensors inputs;
  if (!options.inputs_archive.empty()) inputs = load_npz(options.inputs_archive);
  for (const std::string& assignment : options.inputs) {
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos) {
      throw UsageError(fmt::format("--input takes NAME=VALUE, not '{}'", assignment));
    }
    const std::string name = assignment.substr(0, equals);
    inputs[name] = read_input(assignment.substr(equals + 1), names.input(name).spec, options);
  }
  return inputs;
}

}  // namespace rillet::cli
