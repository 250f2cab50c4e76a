// Reshaping, indexing and images, under the names of keras.ops and of TensorFlow.
#include <algorithm>
#include <numeric>

#include "functions/operands.h"
#include "models/keras/layers.h"
#include "models/keras/op_arguments.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/indexing.h"
#include "rillet/preprocessing.h"
#include "train/layer_parts.h"

namespace rillet::keras {
namespace {

using In = const OpArguments&;

Slice::Bound bound_of(const Value& slice, const std::string& key) {
  const std::vector<std::string> keys = slice.literal.keys();
  const auto place = std::ranges::find(keys, key);
  if (place == keys.end() || slice.items[place - keys.begin()].is_none()) return {};
  return cast(slice.items[place - keys.begin()].as_tensor(), DType::int64);
}

Index index_of(const Value& key) {
  if (key.is_none()) return new_axis;
  if (key.literal.is_integer()) return key.literal.integer();
  if (!key.literal.is_dict()) return key.as_tensor();
  const std::string kind = key.literal["class_name"].text("");
  if (kind == "__ellipsis__") return ellipsis;
  const Value& slice = kind.empty() ? key : key.items.at(1);  // Its "config".
  if (slice.leaves().empty()) {
    const auto bound = [&](const char* name) {
      return slice.literal[name].is_none() ? Slice::Bound() : slice.literal[name].integer();
    };
    return Slice{bound("start"), bound("stop"), bound("step")};
  }
  return Slice{bound_of(slice, "start"), bound_of(slice, "stop"), bound_of(slice, "step")};
}

Tensor get_item(In in) {
  const Value key = in.value(1, {"key", "slice_spec"});
  std::vector<Index> indices;
  std::ranges::transform(key.literal.is_list() ? key.items : Values{key},
                         std::back_inserter(indices), index_of);
  return subscript(in.x(), indices);
}

std::vector<Tensor> split_op(In in) {
  const Config parts = in.setting({"indices_or_sections", "num_or_size_splits"});
  const int64_t axis = in["axis"].integer(0);
  if (!parts.is_list()) return split(in.x(), parts.integer(), axis);
  Ints sizes = parts.integers();
  if (in.is_keras3()) {
    std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
    sizes.push_back(-1);
  }
  return split_sizes(in.x(), sizes, axis);
}

Tensor pad_op(In in) {
  const Tensor x = in.x();
  Tensor margins = in.indices({"pad_width", "paddings"});
  if (in.is_keras3() && !margins.is_symbolic()) {
    const EagerScope eager;
    margins = broadcast_to(margins, {x.rank(), 2});
  }
  const char mode = std::tolower((in["mode"].text("c") + "c")[0], std::locale::classic());
  if (mode != 'c') return pad(x, margins, mode == 'r' ? PadMode::reflect : PadMode::symmetric);
  const Value fill = in.value(1, {"constant_values"});
  return fill.is_none() ? pad(x, margins)
                        : pad(x, margins, as_dtype(fill.as_tensor(x.dtype()), x.dtype()));
}

Tensor repeat_op(In in) {
  const Tensor x = in["axis"].is_none() ? reshape(in.x(), {-1}) : in.x();
  const int axis = normalize_axis(in["axis"].integer(0), x.rank());
  const Tensor count = cast(in.indices({"repeats"}), DType::int32);
  if (count.rank() != 0)
    fail(ErrorCode::unimplemented, "only one count for all elements is supported");
  std::vector<Tensor> multiples(x.rank() + 1, constant(1));
  multiples[axis + 1] = count;
  std::vector<Tensor> sizes = sizes_of(x, 0, x.rank());
  sizes[axis] *= count;
  return reshape_to(tile(expand_dims(x, axis + 1), stack(multiples)), sizes);
}

Tensor tile_op(In in) {
  Tensor x = in.x();
  const Tensor multiples = as_vector(in.indices({"repeats", "multiples"}));
  while (x.rank() < multiples.shape().dim(0)) x = expand_dims(x, 0);
  const Ints ones(std::max<int64_t>(x.rank() - multiples.shape().dim(0), 0), 1);
  return tile(x, in.is_keras3() ? concat({Operand(ones).tensor(), multiples}, 0) : multiples);
}

Tensor move_axes(In in) {
  const int rank = in.x().rank();
  const Ints from = in["source"].integers();
  const Ints to = in["destination"].integers();
  Ints order(std::max(rank, 0), -1);
  for (size_t i = 0; i < from.size(); ++i)
    order[normalize_axis(to.at(i), rank)] = normalize_axis(from[i], rank);
  for (int axis = 0; axis < rank; ++axis) {
    const auto free = std::ranges::find(order, -1);
    if (std::ranges::count(order, axis) == 0 && free != order.end()) *free = axis;
  }
  return transpose(in.x(), order);
}

Tensor expand_op(In in) {
  Tensor x = in.x();
  Ints axes = in["axis"].integers();
  for (int64_t& axis : axes) axis = normalize_axis(axis, x.rank() + std::ssize(axes));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) x = expand_dims(x, axis);
  return x;
}

/// NumPy counts a negative index from the end.
Tensor wrapped(const Tensor& indices, const Tensor& x, int64_t axis) {
  const Tensor whole = is_integer(indices.dtype()) ? indices : cast(indices, DType::int32);
  return where(whole < 0, whole + cast(dim_of(x, axis), whole.dtype()), whole);
}

Tensor take_along_axis(In in) {
  const int axis = static_cast<int>(in["axis"].integer());
  const Tensor indices = wrapped(in.value(1, {"indices"}).as_tensor(), in.x(), axis);
  const Tensor found = gather(swap_axes(in.x(), axis, -1), swap_axes(indices, axis, -1),
                              {.axis = -1, .batch_dims = in.x().rank() - 1});
  return swap_axes(found, axis, -1);
}

void add_shape_ops(OpTable& ops) {
  ops.add("shape", [](In in) {
    return shape_of(in.x(), in["out_type"].is_none() ? DType::int32 : dtype_named(in["out_type"]));
  });
  ops.add("size", [](In in) { return num_elements(in.x()); });
  ops.add("reshape",
          [](In in) { return reshape(in.x(), as_vector(in.indices({"newshape", "shape"}))); });
  ops.add("ravel", [](In in) { return reshape(in.x(), {-1}); });
  ops.add("ensureshape", [](In in) { return ensure_shape(in.x(), in["shape"].integers()); });
  ops.add("expanddims", expand_op);
  ops.add("squeeze", [](In in) { return squeeze(in.x(), in["axis"].integers()); });
  ops.add("transpose", [](In in) {
    Ints order = in.setting({"axes", "perm"}).integers();
    for (int64_t& axis : order) axis = normalize_axis(axis, std::ssize(order));
    return order.empty() ? transpose(in.x()) : transpose(in.x(), order);
  });
  ops.add("matrixtranspose", [](In in) { return matrix_transpose(in.x()); });
  ops.add("swapaxes", [](In in) {
    return swap_axes(in.x(), static_cast<int>(in["axis1"].integer()),
                     static_cast<int>(in["axis2"].integer()));
  });
  ops.add("moveaxis", move_axes);
  ops.add("broadcastto", [](In in) { return broadcast_to(in.x(), in.indices({"shape"})); });
  ops.add("tile", tile_op);
  ops.add("repeat", repeat_op);
  ops.add("pad", pad_op);
  ops.add("flip reverse", [](In in) { return reverse(in.x(), in.axes()); });
  ops.add("roll", [](In in) {
    if (!in["axis"].is_none()) return roll(in.x(), in.indices({"shift"}), in.axes());
    return reshape(roll(reshape(in.x(), {-1}), in.indices({"shift"}), 0), shape_of(in.x()));
  });
  ops.add("concat concatenate", [](In in) { return concat(in.list(), in["axis"].integer(0)); });
  ops.add("append", [](In in) { return concat(in.pair(), in["axis"].integer()); });
  ops.add("stack", [](In in) { return stack(in.list(), in["axis"].integer(0)); });
  ops.add("unstack", [](In in) { return unstack(in.x(), in["axis"].integer(0)); });
  ops.add("split", split_op);
}

DType dtype_or(In in, DType otherwise) {
  return in["dtype"].is_none() ? otherwise : dtype_named(in["dtype"]);
}

void add_index_ops(OpTable& ops) {
  ops.add("getitem", get_item);
  ops.add("slice", [](In in) {
    return slice(in.x(), in.value(1, {"start_indices", "begin"}).as_tensor(),
                 in.indices({"shape", "size"}));
  });
  ops.add("take", [](In in) {
    const Tensor x = in["axis"].is_none() ? reshape(in.x(), {-1}) : in.x();
    return gather(x, wrapped(in.value(1, {"indices"}).as_tensor(), x, in["axis"].integer(0)),
                  {.axis = in["axis"].integer(0)});
  });
  ops.add("takealongaxis", take_along_axis);
  ops.add("gather", [](In in) {
    const int64_t batch = in["batch_dims"].integer(0);
    return gather(in.x(), in.value(1, {"indices"}).as_tensor(), {in["axis"].integer(batch), batch});
  });
  ops.add("onehot", [](In in) {
    const DType dtype = dtype_or(in, DType::float32);
    const Tensor hot =
        one_hot(cast(in.x(), DType::int64), in.setting({"num_classes", "depth"}).integer(),
                {in["axis"].integer(-1), dtype});
    if (in["on_value"].is_none() && in["off_value"].is_none()) return hot;
    return hot * in["on_value"].number(1) + (1 - hot) * in["off_value"].number(0);
  });
  for (const bool is_lower : {true, false}) {
    ops.add(is_lower ? "tril" : "triu", [is_lower](In in) {
      const Tensor offset = range(dim_of(in.x(), -1)) - expand_dims(range(dim_of(in.x(), -2)), 1);
      return where(is_lower ? offset <= in["k"].integer(0) : offset >= in["k"].integer(0), in.x(),
                   zeros_like(in.x()));
    });
  }
  ops.add("zeroslike", [](In in) { return zeros_like(in.x(), {dtype_or(in, in.x().dtype())}); });
  ops.add("oneslike", [](In in) { return ones_like(in.x(), {dtype_or(in, in.x().dtype())}); });
  ops.add("fulllike", [](In in) {
    const DType dtype = dtype_or(in, in.x().dtype());
    return alphas(shape_of(in.x()), as_dtype(in.value(1, {"fill_value"}).as_tensor(dtype), dtype));
  });
  ops.add("zeros", [](In in) { return zeros(in.x(), dtype_or(in, DType::float32)); });
  ops.add("ones", [](In in) { return ones(in.x(), dtype_or(in, DType::float32)); });
  ops.add("fill", [](In in) { return alphas(in.x(), in.value(1, {"value"}).as_tensor()); });
  ops.add("range arange", [](In in) {
    const Value limit = in.value(1, {"stop", "limit"});
    const Value step = in.value(2, {"step", "delta"});
    const auto all = in_common_dtype({limit.is_none() ? Value{constant(0)} : in.value(0, {"start"}),
                                      limit.is_none() ? in.value(0, {"start"}) : limit,
                                      step.is_none() ? Value{constant(1)} : step});
    return as_dtype(range(all[0], all[1], all[2]), dtype_or(in, all[0].dtype()));
  });
}

void require_channels_last(In in) {
  const std::string format = in["data_format"].text("");
  if (format == "channels_first" || format.starts_with("NC"))
    fail(ErrorCode::unimplemented, "it needs the channels last");
}

void add_image_ops(OpTable& ops) {
  ops.add("resize", [](In in) {
    require_channels_last(in);
    if (in["preserve_aspect_ratio"].flag())
      fail(ErrorCode::unimplemented, "'preserve_aspect_ratio' is not supported");
    const ResizeOptions options = {resize_method_of(in.setting({"interpolation", "method"})),
                                   in["antialias"].flag()};
    if (!in["crop_to_aspect_ratio"].flag() && !in["pad_to_aspect_ratio"].flag())
      return resize_image(in.x(), in.indices({"size"}), options);
    const auto fit =
        in["crop_to_aspect_ratio"].flag() ? preprocessing::Fit::crop : preprocessing::Fit::pad;
    return preprocessing::resizing(in["size"].at(0).integer(), in["size"].at(1).integer(), options,
                                   fit, in["fill_value"].number(0))(in.real());
  });
  for (const auto& [name, op] :
       {std::pair("depthtospace", "DepthToSpace"), std::pair("spacetodepth", "SpaceToDepth")}) {
    ops.add(name, [op = op](In in) {
      require_channels_last(in);
      return call(op, {in.x()}, {{"block_size", in["block_size"].integer()}});
    });
  }
  ops.add("rgbtograyscale", [](In in) {
    require_channels_last(in);
    return rgb_to_grayscale(in.x());
  });
  ops.add("grayscaletorgb", [](In in) { return grayscale_to_rgb(in.x()); });
}

}  // namespace

void add_array_ops(OpTable& ops) {
  add_shape_ops(ops);
  add_index_ops(ops);
  add_image_ops(ops);
}

}  // namespace rillet::keras
