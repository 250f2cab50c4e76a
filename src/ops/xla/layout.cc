#include "ops/xla/layout.h"

#include <algorithm>

#include "ops/support/common.h"
#include "ops/xla/elementwise.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "runtime/gradient_sources.h"

namespace rillet::xla {
namespace {

bool has_sizes(const Tensor& x, const Sizes& sizes) {
  return std::ranges::equal(x.shape(), sizes,
                            [](int64_t own, const Size& size) { return size.is(own); });
}

Tensor with_edges(const Tensor& x, const Tensor& filler, const Sizes& edges) {
  if (std::ranges::all_of(edges, [](const Size& edge) { return edge.is(0); })) return x;
  return call("PadV2", {x, reshaped(as_vector(edges), {x.rank(), 2}), filler});
}

Tensor spread(const Tensor& x, const Tensor& filler, int axis, const Size& gap) {
  Sizes sizes = sizes_of(x);
  const Size length = sizes[axis] * (gap + 1);
  Sizes edges(2 * sizes.size() + 2, 0);
  edges[2 * axis + 3] = gap;
  const Tensor followed = with_edges(expand_dims(x, axis + 1), filler, edges);
  sizes[axis] = length;
  return sliced(reshaped(followed, sizes), axis, 0, larger(length - gap, 0));
}

// The sizes that an operand gives, or the declared ones where those are known.
Sizes result_sizes(const Site& site, size_t input) {
  const Shape declared = site.result().shape;
  Sizes sizes =
      input < site.inputs.size() ? elements_of(site.input(input)) : as_sizes(declared.to_vector());
  require(std::ssize(sizes) == declared.rank() &&
              (input < site.inputs.size() || declared.is_fully_known()),
          "the sizes of the result {} are not given", declared);
  for (int axis = 0; axis < declared.rank(); ++axis) {
    if (is_known(declared[axis])) sizes[axis] = declared[axis];
  }
  return sizes;
}

Tensor import_constant(const Site& site) {
  const auto& [type, elements] = site.attribute<stablehlo::Constant>("value");
  require(elements.defined(), "the value has another type than the result");
  return broadcast(to_tensor(elements), as_sizes(type->tensors[0].shape.to_vector()));
}

Tensor import_iota(const Site& site) {
  const Sizes sizes = result_sizes(site, 0);
  const int axis = normalize_axis(site.integer("iota_dimension"), std::ssize(sizes));
  return broadcast(convert(positions(sizes[axis], axis, std::ssize(sizes)), site.result().dtype),
                   sizes);
}

Tensor import_reshape(const Site& site) {
  return site.frame.is_lifted() ? site.input(0) : reshaped(site.input(0), result_sizes(site, 1));
}

Tensor import_broadcast_in_dim(const Site& site) {
  const Tensor& x = site.input(0);
  if (site.frame.is_lifted()) return x;
  const Sizes sizes = result_sizes(site, 1);
  if (x.rank() == 0) return broadcast(x, sizes);
  const Ints places = site.ints("broadcast_dimensions", x.rank(), 0);
  const Ints added = other_axes(std::ssize(sizes), places);
  const Tensor ranked = reshaped(x, joined(sizes_of(x), Sizes(added.size(), 1)));
  return broadcast(unpermuted(ranked, joined(places, added)), sizes);
}

Tensor import_slice(const Site& site) {
  const Tensor& x = site.input(0);
  if (x.rank() == 0) return x;
  return call("StridedSlice",
              {x, site.ints("start_indices", x.rank(), 0), site.ints("limit_indices", x.rank(), 0),
               site.ints("strides", x.rank(), 1)});
}

Tensor import_pad(const Site& site) {
  const int rank = site.input(0).rank();
  const auto sizes = [&](size_t input, std::string_view attribute) {
    const Sizes all = site.inputs.size() > 2 ? elements_of(site.input(input))
                                             : as_sizes(site.ints(attribute, rank, 0));
    require(std::ssize(all) == rank, "{} must hold {} numbers", attribute, rank);
    return all;
  };
  const Sizes low = sizes(2, "edge_padding_low");
  const Sizes high = sizes(3, "edge_padding_high");
  const Sizes interior = sizes(4, "interior_padding");
  std::vector<Padding> padding;
  padding.reserve(rank);
  for (int axis = 0; axis < rank; ++axis)
    padding.push_back({low[axis], high[axis], interior[axis]});
  return padded(site.input(0), site.input(1), padding);
}

Tensor import_concatenate(const Site& site) {
  return site.inputs.size() == 1 ? site.input(0) : concat(site.inputs, site.integer("dimension"));
}

}  // namespace

Tensor reshaped(const Tensor& x, const Sizes& sizes) {
  if (has_sizes(x, sizes)) return x;
  const Array* value = constant_value(x);
  const Tensor shape = as_vector(sizes);
  const Array* known = constant_value(shape);
  // Later rules look for constants, such as sizes and the paddings of windows.
  if (value != nullptr && known != nullptr && !has_gradients(x.dtype()) &&
      Shape(known->to_ints()).num_elements() == value->size()) {
    return to_tensor(value->reshaped(known->to_ints()));
  }
  return reshape(x, shape);
}

Tensor broadcast(const Tensor& x, const Sizes& sizes) {
  if (has_sizes(x, sizes)) return x;
  const bool is_one = std::ranges::all_of(sizes, [](const Size& size) { return size.is(1); });
  return is_one ? reshaped(x, sizes) : broadcast_to(x, as_vector(sizes));
}

Tensor permuted(const Tensor& x, const Ints& order) {
  require(other_axes(x.rank(), order).empty(), "{} is no order of {} axes", to_string(order),
          x.rank());
  return std::ranges::is_sorted(order) ? x : transpose(x, order);
}

Tensor unpermuted(const Tensor& x, const Ints& places) {
  require(other_axes(x.rank(), places).empty(), "{} is no order of {} axes", to_string(places),
          x.rank());
  Ints order(places.size());
  for (int64_t axis = 0; axis < std::ssize(places); ++axis) order[places[axis]] = axis;
  return permuted(x, order);
}

Tensor sliced(const Tensor& x, int64_t axis, const Size& start, const Size& count,
              const Size& stride) {
  const int place = normalize_axis(axis, x.rank());
  if (start.is(0) && stride.is(1) && count.is(x.shape()[place])) return x;
  const auto along_axis = [&](const Size& size, int64_t elsewhere) {
    return as_vector(joined(Sizes(place, elsewhere), {size}));
  };
  constexpr int64_t kFar = std::numeric_limits<int64_t>::max();
  return call("StridedSlice", {x, along_axis(start, 0), along_axis(start + count * stride, kFar),
                               along_axis(stride, 1)});
}

Tensor positions(const Size& size, int64_t axis, int64_t rank) {
  Sizes sizes(rank, 1);
  sizes[axis] = size;
  return reshaped(range(size.tensor()), sizes);
}

Tensor padded(Tensor x, const Tensor& filler, const std::vector<Padding>& padding) {
  Sizes edges;
  for (int axis = 0; axis < std::ssize(padding); ++axis) {
    const auto& [low, high, interior] = padding[axis];
    require(interior.known().value_or(0) >= 0, "interior padding cannot be negative");
    if (!interior.is(0)) x = spread(x, filler, axis, interior);
    edges.insert(edges.end(), {larger(low, 0), larger(high, 0)});
  }
  x = with_edges(x, filler, edges);
  for (int axis = 0; axis < std::ssize(padding); ++axis) {
    const Size start = larger(0 - padding[axis].low, 0);
    const Size cut = start + larger(0 - padding[axis].high, 0);
    if (!cut.is(0)) x = sliced(x, axis, start, larger(size_along(x, axis) - cut, 0));
  }
  return x;
}

void add_layout_rules(Rules& rules) {
  rules.add_liftable("constant", import_constant);
  rules.add_liftable("reshape", import_reshape);
  rules.add_liftable("broadcast_in_dim", import_broadcast_in_dim);
  rules.add("dynamic_reshape", import_reshape);
  rules.add("dynamic_broadcast_in_dim", import_broadcast_in_dim);
  rules.add("broadcast", [](const Site& site) {
    return broadcast(site.input(0),
                     joined(as_sizes(site.ints("broadcast_sizes")), sizes_of(site.input(0))));
  });
  for (const char* name : {"iota", "dynamic_iota"}) rules.add(name, import_iota);
  for (const char* name : {"pad", "dynamic_pad"}) rules.add(name, import_pad);
  rules.add("slice", import_slice);
  rules.add("concatenate", import_concatenate);
  rules.add("transpose",
            [](const Site& site) { return permuted(site.input(0), site.ints("permutation")); });
  rules.add("reverse",
            [](const Site& site) { return reverse(site.input(0), site.ints("dimensions")); });
  rules.add("get_dimension_size", [](const Site& site) {
    const Size size = size_along(site.input(0), site.integer("dimension"));
    return size.known() ? Tensor::scalar(static_cast<int32_t>(size.known().value_or(0)))
                        : cast(size.tensor(), DType::int32);
  });
  rules.add("set_dimension_size", [](const Site& site) {
    return sliced(site.input(0), site.integer("dimension"), 0, Size(site.input(1)));
  });
}

}  // namespace rillet::xla
