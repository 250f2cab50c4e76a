#include "backends/cpu/vector/window.h"

#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>

#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/window.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

constexpr std::array<float, 4096> kZeroPixel = {};

enum class Join : uint8_t { convolve, sum, maximum };

template <class T, Join kJoin>
class Windows {
 public:
  static HWY_FLATTEN void forward(const WindowRun& run, const std::byte* image,
                                  const std::byte* filter, const Finish& finish,
                                  std::byte* result) {
    const Windows self{run, as<T>(image), as<T>(filter), Finisher<T>(finish), as<T>(result)};
    int64_t window = 0;
    for (; window + kGroup <= run.windows; window += kGroup) self.all_channels<kGroup, 2>(window);
    for (; window < run.windows; ++window) self.all_channels<1, 4>(window);
  }

  WindowRun run;
  const T* image;
  const T* filter;
  Finisher<T> finisher;
  T* result;

 private:
  /// Windows that share each load of the filter.
  static constexpr int kGroup = 4;

  template <int kWindows, int kVectors>
  HWY_INLINE void all_channels(int64_t window) const {
    constexpr int64_t kStep = kVectors * kLanes<T>;
    int64_t channel = 0;
    for (; channel + kStep <= run.channels; channel += kStep) {
      block<kWindows, kVectors>(Tag<T>(), window, channel);
    }
    for_each_vector<T>(channel, run.channels,
                       [&](auto d, int64_t i) HWY_ATTR { block<kWindows, 1>(d, window, i); });
  }

  template <int kWindows, int kVectors, class D>
  HWY_INLINE void block(D d, int64_t window, int64_t channel) const {
    constexpr int kSums = kWindows * kVectors;
    constexpr T kIdentity = kJoin == Join::maximum ? -std::numeric_limits<T>::infinity() : 0;
    std::array<hn::Vec<D>, kSums> sums;
    RILLET_UNROLL
    for (int i = 0; i < kSums; ++i) sums[i] = hn::Set(d, kIdentity);
    const int64_t start = window * run.step + channel;
    for (const Tap* tap = run.taps; tap != run.taps + run.tap_count; ++tap) {
      const T* pixels = image + (start + tap->image);
      RILLET_UNROLL
      for (int i = 0; i < kSums; ++i) {
        const int64_t lane = i % kVectors * kLanesOf<D>;
        const auto x = hn::LoadU(d, pixels + i / kVectors * run.step + lane);
        if constexpr (kJoin == Join::convolve) {
          sums[i] = hn::MulAdd(x, hn::LoadU(d, filter + tap->filter + channel + lane), sums[i]);
        } else {
          sums[i] = kJoin == Join::sum ? hn::Add(sums[i], x) : Maximum::apply(sums[i], x);
        }
      }
    }
    const auto each = [&](const auto& body) HWY_ATTR {
      RILLET_UNROLL
      for (int i = 0; i < kSums; ++i) {
        const int64_t first = channel + i % kVectors * kLanesOf<D>;
        body(sums[i], first, (window + i / kVectors) * run.channels + first);
      }
    };
    if constexpr (kJoin == Join::convolve) {
      finisher.store_each(d, result, each);
    } else {
      each([&](auto sum, int64_t /*channel*/, int64_t index)
               HWY_ATTR { hn::StoreU(sum, d, result + index); });
    }
  }
};

/// Overlapping windows share their loads: each pixel is read once for all that contain it.
template <class D, int kWidth, int kStride>
class RowConvolution {
 public:
  static HWY_FLATTEN void run(const WindowRun& windows, const std::byte* image,
                              const std::byte* filter, const Finish& finish, std::byte* result) {
    const WindowRun run = windows;
    const Finisher<float> finisher(finish);
    std::array<Pixels, kMostWindowRows> rows;
    for (int64_t window = 0; window < run.windows; window += kWindows) {
      for (int64_t row = 0; row < run.tap_count; ++row)
        find_pixels(run, as<float>(image), run.taps[row], window, rows[row]);
      for (int64_t channel = 0; channel < run.channels; channel += kLanesOf<D>) {
        Sums sums;
        RILLET_UNROLL
        for (int w = 0; w < kWindows; ++w) sums[w] = hn::Zero(D());
        for (int64_t row = 0; row < run.tap_count; ++row) {
          add_row(rows[row], as<float>(filter) + run.taps[row].filter, channel, run.channels, sums);
        }
        store(finisher, sums, run, window, channel, as<float>(result));
      }
    }
  }

