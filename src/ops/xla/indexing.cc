// Gathers, scatters and dynamic slices. All of them read or write windows of an operand, and a
// window is a list of the operand's rows.
#include "ops/xla/indexing.h"

#include <algorithm>

#include "ops/support/common.h"
#include "ops/xla/layout.h"
#include "rillet/array.h"
#include "rillet/control_flow.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::xla {
namespace {

const Attrs& dropping_bad_indices() {
  static const Attrs kAttrs = {{"bad_indices_policy", "IGNORE"}};
  return kAttrs;
}

Tensor as_position(const Tensor& index) {
  require(is_integer(index.dtype()), "an index must be an integer, got {}", index.dtype());
  if (index.dtype() == DType::int64) return index;
  return cast(index.dtype() == DType::uint64 ? minimum(index, INT64_MAX) : index, DType::int64);
}

class Windows {
 public:
  /// There is one window for each element of `batch`. `starts` has int64 positions that broadcast
  /// to that, or an undefined tensor for 0, for each axis of the operand.
  Windows(const Tensor& operand, Sizes sizes, Sizes batch, Tensors starts)
      : operand_(sizes_of(operand)),
        sizes_(std::move(sizes)),
        batch_(std::move(batch)),
        starts_(std::move(starts)),
        leading_(operand_.size()) {
    require(sizes_.size() == operand_.size() && starts_.size() == operand_.size(),
            "a window needs a size and a start for each of {} axes", operand_.size());
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      require(room(axis).known().value_or(0) >= 0 && sizes_[axis].known().value_or(0) >= 0,
              "a window does not fit axis {} of {}", axis, operand.shape());
    }
    while (leading_ > 0 && room(leading_ - 1).is(0)) --leading_;
  }

  /// A row is the last axes, as far as every window covers them whole.
  Tensor as_rows(const Tensor& operand) const {
    return reshaped(operand, {product(std::span(operand_).first(leading_)), width()});
  }
  Tensor from_rows(const Tensor& rows) const { return reshaped(rows, operand_); }
  /// Takes the elements of all windows to [windows, rows in each, width].
  Tensor by_window(const Tensor& elements) const {
    return reshaped(elements, {product(batch_), rows_in_each(), width()});
  }

  /// [windows, rows in each], with each window moved inside the operand.
  Tensor clamped_index() const {
    return index(
        [&](size_t axis) { return minimum(maximum(starts_[axis], 0), room(axis).tensor()); });
  }

  /// The same, but -1 for all of a window that is not wholly inside, as in XLA.
  Tensor checked_index() const {
    Tensor is_inside = Tensor::scalar(true);
    for (size_t axis = 0; axis < starts_.size(); ++axis) {
      if (starts_[axis].defined())
        is_inside = is_inside && starts_[axis] >= 0 && starts_[axis] <= room(axis).tensor();
    }
    return where(as_column(is_inside), index([&](size_t axis) { return starts_[axis]; }), -1);
  }

  /// [batch..., sizes...].
  Tensor read(const Tensor& operand) const {
    return reshaped(gather(as_rows(operand), clamped_index()), joined(batch_, sizes_));
  }

 private:
  Size room(size_t axis) const { return operand_[axis] - sizes_[axis]; }
  Size width() const { return product(std::span(operand_).subspan(leading_)); }
  Size rows_in_each() const { return product(std::span(sizes_).first(leading_)); }
  Tensor as_column(const Tensor& x) const {
    return reshaped(broadcast(x, batch_), {product(batch_), 1});
  }

  Tensor index(const std::function<Tensor(size_t)>& start) const {
    Tensor corners = Tensor::scalar(int64_t{0});
    Tensor offsets = corners;
    Size stride = 1;
    for (size_t axis = leading_; axis-- > 0; stride = stride * operand_[axis]) {
      if (starts_[axis].defined()) corners += start(axis) * stride.tensor();
      if (sizes_[axis].is(1)) continue;
      offsets +=
          positions(sizes_[axis], static_cast<int64_t>(axis), static_cast<int64_t>(leading_)) *
          stride.tensor();
    }
    return as_column(corners) + reshaped(offsets, {1, rows_in_each()});
  }

  Sizes operand_;
  Sizes sizes_;
  Sizes batch_;
  Tensors starts_;
  size_t leading_;
};

/// How a gather's or a scatter's indices give the starts of its windows.
struct IndexLayout {
  int64_t vector_axis;
  Ints operand_axes;
  /// Pairs of axes along which each window has its own part of the operand.
  Ints operand_batching;
  Ints index_batching;
};

