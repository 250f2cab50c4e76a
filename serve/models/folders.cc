#include "models/folders.h"

#include <charconv>

#include "core/status.h"

namespace rillet::serve {
namespace {

namespace fs = std::filesystem;

size_t fingerprint_of_file(const fs::path& file) {
  std::error_code vanished;
  return std::hash<std::string>()(
      fmt::format("{} {} {}", file.string(), fs::file_size(file, vanished),
                  fs::last_write_time(file, vanished).time_since_epoch().count()));
}

}  // namespace

VersionPaths versions_under(const fs::path& base) {
  if (!fs::exists(base)) fail(ErrorCode::not_found, "{} does not exist", base.string());
  if (!fs::is_directory(base)) return {{1, base}};
  VersionPaths versions;
  bool is_model = false;
  for (const fs::directory_entry& entry : fs::directory_iterator(base)) {
    const std::string name = entry.path().filename().string();
    int64_t version = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), version);
    if (error == std::errc() && *end == '\0' && version >= 0) versions[version] = entry.path();
    is_model |= name == "saved_model.pb" || name == "saved_model.pbtxt" || name == "metadata.json";
  }
  return versions.empty() && is_model ? VersionPaths{{1, base}} : versions;
}

size_t fingerprint_of(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return fingerprint_of_file(path);
  size_t sum = 0;
  fs::recursive_directory_iterator entry(path, fs::directory_options::follow_directory_symlink,
                                         error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) {
    if (std::error_code vanished; entry->is_regular_file(vanished))
      sum += fingerprint_of_file(entry->path());
  }
  return sum;
}

}  // namespace rillet::serve
