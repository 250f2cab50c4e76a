// Sorting, and scattering, which sorts its indices so that it needs no atomic operations.
#include <bit>

#include "backends/cuda/kernels.h"

namespace rillet::cuda {
namespace {

// Runs of this length are sorted by counting.
constexpr int64_t kFirstRun = 32;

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

}  // namespace

void write_argsort(StepWriter& writer) {
  write_order(writer, 0, writer.instruction().as<ir::Sort>().descending, writer.output());
}

// The thread at the first update of a row applies all of that row's updates, in their order.
void write_scatter(StepWriter& writer) {
  const ir::Instruction& scatter = writer.instruction();
  const auto& [dtype, shape] = scatter.type;
  const Text output = write_start_of_update(writer);
  const int64_t updates = writer.operand_type(1).shape.num_elements();
  if (updates == 0) return;

  const Text order = writer.scratch("int32", updates, sizeof(int32_t));
  write_order(writer, 1, false, order);
  const auto combiner = scatter.as<ir::ScalarOp>();
  const Text row_at = writer.read(1, order + "[p]");
  const Text update = writer.read(2, fmt::format("Index({}[p]) * {} + column", order, shape[1]));
  writer.add_map(
      updates * shape[1],
      fmt::format(
          R"(
      const auto row_at = [=](Index p) -> int64 {{ return {row_at}; }};
      const Index first = i / {columns}, column = i % {columns};
      const int64 row = row_at(first);
      if (row < 0 || row >= {rows} || (first > 0 && row_at(first - 1) == row)) return;
      {type} value = {output}[row * {columns} + column];
      for (Index p = first; p < {updates} && row_at(p) == row; ++p) value = {next};
      {output}[row * {columns} + column] = value;)",
          fmt::arg("row_at", row_at), fmt::arg("columns", shape[1]), fmt::arg("rows", shape[0]),
          fmt::arg("type", dtype), fmt::arg("output", output), fmt::arg("updates", updates),
          fmt::arg("next", combiner == ir::ScalarOp::select
                               ? update
                               : fmt::format("op::{}(value, {})", to_string(combiner), update))));
}

}  // namespace rillet::cuda
