#include "formats/packed.h"

#include <charconv>
#include <filesystem>

#include "core/limits.h"
#include "formats/byte_window.h"
#include "formats/zip.h"

namespace rillet::formats {
namespace {

constexpr uint64_t kTarBlock = 512;
constexpr uint64_t kUnpackedPiece = uint64_t{1} << 20U;

bool is_tar_header(std::string_view block) {
  return block.size() == kTarBlock && block.substr(257).starts_with("ustar");
}

/// Gathers the files, and keeps count of their size.
class Unpacker {
 public:
  explicit Unpacker(const InputFile& archive) : name_(archive.name()), packed_(archive.size()) {}

  /// Counts bytes that are about to be held.
  void admit(uint64_t bytes) {
    check_stop();
    total_ += std::min<uint64_t>(bytes, INT64_MAX);
    if (total_ > packed_) check_decompressed(total_, name_);
  }

  std::string inner_path(std::string path) const {
    std::ranges::replace(path, '\\', '/');  // As some programs on Windows write them.
    std::string normal = std::filesystem::path(path).lexically_normal().generic_string();
    require(!normal.starts_with('/') && normal != ".." && !normal.starts_with("../"),
            "{} holds the path '{}', which leads out of it", name_, path);
    return normal;
  }

  void add(const std::string& path, std::string contents) {
    std::string inner = inner_path(path);
    const bool is_from_finder =
        inner.starts_with("__MACOSX/") || base_name(inner).starts_with("._");
    if (!is_from_finder && !inner.ends_with('/')) files_[std::move(inner)] = std::move(contents);
  }

  void add_link(const std::string& path, const std::string& target) {
    links_.emplace_back(path, inner_path(target));
  }

  UnpackedFiles finish() {
    for (const auto& [path, target] : links_) {
      if (!files_.contains(target)) continue;
      admit(files_.at(target).size());
      add(path, files_.at(target));
    }
    return std::move(files_);
  }

 private:
  std::string name_;
  uint64_t packed_;
  uint64_t total_ = 0;
  UnpackedFiles files_;
  std::vector<std::pair<std::string, std::string>> links_;
};

/// It grows with what arrives, since a damaged archive may claim any size.
std::string read_by_pieces(uint64_t size,
                           const std::function<void(uint64_t, uint64_t, void*)>& read) {
  std::string contents;
  while (contents.size() < size) {
    const uint64_t done = contents.size();
    if (done == kUnpackedPiece) contents.reserve(size);
    contents.resize(std::min(size, done + kUnpackedPiece));
    read(done, contents.size() - done, &contents[done]);
  }
  return contents;
}

UnpackedFiles unpack_zip(const InputFile& file) {
  const ZipReader archive(file, "zip");
  Unpacker unpacker(file);
  for (size_t i = 0; i < archive.names().size(); ++i) {
    const ZipReader::Member member = archive.open(i);
    unpacker.admit(member.size);
    unpacker.add(archive.names()[i], read_by_pieces(member.size, member.read));
  }
  return unpacker.finish();
}

/// The ustar format, with the long names of GNU and of pax.
class TarReader {
 public:
  explicit TarReader(InputFile& file) : window_(file, compression_of(file)), unpacker_(file) {
    if (!is_tar_header(window_.peek(kTarBlock)))
      fail("{} is compressed, but holds no tar archive. Unpack it first", file.name());
  }

  UnpackedFiles read_all() {
    while (window_.peek(1) != std::string_view("\0", 1) && !window_.peek(1).empty()) read_entry();
    // The checksum of a gzip file comes at its very end.
    for (size_t rest = 0; (rest = window_.peek(kUnpackedPiece).size()) > 0; window_.skip(rest))
      unpacker_.admit(rest);
    return unpacker_.finish();
  }

 private:
  static std::string until_null(const std::string& text) { return text.substr(0, text.find('\0')); }

  void read_entry() {
    const std::string header = take(kTarBlock);
    check(is_tar_header(header));
    const auto field = [&](size_t start, size_t size) {
      return until_null(header.substr(start, size));
    };
    const uint64_t size = number_in(field(124, 12), 8);
    std::string contents = take(size);
    take(-size % kTarBlock);

    const char kind = header[156];
    if (kind == 'L') extended_["path"] = until_null(contents);
    if (kind == 'K') extended_["linkpath"] = until_null(contents);
    if (kind == 'x') read_extensions(contents);
    if (kind == 'L' || kind == 'K' || kind == 'x') return;

    const bool has_prefix = header[262] == '\0';  // GNU's form has other fields there.
    extended_.try_emplace("path", join_paths(has_prefix ? field(345, 155) : "", field(0, 100)));
    extended_.try_emplace("linkpath", field(157, 100));
    const std::string& path = extended_.at("path");
    const std::string& target = extended_.at("linkpath");
    if (kind == '0' || kind == '\0') unpacker_.add(path, std::move(contents));
    if (kind == '1') unpacker_.add_link(path, target);
    if (kind == '2') unpacker_.add_link(path, join_paths(parent_path(path), target));
    extended_.clear();
  }

  /// Each is "LENGTH KEY=VALUE\n".
  void read_extensions(std::string_view records) {
    while (!records.empty()) {
      const size_t space = records.find(' ');
      const size_t equals = records.find('=');
      const uint64_t length = number_in(records.substr(0, space), 10);
      check(space < equals && length <= records.size() && length > 0 && equals < length - 1);
      extended_[std::string(records.substr(space + 1, equals - space - 1))] =
          records.substr(equals + 1, length - equals - 2);
      records.remove_prefix(length);
    }
  }

  uint64_t number_in(std::string_view text, int base) const {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    uint64_t number = 0;
    check(std::from_chars(text.data(), text.data() + text.size(), number, base).ec == std::errc());
    return number;
  }

  std::string take(uint64_t size) {
    unpacker_.admit(size);
    return read_by_pieces(size, [&](uint64_t /*offset*/, uint64_t count, void* to) {
      const std::string_view piece = window_.peek(count);
      require_intact(piece.size() == count, window_.name(), "it ends within a file");
      piece.copy(static_cast<char*>(to), count);
      window_.skip(count);
    });
  }

  void check(bool is_sound) const {
    require_intact(is_sound, window_.name(), "a header before byte {} is not tar's",
                   window_.offset());
  }

  ByteWindow window_;
  Unpacker unpacker_;
  std::map<std::string, std::string> extended_;
};

}  // namespace

bool is_packed(InputFile& file) {
  const std::string start = file.read(0, std::min(file.size(), kTarBlock));
  return start.starts_with(kZipMagic) || start.starts_with("\x1f\x8b") || is_tar_header(start);
}

UnpackedFiles unpack(InputFile& file) {
  return starts_with(file, kZipMagic) ? unpack_zip(file) : TarReader(file).read_all();
}

}  // namespace rillet::formats
