// Finding where sums are turned into bytes in float32, as in what `quantize` writes.
#pragma once

#include "backends/cpu/narrow/patterns.h"

namespace rillet::cpu {

/// See `ScalingTables`.
class Scaling {
 public:
  struct Match;
  /// Null unless `y`, which is about to become bytes of this dtype, is such a result of its
  /// `source`.
  static std::optional<Match> match(ir::Value y, DType byte);

  int64_t channels() const { return channels_; }
  ScalingTables tables() const;
  std::string describe() const;

 private:
  bool match_bounds(ir::Value& y, DType byte);

  int64_t channels_ = 0;
  std::vector<float> scales_;
  std::vector<float> shifts_;
  float addend_scale_ = 0;
  int32_t low_ = INT32_MIN;
  int32_t high_ = INT32_MAX;
};

struct Scaling::Match {
  /// float32.
  ir::Value source;
  /// uint8 of the same shape, or undefined.
  ir::Value addend;
  Scaling scaling;
};

}  // namespace rillet::cpu
