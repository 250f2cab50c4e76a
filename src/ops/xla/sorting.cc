// Sorts with any comparator. Each finds a stable order first, and gathers by it, which has a
// gradient.
#include <algorithm>

#include "ops/support/common.h"
#include "ops/xla/body.h"
#include "ops/xla/elementwise.h"
#include "ops/xla/layout.h"
#include "rillet/array.h"
#include "rillet/control_flow.h"
#include "rillet/gradients.h"
#include "rillet/math.h"

namespace rillet::xla {
namespace {

Tensor in_order(const Tensor& rows, const Tensor& order) {
  return gather(rows, order, {.axis = -1, .batch_dims = rows.rank() - 1});
}

Tensor row_length(const Tensor& rows) { return cast(size_along(rows, -1).tensor(), DType::int32); }

// A comparator takes the two elements of each operand in turn.
Tensors interleaved(const Tensors& firsts, const Tensors& seconds) {
  Tensors both;
  for (size_t i = 0; i < firsts.size(); ++i) both.insert(both.end(), {firsts[i], seconds[i]});
  return both;
}

// A comparator that compares keys, each of which is a formula of one element, one after the other.
class KeyedComparator {
 public:
  explicit KeyedComparator(const Body& body) : body_(body) {
    if (body.result_ids().size() != 1 || !find_keys(body.result_ids()[0])) keys_.clear();
  }

  bool is_keyed() const { return !keys_.empty(); }

  // Stable passes from the last key to the first.
  Tensor order(const Tensors& rows) const {
    Tensor order;
    for (auto key = keys_.rbegin(); key != keys_.rend(); ++key) {
      Tensor values = body_.apply(interleaved(rows, rows), {(*key)->operands[0]})[0];
      if (is_floating(values.dtype()) && !is_total_order(**key))
        values = where(values == 0, 0, values);
      values = ordered_integers(values);
      if (direction_of(**key) == "LT") values = ~values;
      if (order.defined()) values = in_order(values, order);
      const Tensor pass = operation("TopKV2", {values, row_length(values)}).output(1);
      order = order.defined() ? in_order(order, pass) : pass;
    }
    return order;
  }

 private:
  static constexpr size_t kMostKeys = 64;

  const stablehlo::Operation* binary_op(int64_t id, std::string_view name) const {
    const stablehlo::Operation* op = body_.source_of(id);
    return op != nullptr && op->name == name && op->operands.size() == 2 ? op : nullptr;
  }

  // The key's formula, if a comparison has the same one of the first and of the second element.
  std::string key_of(const stablehlo::Operation* compare) const {
    if (compare == nullptr) return "";
    const auto spell = [&](size_t side) {
      return body_.spell(compare->operands[side], [side](size_t argument) {
        return argument % 2 == side ? std::to_string(argument / 2) : fmt::format("other{}", side);
      });
    };
    const std::string key = spell(0);
    return !key.empty() && key == spell(1) ? key + (is_total_order(*compare) ? " total" : "") : "";
  }

  bool add_key(const stablehlo::Operation* compare) {
    if (key_of(compare).empty() || !direction_of(*compare).ends_with('T')) return false;
    keys_.push_back(compare);
    return keys_.size() <= kMostKeys;
  }

  // Matches "less", or "less, or equal and the rest".
  bool find_keys(int64_t id) {
    const stablehlo::Operation* either = binary_op(id, "or");
    if (either == nullptr) return add_key(binary_op(id, "compare"));
    const stablehlo::Operation* both = binary_op(either->operands[1], "and");
    if (both == nullptr || !add_key(binary_op(either->operands[0], "compare"))) return false;
    const stablehlo::Operation* tie = binary_op(both->operands[0], "compare");
    return key_of(tie) == key_of(keys_.back()) && direction_of(*tie) == "EQ" &&
           find_keys(both->operands[1]);
  }