 private:
  // Their sums, a row of seven weights and a pixel fit in 16 registers.
  static constexpr int kWindows = 7;
  static constexpr int kPixels = (kWindows - 1) * kStride + kWidth;
  using Sums = std::array<hn::Vec<D>, kWindows>;
  using Pixels = std::array<const float*, kPixels>;

  /// Padding reads zeros, which spares the inner loop a branch for each pixel.
  static HWY_INLINE void find_pixels(const WindowRun& run, const float* image, const Tap& tap,
                                     int64_t window, Pixels& pixels) {
    for (int i = 0; i < kPixels; ++i) {
      const int64_t pixel = window * kStride + i;
      const bool is_inside = pixel >= run.first_pixel && pixel < run.end_pixel;
      pixels[i] = is_inside ? image + (tap.image + pixel * run.channels) : kZeroPixel.data();
    }
  }

  static HWY_INLINE void add_row(const Pixels& pixels, const float* filter, int64_t channel,
                                 int64_t channels, Sums& sums) {
    std::array<hn::Vec<D>, kWidth> weights;
    RILLET_UNROLL
    for (int i = 0; i < kWidth; ++i) weights[i] = hn::LoadU(D(), filter + i * channels + channel);
#pragma GCC unroll 32
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      const auto x = hn::LoadU(D(), pixels[pixel] + channel);
      RILLET_UNROLL
      for (int w = 0; w < kWindows; ++w) {
        const int i = pixel - w * kStride;
        if (i >= 0 && i < kWidth) sums[w] = hn::MulAdd(x, weights[i], sums[w]);
      }
    }
  }

  static HWY_INLINE void store(const Finisher<float>& f, Sums& sums, const WindowRun& run,
                               int64_t window, int64_t channel, float* result) {
    const int64_t index = window * run.channels + channel;
    const auto store_first = [&](int64_t count) HWY_ATTR {
      f.store_each(D(), result, [&](const auto& body) HWY_ATTR {
        RILLET_UNROLL
        for (int w = 0; w < kWindows; ++w) {
          if (w < count) body(sums[w], channel, index + w * run.channels);
        }
      });
    };
    // A constant count spares the usual case a test for each window.
    if (window + kWindows <= run.windows) return store_first(kWindows);
    store_first(run.windows - window);
  }
};

template <class D>
WindowFunctions::Forward row_convolution(int64_t width, int64_t stride) {
  if (width == 3) return stride == 1 ? RowConvolution<D, 3, 1>::run : RowConvolution<D, 3, 2>::run;
  if (width == 5) return stride == 1 ? RowConvolution<D, 5, 1>::run : RowConvolution<D, 5, 2>::run;
  return width == 7 && stride == 1 ? RowConvolution<D, 7, 1>::run : nullptr;
}

template <class T>
WindowFunctions::Forward find_convolve_row([[maybe_unused]] int64_t width,
                                           [[maybe_unused]] int64_t stride,
                                           [[maybe_unused]] int64_t channels) {
  if constexpr (std::is_same_v<T, float> && kLanes<T> > 1) {
    if (channels > std::ssize(kZeroPixel) || stride > 2) return nullptr;
    if (channels % kLanes<T> == 0) return row_convolution<Tag<T>>(width, stride);
    // Small networks have their channels in eights, which is half a vector of AVX-512.
    if constexpr (kLanes<T> > 8) {
      if (channels % 8 == 0) return row_convolution<hn::CappedTag<T, 8>>(width, stride);
    }
  }
  return nullptr;
}

