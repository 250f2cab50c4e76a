// The input rows under an output row are interleaved, so that one instruction takes a channel's
// taps in several of them. That copy also supplies the padding.
#include "backends/cpu/narrow/byte_depthwise.h"

#include <algorithm>

#include "backends/cpu/matrices.h"
#include "backends/cpu/narrow/byte_sums.h"

namespace rillet::cpu {
namespace {

using ir::Value;

constexpr int64_t kWordBytes = sizeof(int32_t);

/// Its operands are the bytes, the weights of `ByteWindows`, and a bias. The weights are the sum of
/// some `layers` of int8.
class ByteDepthwise final : public ByteSums {
 public:
  ByteDepthwise(const Type& x, int32_t zero, const ir::Window& window, const Shape& shape,
                int64_t layers, int threads)
      : ByteSums(shape.dim(-1)),
        functions_(find_byte_functions()),
        x_(x),
        window_(window),
        shape_(shape),
        threads_(threads) {
    set_has_bias();
    for (size_t axis = 0; axis + 1 < window.size(); ++axis) window_rows_ *= window[axis].size;
    choose_stretches();
    padding_.assign(span_of(stretches_.longest()) * columns(), static_cast<std::byte>(zero));
    for (int64_t group = 0; group < layers * groups(); ++group) {
      for (int64_t tap = 0; tap < along().size; ++tap)
        tap_offsets_.push_back(group % groups() * group_bytes() +
                               tap * along().dilation * pixel_bytes());
    }
  }

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    const int64_t work = stretches_.longest() * columns() * (4 * depth() + kFinishingDepth);
    arguments.pool.run_ranges(
        pixels() / stretches_.size * stretches_.count, divide_up(kByteTaskWork, work),
        [&](int64_t begin, int64_t end, int thread) {
          std::byte* staged = arguments.scratch + thread * groups() * group_bytes();
          for (int64_t index = begin; index < end; ++index) {
            const int64_t row = index / stretches_.count;
            const Range some = stretches_[index % stretches_.count];
            for (int64_t group = 0; group < groups(); ++group)
              stage(input(arguments, 0), row, group, some, staged + group * group_bytes());
            functions_.convolve_depthwise(
                {staged, some.size(), along().stride * pixel_bytes(), tap_offsets_.data(),
                 std::ssize(tap_offsets_), input(arguments, 1),
                 result_from(arguments, row * stretches_.size + some.begin)});
          }
        });
  }

 private:
  std::string name() const override {
    return fmt::format("byte depthwise {}x{}x{}{}", pixels(), depth(), columns(), suffix());
  }
  std::string details() const override {
    std::string text = fmt::format("{} {} {} {}", x_, static_cast<int>(padding_[0]),
                                   tap_offsets_.size(), describe_result());
    for (const auto& [size, stride, dilation, low, high] : window_)
      text += fmt::format(" {},{},{},{},{}", size, stride, dilation, low, high);
    return text;
  }
  int64_t flops() const override { return 2 * shape_.num_elements() * depth(); }
  int64_t scratch_bytes() const override { return threads_ * groups() * group_bytes(); }
  std::shared_ptr<Routine> clone() const override { return std::make_shared<ByteDepthwise>(*this); }
  int64_t depth() const override { return window_rows_ * along().size; }

  const ir::WindowDim& along() const { return window_.back(); }
  int64_t pixels() const { return shape_.num_elements() / columns(); }
  int64_t groups() const { return divide_up(window_rows_, functions_.tap_group); }
  int64_t pixel_bytes() const { return columns() * kWordBytes; }
  int64_t group_bytes() const {
    return round_up((std::ssize(padding_) + kMostByteLanes) * kWordBytes, kBufferAlignment);
  }
  /// The input pixels that so many output pixels read.
  int64_t span_of(int64_t count) const {
    return (count - 1) * along().stride + (along().size - 1) * along().dilation + 1;
  }

  /// Short enough for the first cache, unless the pixels that neighbours both stage would be most.
  void choose_stretches() {
    constexpr int64_t kCachedBytes = 32 << 10;
    constexpr int64_t kUnit = 7;
    const int64_t longest = std::max({kCachedBytes / (groups() * pixel_bytes()) / along().stride,
                                      4 * (span_of(1) - 1) / along().stride, kUnit});
    stretches_ = Pieces::at_most(longest / kUnit * kUnit, shape_.dim(-2), kUnit);
  }

