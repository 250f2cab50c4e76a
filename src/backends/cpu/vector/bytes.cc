// The portable version of bytes.h, and the choice among all.
#include "backends/cpu/vector/bytes.h"

#include <hwy/base.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/vector/matrix_units.h"

namespace rillet::cpu {
namespace portable {
namespace {

#include "backends/cpu/vector/bytes_plain-inl.h"

constexpr int kGroup = 1;
constexpr int kRegisters = 16;
using Staged = uint32_t;

HWY_INLINE Words load_weights(const std::byte* from) { return (widen(from, kLanes) ^ 0x80) - 0x80; }

HWY_INLINE Words add_group_products(Words sums, Words left, Words weights) {
  return Words(Wrapping(sums) + Wrapping(left) * Wrapping(weights));
}
HWY_INLINE Words add_tap_products(Words sums, Words left, Words weights) {
  return add_group_products(sums, left, weights);
}

#include "backends/cpu/vector/bytes-inl.h"

constexpr ByteFunctions kFunctions = functions_named("portable");

}  // namespace
}  // namespace portable

const ByteFunctions* portable_byte_functions() { return &portable::kFunctions; }

const ByteFunctions& find_byte_functions() {
  if (has_extension(IsaExtension::avx512_vnni)) {
    return find_matrix_unit(UnitOperands::bytes) != nullptr ? *amx_byte_functions()
                                                            : *avx512_vnni_byte_functions();
  }
  if (has_extension(IsaExtension::arm_matrix)) return *arm_matrix_byte_functions();
  if (has_extension(IsaExtension::avx_vnni)) return *avx_vnni_byte_functions();
  if (has_extension(IsaExtension::arm_dot_product)) return *arm_dot_product_byte_functions();
  return instruction_set() >= InstructionSet::avx2 ? *avx2_byte_functions()
                                                   : *portable_byte_functions();
}

}  // namespace rillet::cpu
