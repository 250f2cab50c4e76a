#include "formats/tensorflow/sorted_table.h"

#include <snappy.h>

#include <string>

#include "core/limits.h"
#include "formats/bytes.h"
#include "formats/file_kinds.h"

namespace rillet::formats {
namespace {

// The footer holds the places of an unused block and of the index block, padding, and the magic.
constexpr uint64_t kFooterSize = 48;
constexpr uint64_t kMagic = 0xdb4775248b80fb57;

// A block is followed by one of these bytes and a checksum.
enum class Compression : uint8_t { none = 0, snappy = 1 };
constexpr uint64_t kTrailerSize = 5;

/// Reads the block whose offset and size come next in `place`.
std::string read_block(InputFile& file, ByteReader& place) {
  const uint64_t offset = place.varint();
  const uint64_t size = place.varint();
  std::string block = file.read(offset, size);
  const std::string trailer = file.read(offset + size, kTrailerSize);
  ByteReader fields(trailer, file.name());
  const auto compression = fields.fixed<Compression>();
  require_intact(
      fields.fixed<uint32_t>() == Checksum().add(block).add(bytes_of(compression)).masked(),
      file.name(), "the block at offset {} fails its checksum", offset);
  if (compression == Compression::none) return block;

  std::string expanded;
  require_intact(compression == Compression::snappy &&
                     snappy::IsValidCompressedBuffer(block.data(), block.size()) &&
                     snappy::Uncompress(block.data(), block.size(), &expanded),
                 file.name(), "the block at offset {} cannot be decompressed", offset);
  return expanded;
}

/// A block holds its records, then offsets for seeking, then the number of those.
void read_records(std::string_view block, std::string_view source, const RecordVisitor& visit) {
  constexpr uint64_t kWord = sizeof(uint32_t);
  require_intact(block.size() >= kWord, source, "a block has only {} bytes", block.size());
  const uint64_t offsets = ByteReader(block.substr(block.size() - kWord), source).fixed<uint32_t>();
  require_intact(offsets < block.size() / kWord, source, "a block is smaller than its table");

  ByteReader records(block.substr(0, block.size() - (offsets + 1) * kWord), source);
  std::string key;
  while (!records.rest().empty()) {
    const uint64_t shared_length = records.varint();  // With the key before.
    const uint64_t own_length = records.varint();
    const uint64_t value_length = records.varint();
    require_intact(shared_length <= key.size(), source, "a key continues one that is too short");
    key.resize(shared_length);
    key += records.take(own_length);
    visit(key, records.take(value_length));
  }
}

/// Appends a block in which every key is whole, and returns its place.
std::string append_block(const std::map<std::string, std::string>& records, std::string& file) {
  std::string block;
  std::vector<uint32_t> offsets;
  for (const auto& [key, value] : records) {
    offsets.push_back(static_cast<uint32_t>(block.size()));
    for (const size_t length : {size_t{0}, key.size(), value.size()}) append_varint(length, block);
    block.append(key).append(value);
  }
  if (offsets.empty()) offsets.push_back(0);
  for (const uint32_t offset : offsets) block += bytes_of(offset);
  block += bytes_of(static_cast<uint32_t>(offsets.size()));

  std::string place;
  append_varint(file.size(), place);
  append_varint(block.size(), place);
  block += bytes_of(Compression::none);
  file.append(block).append(bytes_of(Checksum().add(block).masked()));
  return place;
}

}  // namespace

bool is_sorted_table(InputFile& file) {
  return file.size() >= kFooterSize &&
         file.read(file.size() - sizeof(kMagic), sizeof(kMagic)) == bytes_of(kMagic);
}

void read_sorted_table(InputFile& file, const RecordVisitor& visit) {
  const bool is_table = is_sorted_table(file);
  if (!is_table) refuse_known_kind(file, "a checkpoint");
  require_intact(is_table, file.name(), "it does not end as a checkpoint does");
  const std::string footer = file.read(file.size() - kFooterSize, kFooterSize);
  ByteReader places(footer, file.name());
  places.varint();
  places.varint();
  read_records(read_block(file, places), file.name(), [&](auto /*last_key*/, auto value) {
    check_stop();  // The index may name one large block over and over.
    ByteReader place(value, file.name());
    read_records(read_block(file, place), file.name(), visit);
  });
}

std::string to_sorted_table(const std::map<std::string, std::string>& records) {
  std::string file;
  std::map<std::string, std::string> index;
  if (!records.empty()) index[records.rbegin()->first] = append_block(records, file);
  std::string footer = append_block({}, file);
  footer += append_block(index, file);
  footer.resize(kFooterSize - sizeof(kMagic));
  return file.append(footer).append(bytes_of(kMagic));
}

}  // namespace rillet::formats