  /// The place of the input's row that one of a window's rows reads, or -1 in the padding.
  int64_t source_row(int64_t row, int64_t window_row) const {
    int64_t place = 0;
    int64_t rows_within = 1;
    for (int axis = shape_.rank() - 3; axis > 0; --axis) {
      const ir::WindowDim& dim = window_[axis - 1];
      const int64_t at =
          row % shape_[axis] * dim.stride + window_row % dim.size * dim.dilation - dim.pad_low;
      if (at < 0 || at >= x_.shape[axis]) return -1;
      place += at * rows_within;
      rows_within *= x_.shape[axis];
      row /= shape_[axis];
      window_row /= dim.size;
    }
    return place + row * rows_within;
  }

  void stage(const std::byte* x, int64_t row, int64_t group, Range some, std::byte* to) const {
    const int64_t width = x_.shape.dim(-2);
    const int64_t first = some.begin * along().stride - along().pad_low;
    const int64_t span = span_of(some.size());
    const Range inside = {std::clamp<int64_t>(-first, 0, span),
                          std::clamp<int64_t>(width - first, 0, span)};
    const int64_t rows =
        std::min(functions_.tap_group, window_rows_ - group * functions_.tap_group);
    std::array<const std::byte*, 4> outside;
    outside.fill(padding_.data());
    std::array sources = outside;
    for (int64_t i = 0; i < rows && inside.size() > 0; ++i) {
      if (const int64_t source = source_row(row, group * functions_.tap_group + i); source >= 0)
        sources[i] = x + (source * width + first + inside.begin) * columns();
    }
    const auto interleave = [&](const auto& from, Range part) {
      if (part.size() <= 0) return;
      functions_.interleave({from, rows, part.size() * columns(), x_.dtype == DType::int8,
                             to + part.begin * pixel_bytes()});
    };
    interleave(outside, {0, inside.begin});
    interleave(sources, inside);
    interleave(outside, {inside.end, span});
  }

  const ByteFunctions& functions_;
  Type x_;
  ir::Window window_;
  Shape shape_;
  int64_t threads_;
  int64_t window_rows_ = 1;
  /// Of an output row.
  Pieces stretches_;
  /// Zero points, for the input pixels of a stretch.
  std::vector<std::byte> padding_;
  Ints tap_offsets_;
};

int32_t lowest_of(DType byte) { return byte == DType::int8 ? INT8_MIN : 0; }

/// Takes int32 [window's rows, taps along one, channels].
Value as_layers(Value taps, int64_t layers, int64_t group) {
  const Shape filled = {round_up(taps.dim(0), group), taps.dim(1),
                        round_up(taps.dim(2), kMostByteLanes)};
  taps = ir::pad(taps, 0.0, {{0, filled[0] - taps.dim(0)}, {}, {0, filled[2] - taps.dim(2)}});
  Value rest =
      transpose(reshape(taps, {filled[0] / group, group, filled[1], filled[2]}), {0, 2, 3, 1});
  std::vector<Value> all;
  while (std::ssize(all) < layers) {
    const Value layer = minimum(maximum(rest, INT8_MIN), INT8_MAX);
    all.push_back(convert(layer, DType::int8));
    rest = rest - layer;
  }
  return ir::concat(all, 0);
}

}  // namespace

Value depthwise_bytes(const CentredBytes& x, const CentredBytes& filter, const ir::Window& window,
                      const Shape& shape, int threads) {
  const ByteFunctions& functions = find_byte_functions();
  const int64_t channels = shape.dim(-1);
  const int64_t length = window.back().size;
  const Value taps = reshape(convert(filter.bytes, DType::int32) - filter.zero,
                             {filter.bytes.size() / channels / length, length, channels});
  const int64_t below_zero = filter.zero - lowest_of(filter.bytes.dtype());
  const int64_t layers =
      std::max(divide_up(below_zero, -INT8_MIN), divide_up(UINT8_MAX - below_zero, INT8_MAX));
  const int32_t staged_zero =
      x.zero - lowest_of(x.bytes.dtype()) + (functions.stages_signed ? INT8_MIN : 0);
  const Value bytes = with_channels(x.bytes, channels);
  return Routine::add(
      std::make_shared<const ByteDepthwise>(bytes.type(), x.zero, window, shape, layers, threads),
      {DType::int32, shape},
      {bytes, as_layers(taps, layers, functions.tap_group),
       reduce(ir::ScalarOp::add, taps, {0, 1}) * -staged_zero});
}

}  // namespace rillet::cpu
