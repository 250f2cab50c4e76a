// The stages that have operands in memory.
#include "backends/cpu/vector/chain.h"

#include <array>

#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/chain.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"
#include "backends/cpu/vector/stage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

using ir::ScalarOp;

/// Moves vectors to and from memory that holds `Stored` for each lane: T, or a byte for a mask.
template <class T, class Stored>
struct Memory {
  using D = Tag<T>;
  using V = hn::Vec<D>;
  static constexpr int kStages = 1;
  static constexpr bool kIsFlag = sizeof(Stored) == 1;

  static HWY_INLINE Stored* place(Cursor at) {
    return as<Stored>(*at.operand) + (at.index & at.stage->stride);
  }

  static HWY_INLINE V load(const Stored* from) {
    if constexpr (kIsFlag) {
      const hn::RebindToUnsigned<D> d;
      const auto words =
          hn::PromoteTo(hn::Rebind<uint32_t, D>(), hn::LoadU(hn::Rebind<uint8_t, D>(), from));
      if constexpr (sizeof(T) == 4) {
        return hn::BitCast(D(), hn::VecFromMask(d, hn::Ne(words, hn::Zero(d))));
      } else {
        return hn::BitCast(D(), hn::VecFromMask(d, hn::Ne(hn::PromoteTo(d, words), hn::Zero(d))));
      }
    } else {
      return hn::LoadU(D(), from);
    }
  }

  static HWY_INLINE void store(V x, Stored* to) {
    if constexpr (kIsFlag) {
      const hn::RebindToUnsigned<D> d;
      const hn::Rebind<uint8_t, D> bytes;
      hn::StoreU(hn::TruncateTo(bytes, hn::And(hn::BitCast(d, x), hn::Set(d, 1))), bytes, to);
    } else {
      hn::StoreU(x, D(), to);
    }
  }

  static HWY_INLINE V repeated(Stored element) {
    if constexpr (kIsFlag)
      return hn::VecFromMask(D(), hn::FirstN(D(), element != 0 ? kLanes<T> : 0));
    return hn::Set(D(), element);
  }

  /// Lanes past the end repeat the last element. Going through a buffer would make the load wait
  /// until every earlier store has reached the cache.
  static HWY_NOINLINE V load_part(const Stored* from, int64_t count) {
    V lanes = repeated(from[0]);
    for (int64_t i = 1; i < count; ++i) {
      lanes = hn::IfThenElse(hn::FirstN(D(), i), lanes, repeated(from[i]));
    }
    return lanes;
  }

  static HWY_NOINLINE void store_part(V x, Stored* to, int64_t count) {
    std::array<Stored, kLanes<T>> lanes;
    store(x, lanes.data());
    RILLET_UNROLL
    for (int64_t i = 0; i < kLanes<T>; ++i) {
      if (i < count) to[i] = lanes[i];
    }
  }

  template <size_t... kIndex>
  static HWY_INLINE Pack<T, kIndex...> read(const Pack<T, kIndex...>& /*like*/, Cursor at) {
    using P = Pack<T, kIndex...>;
    const Stored* from = place(at);
    if constexpr (P::kVectors == 1) {
      if (at.count == 1) return P(repeated(*from));
      if (at.count < kLanes<T>) return P(load_part(from, at.count));
    }
    return P(load(from + kIndex * kLanes<T>)...);
  }

  template <size_t... kIndex>
  static HWY_INLINE void write(const Pack<T, kIndex...>& block, Cursor at) {
    Stored* to = place(at);
    if constexpr (sizeof...(kIndex) == 1) {
      if (!kIsFlag && at.count == 1) {
        *to = static_cast<Stored>(hn::GetLane(block.v[0]));
        return;
      }
      if (at.count < kLanes<T>) return store_part(block.v[0], to, at.count);
    }
    (store(block.v[kIndex], to + kIndex * kLanes<T>), ...);
  }
};

template <class T>
struct Numbers {
  static constexpr int kStages = 1;

