// NumPy's .npz format: a zip archive of .npy files.
#include <zip.h>

#include <cerrno>
#include <deque>

#include "core/limits.h"
#include "core/mutex.h"
#include "core/names.h"
#include "formats/bytes.h"
#include "formats/data/npy.h"
#include "formats/file_kinds.h"
#include "graph/handles.h"
#include "rillet/numpy.h"
#include "rillet/text.h"

namespace rillet {
namespace {

using formats::EncodedNpy;
using formats::InputFile;
using formats::NpyStream;
using formats::require_intact;

constexpr std::string_view kExtension = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// Owns a libzip error.
struct ZipError {
  ZipError() { zip_error_init(&state); }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(&state); }

  zip_error_t state{};
};

Archive open_archive(const std::function<zip_source_t*(zip_error_t*)>& make_source, int flags,
                     const std::string& name) {
  ZipError error;
  zip_source_t* source = make_source(&error.state);
  zip_t* archive = source == nullptr ? nullptr : zip_open_from_source(source, flags, &error.state);
  if (archive == nullptr) {
    zip_source_free(source);
    require_intact(zip_error_code_zip(&error.state) != ZIP_ER_NOZIP, name,
                   "it is not a whole .npz archive");
    fail(ErrorCode::not_found, "cannot open {}: {}", name, zip_error_strerror(&error.state));
  }
  return {archive, zip_discard};
}

Archive create_archive(const std::string& path, const std::string& name) {
  return open_archive(
      [&](zip_error_t* error) { return zip_source_file_create(path.c_str(), 0, -1, error); },
      ZIP_CREATE | ZIP_TRUNCATE, name);
}

/// Lets libzip read an `InputFile`.
class ZipInput {
 public:
  explicit ZipInput(InputFile file) : file_(std::move(file)) {}

  zip_source_t* make_source(zip_error_t* error) {
    const auto callback = [](void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
      return static_cast<ZipInput*>(self)->perform(command, data, size);
    };
    return zip_source_function_create(callback, this, error);
  }

 private:
  zip_int64_t perform(zip_source_cmd_t command, void* data, zip_uint64_t size) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = file_.size();
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_READ:
        return read(data, std::min(size, file_.size() - offset_));
      case ZIP_SOURCE_SEEK:
        return seek(
            zip_source_seek_compute_offset(offset_, file_.size(), data, size, &error_.state));
      case ZIP_SOURCE_OPEN:
        return seek(0);
      case ZIP_SOURCE_TELL:
        return static_cast<zip_int64_t>(offset_);
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error_.state, data, size);
      default:
        return 0;
    }
  }

  zip_int64_t seek(zip_int64_t offset) {
    if (offset < 0) return -1;
    offset_ = offset;
    return 0;
  }

  zip_int64_t read(void* data, uint64_t count) try {
    file_.read(offset_, count, data);
    offset_ += count;
    return static_cast<zip_int64_t>(count);
  } catch (const Error&) {
    zip_error_set(&error_.state, ZIP_ER_READ, EIO);
    return -1;
  }

  InputFile file_;
  uint64_t offset_ = 0;
  ZipError error_;
};

/// The members of an open archive.
class NpzMembers {
 public:
  explicit NpzMembers(InputFile file) : name_(file.name()) {
    require_intact(file.size() > 0, name_, "it is empty");
    if (!starts_with(file, "PK")) formats::refuse_known_kind(file, kExpected);
    const auto input = std::make_shared<ZipInput>(file);
    Archive archive = open_archive([&](zip_error_t* error) { return input->make_source(error); },
                                   ZIP_RDONLY, name_);
    archive_ = {archive.release(), [input](zip_t* open) { zip_discard(open); }};

    bool has_arrays = false;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
      const char* name = zip_get_name(archive_.get(), i, 0);
      require_intact(name != nullptr, name_, "{}", zip_strerror(archive_.get()));
      std::string key = name;
      has_arrays = has_arrays || key.ends_with(kExtension);
      if (key.ends_with(kExtension)) key.resize(key.size() - kExtension.size());
      if (indices_.emplace(key, i).second) keys_.push_back(key);
    }
    if (!has_arrays && !keys_.empty()) formats::refuse_known_kind(file, kExpected);
  }

  const std::vector<std::string>& keys() const { return keys_; }

  /// The stream keeps the archive open.
  NpyStream open(const std::string& key) const {
    const auto found = indices_.find(key);
    if (found == indices_.end()) {
      fail(ErrorCode::not_found, "{} has no array '{}'; its keys are: {}", name_, key,
           join(keys_, kNamesInMessage));
    }
    zip_stat_t entry;
    zip_file_t* file = zip_stat_index(archive_.get(), found->second, 0, &entry) == 0
                           ? zip_fopen_index(archive_.get(), found->second, 0)
                           : nullptr;
    require_intact(file != nullptr, name_, "{}", zip_strerror(archive_.get()));
    const std::shared_ptr<zip_file_t> member(
        file, [archive = archive_](zip_file_t* open) { zip_fclose(open); });
    const std::string source = fmt::format("'{}' in {}", entry.name, name_);
    if (entry.comp_method != ZIP_CM_STORE) check_decompressed(entry.size, source);
    const auto read = [member, source, size = entry.size](uint64_t offset, uint64_t count,
                                                          void* to) {
      char beyond = 0;  // Reading past the end makes libzip verify the checksum.
      const bool intact = std::cmp_equal(zip_fread(member.get(), to, count), count) &&
                          (offset + count < size || zip_fread(member.get(), &beyond, 1) >= 0);
      require_intact(intact, source, "{}", zip_file_strerror(member.get()));
    };
    return {source, entry.size, read};
  }

 private:
  static constexpr std::string_view kExpected = "a NumPy .npz archive";

  std::string name_;
  std::shared_ptr<zip_t> archive_;
  std::vector<std::string> keys_;
  std::map<std::string, zip_int64_t> indices_;
};

