#include "formats/file.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <set>
#include <system_error>

#include "core/limits.h"
#include "core/names.h"
#include "formats/file_kinds.h"

namespace rillet::formats {
namespace {

namespace fs = std::filesystem;

/// One spelling for each path, by which files in memory are found.
std::string normalized(const std::string& path) {
  const std::string normal = fs::path(path).lexically_normal().generic_string();
  return normal == "." ? "" : normal;
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

InputFile::InputFile(std::string path) : name_(std::move(path)) {
  std::error_code error;
  size_ = fs::file_size(name_, error);
  if (error) fail(ErrorCode::not_found, "cannot open {}: {}", name_, error.message());
  stream_ = std::make_shared<std::ifstream>(name_, std::ios::binary);
  if (!*stream_) fail(ErrorCode::not_found, "cannot open {}: {}", name_, last_error());
  refuse_lfs_pointer(*this);
}

InputFile::InputFile(std::string name, std::string_view contents, std::shared_ptr<const void> owner)
    : name_(std::move(name)),
      size_(contents.size()),
      contents_(contents),
      owner_(std::move(owner)) {}

InputFile InputFile::file_or_pipe(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_fifo(path, ignored)) return InputFile(path);
  std::ifstream pipe(path, std::ios::binary);
  if (!pipe) fail(ErrorCode::not_found, "cannot open {}: {}", path, last_error());
  const auto contents = std::make_shared<std::string>();
  for (std::string piece(size_t{1} << 16U, '\0'); pipe;) {
    pipe.read(piece.data(), std::ssize(piece));
    contents->append(piece, 0, pipe.gcount());
    check_decompressed(contents->size(), path);
  }
  require_intact(!pipe.bad(), path, "it cannot be read past {} bytes", contents->size());
  InputFile file(path, *contents, contents);
  refuse_lfs_pointer(file);
  return file;
}

void InputFile::expect_range(uint64_t offset, uint64_t count) const {
  require_intact(offset <= size_ && count <= size_ - offset, name_,
                 "{} bytes are needed at offset {}, but it has only {}", count, offset, size_);
}

void InputFile::read(uint64_t offset, uint64_t count, void* destination) {
  expect_range(offset, count);
  auto* bytes = static_cast<char*>(destination);
  if (stream_ == nullptr) {
    std::copy_n(contents_.data() + offset, count, bytes);
    return;
  }
  stream_->seekg(static_cast<std::streamoff>(offset));
  stream_->read(bytes, static_cast<std::streamsize>(count));
  require_intact(stream_->good(), name_, "{} bytes at offset {} cannot be read", count, offset);
}

std::string InputFile::read(uint64_t offset, uint64_t count) {
  expect_range(offset, count);
  std::string bytes(count, '\0');
  read(offset, count, bytes.data());
  return bytes;
}

FileOpener opener_for(const std::string& path) {
  InputFile file = InputFile::file_or_pipe(path);  // A missing file is reported now.
  if (FileSystem().is_file(path)) return [path] { return InputFile(path); };
  return [file = std::move(file)] { return file; };
}

bool starts_with(InputFile& file, std::string_view magic) {
  return file.size() >= magic.size() && file.read(0, magic.size()) == magic;
}

FileSystem::FileSystem(const MemoryFiles& files) : in_memory_(true) {
  for (const auto& [path, contents] : files) files_.emplace(normalized(path), contents);
}

bool FileSystem::is_file(const std::string& path) const {
  std::error_code ignored;
  return in_memory_ ? files_.contains(normalized(path)) : fs::is_regular_file(path, ignored);
}

bool FileSystem::is_folder(const std::string& path) const {
  std::error_code ignored;
  if (!in_memory_) return fs::is_directory(path, ignored);
  const std::string prefix = normalized(join_paths(path, ""));
  const auto first = files_.lower_bound(prefix);
  return first != files_.end() && first->first.starts_with(prefix);
}

std::vector<std::string> FileSystem::files_starting_with(const std::string& prefix) const {
  const std::string start = normalized(prefix);
  std::vector<std::string> paths;
  const auto consider = [&](const std::string& path) {
    if (path.starts_with(start) && path.find('/', start.size()) == std::string::npos &&
        is_file(path)) {
      paths.push_back(path);
    }
  };
  if (in_memory_) {
    for (const auto& [path, contents] : files_) consider(path);
  } else {
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(fs::path(start).parent_path() / ".", ignored)) {
      consider(normalized(entry.path().string()));
    }
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::vector<std::string> FileSystem::names_in(const std::string& folder) const {
  std::set<std::string> names;
  if (in_memory_) {
    const std::string prefix = normalized(join_paths(folder, ""));
    for (const auto& [path, contents] : files_) {
      if (!path.starts_with(prefix)) continue;
      names.insert(path.substr(prefix.size(), path.find('/', prefix.size()) - prefix.size()));
    }
  } else {
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
      names.insert(entry.path().filename().string());
    }
  }
  return {names.begin(), names.end()};
}

InputFile FileSystem::open(const std::string& path) const {
  if (!in_memory_) return InputFile(path);
  const auto found = files_.find(normalized(path));
  if (found == files_.end()) {
    fail(ErrorCode::not_found, "{} is not among the files in memory: {}", path,
         join(keys_of(files_), kNamesInMessage));
  }
  return {path, found->second};
}

std::string join_paths(const std::string& folder, const std::string& name) {
  return (fs::path(folder) / name).string();
}

std::string parent_path(const std::string& path) { return fs::path(path).parent_path().string(); }

std::string base_name(const std::string& path) { return fs::path(path).filename().string(); }

bool is_cache_link(const std::string& path) {
  std::error_code ignored;  // It gives empty paths, which match nothing.
  const fs::path target = fs::canonical(path, ignored);
  for (fs::path folder = fs::canonical(fs::absolute(path, ignored).parent_path(), ignored);
       folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() == "snapshots" && target.parent_path() == folder.parent_path() / "blobs")
      return true;
  }
  return false;
}

}  // namespace rillet::formats
