// The generated kernels, by the primitive that they compute. Each function fills a writer that was
// made for such an instruction, whose result is not empty.
#pragma once

#include "backends/cuda/source.h"
#include "compiler/fusion.h"

namespace rillet::cuda {

/// A row of floats is then a sixth of the shared memory that a block may have.
inline constexpr int64_t kLongestFusionRow = 2048;
/// The most operands of a concatenation, whose kernel asks for each in turn.
inline constexpr size_t kMostParts = 16;

// fusions.cc
compiler::Step fusion_step(const ir::Module& module, const compiler::Fusion& fusion,
                           std::shared_ptr<Source> source);

// moves.cc
void write_view(StepWriter& writer, const compiler::View& view);
void write_pad(StepWriter& writer);
void write_concat(StepWriter& writer);
void write_gather(StepWriter& writer);
/// Starts the result from the first operand, in whose memory it may be, and gives its pointer.
Text write_start_of_update(StepWriter& writer);
void write_dynamic_update(StepWriter& writer);
void write_iota(StepWriter& writer);
void write_random_bits(StepWriter& writer);

// reductions.cc
void write_reduce(StepWriter& writer, ir::ValueId id);
void write_arg_reduce(StepWriter& writer);
void write_scan(StepWriter& writer);
/// Combines the rows of `partials`[rows, columns] into `totals`.
void write_column_totals(StepWriter& writer, ir::ScalarOp combiner, DType dtype,
                         const Text& partials, int64_t rows, int64_t columns, const Text& totals);

// sorts.cc
void write_argsort(StepWriter& writer);
void write_scatter(StepWriter& writer);

// windows.cc. The products are plain loops, for what NVIDIA's libraries do not take.
void write_reduce_window(StepWriter& writer);
void write_select_and_scatter(StepWriter& writer);
void write_convolution(StepWriter& writer);
void write_dot(StepWriter& writer);

}  // namespace rillet::cuda
