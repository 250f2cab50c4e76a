#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "rillet/function.h"
#include "rillet/named_tensors.h"

namespace rillet {

/// The contents of files, by the paths under which Rillet would look for them on disk. The memory
/// must last as long as the call or object that is given it.
using MemoryFiles = std::map<std::string, std::string_view, std::less<>>;

/// Reads the tensors in a TensorFlow checkpoint, V1 or V2, and verifies their checksums.
class RILLET_API Checkpoint {
 public:
  class Impl;

  /// `path` is the prefix that TensorFlow was given, or the checkpoint's `.index` file.
  explicit Checkpoint(const std::string& path);
  Checkpoint(const MemoryFiles& files, const std::string& path);

  /// Whether `path` names a checkpoint on disk, rather than another kind of file or none.
  static bool exists(const std::string& path);

  /// The dtype and shape of each tensor. One that was saved in parts counts as one.
  std::map<std::string, TensorSpec> specs() const;
  /// The error for an unknown key lists the valid ones.
  Tensor read(std::string_view key) const;

 private:
  std::shared_ptr<const Impl> impl_;
};

/// Writes a V2 checkpoint, `prefix.index` and its data file, in a new folder if need be. If the
/// process is killed or the disk is full, an earlier checkpoint with this prefix stays whole.
RILLET_API void save_checkpoint(const std::string& prefix, const NamedTensors& tensors);

}  // namespace rillet
