// Making the files that tests load.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "rillet/named_tensors.h"

namespace rillet::testing {

/// A new folder, which is removed with all that is in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string path(std::string_view name) const { return path_ + "/" + std::string(name); }
  /// Writes a file, in a new folder if need be, and returns its path.
  std::string write(std::string_view name, std::string_view contents) const;
  std::string read(std::string_view name) const;

 private:
  std::string path_;
};

/// The binary form of a message of the package rillet.proto that is given as text.
std::string to_binary(const std::string& message_type, const std::string& text);

// Parts of a text GraphDef.

/// `field` is "node" in a graph and "node_def" in a function.
std::string node(const std::string& name, const std::string& op,
                 const std::vector<std::string>& inputs = {}, const std::string& attrs = "",
                 const std::string& field = "node");
std::string attr(const std::string& key, const std::string& value);
/// A Const's attributes. `dtype` is such as "DT_FLOAT", and `fields` are those of its tensor.
std::string constant_attrs(const std::string& dtype, const std::string& fields);

/// A table file with one block for each two records.
std::string sorted_table(const std::map<std::string, std::string>& records, bool snappy = false);

/// Writes a V2 checkpoint whose tensors go to its shards in turn.
void write_checkpoint(const TemporaryFolder& folder, const std::string& prefix,
                      const NamedTensors& tensors, int shards = 1, bool snappy = false);

/// Writes a SavedModel as TensorFlow 2 would, and returns its path. It has the trainable variable
/// "w" = [2, 3], stored twice as Keras 3 does, and the variable "count" = 10. Its signatures are
///
///     serving_default: x float32[?,2] -> y = x * w, note = the contents of an asset
///     add: step int32[] -> count, after adding step to it
std::string write_saved_model(const TemporaryFolder& folder);

/// The path of a file in samples/.
std::string sample_path(const std::string& name);

/// A TFRecord file.
std::string tf_records(const std::vector<std::string>& records);

}  // namespace rillet::testing
