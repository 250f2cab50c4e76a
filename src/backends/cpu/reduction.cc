// Reductions of a stored value, whatever their sizes.
#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/routine.h"
#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/reduce.h"
#include "compiler/fusion.h"

namespace rillet::cpu {
namespace {

constexpr int64_t kReducedPerTask = 32768;
// Columns whose totals stay in the first cache, and the elements that are read across them at once.
constexpr int64_t kTaskColumns = 512;
constexpr int64_t kStripElements = 4096;

// A long axis is reduced in parts, which a second pass joins. They depend on sizes alone.
class ReduceKernel final : public compiler::Kernel {
 public:
  ReduceKernel(ReduceFunctions functions, compiler::ReductionSizes sizes, DType dtype)
      : functions_(functions),
        sizes_(sizes),
        size_(element_bytes(dtype)),
        columns_(Pieces::at_most(kTaskColumns, sizes.inner, 16)),
        parts_(Pieces::at_most(divide_up(kReducedPerTask, width()), sizes.reduced)) {}

  int64_t scratch_bytes() const {
    return parts_.count == 1 ? 0 : sizes_.outer * parts_.count * sizes_.inner * size_;
  }

  void run(const KernelArguments& arguments) const override {
    std::byte* const totals = parts_.count == 1 ? output(arguments) : arguments.scratch;
    pass(input(arguments, 0), parts_, totals, arguments.pool);
    if (parts_.count > 1) pass(totals, {parts_.count, 1, 1}, output(arguments), arguments.pool);
  }

 private:
  int64_t width() const { return std::min(sizes_.inner, columns_.longest()); }

  // Takes [outer, parts.size, inner] to [outer, parts.count, inner].
  void pass(const std::byte* x, const Pieces& parts, std::byte* totals, ThreadPool& pool) const {
    const int64_t tasks = sizes_.outer * parts.count * columns_.count;
    const int64_t grain = divide_up(kReducedPerTask / 2, parts.longest() * width());
    pool.run_ranges(tasks, grain, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t task = begin; task < end; ++task) {
        const Range columns = columns_[task % columns_.count];
        const int64_t total = task / columns_.count;
        const Range rows = parts[total % parts.count];
        const int64_t first_row = total / parts.count * parts.size + rows.begin;
        reduce(x + (first_row * sizes_.inner + columns.begin) * size_, rows.size(), columns.size(),
               totals + (total * sizes_.inner + columns.begin) * size_);
      }
    });
  }

  void reduce(const std::byte* x, int64_t rows, int64_t columns, std::byte* totals) const {
    if (sizes_.inner == 1) return functions_.along_rows(x, 1, rows, totals);
    const int64_t strip = divide_up(kStripElements, columns);
    for (int64_t row = 0; row < rows; row += strip) {
      functions_.down_columns(x + row * sizes_.inner * size_, std::min(strip, rows - row), columns,
                              sizes_.inner, totals, row > 0);
    }
  }

  ReduceFunctions functions_;
  compiler::ReductionSizes sizes_;
  int64_t size_;
  Pieces columns_;
  Pieces parts_;
};

}  // namespace

std::optional<compiler::Step> reduce_step(const ir::Module& module, ir::ValueId id) {
  const ir::Instruction& instruction = module[id];
  const DType dtype = instruction.type.dtype;
  const auto functions = find_reduce_functions(instruction.as<ir::Reduction>().combiner, dtype);
  const auto sizes = compiler::reduction_sizes(module, id);
  if (!functions || !sizes) return std::nullopt;
  const auto kernel = std::make_shared<ReduceKernel>(functions, *sizes, dtype);
  return compiler::Step{.kernel = kernel,
                        .inputs = instruction.operands,
                        .outputs = {id},
                        .scratch_bytes = static_cast<size_t>(kernel->scratch_bytes()),
                        .name = "reduce"};
}

}  // namespace rillet::cpu
