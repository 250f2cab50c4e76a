// Maximum and average pooling.
#include "ops/nn/windows.h"
#include "rillet/fills.h"
#include "runtime/call.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

/// A pooling window, which moves either over the spatial axes or over the channels.
class Pool {
 public:
  Pool(const OpContext& op, int spatial_rank, Ints sizes, Ints strides)
      : channels_first_(is_channels_first(op)),
        channel_window_(take_channel_window(spatial_rank, sizes, strides)),
        sizes_(spatial_entries(op, spatial_rank, sizes, "ksize")),
        sliding_(op, spatial_rank, strides) {
    require(channel_window_ == 1 || sizes_.num_elements() == 1,
            "a window cannot span both the channels and the spatial axes");
  }

  bool spans_channels() const { return channel_window_ != 1; }

  Shape output(const Shape& input) const {
    FeatureMaps maps = FeatureMaps::of(input, channels_first_);
    maps.spatial = sliding_.output(maps.spatial, sizes_);
    if (is_known(maps.channels)) {
      require(maps.channels % channel_window_ == 0, "a window of {} does not divide {} channels",
              channel_window_, maps.channels);
      maps.channels /= channel_window_;
    }
    return maps.to_shape(channels_first_);
  }

  /// To pool over channels, they become one more spatial axis.
  ir::Window window(const Shape& input) const {
    ir::Window result = sliding_.window(FeatureMaps::of(input, channels_first_).spatial, sizes_);
    for (const ir::WindowDim& dim : result) {
      require(std::max(dim.pad_low, dim.pad_high) < dim.size,
              "the padding must be smaller than the window's size {}, got {} and {}", dim.size,
              dim.pad_low, dim.pad_high);
    }
    if (spans_channels()) result.push_back({.size = channel_window_, .stride = channel_window_});
    return result;
  }

  /// An input, in the layout that `window` moves over.
  Value input(Lowering& op, int index) const {
    const Value x = channels_last_input(op, index);
    return spans_channels() ? reshape(x, x.shape().concat({1})) : x;
  }

  void set_output(Lowering& op, Value value) const {
    const Shape shape = FeatureMaps::of(op.output_shape(), channels_first_).to_shape(false);
    set_channels_last_output(op, reshape(value, shape));
  }

 private:
  int64_t take_channel_window(int spatial_rank, Ints& sizes, Ints& strides) const {
    const size_t rank = spatial_rank + 2;
    const size_t axis = channels_first_ ? 1 : rank - 1;
    if (sizes.size() != rank || strides.size() != rank || sizes[axis] <= 1) return 1;
    require(sizes[axis] == strides[axis],
            "over the channels, ksize and strides must be equal, got {} and {}", sizes[axis],
            strides[axis]);
    strides[axis] = 1;
    return std::exchange(sizes[axis], 1);
  }

  bool channels_first_;
  int64_t channel_window_;
  Shape sizes_;
  Sliding sliding_;
};

/// What the ops of one rank and version have in common.
struct Form {
  int spatial_rank;
  const char* data_format;
  /// The V2 ops take `ksize` and `strides` as their last two inputs.
  bool window_is_input = false;

  int rank() const { return spatial_rank + 2; }
  Attrs defaults() const { return {{"data_format", data_format}}; }
  std::string signature(std::string_view inputs, std::string_view dtypes) const {
    return fmt::format("{}{} -> output: T where {}", inputs,
                       window_is_input ? ", ksize: int32, strides: int32" : "", dtypes);
  }

  Pool from_attrs(const OpContext& op) const {
    return {op, spatial_rank, op.attr("ksize").as_ints(), op.attr("strides").as_ints()};
  }
  Pool pool(Lowering& op) const {
    if (!window_is_input) return from_attrs(op);
    return {op, spatial_rank, op.ints(op.num_inputs() - 2), op.ints(op.num_inputs() - 1)};
  }
  Shape pooled_shape(Inference& op, const Shape& input) const {
    if (!window_is_input) return from_attrs(op).output(input);
    const std::optional<Ints> sizes = op.ints(op.num_inputs() - 2);
    const std::optional<Ints> strides = op.ints(op.num_inputs() - 1);
    if (!sizes || !strides) return Shape::unknown(rank());
    return Pool(op, spatial_rank, *sizes, *strides).output(input);
  }

  /// Calls another op of this form with the window of `op`.
  Tensor call_like(const Backprop& op, const char* name, std::vector<Tensor> inputs) const {
    if (window_is_input) {
      inputs.push_back(op.input(op.num_inputs() - 2));
      inputs.push_back(op.input(op.num_inputs() - 1));
    }
    // TensorFlow's second derivatives have no explicit_paddings, but Rillet's take them.
    return apply_op(get_op(name), inputs, window_attrs(op)).output(0);
  }
};

