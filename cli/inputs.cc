#include "inputs.h"

#include <fmt/core.h>

#include <filesystem>

#include "literals.h"
#include "rillet/error.h"
#include "rillet/fills.h"
#include "rillet/image_io.h"
#include "rillet/numpy.h"
#include "rillet/text.h"

namespace rillet::cli {
namespace {

Tensor one_string(const std::string& text, const TensorSpec& spec) {
  return Tensor::of({text}, with_batch_axes({}, spec));
}

Tensor from_archive(const NpzArchive& archive, const std::string& name) {
  const std::vector<std::string> keys = archive.keys();
  return archive.read(keys.size() == 1 ? keys[0] : name);
}

/// Whether it is a zip archive whose first member is an array.
bool is_npz(std::string_view bytes) {
  constexpr size_t kNameSizeOffset = 26;
  constexpr size_t kNameOffset = 30;
  if (!bytes.starts_with("PK\3\4") || bytes.size() < kNameOffset) return false;
  const size_t name_size = static_cast<uint8_t>(bytes[kNameSizeOffset]) +
                           size_t{256} * static_cast<uint8_t>(bytes[kNameSizeOffset + 1]);
  return bytes.substr(kNameOffset, name_size).ends_with(".npy");
}

/// A file that is not named as NumPy's are, such as a pipe, is told by its contents.
Tensor from_file(const std::string& path, const std::string& name, const TensorSpec& spec,
                 const PixelRange& range) {
  if (path.ends_with(".npy")) return load_npy(path);
  if (path.ends_with(".npz")) return from_archive(NpzArchive(path), name);
  const Tensor contents = read_file(path);
  const std::string& bytes = contents.values<std::string>()[0];
  try {
    if (bytes.starts_with("\x93NUMPY")) return load_npy_from_memory(bytes);
    if (is_npz(bytes)) return from_archive(NpzArchive::from_memory(bytes), name);
    if (spec.dtype == DType::string) return one_string(bytes, spec);
    return picture_as_input(bytes, spec, range, print_note);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("cannot read {} as an array or a picture for '{}': {}",
                                          path, name, error.what()));
  }
}

/// One word with a dot or a slash, or anything within a folder that exists.
bool looks_like_path(const std::string& text) {
  if (text.find(' ') == std::string::npos) return text.find_first_of("./") != std::string::npos;
  const std::filesystem::path folder = std::filesystem::path(text).parent_path();
  std::error_code ignored;
  return folder.has_relative_path() && is_directory(folder, ignored);
}

/// Plain text counts as a string, unless it looks like the path of a file that is missing.
Tensor from_text(const std::string& text, const TensorSpec& spec) {
  const bool is_string = spec.dtype == DType::string;
  if (!is_string || text.starts_with('[') || text.starts_with('"')) {
    Tensor literal = parse_literal(text, spec);
    if (literal.defined()) return literal;
  }
  if (is_string && !looks_like_path(text)) return one_string(text, spec);
  throw Error(ErrorCode::not_found,
              fmt::format("there is no file {}, and it is no JSON literal either", text));
}

Tensor read_input(const std::string& source, const std::string& name, const TensorSpec& spec,
                  const PixelRange& range) {
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::status(source, ignored);
  // A word such as "models" is meant as text, even beside a folder of that name.
  const bool is_word = spec.dtype == DType::string && is_directory(status) &&
                       source.find_first_of("./") == std::string::npos;
  return exists(status) && !is_word ? from_file(source, name, spec, range)
                                    : from_text(source, spec);
}

bool can_feed(const Names& names, const std::string& name) try {
  names.input(name);
  return true;
} catch (const Error&) {
  return false;
}

/// Adds the arrays that `inputs` lacks. An archive often also holds notes, as Python objects.
void add_archive(const std::string& path, const Names& names, NamedTensors& inputs) {
  const NpzArchive archive(path);
  for (const std::string& key : archive.keys()) {
    if (inputs.contains(key)) continue;
    try {
      inputs.emplace(key, archive.read(key));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument || can_feed(names, key)) throw;
      fmt::print(stderr, "rillet: ignoring '{}' in {}, which is no input and no tensor\n",
                 printable(key), printable(path));
    }
  }
}

/// An unknown size becomes 1.
Tensor zeros_for(const TensorSpec& spec) {
  Shape shape;
  for (const int64_t size : spec.shape) shape.push_back(size == kUnknownDim ? 1 : size);
  return zeros(shape, spec.dtype);
}

}  // namespace

NamedTensors read_inputs(const Options& options, const Names& names) {
  NamedTensors inputs;
  for (const std::string& assignment : options.inputs) {
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos) {
      throw UsageError(fmt::format("--input takes NAME=VALUE, not '{}'", assignment));
    }
    const std::string name = assignment.substr(0, equals);
    inputs[name] = read_input(assignment.substr(equals + 1), name, names.input(name).spec,
                              pixel_range_for(names.model(), options));
  }
  if (!options.inputs_archive.empty()) add_archive(options.inputs_archive, names, inputs);
  for (auto& [name, value] : inputs)
    value = convert_input(value, names.input(name).spec.dtype, name, print_note);
  if (options.zeros_without_inputs && inputs.empty() && names.signature() != nullptr) {
    for (const auto& [key, input] : names.signature()->inputs) inputs[key] = zeros_for(input.spec);
  }
  return inputs;
}

}  // namespace rillet::cli
