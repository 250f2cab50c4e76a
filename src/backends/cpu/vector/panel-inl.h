// The shape of a product's panels, for each instruction set.
#if defined(RILLET_CPU_VECTOR_PANEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RILLET_CPU_VECTOR_PANEL_INL_H_
#undef RILLET_CPU_VECTOR_PANEL_INL_H_
#else
#define RILLET_CPU_VECTOR_PANEL_INL_H_
#endif

#include <hwy/highway.h>

namespace rillet::cpu::HWY_NAMESPACE {

/// Six rows of sums, a row of B and an element of A take 15 of 16 registers, or 29 of 32.
inline constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

}  // namespace rillet::cpu::HWY_NAMESPACE

#endif
