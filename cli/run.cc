// `rillet run`.
#include <fmt/core.h>

#include <filesystem>
#include <locale>
#include <set>

#include "job.h"
#include "pictures.h"
#include "rillet/distributed.h"
#include "rillet/numpy.h"
#include "rillet/text.h"

namespace rillet::cli {
namespace {

void print(const std::string& name, const Tensor& result) {
  fmt::print("{}: {}{}\n{}\n", printable(name), to_string(result.dtype()),
             to_string(result.shape()), printable_lines(to_string(result)));
}

enum class OutputFormat : uint8_t { npz, npy, png };

/// Any name gets an archive, but for one that promises a format which is not written.
OutputFormat output_format(const std::string& path) {
  static const std::set<std::string> others = {".csv", ".tsv", ".txt",  ".json", ".jpg",  ".jpeg",
                                               ".gif", ".bmp", ".webp", ".tif",  ".tiff", ".wav"};
  std::string ending = std::filesystem::path(path).extension().string();
  for (char& letter : ending) letter = std::tolower(letter, std::locale::classic());
  if (others.contains(ending))
    throw UsageError(fmt::format("--output writes .npz, .npy or .png, not {}", ending));
  if (ending == ".png") return OutputFormat::png;
  return ending == ".npy" ? OutputFormat::npy : OutputFormat::npz;
}

}  // namespace

void run(const Options& options) {
  const OutputFormat format = output_format(options.output);
  const Job job(load(options.model, options.load), options);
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
    for (size_t i = 0; i < results.size(); ++i) print(names[i], results[i]);
  } else if (format == OutputFormat::png) {
    save_picture(options.output, results[0], options.pixel_range);
  } else if (format == OutputFormat::npy) {
    save_npy(options.output, results[0]);
  } else {
    NamedTensors named;
    for (size_t i = 0; i < results.size(); ++i) named[names[i]] = results[i];
    save_npz(options.output, named);
  }
}

}  // namespace rillet::cli
