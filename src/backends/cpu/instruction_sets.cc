#include "backends/cpu/instruction_sets.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <string>

#include "core/check.h"
#include "core/system.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace rillet::cpu {
namespace {

InstructionSet best_on_this_processor() {
#if defined(__x86_64__)
  __builtin_cpu_init();  // A static initialiser may come here before the compiler's own has run.
  if (__builtin_cpu_supports("x86-64-v4")) return InstructionSet::avx512;
  if (__builtin_cpu_supports("x86-64-v3")) return InstructionSet::avx2;
#endif
  return InstructionSet::portable;
}

#if defined(__x86_64__)
/// For bytes and for bfloat16.
bool has_amx() {
  constexpr unsigned kBits = 1U << 22U | 1U << 24U | 1U << 25U;
  std::array<unsigned, 4> registers{};
  auto& [eax, ebx, ecx, edx] = registers;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (edx & kBits) == kBits &&
         system::may_use_amx();
}
#endif

InstructionSet best_allowed() {
  const char* limit = std::getenv("RILLET_MAX_CPU_ISA");
  return limit == nullptr || *limit == '\0' ? InstructionSet::avx512 : parse_instruction_set(limit);
}

}  // namespace

InstructionSet parse_instruction_set(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(uint8_t(letter)));
  if (lower == "avx512") return InstructionSet::avx512;
  if (lower == "avx2") return InstructionSet::avx2;
  if (lower == "portable") return InstructionSet::portable;
  fail("RILLET_MAX_CPU_ISA must be avx512, avx2 or portable, but it is '{}'", name);
}

InstructionSet& instruction_set() {
  static InstructionSet chosen = std::min(best_on_this_processor(), best_allowed());
  return chosen;
}

bool has_extension(IsaExtension extension) {
  if (extension == IsaExtension::arm_dot_product) return system::has_arm_dot_product();
  if (extension == IsaExtension::arm_matrix) return system::has_arm_matrix_products();
#if defined(__x86_64__)
  if (extension == IsaExtension::avx_vnni)
    return instruction_set() >= InstructionSet::avx2 && __builtin_cpu_supports("avxvnni");
  if (instruction_set() < InstructionSet::avx512) return false;
  if (extension == IsaExtension::avx512_vnni) return __builtin_cpu_supports("avx512vnni");
  if (extension == IsaExtension::avx512_bfloat16) return __builtin_cpu_supports("avx512bf16");
  static const bool amx = has_amx();
  return amx;
#else
  return false;
#endif
}

}  // namespace rillet::cpu
