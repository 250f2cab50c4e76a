// Fuzzes the readers of Keras's files, LiteRT's files and archives.
#include "formats/packed.h"
#include "formats/samples/samples.h"
#include "graph/handles.h"
#include "harness.h"
#include "rillet/limits.h"

namespace rillet::fuzz {
namespace {

const formats::UnpackedFiles& keras_members() {
  static const formats::UnpackedFiles kMembers = [] {
    formats::InputFile file(testing::sample_path("model.keras"));
    return formats::unpack(file);
  }();
  return kMembers;
}

std::string tar_of(const std::string& name, const std::string& contents) {
  std::string header(512, '\0');
  const auto write = [&](size_t offset, const std::string& text) {
    header.replace(offset, text.size(), text);
  };
  write(0, name);
  write(124, fmt::format("{:011o}", contents.size()));
  write(148, "        0");
  write(257, "ustar");
  unsigned sum = 0;
  for (const unsigned char byte : header) sum += byte;
  write(148, fmt::format("{:06o}{}", sum, '\0'));
  return header + contents + std::string(1535 - (contents.size() + 511) % 512, '\0');
}

void call_on_zeros(const Model& model) {
  NamedTensors inputs;
  for (auto [key, entry] : model.signature().inputs) {
    Shape& shape = entry.spec.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = shape[axis] < 0 ? 1 : shape[axis];
    require(shape.has_rank() && shape.num_elements() < 1 << 16, "the input is too large");
    inputs[key] = to_tensor(Array::zeros(entry.spec.dtype, shape));
  }
  model(inputs);
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> all = {keras_members().at("config.json")};
  for (const char* name : {"model.keras", "model.h5", "model.tflite", "int8.tflite"})
    all.push_back(testing::sample_file(name));
  all.push_back(tar_of("model.tflite", all.back()));
  return all;
}

void run(std::string_view input) {
  const StopScope deadline({.timeout = std::chrono::seconds(2)});
  LoadOptions options = load_options();
  options.dequantize = input.size() % 2 == 0;
  // A description is loaded with the sample's weights, so that it gets past their checks.
  if (input.starts_with('{')) options.checkpoint = "weights";
  attempt([&] {
    const Model model = load_from_memory(
        {{"model", input}, {"weights", keras_members().at("model.weights.h5")}}, "model", options);
    call_on_zeros(model);
    if (const std::optional<Model> training = model.in_training_mode()) call_on_zeros(*training);
  });
}

bool mutate(std::string& /*input*/, Random& /*random*/) { return false; }

}  // namespace rillet::fuzz
