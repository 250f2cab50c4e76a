// The inner loops for tensors of int8 and uint8. All are exact, and sums wrap around as int32 does.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace rillet::cpu {

/// The most lanes of int32 that any version has. Tables with an entry for each channel are filled
/// up to a multiple of it.
inline constexpr int64_t kMostByteLanes = 16;

/// clamp(((x * factor + nudge) >> (32 + shift)) + offset) in 64 bits, with numbers for each
/// channel. The nudge depends on the sign of x.
struct RescalingTables {
  const int32_t* factors;
  const int32_t* shifts;
  /// Each has the even channels, and then the odd ones, since products are taken so.
  std::array<const int64_t*, 2> nudges;
  std::array<const int64_t*, 2> negative_nudges;
  /// 1 where the product must be doubled first, to make up for a shift of only 31.
  std::array<const int64_t*, 2> doublings;
  int32_t offset;
  int32_t low;
  int32_t high;
  /// False if the first nudge would do for negative x too.
  bool minds_sign;
  /// Whether nothing is doubled, the bounds span at most a byte, and the offset is near them.
  bool is_plain;
};

/// clamp(round(x * scale + shift + addend * addend_scale)) in float32, with a rounding after each
/// step. The numbers are finite, and the bounds span at most a byte.
struct ScalingTables {
  /// For each channel.
  const float* scales;
  const float* shifts;
  float addend_scale;
  int32_t low;
  int32_t high;
  /// Whether the bounds are those of uint8, and whatever is rounded fits int32.
  bool is_plain;
};

/// Where sums go, and what happens to them on the way.
struct ByteResult {
  /// Null for none. It is indexed by the channel.
  const int32_t* bias;
  /// With one of these the result is bytes, and otherwise int32.
  const RescalingTables* rescaling;
  const ScalingTables* scaling;
  /// Null, or uint8 that lie as the result does.
  const std::byte* addend;
  /// Channel 0 of the first row.
  std::byte* data;
  /// The elements of a row.
  int64_t channels;
};

/// Copies rows of a left operand, which are runs of bytes, into the form that `multiply` reads. An
/// int8 becomes 128 more, or a uint8 128 less, if that form has the other sign.
struct ByteStaging {
  const std::byte* from;
  const int64_t* row_offsets;
  int64_t rows;
  const int64_t* run_offsets;
  int64_t runs;
  int64_t run_length;
  bool is_signed;
  std::byte* to;
  int64_t stride;
  /// If not null, it gets the sum of each row's staged elements.
  int32_t* sums;
};

/// Staged rows times panels. A panel has, for each group along the depth, that group of each of its
/// columns, and then each column's sum as int32. Only the last panel may be narrower.
struct ByteBlock {
  const std::byte* a;
  int64_t a_stride;
  int64_t rows;
  int64_t groups;
  const std::byte* panels;
  int64_t first_column;
  int64_t end_column;
  /// The left operand's zero point as it is staged: one for all rows, unless `row_zeros` has them.
  int32_t zero;
  const int32_t* row_zeros;
  /// Null, or what to add to each row.
  const int32_t* row_terms;
  ByteResult result;
};

/// Makes a word of the elements at each place of up to `tap_group` rows, staged as for `multiply`.
/// It may write `kMostByteLanes` words more.
struct ByteInterleaving {
  std::array<const std::byte*, 4> from;
  int64_t rows;
  int64_t count;
  bool is_signed;
  std::byte* to;
};

/// Some pixels of a depthwise convolution, from interleaved rows. A tap is a word of those.
struct ByteWindows {
  const std::byte* x;
  int64_t pixels;
  int64_t pixel_stride;
  const int64_t* tap_offsets;
  int64_t taps;
  /// int8 [taps, channels filled up, tap_group].
  const std::byte* weights;
  ByteResult result;
};

/// rescaling(a + b) or rescaling(a * b), where each is (byte - zero) * factor, perhaps rescaled.
/// The factor is a power of 2.
struct BytePairs {
  struct Term {
    const std::byte* data;
    /// Whether those are int32 that are ready for use.
    bool is_wide;
    bool is_signed;
    int32_t zero;
    int32_t factor;
    const RescalingTables* rescaling;
  };

  std::array<Term, 2> terms;
  enum class Combiner : uint8_t { add, subtract, multiply } combiner;
  const RescalingTables* rescaling;
  std::byte* to;
  int64_t count;
};

struct ByteFunctions {
  const char* name;
  int64_t lanes;
  int64_t panel_width;
  /// How many elements along the depth an instruction takes for one sum.
  int64_t group;
  /// The same for a depthwise convolution.
  int64_t tap_group;
  /// The depth is filled up with zero weights, and staged rows with anything, to multiples of
  /// these.
  int64_t depth_unit;
  int64_t row_unit;
  int64_t staged_size;
  bool stages_signed;

  void (*stage)(const ByteStaging& staging);
  void (*multiply)(const ByteBlock& block);
  void (*interleave)(const ByteInterleaving& interleaving);
  void (*convolve_depthwise)(const ByteWindows& windows);
  void (*combine)(const BytePairs& pairs);
  void (*look_up)(const uint8_t* table, const uint8_t* from, uint8_t* to, int64_t count);
};

/// The best for `instruction_set()`.
const ByteFunctions& find_byte_functions();

// Each version. One that is for another architecture is null.
const ByteFunctions* portable_byte_functions();
const ByteFunctions* avx2_byte_functions();
const ByteFunctions* avx_vnni_byte_functions();
const ByteFunctions* avx512_vnni_byte_functions();
const ByteFunctions* amx_byte_functions();
const ByteFunctions* arm_dot_product_byte_functions();
const ByteFunctions* arm_matrix_byte_functions();

}  // namespace rillet::cpu
