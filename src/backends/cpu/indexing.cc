// Gathers, scatters and updates, which move rows of bytes.
#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels.h"
#include "backends/cpu/routine.h"
#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/reduce.h"

namespace rillet::cpu {
namespace {

constexpr int64_t kMovedBytesPerTask = int64_t{64} << 10U;

// Reads int32 or int64 indices.
class Indices {
 public:
  explicit Indices(DType dtype) : is_wide_(dtype == DType::int64) {}

  int64_t at(const void* data, int64_t i) const {
    return is_wide_ ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }

 private:
  bool is_wide_;
};

// Copies from `Size` to twice as many bytes, as two moves that may overlap.
template <int64_t Size>
void copy_both_ends(std::byte* to, const std::byte* from, int64_t bytes) {
  std::memcpy(to, from, Size);
  std::memcpy(to + bytes - Size, from + bytes - Size, Size);
}

// Single elements and pixels are common, and much faster without a call.
void copy_row(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes >= 4 && bytes <= 8) {
    copy_both_ends<4>(to, from, bytes);
  } else if (bytes > 8 && bytes <= 16) {
    copy_both_ends<8>(to, from, bytes);
  } else {
    std::memcpy(to, from, bytes);
  }
}

class GatherKernel final : public compiler::Kernel {
 public:
  GatherKernel(const Type& x, const Type& indices)
      : indices_(indices.dtype),
        tables_(x.shape[0] * x.shape[1]),
        tables_per_batch_(x.shape[1]),
        table_rows_(x.shape[2]),
        picks_(indices.shape[1]),
        row_bytes_(x.shape[3] * element_bytes(x.dtype)) {}

  void run(const KernelArguments& arguments) const override {
    const int64_t grain = divide_up(kMovedBytesPerTask, row_bytes_ + kBufferAlignment / 4);
    arguments.pool.run_ranges(tables_ * picks_, grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t table = begin / picks_; table * picks_ < end; ++table) {
        const int64_t first = table * picks_;
        pick(arguments, table, {std::max(begin, first) - first, std::min(end - first, picks_)});
      }
    });
  }

 private:
  void pick(const KernelArguments& arguments, int64_t table, Range picks) const {
    const std::byte* rows = input(arguments, 0) + table * table_rows_ * row_bytes_;
    const int64_t first_index = table / tables_per_batch_ * picks_;
    std::byte* to = output(arguments) + (table * picks_ + picks.begin) * row_bytes_;
    // Copies of the members, which a store of bytes could otherwise alias.
    const Indices indices = indices_;
    const void* const index_data = arguments.inputs[1];
    const int64_t bytes = row_bytes_;
    const int64_t limit = table_rows_;
    for (int64_t i = picks.begin; i < picks.end; ++i, to += bytes) {
      const int64_t row = indices.at(index_data, first_index + i);
      if (row >= 0 && row < limit) {
        copy_row(to, rows + row * bytes, bytes);
      } else {
        std::memset(to, 0, bytes);
      }
    }
  }

  Indices indices_;
  int64_t tables_;
  int64_t tables_per_batch_;
  int64_t table_rows_;
  int64_t picks_;
  int64_t row_bytes_;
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
    std::byte* const result = output(arguments);
    start_from_input(arguments, rows_ * row_bytes_);
    // Every task reads all the indices, which only long rows pay for.
    const bool is_large = row_bytes_ >= 128 && updates_ * row_bytes_ >= 2 * kMovedBytesPerTask;
    const Pieces owners{rows_, 1, is_large ? arguments.pool.threads() : 1};
    arguments.pool.run(owners.count, [&](int64_t owner, int /*thread*/) {
      const Range owned = owners[owner];
      for (int64_t i = 0; i < updates_; ++i) {
        const int64_t row = indices_.at(arguments.inputs[1], i);
        if (row < owned.begin || row >= owned.end) continue;
        const std::byte* update = input(arguments, 2) + i * row_bytes_;
        if (combine_) {
          combine_.down_columns(update, 1, width_, width_, result + row * row_bytes_, true);
        } else {
          copy_row(result + row * row_bytes_, update, row_bytes_);
        }
      }
    });
  }

 private:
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
