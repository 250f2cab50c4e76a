// Reading the arrays in files a row at a time.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/array.h"
#include "formats/file.h"

namespace rillet::formats {

struct RowReader {
  /// That of the whole array.
  Shape shape;
  /// Gives the next slice along the first axis. Call it only for as many as there are.
  std::function<Array()> next;
  /// Gives any slice instead. It is null if they can only be read in order.
  std::function<Array(int64_t row)> at = {};
};
using RowReaders = std::map<std::string, RowReader>;

/// The rows share the array's memory.
inline RowReader array_rows(const Array& array) {
  return {array.shape(), [array, row = int64_t{0}]() mutable {
            const Shape shape = array.shape().slice(1, array.rank());
            return array.view(row++ * shape.num_elements(), shape);
          }};
}

// An array in Fortran order has no rows to read one by one, so it is read whole.
RowReader npy_rows(InputFile file);
std::vector<std::string> npz_keys(InputFile file);
/// The arrays with these keys, or all of them if there are none.
RowReaders npz_rows(InputFile file, const std::vector<std::string>& keys);

RowReader idx_rows(InputFile source);

}  // namespace rillet::formats
