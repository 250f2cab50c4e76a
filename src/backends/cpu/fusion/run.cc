// The interpreter of fusions.
#include <algorithm>

#include "backends/cpu/fusion/program.h"

namespace rillet::cpu {
namespace {

using compiler::Extent;
using Home = FusionValue::Home;

// Copies a range of a view's elements, as few matrices as its two innermost extents allow.
void copy_view(const fusion::ReadView& view, const std::byte* base, Range range, std::byte* to) {
  const std::span<const Extent> extents = view.map.extents();
  const Extent inner = view.map.innermost();
  const Extent outer = extents.size() > 1 ? extents[extents.size() - 2] : Extent{1, 0};
  while (range.size() > 0) {
    const int64_t column = range.begin % inner.size;
    const int64_t columns = std::min(inner.size - column, range.size());
    const int64_t rows_left = outer.size - range.begin / inner.size % outer.size;
    const int64_t rows = columns < inner.size ? 1 : std::min(rows_left, range.size() / columns);
    const int64_t row_bytes = columns * view.element_size;
    view.copy.copy({base + view.map.offset_of(range.begin), to, rows, columns, outer.stride,
                    inner.stride, row_bytes, view.element_size});
    range.begin += rows * columns;
    to += rows * row_bytes;
  }
}

// Runs instructions on one tile.
struct TileRunner {
  const FusionProgram& program;
  std::byte* scratch;
  std::byte** addresses;
  Range rows;
  bool is_first;

  void operator()(const fusion::ReadView& view) const {
    const bool reads_input = program.values[view.base].home == Home::input;
    const int64_t begin = reads_input ? rows.begin * view.width : 0;
    const Range range{begin, begin + rows.size() * view.width};
    const int64_t previous = range.begin - program.tile_rows * view.width;
    if (!is_first && view.stretch > 0 &&
        previous % view.stretch + range.end - previous <= view.stretch) {
      return;
    }
    std::byte* const base = addresses[view.base] + view.offset;
    const Extent inner = view.map.innermost();
    // Any other base may be overwritten before the result is read.
    if (reads_input && inner.stride == view.element_size &&
        range.begin % inner.size + range.size() <= inner.size) {
      addresses[view.result] = base + view.map.offset_of(range.begin);
    } else {
      addresses[view.result] = scratch + program.values[view.result].offset;
      copy_view(view, base, range, addresses[view.result]);
    }
  }

  void operator()(const fusion::Gather& op) const {
    const FusionValue& result = program.values[op.result];
    const Range bytes{rows.begin * result.row_bytes, rows.end * result.row_bytes};
    const std::byte* found = op.picker.find(addresses[op.table], addresses[op.indices], bytes);
    std::byte*& tile = addresses[op.result];
    tile = found != nullptr ? const_cast<std::byte*>(found) : scratch + result.offset;
    if (found == nullptr) op.picker.copy(addresses[op.table], addresses[op.indices], bytes, tile);
  }

  void operator()(const fusion::Chain& chain) const {
    std::byte** const operands = addresses + program.values.size();
    std::byte** next = operands;
    for (const fusion::Chain::Operand& operand : chain.operands) *next++ = addresses[operand.value];
    chain.functions->run(chain.stages.data(), operands, rows.size() * chain.width);
  }

  void operator()(const fusion::Compute& op) const {
    const auto [a, b, c] = op.operands;
    op.function({addresses[a], addresses[b], addresses[c]}, addresses[op.result],
                rows.size() * op.width);
  }

  void operator()(const fusion::Reduce& op) const {
    const auto [outer, reduced, inner] = op.sizes;
    if (program.values[op.result].home == Home::partial) {
      down_columns(op, 0, rows.size() * reduced, !is_first);
    } else if (inner > 1) {
      for (int64_t i = 0; i < rows.size() * outer; ++i) down_columns(op, i, reduced, false);
    } else if (op.factor < 0) {
      op.functions.along_rows(addresses[op.operand], rows.size() * outer, reduced,
                              addresses[op.result]);
    } else {
      op.functions.products_along_rows(addresses[op.operand], addresses[op.factor],
                                       rows.size() * outer, reduced, addresses[op.result]);
    }
  }

  // Reduces one of the tile's matrices.
  void down_columns(const fusion::Reduce& op, int64_t matrix, int64_t height,
                    bool accumulate) const {
    const int64_t width = op.sizes.inner;
    const int64_t offset = matrix * width * op.element_size;
    const std::byte* x = addresses[op.operand] + offset * height;
    std::byte* result = addresses[op.result] + offset;
    if (op.factor < 0)
      return op.functions.down_columns(x, height, width, width, result, accumulate);
    op.functions.products_down_columns(x, addresses[op.factor] + offset * height, height, width,
                                       result, accumulate);
  }
};

}  // namespace

void FusionProgram::run_rows(std::span<const void* const> inputs, std::span<void* const> outputs,
                             Range range, std::byte* scratch, std::byte* partials) const {
  auto** const addresses = reinterpret_cast<std::byte**>(scratch);
  for (int64_t row = range.begin; row < range.end; row += tile_rows) {
    const bool is_first = row == range.begin;
    std::byte** address = addresses;
    for (const FusionValue& value : values) {
      if (value.home == Home::input || value.home == Home::output) {
        const void* memory = value.home == Home::input ? inputs[value.index] : outputs[value.index];
        *address = static_cast<std::byte*>(const_cast<void*>(memory)) + value.offset +
                   row * value.row_bytes;
      } else if (is_first) {
        *address = (value.home == Home::partial ? partials : scratch) + value.offset;
      }
      ++address;
    }
    const TileRunner runner{
        *this, scratch, addresses, {row, std::min(range.end, row + tile_rows)}, is_first};
    for (const fusion::Instruction& instruction : instructions) std::visit(runner, instruction);
  }
}

void FusionProgram::join_partials(const std::byte* partials, int64_t count,
                                  std::span<void* const> outputs) const {
  if (partial_bytes == 0) return;
  for (const fusion::Instruction& instruction : instructions) {
    const auto* op = std::get_if<fusion::Reduce>(&instruction);
    if (op == nullptr || values[op->result].home != Home::partial) continue;
    const FusionValue& partial = values[op->result];
    op->functions.down_columns(partials + partial.offset, count, op->sizes.inner,
                               partial_bytes / op->element_size,
                               static_cast<std::byte*>(outputs[partial.index]), false);
  }
}

int64_t FusionKernel::scratch_bytes(int threads) const {
  return program_.tasks * program_.partial_bytes +
         (program_.tasks > 1 ? threads : 1) * program_.thread_bytes;
}

void FusionKernel::run(const compiler::KernelArguments& arguments) const {
  const FusionProgram& p = program_;
  std::byte* const partials = arguments.scratch;
  std::byte* const threads = partials + p.tasks * p.partial_bytes;
  arguments.pool.run(p.tasks, [&](int64_t task, int thread) {
    const Range rows{task * p.task_rows, std::min(p.rows, (task + 1) * p.task_rows)};
    p.run_rows(arguments.inputs, arguments.outputs, rows, threads + thread * p.thread_bytes,
               partials + task * p.partial_bytes);
  });
  p.join_partials(partials, p.tasks, arguments.outputs);
}

}  // namespace rillet::cpu