  template <size_t... kIndex>
  static HWY_INLINE Pack<T, kIndex...> read(const Pack<T, kIndex...>& /*like*/, Cursor at) {
    const auto number = hn::Set(Tag<T>(), as<T>(*at.operand)[at.index * at.stage->stride >> 32U]);
    return Pack<T, kIndex...>(((void)kIndex, number)...);
  }
};

template <class T>
struct SpreadNumbers {
  template <size_t... kIndex>
  static HWY_INLINE Pack<T, kIndex...> read(const Pack<T, kIndex...>& /*like*/, Cursor at) {
    const T* numbers = as<T>(*at.operand);
    const int64_t first = at.index * at.stage->stride;
    const int64_t step = kLanes<T> * at.stage->stride;
    return Pack<T, kIndex...>(hn::Set(Tag<T>(), numbers[(first + kIndex * step) >> 32U])...);
  }
};

template <class First, class Second>
struct Product {
  static constexpr int kStages = 2;

  template <class P>
  static HWY_INLINE P read(const P& like, Cursor at) {
    return First::read(like, at) * Second::read(like, at.next());
  }
};

template <class Operand>
struct Load : Action {
  template <class P>
  static HWY_INLINE P apply(const P& block, Cursor at) {
    return Operand::read(block, at);
  }
};

template <class Operand>
struct Store : Action {
  static constexpr bool kMayBeLast = true;

  template <class P>
  static HWY_INLINE P apply(const P& block, Cursor at) {
    Operand::write(block, at);
    return block;
  }
};

template <ScalarOp kOp, class Operand, bool kIsSwapped>
struct Binary : Action {
  static constexpr int kStages = Operand::kStages;

  template <class P>
  static HWY_INLINE P apply(const P& block, Cursor at) {
    const P other = Operand::read(block, at);
    const P& a = kIsSwapped ? other : block;
    const P& b = kIsSwapped ? block : other;
    using V = typename P::V;
    if constexpr (kOp == ScalarOp::add) return a + b;
    if constexpr (kOp == ScalarOp::subtract) return a - b;
    if constexpr (kOp == ScalarOp::multiply) return a * b;
    if constexpr (kOp == ScalarOp::divide) return a / b;
    if constexpr (kOp == ScalarOp::maximum) return P::template map<Maximum::apply<V>>(a, b);
    if constexpr (kOp == ScalarOp::minimum) return P::template map<Minimum::apply<V>>(a, b);
    if constexpr (kOp == ScalarOp::atan2) return Math<P>::atan2(a, b);
    if constexpr (kOp == ScalarOp::equal) return a.equals(b);
    if constexpr (kOp == ScalarOp::not_equal) return ~a.equals(b);
    if constexpr (kOp == ScalarOp::less) return a < b;
    if constexpr (kOp == ScalarOp::less_equal) return a <= b;
  }
};

template <class IfTrue, class IfFalse>
struct Select : Action {
  static constexpr int kStages = 2;

  template <class P>
  static HWY_INLINE P apply(const P& block, Cursor at) {
    return block.selects(IfTrue::read(block, at), IfFalse::read(block, at.next()));
  }
};

struct Fetch : Action {
  template <class P>
  static HWY_INLINE P apply(const P& block, Cursor at) {
    constexpr int64_t kSize = sizeof(typename P::Element);
    constexpr int64_t kBytes = P::kVectors * kLanes<typename P::Element> * kSize;
    RILLET_UNROLL
    for (int64_t i = 0; i < kBytes; i += kCacheLine) prefetch(*at.operand, at.index * kSize + i);
    return block;
  }
};

template <class T>
class Chains {
 public:
  static ChainFunctions functions() {
    return {kLanes<T>,          kBlock, run, load, store, binary, binary_with_product, select,
            code_of<T, Fetch>()};
  }

 private:
  using Elements = Memory<T, T>;
  using Flags = Memory<T, uint8_t>;
  static constexpr int64_t kBlock = WideStages<T>::P::kVectors * kLanes<T>;

  static void run(const Stage* stages, std::byte* const* operands, int64_t count) {
    int64_t index = 0;
    for (; index + kBlock <= count; index += kBlock) {
      WideStages<T>::start({stages, operands, index, kBlock});
    }
    for (; index < count; index += kLanes<T>) {
      NarrowStages<T>::start({stages, operands, index, count - index});
    }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // The compiler takes the last stage to have done this. Without it, SSE code runs far slower.
    _mm256_zeroupper();
#endif
  }

