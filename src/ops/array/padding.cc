// Ops that make a tensor larger: by margins, by mirror images or by whole copies.
#include "ops/array/padding.h"

#include <algorithm>

#include "ops/support/shape_values.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

ir::Padding to_padding(const Ints& widths) {
  ir::Padding padding;
  for (size_t i = 0; i < widths.size(); i += 2) {
    require(widths[i] >= 0 && widths[i + 1] >= 0, "paddings must not be negative, got {}",
            to_string(widths));
    padding.push_back({.low = widths[i], .high = widths[i + 1]});
  }
  return padding;
}

/// `input` with `resize` applied to each known dimension, by the op's input `paddings`.
Shape padded_shape(Inference& op, const Shape& input, int paddings,
                   const std::function<int64_t(int64_t, const ir::PadDim&)>& resize) {
  const Shape widths = op.with_rank(paddings, 2);
  require(compatible(widths[1], 2), "paddings must have two columns, got {}", op.type(paddings));
  const int64_t rank =
      merge_dims(widths[0], input.rank(), "the rows of paddings and the rank of the input");
  Shape shape = Shape::unknown(rank);
  if (const std::optional<Ints> known = op.ints(paddings)) {
    const ir::Padding padding = to_padding(*known);
    for (int axis = 0; axis < rank; ++axis) {
      if (is_known(input.dim(axis))) shape[axis] = resize(input.dim(axis), padding[axis]);
    }
  }
  return shape;
}

int64_t widened(int64_t dim, const ir::PadDim& pad) {
  return checked_add(dim, checked_add(pad.low, pad.high));
}

void pad_shape(Inference& op) {
  if (op.num_inputs() == 3) op.with_rank(2, 0);
  op.set_shape(0, padded_shape(op, op.shape(0), 1, widened));
}

void lower_pad(Lowering& op) {
  const ir::Value filler = op.num_inputs() == 3 ? op.input(2) : op.builder().scalar(op.dtype(0), 0);
  op.set_output(0, ir::pad(op.input(0), filler, to_padding(op.ints(1))));
}

void pad_gradient(Backprop& op) {
  const Tensor& x = op.input(0);
  const Tensor& paddings = op.input(1);
  const Tensor before = operation("Unpack", {paddings}, {{"num", 2}, {"axis", 1}}).output(0);
  if (op.needs(0)) op.set(0, slice(op.upstream(), before, runtime_shape(x, before.dtype())));
  if (op.num_inputs() == 3 && op.needs(2)) {
    op.set(2, sum(op.upstream() * pad(zeros_like(x), paddings, 1)));
  }
}

/// How many elements at an edge have no mirror image.
int64_t mirror_offset(const OpContext& op) {
  const std::string& mode = op.attr("mode").as_string();
  require(mode == "REFLECT" || mode == "SYMMETRIC", "mode must be REFLECT or SYMMETRIC, got '{}'",
          mode);
  return mode == "REFLECT" ? 1 : 0;
}

void check_mirror(int64_t dim, const ir::PadDim& pad, int64_t offset) {
  require(dim >= 0 && std::max(pad.low, pad.high) <= dim - offset,
          "an axis of size {} is too short to mirror {} and {} elements", dim, pad.low, pad.high);
}

void mirror_pad_shape(Inference& op) { op.set_shape(0, mirror_padded_shape(op, op.shape(0), 1)); }

void mirror_pad_grad_shape(Inference& op) {
  const auto narrowed = [offset = mirror_offset(op)](int64_t dim, const ir::PadDim& pad) {
    const int64_t inner = dim - checked_add(pad.low, pad.high);
    check_mirror(inner, pad, offset);
    return inner;
  };
  op.set_shape(0, padded_shape(op, op.shape(0), 1, narrowed));
}

ir::Value mirrored(ir::Value x, int axis, int64_t start, int64_t size) {
  return ir::reverse(ir::slice_axis(x, axis, start, size), {axis});
}

void lower_mirror_pad(Lowering& op) { op.set_output(0, mirror_padded(op, op.input(0), 1)); }

/// Folds each margin back onto the elements that it mirrors.
void lower_mirror_pad_grad(Lowering& op) {
  const int64_t offset = mirror_offset(op);
  const ir::Padding padding = to_padding(op.ints(1));
  ir::Value x = ir::widen(op.input(0));
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t low = padding[axis].low;
    const int64_t high = padding[axis].high;
    const int64_t dim = op.output_shape()[axis];
    ir::Value inner = ir::slice_axis(x, axis, low, dim);
    const auto fold = [&](int64_t from, int64_t size, int64_t to) {
      ir::Padding placement(x.rank());
      placement[axis] = {.low = to, .high = dim - to - size};
      if (size > 0) inner = inner + ir::pad(mirrored(x, axis, from, size), 0.0, placement);
    };
    fold(0, low, offset);
    fold(low + dim, high, dim - offset - high);
    x = inner;
  }
  op.set_output(0, ir::convert(x, op.dtype(0)));
}

