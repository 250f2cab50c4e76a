// What bytes-inl.h needs besides the products of groups, in the compiler's own vectors.

constexpr int kLanes = 4;
using Words = int32_t __attribute__((vector_size(16)));
using Longs = int64_t __attribute__((vector_size(16)));
using Wrapping = uint32_t __attribute__((vector_size(16)));

template <bool kSigned>
HWY_INLINE Words widen(const std::byte* from, int64_t count) {
  std::array<std::conditional_t<kSigned, int8_t, uint8_t>, kLanes> bytes{};
  count >= kLanes ? std::memcpy(bytes.data(), from, kLanes)
                  : std::memcpy(bytes.data(), from, count);
  return Words{bytes[0], bytes[1], bytes[2], bytes[3]};
}

HWY_INLINE Words add_pair_products(Words sums, Words left, Words weights) {
  return Words(Wrapping(sums) + Wrapping(left) * Wrapping(Words(Wrapping(weights) << 16U) >> 16));
}

HWY_INLINE void store_narrowed(Words y, std::byte* to, int64_t count) {
  for (int i = 0; i < kLanes && i < count; ++i) to[i] = static_cast<std::byte>(y[i]);
}

HWY_INLINE Longs multiply_even(Words a, Words b) {
  return Longs{int64_t{a[0]} * b[0], int64_t{a[2]} * b[2]};
}
HWY_INLINE Words join_low_halves(Words even, Words odd) {
  return Words{even[0], odd[0], even[2], odd[2]};
}

void look_up(const uint8_t* table, const uint8_t* from, uint8_t* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = table[from[i]];
}
