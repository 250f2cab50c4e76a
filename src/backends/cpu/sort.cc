// Sorting, by the digits of keys whose order as unsigned integers is that of the elements.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/routine.h"

namespace rillet::cpu {
namespace {

constexpr int64_t kSortedPerTask = 2048;
// Below this, the tables of digits cost more than comparisons do.
constexpr int64_t kShortestRadixSort = 64;

template <class T>
class SortKernel final : public compiler::Kernel {
 public:
  SortKernel(const Shape& shape, bool descending)
      : length_(shape.dim(-1)),
        rows_(shape.num_elements() / length_),
        grain_(divide_up(kSortedPerTask, length_)),
        flip_(descending ? ~Key{0} : 0) {}

  int64_t scratch_bytes(int threads) const {
    return (rows_ > grain_ ? threads : 1) * 2 * length_ * int64_t{sizeof(Item)};
  }

  void run(const KernelArguments& arguments) const override {
    arguments.pool.run_ranges(rows_, grain_, [&](int64_t begin, int64_t end, int thread) {
      Item* const items = reinterpret_cast<Item*>(arguments.scratch) + 2 * length_ * thread;
      for (int64_t row = begin; row < end; ++row) {
        const T* x = static_cast<const T*>(arguments.inputs[0]) + row * length_;
        for (int32_t i = 0; i < length_; ++i) items[i] = {key_of(x[i]) ^ flip_, i};
        const Item* sorted = sort(items, items + length_);
        std::transform(sorted, sorted + length_,
                       static_cast<int32_t*>(arguments.outputs[0]) + row * length_,
                       [](const Item& item) { return item.index; });
      }
    });
  }

 private:
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  struct Item {
    Key key;
    int32_t index;
  };

  static Key key_of(T x) {
    constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
    const auto bits = std::bit_cast<Key>(x);
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(x)) return ~Key{0};
      if (x == 0) return kSign;
      return bits ^ (-(bits / kSign) | kSign);
    }
    return bits ^ kSign;
  }

  // Gives the one of the two arrays that has the result.
  const Item* sort(Item* items, Item* spare) const {
    if (length_ < kShortestRadixSort) {
      std::sort(items, items + length_, [](const Item& a, const Item& b) {
        return std::tie(a.key, a.index) < std::tie(b.key, b.index);
      });
      return items;
    }
    for (size_t shift = 0; shift < 8 * sizeof(Key); shift += 8) {
      const auto digit = [=](const Item& item) { return static_cast<uint8_t>(item.key >> shift); };
      std::array<int32_t, 256> places{};
      for (const Item& item : std::span(items, length_)) ++places[digit(item)];
      if (places[digit(*items)] == length_) continue;
      std::exclusive_scan(places.begin(), places.end(), places.begin(), 0);
      for (const Item& item : std::span(items, length_)) spare[places[digit(item)]++] = item;
      std::swap(items, spare);
    }
    return items;
  }

  int64_t length_;
  int64_t rows_;
  int64_t grain_;
  Key flip_;
};

template <class T>
compiler::Step sorting_step(const ir::Module& module, ir::ValueId id, int threads) {
  const ir::Instruction& sort = module[id];
  const auto kernel =
      std::make_shared<SortKernel<T>>(sort.type.shape, sort.as<ir::Sort>().descending);
  return {.kernel = kernel,
          .inputs = sort.operands,
          .outputs = {id},
          .scratch_bytes = static_cast<size_t>(kernel->scratch_bytes(threads)),
          .name = "argsort"};
}

}  // namespace

std::optional<compiler::Step> argsort_step(const ir::Module& module, ir::ValueId id, int threads) {
  switch (module[module[id].operands[0]].type.dtype) {
      // clang-format off
    case DType::float32: return sorting_step<float>(module, id, threads);
    case DType::float64: return sorting_step<double>(module, id, threads);
    case DType::int32: return sorting_step<int32_t>(module, id, threads);
    case DType::int64: return sorting_step<int64_t>(module, id, threads);
    default: return std::nullopt;
      // clang-format on
  }
}

}  // namespace rillet::cpu
