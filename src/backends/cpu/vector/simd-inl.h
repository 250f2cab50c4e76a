// Helpers for all vector kernels. Like them, this is compiled once for each instruction set.
#if defined(RILLET_CPU_VECTOR_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RILLET_CPU_VECTOR_SIMD_INL_H_
#undef RILLET_CPU_VECTOR_SIMD_INL_H_
#else
#define RILLET_CPU_VECTOR_SIMD_INL_H_
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

#include "backends/cpu/vector/finish.h"

// Loops over arrays of vectors must be unrolled for the vectors to stay in registers.
#ifndef RILLET_UNROLL
#define RILLET_UNROLL _Pragma("GCC unroll 9")
#endif

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class D>
inline constexpr int64_t kLanesOf = hn::MaxLanes(D());
template <class T>
inline constexpr int64_t kLanes = kLanesOf<Tag<T>>;

inline constexpr int64_t kCacheLine = 64;

template <class T>
HWY_INLINE const T* as(const std::byte* address) {
  return reinterpret_cast<const T*>(address);
}
template <class T>
HWY_INLINE T* as(std::byte* address) {
  return reinterpret_cast<T*>(address);
}

/// Asks for the cache line at a distance from `data`, which need not be inside any buffer.
HWY_INLINE void prefetch(const void* data, int64_t bytes = 0) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(data) + bytes), 0,
                     2);
}

/// Covers [begin, end) exactly with calls of `body(tag, index)`, on narrower vectors at the end.
template <class T, class Body>
HWY_INLINE void for_each_vector(int64_t begin, int64_t end, const Body& body) {
  int64_t i = begin;
  for (; i + kLanes<T> <= end; i += kLanes<T>) body(Tag<T>(), i);
  if constexpr (kLanes<T> > 8 && kLanes<T> * sizeof(T) > 32) {
    // Without half a vector, AVX-512 would take more steps than AVX2 for 8 or 24 channels.
    constexpr int64_t kHalf = kLanes<T> / 2;
    if (i + kHalf <= end) {
      body(hn::CappedTag<T, kHalf>(), i);
      i += kHalf;
    }
  }
  if constexpr (kLanes<T> > 4) {
    for (; i + 4 <= end; i += 4) body(hn::CappedTag<T, 4>(), i);
  }
  if constexpr (kLanes<T> > 1) {
    for (; i < end; ++i) body(hn::CappedTag<T, 1>(), i);
  }
}

template <class T>
HWY_INLINE void copy_run(const T* from, T* to, int64_t count) {
  for_each_vector<T>(
      0, count, [&](auto d, int64_t i) HWY_ATTR { hn::StoreU(hn::LoadU(d, from + i), d, to + i); });
}

template <class T>
HWY_INLINE void fill_run(T value, T* to, int64_t count) {
  for_each_vector<T>(0, count,
                     [&](auto d, int64_t i) HWY_ATTR { hn::StoreU(hn::Set(d, value), d, to + i); });
}

/// Bounds that are not NaN. A NaN in `x` stays.
template <class V>
HWY_INLINE V at_least(V x, V bound) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::Max(bound, x);  // x86 gives the second operand if either is NaN.
#else
  return hn::IfThenElse(hn::Lt(x, bound), bound, x);
#endif
}
template <class V>
HWY_INLINE V at_most(V x, V bound) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::Min(bound, x);
#else
  return hn::IfThenElse(hn::Gt(x, bound), bound, x);
#endif
}

// Arithmetic as types, to instantiate kernels with.

