// Reading checkpoints of both versions, and writing those of the second.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/array.h"
#include "formats/file.h"

namespace rillet {
namespace formats {

/// The prefix of the checkpoint that `path` names by its index, by a data file, or by a folder
/// whose file "checkpoint" lists it as the latest. Any other path is a prefix already.
std::string checkpoint_prefix(const FileSystem& files, const std::string& path);
/// Throws if the folder has a file "checkpoint" that names none, as after a kill.
void check_checkpoint_list(const FileSystem& files, const std::string& folder);

/// Whether tensors of this dtype can be read from a checkpoint and written to one.
inline bool is_storable(DType dtype) {
  return dtype == DType::string || (size_of(dtype) > 0 && !holds_objects(dtype));
}

/// A stored tensor that Rillet cannot read, such as an iterator's state, as its file holds it.
struct OpaqueTensor {
  int dtype = 0;  ///< TensorFlow's number.
  Shape shape;
  Array bytes;
  uint32_t checksum = 0;
};

struct CheckpointContents {
  NamedTensors tensors;
  /// The keys of the tensors whose integers stand for a quantised dtype.
  std::set<std::string> quantized = {};
  std::map<std::string, OpaqueTensor> opaque = {};
};

/// See `save_checkpoint`.
void write_checkpoint(const std::string& prefix, const CheckpointContents& contents);

}  // namespace formats

/// A V2 checkpoint is an index and data files, which are read on demand. A V1 checkpoint keeps its
/// tensors in the index itself, and is read at once.
class Checkpoint::Impl {
 public:
  /// A box within a tensor.
  struct Slice {
    Ints start;
    Shape shape;
  };

  Impl(formats::FileSystem files, const std::string& path);

  std::map<std::string, TensorSpec> specs() const;
  /// How many data files there are. A V1 checkpoint has none.
  int shards() const { return shards_; }
  bool contains(std::string_view key) const { return tensors_.contains(key); }
  /// TensorFlow's number for the tensor's dtype.
  int stored_dtype(std::string_view key) const;
  /// Whether the index gives both tensors the same type and checksums.
  bool stored_alike(std::string_view key, std::string_view other_key) const;

  /// Reads the part that a saver calls "4 6 0,2:-": the whole shape, then a start and a length or a
  /// dash for each axis. An empty `shape_and_slice` means all of it.
  Array read(std::string_view key, std::string_view shape_and_slice = {}) const;
  /// Adds a tensor of any dtype to `contents`, so that it is written as it is stored here.
  void copy_to(const std::string& key, formats::CheckpointContents& contents) const;
  /// Puts `part` where `read` would find it in `tensor`.
  static void overwrite_slice(Array& tensor, std::string_view shape_and_slice, const Array& part);

 private:
  /// A stored piece of a tensor: a place in a data file, or the elements themselves.
  struct Part {
    Slice slice;
    int shard = 0;
    uint64_t offset = 0;
    uint64_t size = 0;
    uint32_t checksum = 0;
    Array elements = {};
  };
  struct Stored {
    Type type;
    int dtype = 0;
    std::vector<Part> parts = {};
  };

  void read_v1(formats::InputFile file);
  void read_v2_index(formats::InputFile file);
  Array read_slice(std::string_view key, const Stored& stored, const Slice& wanted) const;
  /// The part's data file. Throws unless that has room for it.
  formats::InputFile open_shard(const Part& part) const;
  /// The same, if the part also has the size that its type needs.
  formats::InputFile open_part(std::string_view key, DType dtype, const Part& part) const;
  Array read_part(std::string_view key, DType dtype, const Part& part) const;

  formats::FileSystem files_;
  std::string prefix_;
  int shards_ = 0;
  std::map<std::string, Stored, std::less<>> tensors_;
};

}  // namespace rillet
