#include "backends/cpu/vector/winograd.h"

#include <algorithm>
#include <numbers>

#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/winograd.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

using D = Tag<float>;
using V = hn::Vec<D>;
template <size_t kCount>
using Line = std::array<V, kCount>;

HWY_INLINE V times(float factor, V x) { return hn::Mul(hn::Set(D(), factor), x); }
/// x + factor y.
HWY_INLINE V plus(V x, float factor, V y) { return hn::MulAdd(hn::Set(D(), factor), y, x); }
HWY_INLINE V minus(V x, float factor, V y) { return hn::NegMulAdd(hn::Set(D(), factor), y, x); }

// The transforms along one axis.

/// F(2, 3) at the points 0, 1, -1 and infinity. Over equal pixels only point 1 is not zero, and
/// both outputs are its product.
struct TwoOutputs {
  static constexpr int kOutputs = 2;

  static HWY_INLINE Line<4> input(const Line<4>& x) {
    return {hn::Sub(x[0], x[2]), hn::Add(x[1], x[2]), hn::Sub(x[2], x[1]), hn::Sub(x[3], x[1])};
  }
  static HWY_INLINE Line<4> filter(const Line<3>& w) {
    const V even = hn::Add(w[0], w[2]);
    return {w[0], times(0.5F, hn::Add(even, w[1])), times(0.5F, hn::Sub(even, w[1])), w[2]};
  }
  static HWY_INLINE Line<2> output(const Line<4>& m) {
    return {hn::Add(m[0], hn::Add(m[1], m[2])), hn::Add(hn::Sub(m[1], m[2]), m[3])};
  }
};

/// F(4, 3) at the points 0, a, -a, b, -b and infinity. With ab = 1 they round far less than 1
/// and 2.
struct FourOutputs {
  static constexpr int kOutputs = 4;
  static constexpr float kA = std::numbers::sqrt2_v<float> / 2;
  static constexpr float kB = std::numbers::sqrt2_v<float>;

  /// Row p holds the coefficients of the polynomial whose roots are the finite points other than p.
  static HWY_INLINE Line<6> input(const Line<6>& x) {
    const V even_a = minus(x[4], 2, x[2]);
    const V odd_a = minus(x[3], 2, x[1]);
    const V even_b = minus(x[4], 0.5F, x[2]);
    const V odd_b = minus(x[3], 0.5F, x[1]);
    return {minus(hn::Add(x[0], x[4]), 2.5F, x[2]),
            plus(even_a, kA, odd_a),
            minus(even_a, kA, odd_a),
            plus(even_b, kB, odd_b),
            minus(even_b, kB, odd_b),
            minus(hn::Add(x[1], x[5]), 2.5F, x[3])};
  }

  /// Evaluates the polynomial with the coefficients x at the points.
  static HWY_INLINE Line<6> gradient(const Line<4>& x) {
    const V even_a = plus(x[0], 0.5F, x[2]);
    const V odd_a = plus(x[1], 0.5F, x[3]);
    const V even_b = plus(x[0], 2, x[2]);
    const V odd_b = plus(x[1], 2, x[3]);
    return {x[0],
            plus(even_a, kA, odd_a),
            minus(even_a, kA, odd_a),
            plus(even_b, kB, odd_b),
            minus(even_b, kB, odd_b),
            x[3]};
  }

  /// The same, over the product of each point's distances to the other finite points.
  static HWY_INLINE Line<6> filter(const Line<3>& w) {
    const Line<6> m = gradient({w[0], w[1], w[2], hn::Zero(D())});
    constexpr float kOverA = -1 / 1.5F;
    constexpr float kOverB = 1 / 6.0F;
    return {
        w[0], times(kOverA, m[1]), times(kOverA, m[2]), times(kOverB, m[3]), times(kOverB, m[4]),
        w[2]};
  }

  /// Output i is the sum of the points' values, each times its point to the power i.
  static HWY_INLINE Line<4> output(const Line<6>& m) {
    const V even_a = hn::Add(m[1], m[2]);
    const V odd_a = times(kA, hn::Sub(m[1], m[2]));
    const V even_b = hn::Add(m[3], m[4]);
    const V odd_b = times(kB, hn::Sub(m[3], m[4]));
    return {hn::Add(m[0], hn::Add(even_a, even_b)), hn::Add(odd_a, odd_b),
            plus(hn::Add(even_b, even_b), 0.5F, even_a), plus(plus(m[5], 0.5F, odd_a), 2, odd_b)};
  }
};

