#include "checkpoints.h"

#include "formats/bytes.h"
#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/proto/checkpoint.pb.h"
#include "formats/tensorflow/sorted_table.h"
#include "formats/test_files.h"
#include "mutation.h"

namespace rillet::fuzz {
namespace {

using namespace std::string_literals;
using formats::ByteReader;
using formats::Checksum;
using testing::to_binary;
using Records = std::map<std::string, std::string>;

/// Repairs the checksum of the block whose place comes next, and returns the block.
std::string repair_block(std::string& table, ByteReader& place) {
  const uint64_t offset = place.varint();
  const uint64_t size = place.varint();
  ByteReader file(table, "");
  file.take(offset);
  std::string block(file.take(size));
  const uint32_t checksum = Checksum().add(block).add(file.take(1)).masked();
  file.take(sizeof(checksum));
  table.replace(offset + size + 1, sizeof(checksum), formats::bytes_of(checksum));
  return block;
}

void repair_table(std::string& table) {
  constexpr size_t kFooterSize = 48;
  const std::string footer = table.substr(table.size() - std::min(table.size(), kFooterSize));
  ByteReader places(footer, "");
  places.varint();
  places.varint();
  const std::string index = repair_block(table, places);
  for (ByteReader records(index, ""); !records.rest().empty();) {
    records.varint();
    const uint64_t key_length = records.varint();
    const uint64_t value_length = records.varint();
    records.take(key_length);
    ByteReader place(records.take(value_length), "");
    repair_block(table, place);
  }
}

struct Files {
  static Files in(std::string_view input) {
    ByteReader reader(input, "");
    Files files;
    files.data = reader.take(reader.fixed<uint8_t>());
    files.table = reader.rest();
    attempt([&] { repair_table(files.table); });
    return files;
  }
  std::string input() const { return static_cast<char>(data.size()) + data + table; }

  std::string data;
  std::string table;
};

void read_all(const MemoryFiles& files) {
  const Checkpoint::Impl checkpoint(formats::FileSystem(files), "c");
  for (const auto& entry : checkpoint.specs()) {
    attempt([&] { checkpoint.read(entry.first).clone(); });
    if (entry.second.shape == Shape{4}) checkpoint.read(entry.first, "4 1,2");
  }
}

Files whole_tensors(bool snappy) {
  const testing::TemporaryFolder folder;
  testing::write_checkpoint(folder, "c",
                            {{"flags", Tensor::of({true, false})},
                             {"matrix", Tensor::of({1.0F, 2.0F, 3.0F, 4.0F}, {2, 2})},
                             {"texts", Tensor::of<std::string>({"one", "", "three", "4"})}},
                            1, snappy);
  return {folder.read("c.data-00000-of-00001"), folder.read("c.index")};
}

Files partitioned_tensor() {
  const std::string half = "abcdefgh";
  const std::string part =
      to_binary("BundleEntry", fmt::format("size: 8 crc32c: {}", Checksum().add(half).masked()));
  const std::string whole = to_binary("BundleEntry", R"(dtype: DT_FLOAT shape { dim { size: 4 } }
      slices { extent { length: 2 } } slices { extent { start: 2 length: 2 } })");
  return {half, testing::sorted_table({{"", to_binary("BundleHeader", "num_shards: 1")},
                                       {"\0w\0\1\1\1\x80\x82"s, part},
                                       {"\0w\0\1\1\1\x82\x82"s, part},
                                       {"w", whole}})};
}

Files version_1() {
  const auto record = [](const std::string& text) { return to_binary("SavedTensorSlices", text); };
  const auto half = [&](int start) {
    return record(
        fmt::format("data {{ name: 'w' slice {{ extent {{ start: {} length: 2 }} }} "
                    "data {{ float_val: [1, 2] }} }}",
                    start));
  };
  return {
      "",
      testing::sorted_table(
          {{"", record("meta { tensor { name: 'w' type: DT_FLOAT shape { dim { size: 4 } } } }")},
           {"a", half(0)},
           {"b", half(2)}})};
}

template <class Message>
void mutate_record(std::string& record, Random& random) {
  Message message;
  if (!message.ParseFromString(record)) return;
  mutate_field(message, random);
  record = message.SerializeAsString();
}

}  // namespace

std::vector<std::string> checkpoint_seeds() {
  return {whole_tensors(false).input(), whole_tensors(true).input(), partitioned_tensor().input(),
          version_1().input()};
}

void read_checkpoint(std::string_view input) {
  const Files files = Files::in(input);
  attempt([&] { read_all({{"c.index", files.table}, {"c.data-00000-of-00001", files.data}}); });
  read_all({{"c", files.table}});
}

bool mutate_checkpoint(std::string& input, Random& random) {
  Files files = Files::in(input);
  formats::InputFile file("", files.table);
  Records records;
  formats::read_sorted_table(file, [&](auto key, auto value) { records.emplace(key, value); });
  if (records.empty()) return false;
  std::string& record = std::next(records.begin(), below(std::ssize(records), random))->second;
  if (files.data.empty()) {
    mutate_record<proto::SavedTensorSlices>(record, random);
  } else {
    mutate_record<proto::BundleEntry>(record, random);
  }
  files.table = testing::sorted_table(records, one_in(8, random));
  input = files.input();
  return true;
}

}  // namespace rillet::fuzz
