// Writing V2 checkpoints.
#include <filesystem>
#include <ostream>

#include "formats/bytes.h"
#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/proto/checkpoint.pb.h"
#include "formats/tensorflow/sorted_table.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/handles.h"

namespace rillet::formats {
namespace {

namespace fs = std::filesystem;

using Index = std::map<std::string, std::string>;

std::string data_path(const std::string& prefix, int shards) {
  return fmt::format("{}.data-00000-of-{:05}", prefix, shards);
}

/// Strings are stored as all their lengths, a checksum of those, and then all their bytes.
void write_strings(const Array& array, std::ostream& out, Checksum& checksum) {
  std::string lengths;
  for (const std::string& text : array.data<std::string>()) {
    const uint64_t length = text.size();
    append_varint(length, lengths);
    checksum.add(bytes_of(length).substr(0, length <= UINT32_MAX ? 4 : 8));
  }
  const uint32_t of_lengths = checksum.masked();
  out << lengths << bytes_of(of_lengths);
  checksum.add(bytes_of(of_lengths));
  for (const std::string& text : array.data<std::string>()) {
    out << text;
    checksum.add(text);
  }
}

proto::BundleEntry write_tensor(const Array& array, bool quantized, std::ostream& out) {
  expect_readable(array.dtype());
  proto::BundleEntry entry;
  entry.set_dtype(
      static_cast<proto::DataType>(quantized ? as_quantized(array.dtype()) : array.dtype()));
  to_proto(array.shape(), *entry.mutable_shape());
  entry.set_offset(out.tellp());
  Checksum checksum;
  if (array.dtype() == DType::string) {
    write_strings(array, out, checksum);
  } else {
    const Array elements = array.borrow();  // So that saving leaves an evicted weight evicted.
    const std::string_view bytes(static_cast<const char*>(elements.raw()), array.bytes());
    out << bytes;
    checksum.add(bytes);
  }
  entry.set_size(static_cast<int64_t>(out.tellp()) - entry.offset());
  entry.set_crc32c(checksum.masked());
  return entry;
}

proto::BundleEntry write_tensor(const OpaqueTensor& tensor, std::ostream& out) {
  proto::BundleEntry entry = write_tensor(tensor.bytes, false, out);
  entry.set_dtype(static_cast<proto::DataType>(tensor.dtype));
  entry.clear_shape();
  to_proto(tensor.shape, *entry.mutable_shape());
  entry.set_crc32c(tensor.checksum);
  return entry;
}

Index write_data(const CheckpointContents& contents, std::ostream& out) {
  Index index;
  for (const auto& [key, tensor] : contents.tensors) {
    index[key] =
        write_tensor(to_array(tensor), contents.quantized.contains(key), out).SerializeAsString();
  }
  for (const auto& [key, tensor] : contents.opaque) {
    index[key] = write_tensor(tensor, out).SerializeAsString();
  }
  return index;
}

/// 0 if there is no checkpoint that could be read.
int shards_in_use(const std::string& prefix) {
  try {
    return Checkpoint::Impl({}, prefix + ".index").shards();
  } catch (const Error&) {
    return 0;
  }
}

/// Replaces the index, which is the moment of the save.
void commit(const std::string& prefix, Index& index, int shards) {
  proto::BundleHeader header;
  header.set_num_shards(shards);
  header.mutable_version()->set_producer(1);
  index[""] = header.SerializeAsString();
  replace_file(prefix + ".index", {to_sorted_table(index)});
}

/// Gives the data the name that it has with one shard, and returns whether that worked. If it did
/// not, as on a full disk, the checkpoint is just as valid.
bool take_usual_name(const std::string& prefix, Index& index, int shards) {
  try {
    replace_with_copy(data_path(prefix, 1), data_path(prefix, shards));
    commit(prefix, index, 1);
  } catch (const Error&) {
    return shards_in_use(prefix) == 1;
  }
  return true;
}

void remove_unused_data(const std::string& prefix, int shards) {
  const std::string kept = base_name(data_path(prefix, shards));
  for (const std::string& path : FileSystem().files_starting_with(prefix + ".data-0")) {
    std::error_code ignored;
    if (base_name(path) != kept) fs::remove(path, ignored);
  }
}

}  // namespace

// Two files cannot be replaced in one step. But the index names its data file by the number of
// shards, so the new data goes under a number that the earlier index does not use.
void write_checkpoint(const std::string& prefix, const CheckpointContents& contents) {
  require(!prefix.empty() && !prefix.ends_with('/'),
          "a checkpoint's prefix must end in a file name, got '{}'", prefix);
  for (const auto& [key, tensor] : contents.tensors) {
    require(!key.empty() && key.front() != '\0',
            "a checkpoint's key must not be empty or start with a zero byte");
  }
  make_folders(parent_path(prefix));
  const int earlier = shards_in_use(prefix);
  int shards = earlier == 1 ? 2 : 1;
  Index index;
  replace_file(
      data_path(prefix, shards), [&](std::ostream& out) { index = write_data(contents, out); },
      data_path(prefix, earlier));
  commit(prefix, index, shards);
  if (shards != 1 && take_usual_name(prefix, index, shards)) shards = 1;
  remove_unused_data(prefix, shards);
}

}  // namespace rillet::formats

void rillet::save_checkpoint(const std::string& prefix, const NamedTensors& tensors) {
  formats::write_checkpoint(prefix, {tensors});
}
