#include "backends/cpu/narrow/scaling.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "backends/cpu/sizes.h"

namespace rillet::cpu {
namespace {

using ir::ScalarOp;
using ir::Value;

/// If `y` is `x op constant`, makes it x and gives the constant's row, filled up. Otherwise the row
/// has only `neutral`.
std::vector<float> peel(Value& y, ScalarOp op, int64_t channels, float neutral) {
  std::vector<float> numbers(channels, neutral);
  if (const std::optional<size_t> side = side_beside_constant(y, op)) {
    const Array row = constant_row(operand_of(y, 1 - *side));
    for (int64_t i = 0; i < channels; ++i) numbers[i] = row.data<float>()[row.size() == 1 ? 0 : i];
    y = operand_of(y, *side);
  }
  numbers.resize(round_up(channels, kMostByteLanes), numbers.back());
  return numbers;
}

/// So that no step can overflow.
constexpr float kLargestNumber = 1e20F;

bool are_below(const std::vector<float>& numbers, float limit) {
  return std::ranges::all_of(numbers, [=](float number) { return std::abs(number) < limit; });
}

/// The uint8 and the number, if `x` is their product.
std::optional<std::pair<Value, float>> as_addend(Value x) {
  const std::vector<float> scales = peel(x, ScalarOp::multiply, x.dim(-1), 1);
  if (!x.instruction().is(ScalarOp::convert) || operand_of(x, 0).dtype() != DType::uint8 ||
      !are_below(scales, kLargestNumber) ||
      std::ranges::count(scales, scales[0]) < std::ssize(scales))
    return std::nullopt;
  return std::pair(operand_of(x, 0), scales[0]);
}

}  // namespace

bool Scaling::match_bounds(Value& y, DType byte) {
  for (const ScalarOp op : {ScalarOp::maximum, ScalarOp::minimum, ScalarOp::maximum}) {
    const std::optional<size_t> side = side_beside_constant(y, op);
    const std::optional<int32_t> bound =
        side ? constant_integer(operand_of(y, 1 - *side)) : std::nullopt;
    if (!bound) continue;
    if (op == ScalarOp::maximum) low_ = std::max(low_, *bound);
    if (op == ScalarOp::minimum) high_ = *bound;
    y = operand_of(y, *side);
  }
  return low_ <= high_ && is_in_range(low_, byte) && is_in_range(high_, byte);
}

std::optional<Scaling::Match> Scaling::match(Value y, DType byte) {
  Scaling found;
  if (y.dtype() != DType::float32 || y.rank() == 0 || !found.match_bounds(y, byte) ||
      !y.instruction().is(ScalarOp::round))
    return std::nullopt;
  y = operand_of(y, 0);
  Value addend;
  for (size_t side = 0; side < 2 && !addend.defined() && y.instruction().is(ScalarOp::add);
       ++side) {
    if (const auto term = as_addend(operand_of(y, side))) {
      std::tie(addend, found.addend_scale_) = *term;
      y = operand_of(y, 1 - side);
    }
  }
  found.channels_ = y.dim(-1);
  found.shifts_ = peel(y, ScalarOp::add, found.channels_, 0);
  found.scales_ = peel(y, ScalarOp::multiply, found.channels_, 1);
  if (!are_below(found.shifts_, kLargestNumber) || !are_below(found.scales_, kLargestNumber))
    return std::nullopt;
  return Match{y, addend, std::move(found)};
}

ScalingTables Scaling::tables() const {
  const bool fits_int32 =
      are_below(scales_, 0.9F) && are_below(shifts_, 1e8F) && std::abs(addend_scale_) < 1e5F;
  return {scales_.data(), shifts_.data(), addend_scale_,
          low_,           high_,          fits_int32 && low_ == 0 && high_ == UINT8_MAX};
}

std::string Scaling::describe() const {
  return fmt::format("{} {} {} [{},{}]", fmt::join(scales_, ","), fmt::join(shifts_, ","),
                     addend_scale_, low_, high_);
}

}  // namespace rillet::cpu