constexpr Form kPlanar = {2, "NHWC"};
constexpr Form kPlanarV2 = {2, "NHWC", true};
constexpr Form kVolumetric = {3, "NDHWC"};

Value flattened(Value x) { return reshape(x, {x.size()}); }

/// The size of one image of a batch.
int64_t sample_size(const Shape& shape) { return shape.slice(1, shape.rank()).num_elements(); }

/// For each image, where it starts among all elements, to broadcast against a tensor of `rank`.
Value sample_offsets(ir::Builder& builder, const Shape& images, int rank) {
  Shape shape(Ints(rank, 1));
  shape[0] = images[0];
  return builder.iota(DType::int64, shape) * static_cast<double>(sample_size(images));
}

/// The row-major place within its image of each window's first maximum, as
/// int64[batch, windows, channels]. Padding repeats an edge, which never changes the winner.
Value places_of_maxima(Value x, const ir::Window& window) {
  ir::Builder& builder = x.builder();
  const WindowTaps taps(x, window, Outside::nearest_edge);
  const Value places = taps.places();
  const Value best_tap = arg_reduce(ScalarOp::maximum, taps.values(), 2);
  const auto index = [&](int axis) { return builder.iota(DType::int64, best_tap.shape(), axis); };
  const Value pixel =
      gather(flattened(places), index(1) * static_cast<double>(places.dim(1)) + best_tap);
  return pixel * static_cast<double>(x.dim(-1)) + index(2);
}

/// Checks the inputs (orig_input, orig_output, grad), and returns the shapes of the first two.
std::pair<Shape, Shape> original_shapes(Inference& op, const Form& form) {
  const Shape input = op.with_rank(0, form.rank());
  return {input, merge_shapes(op.shape(1), form.pooled_shape(op, input),
                              "the shapes of orig_output and of the pooled orig_input")};
}

/// Routing gradients to the maxima and collecting them from there are each other's transposes.
GradientRule transposed_by(const Form& form, const char* name) {
  return [&form, name](Backprop& op) {
    for (const int i : {0, 1}) {
      if (op.needs(i)) op.set(i, zeros_like(op.input(i)));
    }
    if (op.needs(2)) op.set(2, form.call_like(op, name, {op.input(0), op.input(1), op.upstream()}));
  };
}

void lower_max_pool(Lowering& op, const Form& form) {
  const Pool pool = form.pool(op);
  pool.set_output(op,
                  reduce_window(ScalarOp::maximum, pool.input(op, 0), pool.window(op.shape(0))));
}

/// In three dimensions, TensorFlow gives a window's whole gradient to every element that is this
/// close to the maximum. In two, it goes to the first maximum alone.
constexpr double kVolumetricTie = 1e-5;

Value routed_to_all_maxima(Value x, Value maxima, Value gradient, const ir::Window& window) {
  const WindowTaps taps(x, window, Outside::nothing);
  const Shape per_window = {x.dim(0), taps.places().dim(0), 1, x.dim(-1)};
  const Value tied = abs(taps.values() - reshape(maxima, per_window)) < kVolumetricTie;
  return taps.add_up(select(tied, reshape(gradient, per_window), 0));
}

void lower_max_pool_grad(Lowering& op, const Form& form) {
  const Pool pool = form.pool(op);
  const Value x = widen(pool.input(op, 0));
  const Value gradient = convert(pool.input(op, 2), x.dtype());
  const ir::Window window = pool.window(op.shape(0));
  pool.set_output(op, &form == &kVolumetric
                          ? routed_to_all_maxima(x, widen(pool.input(op, 1)), gradient, window)
                          : select_and_scatter(x, gradient, window));
}

void lower_max_pool_grad_grad(Lowering& op, const Form& form) {
  const Pool pool = form.pool(op);
  const Value places = places_of_maxima(pool.input(op, 0), pool.window(op.shape(0)));
  const Value offsets = sample_offsets(op.builder(), op.shape(0), places.rank());
  pool.set_output(op, gather(flattened(pool.input(op, 2)), places + offsets));
}

