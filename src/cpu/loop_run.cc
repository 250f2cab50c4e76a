// The interpreter of fused loops.
#include <algorithm>
#include <cstring>

#include "cpu/loop.h"

namespace rillet::cpu {
namespace {

using compiler::Extent;
using Kind = LoopInstruction::Kind;

// Copies a range of a view's elements, as few matrices as its two innermost extents allow.
void gather(const LoopInstruction& view, const std::byte* base, Range range, std::byte* to) {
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

// Finds a range of a view's elements, and copies them to `slot` only if it must.
TileOperand load(const LoopInstruction& view, const std::byte* base, Range range, std::byte* slot) {
  const int64_t size = view.element_size;
  const Extent inner = view.map.innermost();
  const bool is_linear = view.map.is_linear();
  base += view.offset;
  if (is_linear || range.begin % inner.size + range.size() <= inner.size) {
    const std::byte* first =
        base + (is_linear ? range.begin * inner.stride : view.map.offset_of(range.begin));
    if (inner.stride == size) {
      // A register's slot may be reused, and a partial block may end where the input does.
      if (view.kind == Kind::load && range.size() % kBlock == 0) return {first, kBlock * size};
      std::memcpy(slot, first, range.size() * size);
      return {slot, kBlock * size};
    }
    if (inner.stride == 0 && !view.must_be_dense) {
      view.copy.copy({first, slot, 1, kBlock, 0, 0, 0, size});
      return {slot, 0};
    }
  }
  gather(view, base, range, slot);
  return {slot, kBlock * size};
}

void reduce_within_rows(const LoopInstruction& reduction, const std::byte* x, int64_t count,
                        std::byte* result) {
  const auto [outer, reduced, inner] = reduction.sizes;
  if (inner == 1) return reduction.reduce.along_rows(x, count, reduced, result);
  for (int64_t i = 0; i < count * reduction.element_size; i += inner * reduction.element_size) {
    reduction.reduce.down_columns(x + i * reduced, reduced, inner, inner, result + i, false);
  }
}

void reduce_across_rows(const LoopInstruction& reduction, const std::byte* x, int64_t count,
                        std::byte* partial, bool accumulate) {
  const int64_t inner = reduction.sizes.inner;
  alignas(int64_t) std::array<std::byte, sizeof(int64_t)> total;
  if (inner == 1) {
    reduction.reduce.along_rows(x, 1, count, total.data());
    x = total.data();
    count = 1;
  }
  reduction.reduce.down_columns(x, count / inner, inner, inner, partial, accumulate);
}

// Gives the result of a `compute` or `reduce` instruction, which goes straight to its output if it
// is whole blocks.
TileOperand evaluate(const LoopInstruction& instruction, const TileOperands& operands,
                     int64_t count, std::byte* slot, std::byte* stored) {
  std::byte* result = stored != nullptr && count % kBlock == 0 ? stored : slot;
  if (instruction.kind == Kind::compute) {
    instruction.function(operands, result, count);
  } else {
    reduce_within_rows(instruction, operands[0].data, count, result);
  }
  if (stored != nullptr && result != stored) {
    std::memcpy(stored, result, count * instruction.element_size);
  }
  return {result, kBlock * instruction.element_size};
}

struct TileRunner {
  const LoopProgram& program;
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  std::byte* scratch;
  std::byte* partials;

  void run(Range rows, bool is_first) const {
    auto* const registers = reinterpret_cast<TileOperand*>(scratch);
    TileOperand* result = registers;
    for (const LoopInstruction& op : program.instructions) {
      const int64_t count = rows.size() * op.width;
      TileOperands operands{registers, op.operands.data(), {}};
      if (op.kind == Kind::load) {
        if (is_first || !op.is_invariant) {
          *result =
              load(op, input(op), {rows.begin * op.width, rows.end * op.width}, scratch + op.slot);
        }
      } else if (op.kind == Kind::rearrange) {
        *result = load(op, operands[0].data, {0, count}, scratch + op.slot);
      } else if (op.kind == Kind::reduce_across) {
        reduce_across_rows(op, operands[0].data, count, partials + op.slot, !is_first);
      } else {
        if (op.fetches && rows.end < program.rows) {
          operands.upcoming = {row_of((*op.fetches)[0], rows.end),
                               row_of((*op.fetches)[1], rows.end)};
        }
        *result = evaluate(op, operands, count, scratch + op.slot, stored_row(op, rows.begin));
      }
      ++result;
    }
  }

  const std::byte* input(const LoopInstruction& op) const {
    return static_cast<const std::byte*>(inputs[op.input]);
  }

  // Null if the value is not stored.
  std::byte* stored_row(const LoopInstruction& op, int64_t row) const {
    if (op.output < 0) return nullptr;
    return static_cast<std::byte*>(outputs[op.output]) + row * op.width * op.element_size;
  }

  // Of a dense load or a stored value.
  const std::byte* row_of(int index, int64_t row) const {
    const LoopInstruction& op = program.instructions[index];
    if (op.kind != Kind::load) return stored_row(op, row);
    return input(op) + op.offset + row * op.width * op.element_size;
  }
};

}  // namespace

void LoopProgram::run_rows(std::span<const void* const> inputs, std::span<void* const> outputs,
                           Range range, std::byte* scratch, std::byte* partials) const {
  const TileRunner runner{*this, inputs, outputs, scratch, partials};
  for (int64_t row = range.begin; row < range.end; row += tile_rows) {
    runner.run({row, std::min(range.end, row + tile_rows)}, row == range.begin);
  }
}

void LoopProgram::join_partials(const std::byte* partials, int64_t count,
                                std::span<void* const> outputs) const {
  if (partial_bytes == 0) return;
  for (const LoopInstruction& op : instructions) {
    if (op.kind != Kind::reduce_across) continue;
    op.reduce.down_columns(partials + op.slot, count, op.sizes.inner,
                           partial_bytes / op.element_size,
                           static_cast<std::byte*>(outputs[op.output]), false);
  }
}

int64_t LoopKernel::scratch_bytes(int threads) const {
  return program_.tasks * program_.partial_bytes +
         (program_.tasks > 1 ? threads : 1) * program_.thread_bytes;
}

void LoopKernel::run(const compiler::KernelArguments& arguments) const {
  const LoopProgram& p = program_;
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
