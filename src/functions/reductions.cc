#include "rillet/reductions.h"

#include <cmath>
#include <numeric>

#include "core/check.h"
#include "rillet/math.h"

namespace rillet {
namespace {

Tensor reduce(const char* op, const Operand& x, const Operand& axes, const ReduceOptions& options) {
  return call(op, {x, axes}, {{"keep_dims", options.keep_dims}});
}

Tensor cumulative(const char* op, const Operand& x, const Operand& axis,
                  const CumulativeOptions& options) {
  return call(op, {x, axis}, {{"exclusive", options.exclusive}, {"reverse", options.reverse}});
}

Tensor flattened(const Operand& x) { return call("Reshape", {x, {-1}}); }

Tensor constant_of(const Tensor& x) { return call("StopGradient", {x}); }

/// Drops `axes`, which have size 1, unless the options keep them. Squeeze would need them now.
Tensor finish(const Tensor& kept, const Operand& axes, const ReduceOptions& options) {
  return options.keep_dims ? kept : sum(kept, axes);
}

}  // namespace

Tensor all_axes(const Operand& x) {
  if (x.rank() < 0) return call("Range", {0, call("Rank", {x}), 1});
  std::vector<int32_t> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return Tensor::of(axes);
}

Tensor sum(const Operand& x) { return sum(x, all_axes(x)); }
Tensor prod(const Operand& x) { return prod(x, all_axes(x)); }
Tensor mean(const Operand& x) { return mean(x, all_axes(x)); }
Tensor max(const Operand& x) { return max(x, all_axes(x)); }
Tensor min(const Operand& x) { return min(x, all_axes(x)); }
Tensor all(const Operand& x) { return all(x, all_axes(x)); }
Tensor any(const Operand& x) { return any(x, all_axes(x)); }
Tensor count_nonzero(const Operand& x) { return count_nonzero(x, all_axes(x)); }
Tensor logsumexp(const Operand& x) { return logsumexp(x, all_axes(x)); }
Tensor variance(const Operand& x) { return variance(x, all_axes(x)); }
Tensor stddev(const Operand& x) { return stddev(x, all_axes(x)); }
Tensor norm(const Operand& x) { return norm(x, all_axes(x)); }

Tensor sum(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  return reduce("Sum", x, axes, options);
}
Tensor prod(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  return reduce("Prod", x, axes, options);
}
Tensor mean(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  return reduce("Mean", x, axes, options);
}
Tensor max(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  return reduce("Max", x, axes, options);
}
Tensor min(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  return reduce("Min", x, axes, options);
}
Tensor all(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  return reduce("All", x, axes, options);
}
Tensor any(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  return reduce("Any", x, axes, options);
}

Tensor count_nonzero(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  return sum(cast(x != call("ZerosLike", {x}), DType::int64), axes, options);
}

Tensor logsumexp(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  const Tensor peak = max(x, axes, {.keep_dims = true});
  const Tensor shift = constant_of(where(is_finite(peak), peak, 0));
  return log(sum(exp(x - shift), axes, options)) + finish(shift, axes, options);
}

Moments moments(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  require(!is_integer(x.dtype()), "moments need a floating or complex tensor, got {}", x.dtype());
  const Tensor center = mean(x, axes, {.keep_dims = true});
  return {.mean = finish(center, axes, options),
          .variance = mean(real(squared_difference(x, center)), axes, options)};
}

Tensor variance(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  return moments(x, axes, options).variance;
}
Tensor stddev(const Operand& x, const Operand& axes, const ReduceOptions& options) {
  return sqrt(variance(x, axes, options));
}

Tensor norm(const Operand& x, const Operand& axes, const NormOptions& options) {
  require(options.order > 0, "the order of a norm must be positive, got {}", options.order);
  const ReduceOptions reduction{.keep_dims = options.keep_dims};
  if (options.order == 2) return sqrt(sum(real(x * conj(x)), axes, reduction));
  if (options.order == 1) return sum(abs(x), axes, reduction);
  if (std::isinf(options.order)) return max(abs(x), axes, reduction);
  return pow(sum(pow(abs(x), options.order), axes, reduction), 1 / options.order);
}

Tensor argmax(const Operand& x) { return argmax(flattened(x), 0); }
Tensor argmax(const Operand& x, const Operand& axis, const ArgOptions& options) {
  return call("ArgMax", {x, axis}, {{"output_type", options.dtype}});
}
Tensor argmin(const Operand& x) { return argmin(flattened(x), 0); }
Tensor argmin(const Operand& x, const Operand& axis, const ArgOptions& options) {
  return call("ArgMin", {x, axis}, {{"output_type", options.dtype}});
}

Tensor cumsum(const Operand& x, const Operand& axis, const CumulativeOptions& options) {
  return cumulative("Cumsum", x, axis, options);
}
Tensor cumprod(const Operand& x, const Operand& axis, const CumulativeOptions& options) {
  return cumulative("Cumprod", x, axis, options);
}
Tensor cumulative_logsumexp(const Operand& x, const Operand& axis,
                            const CumulativeOptions& options) {
  return cumulative("CumulativeLogsumexp", x, axis, options);
}

}  // namespace rillet
