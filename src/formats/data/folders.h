// Folders of pictures, sounds or other files. Hidden entries are left out, and all is sorted.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace rillet::formats {

std::vector<std::string> subfolders_of(const std::string& folder);
/// Gives the paths of the folder's own files, and then of those in subfolders that are not links.
void for_each_file(const std::string& folder, const std::function<void(const std::string&)>& visit,
                   bool recurses = true);

/// In lower case, with the dot.
std::string extension_of(const std::string& path);
// These throw for a kind that cannot be read, which would otherwise be left out unnoticed.
bool is_picture_name(const std::string& path);
bool is_sound_name(const std::string& path);
// These also take the kinds that cannot be read.
bool names_any_sound(const std::string& path);
bool is_media_name(const std::string& path);

}  // namespace rillet::formats
