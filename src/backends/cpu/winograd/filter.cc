#include "backends/cpu/winograd/filter.h"

#include <algorithm>
#include <bit>

#include "backends/cpu/packing.h"
#include "backends/cpu/routine.h"
#include "backends/cpu/winograd/tiling.h"

namespace rillet::cpu {

// The list starts with its length, which is this if the kernels did not fit.
constexpr int64_t kTooManyUneven = -1;

// The scratch memory has the bits of the uneven kernels, for each input channel and panel.
class FilterPoints::Transform final : public RoutineOf<Transform> {
 public:
  explicit Transform(const FilterPoints& layout)
      : layout_(layout), functions_(find_winograd_functions(layout.tile_)) {}

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    constexpr int64_t kTaskKernels = 2048;
    auto* const bits = reinterpret_cast<uint64_t*>(arguments.scratch);
    arguments.pool.run_ranges(layout_.in_channels_, divide_up(kTaskKernels, layout_.out_channels_),
                              [&](int64_t begin, int64_t end, int /*thread*/) {
                                for (int64_t in = begin; in < end; ++in) {
                                  transform_row(arguments, in, bits + in * layout_.panels_);
                                }
                              });
    auto* const length = reinterpret_cast<int64_t*>(output(arguments) + layout_.list_offset());
    *length = list_uneven(bits, reinterpret_cast<Channels*>(length + 1));
  }

 private:
  std::string name() const override {
    return fmt::format("winograd {0}x{0} filter {1}x{2}", tile_side(layout_.tile_),
                       layout_.in_channels_, layout_.out_channels_);
  }
  std::string details() const override { return std::to_string(layout_.width_); }
  int64_t rows_of_panels() const { return layout_.in_channels_ * layout_.panels_; }
  int64_t scratch_bytes() const override { return rows_of_panels() * int64_t{sizeof(uint64_t)}; }

  void transform_row(const KernelArguments& arguments, int64_t in, uint64_t* bits) const {
    const int64_t columns = layout_.out_channels_;
    const int64_t width = layout_.width_;
    const auto* taps = reinterpret_cast<const float*>(input(arguments, 0)) + in * columns;
    auto* points = reinterpret_cast<float*>(output(arguments)) + in * width;
    for (int64_t out = 0; out < columns; out += width) {
      *bits++ = functions_.transform_filter(
          taps + out, layout_.in_channels_ * columns, std::min(width, columns - out),
          {points + out * layout_.in_channels_, layout_.point_stride_});
    }
  }

  int64_t list_uneven(const uint64_t* bits, Channels* list) const {
    int64_t length = 0;
    for (int64_t row = 0; row < rows_of_panels(); ++row) {
      for (uint64_t rest = bits[row]; rest != 0; rest &= rest - 1) {
        if (length == layout_.most_uneven()) return kTooManyUneven;
        const int64_t out = row % layout_.panels_ * layout_.width_ + std::countr_zero(rest);
        list[length++] = {static_cast<int32_t>(row / layout_.panels_), static_cast<int32_t>(out)};
      }
    }
    return length;
  }

  FilterPoints layout_;
  WinogradFunctions functions_;
};

FilterPoints::FilterPoints(WinogradTile tile, int64_t in_channels, int64_t out_channels)
    : tile_(tile),
      in_channels_(in_channels),
      out_channels_(out_channels),
      width_(panel_width(DType::float32, out_channels)),
      panels_(divide_up(out_channels, width_)),
      point_stride_(plane_stride(panels_ * in_channels * width_)) {}

ir::Value FilterPoints::transform(ir::Value filter) const {
  return Routine::add(std::make_shared<Transform>(*this), {DType::float32, {bytes() / kFloatBytes}},
                      {filter});
}

int64_t FilterPoints::panel_bytes() const { return in_channels_ * width_ * kFloatBytes; }

int64_t FilterPoints::bytes() const {
  return list_offset() + int64_t{sizeof(int64_t)} + most_uneven() * int64_t{sizeof(Channels)};
}

int64_t FilterPoints::offset_of(int64_t point, int64_t out_channel) const {
  return (point * point_stride_ + out_channel * in_channels_) * kFloatBytes;
}

// Without vectors, a kernel takes about 50 times as long as among the points.
int64_t FilterPoints::most_uneven() const { return in_channels_ * out_channels_ / 64; }

std::optional<std::span<const FilterPoints::Channels>> FilterPoints::uneven_kernels(
    const std::byte* data) const {
  const auto* length = reinterpret_cast<const int64_t*>(data + list_offset());
  if (*length == kTooManyUneven) return std::nullopt;
  return std::span(reinterpret_cast<const Channels*>(length + 1), *length);
}

}  // namespace rillet::cpu