  const Body& body_;
  std::vector<const stablehlo::Operation*> keys_;
};

// A bitonic network in the form in which every exchange puts the lesser element first. So it sorts
// any length, as if greater elements followed.
Tensor order_by_network(const Tensors& rows, const Body& body) {
  const Tensor length = row_length(rows[0]);
  const Tensor places = range(length);
  const auto exchange = [&](const Tensors& state) -> Tensors {
    const Tensor& own = state[0];
    const Tensor& block = state[1];
    const Tensor& distance = state[2];
    const Tensor mirrored = places ^ where(distance * 2 == block, block - 1, distance);
    const Tensor partners = where(mirrored < length, mirrored, places);
    const Tensor other = gather(own, partners, {.axis = -1});
    Tensors a;
    Tensors b;
    for (const Tensor& x : rows) {
      a.push_back(in_order(stop_gradient(x), own));
      b.push_back(in_order(stop_gradient(x), other));
    }
    const Tensor a_less = body.apply(interleaved(a, b))[0];
    const Tensor b_less = body.apply(interleaved(b, a))[0];
    const Tensor is_first = where(a_less == b_less, own < other, a_less);
    const Tensor is_merged = distance == 1;
    return {where(is_first == (places < partners), own, other), where(is_merged, block * 2, block),
            where(is_merged, block, right_shift(distance, 1))};
  };
  const Tensor unsorted = broadcast(places, sizes_of(rows[0]));
  return while_loop([&](const Tensors& state) { return right_shift(state[1], 1) < length; },
                    exchange, {unsorted, Tensor::scalar(2), Tensor::scalar(1)},
                    {.shapes = {unsorted.shape(), {}, {}}})[0];
}

Tensors sorted(Tensors tensors, int64_t axis, const Body& body) {
  require(!tensors.empty(), "there is nothing to sort");
  const int last = normalize_axis(axis, tensors[0].rank());
  const Ints axes = joined(other_axes(tensors[0].rank(), {last}), {last});
  bool has_complex = false;
  for (Tensor& x : tensors) x = permuted(x, axes);
  const KeyedComparator keyed(body);
  for (const Tensor& x : tensors) has_complex = has_complex || is_complex(x.dtype());
  const Tensor order =
      keyed.is_keyed() && !has_complex ? keyed.order(tensors) : order_by_network(tensors, body);
  for (Tensor& x : tensors) x = unpermuted(in_order(x, order), axes);
  return tensors;
}

// `k` is an operand where the result's type does not have it.
Size count_of(const Site& site, int64_t axis) {
  const Shape shape = site.result().shape;
  const int64_t count = shape[normalize_axis(axis, shape.rank())];
  return is_known(count) ? Size(count) : Size(site.input(site.inputs.size() - 1));
}

Tensors import_top_k(const Site& site) {
  const Tensor& x = site.input(0);
  const Tensor count = cast(count_of(site, -1).tensor(), DType::int32);
  const Tensor order = operation("TopKV2", {ordered_integers(x), count}).output(1);
  return {in_order(x, order), convert(order, site.result(1).dtype)};
}

// An exact answer is as good as an approximate one.
Tensors import_approximate_top_k(const Site& site) {
  const int64_t axis = site.integer_in("mhlo.backend_config", "reduction_dim");
  Tensors results = sorted(site.input_range(0, site.inputs.size() / 2), axis, Body(site));
  for (Tensor& x : results) x = sliced(x, axis, 0, count_of(site, axis));
  return results;
}

}  // namespace

void add_sorting_rules(Rules& rules) {
  rules.add("sort", [](const Site& site) {
    return sorted(site.inputs, site.integer("dimension"), Body(site, 0));
  });
  for (const char* name : {"chlo.top_k", "mhlo.topk", "stablehlo.dynamic_top_k"})
    rules.add(name, import_top_k);
  for (const char* name : {"ApproxTopK", "stablehlo.dynamic_approx_top_k"})
    rules.add(name, import_approximate_top_k);
}

}  // namespace rillet::xla
