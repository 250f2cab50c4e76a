// The instruction sets that kernels are compiled for. Include it before any Highway header.
#pragma once

#include "backends/cpu/instruction_sets.h"

#if defined(__aarch64__)
// NEON is always there, so this turns off detection. Highway would otherwise compile for the AES
// extension, which some processors lack, and with which g++ cannot construct an array of vectors.
#define TOOLCHAIN_MISS_SYS_AUXV_H
// Arrays of vectors need a size that is known when they are compiled.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#else
// Each costs build time, and those in between would serve few machines.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#endif

/// The version of a function for this processor. Highway's own dispatch needs its shared library,
/// which in 1.0.3 spends over 3 ms of every process's start on measuring a timer.
#define RILLET_DISPATCH(function) \
  best_version(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))