/// Takes the rows of a square from `kFrom` to `kTo` vectors, and then the columns. `load` and
/// `store` get row-major places, and all loads come first.
template <int kFrom, int kTo, Line<kTo> (*kAlongAxis)(const Line<kFrom>&), class Load, class Store>
HWY_INLINE void transform_square(const Load& load, const Store& store) {
  std::array<Line<kFrom>, kTo> columns;
  RILLET_UNROLL
  for (int row = 0; row < kFrom; ++row) {
    Line<kFrom> values;
    RILLET_UNROLL
    for (int i = 0; i < kFrom; ++i) values[i] = load(row * kFrom + i);
    const Line<kTo> transformed = kAlongAxis(values);
    RILLET_UNROLL
    for (int i = 0; i < kTo; ++i) columns[i][row] = transformed[i];
  }
  RILLET_UNROLL
  for (int column = 0; column < kTo; ++column) {
    const Line<kTo> transformed = kAlongAxis(columns[column]);
    RILLET_UNROLL
    for (int i = 0; i < kTo; ++i) store(i * kTo + column, transformed[i]);
  }
}

template <int kFrom, int kTo, Line<kTo> (*kAlongAxis)(const Line<kFrom>&)>
HWY_FLATTEN void to_points(const std::byte* image, const Squares& squares, int64_t channels,
                           Planes points) {
  for (int64_t square = 0; square < squares.count; ++square) {
    for (int64_t channel = 0; channel < channels; channel += kLanes<float>) {
      const std::byte* from = image + channel * sizeof(float);
      const int64_t to = square * channels + channel;
      transform_square<kFrom, kTo, kAlongAxis>(
          [&](int pixel)
              HWY_ATTR { return hn::LoadU(D(), as<float>(from + squares.offsets[pixel][square])); },
          [&](int point, V x) HWY_ATTR { hn::StoreU(x, D(), points[point] + to); });
    }
  }
}

template <class Axis>
class Winograd {
 public:
  static WinogradFunctions functions(WinogradFunctions::ToPoints transform_gradient) {
    return {to_points<kInputs, kInputs, Axis::input>, transform_gradient, transform_filter,
            transform_output, store};
  }

 private:
  static constexpr int kOutputs = Axis::kOutputs;
  static constexpr int kInputs = kOutputs + 2;
  /// The pixels of a tile that are finished together.
  static constexpr int kGroup = 4;

  static HWY_INLINE hn::Mask<D> is_uneven(const float* taps, int64_t tap_stride) {
    // A tap of this share of the largest keeps a few bits, and so its sign, beside errors of a few
    // times 2^-24. One random kernel in 10,000 has a smaller one.
    constexpr float kLeastShare = 0x1p-17F;
    // A kernel that falls off smoothly, as a blur does, has several small taps, and whole outputs
    // may come from them alone. As few random kernels have two below this share.
    constexpr float kSecondLeastShare = 0x1p-10F;
    V least = hn::Abs(hn::LoadU(D(), taps));
    V second_least = hn::Inf(D());
    V most = least;
    RILLET_UNROLL
    for (int tap = 1; tap < kWinogradTaps; ++tap) {
      const V size = hn::Abs(hn::LoadU(D(), taps + tap * tap_stride));
      second_least = hn::Min(second_least, hn::Max(least, size));
      least = hn::Min(least, size);
      most = hn::Max(most, size);
    }
    return hn::Or(hn::Lt(times(1 / kLeastShare, least), most),
                  hn::Lt(times(1 / kSecondLeastShare, second_least), most));
  }