  static StageCode load(Access operand) {
    if (operand == Access::flags) return code_of<T, Load<Flags>>();
    if (operand == Access::spread_numbers) return code_of<T, Load<SpreadNumbers<T>>>();
    return operand == Access::numbers ? code_of<T, Load<Numbers<T>>>()
                                      : code_of<T, Load<Elements>>();
  }

  static StageCode store(Access operand) {
    return operand == Access::flags ? code_of<T, Store<Flags>>() : code_of<T, Store<Elements>>();
  }

  template <ScalarOp kOp, bool kIsSwapped = false>
  static StageCode with(Access operand) {
    return operand == Access::numbers ? code_of<T, Binary<kOp, Numbers<T>, kIsSwapped>>()
                                      : code_of<T, Binary<kOp, Elements, kIsSwapped>>();
  }
  template <ScalarOp kOp>
  static StageCode ordered(Access operand, bool is_swapped) {
    return is_swapped ? with<kOp, true>(operand) : with<kOp>(operand);
  }

  static StageCode binary(ScalarOp op, Access operand, bool is_swapped) {
    switch (op) {
        // clang-format off
      case ScalarOp::add: return with<ScalarOp::add>(operand);
      case ScalarOp::multiply: return with<ScalarOp::multiply>(operand);
      case ScalarOp::equal: return with<ScalarOp::equal>(operand);
      case ScalarOp::not_equal: return with<ScalarOp::not_equal>(operand);
      case ScalarOp::subtract: return ordered<ScalarOp::subtract>(operand, is_swapped);
      case ScalarOp::divide: return ordered<ScalarOp::divide>(operand, is_swapped);
      case ScalarOp::maximum: return ordered<ScalarOp::maximum>(operand, is_swapped);
      case ScalarOp::minimum: return ordered<ScalarOp::minimum>(operand, is_swapped);
      case ScalarOp::atan2: return ordered<ScalarOp::atan2>(operand, is_swapped);
      case ScalarOp::less: return ordered<ScalarOp::less>(operand, is_swapped);
      case ScalarOp::less_equal: return ordered<ScalarOp::less_equal>(operand, is_swapped);
      default: return {};
        // clang-format on
    }
  }

  template <class Operand>
  static StageCode arithmetic(ScalarOp op, bool is_swapped) {
    if (op == ScalarOp::add) return code_of<T, Binary<ScalarOp::add, Operand, false>>();
    if (op == ScalarOp::multiply) return code_of<T, Binary<ScalarOp::multiply, Operand, false>>();
    if (op != ScalarOp::subtract) return {};
    return is_swapped ? code_of<T, Binary<ScalarOp::subtract, Operand, true>>()
                      : code_of<T, Binary<ScalarOp::subtract, Operand, false>>();
  }
  static StageCode binary_with_product(ScalarOp op, Access factor, bool is_swapped) {
    return factor == Access::numbers ? arithmetic<Product<Elements, Numbers<T>>>(op, is_swapped)
                                     : arithmetic<Product<Elements, Elements>>(op, is_swapped);
  }

  template <class IfTrue>
  static StageCode select_with(Access if_false) {
    return if_false == Access::numbers ? code_of<T, Select<IfTrue, Numbers<T>>>()
                                       : code_of<T, Select<IfTrue, Elements>>();
  }
  static StageCode select(Access if_true, Access if_false) {
    return if_true == Access::numbers ? select_with<Numbers<T>>(if_false)
                                      : select_with<Elements>(if_false);
  }
};

}  // namespace

const ChainFunctions* find_chains(DType dtype) {
  static const std::array kFunctions = {Chains<float>::functions(), Chains<double>::functions()};
  return &kFunctions[dtype == DType::float32 ? 0 : 1];
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

const ChainFunctions& find_chain_functions(DType dtype) {
  return *RILLET_DISPATCH(find_chains)(dtype);
}

}  // namespace rillet::cpu
#endif
