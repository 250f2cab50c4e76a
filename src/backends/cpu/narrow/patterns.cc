#include "backends/cpu/narrow/patterns.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/sizes.h"
#include "compiler/view.h"

namespace rillet::cpu {
namespace {

using ir::Opcode;
using ir::ScalarOp;
using ir::Value;

/// Deeper chains of views are not worth following.
constexpr int kDeepestPattern = 8;

/// Whether it holds every difference of two bytes.
bool is_wide_enough(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64 ||
         (is_signed_integer(dtype) && size_of(dtype) > 1);
}

std::optional<CentredBytes> centred_within(Value x, int depth) {
  if (depth == 0 || !is_wide_enough(x.dtype())) return std::nullopt;
  const bool is_view =
      x.instruction().opcode != Opcode::bitcast && compiler::is_view(x.instruction());
  if (x.instruction().is(ScalarOp::convert) && is_byte(operand_of(x, 0).dtype()))
    return CentredBytes{operand_of(x, 0)};
  if (!is_view && !x.instruction().is(ScalarOp::convert) && !x.instruction().is(ScalarOp::subtract))
    return std::nullopt;
  std::optional<CentredBytes> inner = centred_within(operand_of(x, 0), depth - 1);
  if (!inner || x.instruction().is(ScalarOp::convert))
    return inner && !inner->zeros.defined() ? inner : std::nullopt;
  if (is_view) {
    // Zero points for whole rows stay so under a reshape that keeps the rows.
    const bool keeps_rows = x.instruction().opcode == Opcode::reshape && x.rank() > 0 &&
                            inner->bytes.rank() > 0 && x.dim(-1) == inner->bytes.dim(-1);
    if (inner->zeros.defined() && !keeps_rows) return std::nullopt;
    inner->bytes = viewed_like(x, inner->bytes);
    return inner;
  }
  if (inner->zero != 0 || inner->zeros.defined()) return std::nullopt;
  if (const std::optional<int32_t> zero = constant_integer(operand_of(x, 1)))
    return is_in_range(*zero, inner->bytes.dtype())
               ? std::optional(CentredBytes{inner->bytes, *zero})
               : std::nullopt;
  // Only a conversion shows that they are in the range of the bytes, as padding needs.
  Value zeros = operand_of(x, 1);
  if (zeros.instruction().opcode == Opcode::broadcast) zeros = operand_of(zeros, 0);
  if (x.dtype() != DType::int32 || x.rank() == 0 || !zeros.instruction().is(ScalarOp::convert) ||
      operand_of(zeros, 0).dtype() != inner->bytes.dtype())
    return std::nullopt;
  int axis = 0;
  while (axis < x.rank() && zeros.dim(axis) == x.dim(axis)) ++axis;
  if (zeros.dim(-1) != 1 || zeros.shape().slice(axis, x.rank()).num_elements() != 1)
    return std::nullopt;
  return CentredBytes{inner->bytes, 0, zeros};
}

}  // namespace

bool is_in_range(int32_t number, DType byte) {
  return byte == DType::int8 ? std::in_range<int8_t>(number) : std::in_range<uint8_t>(number);
}

std::optional<size_t> side_beside_constant(Value y, ScalarOp op) {
  if (!y.instruction().is(op)) return std::nullopt;
  for (const size_t side : {0, 1}) {
    if (constant_row(operand_of(y, 1 - side)).defined()) return side;
  }
  return std::nullopt;
}

Value viewed_like(Value view, Value operand) {
  ir::Instruction copy = view.instruction();
  copy.type.dtype = operand.dtype();
  copy.operands[0] = operand.id();
  return view.builder().add(std::move(copy));
}

Array constant_row(Value x) {
  const compiler::View view = compiler::view_of(x.builder().module(), x.id());
  const Value base(x.builder(), view.base);
  if (base.instruction().opcode != Opcode::constant || base.dtype() != x.dtype()) return {};
  const int64_t count = base.size();
  const bool is_row = x.rank() > 0 && count == x.dim(-1) &&
                      view.map == compiler::IndexMap{{x.size() / count, 0}, {count, 1}};
  return count == 1 || (is_row && view.offset == 0)
             ? base.instruction().as<Array>().reshaped({count})
             : Array();
}

std::optional<int32_t> constant_integer(Value x) {
  const Array row = constant_row(x);
  if (!row.defined()) return std::nullopt;
  const double first = row.view(0, {}).to_double();
  for (int64_t i = 1; i < row.size(); ++i) {
    if (row.view(i, {}).to_double() != first) return std::nullopt;
  }
  const bool fits = first >= INT32_MIN && first <= INT32_MAX && first == std::floor(first);
  return fits ? std::optional(static_cast<int32_t>(first)) : std::nullopt;
}

std::optional<CentredBytes> as_centred_bytes(Value x) { return centred_within(x, kDeepestPattern); }

std::optional<Rescaling::Match> Rescaling::match(Value y) {
  if (y.dtype() != DType::int32) return std::nullopt;
  Rescaling found;
  for (const ScalarOp op :
       {ScalarOp::maximum, ScalarOp::minimum, ScalarOp::maximum, ScalarOp::add}) {
    const std::optional<size_t> side = side_beside_constant(y, op);
    const std::optional<int32_t> number =
        side ? constant_integer(operand_of(y, 1 - *side)) : std::nullopt;
    if (!number) continue;
    if (op == ScalarOp::maximum) found.low_ = std::max(found.low_, *number);
    if (op == ScalarOp::minimum) found.high_ = *number;
    if (op == ScalarOp::add) found.offset_ = *number;
    y = operand_of(y, *side);
  }

  // convert((convert(x) * factor + select(x < 0, negative nudge, nudge)) >> shift)
  if (found.low_ > found.high_ || !y.instruction().is(ScalarOp::convert)) return std::nullopt;
  const Value shifted = operand_of(y, 0);
  if (shifted.dtype() != DType::int64 || !shifted.instruction().is(ScalarOp::shift_right))
    return std::nullopt;
  const Value sum = operand_of(shifted, 0);
  if (!sum.instruction().is(ScalarOp::add) ||
      !operand_of(sum, 0).instruction().is(ScalarOp::multiply))
    return std::nullopt;
  const Value product = operand_of(sum, 0);
  if (!operand_of(product, 0).instruction().is(ScalarOp::convert)) return std::nullopt;
  const Value x = operand_of(operand_of(product, 0), 0);
  const Value nudge = operand_of(sum, 1);
  const bool is_chosen = nudge.instruction().is(ScalarOp::select);
  if (is_chosen) {
    const Value test = operand_of(nudge, 0);
    if (!test.instruction().is(ScalarOp::less) || operand_of(test, 0).id() != x.id() ||
        constant_integer(operand_of(test, 1)) != 0)
      return std::nullopt;
  }
  std::vector<Ints> rows;
  for (const Value one : {operand_of(product, 1), is_chosen ? operand_of(nudge, 2) : nudge,
                          is_chosen ? operand_of(nudge, 1) : nudge, operand_of(shifted, 1)}) {
    const Array row = constant_row(one);
    if (!row.defined() || x.dtype() != DType::int32) return std::nullopt;
    rows.push_back(row.to_ints());
    found.channels_ = std::max(found.channels_, row.size());
  }

  for (int64_t i = 0; i < found.channels_; ++i) {
    const auto at = [&](int which) { return rows[which][rows[which].size() == 1 ? 0 : i]; };
    const Channel one = found.given_.emplace_back(Channel{at(0), at(1), at(2), at(3)});
    const auto is_fraction = [&](int64_t number) {
      return number >= 0 && number >> one.shift == 0;
    };
    if (one.factor < 0 || one.factor > INT32_MAX || one.shift < 31 || one.shift > 62 ||
        !is_fraction(one.nudge) || !is_fraction(one.negative_nudge))
      return std::nullopt;
    found.doubles_ |= one.shift == 31;
    found.minds_sign_ |= one.nudge != one.negative_nudge;
  }
  // A negative x gives the offset or less with either nudge. So it can be clamped, if it cannot
  // wrap.
  const bool may_wrap = found.offset_ < 0 && found.doubles_;
  if (found.low_ >= found.offset_ && std::abs(int64_t{found.offset_}) < 1 << 30 && !may_wrap)
    found.minds_sign_ = false;
  found.fill_tables(found.channels_);
  return Match{x, std::move(found)};
}

void Rescaling::fill_tables(int64_t channels) {
  const int64_t size = round_up(channels, kMostByteLanes);
  words_.assign(2 * size, 0);
  longs_.assign(3 * size, 0);
  for (int64_t i = 0; i < size; ++i) {
    const Channel& one = given_[std::min(i, std::ssize(given_) - 1)];
    words_[i] = static_cast<int32_t>(one.factor);
    const int64_t doubling = one.shift == 31 ? 1 : 0;
    words_[size + i] = static_cast<int32_t>(one.shift + doubling - 32);
    const int64_t place = i % 2 * size / 2 + i / 2;
    longs_[place] = one.nudge << doubling;
    longs_[size + place] = one.negative_nudge << doubling;
    longs_[2 * size + place] = doubling;
  }
}

Rescaling Rescaling::for_channels(int64_t channels) const {
  Rescaling wide = *this;
  wide.fill_tables(channels);
  return wide;
}

RescalingTables Rescaling::tables() const {
  const size_t size = words_.size() / 2;
  const auto halves = [&](size_t table) {
    return std::array{&longs_[table * size], &longs_[table * size + size / 2]};
  };
  const bool is_plain = !doubles_ && int64_t{high_} - low_ <= UINT8_MAX &&
                        std::max(std::abs(int64_t{offset_}), std::abs(int64_t{low_})) < 1 << 12;
  return {words_.data(), &words_[size], halves(0), halves(1),   halves(2),
          offset_,       low_,          high_,     minds_sign_, is_plain};
}

std::string Rescaling::describe() const {
  std::string text = fmt::format("{}[{},{}]", offset_, low_, high_);
  for (const auto& [factor, nudge, negative_nudge, shift] : given_)
    text += fmt::format(" {:x},{:x},{:x},{}", factor, nudge, negative_nudge, shift);
  return text;
}

}  // namespace rillet::cpu
