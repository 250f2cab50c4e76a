// The LevelDB table format, which holds a V2 checkpoint's index and the whole of a V1 checkpoint.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "formats/file.h"

namespace rillet::formats {

using RecordVisitor = std::function<void(std::string_view key, std::string_view value)>;

/// Whether the file ends as a table does.
bool is_sorted_table(InputFile& file);
/// Visits the records in the order of their keys, and verifies each block's checksum.
void read_sorted_table(InputFile& file, const RecordVisitor& visit);

/// The contents of a table file with these records.
std::string to_sorted_table(const std::map<std::string, std::string>& records);

}  // namespace rillet::formats
