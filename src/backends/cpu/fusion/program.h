// Fusions. They are interpreted a tile of rows at a time: each instruction runs over the tile,
// and the values between instructions stay in the cache.
#pragma once

#include <array>
#include <variant>
#include <vector>

#include "backends/cpu/picking.h"
#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/chain.h"
#include "backends/cpu/vector/copy.h"
#include "backends/cpu/vector/elementwise_plain.h"
#include "backends/cpu/vector/reduce.h"
#include "compiler/fusion.h"

namespace rillet::cpu {

/// A few rows of this many floats still fit the first cache.
inline constexpr int64_t kLongestFusionRow = 4096;

/// Where the current tile of a value is.
struct FusionValue {
  enum class Home : uint8_t {
    input,
    output,
    slot,     ///< A tile in the thread's scratch memory.
    spill,    ///< A block there, which a chain needs again.
    partial,  ///< The task's part of a reduction across rows.
  };

  Home home;
  /// Which input or output. A partial result names the output that it is part of.
  int index = -1;
  /// The bytes of one row, or all those of a spill or a partial result. An input that does not
  /// move on with the rows has 0.
  int64_t row_bytes = 0;
  int64_t offset = 0;
};

/// The instructions. They name values by their place in the program.
namespace fusion {

/// Finds a tile of a view, and copies it to the result's slot only if it must.
struct ReadView {
  int base;
  int result;
  /// In bytes. It takes all rows of an input, but only the tile's rows of any other base.
  compiler::IndexMap map;
  int64_t offset;
  int64_t width;
  int64_t element_size;
  CopyFunctions copy;
  /// Tiles within one stretch of this many elements are alike, so only the first is copied. Or 0.
  int64_t stretch = 0;
};

/// The same for a tile of a gather's result.
struct Gather {
  Picker picker;
  int table;
  int indices;
  int result;
};

struct Chain {
  /// What a stage does with its value. A `costly` one has none, and computes for a long time.
  enum class Use : uint8_t { none, read, read_numbers, write, costly };
  struct Operand {
    int value;
    Use use;
  };

  const ChainFunctions* functions;
  int64_t width;
  int64_t element_size;
  /// With one more at the end, which has no code.
  std::vector<Stage> stages = {};
  /// One for each stage with code.
  std::vector<Operand> operands = {};
};

struct Compute {
  TileFunction function;
  /// The first fills the places that the function does not need.
  std::array<int, 3> operands;
  int result;
  int64_t width;
};

/// Within each row, or across the rows if the result is partial.
struct Reduce {
  ReduceFunctions functions;
  int operand;
  /// What each element is first multiplied by, or -1.
  int factor;
  int result;
  /// Of what one row holds.
  compiler::ReductionSizes sizes;
  int64_t element_size;
};

using Instruction = std::variant<ReadView, Gather, Chain, Compute, Reduce>;

}  // namespace fusion

struct FusionProgram {
  std::vector<FusionValue> values;
  std::vector<fusion::Instruction> instructions;
  /// The elements in a row of each input that is read whole and in order, and 0 for the others.
  std::vector<int64_t> input_widths;
  int64_t rows = 0;
  int64_t tile_rows = 0;
  /// These depend on sizes alone, as they decide the order in which rows are reduced.
  int64_t task_rows = 0;
  int64_t tasks = 0;
  /// A thread's scratch memory starts with the addresses of the values and of a chain's operands.
  int64_t thread_bytes = 0;
  int64_t partial_bytes = 0;

  /// Runs a range of rows on this thread. `partials` is for reductions across rows.
  void run_rows(std::span<const void* const> inputs, std::span<void* const> outputs, Range range,
                std::byte* scratch, std::byte* partials) const;
  /// Completes the reductions across rows, from `count` partial results in a row.
  void join_partials(const std::byte* partials, int64_t count,
                     std::span<void* const> outputs) const;
};

class FusionKernel final : public compiler::Kernel {
 public:
  explicit FusionKernel(FusionProgram program) : program_(std::move(program)) {}

  void run(const compiler::KernelArguments& arguments) const override;
  const FusionProgram& program() const { return program_; }
  int64_t scratch_bytes(int threads) const;

 private:
  FusionProgram program_;
};

bool can_fuse(const ir::Module& module, ir::ValueId id);
/// A step whose kernel is a `FusionKernel`.
compiler::Step compile_fusion(const ir::Module& module, const compiler::Fusion& fusion,
                              int threads);

}  // namespace rillet::cpu
