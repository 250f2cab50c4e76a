// Kernels that walk along a sequence: searches for extremes, scans, counting and random streams.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "backends/cpu/kernels.h"
#include "backends/cpu/routine.h"
#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/philox.h"
#include "backends/cpu/vector/reduce.h"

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

// The first place of a number in a dense line that has it.
template <class T>
int64_t place_of(T number, const T* x, int64_t length) {
  constexpr int64_t kBlock = 16;  // Which are compared at once.
  int64_t first = 0;
  for (; first + kBlock < length; first += kBlock) {
    int found = 0;
    for (int64_t i = 0; i < kBlock; ++i) found += x[first + i] == number ? 1 : 0;
    if (found > 0) break;
  }
  // Without a branch, which could not be predicted.
  int place = 0;
  for (auto i = static_cast<int>(std::min(kBlock, length - first)) - 1; i >= 0; --i) {
    place += (i - place) * (x[first + i] == number ? 1 : 0);
  }
  return first + place;
}

template <class T, class Better>
void find_extremes(const Lines& lines, const ReduceFunctions& extremes,
                   const KernelArguments& arguments) {
  lines.for_each_strip(arguments.pool, [&](int64_t outer, int64_t first, auto width) {
    const T* x =
        static_cast<const T*>(arguments.inputs[0]) + outer * lines.length * lines.inner + first;
    int64_t* winners = static_cast<int64_t*>(arguments.outputs[0]) + outer * lines.inner + first;
    std::array<T, kStrip> best;
    if (lines.inner == 1) {
      extremes.along_rows(reinterpret_cast<const std::byte*>(x), 1, lines.length,
                          reinterpret_cast<std::byte*>(best.data()));
      if (!std::isnan(best[0])) {
        *winners = place_of(best[0], x, lines.length);
        return;
      }
    }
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

template <class T, class Join>
void scan_lines(const Lines& lines, const ir::Scan& scan, const KernelArguments& arguments) {
  // As in the reference: floats are kept wider, and integers wrap around.
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  lines.for_each_strip(arguments.pool, [&](int64_t outer, int64_t first, auto width) {
    const auto* x = static_cast<const T*>(arguments.inputs[0]);
    auto* result = static_cast<T*>(arguments.outputs[0]);
    std::array<Total, kStrip> totals;
    std::fill_n(totals.begin(), int64_t{width}, scan.combiner == ir::ScalarOp::add ? 0 : 1);
    for (int64_t count = 0; count < lines.length; ++count) {
      const int64_t position = scan.reverse ? lines.length - 1 - count : count;
      const int64_t start = (outer * lines.length + position) * lines.inner + first;
      for (int64_t i = 0; i < width; ++i) {
        const Total before = totals[i];
        totals[i] = Join()(before, static_cast<Total>(x[start + i]));
        result[start + i] = static_cast<T>(scan.exclusive ? before : totals[i]);
      }
    }
  });
}

template <class T>
void count_up(const Lines& lines, const KernelArguments& arguments) {
  arguments.pool.run_ranges(lines.length, kTaskElements, [&](int64_t begin, int64_t end, int) {
    auto* result = static_cast<T*>(arguments.outputs[0]);
    for (int64_t i = begin; i < end; ++i) result[i] = static_cast<T>(i);
  });
}

// Gives what `make<T>()` does for the dtypes that have kernels here, and otherwise null.
template <class Make>
auto find_for(DType dtype, const Make& make) {
  if (dtype == DType::float32) return make.template operator()<float>();
  if (dtype == DType::float64) return make.template operator()<double>();
  if (dtype == DType::int32) return make.template operator()<int32_t>();
  return dtype == DType::int64 ? make.template operator()<int64_t>() : nullptr;
}

}  // namespace

std::optional<compiler::Step> arg_reduce_step(const ir::Module& module, ir::ValueId id) {
  const Type& type = module[module[id].operands[0]].type;
  const auto& reduction = module[id].as<ir::Reduction>();
  const auto search = find_for(type.dtype, [&]<class T>() {
    return reduction.combiner == ir::ScalarOp::maximum ? &find_extremes<T, std::greater<>>
                                                       : &find_extremes<T, std::less<>>;
  });
  if (search == nullptr) return std::nullopt;
  return step_of(module, id,
                 std::bind_front(search, Lines(type.shape, reduction.axes[0]),
                                 find_reduce_functions(reduction.combiner, type.dtype)));
}

std::optional<compiler::Step> scan_step(const ir::Module& module, ir::ValueId id) {
  const Type& type = module[id].type;
  const auto& scan = module[id].as<ir::Scan>();
  const bool adds = scan.combiner == ir::ScalarOp::add;
  const auto walk = find_for(type.dtype, [&]<class T>() {
    return adds ? &scan_lines<T, std::plus<>> : &scan_lines<T, std::multiplies<>>;
  });
  if (walk == nullptr || (!adds && scan.combiner != ir::ScalarOp::multiply)) return std::nullopt;
  return step_of(module, id, std::bind_front(walk, Lines(type.shape, scan.axis), scan));
}

std::optional<compiler::Step> iota_step(const ir::Module& module, ir::ValueId id) {
  const Type& type = module[id].type;
  const Lines lines(type.shape, module[id].as<ir::Axes>().axes[0]);
  const auto count = find_for(type.dtype, []<class T>() { return &count_up<T>; });
  // `simplify` leaves only those that are one line.
  if (count == nullptr || lines.outer * lines.inner > 1) return std::nullopt;
  return step_of(module, id, std::bind_front(count, lines));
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