void add_max_pool(OpRegistry& ops, const Form& form, const char* name, const char* grad,
                  const char* grad_grad) {
  const char* originals = "orig_input: T, orig_output: T, grad: T";
  ops.add({.name = name,
           .doc = "The maximum of each window.",
           .signature = form.signature("input: T", "T: real"),
           .attrs = form.defaults(),
           .shape =
               [&form](Inference& op) {
                 op.set_shape(0, form.pooled_shape(op, op.with_rank(0, form.rank())));
               },
           .lower = [&form](Lowering& op) { lower_max_pool(op, form); },
           .gradient =
               [&form, grad](Backprop& op) {
                 op.set(0, form.call_like(op, grad, {op.input(0), op.output(), op.upstream()}));
               }});
  ops.add({.name = grad,
           .doc = fmt::format("The gradient of {}.", name),
           .signature = &form == &kVolumetric
                            ? form.signature("orig_input: TInput, orig_output: TInput, grad: T",
                                             "T: float, TInput: float")
                            : form.signature(originals, "T: real"),
           .attrs = form.defaults(),
           .shape =
               [&form](Inference& op) {
                 const auto [input, output] = original_shapes(op, form);
                 merge_shapes(op.shape(2), output, "the shapes of grad and orig_output");
                 op.set_shape(0, input);
               },
           .lower = [&form](Lowering& op) { lower_max_pool_grad(op, form); },
           .gradient = transposed_by(form, grad_grad)});
  ops.add({.name = grad_grad,
           .doc = fmt::format("The gradient of {}.", grad),
           .signature = form.signature(originals, "T: real"),
           .attrs = form.defaults(),
           .shape =
               [&form](Inference& op) {
                 const auto [input, output] = original_shapes(op, form);
                 merge_shapes(op.shape(2), input, "the shapes of grad and orig_input");
                 op.set_shape(0, output);
               },
           .lower = [&form](Lowering& op) { lower_max_pool_grad_grad(op, form); },
           .gradient = transposed_by(form, grad)});
}

// Max pooling that says where the maxima are.

Value argmax_offsets(Lowering& op) { return sample_offsets(op.builder(), op.shape(0), 4); }

/// The `argmax` input as places in the whole flattened input.
Value checked_argmax(Lowering& op) {
  const Value argmax = convert(op.input(2), DType::int64);
  const bool with_batch = op.attr("include_batch_in_index").as_bool();
  check_indices(argmax, with_batch ? op.input(0).size() : sample_size(op.shape(0)), "argmax");
  return with_batch ? argmax : argmax + argmax_offsets(op);
}

Shape argmax_shape(Inference& op) {
  return merge_shapes(op.shape(2), kPlanar.pooled_shape(op, op.with_rank(0, 4)),
                      "the shapes of argmax and of the pooled input");
}

void lower_max_pool_with_argmax(Lowering& op) {
  lower_max_pool(op, kPlanar);
  const Pool pool = kPlanar.pool(op);
  Value places =
      reshape(places_of_maxima(pool.input(op, 0), pool.window(op.shape(0))), op.output_shape());
  if (op.attr("include_batch_in_index").as_bool()) places = places + argmax_offsets(op);
  op.set_output(1, convert(places, op.output_dtype(1)));
}

GradientRule with_argmax_transposed_by(const char* name) {
  return [name](Backprop& op) {
    if (op.needs(0)) op.set(0, zeros_like(op.input(0)));
    if (op.needs(1))
      op.set(1, call(name, {op.input(0), op.upstream(), op.input(2)}, window_attrs(op)));
  };
}

void add_max_pool_with_argmax(OpRegistry& ops) {
  const Attrs defaults = {{"include_batch_in_index", false}, {"Targmax", DType::int64}};
  const char* gradient_signature =
      "input: T, grad: T, argmax: Targmax -> output: T where T: real, Targmax: index";
  ops.add({.name = "MaxPoolWithArgmax",
           .doc = "The maximum of each window, and its place in the flattened input.",
           .signature = "input: T -> output: T, argmax: Targmax where T: real, Targmax: index",
           .attrs = defaults,
           .shape =
               [](Inference& op) {
                 const Shape pooled = kPlanar.pooled_shape(op, op.with_rank(0, 4));
                 op.set_shape(0, pooled);
                 op.set_shape(1, pooled);
               },
           .lower = lower_max_pool_with_argmax,
           .gradient =
               [](Backprop& op) {
                 op.set(0, call("MaxPoolGradWithArgmax", {op.input(0), op.upstream(), op.output(1)},
                                window_attrs(op)));
               }});
  ops.add({.name = "MaxPoolGradWithArgmax",
           .doc = "The gradient of MaxPoolWithArgmax.",
           .signature = gradient_signature,
           .attrs = defaults,
           .shape =
               [](Inference& op) {
                 merge_shapes(op.shape(1), argmax_shape(op), "the shapes of grad and argmax");
                 op.set_shape(0, op.with_rank(0, 4));
               },
           .lower =
               [](Lowering& op) {
                 const Value zeros = op.builder().fill(op.dtype(0), {op.input(0).size()}, 0);
                 const Value sums = scatter(ScalarOp::add, zeros, checked_argmax(op), op.input(1));
                 op.set_output(0, reshape(sums, op.output_shape()));
               },
           .gradient = with_argmax_transposed_by("MaxPoolGradGradWithArgmax")});
  ops.add({.name = "MaxPoolGradGradWithArgmax",
           .doc = "The gradient of MaxPoolGradWithArgmax.",
           .signature = gradient_signature,
           .attrs = defaults,
           .shape =
               [](Inference& op) {
                 merge_shapes(op.shape(1), op.shape(0), "the shapes of grad and input");
                 op.set_shape(0, argmax_shape(op));
               },
           .lower =
               [](Lowering& op) {
                 op.set_output(0, gather(flattened(op.input(1)), checked_argmax(op)));
               },
           .gradient = with_argmax_transposed_by("MaxPoolGradWithArgmax")});
}

