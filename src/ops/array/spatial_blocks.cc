// Ops that move blocks of an image into its batch or its channels, and back.
#include <algorithm>

#include "ops/support/shape_values.h"

namespace rillet::ops {
namespace {

int64_t block_size_of(const OpContext& op) {
  const int64_t size = op.attr("block_size").as_int();
  require(size >= 2, "block_size must be at least 2, got {}", size);
  return size;
}

int64_t divide_dim(int64_t dim, int64_t divisor, std::string_view what) {
  if (!is_known(dim)) return dim;
  require(dim % divisor == 0, "{}, {}, is not a multiple of {}", what, dim, divisor);
  return dim / divisor;
}

/// The size of a block along each spatial axis, and the margins that are added or cropped there.
struct Blocks {
  Ints sizes;
  Ints margins;

  int rank() const { return static_cast<int>(sizes.size()); }
  int64_t margin(int axis) const { return checked_add(margins[2L * axis], margins[2L * axis + 1]); }
  ir::Padding padding(int tensor_rank) const {
    ir::Padding result(tensor_rank);
    for (int axis = 0; axis < rank(); ++axis) {
      result[axis + 1] = {.low = margins[2L * axis], .high = margins[2L * axis + 1]};
    }
    return result;
  }
};

/// The older ops have a square block in an attribute, and so one input less.
bool has_square_blocks(const OpContext& op) { return op.num_inputs() == 2; }

Shape ranked_input(const Inference& op) {
  return has_square_blocks(op) ? op.with_rank(0, 4) : op.shape(0);
}

std::optional<Blocks> infer_blocks(Inference& op) {
  const int last = op.num_inputs() - 1;
  const bool is_square = has_square_blocks(op);
  const Shape input = ranked_input(op);
  op.set_shape(0, Shape::unknown(input.rank()));
  const int64_t rank = is_square ? 2 : op.with_rank(1, 1)[0];
  require(op.shape(last).is_compatible_with({rank, 2}), "{} must have the shape {}, got {}",
          op.input_name(last), Shape{rank, 2}, op.type(last));
  require(!input.has_rank() || input.rank() > rank,
          "the input needs a batch and {} spatial axes, got {}", rank, op.type(0));
  const std::optional<Ints> sizes = is_square ? Ints(2, block_size_of(op)) : op.ints(1);
  const std::optional<Ints> margins = op.ints(last);
  if (!sizes || !margins || !input.has_rank()) return std::nullopt;
  require(std::all_of(sizes->begin(), sizes->end(), [](int64_t size) { return size > 0; }),
          "block_shape must be positive, got {}", to_string(*sizes));
  require(std::all_of(margins->begin(), margins->end(), [](int64_t size) { return size >= 0; }),
          "{} must not be negative, got {}", op.input_name(last), to_string(*margins));
  return Blocks{*sizes, *margins};
}

Blocks lowered_blocks(Lowering& op) {
  return {has_square_blocks(op) ? Ints(2, block_size_of(op)) : op.ints(1),
          op.ints(op.num_inputs() - 1)};
}

void space_to_batch_shape(Inference& op) {
  const std::optional<Blocks> blocks = infer_blocks(op);
  if (!blocks) return;
  Shape shape = ranked_input(op);
  shape[0] = multiply_dims(shape[0], Shape(blocks->sizes).num_elements());
  for (int axis = 0; axis < blocks->rank(); ++axis) {
    shape[axis + 1] = divide_dim(add_dims(shape[axis + 1], blocks->margin(axis)),
                                 blocks->sizes[axis], "a padded size");
  }
  op.set_shape(0, shape);
}

void batch_to_space_shape(Inference& op) {
  const std::optional<Blocks> blocks = infer_blocks(op);
  if (!blocks) return;
  Shape shape = ranked_input(op);
  shape[0] = divide_dim(shape[0], Shape(blocks->sizes).num_elements(), "the batch");
  for (int axis = 0; axis < blocks->rank(); ++axis) {
    if (!is_known(shape[axis + 1])) continue;
    const int64_t whole = checked_multiply(shape[axis + 1], blocks->sizes[axis]);
    require(blocks->margin(axis) <= whole, "cannot crop {} elements from an axis of size {}",
            blocks->margin(axis), whole);
    shape[axis + 1] = whole - blocks->margin(axis);
  }
  op.set_shape(0, shape);
}

void lower_space_to_batch(Lowering& op) {
  const Blocks blocks = lowered_blocks(op);
  const Shape& result = op.output_shape();
  // From [batch, count 0, block 0, count 1, block 1, ..., rest] to [blocks, batch, counts, rest].
  Shape split = {op.shape(0)[0]};
  Ints order;
  Ints counts = {0};
  for (int axis = 0; axis < blocks.rank(); ++axis) {
    counts.push_back(split.rank());
    order.push_back(split.rank() + 1);
    split = split.concat({result[axis + 1], blocks.sizes[axis]});
  }
  order.insert(order.end(), counts.begin(), counts.end());
  order.push_back(split.rank());
  split.push_back(result.slice(blocks.rank() + 1, result.rank()).num_elements());
  const ir::Value padded = ir::pad(op.input(0), 0.0, blocks.padding(result.rank()));
  op.set_output(0, ir::reshape(ir::transpose(ir::reshape(padded, split), order), result));
}

void lower_batch_to_space(Lowering& op) {
  const Blocks blocks = lowered_blocks(op);
  const int rank = blocks.rank();
  Shape whole = op.shape(0);
  whole[0] = op.output_shape()[0];
  // From [blocks, batch, counts, rest] to [batch, count 0, block 0, count 1, block 1, ..., rest].
  const Shape split = Shape(blocks.sizes)
                          .concat(whole.slice(0, rank + 1))
                          .concat({whole.slice(rank + 1, whole.rank()).num_elements()});
  Ints order = {rank};
  Ints starts(whole.rank());
  for (int axis = 0; axis < rank; ++axis) {
    order.insert(order.end(), {rank + 1 + axis, axis});
    whole[axis + 1] *= blocks.sizes[axis];
    starts[axis + 1] = blocks.margins[2L * axis];
  }
  order.push_back(split.rank() - 1);
  const ir::Value merged =
      ir::reshape(ir::transpose(ir::reshape(op.input(0), split), order), whole);
  op.set_output(0, ir::slice(merged, starts, op.output_shape()));
}

bool has_channels_first(const OpContext& op) {
  const std::string& format = op.attr("data_format").as_string();
  if (format == "NCHW_VECT_C") fail(ErrorCode::unimplemented, "NCHW_VECT_C is not supported");
  require(format == "NHWC" || format == "NCHW", "data_format must be NHWC or NCHW, got '{}'",
          format);
  return format == "NCHW";
}

/// Applies one function to the height and width, and another to the channels.
template <class Spatial, class Channels>
void resized_image_shape(Inference& op, Spatial spatial, Channels channels) {
  const int channel_axis = has_channels_first(op) ? 1 : 3;
  Shape shape = op.with_rank(0, 4);
  for (int axis = 1; axis < 4; ++axis) {
    shape[axis] = axis == channel_axis ? channels(shape[axis]) : spatial(shape[axis]);
  }
  op.set_shape(0, shape);
}

void space_to_depth_shape(Inference& op) {
  const int64_t block = block_size_of(op);
  resized_image_shape(
      op, [&](int64_t dim) { return divide_dim(dim, block, "a spatial size"); },
      [&](int64_t dim) { return multiply_dims(dim, checked_multiply(block, block)); });
}

void depth_to_space_shape(Inference& op) {
  const int64_t block = block_size_of(op);
  resized_image_shape(
      op, [&](int64_t dim) { return multiply_dims(dim, block); },
      [&](int64_t dim) { return divide_dim(dim, checked_multiply(block, block), "the depth"); });
}

void lower_shuffle(Lowering& op, const Shape& split, const Ints& order) {
  const ir::Value moved = ir::transpose(ir::reshape(op.input(0), split), order);
  op.set_output(0, ir::reshape(moved, op.output_shape()));
}

void lower_space_to_depth(Lowering& op) {
  const int64_t block = block_size_of(op);
  const Shape& in = op.shape(0);
  const Shape& out = op.output_shape();
  if (has_channels_first(op)) {
    lower_shuffle(op, {in[0], in[1], out[2], block, out[3], block}, {0, 3, 5, 1, 2, 4});
  } else {
    lower_shuffle(op, {in[0], out[1], block, out[2], block, in[3]}, {0, 1, 3, 2, 4, 5});
  }
}

void lower_depth_to_space(Lowering& op) {
  const int64_t block = block_size_of(op);
  const Shape& in = op.shape(0);
  const Shape& out = op.output_shape();
  if (has_channels_first(op)) {
    lower_shuffle(op, {in[0], block, block, out[1], in[2], in[3]}, {0, 3, 4, 1, 5, 2});
  } else {
    lower_shuffle(op, {in[0], in[1], in[2], block, block, out[3]}, {0, 1, 3, 2, 4, 5});
  }
}

/// Each of these ops has a partner that undoes it, given the same inputs and attributes.
GradientRule undone_by(const char* partner, const std::vector<std::string>& attr_names) {
  return [=](Backprop& op) {
    std::vector<Tensor> inputs = op.operation().inputs();
    inputs[0] = op.upstream();
    Attrs attrs;
    for (const std::string& name : attr_names) attrs.set(name, op.attr(name));
    op.set(0, call(partner, inputs, attrs));
  };
}

void register_batch_moves(OpRegistry& registry) {
  registry.add({.name = "SpaceToBatchND",
                .doc = "Pads the spatial axes, and moves each offset within a block to the batch.",
                .signature =
                    "input: T, block_shape: Tblock_shape, paddings: Tpaddings -> output: T "
                    "where Tblock_shape: index, Tpaddings: index",
                .shape = space_to_batch_shape,
                .lower = lower_space_to_batch,
                .gradient = undone_by("BatchToSpaceND", {})});
  registry.add({.name = "BatchToSpaceND",
                .doc = "The opposite of SpaceToBatchND.",
                .signature = "input: T, block_shape: Tblock_shape, crops: Tcrops -> output: T "
                             "where Tblock_shape: index, Tcrops: index",
                .shape = batch_to_space_shape,
                .lower = lower_batch_to_space,
                .gradient = undone_by("SpaceToBatchND", {})});
  registry.add({.name = "SpaceToBatch",
                .doc = "SpaceToBatchND for images and square blocks.",
                .signature = "input: T, paddings: Tpaddings -> output: T where Tpaddings: index",
                .shape = space_to_batch_shape,
                .lower = lower_space_to_batch,
                .gradient = undone_by("BatchToSpace", {"block_size"})});
  registry.add({.name = "BatchToSpace",
                .doc = "The opposite of SpaceToBatch.",
                .signature = "input: T, crops: Tidx -> output: T where Tidx: index",
                .shape = batch_to_space_shape,
                .lower = lower_batch_to_space,
                .gradient = undone_by("SpaceToBatch", {"block_size"})});
}

void register_block_ops(OpRegistry& registry) {
  register_batch_moves(registry);
  registry.add({.name = "SpaceToDepth",
                .doc = "Moves square blocks of an image into its channels.",
                .signature = "input: T -> output: T",
                .attrs = {{"data_format", "NHWC"}},
                .shape = space_to_depth_shape,
                .lower = lower_space_to_depth,
                .gradient = undone_by("DepthToSpace", {"block_size", "data_format"})});
  registry.add({.name = "DepthToSpace",
                .doc = "The opposite of SpaceToDepth.",
                .signature = "input: T -> output: T",
                .attrs = {{"data_format", "NHWC"}},
                .shape = depth_to_space_shape,
                .lower = lower_depth_to_space,
                .gradient = undone_by("SpaceToDepth", {"block_size", "data_format"})});
}

}  // namespace

extern const OpFamily kSpatialBlocksFamily = {"Spatial blocks", register_block_ops};

}  // namespace rillet::ops
