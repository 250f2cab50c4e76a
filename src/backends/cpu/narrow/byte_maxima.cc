#include "backends/cpu/narrow/byte_maxima.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/matrices.h"
#include "backends/cpu/narrow/byte_sums.h"

namespace rillet::cpu {
namespace {

using compiler::IndexMap;

/// Every processor has vectors of this size, and memory is the limit anyway.
using Bytes = uint8_t __attribute__((vector_size(16)));

/// Its operand is padded already.
class ByteMaxima final : public RoutineOf<ByteMaxima> {
 public:
  ByteMaxima(const Type& x, const ir::Window& window, const Shape& shape)
      : channels_(shape.dim(-1)), flip_(x.dtype == DType::int8 ? 0x80 : 0) {
    const Ints strides = row_major_strides(x.shape);
    pixels_.append({shape[0], strides[0]});
    for (int axis = 1; axis <= std::ssize(window); ++axis) {
      const ir::WindowDim& dim = window[axis - 1];
      taps_.append({dim.size, dim.size > 1 ? dim.dilation * strides[axis] : 0});
      pixels_.append({shape[axis], shape[axis] > 1 ? dim.stride * strides[axis] : 0});
    }
    tap_offsets_.resize(taps_.size());
    taps_.list_offsets(0, tap_offsets_);
  }

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    const int64_t grain = divide_up(kByteTaskWork, channels_ * taps_.size());
    arguments.pool.run_ranges(
        pixels_.size(), grain, [&](int64_t begin, int64_t end, int /*thread*/) {
          constexpr int64_t kWidth = sizeof(Bytes);
          for (int64_t pixel = begin; pixel < end; ++pixel) {
            const std::byte* from = input(arguments, 0) + pixels_.offset_of(pixel);
            std::byte* to = output(arguments) + pixel * channels_;
            int64_t i = 0;
            for (; i + kWidth <= channels_; i += kWidth) find_maxima<Bytes>(from + i, to + i);
            for (; i < channels_; ++i) find_maxima<uint8_t>(from + i, to + i);
          }
        });
  }

 private:
  std::string name() const override {
    return fmt::format("byte max pool {}x{}x{}", pixels_.size(), taps_.size(), channels_);
  }
  std::string details() const override {
    return fmt::format("{} {} {}", flip_, to_string(pixels_), to_string(taps_));
  }
  int64_t flops() const override { return pixels_.size() * taps_.size() * channels_; }

  template <class Some>
  void find_maxima(const std::byte* from, std::byte* to) const {
    Some greatest{};
    for (const int64_t offset : tap_offsets_) {
      Some next;
      std::memcpy(&next, from + offset, sizeof(next));
      next ^= flip_;
      greatest = next > greatest ? next : greatest;
    }
    greatest ^= flip_;
    std::memcpy(to, &greatest, sizeof(greatest));
  }

  int64_t channels_;
  /// With its first bit flipped, an int8 sorts as a uint8.
  uint8_t flip_;
  IndexMap pixels_;
  IndexMap taps_;
  Ints tap_offsets_;
};

}  // namespace

ir::Value byte_maxima(ir::Value x, const ir::Window& window, const Shape& shape) {
  x = padded(x, window, x.dtype() == DType::int8 ? INT8_MIN : 0);
  return Routine::add(std::make_shared<const ByteMaxima>(x.type(), window, shape),
                      {x.dtype(), shape}, {x});
}

}  // namespace rillet::cpu
