#include "tuning/example_file.h"

#include <algorithm>
#include <memory>

#include "core/names.h"
#include "core/system.h"
#include "formats/byte_window.h"
#include "formats/data/csv.h"
#include "formats/data/folders.h"
#include "formats/data/records.h"
#include "formats/data/rows.h"
#include "formats/file_kinds.h"
#include "formats/zip.h"
#include "graph/handles.h"
#include "tuning/cells.h"

namespace rillet::tuning {
namespace {

using formats::FileOpener;

std::function<std::string(int64_t)> numbered_in(const std::string& path) {
  return [path](int64_t index) { return fmt::format("{}, example {}", path, index); };
}

Row ready_row(int64_t number, Fields fields) {
  return {number, [fields = std::move(fields)] { return fields; }};
}

/// An archive often also holds notes, or Python objects.
formats::RowReaders arrays_of_examples(const FileOpener& open) {
  formats::RowReaders readers;
  for (const std::string& key : formats::npz_keys(open())) {
    try {
      readers.merge(formats::npz_rows(open(), {key}));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
    }
  }
  std::erase_if(readers, [](const auto& entry) { return entry.second.shape.rank() == 0; });
  return readers;
}

ExampleFile open_archive(const FileOpener& open) {
  const std::string path = open().name();
  ExampleFile file = {.path = path,
                      .kind = ExampleFile::Kind::arrays,
                      .is_rectangular = true,
                      .describe = numbered_in(path)};
  const formats::RowReaders all = arrays_of_examples(open);
  // The array with the most elements is surely one of the examples'.
  int64_t most = -1;
  for (const auto& [key, reader] : all) {
    if (reader.shape.num_elements() > most)
      std::tie(most, file.size) = std::pair(reader.shape.num_elements(), reader.shape[0]);
  }
  for (const auto& [key, reader] : all) {
    if (reader.shape[0] != file.size) {
      file.misfits[key] =
          fmt::format("it has {} rows, and other arrays have {}", reader.shape[0], file.size);
      continue;
    }
    file.names.push_back(key);
    file.seeks = file.seeks && reader.at != nullptr;
  }
  file.open = [open, names = file.names](int64_t /*epoch*/) -> ExampleFile::Cursor {
    return [readers = formats::npz_rows(open(), names), next = int64_t{0}](int64_t index) mutable {
      Fields fields;
      for (auto& [key, reader] : readers) {
        for (int64_t row = next; reader.at == nullptr && row < index; ++row) reader.next();
        fields[key] = reader.at != nullptr ? reader.at(index) : reader.next();
      }
      next = index + 1;
      return ready_row(index, std::move(fields));
    };
  };
  return file;
}

ExampleFile open_file(const std::string& path) {
  const FileOpener open = formats::opener_for(path);
  formats::InputFile file = open();
  const std::string_view compression = formats::tf_record_compression(file);
  const std::string start(formats::ByteWindow(file, compression).peek(512));
  if (formats::starts_with_tf_record(start)) return open_records(open, compression);
  if (start.starts_with(formats::kZipMagic) || path.ends_with(".npz")) return open_archive(open);
  require(!start.starts_with("\xff\xfe") && !start.starts_with("\xfe\xff"),
          "{} is UTF-16 text. Save it as CSV UTF-8", path);
  const bool is_named_as_table = path.ends_with(".csv") || path.ends_with(".tsv");
  if (start.find('\0') != std::string::npos && !is_named_as_table)
    return open_records(open, compression);
  const std::string_view text =
      trimmed(std::string_view(start).substr(start.starts_with(formats::kByteOrderMark) ? 3 : 0));
  const bool is_json = text.starts_with('{') || formats::extension_of(path).starts_with(".json");
  return is_json ? open_json_lines(open, compression) : open_csv(open, compression);
}

/// The paths within a folder, in one string: there may be millions.
class PathList {
 public:
  void add(std::string_view path) { ends_.push_back(letters_.append(path).size()); }
  int64_t size() const { return std::ssize(ends_); }
  std::string operator[](int64_t index) const {
    const size_t start = index == 0 ? 0 : ends_[index - 1];
    return letters_.substr(start, ends_[index] - start);
  }

