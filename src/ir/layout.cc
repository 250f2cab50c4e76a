// Building the instructions that move elements without computing.
#include <algorithm>
#include <numeric>

#include "core/dispatch.h"
#include "ir/builder.h"

namespace rillet::ir {
namespace {

Value rearrange(Opcode opcode, Value x, const Shape& shape, Details details = {}) {
  return x.builder().add({opcode, {x.dtype(), shape}, {x.id()}, std::move(details)});
}

Value as_indices(Value indices) {
  require(is_integer(indices.dtype()), "indices must be integers, got {}", indices.type());
  return indices.dtype() == DType::int32 ? indices : convert(indices, DType::int64);
}

// "[1,2]" for a position in an array of this shape, and nothing for a scalar.
std::string position_in(const Shape& shape, int64_t offset) {
  Ints index(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    index[axis] = offset % shape[axis];
    offset /= shape[axis];
  }
  return index.empty() ? "" : rillet::to_string(index);
}

Value first_operand(Value x) { return {x.builder(), x.instruction().operands[0]}; }

}  // namespace

Value reshape(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  require(shape.num_elements() == x.size(), "cannot reshape {} to {}", x.type(), shape);
  // Chains of aliases stay short, since every reader follows them to their storage.
  if (x.instruction().opcode == Opcode::reshape) return reshape(first_operand(x), shape);
  return rearrange(Opcode::reshape, x, shape);
}

Value bitcast(Value x, const Type& type) {
  if (x.dtype() == type.dtype) return reshape(x, type.shape);
  require(
      !holds_objects(x.dtype()) && !holds_objects(type.dtype) && type.bytes() == x.type().bytes(),
      "cannot view {} as {}", x.type(), type);
  if (x.instruction().is_alias()) return bitcast(first_operand(x), type);
  return x.builder().add({Opcode::bitcast, type, {x.id()}});
}

Value broadcast_to(Value x, const Shape& shape) {
  const Shape from = x.shape();
  if (from == shape) return x;
  require(from.rank() <= shape.rank(), "cannot broadcast {} to {}", x.type(), shape);
  const Shape aligned = Shape(Ints(shape.rank() - from.rank(), 1)).concat(from);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    require(aligned[axis] == 1 || aligned[axis] == shape[axis], "cannot broadcast {} to {}",
            x.type(), shape);
  }
  x = reshape(x, aligned);
  return aligned == shape ? x : rearrange(Opcode::broadcast, x, shape);
}

Value transpose(Value x, const Ints& permutation) {
  Ints identity(x.rank());
  std::iota(identity.begin(), identity.end(), 0);
  if (!std::is_permutation(permutation.begin(), permutation.end(), identity.begin(),
                           identity.end())) {
    fail("{} is not a permutation of the axes of {}", rillet::to_string(permutation), x.type());
  }
  Shape shape;
  Ints moved;  // Axes of size 1 can go anywhere without moving an element.
  for (const int64_t axis : permutation) {
    shape.push_back(x.dim(axis));
    if (x.dim(axis) != 1) moved.push_back(axis);
  }
  if (std::is_sorted(moved.begin(), moved.end())) return reshape(x, shape);
  return rearrange(Opcode::transpose, x, shape, Axes{permutation});
}

Value move_axis(Value x, int from, int to) {
  Ints permutation(x.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  const int source = normalize_axis(from, x.rank());
  permutation.erase(permutation.begin() + source);
  permutation.insert(permutation.begin() + normalize_axis(to, x.rank()), source);
  return transpose(x, permutation);
}

Value slice(Value x, const Ints& starts, const Shape& sizes, const Ints& strides) {
  const Shape shape = x.shape();
  Slice details{starts, strides.empty() ? Ints(shape.rank(), 1) : strides};
  require(sizes.rank() == shape.rank() && std::ssize(starts) == shape.rank() &&
              details.strides.size() == starts.size(),
          "a slice of {} needs a start, a size and a stride for each axis", x.type());
  if (sizes.num_elements() == 0) return x.builder().constant(Array(x.dtype(), sizes));
  bool is_whole = sizes == shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    int64_t& stride = details.strides[axis];
    if (sizes[axis] == 1) stride = 1;
    const int64_t last = checked_add(starts[axis], checked_multiply(sizes[axis] - 1, stride));
    require(std::min(starts[axis], last) >= 0 && std::max(starts[axis], last) < shape[axis],
            "a slice from {} to {} lies outside axis {} of {}", starts[axis], last, axis, x.type());
    is_whole = is_whole && stride == 1;
  }
  return is_whole ? x : rearrange(Opcode::slice, x, sizes, std::move(details));
}

Value slice_axis(Value x, int axis, int64_t start, int64_t size) {
  axis = normalize_axis(axis, x.rank());
  Ints starts(x.rank());
  Shape sizes = x.shape();
  starts[axis] = start;
  sizes[axis] = size;
  return slice(x, starts, sizes);
}

Value reverse(Value x, const Ints& axes) {
  Ints starts(x.rank());
  Ints strides(x.rank(), 1);
  for (const int64_t axis : axes) {
    starts[normalize_axis(axis, x.rank())] = x.dim(axis) - 1;
    strides[normalize_axis(axis, x.rank())] = -1;
  }
  return slice(x, starts, x.shape(), strides);
}

