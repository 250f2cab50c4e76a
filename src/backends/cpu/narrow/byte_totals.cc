#include "backends/cpu/narrow/byte_totals.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/narrow/byte_sums.h"

namespace rillet::cpu {
namespace {

/// Every processor has vectors of this size.
using BytePairLanes = uint16_t __attribute__((vector_size(16)));
constexpr int64_t kTotalledChannels = sizeof(BytePairLanes);
/// So many bytes have a sum that fits 16 bits.
constexpr int64_t kMostTotalledRows = 256;

/// Gives [images, pieces of rows, channels]. An int8 counts as 128 more.
class ByteTotals final : public RoutineOf<ByteTotals> {
 public:
  explicit ByteTotals(const Type& x)
      : images_(x.shape[0]),
        rows_(Pieces::at_most(kMostTotalledRows, x.shape[1])),
        channels_(x.shape[2]),
        flip_(x.dtype == DType::int8 ? 0x8080 : 0) {}

  Type type() const { return {DType::int32, {images_, rows_.count, channels_}}; }

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    const int64_t grain = divide_up(kByteTaskWork / 16, rows_.longest() * channels_);
    arguments.pool.run_ranges(images_ * rows_.count, grain, [&](auto begin, auto end, int) {
      for (int64_t task = begin; task < end; ++task) {
        const Range rows = rows_[task % rows_.count];
        const int64_t first = task / rows_.count * rows_.size + rows.begin;
        for (int64_t channel = 0; channel < channels_; channel += kTotalledChannels) {
          // The last vector may overlap the one before.
          const int64_t at = std::min(channel, channels_ - kTotalledChannels);
          add_up(input(arguments, 0) + first * channels_ + at, rows.size(),
                 static_cast<int32_t*>(arguments.outputs[0]) + task * channels_ + at);
        }
      }
    });
  }

 private:
  std::string name() const override {
    return fmt::format("byte sum {}x{}x{}", images_, rows_.size, channels_);
  }
  std::string details() const override { return fmt::format("{}", flip_); }
  int64_t flops() const override { return images_ * rows_.size * channels_; }

  void add_up(const std::byte* from, int64_t rows, int32_t* to) const {
    BytePairLanes even{};
    BytePairLanes odd{};
    for (int64_t row = 0; row < rows; ++row) {
      BytePairLanes pairs;
      std::memcpy(&pairs, from + row * channels_, sizeof(pairs));
      pairs ^= flip_;
      even += pairs & 255;
      odd += pairs >> 8;
    }
    for (int64_t lane = 0; lane < kTotalledChannels / 2; ++lane) {
      to[2 * lane] = even[lane];
      to[2 * lane + 1] = odd[lane];
    }
  }

  int64_t images_;
  Pieces rows_;
  int64_t channels_;
  uint16_t flip_;
};

}  // namespace

ir::Value byte_totals(ir::Value x, const Ints& axes, const Shape& shape) {
  if (x.dtype() != DType::int32 || axes.empty() || axes.back() - axes[0] >= std::ssize(axes))
    return {};
  const int64_t images = x.shape().slice(0, static_cast<int>(axes[0])).num_elements();
  const int64_t channels = shape.num_elements() / images;
  const int64_t rows = x.size() / shape.num_elements();
  const std::optional<CentredBytes> centred = as_centred_bytes(x);
  if (!centred || centred->zeros.defined() || channels < kTotalledChannels) return {};
  const ir::Value bytes = reshape(centred->bytes, {images, rows, channels});
  const auto routine = std::make_shared<const ByteTotals>(bytes.type());
  const ir::Value totals =
      reduce(ir::ScalarOp::add, Routine::add(routine, routine->type(), {bytes}), {1});
  const int64_t zero = centred->zero + (bytes.dtype() == DType::int8 ? 128 : 0);
  return reshape(totals, shape) - static_cast<int32_t>(zero * rows);
}

}  // namespace rillet::cpu
