// `rillet quantize`.
#include <fmt/core.h>

#include "inputs.h"
#include "rillet/dataset.h"
#include "rillet/text.h"
#include "timing.h"

namespace rillet::cli {
namespace {

/// Some from all over the data, which may be sorted by class.
std::vector<NamedTensors> read_batches(const Model& model, const Options& options) {
  Examples examples(options.data);
  const double share =
      static_cast<double>(options.most_examples) / static_cast<double>(examples.size());
  if (share < 1) examples = examples.split(share).second;
  std::vector<NamedTensors> batches;
  for (const NamedTensors& batch :
       DatasetReader(input_batches(model, examples, {task_of(options), {}, print_note})))
    batches.push_back(batch);
  return batches;
}

double median_milliseconds(const Model& model, const std::string& signature,
                           const NamedTensors& batch) {
  const std::vector<double> times = repeat([&] { model.call(signature, batch); }, 0.5);
  return times[times.size() / 2];
}

void print_weights(const QuantizedModel& result, WeightType wanted) {
  std::map<WeightType, int> counts;
  for (const auto& [name, type] : result.weights) {
    ++counts[type];
    if (type != wanted) fmt::print("kept as {:8} {}\n", to_string(type), printable(name));
  }
  for (const auto& [type, count] : counts)
    fmt::print("weights  {} as {}\n", count, to_string(type));
  if (result.integer_products > 0) fmt::print("products {} in int8\n", result.integer_products);
  fmt::print("size     {:.3g} MB, from {:.3g}\n", 1e-6 * static_cast<double>(result.bytes_after),
             1e-6 * static_cast<double>(result.bytes_before));
}

}  // namespace

void quantize(const Options& options) {
  const Model model = load(options.model, options.load);
  QuantizeOptions wanted = options.quantizing;
  wanted.signature = options.signature;
  wanted.activations = !options.data.empty();
  if (wanted.activations) wanted.examples = read_batches(model, options);
  if (const NamedTensors batch = read_inputs(options, Names(model, options)); !batch.empty())
    wanted.examples.insert(wanted.examples.begin(), batch);
  if (wanted.tolerance && wanted.examples.empty())
    throw UsageError("--tolerance needs --data or --inputs to measure with");

  const QuantizedModel result = rillet::quantize(model, wanted);
  result.model.save(options.output);
  print_weights(result, wanted.weights);
  if (!result.change)
    return fmt::print("Give --inputs to see the speed and the change in the outputs.\n");
  fmt::print("time     {:.3g} ms, from {:.3g}\n",
             median_milliseconds(result.model, options.signature, wanted.examples[0]),
             median_milliseconds(model, options.signature, wanted.examples[0]));
  fmt::print("change   {:.3g}% of the outputs\n", 100 * *result.change);
}

}  // namespace rillet::cli