NamedTensors all_arrays(const NpzArchive& archive) {
  NamedTensors tensors;
  for (const std::string& key : archive.keys()) tensors[key] = archive.read(key);
  return tensors;
}

/// A key that could act on a terminal, or lead an unpacker out of its folder, is percent-encoded.
std::string member_name(const std::string& key) {
  std::string name = key + std::string(kExtension);
  const bool leaves_folder = name.starts_with('/') ||
                             ("/" + name).find("/../") != std::string::npos ||
                             name.find('\\') != std::string::npos;
  if (!leaves_folder && printable(key) == key) return name;
  name.clear();
  for (const char byte : key) {
    const auto code = static_cast<uint8_t>(byte);
    const bool is_plain = code < 0x80 && (std::isalnum(code) != 0 || byte == '_');
    name += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", code);
  }
  return name.append(kExtension);
}

/// `file` must live until the archive is closed.
bool add_member(zip_t* archive, const std::string& name, const EncodedNpy& file) {
  std::vector<zip_buffer_fragment_t> fragments;
  for (const std::string_view piece : {std::string_view(file.start), file.numbers}) {
    auto* data = reinterpret_cast<zip_uint8_t*>(const_cast<char*>(piece.data()));
    if (!piece.empty()) fragments.push_back({data, piece.size()});
  }
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
  if (source == nullptr) return false;
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

}  // namespace

formats::RowReaders formats::npz_rows(InputFile file, const std::vector<std::string>& keys) {
  const NpzMembers members(std::move(file));
  RowReaders readers;
  for (const std::string& key : keys.empty() ? members.keys() : keys)
    readers.emplace(key, read_npy_rows(members.open(key)));
  return readers;
}

struct NpzArchive::Impl {
  explicit Impl(InputFile file) : members(std::move(file)) {}

  NpzMembers members;
  mutable Mutex mutex;  // libzip reads one member at a time.
};

NpzArchive::NpzArchive(const std::string& path)
    : impl_(std::make_shared<Impl>(InputFile::file_or_pipe(path))) {}

NpzArchive NpzArchive::from_memory(std::string_view contents) {
  return NpzArchive(std::make_shared<Impl>(InputFile("the .npz data", contents)));
}

std::vector<std::string> NpzArchive::keys() const { return impl_->members.keys(); }

Tensor NpzArchive::read(const std::string& key) const {
  const std::scoped_lock lock(impl_->mutex);
  return read_npy(impl_->members.open(key));
}

NamedTensors load_npz(const std::string& path) { return all_arrays(NpzArchive(path)); }

NamedTensors load_npz_from_memory(std::string_view contents) {
  return all_arrays(NpzArchive::from_memory(contents));
}

void save_npz(const std::string& path, const NamedTensors& tensors) {
  if (tensors.empty()) {  // libzip would delete the file. An empty archive is just its end record.
    formats::replace_file(path, {"PK\5\6", std::string(18, '\0')});
    return;
  }
  formats::replace_file_by(path, [&](const std::string& temporary) {
    std::deque<EncodedNpy> files;
    Archive archive = create_archive(temporary, path);
    bool written = true;
    for (const auto& [key, tensor] : tensors) {
      files.push_back(formats::encode_npy(to_array(tensor)));
      written = written && add_member(archive.get(), member_name(key), files.back());
    }
    if (!written || zip_close(archive.get()) != 0) {
      fail(ErrorCode::failed_precondition, "cannot write {}: {}", path,
           zip_strerror(archive.get()));
    }
    std::ignore = archive.release();  // Closing has freed it.
  });
}

}  // namespace rillet
