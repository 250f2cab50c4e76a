// bytes.h with Arm's dot-product instructions.
#include <hwy/base.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "backends/cpu/vector/bytes.h"

#if defined(__aarch64__)
HWY_PUSH_ATTRIBUTES("arch=armv8.2-a+dotprod")
namespace rillet::cpu::arm_dot_product {
namespace {

#include "backends/cpu/vector/bytes_plain-inl.h"

constexpr int kGroup = 4;
constexpr int kRegisters = 32;
using Staged = int8_t;

HWY_INLINE Words load_weights(const std::byte* from) {
  Words weights;
  std::memcpy(&weights, from, sizeof(weights));
  return weights;
}

HWY_INLINE Words add_group_products(Words sums, Words left, Words weights) {
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(left), "w"(weights));
  return sums;
}
HWY_INLINE Words add_tap_products(Words sums, Words left, Words weights) {
  return add_group_products(sums, left, weights);
}

#include "backends/cpu/vector/bytes-inl.h"

constexpr ByteFunctions kFunctions = functions_named("Arm dot product");

}  // namespace
}  // namespace rillet::cpu::arm_dot_product
HWY_POP_ATTRIBUTES

const rillet::cpu::ByteFunctions* rillet::cpu::arm_dot_product_byte_functions() {
  return &arm_dot_product::kFunctions;
}
#else
const rillet::cpu::ByteFunctions* rillet::cpu::arm_dot_product_byte_functions() { return nullptr; }
#endif
