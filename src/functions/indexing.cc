#include "rillet/indexing.h"

#include <algorithm>
#include <numeric>

#include "functions/operands.h"
#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/shapes.h"

namespace rillet {
namespace {

using Kind = Index::Kind;

bool is_mask(const Index& index) {
  return index.kind() == Kind::position && index.positions().dtype() == DType::boolean;
}

/// Whether an index is what NumPy calls advanced.
bool is_array(const Index& index) {
  return is_mask(index) || (index.kind() == Kind::position && index.positions().rank() != 0);
}

/// Integer scalars as one int64 vector, which is a constant if they all are.
Tensor to_vector(const std::vector<Tensor>& scalars) {
  Ints known;
  for (const Tensor& scalar : scalars) {
    require(is_integer(scalar.dtype()) && scalar.rank() <= 0,
            "an index or the bound of a slice must be an integer scalar, got {}{}", scalar.dtype(),
            scalar.shape());
    if (const Array* value = constant_value(scalar)) known.push_back(value->to_int());
  }
  if (known.size() == scalars.size()) return Tensor::of(known);
  std::vector<Tensor> parts;
  parts.reserve(scalars.size());
  for (const Tensor& scalar : scalars) parts.push_back(converted(scalar, DType::int64));
  return stack(parts);
}

/// Indexing by integers, slices, an ellipsis and new axes, which is one StridedSlice.
Tensor basic_index(const Tensor& x, const std::vector<Index>& indices) {
  require(indices.size() < 32, "there may be at most 31 indices, got {}", indices.size());
  const auto bounds = [&](Slice::Bound Slice::* bound, int64_t absent) {
    std::vector<Tensor> scalars;
    for (const Index& index : indices) {
      const Tensor& given = (index.slice().*bound).value;
      scalars.push_back(given.defined() ? given : Tensor::scalar(absent));
    }
    return to_vector(scalars);
  };
  const auto mask = [&](Kind kind, Slice::Bound Slice::* absent_bound = nullptr) {
    int64_t bits = 0;
    for (size_t i = 0; i < indices.size(); ++i) {
      const bool is_open =
          absent_bound == nullptr || !(indices[i].slice().*absent_bound).value.defined();
      if (indices[i].kind() == kind && is_open) bits += int64_t{1} << i;
    }
    return bits;
  };
  return call("StridedSlice",
              {x, bounds(&Slice::start, 0), bounds(&Slice::stop, 0), bounds(&Slice::step, 1)},
              {{"begin_mask", mask(Kind::slice, &Slice::start)},
               {"end_mask", mask(Kind::slice, &Slice::stop)},
               {"ellipsis_mask", mask(Kind::ellipsis)},
               {"new_axis_mask", mask(Kind::new_axis)},
               {"shrink_axis_mask", mask(Kind::position)}});
}

/// Positions along an axis of `x` as int64, with the negative ones counted from the end.
Tensor from_start(const Tensor& positions, const Tensor& x, int axis) {
  require(is_integer(positions.dtype()), "indices must be integers or bool, got {}",
          positions.dtype());
  const Tensor wide = converted(positions, DType::int64);
  return where(wide < 0, wide + dim_of(x, axis, DType::int64), wide);
}

/// For each axis of a mask that starts at `axis` of `x`, the positions of its true elements.
std::vector<Tensor> true_positions(const Tensor& mask, const Tensor& x, int axis) {
  const int end = axis + mask.rank();
  require(x.shape().slice(axis, end).is_compatible_with(mask.shape()),
          "the mask {} does not match the axes from {} on of {}", mask.shape(), axis, x.shape());
  // The reshape fails the run if the mask turns out to have another size.
  return unstack(argwhere(reshape(mask, shape_of(x)[Slice{axis, end}])), 1);
}

int axes_taken(const Index& index) {
  if (!is_mask(index)) return index.kind() == Kind::position || index.kind() == Kind::slice ? 1 : 0;
  require(index.positions().rank() > 0, "a mask must have a known rank of at least 1, got {}",
          index.positions().shape());
  return index.positions().rank();
}

/// Applies all indices but the positions, whose axes it leaves whole.
Tensor apply_slices(const Tensor& x, const std::vector<Index>& indices) {
  std::vector<Index> slices;
  for (const Index& index : indices) {
    if (index.kind() == Kind::position) {
      slices.insert(slices.end(), axes_taken(index), Slice{});
    } else {
      slices.push_back(index);
    }
  }
  return basic_index(x, slices);
}

/// Picks by positions along several axes. Their common shape comes first in the result.
Tensor pick(const Tensor& x, const Ints& axes, std::vector<Tensor> positions) {
  Tensor shape = shape_of(positions[0]);
  for (const Tensor& each : positions) shape = shapes::broadcast(shape, shape_of(each));
  for (Tensor& each : positions) each = broadcast_to(each, shape);
  Ints order = axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) order.push_back(axis);
  }
  return gather_nd(transpose(x, order), stack(positions, -1));
}

/// Whether no other index stands between two positions. If so, NumPy leaves their axes in place.
bool positions_adjoin(const std::vector<Index>& indices) {
  const auto is_position = [](const Index& index) { return index.kind() == Kind::position; };
  const auto first = std::find_if(indices.begin(), indices.end(), is_position);
  return std::is_partitioned(first, indices.end(), is_position);
}

Tensor advanced_index(const Tensor& whole, const std::vector<Index>& indices) {
  if (indices.size() == 1 && !is_mask(indices[0])) {
    return gather(whole, from_start(indices[0].positions(), whole, 0));
  }
  require(whole.rank() >= 0, "the rank must be known to index by tensors along several axes");
  const Tensor x = apply_slices(whole, indices);
  int skipped = whole.rank();
  for (const Index& index : indices) skipped -= axes_taken(index);

  Ints axes;
  std::vector<Tensor> positions;
  int axis = 0;
  for (const Index& index : indices) {
    if (is_mask(index)) {
      for (const Tensor& along : true_positions(index.positions(), x, axis)) {
        positions.push_back(along);
        axes.push_back(axis++);
      }
    } else if (index.kind() == Kind::position) {
      positions.push_back(from_start(index.positions(), x, axis));
      axes.push_back(axis++);
    } else {
      axis += index.kind() == Kind::ellipsis ? skipped : 1;
    }
  }
  if (axes.size() == 1) return gather(x, positions[0], {.axis = axes[0]});

  Tensor picked = pick(x, axes, positions);
  if (axes[0] == 0 || !positions_adjoin(indices)) return picked;
  require(picked.rank() >= 0, "the ranks of the indices must be known");
  const int64_t picked_rank = picked.rank() - (x.rank() - std::ssize(axes));
  Ints order(picked.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + picked_rank, order.begin() + picked_rank + axes[0]);
  return transpose(picked, order);
}

}  // namespace

Tensor subscript(const Tensor& x, const std::vector<Index>& indices) {
  const bool is_advanced = std::any_of(indices.begin(), indices.end(), is_array);
  return is_advanced ? advanced_index(x, indices) : basic_index(x, indices);
}

Tensor Tensor::operator[](const Index& index) const { return subscript(*this, {index}); }

Tensor Tensor::operator[](std::initializer_list<Index> indices) const {
  return subscript(*this, indices);
}

}  // namespace rillet
