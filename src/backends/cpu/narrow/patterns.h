// Finding the arithmetic of quantised models among ordinary instructions.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/cpu/vector/bytes.h"
#include "ir/builder.h"

namespace rillet::cpu {

inline bool is_byte(DType dtype) { return dtype == DType::int8 || dtype == DType::uint8; }
bool is_in_range(int32_t number, DType byte);

inline ir::Value operand_of(ir::Value x, size_t index) {
  return {x.builder(), x.instruction().operands[index]};
}
/// The instruction of a view, applied to another value of its operand's shape.
ir::Value viewed_like(ir::Value view, ir::Value operand);
/// The elements of a constant, if `x` repeats them in each row or has one throughout.
Array constant_row(ir::Value x);
/// For `x op constant` in either order, the place of x.
std::optional<size_t> side_beside_constant(ir::Value y, ir::ScalarOp op);
/// The whole number that a constant has throughout, if that fits int32.
std::optional<int32_t> constant_integer(ir::Value x);

/// A value that is bytes minus a zero point, in a wider dtype.
struct CentredBytes {
  ir::Value bytes;
  int32_t zero = 0;
  /// If defined, a run computes the zero points instead: int32, with size 1 along the last axes.
  ir::Value zeros = {};
};
std::optional<CentredBytes> as_centred_bytes(ir::Value x);

/// An int32 value times fixed-point numbers, with the results perhaps shifted and clamped.
class Rescaling {
 public:
  struct Match;
  /// Null unless `y` is such a result, of its `source`.
  static std::optional<Match> match(ir::Value y);

  RescalingTables tables() const;
  /// 1 if all have the same numbers.
  int64_t channels() const { return channels_; }
  bool clamps() const { return low_ != INT32_MIN || high_ != INT32_MAX; }
  /// Whether it is exactly half of any even number.
  bool halves() const {
    return channels_ == 1 && given_[0].factor == 1 << 30 && given_[0].shift == 31 && offset_ == 0 &&
           !clamps();
  }
  /// With a copy of a single channel's numbers for each of these.
  Rescaling for_channels(int64_t channels) const;
  std::string describe() const;

 private:
  struct Channel {
    int64_t factor;
    int64_t nudge;
    int64_t negative_nudge;
    int64_t shift;
  };

  void fill_tables(int64_t channels);

  std::vector<Channel> given_;
  int64_t channels_ = 1;
  int32_t offset_ = 0;
  int32_t low_ = INT32_MIN;
  int32_t high_ = INT32_MAX;
  bool minds_sign_ = false;
  bool doubles_ = false;
  std::vector<int32_t> words_;
  std::vector<int64_t> longs_;
};

struct Rescaling::Match {
  ir::Value source;
  Rescaling rescaling;
};

}  // namespace rillet::cpu