Value pad(Value x, Term filler, const Padding& padding) {
  require(std::ssize(padding) == x.rank(), "{} needs one padding for each axis, got {}", x.type(),
          padding.size());
  if (padding == Padding(padding.size())) return x;
  Shape shape = x.shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto [low, high, interior] = padding[axis];
    const int64_t gaps = checked_multiply(std::max<int64_t>(shape[axis] - 1, 0), interior);
    shape[axis] = checked_add(checked_add(shape[axis], gaps), checked_add(low, high));
    require(interior >= 0 && shape[axis] >= 0, "cannot pad axis {} of {} by {}, {} and {} between",
            axis, x.type(), low, high, interior);
  }
  const Value scalar = filler.value.defined() ? reshape(filler.value, {})
                                              : x.builder().scalar(x.dtype(), filler.number);
  require(scalar.dtype() == x.dtype(), "cannot pad {} with {}", x.type(), scalar.type());
  if (x.size() == 0) return broadcast_to(scalar, shape);
  return x.builder().add({Opcode::pad, {x.dtype(), shape}, {x.id(), scalar.id()}, padding});
}

Value concat(const std::vector<Value>& parts, int axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  Type type = parts[0].type();
  axis = normalize_axis(axis, type.shape.rank());
  int64_t total = 0;
  std::vector<ValueId> ids;
  for (const Value part : parts) {
    type.shape[axis] = part.dim(axis);
    require(part.type() == type, "cannot concatenate {} and {} along axis {}", parts[0].type(),
            part.type(), axis);
    total = checked_add(total, part.dim(axis));
    if (part.size() > 0) ids.push_back(part.id());
  }
  type.shape[axis] = total;
  Builder& builder = parts[0].builder();
  if (ids.empty()) return builder.constant(Array(type));
  if (ids.size() == 1) return {builder, ids[0]};
  return builder.add({Opcode::concat, type, std::move(ids), Axes{{axis}}});
}

Value gather(Value x, Value indices, int axis, int batch_dims) {
  const Shape shape = x.shape();
  axis = normalize_axis(axis, shape.rank());
  const Shape batch = shape.slice(0, batch_dims);
  require(batch_dims <= axis && indices.shape().slice(0, batch_dims) == batch,
          "cannot gather axis {} of {} by {} with {} batch axes", axis, x.type(), indices.type(),
          batch_dims);
  const Shape picked = indices.shape().slice(batch_dims, indices.rank());
  const Shape inner = shape.slice(axis + 1, shape.rank());
  Shape flat = {batch.num_elements(), shape.slice(batch_dims, axis).num_elements(), shape[axis],
                inner.num_elements()};
  x = reshape(x, flat);
  flat[2] = picked.num_elements();
  indices = reshape(as_indices(indices), {flat[0], flat[2]});
  const Value result = x.builder().add({Opcode::gather, {x.dtype(), flat}, {x.id(), indices.id()}});
  return reshape(result, shape.slice(0, axis).concat(picked).concat(inner));
}

Value scatter(ScalarOp combiner, Value x, Value indices, Value updates) {
  if (is_half(x.dtype()) && combiner != ScalarOp::select) {
    return convert(scatter(combiner, widen(x), indices, widen(updates)), x.dtype());
  }
  const Shape shape = x.shape();
  const Shape row = shape.slice(1, shape.rank());
  require(updates.type() == Type{x.dtype(), indices.shape().concat(row)},
          "cannot scatter the updates {} into {} by the indices {}", updates.type(), x.type(),
          indices.type());
  x = reshape(x, {shape[0], row.num_elements()});
  updates = reshape(updates, {indices.size(), row.num_elements()});
  indices = reshape(as_indices(indices), {indices.size()});
  return reshape(
      x.builder().add({Opcode::scatter, x.type(), {x.id(), indices.id(), updates.id()}, combiner}),
      shape);
}

Value dynamic_update(Value x, Value update, Value start, int axis) {
  const Shape shape = x.shape();
  axis = normalize_axis(axis, shape.rank());
  Type fitting = x.type();
  if (update.rank() == shape.rank()) fitting.shape[axis] = std::min(shape[axis], update.dim(axis));
  require(update.type() == fitting, "cannot write {} into axis {} of {}", update.type(), axis,
          x.type());
  if (update.size() == 0) return x;
  Shape flat = {shape.slice(0, axis).num_elements(), update.dim(axis),
                shape.slice(axis + 1, shape.rank()).num_elements()};
  update = reshape(update, flat);
  flat[1] = shape[axis];
  x = reshape(x, flat);
  start = reshape(convert(start, DType::int64), {});
  return reshape(
      x.builder().add({Opcode::dynamic_update, x.type(), {x.id(), update.id(), start.id()}}),
      shape);
}

void check_indices(Value indices, int64_t limit, const std::string& what) {
  indices.builder().check({as_indices(indices)}, [limit, what](std::span<const Array> operands) {
    dispatch(kIndexTypes, operands[0].dtype(), [&]<class T>() {
      const std::span<const T> all = operands[0].data<T>();
      const auto bad =
          std::find_if(all.begin(), all.end(), [&](T i) { return i < 0 || i >= limit; });
      if (bad == all.end()) return;
      fail("{}{} = {} is not in [0, {})", what, position_in(operands[0].shape(), bad - all.begin()),
           *bad, limit);
    });
  });
}

}  // namespace rillet::ir
