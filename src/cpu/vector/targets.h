// The instruction sets that kernels are compiled for. Include it before any Highway header.
#pragma once

// Each costs build time, and those in between would serve few machines.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
