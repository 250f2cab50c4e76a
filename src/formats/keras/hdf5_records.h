// What the library and the program `rillet-hdf5` send each other. Both are of one build.
//
// With the argument "read", the program gets an `image` and answers with the file's contents, then
// `end`. With "write" it is the other way round. An `error` may take the place of any answer.
#pragma once

#include <array>
#include <cstdint>

#include "rillet/dtype.h"

namespace rillet::formats {

/// It is followed by a name and then by data.
struct Hdf5Record {
  enum class Kind : uint8_t {
    /// The bytes of a whole file.
    image,
    /// Its name is its path, without a leading slash. It comes before all that it holds.
    group,
    /// Likewise. The data are its numbers, row by row.
    dataset,
    /// An attribute of the last group or dataset. The data are its strings, each ended by a 0.
    texts,
    /// Its name is the message.
    error,
    end,
  };
  static constexpr int kMostAxes = 32;

  Kind kind = Kind::end;
  DType dtype = DType::invalid;
  /// For `texts`, 0 means one string and 1 a list.
  uint16_t rank = 0;
  uint32_t name_bytes = 0;
  uint64_t data_bytes = 0;
  std::array<int64_t, kMostAxes> sizes{};
};

}  // namespace rillet::formats
