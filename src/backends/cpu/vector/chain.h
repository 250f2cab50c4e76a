// Chains: runs of elementwise work on floats or doubles that keep a block of elements in vector
// registers. Each stage changes the block and jumps to the next, with the block as its arguments.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/module.h"

namespace rillet::cpu {

/// How a stage's operand lies in memory.
enum class Access : uint8_t {
  elements,
  /// One number for each run of elements. A run is whole blocks, or else everything.
  numbers,
  /// The same for runs of whole vectors. Only a load takes these.
  spread_numbers,
  /// Bools. In registers they are masks.
  flags,
};

struct StageCode {
  using Function = void (*)();

  /// For a block, and for one vector or less. Their true types depend on the instruction set.
  Function wide = nullptr;
  Function narrow = nullptr;

  explicit operator bool() const { return wide != nullptr; }
};

struct Stage {
  /// The `stride` of an operand that has a place for each element, and of one that has a single
  /// block or number for all.
  static constexpr int64_t kAdvances = -1;
  static constexpr int64_t kStays = 0;
  /// That of numbers which each stand for `run` elements: a fixed-point reciprocal.
  static constexpr int64_t stride_for_runs(int64_t run) { return (int64_t{1} << 32U) / run + 1; }

  StageCode code;
  int64_t stride = kStays;
};

struct ChainFunctions {
  /// The elements in a vector, and in a block.
  int64_t lanes = 0;
  int64_t block = 0;
  /// Runs stages, each with the address of its operand, on exactly `count` elements. The last is a
  /// store, and one with no code follows it.
  void (*run)(const Stage* stages, std::byte* const* operands, int64_t count) = nullptr;

  StageCode (*load)(Access operand) = nullptr;
  StageCode (*store)(Access operand) = nullptr;
  /// The block is the first operand of `op`, or the second if `is_swapped`. May give no code.
  StageCode (*binary)(ir::ScalarOp op, Access operand, bool is_swapped) = nullptr;

  // These take up two stages, one for each operand.

  /// The same for a sum, difference or product, with elements times a factor as the other operand.
  StageCode (*binary_with_product)(ir::ScalarOp op, Access factor, bool is_swapped) = nullptr;
  /// The block is the condition.
  StageCode (*select)(Access if_true, Access if_false) = nullptr;

  /// Asks for the operand's cache lines, which need not be inside any buffer.
  StageCode fetch;
};

/// For float32 or float64.
const ChainFunctions& find_chain_functions(DType dtype);

/// A stage with no operand, or no code. `multiply` squares, and `convert` takes a mask to 0 or 1.
StageCode find_unary_stage(ir::ScalarOp op, DType dtype);
/// x erfc(-x / sqrt(2)) / 2 or x (1 + erf(x / sqrt(2))) / 2, for float32.
StageCode find_gelu_stage(ir::ScalarOp spelling);
/// From float32 to float16 or bfloat16, and back. May give no code.
StageCode find_rounding_stage(DType half);

}  // namespace rillet::cpu
