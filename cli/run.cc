// `rillet run`.
#include <fmt/core.h>

#include <filesystem>
#include <locale>
#include <set>

#include "job.h"
#include "pictures.h"
#include "rillet/array.h"
#include "rillet/distributed.h"
#include "rillet/numpy.h"
#include "rillet/text.h"

namespace rillet::cli {
namespace {

void print(const std::string& name, const Tensor& result) {
  fmt::print("{}: {}{}\n{}\n", printable(name), to_string(result.dtype()),
             to_string(result.shape()), printable_lines(to_string(result)));
}

enum class OutputFormat : uint8_t { npz, npy, png, csv };

/// Any name gets an archive, but for one that promises a format which is not written.
OutputFormat output_format(const std::string& path, bool has_examples) {
  static const std::set<std::string> others = {".csv", ".tsv", ".txt",  ".json", ".jpg",  ".jpeg",
                                               ".gif", ".bmp", ".webp", ".tif",  ".tiff", ".wav"};
  std::string ending = std::filesystem::path(path).extension().string();
  for (char& letter : ending) letter = std::tolower(letter, std::locale::classic());
  if (has_examples && ending != ".csv" && ending != ".npz")
    throw UsageError("--data needs an --output that ends in .csv or .npz");
  if (has_examples && ending == ".csv") return OutputFormat::csv;
  if (others.contains(ending))
    throw UsageError(fmt::format(
        "--output writes .npz, .npy or .png, and with --data .csv, but not {}", ending));
  if (ending == ".png") return OutputFormat::png;
  return ending == ".npy" ? OutputFormat::npy : OutputFormat::npz;
}

void print_classes(const Task& task, const Tensor& output) {
  const Classified found = classify(task, output);
  const std::span<const std::string> names = found.names.values<std::string>();
  for (size_t i = 0; i < names.size(); ++i)
    fmt::print("{} ({:.1f}%)\n", printable(names[i]), 100 * found.probabilities.values<float>()[i]);
}

void run_on_examples(const Model& model, const Options& options, OutputFormat format) {
  const Examples examples(options.data);
  const EvaluateOptions wanted = {task_of(options), options.fitting.batch, print_note};
  if (format == OutputFormat::csv) return save_predictions(options.output, model, examples, wanted);
  std::map<std::string, std::vector<Tensor>> parts;
  for (const NamedTensors& batch : DatasetReader(predict(model, examples, wanted))) {
    for (const auto& [key, value] : batch) parts[key].push_back(value);
  }
  NamedTensors joined;
  for (const auto& [key, values] : parts) joined[key] = concat(values, 0);
  save_npz(options.output, joined);
}

}  // namespace

void run(const Options& options) {
  const OutputFormat format = output_format(options.output, !options.data.empty());
  const Model model = load(options.model, options.load);
  if (!options.data.empty()) return run_on_examples(model, options, format);
  const Job job(model, options);
  const std::vector<std::string>& names = job.result_names();
  if (format != OutputFormat::npz && names.size() != 1) {
    throw UsageError(fmt::format("{} can hold one result, but there are {}: choose with --fetch",
                                 options.output, names.size()));
  }
  const Function function = job.function();
  job.run_before();
  const std::vector<Tensor> results =
      options.shard ? distributed::predict(function, job.feeds()) : function(job.feeds());
  if (options.shard && distributed::rank() != 0) return;

  if (options.output.empty()) {
    for (size_t i = 0; i < results.size(); ++i) {
      print(names[i], results[i]);
      if (!model.task().classes.empty() && names[i] == model.task().output)
        print_classes(model.task(), results[i]);
    }
  } else if (format == OutputFormat::png) {
    save_picture(options.output, results[0], options.task.pixel_range.value_or(PixelRange(0, 1)));
  } else if (format == OutputFormat::npy) {
    save_npy(options.output, results[0]);
  } else {
    NamedTensors named;
    for (size_t i = 0; i < results.size(); ++i) named[names[i]] = results[i];
    save_npz(options.output, named);
  }
}

}  // namespace rillet::cli