  static HWY_FLATTEN uint64_t transform_filter(const float* taps, int64_t tap_stride,
                                               int64_t channels, Planes points) {
    uint64_t bits = 0;
    for (int64_t channel = 0; channel < channels; channel += kLanes<float>) {
      const hn::Mask<D> uneven = is_uneven(taps + channel, tap_stride);
      transform_square<3, kInputs, Axis::filter>(
          [&](int tap) HWY_ATTR {
            return hn::IfThenZeroElse(uneven, hn::LoadU(D(), taps + tap * tap_stride + channel));
          },
          [&](int point, V x) HWY_ATTR { hn::StoreU(x, D(), points[point] + channel); });
      std::array<uint8_t, 8> bytes{};
      hn::StoreMaskBits(D(), uneven, bytes.data());
      bits |= (uint64_t{bytes[1]} << 8U | bytes[0]) << channel;
    }
    return bits;
  }

  static HWY_FLATTEN bool transform_output(Planes planes, int64_t size) {
    V errors = hn::Zero(D());  // x - x is NaN unless x is finite, and its bits survive an or.
    for (int64_t i = 0; i < size; i += kLanes<float>) {
      transform_square<kInputs, kOutputs, Axis::output>(
          [&](int point) HWY_ATTR { return hn::LoadU(D(), planes[point] + i); },
          [&](int pixel, V x) HWY_ATTR {
            errors = hn::Or(errors, hn::Sub(x, x));
            hn::StoreU(x, D(), planes[pixel] + i);
          });
    }
    return hn::AllTrue(D(), hn::Eq(errors, errors));
  }

  template <int kPixels>
  static HWY_INLINE void store_pixels(Planes sums, const Squares& tiles, int64_t tile, int first,
                                      int64_t channels, const Finisher<float>& finisher,
                                      float* image) {
    std::array<int64_t, kPixels> starts;
    RILLET_UNROLL
    for (int i = 0; i < kPixels; ++i) starts[i] = tiles.offsets[first + i][tile] / sizeof(float);
    for (int64_t channel = 0; channel < channels; channel += kLanes<float>) {
      Line<kPixels> pixels;
      RILLET_UNROLL
      for (int i = 0; i < kPixels; ++i) {
        pixels[i] = hn::LoadU(D(), sums[first + i] + tile * channels + channel);
      }
      finisher.store_each(D(), image, [&](const auto& body) HWY_ATTR {
        RILLET_UNROLL
        for (int i = 0; i < kPixels; ++i) body(pixels[i], channel, starts[i] + channel);
      });
    }
  }

  static HWY_FLATTEN void store(Planes sums, const Squares& tiles, int64_t channels,
                                const Finish& finish, float* image) {
    const Finisher<float> finisher(finish);
    for (int64_t tile = 0; tile < tiles.count; ++tile) {
      const auto exists = [&](int pixel) {
        return tiles.offsets[pixel][tile] != Squares::kNowhere;
      };
      for (int first = 0; first < kOutputs * kOutputs; first += kGroup) {
        // Tiles are cut only at the right and at the bottom.
        if (exists(first + kGroup - 1)) {
          store_pixels<kGroup>(sums, tiles, tile, first, channels, finisher, image);
          continue;
        }
        for (int pixel = first; pixel < first + kGroup; ++pixel) {
          if (exists(pixel)) store_pixels<1>(sums, tiles, tile, pixel, channels, finisher, image);
        }
      }
    }
  }
};

}  // namespace

WinogradFunctions find_winograd(WinogradTile tile) {
  return tile == WinogradTile::two
             ? Winograd<TwoOutputs>::functions(nullptr)
             : Winograd<FourOutputs>::functions(to_points<4, 6, FourOutputs::gradient>);
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

WinogradFunctions find_winograd_functions(WinogradTile tile) {
  return RILLET_DISPATCH(find_winograd)(tile);
}

std::array<std::array<double, 3>, patch_side(WinogradTile::four)> winograd_filter_transform() {
  // The powers of a point, over the product of its distances to the other finite points.
  const auto row = [](double point, double distances) {
    return std::array{1 / distances, point / distances, point * point / distances};
  };
  const double a = std::numbers::sqrt2 / 2;
  const double b = std::numbers::sqrt2;
  return {row(0, 1), row(a, -1.5), row(-a, -1.5), row(b, 6), row(-b, 6), {0, 0, 1}};
}

}  // namespace rillet::cpu
#endif
