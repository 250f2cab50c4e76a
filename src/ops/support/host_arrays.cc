#include "ops/support/host_arrays.h"

#include <algorithm>

namespace rillet::ops {
namespace {

Shape row_of(const Array& array) { return array.shape().slice(1, array.rank()); }

}  // namespace

Array take_rows(const Array& from, const Ints& rows) {
  for (const int64_t row : rows) require(row >= 0, "the row {} is negative", row);
  Array taken = with_rows(from, std::ssize(rows), 0);
  copy_rows(from, rows, taken);
  return taken;
}

void copy_rows(const Array& from, const Ints& rows, Array& to) {
  const int64_t width = row_of(from).num_elements();
  const int64_t count = from.shape()[0];
  require(from.dtype() == to.dtype() && to.size() == std::ssize(rows) * width,
          "cannot copy {} rows of {} to {}", rows.size(), from.type(), to.type());
  const size_t bytes = width * size_of(from.dtype());
  const auto* source = static_cast<const std::byte*>(from.raw());
  auto* target = static_cast<std::byte*>(to.mutable_raw());
  for (const int64_t row : rows) {
    require(row < count || width == 0, "the row {} is not in {}", row, from.type());
    if (row >= 0) copy_elements(from.dtype(), source + row * bytes, target, width);
    target += bytes;
  }
}

Array with_rows(const Array& from, int64_t count, int64_t kept) {
  Array result(from.dtype(), Shape{count}.concat(row_of(from)));
  copy_elements(from, 0, result, 0, kept * row_of(from).num_elements());
  return result;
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
