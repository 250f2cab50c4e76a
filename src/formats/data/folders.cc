#include "formats/data/folders.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <locale>
#include <span>

#include "formats/file.h"

namespace rillet::formats {
namespace {

namespace fs = std::filesystem;

constexpr std::array kPictures = {".png",  ".jpg", ".jpeg", ".jpe",
                                  ".jfif", ".gif", ".bmp",  ".webp"};
constexpr std::array kOtherPictures = {".tif", ".tiff", ".heic", ".heif", ".avif",
                                       ".jxl", ".jp2",  ".ppm",  ".pgm"};
constexpr std::array kOtherSounds = {".mp3", ".flac", ".ogg", ".opus", ".m4a", ".aac", ".aiff"};

bool is_among(const std::string& ending, std::span<const char* const> endings) {
  return std::find(endings.begin(), endings.end(), ending) != endings.end();
}

std::vector<std::string> list_folder(const std::string& path, bool wants_folders) {
  std::error_code error;
  std::vector<std::string> names;
  for (fs::directory_iterator entry(path, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    std::error_code ignored;
    const bool is_hidden = name.starts_with('.') || name == "__MACOSX";
    if (!is_hidden && entry->is_directory(ignored) == wants_folders) names.push_back(name);
  }
  if (error) fail(ErrorCode::not_found, "cannot list {}: {}", path, error.message());
  std::ranges::sort(names);
  return names;
}

}  // namespace

std::vector<std::string> subfolders_of(const std::string& folder) {
  return list_folder(folder, true);
}

void for_each_file(const std::string& folder, const std::function<void(const std::string&)>& visit,
                   bool recurses) {
  for (const std::string& name : list_folder(folder, false)) visit(join_paths(folder, name));
  if (!recurses) return;
  for (const std::string& name : subfolders_of(folder)) {
    const std::string inner = join_paths(folder, name);
    if (std::error_code ignored; !fs::is_symlink(inner, ignored)) for_each_file(inner, visit);
  }
}

std::string extension_of(const std::string& path) {
  std::string ending = fs::path(path).extension().string();
  for (char& letter : ending) letter = std::tolower(letter, std::locale::classic());
  return ending;
}

bool is_picture_name(const std::string& path) {
  const std::string ending = extension_of(path);
  require(!is_among(ending, kOtherPictures), "the image {} cannot be read: convert it to PNG",
          path);
  return is_among(ending, kPictures);
}

bool is_sound_name(const std::string& path) {
  const std::string ending = extension_of(path);
  require(!is_among(ending, kOtherSounds), "the sound {} cannot be read: convert it to 16-bit WAV",
          path);
  return ending == ".wav";
}

bool names_any_sound(const std::string& path) {
  return extension_of(path) == ".wav" || is_among(extension_of(path), kOtherSounds);
}

bool is_media_name(const std::string& path) {
  const std::string ending = extension_of(path);
  return names_any_sound(path) || is_among(ending, kPictures) || is_among(ending, kOtherPictures);
}

}  // namespace rillet::formats
