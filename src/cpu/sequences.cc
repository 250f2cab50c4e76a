// Kernels that walk along a sequence: searches for extremes, running sums, and random streams.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "cpu/kernels.h"
#include "cpu/operation.h"
#include "cpu/sizes.h"
#include "cpu/vector/philox.h"

namespace rillet::cpu {
namespace {

constexpr int64_t kTaskElements = 16384;
// Neighbouring lines that are walked together, so that each cache line is read once.
constexpr int64_t kStrip = 64;

template <class Function>
class FunctionKernel final : public compiler::Kernel {
 public:
  explicit FunctionKernel(Function function) : function_(std::move(function)) {}
  void run(const KernelArguments& arguments) const override { function_(arguments); }

 private:
  Function function_;
};

template <class Function>
compiler::Step step_of(const ir::Module& module, ir::ValueId id, Function function) {
  return {.kernel = std::make_shared<FunctionKernel<Function>>(std::move(function)),
          .inputs = module[id].operands,
          .outputs = {id},
          .name = std::string(to_string(module[id].opcode))};
}

// The lines along the middle axis of [outer, length, inner].
struct Lines {
  Lines(const Shape& shape, int64_t axis)
      : outer(shape.slice(0, axis).num_elements()),
        length(shape[axis]),
        inner(shape.slice(axis + 1, shape.rank()).num_elements()) {}

  // Calls `body(outer index, first inner index, width)` for strips of lines.
  template <class Body>
  void for_each_strip(ThreadPool& pool, const Body& body) const {
    const int64_t strips = divide_up(inner, kStrip);
    const int64_t grain = divide_up(kTaskElements, length * std::min(inner, kStrip));
    pool.run_ranges(outer * strips, grain, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task % strips * kStrip;
        if (inner == 1) {  // A constant width keeps the state in registers.
          body(task, 0, std::integral_constant<int64_t, 1>());
        } else {
          body(task / strips, first, std::min(kStrip, inner - first));
        }
      }
    });
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

template <class T, class Better>
void find_extremes(const Lines& lines, const KernelArguments& arguments) {
  lines.for_each_strip(arguments.pool, [&](int64_t outer, int64_t first, auto width) {
    const T* x =
        static_cast<const T*>(arguments.inputs[0]) + outer * lines.length * lines.inner + first;
    int64_t* winners = static_cast<int64_t*>(arguments.outputs[0]) + outer * lines.inner + first;
    std::array<T, kStrip> best;
    std::copy_n(x, int64_t{width}, best.begin());
    std::fill_n(winners, int64_t{width}, 0);
    for (int64_t position = 1; position < lines.length; ++position) {
      x += lines.inner;
      for (int64_t i = 0; i < width; ++i) {
        // Any number beats a NaN, and a NaN beats nothing.
        if (Better()(x[i], best[i]) || (std::isnan(best[i]) && !std::isnan(x[i]))) {
          best[i] = x[i];
          winners[i] = position;
        }
      }
    }
  });
}

// The sums are kept as `Sum`, which for floats is wider, as in the reference.
template <class T, class Sum>
void running_sums(const Lines& lines, const ir::Scan& scan, const KernelArguments& arguments) {
  lines.for_each_strip(arguments.pool, [&](int64_t outer, int64_t first, auto width) {
    const auto* x = static_cast<const T*>(arguments.inputs[0]);
    auto* result = static_cast<T*>(arguments.outputs[0]);
    std::array<Sum, kStrip> sums;
    std::fill_n(sums.begin(), int64_t{width}, 0);
    for (int64_t count = 0; count < lines.length; ++count) {
      const int64_t position = scan.reverse ? lines.length - 1 - count : count;
      const int64_t start = (outer * lines.length + position) * lines.inner + first;
      for (int64_t i = 0; i < width; ++i) {
        const Sum before = sums[i];
        sums[i] += x[start + i];
        result[start + i] = static_cast<T>(scan.exclusive ? before : sums[i]);
      }
    }
  });
}

}  // namespace

std::optional<compiler::Step> arg_reduce_step(const ir::Module& module, ir::ValueId id) {
  const Type& type = module[module[id].operands[0]].type;
  const auto& reduction = module[id].as<ir::Reduction>();
  const bool is_maximum = reduction.combiner == ir::ScalarOp::maximum;
  void (*search)(const Lines&, const KernelArguments&) = nullptr;
  if (type.dtype == DType::float32) {
    search = is_maximum ? find_extremes<float, std::greater<>> : find_extremes<float, std::less<>>;
  } else if (type.dtype == DType::float64) {
    search =
        is_maximum ? find_extremes<double, std::greater<>> : find_extremes<double, std::less<>>;
  } else {
    return std::nullopt;
  }
  return step_of(module, id, std::bind_front(search, Lines(type.shape, reduction.axes[0])));
}

std::optional<compiler::Step> scan_step(const ir::Module& module, ir::ValueId id) {
  const Type& type = module[id].type;
  const auto& scan = module[id].as<ir::Scan>();
  void (*sum)(const Lines&, const ir::Scan&, const KernelArguments&) = nullptr;
  if (type.dtype == DType::float32) sum = running_sums<float, double>;
  if (type.dtype == DType::float64) sum = running_sums<double, double>;
  // Unsigned, to wrap around.
  if (type.dtype == DType::int32) sum = running_sums<uint32_t, uint32_t>;
  if (type.dtype == DType::int64) sum = running_sums<uint64_t, uint64_t>;
  if (sum == nullptr || scan.combiner != ir::ScalarOp::add) return std::nullopt;
  return step_of(module, id, std::bind_front(sum, Lines(type.shape, scan.axis), scan));
}

compiler::Step random_bits_step(const ir::Module& module, ir::ValueId id) {
  const int64_t blocks = module[id].type.shape[0];
  return step_of(module, id, [blocks, philox = find_philox_function()](const KernelArguments& a) {
    a.pool.run_ranges(blocks, kTaskElements / 4, [&](int64_t begin, int64_t end, int /*thread*/) {
      philox(static_cast<const uint32_t*>(a.inputs[0]), static_cast<const uint32_t*>(a.inputs[1]),
             begin, end - begin, static_cast<uint32_t*>(a.outputs[0]) + 4 * begin);
    });
  });
}

}  // namespace rillet::cpu
