// NumPy's .npz format: a zip archive of .npy files.
#include <deque>

#include "core/mutex.h"
#include "core/names.h"
#include "formats/data/npy.h"
#include "formats/file_kinds.h"
#include "formats/zip.h"
#include "graph/handles.h"
#include "rillet/numpy.h"
#include "rillet/text.h"

namespace rillet {
namespace {

using formats::EncodedNpy;
using formats::InputFile;
using formats::NpyStream;
using formats::require_intact;

constexpr std::string_view kExtension = ".npy";

constexpr std::string_view kExpectedArchive = "a NumPy .npz archive";

formats::ZipReader open_npz(InputFile& file) {
  require_intact(file.size() > 0, file.name(), "it is empty");
  if (!starts_with(file, "PK")) formats::refuse_known_kind(file, kExpectedArchive);
  return {file, ".npz"};
}

/// The members of an open archive.
class NpzMembers {
 public:
  explicit NpzMembers(InputFile file) : name_(file.name()), archive_(open_npz(file)) {
    bool has_arrays = false;
    for (size_t i = 0; i < archive_.names().size(); ++i) {
      std::string key = archive_.names()[i];
      has_arrays = has_arrays || key.ends_with(kExtension);
      if (key.ends_with(kExtension)) key.resize(key.size() - kExtension.size());
      if (indices_.emplace(key, i).second) keys_.push_back(key);
    }
    if (!has_arrays && !keys_.empty()) formats::refuse_known_kind(file, kExpectedArchive);
  }

  const std::vector<std::string>& keys() const { return keys_; }

  /// The stream keeps the archive open.
  NpyStream open(const std::string& key) const {
    const auto found = indices_.find(key);
    if (found == indices_.end()) {
      fail(ErrorCode::not_found, "{} has no array '{}'; its keys are: {}", name_, key,
           join(keys_, kNamesInMessage));
    }
    const formats::ZipReader::Member member = archive_.open(found->second);
    return {member.source, member.size, member.read, member.seeks};
  }

 private:
  std::string name_;
  formats::ZipReader archive_;
  std::vector<std::string> keys_;
  std::map<std::string, size_t> indices_;
};

NamedTensors all_arrays(const NpzArchive& archive) {
  NamedTensors tensors;
  for (const std::string& key : archive.keys()) tensors[key] = archive.read(key);
  return tensors;
}

/// A key that could act on a terminal, or lead an unpacker out of its folder, is percent-encoded.
std::string member_name(const std::string& key) {
  std::string name = key + std::string(kExtension);
  const bool leaves_folder = name.starts_with('/') ||
                             ("/" + name).find("/../") != std::string::npos ||
                             name.find('\\') != std::string::npos;
  if (!leaves_folder && printable(key) == key) return name;
  name.clear();
  for (const char byte : key) {
    const auto code = static_cast<uint8_t>(byte);
    const bool is_plain = code < 0x80 && (std::isalnum(code) != 0 || byte == '_');
    name += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", code);
  }
  return name.append(kExtension);
}

}  // namespace

std::vector<std::string> formats::npz_keys(InputFile file) {
  return NpzMembers(std::move(file)).keys();
}

formats::RowReaders formats::npz_rows(InputFile file, const std::vector<std::string>& keys) {
  const NpzMembers members(std::move(file));
  RowReaders readers;
  for (const std::string& key : keys.empty() ? members.keys() : keys)
    readers.emplace(key, read_npy_rows(members.open(key)));
  return readers;
}

struct NpzArchive::Impl {
  explicit Impl(InputFile file) : members(std::move(file)) {}

  NpzMembers members;
  mutable Mutex mutex;  // libzip reads one member at a time.
};

NpzArchive::NpzArchive(const std::string& path)
    : impl_(std::make_shared<Impl>(InputFile::file_or_pipe(path))) {}

NpzArchive NpzArchive::from_memory(std::string_view contents) {
  return NpzArchive(std::make_shared<Impl>(InputFile("the .npz data", contents)));
}

std::vector<std::string> NpzArchive::keys() const { return impl_->members.keys(); }

Tensor NpzArchive::read(const std::string& key) const {
  const std::scoped_lock lock(impl_->mutex);
  return read_npy(impl_->members.open(key));
}

NamedTensors load_npz(const std::string& path) { return all_arrays(NpzArchive(path)); }

NamedTensors load_npz_from_memory(std::string_view contents) {
  return all_arrays(NpzArchive::from_memory(contents));
}

void save_npz(const std::string& path, const NamedTensors& tensors) {
  std::deque<EncodedNpy> files;
  std::vector<formats::NewZipMember> members;
  for (const auto& [key, tensor] : tensors) {
    const EncodedNpy& file = files.emplace_back(formats::encode_npy(to_array(tensor)));
    members.push_back({member_name(key), {file.start, file.numbers}});
  }
  formats::write_zip(path, members);
}

}  // namespace rillet
