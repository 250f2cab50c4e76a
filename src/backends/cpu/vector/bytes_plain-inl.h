// What bytes-inl.h needs besides the products of groups, in the compiler's own vectors.

constexpr int kLanes = 4;
using Words = int32_t __attribute__((vector_size(16)));
using Longs = int64_t __attribute__((vector_size(16)));
using Floats = float __attribute__((vector_size(16)));
using Wrapping = uint32_t __attribute__((vector_size(16)));

HWY_INLINE Words widen(const std::byte* from, int64_t count) {
  std::array<uint8_t, kLanes> bytes{};
  count >= kLanes ? std::memcpy(bytes.data(), from, kLanes)
                  : std::memcpy(bytes.data(), from, count);
  return Words{bytes[0], bytes[1], bytes[2], bytes[3]};
}

HWY_INLINE void store_quarters(Words y, std::byte* to, int64_t stride) {
  for (int row = 0; row < 4; ++row) {
    const int32_t four = y[row];
    std::memcpy(to + row * stride, &four, kLanes);
  }
}

/// Adds an offset and clamps, while it narrows four vectors to the quarters of one.
struct ByteBounds {
  using Shorts = int16_t __attribute__((vector_size(16)));
  using Bytes = int8_t __attribute__((vector_size(16)));

  HWY_INLINE ByteBounds(int32_t offset, int32_t low, int32_t high)
      : offset(Words{} + offset), low(Words{} + low), high(Words{} + high) {}

  HWY_INLINE Shorts clamped(Words y) const {
    y += offset;
    y = y > low ? y : low;
    return Shorts(y < high ? y : high);
  }
  HWY_INLINE Bytes narrow_two(Words a, Words b) const {
    return Bytes(__builtin_shufflevector(clamped(a), clamped(b), 0, 2, 4, 6, 8, 10, 12, 14));
  }
  HWY_INLINE Words narrow_four(Words a, Words b, Words c, Words d) const {
    return Words(__builtin_shufflevector(narrow_two(a, b), narrow_two(c, d), 0, 2, 4, 6, 8, 10, 12,
                                         14, 16, 18, 20, 22, 24, 26, 28, 30));
  }

  Words offset;
  Words low;
  Words high;
};

HWY_INLINE void store_narrowed(Words y, std::byte* to, int64_t count) {
  for (int i = 0; i < kLanes && i < count; ++i) to[i] = static_cast<std::byte>(y[i]);
}

/// Four vectors as uint8, in the quarters of one.
HWY_INLINE Words saturate_four(Words a, Words b, Words c, Words d) {
  return ByteBounds(0, 0, UINT8_MAX).narrow_four(a, b, c, d);
}

/// Numbers far from 0 may become others that are far from it.
HWY_INLINE Words rounded(Floats y) {
  constexpr float kWithoutFraction = 0x1.8p23F;
  const Floats far = Floats{} + 0x1p20F;
  y = y < far ? y : far;
  return Words((y > -far ? y : -far) + kWithoutFraction) - Words(Floats{} + kWithoutFraction);
}

HWY_INLINE Longs multiply_even(Words a, Words b) {
  return Longs{int64_t{a[0]} * b[0], int64_t{a[2]} * b[2]};
}
HWY_INLINE Words odd_lanes(const Words& x) { return Words{x[1], x[1], x[3], x[3]}; }
HWY_INLINE Words join_high_halves(Words even, Words odd) {
  return Words{even[1], odd[1], even[3], odd[3]};
}

void look_up(const uint8_t* table, const uint8_t* from, uint8_t* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = table[from[i]];
}
