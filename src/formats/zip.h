// Zip archives.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file.h"

struct zip;

namespace rillet::formats {

inline constexpr std::string_view kZipMagic = "PK\3\4";

/// One thread uses it at a time.
class ZipReader {
 public:
  /// A member that is being read. It keeps the archive open.
  struct Member {
    /// For errors.
    std::string source;
    uint64_t size;
    /// If the reads follow each other, the last one verifies the checksum.
    std::function<void(uint64_t offset, uint64_t count, void* to)> read;
    /// Whether they need not, since it is not compressed.
    bool seeks;
  };

  /// `kind`, such as ".npz", is for errors.
  ZipReader(const InputFile& file, std::string_view kind);

  /// In the archive's order. A folder's ends in a slash.
  const std::vector<std::string>& names() const { return names_; }
  Member open(size_t index) const;

 private:
  std::string file_;
  std::shared_ptr<::zip> archive_;
  std::vector<std::string> names_;
};

struct NewZipMember {
  std::string name;
  std::vector<std::string_view> pieces;
};

/// Replaces the file in one step. Nothing is compressed.
void write_zip(const std::string& path, const std::vector<NewZipMember>& members);

}  // namespace rillet::formats