Windows windows_at(const Tensor& operand, Sizes sizes, Tensor indices, const IndexLayout& layout) {
  if (layout.vector_axis == indices.rank()) indices = expand_dims(indices, -1);
  const Ints batch_axes = other_axes(indices.rank(), {layout.vector_axis});
  const Sizes batch = picked(sizes_of(indices), batch_axes);
  other_axes(operand.rank(), joined(layout.operand_axes, layout.operand_batching));
  other_axes(indices.rank(), joined(layout.index_batching, {layout.vector_axis}));
  require(layout.operand_batching.size() == layout.index_batching.size(),
          "the batching axes differ");
  Tensors starts(operand.rank());
  for (size_t i = 0; i < layout.operand_axes.size(); ++i) {
    starts[layout.operand_axes[i]] =
        as_position(reshaped(sliced(indices, layout.vector_axis, i, 1), batch));
  }
  for (size_t i = 0; i < layout.operand_batching.size(); ++i) {
    const int64_t place =
        std::ranges::find(batch_axes, layout.index_batching[i]) - batch_axes.begin();
    starts[layout.operand_batching[i]] = positions(batch[place], place, std::ssize(batch));
  }
  return {operand, std::move(sizes), batch, std::move(starts)};
}

Tensor import_gather(const Site& site) {
  const Tensor& operand = site.input(0);
  const IndexLayout layout{site.integer("index_vector_dim"), site.ints("start_index_map"),
                           site.ints("operand_batching_dims"),
                           site.ints("start_indices_batching_dims")};
  const Ints kept = other_axes(operand.rank(),
                               joined(site.ints("collapsed_slice_dims"), layout.operand_batching));
  const Ints offset_axes = site.ints("offset_dims", std::ssize(kept), 0);
  const Shape declared = site.result().shape;
  const Ints batch_axes = other_axes(declared.rank(), offset_axes);
  const Sizes given = picked(
      site.inputs.size() > 2 ? elements_of(site.input(2)) : as_sizes(site.ints("slice_sizes")),
      kept);
  Sizes sizes(operand.rank(), 1);
  for (size_t i = 0; i < kept.size(); ++i)
    sizes[kept[i]] = is_known(declared[offset_axes[i]]) ? Size(declared[offset_axes[i]]) : given[i];
  if (declared.num_elements() == 0 && declared.is_fully_known())
    return zeros(declared, operand.dtype());

  const Tensor slices = windows_at(operand, sizes, site.input(1), layout).read(operand);
  Sizes batch = sizes_of(slices);
  batch.erase(batch.end() - operand.rank(), batch.end());
  return unpermuted(reshaped(slices, joined(batch, picked(sizes, kept))),
                    joined(batch_axes, offset_axes));
}

Tensors import_scatter(const Site& site) {
  const size_t count = site.inputs.size() / 2;
  const Body body(site, 0);
  Tensors targets = body.promoted(site.input_range(0, count));
  Tensors updates = body.promoted(site.input_range(count + 1, count));
  require(count > 0, "there is nothing to update");
  const IndexLayout layout{
      site.integer("index_vector_dim"), site.ints("scatter_dims_to_operand_dims"),
      site.ints("input_batching_dims"), site.ints("scatter_indices_batching_dims")};
  const Ints kept = other_axes(targets[0].rank(),
                               joined(site.ints("inserted_window_dims"), layout.operand_batching));
  const Ints window_axes = site.ints("update_window_dims", std::ssize(kept), 0);
  const Ints order = joined(other_axes(updates[0].rank(), window_axes), window_axes);
  if (targets[0].shape().num_elements() == 0) return targets;
  Sizes sizes(targets[0].rank(), 1);
  for (size_t i = 0; i < kept.size(); ++i) sizes[kept[i]] = size_along(updates[0], window_axes[i]);

  const Windows windows = windows_at(targets[0], sizes, site.input(count), layout);
  for (Tensor& target : targets) target = windows.as_rows(target);
  for (Tensor& update : updates) update = windows.by_window(permuted(update, order));
  Tensors results = scatter_rows(targets, windows.checked_index(), updates, body,
                                 site.integer("unique_indices") != 0);
  for (Tensor& result : results) result = windows.from_rows(result);
  return results;
}

Windows one_window(const Tensor& operand, Sizes sizes, Tensors starts) {
  for (Tensor& start : starts) {
    const Array* known = constant_value(start);
    require(start.rank() == 0, "a start must be a scalar, got {}", start.shape());
    start = known != nullptr && known->to_int() == 0 ? Tensor() : as_position(start);
  }
  return {operand, std::move(sizes), {}, std::move(starts)};
}

