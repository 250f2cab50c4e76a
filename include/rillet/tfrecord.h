// Writing TFRecord files, and the tf.Example messages that they usually hold.
// `Dataset::from_tfrecord` reads them.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "rillet/function.h"
#include "rillet/named_tensors.h"

namespace rillet {

struct TFRecordOptions {
  bool gzip = false;
};

/// Writes records to a new file, which takes the place of `path` on `close`. Without that call,
/// `path` stays as it was.
class RILLET_API TFRecordWriter {
 public:
  explicit TFRecordWriter(const std::string& path, const TFRecordOptions& options = {});
  TFRecordWriter(const TFRecordWriter&) = delete;
  TFRecordWriter& operator=(const TFRecordWriter&) = delete;
  ~TFRecordWriter();

  void write(std::string_view record);
  void close();

 private:
  class Impl;

  std::unique_ptr<Impl> impl_;
};

/// A tf.Example. It keeps no shapes, and holds floats as float32 and integers as int64.
RILLET_API std::string serialize_example(const NamedTensors& features);

/// The named features of a tf.Example, each converted to its dtype and shape. One dimension may be
/// unknown, and an unknown rank gives a vector.
RILLET_API NamedTensors parse_example(std::string_view serialized,
                                      const std::map<std::string, TensorSpec>& features);

}  // namespace rillet
