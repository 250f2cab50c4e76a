// Streams of examples for training, which are read from files as they are needed.
#pragma once

#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rillet/function.h"
#include "rillet/named_tensors.h"

namespace rillet {

struct ImageFolderOptions {
  /// 1 for grey, 3 for RGB or 4 for RGBA.
  int channels = 3;
  /// If they are not 0, each image is resized to them, bilinearly.
  int64_t height = 0;
  int64_t width = 0;
  /// uint8, uint16, or float32 for values in [0, 1]. The last two keep all of a 16-bit PNG.
  DType dtype = DType::uint8;
};

struct GroupingOptions {
  /// Leaves out the last elements, if they are too few for a whole batch or for every shard.
  bool drop_remainder = false;
};

/// A recipe for a sequence of elements, each a set of named tensors. It is immutable and cheap to
/// copy. A `DatasetReader` goes through it.
///
///     Dataset batches = Dataset::from_npz("train.npz").shuffle(10000).batch(32).prefetch(2);
class RILLET_API Dataset {
 public:
  struct Impl;
  /// A file's path for each name.
  using Files = std::map<std::string, std::string>;

  // Element i of these holds row i of each array. The arrays must have equally many rows.

  static Dataset from_tensors(const NamedTensors& tensors);
  static Dataset from_npy(const Files& files);
  /// The arrays with these keys, or else all. The archive may be compressed.
  static Dataset from_npz(const std::string& path, const std::vector<std::string>& keys = {});
  /// The files may be compressed with gzip.
  static Dataset from_idx(const Files& files);

  /// The pictures in the subfolders of `path`, sorted, as `load_image` reads them. "image" is
  /// [height, width, channels], and "label" is the subfolder's int64 place in
  /// `image_folder_classes`.
  static Dataset from_image_folder(const std::string& path, const ImageFolderOptions& options = {});
  /// The records of each file in turn, as the scalar string "record". A file may be compressed with
  /// gzip or zlib. A record that fails its checksum is an error that names its file and offset.
  static Dataset from_tfrecord(const std::vector<std::string>& paths);
  /// The named features of each example in an .npz archive, as they are stored, or in a TFRecord
  /// file of tf.Examples, as `parse_example` gives them. The contents tell which it is.
  static Dataset from_examples(const std::string& path,
                               const std::map<std::string, TensorSpec>& features);

  /// Applies `transform` to each element. It is not called for elements that a later `shard` or a
  /// resumed reader passes over, and a later `prefetch` calls it on another thread.
  Dataset map(std::function<NamedTensors(const NamedTensors&)> transform) const;
  /// Draws each element at random from the next `buffer_size`. The order depends only on `seed` and
  /// the epoch.
  Dataset shuffle(int64_t buffer_size, int64_t seed = 0) const;
  /// Stacks each `size` elements along a new first axis.
  Dataset batch(int64_t size, const GroupingOptions& options = {}) const;
  /// The same for elements whose sizes differ, which are filled up with zeros or empty strings.
  Dataset padded_batch(int64_t size, const GroupingOptions& options = {}) const;
  /// Element `index` of each `count`.
  Dataset shard(int64_t count, int64_t index, const GroupingOptions& options = {}) const;
  /// Prepares up to `count` elements ahead, on a thread of its own.
  Dataset prefetch(int64_t count) const;

  /// The number of elements in an epoch. TFRecord files do not tell it.
  std::optional<int64_t> size() const;

  explicit Dataset(Impl impl);
  const Impl& impl() const { return *impl_; }

 private:
  friend class DatasetReader;

  std::shared_ptr<const Impl> impl_;
};

/// The names of the subfolders of `path`, sorted.
RILLET_API std::vector<std::string> image_folder_classes(const std::string& path);

/// How far a reader has come.
struct DatasetPosition {
  /// The number of finished passes.
  int64_t epoch = 0;
  /// The number of elements taken in the current one.
  int64_t index = 0;
  /// With the two above, it decides what a `map` draws at random. For 0, a reader picks one.
  uint64_t seed = 0;

  /// Compares the places alone.
  bool operator==(const DatasetPosition& other) const {
    return epoch == other.epoch && index == other.index;
  }
};

/// Goes through a dataset, epoch after epoch. One that starts at another's position gives the same
/// elements from there on. A `for` loop takes the rest of the current epoch.
///
///     DatasetReader reader(batches);
///     while (reader.position().epoch < 3) {
///       for (const NamedTensors& batch : reader) step(batch.at("image"), batch.at("label"));
///     }
class RILLET_API DatasetReader {
 public:
  explicit DatasetReader(Dataset dataset, const DatasetPosition& start = {});

  /// The next element. At the end of an epoch there is none, and the next epoch begins.
  std::optional<NamedTensors> next();
  const DatasetPosition& position() const { return position_; }

  class Iterator {
   public:
    explicit Iterator(DatasetReader& reader) : reader_(&reader), element_(reader.next()) {}

    const NamedTensors& operator*() const { return *element_; }
    Iterator& operator++() {
      element_ = reader_->next();
      return *this;
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return !element_.has_value(); }

   private:
    DatasetReader* reader_;
    std::optional<NamedTensors> element_;
  };
  Iterator begin() { return Iterator(*this); }
  std::default_sentinel_t end() const { return {}; }

  DatasetReader(DatasetReader&&) noexcept;
  DatasetReader& operator=(DatasetReader&&) noexcept;
  ~DatasetReader();

 private:
  struct Pass;

  Dataset dataset_;
  DatasetPosition position_;
  std::unique_ptr<Pass> pass_;
};

}  // namespace rillet