 private:
  std::string letters_;
  std::vector<size_t> ends_;
};

/// A row for each of its files that `accept` takes. The first subfolder on the way is its label.
ExampleFile open_class_folders(const std::string& folder, bool (*accept)(const std::string&)) {
  const std::string root = formats::join_paths(folder, "");
  const auto paths = std::make_shared<PathList>();
  formats::for_each_file(folder, [&](const std::string& path) {
    if (accept(path)) paths->add(path.substr(path.find_first_not_of('/', root.size())));
  });
  const auto describe = [=](int64_t index) { return formats::join_paths(folder, (*paths)[index]); };
  const ExampleFile::Cursor cursor = [=](int64_t index) {
    const std::string inner = (*paths)[index];
    const size_t slash = inner.find('/');
    return ready_row(index,
                     {{"file", Array::scalar(describe(index))},
                      {"label", Array::scalar(inner.substr(0, slash == inner.npos ? 0 : slash))}});
  };
  return {.path = folder,
          .kind = ExampleFile::Kind::folder,
          .size = paths->size(),
          .names = {"file", "label"},
          .open = [cursor](int64_t /*epoch*/) { return cursor; },
          .describe = describe};
}

bool is_text_name(const std::string& path) { return formats::extension_of(path) == ".txt"; }

bool is_data_name(const std::string& path) {
  const std::string name = folded_name(formats::base_name(path));
  return std::ranges::any_of(
      std::array{".csv", ".tsv", ".jsonl", ".ndjson", ".npz", ".tfrec", ".record", "-of-"},
      [&](const char* part) { return name.find(part) != std::string::npos; });
}

std::vector<ExampleFile> open_files_in(const std::string& folder,
                                       const std::function<bool(const std::string&)>& accept) {
  std::vector<ExampleFile> files;
  formats::for_each_file(
      folder,
      [&](const std::string& path) {
        if (accept(path)) files.push_back(open_file(path));
      },
      /*recurses=*/false);
  return files;
}

std::vector<ExampleFile> open_folder(const std::string& folder) {
  // Sounds often have a cover picture among them.
  int64_t lead_of_sounds = 0;
  formats::for_each_file(folder, [&](const std::string& path) {
    if (formats::is_media_name(path)) lead_of_sounds += formats::names_any_sound(path) ? 1 : -1;
  });
  ExampleFile media = open_class_folders(
      folder, lead_of_sounds > 0 ? formats::is_sound_name : formats::is_picture_name);
  if (media.size > 0) return {std::move(media)};
  if (std::vector<ExampleFile> files = open_files_in(folder, is_data_name); !files.empty())
    return files;
  ExampleFile texts = open_class_folders(folder, is_text_name);
  require(texts.size > 0,
          "{} holds no pictures, sounds or texts, and no CSV, JSON Lines, TFRecord or .npz files",
          folder);
  return {std::move(texts)};
}

}  // namespace

std::optional<std::string> ExampleFile::find(const std::string& name) const {
  if (std::ranges::count(names, name) == 1) return name;
  std::vector<std::string> found;
  std::ranges::copy_if(names, std::back_inserter(found), [&](const std::string& own) {
    return folded_name(own) == folded_name(name);
  });
  require(found.size() <= 1, "{} has {} columns named '{}'", path, found.size(), name);
  if (misfits.contains(name)) fail("'{}' in {} cannot be used: {}", name, path, misfits.at(name));
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

std::vector<ExampleFile> open_example_files(const std::string& path) {
  const formats::FileSystem disk;
  if (disk.is_folder(path)) return open_folder(path);
  const std::string pattern = formats::base_name(path);
  if (disk.is_file(path) || pattern.find_first_of("*?[") == std::string::npos)
    return {open_file(path)};
  const std::string folder = path.substr(0, path.size() - pattern.size());
  std::vector<ExampleFile> files =
      open_files_in(folder.empty() ? "." : folder, [&](const std::string& one) {
        return system::matches_glob(pattern, formats::base_name(one));
      });
  if (files.empty()) fail(ErrorCode::not_found, "no file matches {}", path);
  return files;
}

ExampleFile dataset_as_file(const Dataset& dataset) {
  constexpr uint64_t kReaderSeed = 1;
  const std::string name = "the dataset";
  ExampleFile file = {.path = name,
                      .kind = ExampleFile::Kind::arrays,
                      .seeks = false,
                      .describe = numbered_in(name)};
  DatasetReader reader(dataset, {.seed = kReaderSeed});
  const std::optional<NamedTensors> first = reader.next();
  if (!first) return file;
  file.names = keys_of(*first);
  for (file.size = dataset.size().value_or(1); !dataset.size() && reader.next();) ++file.size;
  file.open = [dataset](int64_t epoch) -> ExampleFile::Cursor {
    const auto elements =
        std::make_shared<DatasetReader>(dataset, DatasetPosition{epoch, 0, kReaderSeed});
    return [elements](int64_t index) {
      std::optional<NamedTensors> element;
      while (elements->position().index <= index) {
        element = elements->next();
        require(element.has_value(), "the dataset has fewer elements than in its first epoch");
      }
      Fields fields;
      for (const auto& [key, value] : element.value_or(NamedTensors()))
        fields[key] = to_array(value);
      return ready_row(index, std::move(fields));
    };
  };
  return file;
}

}  // namespace rillet::tuning
