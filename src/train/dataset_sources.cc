// The datasets that come from tensors and files.
#include <algorithm>
#include <cctype>
#include <filesystem>

#include "formats/records.h"
#include "formats/rows.h"
#include "graph/handles.h"
#include "rillet/image.h"
#include "rillet/image_io.h"
#include "rillet/math.h"
#include "train/dataset.h"

namespace rillet {
namespace {

namespace fs = std::filesystem;
using formats::RowReaders;

int64_t count_rows(const RowReaders& readers) {
  require(!readers.empty(), "a dataset needs at least one array");
  const auto& [first_name, first] = *readers.begin();
  for (const auto& [name, reader] : readers) {
    require(reader.shape.rank() > 0, "a dataset's arrays must have rows, but '{}' is a scalar",
            name);
    require(reader.shape[0] == first.shape[0],
            "a dataset's arrays must have equally many rows, but '{}' has {} and '{}' has {}",
            first_name, first.shape[0], name, reader.shape[0]);
  }
  return first.shape[0];
}

Dataset::Impl from_rows(const std::function<RowReaders()>& open_readers) {
  const auto open = [open_readers](const DatasetPosition& start) {
    RowReaders opened = open_readers();
    const int64_t rows = count_rows(opened);
    return skipping(start.index,
                    [readers = std::move(opened), left = rows]() mutable -> LazyElement {
                      if (left-- <= 0) return nullptr;
                      NamedTensors element;
                      for (const auto& [name, reader] : readers)
                        element[name] = to_tensor(reader.next());
                      return ready(std::move(element));
                    });
  };
  return {count_rows(open_readers()), open};
}

Dataset::Impl from_files(const Dataset::Files& files,
                         formats::RowReader (*open)(const std::string&)) {
  return from_rows([files, open] {
    RowReaders readers;
    for (const auto& [name, path] : files) readers[name] = open(path);
    return readers;
  });
}

/// The sorted names of the entries that `accept` takes, without hidden ones.
std::vector<std::string> list_folder(const std::string& path, bool (*accept)(const fs::path&)) {
  std::error_code error;
  std::vector<std::string> names;
  for (fs::directory_iterator entry(path, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with('.') && accept(entry->path())) names.push_back(name);
  }
  if (error) fail(ErrorCode::not_found, "cannot list {}: {}", path, error.message());
  std::sort(names.begin(), names.end());
  return names;
}

bool is_image(const fs::path& path) {
  std::string ending = path.extension().string();
  for (char& letter : ending)
    letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return ending == ".png" || ending == ".jpg" || ending == ".jpeg" || ending == ".gif" ||
         ending == ".bmp";
}

Tensor read_image(const std::string& path, const ImageFolderOptions& options) try {
  Tensor image = decode_image(read_file(path), {.channels = options.channels});
  if (options.height == 0) return image;
  return cast(round(resize_image(image, {options.height, options.width})), DType::uint8);
} catch (const Error& error) {
  fail(error.code(), "cannot read the image {}: {}", path, error.what());
}

}  // namespace

Dataset Dataset::from_tensors(const NamedTensors& tensors) {
  return Dataset(from_rows([tensors] {
    RowReaders readers;
    for (const auto& [name, tensor] : tensors)
      readers[name] = formats::array_rows(to_array(tensor));
    return readers;
  }));
}

Dataset Dataset::from_npy(const Files& files) {
  return Dataset(from_files(files, formats::npy_rows));
}

Dataset Dataset::from_idx(const Files& files) {
  return Dataset(from_files(files, formats::idx_rows));
}

Dataset Dataset::from_npz(const std::string& path) {
  return Dataset(from_rows([path] { return formats::npz_rows(path); }));
}

std::vector<std::string> image_folder_classes(const std::string& path) {
  return list_folder(path, [](const fs::path& entry) {
    std::error_code ignored;
    return fs::is_directory(entry, ignored);
  });
}

Dataset Dataset::from_image_folder(const std::string& path, const ImageFolderOptions& options) {
  require((options.height > 0 && options.width > 0) || (options.height == 0 && options.width == 0),
          "images cannot be resized to {} rows and {} columns", options.height, options.width);
  std::vector<std::string> files;
  std::vector<int64_t> labels;
  const std::vector<std::string> classes = image_folder_classes(path);
  for (int64_t label = 0; label < std::ssize(classes); ++label) {
    const std::string folder = formats::join_paths(path, classes[label]);
    for (const std::string& name : list_folder(folder, is_image)) {
      files.push_back(formats::join_paths(folder, name));
      labels.push_back(label);
    }
  }
  require(!files.empty(), "{} must have a folder of images for each class, but has none", path);
  return from_tensors({{"file", Tensor::of(files)}, {"label", Tensor::of(labels)}})
      .map([options](const NamedTensors& entry) {
        return NamedTensors{{"image", read_image(entry.at("file").item<std::string>(), options)},
                            {"label", entry.at("label")}};
      });
}

Dataset Dataset::from_tfrecord(const std::vector<std::string>& paths) {
  const auto open_file = [](const std::string& path) {
    formats::InputFile file(path);
    const std::string_view compression = formats::tf_record_compression(file);
    return formats::tf_records(std::move(file), compression);
  };
  for (const std::string& path : paths) open_file(path);  // A missing file is reported now.
  const auto open = [=](const DatasetPosition& start) {
    return skipping(
        start.index,
        [=, records = formats::RecordSource(), opened = size_t{0}]() mutable -> LazyElement {
          while (true) {
            if (auto record = records ? records() : std::nullopt) {
              return ready({{"record", to_tensor(Array::scalar(std::move(record->value)))}});
            }
            if (opened == paths.size()) return nullptr;
            records = open_file(paths[opened++]);
          }
        });
  };
  return Dataset({std::nullopt, open});
}

}  // namespace rillet
