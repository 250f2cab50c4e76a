// How the stages of a chain call each other.
#if defined(RILLET_CPU_VECTOR_STAGE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RILLET_CPU_VECTOR_STAGE_INL_H_
#undef RILLET_CPU_VECTOR_STAGE_INL_H_
#else
#define RILLET_CPU_VECTOR_STAGE_INL_H_
#endif

#include <type_traits>

#include "backends/cpu/vector/chain.h"
#include "backends/cpu/vector/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {

/// Where a chain stands.
struct Cursor {
  const Stage* stage;
  std::byte* const* operand;
  int64_t index;
  /// The elements in a narrow pack.
  int64_t count;

  HWY_INLINE Cursor next() const { return {stage + 1, operand + 1, index, count}; }
};

/// The base of what a stage does. A subclass has `static P apply(const P& block, Cursor at)`.
struct Action {
  static constexpr int kStages = 1;
  static constexpr bool kMayBeLast = false;
  /// An action may have `static bool accepts(const P& block)`, and leave other blocks to this.
  using Fallback = void;
};

/// A vector as the argument of a stage. Where the whole file is not compiled for AVX, clang passes
/// wide vectors through memory, whatever the function's own target. It passes a matrix in
/// registers.
template <class T>
struct Passed {
  using V = hn::Vec<Tag<T>>;
#if defined(RILLET_MATRIX_TYPES) && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  using Type = T __attribute__((matrix_type(kLanes<T>, 1)));

  static HWY_INLINE Type from(V vector) { return same_bits<Type>(vector); }
  static HWY_INLINE V to_vector(Type passed) { return same_bits<V>(passed); }

  template <class To, class From>
  static HWY_INLINE To same_bits(const From& from) {
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
  }
#else
  using Type = V;

  static HWY_INLINE Type from(V vector) { return vector; }
  static HWY_INLINE V to_vector(Type passed) { return passed; }
#endif
};

template <class T, size_t... kIndex>
struct Stages {
  using P = Pack<T, kIndex...>;
  template <size_t>
  using Argument = typename Passed<T>::Type;
  using Function = void (*)(const Stage*, std::byte* const*, int64_t, int64_t, Argument<kIndex>...);

  static HWY_INLINE void enter(Cursor at, typename P::template Vector<kIndex>... vectors) {
    const auto function = P::kVectors > 1 ? at.stage->code.wide : at.stage->code.narrow;
    reinterpret_cast<Function>(function)(at.stage, at.operand, at.index, at.count,
                                         Passed<T>::from(vectors)...);
  }

  static HWY_INLINE void start(Cursor at) { enter(at, ((void)kIndex, hn::Zero(Tag<T>()))...); }

  /// The call at the end compiles to a jump. If it does not, the length of a loop bounds the depth.
  template <class A>
  static HWY_NOINLINE void run(const Stage* stage, std::byte* const* operand, int64_t index,
                               int64_t count, Argument<kIndex>... vectors) {
    if constexpr (!std::is_void_v<typename A::Fallback>) {
      if (HWY_UNLIKELY(!A::accepts(P(Passed<T>::to_vector(vectors)...)))) {
        return run<typename A::Fallback>(stage, operand, index, count, vectors...);
      }
    }
    const P block =
        A::apply(P(Passed<T>::to_vector(vectors)...), Cursor{stage, operand, index, count});
    if (A::kMayBeLast && !stage[1].code) return;
    enter({stage + A::kStages, operand + A::kStages, index, count}, block.v[kIndex]...);
  }
};

/// The calling conventions of x86-64 and aarch64 pass eight vectors in registers. That many also
/// fill two pipelines with a latency of four.
#if HWY_TARGET != HWY_EMU128
template <class T>
using WideStages = Stages<T, 0, 1, 2, 3, 4, 5, 6, 7>;
#else
// Emulated vectors are arrays, and eight of them are slow to compile.
template <class T>
using WideStages = Stages<T, 0, 1>;
#endif
template <class T>
using NarrowStages = Stages<T, 0>;

template <class T, class A>
StageCode code_of() {
  const typename WideStages<T>::Function wide = WideStages<T>::template run<A>;
  const typename NarrowStages<T>::Function narrow = NarrowStages<T>::template run<A>;
  return {reinterpret_cast<StageCode::Function>(wide),
          reinterpret_cast<StageCode::Function>(narrow)};
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
