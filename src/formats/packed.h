// The files of a zip or tar archive, unpacked into memory. Nothing of them reaches the disk.
#pragma once

#include <map>
#include <string>

#include "formats/file.h"

namespace rillet::formats {

/// Contents by path.
using UnpackedFiles = std::map<std::string, std::string>;

/// Whether it is a zip, tar or gzip file.
bool is_packed(InputFile& file);

/// Throws for a path that leads out of the archive, and if the files together expand past
/// `Limits::max_decompressed_bytes`. A link to a file in the archive is a copy of that.
UnpackedFiles unpack(InputFile& file);

}  // namespace rillet::formats
