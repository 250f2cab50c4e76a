// Fused loops. They are interpreted a tile of rows at a time: each instruction runs one vector
// function over the tile, and the values between instructions stay in the first cache.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "compiler/fusion.h"
#include "cpu/sizes.h"
#include "cpu/vector/copy.h"
#include "cpu/vector/elementwise.h"
#include "cpu/vector/reduce.h"

namespace rillet::cpu {

/// A few rows of this many floats still fit the first cache.
inline constexpr int64_t kLongestLoopRow = 4096;

/// Instruction i gives register i, which says where the tile of its value is.
struct LoopInstruction {
  enum class Kind : uint8_t {
    load,           ///< A view of the input `input`.
    rearrange,      ///< A view of the register `operands[0]`.
    compute,        ///< `function` of the operands.
    reduce,         ///< Within each row.
    reduce_across,  ///< Over all rows, into the task's partial result.
  };

  Kind kind;
  int operand_count = 0;
  std::array<int, kMaxTileOperands> operands = {};
  /// The elements in one row, and the bytes of each.
  int64_t width = 0;
  int64_t element_size = 0;
  /// Room for the tile in the thread's scratch memory, or for the partial result in the task's.
  int64_t slot = 0;
  /// The output that the value is stored to, or -1.
  int output = -1;

  TileFunction function = nullptr;
  bool is_costly = false;
  /// The loads or stored instructions whose next tiles it fetches: two, which may be the same.
  std::optional<std::array<int, 2>> fetches;

  int input = -1;
  /// Of the view, in bytes.
  int64_t offset = 0;
  compiler::IndexMap map;
  CopyFunctions copy;
  /// Whether every tile is the same, so that a task loads it only once.
  bool is_invariant = false;
  /// Whether a reader cannot take one block for a repeated number.
  bool must_be_dense = false;

  ReduceFunctions reduce;
  compiler::ReductionSizes sizes = {};
};

struct LoopProgram {
  std::vector<LoopInstruction> instructions;
  int64_t rows = 0;
  int64_t tile_rows = 0;
  /// These depend on sizes alone, as they decide the order in which rows are reduced.
  int64_t task_rows = 0;
  int64_t tasks = 0;
  /// A thread's scratch memory starts with the registers.
  int64_t thread_bytes = 0;
  int64_t partial_bytes = 0;

  /// Runs a range of rows on this thread. `partials` is for reductions across rows.
  void run_rows(std::span<const void* const> inputs, std::span<void* const> outputs, Range range,
                std::byte* scratch, std::byte* partials) const;
  /// Completes the reductions across rows, from `count` partial results in a row.
  void join_partials(const std::byte* partials, int64_t count,
                     std::span<void* const> outputs) const;
};

class LoopKernel final : public compiler::Kernel {
 public:
  explicit LoopKernel(LoopProgram program) : program_(std::move(program)) {}

  void run(const compiler::KernelArguments& arguments) const override;
  const LoopProgram& program() const { return program_; }
  int64_t scratch_bytes(int threads) const;

 private:
  LoopProgram program_;
};

bool loops_can_compute(const ir::Module& module, ir::ValueId id);
/// A step whose kernel is a `LoopKernel`.
compiler::Step compile_loop(const ir::Module& module, const compiler::Loop& loop, int threads);

}  // namespace rillet::cpu