/// Several taps share each load of the gradient, and do not wait for each other's sums.
template <int kTaps, class D, class T>
HWY_INLINE void add_tap_gradients(D d, const WindowRun& run, const Tap* taps, const T* image,
                                  const T* gradient, T* result) {
  std::array<hn::Vec<D>, kTaps> sums;
  std::array<int64_t, kTaps> offsets;
  RILLET_UNROLL
  for (int i = 0; i < kTaps; ++i) {
    sums[i] = hn::Zero(d);
    offsets[i] = taps[i].image;
  }
  for (int64_t w = 0; w < run.windows; ++w) {
    const auto value = hn::LoadU(d, gradient + w * run.channels);
    RILLET_UNROLL
    for (int i = 0; i < kTaps; ++i)
      sums[i] = hn::MulAdd(hn::LoadU(d, image + w * run.step + offsets[i]), value, sums[i]);
  }
  RILLET_UNROLL
  for (int i = 0; i < kTaps; ++i) {
    T* total = result + taps[i].filter;
    hn::StoreU(hn::Add(hn::LoadU(d, total), sums[i]), d, total);
  }
}

template <class T>
void filter_gradient(const WindowRun& windows, const std::byte* image, const std::byte* values,
                     std::byte* result) {
  const WindowRun run = windows;
  for_each_vector<T>(0, run.channels, [&](auto d, int64_t channel) HWY_ATTR {
    const T* x = as<T>(image) + channel;
    const T* gradient = as<T>(values) + channel;
    T* totals = as<T>(result) + channel;
    const Tap* tap = run.taps;
    const Tap* const end = tap + run.tap_count;
    for (; end - tap >= 9; tap += 9) add_tap_gradients<9>(d, run, tap, x, gradient, totals);
    for (; end - tap >= 3; tap += 3) add_tap_gradients<3>(d, run, tap, x, gradient, totals);
    for (; tap != end; ++tap) add_tap_gradients<1>(d, run, tap, x, gradient, totals);
  });
}

/// `kCount` is the number of taps if that is known, which unrolls the loops over them.
template <class T, bool kAdds, int64_t kCount = 0>
HWY_INLINE void scatter_through(const WindowRun run, const Tap* taps, const T* image,
                                const T* values, T* result) {
  for (int64_t w = 0; w < run.windows; ++w) {
    for_each_vector<T>(0, run.channels, [=](auto d, int64_t channel) HWY_ATTR {
      const int64_t count = kCount > 0 ? kCount : run.tap_count;
      const int64_t start = w * run.step + channel;
      const auto at = [&](int64_t i)
                          HWY_ATTR { return hn::LoadU(d, image + start + taps[i].image); };
      auto best = at(0);
#pragma GCC unroll 4
      for (int64_t i = 1; i < count; ++i) best = at_least(best, at(i));
      // The first tap that is not below the maximum takes the value, and leaves zero for the rest.
      auto value = hn::LoadU(d, values + w * run.channels + channel);
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) {
        const auto wins = hn::Or(hn::Eq(at(i), best), hn::Ne(best, best));
        const auto share = hn::IfThenElseZero(wins, value);
        T* total = result + start + taps[i].image;
        hn::StoreU(kAdds ? hn::Add(hn::LoadU(d, total), share) : share, d, total);
        value = hn::IfThenZeroElse(wins, value);
      }
    });
  }
}

template <class T, bool kAdds>
void scatter_to_maximum(const WindowRun& run, const std::byte* image, const std::byte* values,
                        std::byte* result) {
  if (!kAdds && run.tap_count == 4) {
    // Copies, which no store can change.
    const std::array taps = {run.taps[0], run.taps[1], run.taps[2], run.taps[3]};
    scatter_through<T, kAdds, 4>(run, taps.data(), as<T>(image), as<T>(values), as<T>(result));
  } else if (run.tap_count > 0) {
    scatter_through<T, kAdds>(run, run.taps, as<T>(image), as<T>(values), as<T>(result));
  }
}

template <class T>
constexpr WindowFunctions kFunctions = {Windows<T, Join::convolve>::forward,
                                        Windows<T, Join::sum>::forward,
                                        Windows<T, Join::maximum>::forward,
                                        filter_gradient<T>,
                                        scatter_to_maximum<T, true>,
                                        scatter_to_maximum<T, false>,
                                        find_convolve_row<T>};

}  // namespace

WindowFunctions find_windows(DType dtype) {
  return dtype == DType::float32 ? kFunctions<float> : kFunctions<double>;
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

WindowFunctions find_window_functions(DType dtype) { return RILLET_DISPATCH(find_windows)(dtype); }

}  // namespace rillet::cpu
#endif
