#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "rillet/named_tensors.h"

namespace rillet {

// NumPy's files, in either byte order and either element order. Byte strings and Unicode strings
// both become tensors of dtype string, the second kind as UTF-8. Strings are written as byte
// strings, from which NumPy drops trailing zero bytes. bfloat16 is stored as two raw bytes, as the
// ml_dtypes package does. A write replaces the file in one step, or leaves it as it was.
// A path to read may be that of a pipe.

RILLET_API Tensor load_npy(const std::string& path);
RILLET_API Tensor load_npy_from_memory(std::string_view contents);
RILLET_API void save_npy(const std::string& path, const Tensor& tensor);

/// An .npz archive, which may be compressed. An array is read only when it is asked for, so one
/// that no tensor can hold, such as one of Python objects, is in nobody's way.
class RILLET_API NpzArchive {
 public:
  explicit NpzArchive(const std::string& path);
  /// The contents must outlive the archive.
  static NpzArchive from_memory(std::string_view contents);

  /// In the archive's order.
  std::vector<std::string> keys() const;
  /// The error for an unknown key lists the valid ones.
  Tensor read(const std::string& key) const;

 private:
  struct Impl;

  explicit NpzArchive(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

/// All arrays of an archive.
RILLET_API NamedTensors load_npz(const std::string& path);
RILLET_API NamedTensors load_npz_from_memory(std::string_view contents);
/// A key that is unsafe as a file's name, such as "../x", is percent-encoded.
RILLET_API void save_npz(const std::string& path, const NamedTensors& tensors);

}  // namespace rillet