// Average pooling.

/// Divides each window's entry by the number of its taps that are not padding.
Value averaged(Value sums, const Shape& spatial, const ir::Window& window) {
  double taps = 1;
  bool padded = false;
  for (const ir::WindowDim& dim : window) {
    taps *= static_cast<double>(dim.size);
    padded = padded || dim.pad_low > 0 || dim.pad_high > 0;
  }
  if (!padded) return sums / taps;
  const Value ones = sums.builder().fill(sums.dtype(), Shape{1}.concat(spatial).concat({1}), 1);
  return sums / reduce_window(ScalarOp::add, ones, window);
}

void lower_avg_pool(Lowering& op, const Form& form) {
  const Pool pool = form.pool(op);
  const Value x = widen(pool.input(op, 0));
  const ir::Window window = pool.window(op.shape(0));
  pool.set_output(op, averaged(reduce_window(ScalarOp::add, x, window),
                               FeatureMaps::of(x.shape(), false).spatial, window));
}

/// Spreading a value over its window is the transpose of a depthwise convolution with ones.
void lower_avg_pool_grad(Lowering& op, const Form& form) {
  const Pool pool = form.pool(op);
  const Value gradient = widen(pool.input(op, 1));
  if (gradient.size() == 0) {
    op.set_output(0, op.builder().fill(op.output_dtype(), op.output_shape(), 0));
    return;
  }
  Shape input = FeatureMaps::of(op.output_shape(), is_channels_first(op)).to_shape(false);
  if (pool.spans_channels()) input.push_back(1);
  const FeatureMaps maps = FeatureMaps::of(input, false);
  const ir::Window window = pool.window(op.output_shape());
  Shape taps;
  for (const ir::WindowDim& dim : window) taps.push_back(dim.size);
  const Value ones = op.builder().fill(gradient.dtype(), taps.concat({1, maps.channels}), 1);
  pool.set_output(op, convolution_input_gradient(averaged(gradient, maps.spatial, window), ones,
                                                 input, {window, maps.channels}));
}

void add_avg_pool(OpRegistry& ops, const Form& form, const char* name, const char* grad) {
  ops.add({.name = name,
           .doc = "The mean of each window, not counting padding.",
           .signature = form.signature(&form == &kPlanar ? "value: T" : "input: T", "T: float"),
           .attrs = form.defaults(),
           .shape =
               [&form](Inference& op) {
                 op.set_shape(0, form.pooled_shape(op, op.with_rank(0, form.rank())));
               },
           .lower = [&form](Lowering& op) { lower_avg_pool(op, form); },
           .gradient =
               [&form, grad](Backprop& op) {
                 op.set(0, form.call_like(op, grad, {runtime_shape(op.input(0)), op.upstream()}));
               }});
  ops.add(
      {.name = grad,
       .doc = fmt::format("The gradient of {}.", name),
       .signature = form.signature("orig_input_shape: int32, grad: T", "T: float"),
       .attrs = form.defaults(),
       .shape =
           [&form](Inference& op) {
             const Shape input = merge_shapes(op.as_shape(0), Shape::unknown(form.rank()),
                                              "the given and the required rank");
             merge_shapes(op.shape(1), form.pooled_shape(op, input),
                          "the shapes of grad and of the pooled input");
             op.set_shape(0, input);
           },
       .lower = [&form](Lowering& op) { lower_avg_pool_grad(op, form); },
       .gradient = [&form,
                    name](Backprop& op) { op.set(1, form.call_like(op, name, {op.upstream()})); }});
}

void register_pooling_ops(OpRegistry& ops) {
  add_max_pool(ops, kPlanar, "MaxPool", "MaxPoolGrad", "MaxPoolGradGrad");
  add_max_pool(ops, kPlanarV2, "MaxPoolV2", "MaxPoolGradV2", "MaxPoolGradGradV2");
  add_max_pool(ops, kVolumetric, "MaxPool3D", "MaxPool3DGrad", "MaxPool3DGradGrad");
  add_max_pool_with_argmax(ops);
  add_avg_pool(ops, kPlanar, "AvgPool", "AvgPoolGrad");
  add_avg_pool(ops, kVolumetric, "AvgPool3D", "AvgPool3DGrad");
}

}  // namespace

extern const OpFamily kPoolingFamily = {"Pooling", register_pooling_ops};

}  // namespace rillet::ops