/// MirrorPad and MirrorPadGrad are each other's gradients.
GradientRule mirror_gradient(const char* partner) {
  return [partner](Backprop& op) {
    op.set(0, call(partner, {op.upstream(), op.input(1)}, op.attrs({"mode"})));
  };
}

void tile_shape(Inference& op) {
  const int64_t rank = merge_dims(op.with_rank(1, 1)[0], op.shape(0).rank(),
                                  "the length of multiples and the rank of the input");
  Shape shape = Shape::unknown(rank);
  const PartialInts multiples = op.partial_ints(1).value_or(PartialInts());
  for (int axis = 0; axis < std::ssize(multiples); ++axis) {
    if (!multiples[axis]) continue;
    require(*multiples[axis] >= 0, "multiples[{}] must not be negative, got {}", axis,
            *multiples[axis]);
    shape[axis] = multiply_dims(op.shape(0).dim(axis), *multiples[axis]);
  }
  op.set_shape(0, shape);
}

void lower_tile(Lowering& op) {
  const Ints multiples = op.ints(1);
  Shape once;
  Shape repeated;
  for (int axis = 0; axis < std::ssize(multiples); ++axis) {
    const int64_t dim = op.shape(0)[axis];
    if (multiples[axis] != 1) {
      once.push_back(1);
      repeated.push_back(multiples[axis]);
    }
    if (dim != 1) {
      once.push_back(dim);
      repeated.push_back(dim);
    }
  }
  const ir::Value tiled = ir::broadcast_to(ir::reshape(op.input(0), once), repeated);
  op.set_output(0, ir::reshape(tiled, op.output_shape()));
}

void tile_gradient(Backprop& op) {
  const Tensor& multiples = op.input(1);
  const Tensor shape = runtime_shape(op.input(0), multiples.dtype());
  const Tensor interleaved = reshape(stack({multiples, shape}, 1), {-1});
  const Tensor even_axes = range(0, num_elements(interleaved), 2);
  op.set(0, reshape(sum(reshape(op.upstream(), interleaved), even_axes), shape));
}

void register_padding_ops(OpRegistry& registry) {
  const std::string signature = "input: T, paddings: Tpaddings -> output: T where Tpaddings: index";
  registry.add({.name = "Pad",
                .doc = "Adds margins of zeros.",
                .signature = signature,
                .shape = pad_shape,
                .lower = lower_pad,
                .gradient = pad_gradient});
  registry.add({.name = "PadV2",
                .doc = "Adds margins of a given value.",
                .signature = "input: T, paddings: Tpaddings, constant_values: T -> output: T "
                             "where Tpaddings: index",
                .shape = pad_shape,
                .lower = lower_pad,
                .gradient = pad_gradient});
  registry.add({.name = "MirrorPad",
                .doc = "Adds margins that mirror the edges.",
                .signature = signature,
                .shape = mirror_pad_shape,
                .lower = lower_mirror_pad,
                .gradient = mirror_gradient("MirrorPadGrad")});
  registry.add({.name = "MirrorPadGrad",
                .doc = "The gradient of MirrorPad.",
                .signature = signature + ", T: number",
                .shape = mirror_pad_grad_shape,
                .lower = lower_mirror_pad_grad,
                .gradient = mirror_gradient("MirrorPad")});
  registry.add({.name = "Tile",
                .doc = "Repeats a whole tensor along each axis.",
                .signature = "input: T, multiples: Tmultiples -> output: T where Tmultiples: index",
                .shape = tile_shape,
                .lower = lower_tile,
                .gradient = tile_gradient});
}

}  // namespace

extern const OpFamily kPaddingFamily = {"Padding and tiling", register_padding_ops};

Shape mirror_padded_shape(Inference& op, const Shape& input, int paddings) {
  const auto widen = [offset = mirror_offset(op)](int64_t dim, const ir::PadDim& pad) {
    check_mirror(dim, pad, offset);
    return widened(dim, pad);
  };
  return padded_shape(op, input, paddings, widen);
}

ir::Value mirror_padded(Lowering& op, ir::Value x, int paddings) {
  const int64_t offset = mirror_offset(op);
  const ir::Padding padding = to_padding(op.ints(paddings));
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const auto [low, high, interior] = padding[axis];
    const int64_t last = x.dim(axis) - offset - high;
    x = ir::concat({mirrored(x, axis, offset, low), x, mirrored(x, axis, last, high)}, axis);
  }
  return x;
}

}  // namespace rillet::ops
