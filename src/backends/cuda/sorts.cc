// Sorting, and scattering, which sorts its indices so that it needs no atomic operations.
#include <bit>

#include "backends/cuda/kernels.h"

namespace rillet::cuda {
namespace {

// Runs of this length are sorted by counting.
constexpr int64_t kFirstRun = 32;
// How many updates of a scatter, or bundles of them, make the next larger bundle.
constexpr int64_t kBundleParts = 64;

// Writes the positions that sort each row of an operand to `order`. It is a merge sort in which
// each element finds its own place, by a binary search of the other run.
void write_order(StepWriter& writer, int operand, bool descending, const Text& order) {
  const Shape& shape = writer.operand_type(operand).shape;
  const int64_t count = shape.num_elements();
  const int64_t length = shape.dim(-1);
  if (length > INT32_MAX)
    fail(ErrorCode::resource_exhausted, "a GPU cannot sort {} elements", length);
  const Text common = fmt::format(R"(
      const Index row = i / {0} * {0}, p = i - row;
      const auto key = [=](Index position) {{ return {1}; }};
      // Equal keys keep their order.
      const auto precedes = [=](Index a, Index b) {{
        return a < b ? !sorts_before<{2}>(key(b), key(a)) : sorts_before<{2}>(key(a), key(b));
      }};
      )",
                                  length, writer.read(operand, "row + position"), descending);

  const int merges = std::bit_width<uint64_t>((length - 1) / kFirstRun);
  Text to = order;
  Text from = merges > 0 ? writer.scratch("int32", count, sizeof(int32_t)) : "";
  if (merges % 2 != 0) std::swap(from, to);
  writer.add_map(count, common + fmt::format(R"(
      const Index start = p / {0} * {0}, end = least<Index>(start + {0}, {1});
      Index place = start;
      for (Index other = start; other < end; ++other) place += precedes(other, p);
      {2}[row + place] = p;)",
                                             kFirstRun, length, to));
  for (int64_t run = kFirstRun; run < length; run *= 2) {
    std::swap(from, to);
    writer.add_map(count, common + fmt::format(R"(
        const Index start = least<Index>(((p / {0}) ^ 1) * {0}, {1});
        Index low = start, high = least<int64>(int64(start) + {0}, {1});
        while (low < high) {{
          const Index middle = low + (high - low) / 2;
          if (precedes({2}[row + middle], {2}[i])) low = middle + 1; else high = middle;
        }}
        {3}[row + p / {0} / 2 * 2 * {0} + p % {0} + (low - start)] = {2}[i];)",
                                               run, length, from, to));
  }
}

// Applies the updates of a scatter, which are numbered in the order of their rows.
class ScatterWriter {
 public:
  ScatterWriter(StepWriter& writer, const Text& order)
      : writer_(writer),
        type_(writer.instruction().type),
        combiner_(writer.instruction().as<ir::ScalarOp>()),
        updates_(writer.operand_type(1).shape.num_elements()),
        columns_(type_.shape[1]) {
    start_ = fmt::format(R"(
        const Index number = i / {0}, column = i % {0};
        const auto row_at = [=](Index p) -> int64 {{ return {1}; }};
        )",
                         columns_, writer.read(1, order + "[p]"));
    start_ +=
        fmt::format("const auto bundle1 = [=](Index p) {{ return {}; }};\n",
                    writer.read(2, fmt::format("Index({}[p]) * {} + column", order, columns_)));
  }

  // Only the last update of a row counts.
  void overwrite(const Text& output) {
    writer_.add_map(updates_ * columns_,
                    start_ + fmt::format(R"(
        const int64 row = row_at(number);
        if (row < 0 || row >= {} || (number + 1 < {} && row_at(number + 1) == row)) return;
        {}[row * {} + column] = bundle1(number);)",
                                         type_.shape[0], updates_, output, columns_));
  }

  // The thread at the first update of a row takes all of that row's, in the largest bundles that
  // fit. So its time grows with the logarithm of their number.
  void combine(const Text& output) {
    Text choice = fmt::format("value = op::{}(value, bundle1(p++));", to_string(combiner_));
    for (int64_t size = kBundleParts; size < updates_; size *= kBundleParts) {
      add_bundles(size);
      choice = fmt::format(R"(
          if (p % {0} == 0 && {1} - p >= {0} && row_at(p + ({0} - 1)) == row)
            value = op::{2}(value, bundle{0}(p / {0})), p += {0};
          else {3})",
                           size, updates_, to_string(combiner_), choice);
    }
    writer_.add_map(updates_ * columns_, start_ + fmt::format(R"(
        const int64 row = row_at(number);
        if (row < 0 || row >= {0} || (number > 0 && row_at(number - 1) == row)) return;
        {1} value = {2}[row * {3} + column];
        for (Index p = number; p < {4} && row_at(p) == row;) {{
          {5}
        }}
        {2}[row * {3} + column] = value;)",
                                                              type_.shape[0], type_.dtype, output,
                                                              columns_, updates_, choice));
  }

 private:
  // Combines each `size` consecutive updates, if they all go to one row. Later kernels read the
  // results through a function that is named after the size.
  void add_bundles(int64_t size) {
    const int64_t count = updates_ / size * columns_;
    const Text bundles = writer_.scratch(type_name(type_.dtype), count, size_of(type_.dtype));
    writer_.add_map(count, start_ + fmt::format(R"(
        if (row_at(number * {0}) != row_at(number * {0} + ({0} - 1))) return;
        {1} value = bundle{2}(number * {3});
        for (int t = 1; t < {3}; ++t) value = op::{4}(value, bundle{2}(number * {3} + t));
        {5}[i] = value;)",
                                                size, type_.dtype, size / kBundleParts,
                                                kBundleParts, to_string(combiner_), bundles));
    start_ += fmt::format("const auto bundle{} = [=](Index p) {{ return {}[p * {} + column]; }};\n",
                          size, bundles, columns_);
  }

  StepWriter& writer_;
  const Type& type_;
  ir::ScalarOp combiner_;
  int64_t updates_;
  int64_t columns_;
  Text start_;  // The first lines of each kernel.
};

}  // namespace

void write_argsort(StepWriter& writer) {
  write_order(writer, 0, writer.instruction().as<ir::Sort>().descending, writer.output());
}

void write_scatter(StepWriter& writer) {
  const Text output = write_start_of_update(writer);
  const int64_t updates = writer.operand_type(1).shape.num_elements();
  if (updates == 0) return;
  const Text order = writer.scratch("int32", updates, sizeof(int32_t));
  write_order(writer, 1, false, order);
  ScatterWriter scatter(writer, order);
  if (writer.instruction().as<ir::ScalarOp>() == ir::ScalarOp::select)
    return scatter.overwrite(output);
  scatter.combine(output);
}

}  // namespace rillet::cuda
