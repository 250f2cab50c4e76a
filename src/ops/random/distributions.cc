#include "ops/random/distributions.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "core/dispatch.h"
#include "ops/random/random_draws.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

/// The stream's first `count` words.
Value words(const RandomStream& stream, int64_t count) {
  const Value blocks = random_bits(stream.key, stream.counter, checked_add(count, 3) / 4);
  return slice_axis(reshape(blocks, {blocks.size()}), 0, 0, count);
}

int mantissa_bits(DType dtype) {
  if (is_half(dtype)) return dtype == DType::float16 ? 10 : 7;
  return dtype == DType::float32 ? 23 : 52;
}

/// As many random bits as a mantissa holds, read as a fraction.
Value unit_interval(const RandomStream& stream, DType dtype, int64_t count) {
  const double steps = std::ldexp(1.0, mantissa_bits(dtype));
  if (dtype != DType::float64) {
    const Value mantissas = bitcast(words(stream, count), {DType::int32, {count}}) & (steps - 1);
    return convert(convert(mantissas, DType::float32) * (1 / steps), dtype);
  }
  const Value pairs = convert(reshape(words(stream, 2 * count), {count, 2}), DType::int64);
  const Value high = binary(ScalarOp::shift_left, slice_axis(pairs, 1, 0, 1), 32);
  const Value mantissas = (high | slice_axis(pairs, 1, 1, 1)) & (steps - 1);
  return reshape(convert(mantissas, dtype) * (1 / steps), {count});
}

/// The normal draws that a stream of uniform ones turns into, in pairs along the last axis.
Value box_muller(Value pairs) {
  const int axis = pairs.rank() - 1;
  const Value radius = sqrt(-2 * log(maximum(slice_axis(pairs, axis, 0, 1), kLeastUniform)));
  const Value angle = slice_axis(pairs, axis, 1, 1) * (2 * std::numbers::pi);
  return ir::concat({unary(ScalarOp::sin, angle) * radius, unary(ScalarOp::cos, angle) * radius},
                    axis);
}

DType arithmetic_dtype(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

Value host_function(const char* name, const Type& result, const std::vector<Value>& operands,
                    ir::HostFunction function) {
  return operands[0].builder().host_call({name, std::move(function), {result}}, operands)[0];
}

/// Rejection takes a varying number of words. So that any part can be computed on its own, each
/// block's worth of results starts at a fixed place in the stream.
template <class T>
void fill_truncated_normal(std::span<const Array> stream, std::span<T> results) {
  constexpr size_t kGroup = 4 * sizeof(uint32_t) / sizeof(T);
  constexpr size_t kBlocksPerResult = 64;
  for (size_t next = 0; next < results.size();) {
    RandomDraws draws(stream, next * kBlocksPerResult);
    for (const size_t end = std::min(next + kGroup, results.size()); next < end;) {
      for (const T draw : draws.normal_pair<T>()) {
        if (std::abs(draw) < 2 && next < end) results[next++] = draw;
      }
    }
  }
}

}  // namespace

Value uniform(const RandomStream& stream, const Type& type) {
  return reshape(unit_interval(stream, type.dtype, type.shape.num_elements()), type.shape);
}

Value uniform_bits(const RandomStream& stream, const Type& type) {
  return bitcast(words(stream, static_cast<int64_t>(type.bytes() / sizeof(uint32_t))), type);
}

Value uniform_integers(const RandomStream& stream, const Shape& shape, Value low, Value high) {
  if (shape.num_elements() > 0) {
    low.builder().check({low < high, low, high}, [](std::span<const Array> operands) {
      if (operands[0].item<bool>()) return;
      fail("minval must be less than maxval, got {} and {}", operands[1].to_int(),
           operands[2].to_int());
    });
  }
  // Unsigned, since the width of the range may not fit the signed dtype.
  const DType bits = size_of(low.dtype()) == sizeof(uint32_t) ? DType::uint32 : DType::uint64;
  const Value offsets = uniform_bits(stream, {bits, shape}) % bitcast(high - low, {bits, {}});
  return low + bitcast(offsets, {low.dtype(), shape});
}

Value normal(const RandomStream& stream, const Type& type) {
  const int64_t count = type.shape.num_elements();
  const Value draws =
      box_muller(uniform(stream, {arithmetic_dtype(type.dtype), {count / 2 + count % 2, 2}}));
  const Value wanted = slice_axis(reshape(draws, {draws.size()}), 0, 0, count);
  return convert(reshape(wanted, type.shape), type.dtype);
}

Value truncated_normal(const RandomStream& stream, const Type& type) {
  const Value draws = host_function(
      "truncated_normal", {arithmetic_dtype(type.dtype), type.shape}, {stream.key, stream.counter},
      [](std::span<const Array> operands, std::span<Array> results) {
        dispatch(kFloatTypes, results[0].dtype(),
                 [&]<class T>() { fill_truncated_normal(operands, results[0].mutable_data<T>()); });
      });
  return convert(draws, type.dtype);
}

Value permutation(const RandomStream& stream, int64_t count) {
  return host_function("permutation", {DType::int64, {count}}, {words(stream, count)},
                       [](std::span<const Array> operands, std::span<Array> results) {
                         const std::span<const uint32_t> bits = operands[0].data<uint32_t>();
                         const std::span<int64_t> order = results[0].mutable_data<int64_t>();
                         std::iota(order.begin(), order.end(), 0);
                         for (size_t i = 0; i < order.size(); ++i) {
                           std::swap(order[i], order[i + bits[i] % (order.size() - i)]);
                         }
                       });
}

Value categorical(const RandomStream& stream, Value logits, int64_t count) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Shape shape = {logits.dim(0), count};
  const int64_t classes = logits.dim(1);
  logits = convert(logits, DType::float64);
  const Value possible = abs(logits) < kInfinity;
  const Value greatest = reduce(ScalarOp::maximum, select(possible, logits, -kInfinity), {1}, true);
  const Value cumulative =
      scan(select(possible, exp(logits - greatest), 0), {.combiner = ScalarOp::add, .axis = 1});
  const Value draws =
      uniform(stream, {DType::float64, shape}) * slice_axis(cumulative, 1, classes - 1, 1);
  return host_function("categorical", {DType::int64, shape}, {cumulative, draws},
                       [classes, count](std::span<const Array> operands, std::span<Array> results) {
                         const std::span<int64_t> chosen = results[0].mutable_data<int64_t>();
                         for (int64_t i = 0; i < std::ssize(chosen); ++i) {
                           const auto row =
                               operands[0].data<double>().subspan(i / count * classes, classes);
                           const double draw = operands[1].data<double>()[i];
                           chosen[i] = std::upper_bound(row.begin(), row.end(), draw) - row.begin();
                         }
                       });
}

}  // namespace rillet::ops
