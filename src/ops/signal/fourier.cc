// Fourier transforms over the last one, two or three axes.
#include "ops/signal/fourier.h"

#include "numerics/fourier.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"
#include "rillet/reductions.h"
#include "rillet/shapes.h"
#include "rillet/signal.h"

namespace rillet::ops {
namespace {

using ir::Value;
using Kind = numerics::Transform;
using numerics::half_spectrum;

// One axis.

Value transform_axis(Kind kind, Value x, int axis, int64_t length) {
  const Value rows = ir::move_axis(x, axis, -1);
  const DType part = real_dtype(x.dtype());
  const DType whole = part == DType::float64 ? DType::complex128 : DType::complex64;
  Type type{kind == Kind::to_real ? part : whole, rows.shape()};
  type.shape[rows.rank() - 1] = kind == Kind::from_real ? half_spectrum(length) : length;
  if (type.shape.num_elements() == 0 || length == 0) {
    return ir::move_axis(x.builder().fill(type.dtype, type.shape, 0), -1, axis);
  }
  const auto transform = numerics::FourierTransform::make(
      {kind, part, length, type.shape.num_elements() / type.shape.dim(-1)});
  const auto apply = [transform](std::span<const Array> operands, std::span<Array> results) {
    transform->apply(operands[0], results[0], results[1].mutable_raw());
  };
  // As a result, the workspace gets its place in the plan's memory.
  const Type workspace{DType::uint8, {transform->workspace_bytes()}};
  const ir::HostCall call{
      .name = "fft", .function = apply, .results = {type, workspace}, .may_allocate = false};
  const Value result = x.builder().host_call(call, {rows})[0];
  return ir::move_axis(result, -1, axis);
}

// Several axes.

void real_shape(Inference& op, Kind kind, int dimensions) {
  Shape shape = op.with_min_rank(0, dimensions);
  require(op.shape(1).is_compatible_with({dimensions}), "fft_length must hold {} numbers, got {}",
          dimensions, op.type(1));
  const DType result = op.output(0).type.dtype;
  require(real_dtype(result) == real_dtype(op.dtype(0)), "{} and {} differ in precision",
          op.dtype(0), result);
  const Shape lengths = op.as_shape(1);
  if (!shape.has_rank()) return;
  for (int axis = -dimensions; axis < 0; ++axis) {
    const int64_t length = lengths.dim(axis);
    const int64_t frequencies = axis == -1 ? half_spectrum(length) : length;
    int64_t& size = shape[shape.rank() + axis];
    require(size <= 0 || size >= (kind == Kind::from_real ? length : frequencies),
            "{} is too short for an fft_length of {}", op.type(0), lengths);
    size = kind == Kind::from_real ? frequencies : length;
  }
  op.set_shape(0, shape);
}

/// The real step covers the last axis. It comes first on the way in, and last on the way back.
void lower_transform(Lowering& op, Kind kind, int dimensions) {
  const Shape lengths = op.num_inputs() > 1 ? Shape(op.ints(1)) : op.shape(0);
  const Kind outer =
      kind == Kind::forward || kind == Kind::from_real ? Kind::forward : Kind::inverse;
  Value x = op.input(0);
  if (kind != Kind::to_real) x = transform_axis(kind, x, -1, lengths.dim(-1));
  for (int axis = -dimensions; axis < -1; ++axis)
    x = transform_axis(outer, x, axis, lengths.dim(axis));
  if (kind == Kind::to_real) x = transform_axis(kind, x, -1, lengths.dim(-1));
  op.set_output(0, x);
}

Tensor last_sizes(const Tensor& x, int count) { return shapes::take_last(runtime_shape(x), count); }

/// Each transform is linear, so its gradient is its adjoint: the opposite transform, rescaled.
void transform_gradient(Backprop& op, Kind kind, int dimensions) {
  const Tensor g = op.upstream();
  const Tensor sizes = last_sizes(op.input(0), dimensions);
  const Tensor lengths = op.num_inputs() > 1 ? ensure_shape(op.input(1), {dimensions}) : sizes;
  const Tensor points = cast(prod(lengths), op.input(0).dtype());
  if (kind == Kind::forward) return op.set(0, ifft(g, dimensions) * points);
  if (kind == Kind::inverse) return op.set(0, fft(g, dimensions) / points);
  Tensor gradient;
  if (kind == Kind::from_real) {
    gradient = real(ifft(resize_last_axes(g, lengths), dimensions)) * points;
  } else {
    // A frequency counts twice unless it is its own mirror image.
    const Tensor length = gather(lengths, dimensions - 1);
    const Tensor frequency = range(length / 2 + 1);
    const Tensor uses = where(frequency == 0 || 2 * frequency == length, 1, 2);
    gradient = rfft(g, lengths) * (cast(uses, points.dtype()) / points);
  }
  op.set(0, resize_last_axes(gradient, ensure_shape(sizes, {dimensions})));
}

OpDef transform_op(Kind kind, int dimensions, const char* stem, const char* what) {
  OpDef def = {
      .name = dimensions == 1 ? stem : fmt::format("{}{}D", stem, dimensions),
      .doc = fmt::format("The {}-D {}.", dimensions, what),
      .signature = "input: Tcomplex -> output: Tcomplex where Tcomplex: complex",
      .shape = [dimensions](Inference& op) { op.set_shape(0, op.with_min_rank(0, dimensions)); },
      .lower = [=](Lowering& op) { lower_transform(op, kind, dimensions); },
      .gradient = [=](Backprop& op) { transform_gradient(op, kind, dimensions); }};
  if (kind == Kind::forward || kind == Kind::inverse) return def;
  const bool from_real = kind == Kind::from_real;
  def.signature = fmt::format(
      "input: {}, fft_length: int32 -> output: {} where Treal: float32|float64, Tcomplex: complex",
      from_real ? "Treal" : "Tcomplex", from_real ? "Tcomplex" : "Treal");
  def.attrs = from_real ? Attrs{{"Tcomplex", DType::complex64}} : Attrs{{"Treal", DType::float32}};
  def.shape = [=](Inference& op) { real_shape(op, kind, dimensions); };
  return def;
}

void register_fourier_ops(OpRegistry& ops) {
  for (const int dimensions : {1, 2, 3}) {
    ops.add(transform_op(Kind::forward, dimensions, "FFT", "discrete Fourier transform"));
    ops.add(transform_op(Kind::inverse, dimensions, "IFFT", "inverse Fourier transform"));
    ops.add(
        transform_op(Kind::from_real, dimensions, "RFFT", "Fourier transform of a real signal"));
    ops.add(transform_op(Kind::to_real, dimensions, "IRFFT", "inverse transform to a real signal"));
  }
}

}  // namespace

extern const OpFamily kFourierFamily = {"Fourier transforms", register_fourier_ops};

Value real_transform(Value x, int64_t length) {
  return transform_axis(Kind::from_real, x, -1, length);
}

}  // namespace rillet::ops