Tensor import_dynamic_slice(const Site& site) {
  const Tensor& x = site.input(0);
  return one_window(x, as_sizes(site.ints("slice_sizes")), site.input_range(1, x.rank())).read(x);
}

Tensor import_dynamic_update_slice(const Site& site) {
  const Tensor& x = site.input(0);
  const Windows window = one_window(x, sizes_of(site.input(1)), site.input_range(2, x.rank()));
  const Tensor index = expand_dims(window.clamped_index(), -1);
  return window.from_rows(
      scatter_nd_update(window.as_rows(x), index, window.by_window(site.input(1))));
}

// JAX writes a dynamic slice of polymorphic sizes as one up to its start plus those sizes. Its
// start is then data, which no plan should be specialised on.
Tensor import_real_dynamic_slice(const Site& site) {
  const Tensor& x = site.input(0);
  const Sizes strides = elements_of(site.input(3));
  require(site.op.operands.size() == 4, "it takes four operands");
  const stablehlo::Operation* limit = site.frame.source_of(site.op.operands[2]);
  const bool is_window =
      limit != nullptr && limit->name == "add" && limit->operands.size() == 2 &&
      limit->operands[0] == site.op.operands[1] &&
      std::ranges::all_of(strides, [](const Size& stride) { return stride.is(1); });
  if (!is_window) {
    return call("StridedSlice",
                {x, as_position(site.input(1)), as_position(site.input(2)), as_vector(strides)});
  }
  Tensors starts;
  for (const Size& start : elements_of(site.input(1))) starts.push_back(start.tensor());
  return one_window(x, elements_of(site.frame.tensors_of({limit->operands[1]}).at(0)), starts)
      .read(x);
}

// The rows must be distinct.
Tensors update_rows(Tensors targets, const Tensor& index, const Tensors& updates,
                    const Body& body) {
  const Tensor places = expand_dims(index, -1);
  Tensors old;
  for (const Tensor& target : targets)
    old.push_back(call("GatherNd", {target, places}, dropping_bad_indices()));
  const Tensors combined = body(old, updates);
  require(combined.size() == targets.size(), "the body must give {} results", targets.size());
  for (size_t i = 0; i < targets.size(); ++i)
    targets[i] =
        call("TensorScatterUpdate", {targets[i], places, combined[i]}, dropping_bad_indices());
  return targets;
}

const char* scatter_op(Combiner combiner, DType dtype) {
  if (combiner == Combiner::second) return "TensorScatterUpdate";
  if (dtype == DType::boolean) return nullptr;
  if (combiner == Combiner::add) return "TensorScatterAdd";
  if (combiner == Combiner::maximum) return "TensorScatterMax";
  return combiner == Combiner::minimum ? "TensorScatterMin" : nullptr;
}

}  // namespace

Tensors scatter_rows(const Tensors& targets, const Tensor& index, const Tensors& updates,
                     const Body& body, bool is_unique) {
  const Combiner combiner = body.combiner();
  if (const char* op = scatter_op(combiner, targets[0].dtype()))
    return {call(op, {targets[0], expand_dims(index, -1), updates[0]}, dropping_bad_indices())};
  if (combiner == Combiner::multiply)
    return {targets[0] * segment_prod(updates[0], index, size_along(targets[0], 0).tensor())};
  if (is_unique) return update_rows(targets, index, updates, body);

  const Tensor turns = size_along(index, 0).tensor();
  const auto turn = [&](const Tensors& state) {
    Tensors rows;
    for (const Tensor& update : updates) rows.push_back(gather(update, state[0]));
    return joined({state[0] + 1}, update_rows({state.begin() + 1, state.end()},
                                              gather(index, state[0]), rows, body));
  };
  const Tensors state = while_loop([&](const Tensors& now) { return now[0] < turns; }, turn,
                                   joined({Tensor::scalar(int64_t{0})}, targets));
  return {state.begin() + 1, state.end()};
}

void add_indexing_rules(Rules& rules) {
  for (const char* name : {"gather", "dynamic_gather"}) rules.add(name, import_gather);
  rules.add("scatter", import_scatter);
  rules.add("dynamic_slice", import_dynamic_slice);
  rules.add("dynamic_update_slice", import_dynamic_update_slice);
  rules.add("real_dynamic_slice", import_real_dynamic_slice);
  rules.add("torch_index_select", [](const Site& site) {
    return gather(site.input(0), site.input(1),
                  {.axis = site.integer("dim"), .batch_dims = site.integer("batch_dims")});
  });
}

}  // namespace rillet::xla
