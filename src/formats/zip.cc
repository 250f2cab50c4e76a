#include "formats/zip.h"

#include <zip.h>

#include <cerrno>
#include <utility>

#include "core/limits.h"

namespace rillet::formats {
namespace {

/// Owns a libzip error.
struct ZipError {
  ZipError() { zip_error_init(&state); }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(&state); }

  zip_error_t state{};
};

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

bool add_member(zip_t* archive, const NewZipMember& member) {
  std::vector<zip_buffer_fragment_t> fragments;
  for (const std::string_view piece : member.pieces) {
    auto* data = reinterpret_cast<zip_uint8_t*>(const_cast<char*>(piece.data()));
    if (!piece.empty()) fragments.push_back({data, piece.size()});
  }
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
  if (source == nullptr) return false;
  const zip_int64_t index = zip_file_add(archive, member.name.c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

/// Null if it fails.
zip_t* open_archive(zip_source_t* source, int flags, ZipError& error) {
  zip_t* archive = source == nullptr ? nullptr : zip_open_from_source(source, flags, &error.state);
  if (archive == nullptr) zip_source_free(source);
  return archive;
}

}  // namespace

ZipReader::ZipReader(const InputFile& file, std::string_view kind) : file_(file.name()) {
  const auto input = std::make_shared<ZipInput>(file);
  ZipError error;
  zip_t* archive = open_archive(input->make_source(&error.state), ZIP_RDONLY, error);
  require_intact(zip_error_code_zip(&error.state) != ZIP_ER_NOZIP, file_,
                 "it is not a whole {} archive", kind);
  require_intact(archive != nullptr, file_, "{}", zip_error_strerror(&error.state));
  archive_ = {archive, [input](zip_t* open) { zip_discard(open); }};
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    const char* name = zip_get_name(archive, i, 0);
    require_intact(name != nullptr, file_, "{}", zip_strerror(archive));
    names_.emplace_back(name);
  }
}

ZipReader::Member ZipReader::open(size_t index) const {
  zip_stat_t entry;
  zip_file_t* file = zip_stat_index(archive_.get(), index, 0, &entry) == 0
                         ? zip_fopen_index(archive_.get(), index, 0)
                         : nullptr;
  require_intact(file != nullptr, file_, "{}", zip_strerror(archive_.get()));
  const std::shared_ptr<zip_file_t> member(
      file, [archive = archive_](zip_file_t* open) { zip_fclose(open); });
  const std::string source = fmt::format("'{}' in {}", entry.name, file_);
  if (entry.comp_method != ZIP_CM_STORE) check_decompressed(entry.size, source);
  const auto read = [member, source, size = entry.size, next = std::make_shared<uint64_t>()](
                        uint64_t offset, uint64_t count, void* to) {
    const bool follows = std::exchange(*next, offset + count) == offset;
    require_intact(follows || zip_fseek(member.get(), static_cast<int64_t>(offset), SEEK_SET) == 0,
                   source, "{}", zip_file_strerror(member.get()));
    char beyond = 0;  // Reading past the end makes libzip verify the checksum.
    const bool intact = std::cmp_equal(zip_fread(member.get(), to, count), count) &&
                        (offset + count < size || zip_fread(member.get(), &beyond, 1) >= 0);
    require_intact(intact, source, "{}", zip_file_strerror(member.get()));
  };
  return {source, entry.size, read, entry.comp_method == ZIP_CM_STORE};
}

void write_zip(const std::string& path, const std::vector<NewZipMember>& members) {
  if (members.empty()) {  // libzip would delete the file. An empty archive is just its end record.
    replace_file(path, {"PK\5\6", std::string(18, '\0')});
    return;
  }
  replace_file_by(path, [&](const std::string& temporary) {
    ZipError error;
    std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
        open_archive(zip_source_file_create(temporary.c_str(), 0, -1, &error.state),
                     ZIP_CREATE | ZIP_TRUNCATE, error),
        zip_discard);
    if (archive == nullptr)
      fail(ErrorCode::not_found, "cannot open {}: {}", path, zip_error_strerror(&error.state));
    if (!std::ranges::all_of(members, std::bind_front(add_member, archive.get())) ||
        zip_close(archive.get()) != 0) {
      fail(ErrorCode::failed_precondition, "cannot write {}: {}", path,
           zip_strerror(archive.get()));
    }
    std::ignore = archive.release();  // Closing has freed it.
  });
}

}  // namespace rillet::formats