struct Add {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::Add(a, b);
  }
};
struct Subtract {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::Sub(a, b);
  }
};
struct Multiply {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::Mul(a, b);
  }
};
struct Divide {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
#if HWY_TARGET == HWY_EMU128
    // In newer versions of Highway, the emulated vectors give 0 for a zero divisor.
    for (int64_t lane = 0; lane < kLanesOf<hn::DFromV<V>>; ++lane) a.raw[lane] /= b.raw[lane];
    return a;
#else
    return hn::Div(a, b);
#endif
  }
};
/// A NaN in either operand wins. Of 0 and -0 the second does, so that relu(-0) is 0.
struct Maximum {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::IfThenElse(hn::Eq(a, a), at_least(b, a), a);
  }
};
struct Minimum {
  template <class V>
  static HWY_INLINE V apply(V a, V b) {
    return hn::IfThenElse(hn::Eq(a, a), at_most(b, a), a);
  }
};

/// A `Finish` with its types known.
template <class T>
class Finisher {
 public:
  explicit Finisher(const Finish& finish)
      : ops_(finish.ops),
        vectors_(finish.vectors),
        first_channel_(finish.vector_offset / static_cast<int64_t>(sizeof(T))),
        addend_(as<T>(finish.addend)),
        low_(finish.clamps ? static_cast<T>(finish.low) : 0),
        high_(finish.clamps ? static_cast<T>(finish.high) : 0),
        clamps_(finish.clamps),
        has_high_(clamps_ && high_ != std::numeric_limits<T>::infinity()) {}

  /// Finishes and stores several sums, deciding on each step once for all. `each(body)` must call
  /// `body(sum, channel, index in result)` for every one. The caller should be `HWY_FLATTEN`.
  template <class D, class Each>
  HWY_INLINE void store_each(D d, T* result, const Each& each) const {
    if constexpr (std::is_floating_point_v<T>) finish_each(d, each);
    each([&](hn::Vec<D>& sum, int64_t /*channel*/, int64_t index)
             HWY_ATTR { hn::StoreU(sum, d, result + index); });
  }

  /// The same for one sum.
  template <class D>
  HWY_INLINE void store(D d, hn::Vec<D> sum, int64_t channel, T* result, int64_t index) const {
    store_each(d, result, [&](const auto& body) HWY_ATTR { body(sum, channel, index); });
  }

 private:
  template <class D, class Each>
  HWY_INLINE void finish_each(D d, const Each& each) const {
    using V = hn::Vec<D>;
    for (size_t step = 0; step < ops_.size(); ++step) {
      const T* vector = static_cast<const T*>(vectors_[step]) + first_channel_;
      if (ops_[step] == ChannelOp::add) {
        with_channels<Add>(d, vector, each);
      } else if (ops_[step] == ChannelOp::multiply) {
        with_channels<Multiply>(d, vector, each);
      } else if (ops_[step] == ChannelOp::subtract) {
        with_channels<Subtract>(d, vector, each);
      } else {
        with_channels<Divide>(d, vector, each);
      }
    }
    if (addend_ != nullptr) {
      each([&](V& sum, int64_t /*channel*/, int64_t index)
               HWY_ATTR { sum = hn::Add(sum, hn::LoadU(d, addend_ + index)); });
    }
    if (clamps_) {
      const V low = hn::Set(d, low_);
      each([&](V& sum, int64_t /*channel*/, int64_t /*index*/)
               HWY_ATTR { sum = at_least(sum, low); });
    }
    if (has_high_) {
      const V high = hn::Set(d, high_);
      each([&](V& sum, int64_t /*channel*/, int64_t /*index*/)
               HWY_ATTR { sum = at_most(sum, high); });
    }
  }

  template <class Op, class D, class Each>
  static HWY_INLINE void with_channels(D d, const T* vector, const Each& each) {
    each([&](hn::Vec<D>& sum, int64_t channel, int64_t /*index*/)
             HWY_ATTR { sum = Op::apply(sum, hn::LoadU(d, vector + channel)); });
  }

  std::span<const ChannelOp> ops_;
  const void* const* vectors_;
  int64_t first_channel_;
  const T* addend_;
  T low_;
  T high_;
  bool clamps_;
  bool has_high_;
};

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
