// Which of its compiled versions a vector kernel runs in.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace rillet::cpu {

/// Each includes those before it. On aarch64, `portable` is NEON.
enum class InstructionSet : uint8_t { portable, avx2, avx512 };

/// From "avx512", "avx2" or "portable", in either case.
InstructionSet parse_instruction_set(std::string_view name);

/// That of the kernels compiled from now on: the best that the processor has and the environment
/// variable RILLET_MAX_CPU_ISA allows. Only tests assign to it.
InstructionSet& instruction_set();

/// Instructions that only some processors of a set have.
enum class IsaExtension : uint8_t {
  avx_vnni,
  avx512_vnni,
  avx512_bfloat16,
  amx,
  arm_dot_product,
  arm_matrix
};
/// Whether the processor has it, and `instruction_set()` includes the set that it extends.
bool has_extension(IsaExtension extension);

/// The best version that may run. One that was not compiled is null.
template <class Function>
Function* best_version(Function* portable, std::type_identity_t<Function*> avx2,
                       std::type_identity_t<Function*> avx512) {
  if (avx512 != nullptr && instruction_set() >= InstructionSet::avx512) return avx512;
  return avx2 != nullptr && instruction_set() >= InstructionSet::avx2 ? avx2 : portable;
}

}  // namespace rillet::cpu
