#include "ops/support/host_arrays.h"

#include <algorithm>

namespace rillet::ops {
namespace {

Shape row_of(const Array& array) { return array.shape().slice(1, array.rank()); }

}  // namespace

Array take_rows(const Array& from, const Ints& rows) {
  const Shape row = row_of(from);
  const int64_t width = row.num_elements();
  Array taken(from.dtype(), Shape{std::ssize(rows)}.concat(row));
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    copy_elements(from, rows[i] * width, taken, i * width, width);
  }
  return taken;
}

Array concat_rows(const std::vector<Array>& parts) {
  int64_t rows = 0;
  for (const Array& part : parts) rows = checked_add(rows, part.shape()[0]);
  Array joined(parts[0].dtype(), Shape{rows}.concat(row_of(parts[0])));
  int64_t offset = 0;
  for (const Array& part : parts) {
    copy_elements(part, 0, joined, offset, part.size());
    offset += part.size();
  }
  return joined;
}

void set_ints(Array& result, const Ints& values) {
  copy_elements(Array::from_ints(result.dtype(), values), 0, result, 0, result.size());
}

void fill_with(const Array& pattern, Array& array) {
  if (array.size() > 0) copy_elements(pattern, 0, array, 0, pattern.size());
  for (int64_t done = pattern.size(); done < array.size(); done *= 2) {
    copy_elements(array, 0, array, done, std::min(done, array.size() - done));
  }
}

void set_int_output(Execution& op, int output, const Ints& values) {
  op.set_output(output, Array::from_ints(op.output_type(output).dtype, values));
}

}  // namespace rillet::ops
