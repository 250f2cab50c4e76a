// Reductions with any body, and batch normalisation.
#include "ops/xla/reductions.h"

#include <algorithm>

#include "ops/support/common.h"
#include "ops/xla/layout.h"
#include "rillet/array.h"
#include "rillet/control_flow.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::xla {
namespace {

const char* reduction_op(Combiner combiner, DType dtype) {
  if (combiner == Combiner::add) return "Sum";
  if (combiner == Combiner::multiply) return "Prod";
  if (combiner == Combiner::maximum) return dtype == DType::boolean ? "Any" : "Max";
  if (combiner == Combiner::minimum) return dtype == DType::boolean ? "All" : "Min";
  return nullptr;
}

// The body of JAX's argmax or argmin, with "GT" or "LT": an extreme value, and its least index. A
// NaN beats every number.
std::string extreme_with_index(std::string_view direction) {
  const std::string wins = fmt::format("or({}(0,2),NE(0,0))", direction);
  return fmt::format("select({0},0,2), select(or({0},and(EQ(0,2),LT(1,3))),1,3)", wins);
}

Tensors find_extremes(const Tensor& x, const Tensor& indices, const Ints& axes, bool is_maximum) {
  const char* op = is_maximum ? "Max" : "Min";
  const Tensor is_extreme = x == call(op, {x, axes}, {{"keep_dims", true}}) || x != x;
  const Tensor none = to_tensor(ir::identity_of(ir::ScalarOp::minimum, indices.dtype()));
  return {call(op, {x, axes}), min(where(is_extreme, indices, none), axes)};
}

// Halves the last axis by combining neighbours. An odd element stays as it is.
Tensors combine_pairs(const Tensors& tensors, const Body& body) {
  const Size length = size_along(tensors[0], -1);
  const Size pairs = length / 2;
  Tensors firsts;
  Tensors seconds;
  for (const Tensor& x : tensors) {
    firsts.push_back(sliced(x, -1, 0, pairs, 2));
    seconds.push_back(sliced(x, -1, 1, pairs, 2));
  }
  Tensors results = body(firsts, seconds);
  require(results.size() == tensors.size(), "the body must give {} results", tensors.size());
  const Size odd = length - 2 * pairs;
  for (size_t i = 0; i < results.size() && !odd.is(0); ++i)
    results[i] = concat({results[i], sliced(tensors[i], -1, 2 * pairs, odd)}, -1);
  return results;
}

Tensors reduce_as_tree(Tensors tensors, const Tensors& initial, const Ints& axes,
                       const Body& body) {
  const Ints kept = other_axes(tensors[0].rank(), axes);
  const Sizes sizes = sizes_of(tensors[0]);
  const Sizes outer = picked(sizes, kept);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor rows = reshaped(permuted(tensors[i], joined(kept, axes)),
                                 joined(outer, {product(picked(sizes, axes))}));
    tensors[i] = concat({broadcast(initial[i], joined(outer, {1})), rows}, -1);
  }
  if (!is_known(tensors[0].shape().dim(-1))) {
    tensors = while_loop([](const Tensors& now) { return dim_of(now[0], -1) > 1; },
                         [&](const Tensors& now) { return combine_pairs(now, body); }, tensors);
  }
  while (tensors[0].shape().dim(-1) > 1) tensors = combine_pairs(tensors, body);
  for (Tensor& x : tensors) x = reshaped(x, outer);
  return tensors;
}

Tensors import_reduce(const Site& site) {
  const size_t count = site.inputs.size() / 2;
  const Body body(site, 0);
  Ints axes = site.ints("dimensions");
  std::ranges::sort(axes);
  return reduce_axes(body.promoted(site.input_range(0, count)),
                     body.promoted(site.input_range(count, count)), axes, body);
}

class BatchNorm {
 public:
  explicit BatchNorm(const Site& site)
      : x_(site.input(0)),
        axes_(other_axes(x_.rank(), {site.integer("feature_index")})),
        epsilon_(site.attribute<double>("epsilon")),
        site_(site) {}

  Tensor infer() const { return normalized(site_.input(3), site_.input(4)); }

  Tensors train() const {
    const auto [mean, variance] = moments(x_, axes_);
    return {normalized(mean, variance), mean, variance};
  }

  Tensors differentiate() const {
    const Tensor& upstream = site_.input(4);
    const Tensor inverse = spread(rsqrt(site_.input(3) + epsilon_));
    const Tensor unit = (x_ - spread(site_.input(2))) * inverse;
    const Tensor centred =
        upstream - spread(mean(upstream, axes_)) - unit * spread(mean(upstream * unit, axes_));
    return {centred * (inverse * spread(site_.input(1))), sum(upstream * unit, axes_),
            sum(upstream, axes_)};
  }

 private:
  Tensor spread(const Tensor& features) const {
    Sizes sizes = sizes_of(x_);
    for (const int64_t axis : axes_) sizes[axis] = 1;
    return reshaped(features, sizes);
  }

  Tensor normalized(const Tensor& mean, const Tensor& variance) const {
    return (x_ - spread(mean)) * spread(rsqrt(variance + epsilon_) * site_.input(1)) +
           spread(site_.input(2));
  }

  Tensor x_;
  Ints axes_;
  double epsilon_;
  const Site& site_;
};

}  // namespace

Tensors reduce_axes(Tensors tensors, const Tensors& initial, const Ints& axes, const Body& body) {
  require(!tensors.empty() && tensors.size() == initial.size(),
          "each operand needs an initial value");
  const DType dtype = tensors[0].dtype();
  if (const char* op = reduction_op(body.combiner(), dtype))
    return body(initial, {call(op, {tensors[0], axes})});
  if (tensors.size() == 2 && is_integer(tensors[1].dtype()) &&
      (is_floating(dtype) || is_integer(dtype))) {
    for (const bool is_maximum : {true, false}) {
      if (body.spelling() == extreme_with_index(is_maximum ? "GT" : "LT"))
        return body(initial, find_extremes(tensors[0], tensors[1], axes, is_maximum));
    }
  }
  return reduce_as_tree(std::move(tensors), initial, axes, body);
}

void add_reduction_rules(Rules& rules) {
  rules.add("reduce", import_reduce);
  rules.add("batch_norm_inference", [](const Site& site) { return BatchNorm(site).infer(); });
  rules.add("batch_norm_training", [](const Site& site) { return BatchNorm(site).train(); });
  rules.add("batch_norm_grad", [](const Site& site) { return BatchNorm(site).differentiate(); });
}

}  // namespace rillet::xla
