// The datasets that come from tensors and files.
#include <algorithm>

#include "core/names.h"
#include "formats/data/folders.h"
#include "formats/data/records.h"
#include "formats/data/rows.h"
#include "graph/handles.h"
#include "ops/data/streams.h"
#include "rillet/image.h"
#include "rillet/image_io.h"
#include "rillet/math.h"
#include "rillet/tfrecord.h"

namespace rillet {
namespace {

using formats::FileOpener;
using formats::InputFile;
using formats::opener_for;
using formats::RowReaders;

Dataset::Impl from_files(const Dataset::Files& files, formats::RowReader (*rows_of)(InputFile)) {
  std::map<std::string, FileOpener> openers;
  for (const auto& [name, path] : files) openers[name] = opener_for(path);
  return from_rows([openers, rows_of] {
    RowReaders readers;
    for (const auto& [name, open] : openers) readers[name] = rows_of(open());
    return readers;
  });
}

Dataset::Impl from_archive(const FileOpener& open, const std::vector<std::string>& keys) {
  return from_rows([open, keys] { return formats::npz_rows(open(), keys); });
}

Dataset::Impl from_records(const std::vector<FileOpener>& files) {
  const auto open = [files](const DatasetPosition& start) {
    return skipping(start.index, chained([files, opened = size_t{0}]() mutable -> ElementStream {
                      if (opened == files.size()) return nullptr;
                      InputFile file = files[opened++]();
                      const std::string_view compression = formats::tf_record_compression(file);
                      return record_stream(formats::tf_records(std::move(file), compression),
                                           "record");
                    }));
  };
  return {std::nullopt, open};
}

Tensor read_image(const std::string& path, const ImageFolderOptions& options) {
  const Tensor stored = load_image(path, options.channels);
  // White stays white, which a shift would leave short of the largest value.
  Tensor image = stored.dtype() == DType::uint8 && options.dtype == DType::uint16
                     ? cast(cast(stored, DType::int32) * (UINT16_MAX / UINT8_MAX), options.dtype)
                     : convert_image(stored, options.dtype);
  if (options.height == 0) return image;
  const Tensor resized = resize_image(image, {options.height, options.width});
  return cast(is_floating(options.dtype) ? resized : round(resized), options.dtype);
}

}  // namespace

Dataset Dataset::from_tensors(const NamedTensors& tensors) { return Dataset(from_rows(tensors)); }

Dataset Dataset::from_npy(const Files& files) {
  return Dataset(from_files(files, formats::npy_rows));
}

Dataset Dataset::from_idx(const Files& files) {
  return Dataset(from_files(files, formats::idx_rows));
}

Dataset Dataset::from_npz(const std::string& path, const std::vector<std::string>& keys) {
  return Dataset(from_archive(opener_for(path), keys));
}

std::vector<std::string> image_folder_classes(const std::string& path) {
  return formats::subfolders_of(path);
}

Dataset Dataset::from_image_folder(const std::string& path, const ImageFolderOptions& options) {
  require((options.height > 0 && options.width > 0) || (options.height == 0 && options.width == 0),
          "images cannot be resized to {} rows and {} columns", options.height, options.width);
  require(options.dtype == DType::uint8 || options.dtype == DType::uint16 ||
              options.dtype == DType::float32,
          "images must be uint8, uint16 or float32, not {}", options.dtype);
  std::vector<std::string> files;
  std::vector<int64_t> labels;
  const std::vector<std::string> classes = image_folder_classes(path);
  for (int64_t label = 0; label < std::ssize(classes); ++label) {
    formats::for_each_file(formats::join_paths(path, classes[label]), [&](const std::string& file) {
      if (formats::is_picture_name(file)) files.push_back(file);
    });
    labels.resize(files.size(), label);
  }
  require(!files.empty(), "{} must have a folder of images for each class, but has none", path);
  return from_tensors({{"file", Tensor::of(files)}, {"label", Tensor::of(labels)}})
      .map([options](const NamedTensors& entry) {
        return NamedTensors{{"image", read_image(entry.at("file").item<std::string>(), options)},
                            {"label", entry.at("label")}};
      });
}

Dataset Dataset::from_tfrecord(const std::vector<std::string>& paths) {
  std::vector<FileOpener> files;
  std::transform(paths.begin(), paths.end(), std::back_inserter(files), opener_for);
  return Dataset(from_records(files));
}

Dataset Dataset::from_examples(const std::string& path,
                               const std::map<std::string, TensorSpec>& features) {
  const FileOpener open = opener_for(path);
  InputFile file = open();
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 64));
  if (!formats::starts_with_tf_record(start) && (start.starts_with("PK") || path.ends_with(".npz")))
    return Dataset(from_archive(open, keys_of(features)));
  return Dataset(from_records({open})).map([features](const NamedTensors& element) {
    return parse_example(element.at("record").item<std::string>(), features);
  });
}

}  // namespace rillet
