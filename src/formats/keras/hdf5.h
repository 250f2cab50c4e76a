// HDF5 files, as far as Keras uses them: groups, arrays of numbers, and attributes that are text.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/array.h"

namespace rillet::formats {

inline constexpr std::string_view kHdf5Magic = "\x89HDF\r\n\x1a\n";

struct Hdf5Object {
  struct Texts {
    std::vector<std::string> items;
    bool is_list = false;
  };

  std::map<std::string, Texts> attributes;
  /// Undefined for a group.
  Array array;
};

/// By path, without a leading slash. The root's is empty.
using Hdf5Tree = std::map<std::string, Hdf5Object>;

/// `name` stands for the file in errors. It refuses links and storage that lead to other files.
Hdf5Tree read_hdf5(std::string image, const std::string& name);
std::string write_hdf5(const Hdf5Tree& tree);

}  // namespace rillet::formats
