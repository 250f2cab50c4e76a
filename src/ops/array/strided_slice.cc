#include "ops/array/strided_slice.h"

#include <algorithm>

#include "ir/known_elements.h"
#include "ops/support/shape_values.h"

namespace rillet::ops {
namespace {

constexpr int kMaxEntries = 32;  // The bits of a mask.

/// What one position of begin, end and strides stands for.
struct Entry {
  enum class Kind : uint8_t { ellipsis, new_axis, index, range };

  Kind kind = Kind::range;
  bool open_begin = false;
  bool open_end = false;
  std::optional<int64_t> begin = {};
  std::optional<int64_t> end = {};
  std::optional<int64_t> stride = {};
};

std::vector<Entry> entries_of(const OpContext& op, int64_t count) {
  require(count < kMaxEntries, "a slice has fewer than {} entries, got {}", kMaxEntries, count);
  const auto mask = [&](std::string_view name) {
    return static_cast<uint32_t>(op.attr(name).as_int());
  };
  const uint32_t ellipsis = mask("ellipsis_mask");
  require((ellipsis & (ellipsis - 1)) == 0, "a slice may have only one ellipsis");
  std::vector<Entry> entries(count);
  uint32_t bit = 1;
  for (Entry& entry : entries) {
    if ((mask("shrink_axis_mask") & bit) != 0) entry.kind = Entry::Kind::index;
    if ((mask("new_axis_mask") & bit) != 0) entry.kind = Entry::Kind::new_axis;
    if ((ellipsis & bit) != 0) entry.kind = Entry::Kind::ellipsis;
    entry.open_begin = (mask("begin_mask") & bit) != 0;
    entry.open_end = (mask("end_mask") & bit) != 0;
    bit <<= 1U;
  }
  return entries;
}

/// Gives what is known of an input's elements. `wait` says that it is worth specialising on them.
using ElementSource = std::function<std::optional<PartialInts>(int input, bool wait)>;

/// Fills in the entries' numbers, waiting only for those that decide the shape.
void read_numbers(std::vector<Entry>& entries, int begin, const ElementSource& elements) {
  const auto read = [&](int input, std::optional<int64_t> Entry::* number, bool Entry::* open) {
    for (const bool wait : {false, true}) {
      const PartialInts known = elements(input, wait).value_or(PartialInts(entries.size()));
      bool is_enough = true;
      for (size_t i = 0; i < entries.size(); ++i) {
        Entry& entry = entries[i];
        entry.*number = known[i];
        const bool decides =
            open == nullptr || (entry.kind == Entry::Kind::range && !(entry.*open));
        is_enough = is_enough && (known[i] || !decides);
      }
      if (is_enough) return;
    }
  };
  read(begin, &Entry::begin, &Entry::open_begin);
  read(begin + 1, &Entry::end, &Entry::open_end);
  read(begin + 2, &Entry::stride, nullptr);
}

/// Python's `begin:end:stride` on an axis of size `dim`.
BlockAxis resolve_range(const Entry& entry, int64_t dim) {
  const bool is_settled = entry.stride && (entry.begin || entry.open_begin) &&
                          (entry.end || entry.open_end) && is_known(dim);
  if (!is_settled) return {.size = kUnknownDim};
  const int64_t stride = *entry.stride;
  const int64_t first = stride > 0 ? 0 : dim - 1;
  const int64_t past = stride > 0 ? dim : -1;
  const auto bound = [&](int64_t index) {
    return std::clamp(index < 0 ? index + dim : index, std::min(first, past),
                      std::max(first, past));
  };
  const int64_t start = entry.open_begin ? first : bound(*entry.begin);
  const int64_t length = (entry.open_end ? past : bound(*entry.end)) - start;
  if (length == 0 || (length > 0) != (stride > 0)) return {};
  return {.start = start, .size = 1 + (length - (length > 0 ? 1 : -1)) / stride, .stride = stride};
}

int64_t checked_index(int64_t index, int64_t dim, int axis) {
  require(index >= -dim && index < dim, "the index {} is out of range for axis {}, of size {}",
          index, axis, dim);
  return index < 0 ? index + dim : index;
}

struct SliceGeometry {
  Block block;
  Shape shape;
  /// The axes whose index is not known, each with the number of its entry.
  std::vector<std::pair<int, int>> open_indices;
};

SliceGeometry resolve(const std::vector<Entry>& entries, const Shape& whole) {
  const auto named = std::count_if(entries.begin(), entries.end(), [](const Entry& entry) {
    return entry.kind == Entry::Kind::index || entry.kind == Entry::Kind::range;
  });
  require(named <= whole.rank(), "{} indices are too many for the shape {}", named, whole);
  SliceGeometry result;
  const auto keep_whole = [&](int64_t count) {
    for (; count > 0; --count) {
      result.shape.push_back(whole[std::ssize(result.block)]);
      result.block.push_back({.size = result.shape.dim(-1)});
    }
  };
  for (int i = 0; i < std::ssize(entries); ++i) {
    const Entry& entry = entries[i];
    const auto axis = static_cast<int>(result.block.size());
    if (entry.kind == Entry::Kind::ellipsis) {
      keep_whole(whole.rank() - named);
    } else if (entry.kind == Entry::Kind::new_axis) {
      result.shape.push_back(1);
    } else if (entry.kind == Entry::Kind::range) {
      require(entry.stride != 0, "strides[{}] must not be zero", i);
      result.block.push_back(resolve_range(entry, whole[axis]));
      result.shape.push_back(result.block.back().size);
    } else {
      require(entry.stride.value_or(1) > 0, "strides[{}] must be positive for an index", i);
      result.block.push_back({.size = 1});
      if (entry.begin && is_known(whole[axis])) {
        result.block.back().start = checked_index(*entry.begin, whole[axis], axis);
      } else {
        result.open_indices.emplace_back(axis, i);
      }
    }
  }
  keep_whole(whole.rank() - std::ssize(result.block));
  return result;
}

std::optional<SliceGeometry> infer_geometry(const Inference& op, const Shape& whole, int begin) {
  int64_t count = kUnknownDim;
  for (int input = begin; input < begin + 3; ++input) {
    count = merge_dims(count, op.with_rank(input, 1)[0], "the lengths of begin, end and strides");
  }
  if (!is_known(count) || !whole.has_rank()) return std::nullopt;
  std::vector<Entry> entries = entries_of(op, count);
  read_numbers(entries, begin, [&](int input, bool wait) {
    return wait ? op.partial_ints(input) : op.constant_ints(input);
  });
  return resolve(entries, whole);
}

/// Entry `position` of `begin` as a checked, non-negative index into an axis of size `dim`.
ir::Value moving_index(ir::Value begin, int position, int64_t dim, int axis) {
  const ir::Value index =
      convert(ir::reshape(ir::slice_axis(begin, 0, position, 1), {}), DType::int64);
  begin.builder().check({index}, [=](std::span<const Array> operands) {
    checked_index(operands[0].to_int(), dim, axis);
  });
  return select(index < 0, index + static_cast<double>(dim), index);
}

SliceGeometry lower_geometry(Lowering& op, const Shape& whole, int begin) {
  std::vector<Entry> entries = entries_of(op, op.shape(begin)[0]);
  read_numbers(entries, begin, [&](int input, bool wait) {
    const Array* value = wait ? &op.value(input) : op.constant(input);
    if (value == nullptr) return ir::known_elements(op.input(input));
    const Ints all = value->to_ints();
    return PartialInts(all.begin(), all.end());
  });
  SliceGeometry geometry = resolve(entries, whole);
  for (const auto& [axis, position] : geometry.open_indices) {
    geometry.block[axis].moving_start = moving_index(op.input(begin), position, whole[axis], axis);
  }
  return geometry;
}

/// `shape` without the leading axes of size 1 that it has beyond `rank`.
Shape without_extra_ones(Shape shape, int rank) {
  while (shape.rank() > rank && compatible(shape[0], 1)) shape = remove_dim(shape, 0);
  return shape;
}

}  // namespace

Attrs strided_slice_attrs() {
  return {{"begin_mask", 0},
          {"end_mask", 0},
          {"ellipsis_mask", 0},
          {"new_axis_mask", 0},
          {"shrink_axis_mask", 0}};
}

Attrs strided_slice_attrs(const Backprop& op) {
  return op.attrs({"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"});
}

Shape strided_slice_shape(const Inference& op, const Shape& whole, int begin) {
  const std::optional<SliceGeometry> geometry = infer_geometry(op, whole, begin);
  return geometry ? geometry->shape : Shape::unknown();
}

std::optional<PartialInts> strided_slice_ints(const Inference& op, const PartialInts& elements,
                                              int begin) {
  const std::optional<SliceGeometry> geometry = infer_geometry(op, {std::ssize(elements)}, begin);
  if (!geometry || !geometry->open_indices.empty()) return std::nullopt;
  const BlockAxis& axis = geometry->block[0];
  if (!is_known(axis.size)) return std::nullopt;
  PartialInts picked;
  for (int64_t i = 0; i < axis.size; ++i) picked.push_back(elements[axis.start + i * axis.stride]);
  return picked;
}

Block strided_slice_block(Lowering& op, const Shape& whole, int begin) {
  return lower_geometry(op, whole, begin).block;
}

Array take_strided_slice(const Execution& op, const Array& x, int begin) {
  std::vector<Entry> entries = entries_of(op, op.shape(begin)[0]);
  read_numbers(entries, begin, [&](int input, bool /*wait*/) {
    const Ints all = op.input(input).to_ints();
    return PartialInts(all.begin(), all.end());
  });
  const SliceGeometry geometry = resolve(entries, x.shape());
  return read_block(x, geometry.block).reshaped(geometry.shape);
}

void check_strided_slice_update(const Inference& op, const Shape& whole, int begin) {
  const Shape target = strided_slice_shape(op, whole, begin);
  if (!target.has_rank() || !op.shape(begin + 3).has_rank()) return;
  const Shape update = without_extra_ones(op.shape(begin + 3), target.rank());
  bool fits = update.rank() <= target.rank();
  for (int axis = -update.rank(); fits && axis < 0; ++axis) {
    fits = update.dim(axis) == 1 || compatible(update.dim(axis), target.dim(axis));
  }
  require(fits, "cannot broadcast the value {} to the slice, of shape {}", op.type(begin + 3),
          target);
}

ir::Value update_strided_slice(Lowering& op, ir::Value x, int begin) {
  const SliceGeometry geometry = lower_geometry(op, x.shape(), begin);
  const ir::Value update = ir::reshape(
      op.input(begin + 3), without_extra_ones(op.shape(begin + 3), geometry.shape.rank()));
  return write_block(x, geometry.block, ir::broadcast_to(update, geometry.shape));
}

}  // namespace rillet::ops
