// Reading files, on disk or in memory, and replacing them.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/check.h"
#include "rillet/checkpoint.h"

namespace rillet::formats {

/// An open file. It is read, never mapped, so that replacing it later harms nothing.
class InputFile {
 public:
  /// Throws `not_found` if the file cannot be opened, and `data_loss` for a Git LFS pointer.
  explicit InputFile(std::string path);
  /// `owner`, if there is one, keeps the contents alive.
  InputFile(std::string name, std::string_view contents, std::shared_ptr<const void> owner = {});
  /// Reads a pipe to its end, and opens anything else as usual. It is for paths that a user gave:
  /// a pipe among a model's own files could keep a reader waiting for ever.
  static InputFile file_or_pipe(const std::string& path);

  const std::string& name() const { return name_; }
  uint64_t size() const { return size_; }

  /// Throws `data_loss` unless the file has this range. The reads do the same.
  void expect_range(uint64_t offset, uint64_t count) const;
  void read(uint64_t offset, uint64_t count, void* destination);
  std::string read(uint64_t offset, uint64_t count);
  std::string read_all() { return read(0, size_); }

 private:
  std::string name_;
  uint64_t size_ = 0;
  std::string_view contents_;
  std::shared_ptr<std::istream> stream_;  // Null for a file in memory.
  std::shared_ptr<const void> owner_;
};

bool starts_with(InputFile& file, std::string_view magic);

/// Opens a file for each pass. A pipe can be read only once, so its contents are kept.
using FileOpener = std::function<InputFile()>;
FileOpener opener_for(const std::string& path);

/// The disk, or a set of files in memory that stands in for it.
class FileSystem {
 public:
  FileSystem() = default;
  explicit FileSystem(const MemoryFiles& files);

  bool in_memory() const { return in_memory_; }
  bool is_file(const std::string& path) const;
  bool is_folder(const std::string& path) const;
  /// The files whose paths are `prefix` followed by anything but a further folder. Sorted.
  std::vector<std::string> files_starting_with(const std::string& prefix) const;
  /// The files and folders directly in a folder. Sorted.
  std::vector<std::string> names_in(const std::string& folder) const;
  InputFile open(const std::string& path) const;

 private:
  bool in_memory_ = false;
  MemoryFiles files_;
};

std::string join_paths(const std::string& folder, const std::string& name);
std::string parent_path(const std::string& path);
std::string base_name(const std::string& path);

/// Whether `path` is a file of a Hugging Face cache: a link from somewhere under a folder
/// `snapshots` into that folder's sibling `blobs`.
bool is_cache_link(const std::string& path);

/// Has `make` write a temporary file, which then takes the place of `path` in one step, so that a
/// failure or a loss of power leaves what was there. A link stays, and its target is replaced. The
/// mode and the owner stay too, and a new file gets those of `like`, if that exists. A pipe, a
/// device or a file that is a mount point cannot be replaced, and so is written to.
void replace_file_by(const std::string& path,
                     const std::function<void(const std::string& temporary)>& make,
                     const std::string& like = {});
/// The same for what `write` puts into a stream.
void replace_file(const std::string& path, const std::function<void(std::ostream&)>& write,
                  const std::string& like = {});
/// The same for these pieces.
void replace_file(const std::string& path, std::initializer_list<std::string_view> pieces);
/// The same for the contents of another file, whose space the two share if they can.
void replace_with_copy(const std::string& path, const std::string& original);

/// Makes the folder and its parents, unless they exist.
void make_folders(const std::string& path);
/// Waits until the folder's entries would survive a loss of power.
void flush_folder(const std::string& folder);
/// Throws unless files could be written in the folder, once it is made. It changes nothing.
void check_writable(const std::string& folder);
/// A new name beside `path`, for what will take its place.
std::string partial_path(const std::string& path);

/// Throws `data_loss`, naming the file, unless `condition` holds.
template <class... Args>
void require_intact(bool condition, std::string_view file,
                    fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) [[unlikely]] {
    fail(ErrorCode::data_loss, "{} is truncated or damaged: {}", file,
         fmt::vformat(format, fmt::make_format_args(args...)));
  }
}

}  // namespace rillet::formats
