// Ops that lay out the contents of a sliding window as channels.
#include "ops/nn/windows.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/shapes.h"

namespace rillet::ops {
namespace {

Sliding patch_sliding(const OpContext& op, int spatial_rank) {
  return {op, spatial_rank, op.attr("strides").as_ints(),
          op.has_attr("rates") ? op.attr("rates").as_ints() : Ints()};
}

Shape patch_of(const OpContext& op, int spatial_rank) {
  return spatial_entries(op, spatial_rank, op.attr("ksizes").as_ints(), "ksizes");
}

void patches_shape(Inference& op, int spatial_rank) {
  const Shape patch = patch_of(op, spatial_rank);
  FeatureMaps maps = FeatureMaps::of(op.with_rank(0, spatial_rank + 2), false);
  maps.spatial = patch_sliding(op, spatial_rank).output(maps.spatial, patch);
  maps.channels = multiply_dims(maps.channels, patch.num_elements());
  op.set_shape(0, maps.to_shape(false));
}

/// Gathers each spatial axis into [position, tap]. A tap in the padding reads zeros.
void lower_patches(Lowering& op) {
  const int rank = op.shape(0).rank() - 2;
  const ir::Window window =
      patch_sliding(op, rank).window(op.shape(0).slice(1, rank + 1), patch_of(op, rank));
  const auto number = [&](int64_t value) { return op.builder().constant(Array::scalar(value)); };
  ir::Value x = op.input(0);
  Ints order(2 * rank + 2);
  for (int axis = rank - 1; axis >= 0; --axis) {
    const ir::WindowDim& along = window[axis];
    const Shape shape = {op.output_shape()[axis + 1], along.size};
    const ir::Value places = op.builder().iota(DType::int64, shape, 0) * number(along.stride) +
                             op.builder().iota(DType::int64, shape, 1) * number(along.dilation);
    x = ir::gather(x, places - number(along.pad_low), axis + 1);
    order[1 + axis] = 1 + 2 * axis;
    order[1 + rank + axis] = 2 + 2 * axis;
  }
  order.back() = 2 * rank + 1;
  op.set_output(0, ir::reshape(ir::transpose(x, order), op.output_shape()));
}

/// Extracts the patches of an image of pixel numbers, which tells where each value came from.
void patches_gradient(Backprop& op, int spatial_rank) {
  const Tensor shape = runtime_shape(op.input(0), DType::int64);
  const std::vector<Tensor> parts = split_sizes(shape, {1, spatial_rank, 1}, 0);
  const Tensor pixels = shapes::size(parts[1]);
  const Tensor numbers =
      reshape(range(pixels) + 1, shapes::append(shapes::prepend(parts[1], 1), 1));
  Attrs attrs = op.attrs({"ksizes", "strides", "padding"});
  if (spatial_rank == 2) attrs.set("rates", op.attr("rates"));
  const Tensor origins = reshape(call(op.operation().op(), {numbers}, attrs), {-1}) - 1;
  const Tensor rows =
      reshape(op.upstream(), concat({parts[0], shape_of(origins, DType::int64), parts[2]}, 0));
  const Tensor sums = segment_sum(transpose(rows, {1, 0, 2}), origins, pixels);
  op.set(0, reshape(transpose(sums, {1, 0, 2}), shape));
}

OpDef patches_op(OpDef def, int spatial_rank) {
  def.shape = [spatial_rank](Inference& op) { patches_shape(op, spatial_rank); };
  def.lower = lower_patches;
  def.gradient = [spatial_rank](Backprop& op) { patches_gradient(op, spatial_rank); };
  return def;
}

void register_patch_ops(OpRegistry& registry) {
  registry.add(patches_op({.name = "ExtractImagePatches",
                           .doc = "The patch under each position of a window, as channels.",
                           .signature = "images: T -> patches: T where T: number|bool"},
                          2));
  registry.add(patches_op({.name = "ExtractVolumePatches",
                           .doc = "ExtractImagePatches in three dimensions.",
                           .signature = "input: T -> patches: T where T: real"},
                          3));
}

}  // namespace

extern const OpFamily kPatchesFamily = {"Patches", register_patch_ops};

}  // namespace rillet::ops
