// Gathers, scatters and updates, which move rows of bytes.
#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/kernels.h"
#include "backends/cpu/picking.h"
#include "backends/cpu/routine.h"
#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/reduce.h"

namespace rillet::cpu {
namespace {

constexpr int64_t kMovedBytesPerTask = int64_t{64} << 10U;

class GatherKernel final : public compiler::Kernel {
 public:
  GatherKernel(const Type& x, const Type& indices)
      : picker_(x, indices), rows_(x.shape[0] * x.shape[1] * indices.shape[1]) {}

  void run(const KernelArguments& arguments) const override {
    const int64_t bytes = picker_.row_bytes();
    const int64_t grain = divide_up(kMovedBytesPerTask, bytes + kBufferAlignment / 4);
    arguments.pool.run_ranges(rows_, grain, [&](int64_t begin, int64_t end, int /*thread*/) {
      picker_.copy(input(arguments, 0), input(arguments, 1), {begin * bytes, end * bytes},
                   output(arguments) + begin * bytes);
    });
  }

 private:
  Picker picker_;
  int64_t rows_;
};

// An update starts from its first input, unless it has been given that memory.
void start_from_input(const KernelArguments& arguments, int64_t bytes) {
  if (output(arguments) == input(arguments, 0)) return;
  arguments.pool.run_ranges(bytes, kMovedBytesPerTask, [&](int64_t begin, int64_t end, int) {
    std::memcpy(output(arguments) + begin, input(arguments, 0) + begin, end - begin);
  });
}

class DynamicUpdateKernel final : public compiler::Kernel {
 public:
  DynamicUpdateKernel(const Type& x, const Type& update)
      : outer_(x.shape[0]),
        length_(x.shape[1]),
        count_(update.shape[1]),
        row_bytes_(x.shape[2] * element_bytes(x.dtype)) {}

  void run(const KernelArguments& arguments) const override {
    start_from_input(arguments, outer_ * length_ * row_bytes_);
    const int64_t start =
        std::clamp<int64_t>(*static_cast<const int64_t*>(arguments.inputs[2]), 0, length_ - count_);
    const int64_t bytes = count_ * row_bytes_;
    const int64_t grain = divide_up(kMovedBytesPerTask, bytes + kBufferAlignment);
    arguments.pool.run_ranges(outer_, grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        copy_row(output(arguments) + (i * length_ + start) * row_bytes_,
                 input(arguments, 1) + i * bytes, bytes);
      }
    });
  }

 private:
  int64_t outer_;
  int64_t length_;
  int64_t count_;
  int64_t row_bytes_;
};

// Each task owns a range of the result's rows, and applies the updates to those in order.
class ScatterKernel final : public compiler::Kernel {
 public:
  // With no `combine` it overwrites.
  ScatterKernel(const Type& x, const Type& indices, ReduceFunctions combine)
      : indices_(indices.dtype),
        combine_(combine),
        rows_(x.shape[0]),
        width_(x.shape[1]),
        updates_(indices.shape[0]),
        row_bytes_(width_ * element_bytes(x.dtype)) {}

  void run(const KernelArguments& arguments) const override {
    start_from_input(arguments, rows_ * row_bytes_);
    // Every task reads all the indices, which only long rows pay for.
    const bool is_large = row_bytes_ >= 128 && updates_ * row_bytes_ >= 2 * kMovedBytesPerTask;
    const Pieces owners{rows_, 1, is_large ? arguments.pool.threads() : 1};
    arguments.pool.run(owners.count, [&](int64_t owner, int /*thread*/) {
      for (int64_t first = 0; first < updates_; first += kBatch)
        apply(arguments, {first, std::min(first + kBatch, updates_)}, owners[owner]);
    });
  }

 private:
  static constexpr int64_t kBatch = 256;

  void apply(const KernelArguments& arguments, Range updates, Range owned) const {
    std::array<int64_t, kBatch> room;
    const std::span rows = std::span(room).first(updates.size());
    for (int64_t i = 0; i < updates.size(); ++i) {
      const int64_t row = indices_.at(arguments.inputs[1], updates.begin + i);
      rows[i] = row >= owned.begin && row < owned.end ? row : -1;
    }
    const std::byte* update = input(arguments, 2) + updates.begin * row_bytes_;
    if (combine_) return combine_.into_rows(update, rows, width_, output(arguments));
    for (const int64_t row : rows) {
      if (row >= 0) copy_row(output(arguments) + row * row_bytes_, update, row_bytes_);
      update += row_bytes_;
    }
  }

  Indices indices_;
  ReduceFunctions combine_;
  int64_t rows_;
  int64_t width_;
  int64_t updates_;
  int64_t row_bytes_;
};

}  // namespace

compiler::Step gather_step(const ir::Module& module, ir::ValueId id) {
  const std::vector<ir::ValueId>& operands = module[id].operands;
  return {
      .kernel = std::make_shared<GatherKernel>(module[operands[0]].type, module[operands[1]].type),
      .inputs = operands,
      .outputs = {id},
      .name = "gather"};
}

std::optional<compiler::Step> scatter_step(const ir::Module& module, ir::ValueId id) {
  const ir::Instruction& scatter = module[id];
  const auto combiner = scatter.as<ir::ScalarOp>();
  const ReduceFunctions combine = find_reduce_functions(combiner, scatter.type.dtype);
  if (!combine && combiner != ir::ScalarOp::select) return std::nullopt;
  return compiler::Step{.kernel = std::make_shared<ScatterKernel>(
                            scatter.type, module[scatter.operands[1]].type, combine),
                        .inputs = scatter.operands,
                        .outputs = {id},
                        .reuses = {{0, 0}},
                        .name = "scatter",
                        .updates = true};
}

compiler::Step dynamic_update_step(const ir::Module& module, ir::ValueId id) {
  const std::vector<ir::ValueId>& operands = module[id].operands;
  return {
      .kernel = std::make_shared<DynamicUpdateKernel>(module[id].type, module[operands[1]].type),
      .inputs = operands,
      .outputs = {id},
      .reuses = {{0, 0}},
      .name = "dynamic_update",
      .updates = true};
}

}  // namespace rillet::cpu
