#include "formats/tensorflow/checkpoint.h"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <locale>
#include <sstream>

#include "core/limits.h"
#include "core/names.h"
#include "core/overlap.h"
#include "formats/bytes.h"
#include "formats/tensorflow/proto/checkpoint.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "formats/tensorflow/sorted_table.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/handles.h"

namespace rillet {
namespace {

using formats::ByteReader;
using formats::Checksum;
using formats::InputFile;
using formats::require_intact;
using Slice = Checkpoint::Impl::Slice;

constexpr std::string_view kIndexSuffix = ".index";
/// The length that stands for a whole axis.
constexpr int64_t kWholeAxis = -1;

Slice whole(const Shape& shape) { return {Ints(shape.rank()), shape}; }

/// Adds the next axis to a slice of a tensor of the given shape.
void add_extent(Slice& slice, int64_t start, int64_t length, const Shape& shape) {
  const int axis = slice.shape.rank();
  require(axis < shape.rank(), "a slice has more axes than the shape {}", shape);
  if (length == kWholeAxis) length = shape[axis];
  require(start >= 0 && length >= 0 && length <= shape[axis] - start,
          "{} elements from {} do not fit axis {} of {}", length, start, axis, shape);
  slice.start.push_back(start);
  slice.shape.push_back(length);
}

int64_t length_of(const proto::TensorSlice::Extent& extent) {
  return extent.has_length() ? extent.length() : kWholeAxis;
}

Slice to_slice(const proto::TensorSlice& stored, const Shape& shape) {
  Slice slice;
  for (const auto& extent : stored.extent()) {
    add_extent(slice, extent.start(), length_of(extent), shape);
  }
  require(slice.shape.rank() == shape.rank(), "a slice has fewer axes than the shape {}", shape);
  return slice;
}

Slice parse_slice(std::string_view shape_and_slice, const Shape& shape) {
  std::istringstream text{std::string(shape_and_slice)};
  text.imbue(std::locale::classic());  // In another, "0,100" could be one number.
  bool valid = true;
  for (const int64_t expected : shape) {
    int64_t size = 0;
    valid = valid && text >> size && size == expected;
  }
  Slice slice;
  for (int axis = 0; valid && axis < shape.rank(); ++axis) {
    int64_t start = 0;
    int64_t length = kWholeAxis;
    char mark = 0;
    valid = axis == 0 || (text >> mark && mark == ':');
    if ((text >> std::ws).peek() == '-') {
      text.get();
    } else {
      valid = valid && text >> start >> mark >> length && mark == ',';
    }
    if (valid) add_extent(slice, start, length, shape);
  }
  require(valid, "'{}' is not a slice of the stored shape {}", shape_and_slice, shape);
  return slice;
}

/// Appends a number so that keys sort by it: as many leading one bits as it takes bytes, then the
/// number in big-endian order. A negative number is the complement of its complement's code.
void append_ordered(int64_t number, std::string& key) {
  const auto magnitude = static_cast<uint64_t>(number < 0 ? ~number : number);
  const int length = static_cast<int>(std::bit_width(magnitude)) / 7 + 1;
  for (int i = 0; i < length; ++i) {
    const int shift = 8 * (length - 1 - i);
    const int marks = std::clamp(length - 8 * i, 0, 8);
    const uint64_t byte = (shift < 64 ? magnitude >> shift : 0) | (0xff00U >> marks);
    key.push_back(static_cast<char>(number < 0 ? ~byte : byte));
  }
}

/// The key under which a V2 index holds one part of a partitioned tensor.
std::string part_key(std::string_view name, const proto::TensorSlice& slice) {
  std::string key(1, '\0');
  for (const char c : name) {
    key.push_back(c);
    if (c == '\0' || c == '\xff') key.push_back(static_cast<char>(~c));
  }
  key += {'\0', '\1'};
  if (slice.extent_size() > 0) key.push_back('\1');  // The number of bytes in the rank.
  key.push_back(static_cast<char>(slice.extent_size()));
  for (const auto& extent : slice.extent()) {
    append_ordered(extent.start(), key);
    append_ordered(length_of(extent), key);
  }
  return key;
}

/// Reads in pieces, so that the checksum finds each in the cache.
void read_numbers(InputFile& file, uint64_t offset, Array& array, Checksum& checksum) {
  constexpr size_t kPiece = 256 << 10;
  auto* bytes = static_cast<char*>(array.mutable_raw());
  for (size_t done = 0; done < array.bytes(); done += kPiece) {
    const size_t count = std::min(kPiece, array.bytes() - done);
    file.read(offset + done, count, bytes + done);
    checksum.add({bytes + done, count});
  }
  formats::normalize_booleans(array);
}

/// Strings are stored as all their lengths, a checksum of those, and then all their bytes.
void read_strings(ByteReader stored, Array& array, Checksum& checksum) {
  std::vector<uint64_t> lengths(array.size());
  for (uint64_t& length : lengths) {
    length = stored.varint();
    checksum.add(formats::bytes_of(length).substr(0, length <= UINT32_MAX ? 4 : 8));
  }
  checksum.add(stored.rest());
  stored.fixed<uint32_t>();
  std::transform(lengths.begin(), lengths.end(), array.mutable_data<std::string>().begin(),
                 [&](uint64_t length) { return stored.take(length); });
}

Type to_type(int dtype, const proto::TensorShape& shape, std::string_view file) {
  Type type{formats::to_dtype(dtype), formats::to_shape(shape)};
  check_rank(type.shape.rank());
  require_intact(type.shape.is_fully_known(), file, "a tensor has the shape {}", type.shape);
  return type;
}

std::string index_path(const std::string& prefix) { return prefix + std::string(kIndexSuffix); }

/// A V1 checkpoint is the file `path`, or the files from "path-00000-of-N" on.
std::vector<std::string> find_v1_files(const formats::FileSystem& files, const std::string& path) {
  if (files.is_file(path)) return {path};
  std::vector<std::string> shards;
  for (const std::string& first : files.files_starting_with(path + "-00000-of-")) {
    const std::string count = first.substr(first.rfind('-') + 1);
    const auto shard = [&] { return fmt::format("{}-{:05}-of-{}", path, shards.size(), count); };
    while (files.is_file(shard())) shards.push_back(shard());
  }
  return shards;
}

bool has_checkpoint(const formats::FileSystem& files, const std::string& prefix) {
  return files.is_file(index_path(prefix)) || !find_v1_files(files, prefix).empty();
}

/// The checkpoint that the file "checkpoint" in `folder` means by `listed`, which is absolute or
/// starts from that folder.
std::string listed_prefix(const formats::FileSystem& files, const std::string& folder,
                          std::string listed) {
  namespace fs = std::filesystem;
  // A V1 saver lists the pattern of its shards.
  listed = listed.substr(0, listed.rfind("-?"));
  std::string named = formats::join_paths(folder, listed);
  if (has_checkpoint(files, named)) return named;

  std::replace(listed.begin(), listed.end(), '\\', '/');  // As Windows writes it.
  const bool is_absolute = listed.starts_with('/') || listed.find(":/") == 1;
  const std::string path = (fs::path("/") / listed).lexically_normal();
  std::error_code ignored;
  const std::string here = fs::absolute(fs::path(folder) / ".", ignored).lexically_normal();
  if (is_absolute && path.starts_with(here)) return named;
  // What is left is a folder that was moved, or an old saver's path from its working folder. Either
  // way the path starts with one for this folder, which is taken to be as short as can be.
  for (size_t slash = 0; slash != std::string::npos; slash = path.find('/', slash + 1)) {
    if (!is_absolute && !here.ends_with(path.substr(0, slash + 1))) continue;
    std::string moved = formats::join_paths(folder, path.substr(slash + 1));
    if (has_checkpoint(files, moved)) return moved;
  }
  return named;
}

}  // namespace

std::string formats::checkpoint_prefix(const FileSystem& files, const std::string& path) {
  if (files.is_file(index_path(path))) return path;
  if (path.ends_with(kIndexSuffix)) return path.substr(0, path.size() - kIndexSuffix.size());
  std::string before_shard = path.substr(0, path.rfind(".data-"));
  if (files.is_file(index_path(before_shard))) return before_shard;

  const std::string list = files.is_folder(path) ? join_paths(path, "checkpoint") : path;
  if (base_name(list) != "checkpoint" || !files.is_file(list)) return path;
  InputFile file = files.open(list);
  proto::CheckpointState state;
  if (try_parse(file, state) || state.model_checkpoint_path().empty()) return path;
  return listed_prefix(files, parent_path(list), state.model_checkpoint_path());
}

void formats::check_checkpoint_list(const FileSystem& files, const std::string& folder) {
  const std::string list = join_paths(folder, "checkpoint");
  if (!files.is_file(list)) return;
  InputFile file = files.open(list);
  proto::CheckpointState state;
  const std::optional<std::string> problem = try_parse(file, state);
  if (!problem && !state.model_checkpoint_path().empty()) return;
  fail(ErrorCode::data_loss, "{} names no checkpoint ({}): give the prefix of one instead", list,
       problem.value_or("it has no model_checkpoint_path"));
}

Checkpoint::Impl::Impl(formats::FileSystem files, const std::string& path)
    : files_(std::move(files)), prefix_(formats::checkpoint_prefix(files_, path)) {
  const std::string index = index_path(prefix_);
  if (files_.is_file(index)) {
    read_v2_index(files_.open(index));
    return;
  }
  const std::vector<std::string> v1_files = find_v1_files(files_, prefix_);
  if (v1_files.empty()) {
    formats::check_checkpoint_list(files_, path);
    fail(ErrorCode::not_found, "there is no checkpoint {}: {} is missing", path, index);
  }
  for (const std::string& file : v1_files) read_v1(files_.open(file));
}

void Checkpoint::Impl::read_v1(InputFile file) {
  formats::read_sorted_table(file, [&](std::string_view /*key*/, std::string_view value) {
    proto::SavedTensorSlices record;
    formats::parse(value, file.name(), record);
    for (const auto& entry : record.meta().tensor()) {
      tensors_.emplace(entry.name(),
                       Stored{to_type(entry.type(), entry.shape(), file.name()), entry.type()});
    }
    if (!record.has_data()) return;
    Stored& stored = find_named(tensors_, record.data().name(), "tensor");
    Part part{.slice = to_slice(record.data().slice(), stored.type.shape)};
    require_intact(std::cmp_less_equal(part.slice.shape.num_elements(), value.size()), file.name(),
                   "{} bytes cannot hold the shape {}", value.size(), part.slice.shape);
    part.elements = formats::to_array(record.data().data(), {stored.type.dtype, part.slice.shape});
    stored.parts.push_back(std::move(part));
  });
}

void Checkpoint::Impl::read_v2_index(InputFile file) {
  // Keys of parts start with a zero byte, so they come after the header and before the rest.
  std::map<std::string, proto::BundleEntry, std::less<>> parts;
  formats::read_sorted_table(file, [&](std::string_view key, std::string_view value) {
    if (key.empty()) {
      proto::BundleHeader header;
      formats::parse(value, file.name(), header);
      if (header.endianness() != 0) {
        fail(ErrorCode::unimplemented, "{} was written on a big-endian machine", file.name());
      }
      shards_ = header.num_shards();
      return;
    }
    proto::BundleEntry entry;
    formats::parse(value, file.name(), entry);
    if (key.front() == '\0') {
      parts.emplace(key, std::move(entry));
      return;
    }
    Stored stored{to_type(entry.dtype(), entry.shape(), file.name()), entry.dtype()};
    const auto add_part = [&](Slice slice, const proto::BundleEntry& place) {
      stored.parts.push_back({std::move(slice), place.shard_id(),
                              static_cast<uint64_t>(place.offset()),
                              static_cast<uint64_t>(place.size()), place.crc32c()});
    };
    if (entry.slices().empty()) add_part(whole(stored.type.shape), entry);
    for (const proto::TensorSlice& slice : entry.slices()) {
      const auto part = parts.find(part_key(key, slice));
      require_intact(part != parts.end(), file.name(), "a part of '{}' is missing", key);
      add_part(to_slice(slice, stored.type.shape), part->second);
    }
    tensors_.emplace(key, std::move(stored));
  });
}

std::map<std::string, TensorSpec> Checkpoint::Impl::specs() const {
  std::map<std::string, TensorSpec> result;
  for (const auto& [key, stored] : tensors_) result[key] = {stored.type.dtype, stored.type.shape};
  return result;
}

int Checkpoint::Impl::stored_dtype(std::string_view key) const {
  return find_named(tensors_, key, "checkpoint key").dtype;
}

bool Checkpoint::Impl::stored_alike(std::string_view key, std::string_view other_key) const {
  const Stored& a = find_named(tensors_, key, "checkpoint key");
  const Stored& b = find_named(tensors_, other_key, "checkpoint key");
  return a.type == b.type &&
         std::equal(a.parts.begin(), a.parts.end(), b.parts.begin(), b.parts.end(),
                    [](const Part& x, const Part& y) { return x.checksum == y.checksum; });
}

Array Checkpoint::Impl::read(std::string_view key, std::string_view shape_and_slice) const {
  const Stored& stored = find_named(tensors_, key, "checkpoint key");
  formats::expect_readable(stored.type.dtype);
  const Shape& shape = stored.type.shape;
  return read_slice(key, stored,
                    shape_and_slice.empty() ? whole(shape) : parse_slice(shape_and_slice, shape));
}

void Checkpoint::Impl::copy_to(const std::string& key,
                               formats::CheckpointContents& contents) const {
  const Stored& stored = find_named(tensors_, key, "checkpoint key");
  if (formats::is_storable(stored.type.dtype) || stored.parts.size() != 1) {
    contents.tensors[key] = to_tensor(read(key));
    if (formats::is_quantized(stored.dtype)) contents.quantized.insert(key);
    return;
  }
  const Part& part = stored.parts[0];
  InputFile file = open_shard(part);
  Array bytes(DType::uint8, {static_cast<int64_t>(part.size)});
  file.read(part.offset, part.size, bytes.mutable_raw());
  contents.opaque[key] = {stored.dtype, stored.type.shape, std::move(bytes), part.checksum};
}

void Checkpoint::Impl::overwrite_slice(Array& tensor, std::string_view shape_and_slice,
                                       const Array& part) {
  const Slice slice = parse_slice(shape_and_slice, tensor.shape());
  require(part.type() == Type{tensor.dtype(), slice.shape}, "{} is not the slice '{}' of {}",
          part.type(), shape_and_slice, tensor.type());
  copy_overlap(part, slice.start, tensor, Ints(tensor.rank()));
}

Array Checkpoint::Impl::read_slice(std::string_view key, const Stored& stored,
                                   const Slice& wanted) const {
  const DType dtype = stored.type.dtype;
  for (const Part& part : stored.parts) {
    if (part.slice.start == wanted.start && part.slice.shape == wanted.shape) {
      return read_part(key, dtype, part);
    }
  }
  // An index can claim any shape, so the files must bear it out before it is allocated.
  int64_t available = 0;
  for (const Part& part : stored.parts) {
    if (!part.elements.defined()) open_part(key, dtype, part);
    available = checked_add(available, part.slice.shape.num_elements());
  }
  require_intact(available >= wanted.shape.num_elements(), prefix_,
                 "the parts of '{}' hold {} of {} elements", key, available,
                 wanted.shape.num_elements());
  Array result = Array::zeros(dtype, wanted.shape);
  int64_t filled = 0;
  for (const Part& part : stored.parts) {
    filled += copy_overlap(read_part(key, dtype, part), part.slice.start, result, wanted.start);
  }
  require_intact(filled == result.size(), prefix_, "the parts of '{}' hold {} of {} elements", key,
                 filled, result.size());
  return result;
}

InputFile Checkpoint::Impl::open_shard(const Part& part) const {
  InputFile file = files_.open(fmt::format("{}.data-{:05}-of-{:05}", prefix_, part.shard, shards_));
  file.expect_range(part.offset, part.size);
  return file;
}

InputFile Checkpoint::Impl::open_part(std::string_view key, DType dtype, const Part& part) const {
  InputFile file = open_shard(part);
  const Type type{dtype, part.slice.shape};
  const bool size_fits = dtype == DType::string
                             ? std::cmp_less_equal(type.shape.num_elements(), part.size)
                             : type.bytes() == part.size;
  require_intact(size_fits, prefix_, "'{}' is {} but has {} bytes", key, type, part.size);

  return file;
}

Array Checkpoint::Impl::read_part(std::string_view key, DType dtype, const Part& part) const {
  if (part.elements.defined()) return part.elements;
  InputFile file = open_part(key, dtype, part);
  Array array(dtype, part.slice.shape);
  Checksum checksum;
  if (dtype == DType::string) {
    read_strings({file.read(part.offset, part.size), file.name()}, array, checksum);
  } else {
    read_numbers(file, part.offset, array, checksum);
  }
  require_intact(checksum.masked() == part.checksum, file.name(), "'{}' fails its checksum", key);
  return array;
}

Checkpoint::Checkpoint(const std::string& path)
    : impl_(std::make_shared<Impl>(formats::FileSystem(), path)) {}

Checkpoint::Checkpoint(const MemoryFiles& files, const std::string& path)
    : impl_(std::make_shared<Impl>(formats::FileSystem(files), path)) {}

bool Checkpoint::exists(const std::string& path) {
  const formats::FileSystem disk;
  // A SavedModel's folder may also hold the checkpoints that it was exported from.
  if (disk.is_file(formats::join_paths(path, "saved_model.pb"))) return false;
  const std::string prefix = formats::checkpoint_prefix(disk, path);
  if (disk.is_file(index_path(prefix))) return true;
  const std::vector<std::string> v1_files = find_v1_files(disk, prefix);
  if (v1_files.empty()) return false;
  InputFile first(v1_files[0]);
  return formats::is_sorted_table(first);
}

std::map<std::string, TensorSpec> Checkpoint::specs() const { return impl_->specs(); }

Tensor Checkpoint::read(std::string_view key) const { return to_tensor(impl_->read(key)); }

}  // namespace rillet
