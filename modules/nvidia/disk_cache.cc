// A cache that cannot be read or written only costs time, so no fault of a file is an error.
#include "disk_cache.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>
#include <vector>

#include "rillet/error.h"

namespace rillet::cuda {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kDefaultCacheMegabytes = 256;
constexpr std::string_view kEntryMark = "// NVRTC ";

// Empty if there is to be no cache.
fs::path cache_folder() {
  if (const char* chosen = std::getenv("RILLET_CUDA_CACHE")) return chosen;
  if (const char* caches = std::getenv("XDG_CACHE_HOME")) return fs::path(caches) / "rillet/cuda";
  const char* home = std::getenv("HOME");
  return home != nullptr ? fs::path(home) / ".cache/rillet/cuda" : fs::path();
}

uintmax_t most_cache_bytes() {
  uint32_t megabytes = kDefaultCacheMegabytes;
  if (const char* chosen = std::getenv("RILLET_CUDA_CACHE_MB")) {
    const std::string_view text = chosen;
    const auto [end, fault] = std::from_chars(text.begin(), text.end(), megabytes);
    if (fault != std::errc() || end != text.end()) {
      throw Error(ErrorCode::invalid_argument,
                  "RILLET_CUDA_CACHE_MB must be a whole number, got '" + std::string(text) + "'");
    }
  }
  return uintmax_t{megabytes} << 20U;
}

std::string hash_of(std::string_view bytes) {
  return std::to_string(std::hash<std::string_view>()(bytes));
}

// An entry is a heading with the whole request, a line with the hash of the code, and the code. So
// neither a collision nor a damaged file can give a wrong kernel.
std::optional<std::string> read_entry(const fs::path& file, const std::string& heading) {
  std::ostringstream contents;
  contents << std::ifstream(file, std::ios::binary).rdbuf();
  const std::string entry = std::move(contents).str();
  const size_t line_end = entry.find('\n', heading.size());
  if (!entry.starts_with(heading) || line_end == std::string::npos) return std::nullopt;
  std::string code = entry.substr(line_end + 1);
  if (entry.substr(heading.size(), line_end - heading.size()) != hash_of(code)) return std::nullopt;
  return code;
}

void write_entry(const fs::path& file, const std::string& heading, const std::string& code) {
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  const fs::path partial = file.string() + ".part" + std::to_string(std::random_device()());
  std::ofstream stream(partial, std::ios::binary);
  stream << heading << hash_of(code) << '\n' << code;
  stream.close();
  if (stream) fs::rename(partial, file, ignored);
  fs::remove(partial, ignored);
}

struct Entry {
  fs::file_time_type last_use;
  uintmax_t bytes;
  fs::path file;
};

// The files that are named like entries, or like the drafts that a killed process leaves.
std::vector<Entry> list_entries(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code fault;
  for (fs::directory_iterator it(folder, fault); !fault && it != fs::directory_iterator();
       it.increment(fault)) {
    if (it->path().stem().string().find_first_not_of("0123456789") != std::string::npos) continue;
    std::error_code unreadable;
    const uintmax_t bytes = it->file_size(unreadable);
    if (!unreadable) entries.push_back({it->last_write_time(unreadable), bytes, it->path()});
  }
  return entries;
}

bool has_entry_mark(const fs::path& file) {
  std::string start(kEntryMark.size(), '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kEntryMark;
}

// The folder is the user's choice, and may hold other files. Those stay.
void trim(const fs::path& folder, uintmax_t most_bytes) {
  std::vector<Entry> entries = list_entries(folder);
  std::ranges::sort(entries, std::greater(), &Entry::last_use);
  uintmax_t bytes = 0;
  std::error_code ignored;
  for (const Entry& entry : entries) {
    bytes += entry.bytes;
    if (bytes > most_bytes && has_entry_mark(entry.file)) fs::remove(entry.file, ignored);
  }
}

}  // namespace

std::string cached_on_disk(const std::string& request,
                           const std::function<std::string()>& compile) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return compile();
  const uintmax_t most_bytes = most_cache_bytes();
  const std::string heading = std::string(kEntryMark) + request + "\n";
  const fs::path file = folder / hash_of(heading);
  if (std::optional<std::string> code = read_entry(file, heading)) {
    std::error_code ignored;
    fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
    return *std::move(code);
  }
  std::string code = compile();
  write_entry(file, heading, code);
  trim(folder, most_bytes);
  return code;
}

}  // namespace rillet::cuda
