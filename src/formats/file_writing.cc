// Replacing files, so that a failure, a kill or a loss of power leaves the old or the new one.
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <random>
#include <system_error>

#include "core/system.h"
#include "formats/file.h"
#include "rillet/files.h"

namespace rillet::formats {
namespace {

namespace fs = std::filesystem;

/// Throws the system's reason unless a call `succeeded`.
void expect_success(bool succeeded) {
  if (!succeeded) throw std::system_error(errno != 0 ? errno : EIO, std::generic_category());
}

/// Where the links that `path` ends in lead, even if nothing is there yet. A cache's blobs are
/// named after their contents and shared between revisions, so a link to one is not followed.
fs::path link_target(fs::path path) {
  constexpr int kMostLinks = 40;
  if (!path.has_filename()) path = path.parent_path();
  for (int links = 0; fs::is_symlink(path) && !is_cache_link(path); ++links) {
    if (links == kMostLinks) throw std::system_error(ELOOP, std::generic_category());
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

void write_to(const std::string& path, const std::function<void(std::ostream&)>& write) {
  std::ofstream out(path, std::ios::binary);
  expect_success(out.is_open());
  write(out);
  if (out) out.close();
  expect_success(out.good());
}

void overwrite(const std::string& path, const std::string& source) {
  std::ifstream in(source, std::ios::binary);
  write_to(path, [&](std::ostream& out) {
    for (std::string piece(size_t{1} << 16U, '\0'); in && out;) {
      in.read(piece.data(), std::ssize(piece));
      out.write(piece.data(), in.gcount());
    }
  });
  expect_success(in.eof());
}

/// A new file, which is removed unless it was renamed.
class TemporaryFile {
 public:
  TemporaryFile(const fs::path& beside, bool is_private) : path_(partial_path(beside)) {
    expect_success(system::create_file(path_, is_private));
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    std::error_code ignored;
    fs::remove(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

void replace_regular_file(const fs::path& target,
                          const std::function<void(const std::string&)>& make, fs::path like) {
  if (fs::exists(target)) like = target;
  const TemporaryFile temporary(target, fs::exists(like));
  make(temporary.path());
  expect_success(system::flush_to_disk(temporary.path()));
  system::copy_access(like, temporary.path());
  std::error_code error;
  fs::rename(temporary.path(), target, error);
  if (!error) return flush_folder(target.parent_path());
  if (error != std::errc::device_or_resource_busy) throw std::system_error(error);
  overwrite(target, temporary.path());  // It is a mount point.
  expect_success(system::flush_to_disk(target));
}

void make_folder_and_parents(const fs::path& path) {
  if (path.empty() || fs::is_directory(path)) return;
  const fs::path folder = link_target(path);
  make_folder_and_parents(folder.parent_path());
  fs::create_directory(folder);
  flush_folder(folder.parent_path());
}

}  // namespace

void replace_file_by(const std::string& path, const std::function<void(const std::string&)>& make,
                     const std::string& like) {
  try {
    if (!fs::exists(path) || fs::is_regular_file(path)) {
      return replace_regular_file(link_target(path), make, like);
    }
    const TemporaryFile temporary(fs::temp_directory_path() / "rillet", true);
    make(temporary.path());
    overwrite(path, temporary.path());
  } catch (const std::system_error& error) {
    fail(ErrorCode::failed_precondition, "cannot write {}: {}", path, error.code().message());
  }
}

void replace_file(const std::string& path, const std::function<void(std::ostream&)>& write,
                  const std::string& like) {
  replace_file_by(path, [&](const std::string& temporary) { write_to(temporary, write); }, like);
}

void replace_file(const std::string& path, std::initializer_list<std::string_view> pieces) {
  replace_file(path, [&](std::ostream& out) {
    for (const std::string_view piece : pieces) out << piece;
  });
}

void replace_with_copy(const std::string& path, const std::string& original) {
  const auto make = [&](const std::string& temporary) {
    fs::remove(temporary);
    std::error_code error;
    fs::create_hard_link(original, temporary, error);
    if (error) fs::copy_file(original, temporary);  // Not every file system has links.
  };
  replace_file_by(path, make, original);
}

void make_folders(const std::string& path) {
  try {
    make_folder_and_parents(path);
  } catch (const std::system_error& error) {
    fail(ErrorCode::failed_precondition, "cannot make the folder {}: {}", path,
         error.code().message());
  }
}

void flush_folder(const std::string& folder) {
  const std::string path = folder.empty() ? "." : folder;
  // Some file systems cannot flush a folder, and some folders may be written but not opened.
  if (system::flush_to_disk(path) || errno == EINVAL || errno == ENOTSUP || errno == EACCES) return;
  fail(ErrorCode::failed_precondition, "cannot write the folder {}: {}", path,
       std::generic_category().message(errno));
}

void check_writable(const std::string& folder) {
  try {
    fs::path nearest = fs::absolute(folder);
    while (!fs::exists(nearest)) nearest = link_target(nearest).parent_path();
    if (!fs::is_directory(nearest)) throw std::system_error(ENOTDIR, std::generic_category());
    expect_success(system::may_write(nearest));
  } catch (const std::system_error& error) {
    fail(ErrorCode::failed_precondition, "cannot save to {}: {}", folder, error.code().message());
  }
}

std::string partial_path(const std::string& path) {
  constexpr size_t kLongestStem = 200;  // Names end at 255 bytes.
  return join_paths(parent_path(path),
                    fmt::format("{}.{:08x}.partial", base_name(path).substr(0, kLongestStem),
                                std::random_device()()));
}

}  // namespace rillet::formats

void rillet::write_file(const std::string& path, std::string_view contents) {
  formats::replace_file(path, {contents});
}
