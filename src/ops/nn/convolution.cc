// Convolutions, and their gradients with respect to the input and the filter.
#include "ops/nn/convolution.h"

#include "ops/nn/windows.h"
#include "rillet/array.h"

namespace rillet::ops {
namespace {

/// Three ops that are each other's gradients.
struct Family {
  const char* forward;
  const char* input_gradient;
  const char* filter_gradient;
  int spatial_rank;
  /// The filter is [spatial..., in, multiplier] rather than [spatial..., in / groups, out].
  bool depthwise = false;
  const char* input_gradient_signature =
      "input_sizes: int32, filter: T, out_backprop: T -> output: T where T: float|int32";

  int rank() const { return spatial_rank + 2; }
};

constexpr Family kConv2D = {"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter", 2};
constexpr Family kConv3D = {
    "Conv3D",
    "Conv3DBackpropInputV2",
    "Conv3DBackpropFilterV2",
    3,
    false,
    "input_sizes: Tshape, filter: T, out_backprop: T -> output: T where T: float, Tshape: index"};
constexpr Family kDepthwise = {"DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput",
                               "DepthwiseConv2dNativeBackpropFilter", 2, true};

/// A gradient op is told the shape of its result either by a vector or by a tensor of that shape.
enum class Sizes : uint8_t { vector, tensor };

Sliding sliding_of(const OpContext& op, const Family& family) {
  return {op, family.spatial_rank, op.attr("strides").as_ints(),
          op.has_attr("dilations") ? op.attr("dilations").as_ints() : Ints()};
}

int64_t output_channels(const Family& family, int64_t input_channels, const Shape& filter) {
  const int64_t in = filter.dim(-2);
  const int64_t out = filter.dim(-1);
  if (family.depthwise) {
    return multiply_dims(merge_dims(input_channels, in, "the input's and the filter's channels"),
                         out);
  }
  if (!is_known(input_channels) || !is_known(in) || input_channels == in || input_channels == 0)
    return out;
  require(in > 0 && input_channels % in == 0,
          "the input's {} channels must be a multiple of the {} that the filter {} takes",
          input_channels, in, filter);
  require(!is_known(out) || out % (input_channels / in) == 0,
          "the filter's {} output channels do not divide into {} groups", out, input_channels / in);
  return out;
}

Shape convolved_shape(const OpContext& op, const Family& family, const Shape& input,
                      const Shape& filter, int batch_dims = 1) {
  const bool channels_first = is_channels_first(op);
  FeatureMaps maps = FeatureMaps::of(input, channels_first, batch_dims);
  maps.spatial = sliding_of(op, family).output(maps.spatial, filter.slice(0, family.spatial_rank));
  maps.channels = output_channels(family, maps.channels, filter);
  return maps.to_shape(channels_first);
}

Shape forward_shape_of(Inference& op, const Family& family, const Shape& input, int filter_input,
                       int batch_dims = 1) {
  const Shape filter = op.with_rank(filter_input, family.rank());
  require(family.depthwise || filter.num_elements() != 0, "the filter cannot be empty, got {}",
          filter);
  return convolved_shape(op, family, input, filter, batch_dims);
}

void forward_shape(Inference& op, const Family& family, int batch_dims = 1) {
  const Shape input = op.with_rank(0, family.rank() + batch_dims - 1);
  op.set_shape(0, forward_shape_of(op, family, input, 1, batch_dims));
}

void check_output_gradient(Inference& op, const Family& family, const Shape& input,
                           const Shape& filter) {
  merge_shapes(op.shape(2), convolved_shape(op, family, input, filter),
               "the shapes of out_backprop and of the convolution's output");
}

Shape given_shape(Inference& op, int input, Sizes sizes, const Family& family) {
  return merge_shapes(sizes == Sizes::vector ? op.as_shape(input) : op.shape(input),
                      Shape::unknown(family.rank()), "the given and the required rank");
}

Shape input_shape_of(Inference& op, const Family& family, Sizes sizes) {
  if (sizes == Sizes::tensor || &family != &kConv2D || op.as_shape(0).rank() != 2) {
    return given_shape(op, 0, sizes, family);
  }
  // Conv2DBackpropInput also takes just the height and the width.
  const FeatureMaps maps = {
      .batch = {op.shape(2).dim(0)}, .spatial = op.as_shape(0), .channels = op.shape(1).dim(2)};
  return maps.to_shape(is_channels_first(op));
}

/// A convolution in the terms of the primitives.
struct Geometry {
  ir::Convolution convolution;
  Shape input;
  Shape filter;
};

Geometry geometry_of(const OpContext& op, const Family& family, const FeatureMaps& input,
                     Shape filter) {
  const int rank = family.rank();
  if (family.depthwise) {
    filter[rank - 1] *= filter[rank - 2];
    filter[rank - 2] = 1;
  }
  const ir::Window window = sliding_of(op, family).window(input.spatial, filter.slice(0, rank - 2));
  const int64_t groups = input.channels / std::max<int64_t>(1, filter[rank - 2]);
  return {.convolution = {window, groups}, .input = input.to_shape(false), .filter = filter};
}

Geometry geometry_of(const OpContext& op, const Family& family, const Shape& input,
                     const Shape& filter) {
  return geometry_of(op, family, FeatureMaps::of(input, is_channels_first(op)), filter);
}

/// If an operand or the result is empty, there is nothing to add up.
bool lower_if_empty(Lowering& op, int a, int b) {
  const bool empty = op.shape(a).num_elements() == 0 || op.shape(b).num_elements() == 0 ||
                     op.output_shape().num_elements() == 0;
  if (empty) op.set_output(0, op.builder().fill(op.output_dtype(), op.output_shape(), 0));
  return empty;
}

void lower_forward(Lowering& op, const Family& family, int batch_dims = 1) {
  if (lower_if_empty(op, 0, 1)) return;
  const bool channels_first = is_channels_first(op);
  FeatureMaps maps = FeatureMaps::of(op.shape(0), channels_first, batch_dims);
  maps.batch = {maps.batch.num_elements()};
  const Geometry geometry = geometry_of(op, family, maps, op.shape(1));

  const ir::Value x = channels_first ? move_axis(op.input(0), batch_dims, -1) : op.input(0);
  const ir::Value y = convolution(reshape(x, geometry.input), reshape(op.input(1), geometry.filter),
                                  geometry.convolution);
  op.set_output(0, reshape(channels_first ? move_axis(y, -1, 1) : y, op.output_shape()));
}

void lower_input_gradient(Lowering& op, const Family& family) {
  if (lower_if_empty(op, 1, 2)) return;
  const Geometry geometry = geometry_of(op, family, op.output_shape(), op.shape(1));
  set_channels_last_output(op, convolution_input_gradient(channels_last_input(op, 2),
                                                          reshape(op.input(1), geometry.filter),
                                                          geometry.input, geometry.convolution));
}

void lower_filter_gradient(Lowering& op, const Family& family) {
  if (lower_if_empty(op, 0, 2)) return;
  const Geometry geometry = geometry_of(op, family, op.shape(0), op.output_shape());
  const ir::Value gradient = convolution_filter_gradient(
      channels_last_input(op, 0), channels_last_input(op, 2), geometry.convolution);
  op.set_output(0, reshape(gradient, op.output_shape()));
}

/// The three ops are the partial derivatives of one form that is linear in the input, the filter
/// and the output's gradient. So in each gradient rule, the upstream gradient takes the place of
/// the op's own result.
struct Trilinear {
  const Family& family;
  Attrs attrs;
  Tensor input;
  Tensor filter;
  Tensor output;

  Tensor by_input() const {
    return call(family.input_gradient, {runtime_shape(input), filter, output}, attrs);
  }
  Tensor by_filter() const {
    return call(family.filter_gradient, {input, runtime_shape(filter), output}, attrs);
  }
  Tensor by_output() const { return call(family.forward, {input, filter}, attrs); }
};

OpDef forward_op(const Family& family, const char* doc, const Attrs& defaults) {
  return {.name = family.forward,
          .doc = doc,
          .signature = "input: T, filter: T -> output: T where T: float|int32",
          .attrs = defaults,
          .shape = [&family](Inference& op) { forward_shape(op, family); },
          .lower = [&family](Lowering& op) { lower_forward(op, family); },
          .gradient =
              [&family](Backprop& op) {
                const Trilinear form = {family, window_attrs(op), op.input(0), op.input(1),
                                        op.upstream()};
                if (op.needs(0)) op.set(0, form.by_input());
                if (op.needs(1)) op.set(1, form.by_filter());
              }};
}

OpDef input_gradient_op(const char* name, const Family& family, Sizes sizes,
                        const Attrs& defaults) {
  return {
      .name = name,
      .doc = fmt::format("The gradient of {} for its input: a transposed convolution.",
                         family.forward),
      .signature = sizes == Sizes::tensor
                       ? "input: T, filter: T, out_backprop: T -> output: T where T: float|int32"
                       : family.input_gradient_signature,
      .attrs = defaults,
      .shape =
          [&family, sizes](Inference& op) {
            const Shape input = input_shape_of(op, family, sizes);
            check_output_gradient(op, family, input, op.with_rank(1, family.rank()));
            op.set_shape(0, input);
          },
      .lower = [&family](Lowering& op) { lower_input_gradient(op, family); },
      .gradient =
          [&family](Backprop& op) {
            const Trilinear form = {family, window_attrs(op), op.upstream(), op.input(1),
                                    op.input(2)};
            if (op.needs(1)) op.set(1, form.by_filter());
            if (op.needs(2)) op.set(2, form.by_output());
          }};
}

OpDef filter_gradient_op(const char* name, const Family& family, Sizes sizes,
                         const Attrs& defaults) {
  return {.name = name,
          .doc = fmt::format("The gradient of {} for its filter.", family.forward),
          .signature = fmt::format("input: T, {}, out_backprop: T -> output: T where T: float",
                                   sizes == Sizes::tensor ? "filter: T" : "filter_sizes: int32"),
          .attrs = defaults,
          .shape =
              [&family, sizes](Inference& op) {
                const Shape filter = given_shape(op, 1, sizes, family);
                check_output_gradient(op, family, op.with_rank(0, family.rank()), filter);
                op.set_shape(0, filter);
              },
          .lower = [&family](Lowering& op) { lower_filter_gradient(op, family); },
          .gradient =
              [&family](Backprop& op) {
                const Trilinear form = {family, window_attrs(op), op.input(0), op.upstream(),
                                        op.input(2)};
                if (op.needs(0)) op.set(0, form.by_input());
                if (op.needs(2)) op.set(2, form.by_output());
              }};
}

void add_family(OpRegistry& ops, const Family& family, const char* doc, const Attrs& defaults) {
  ops.add(forward_op(family, doc, defaults));
  ops.add(input_gradient_op(family.input_gradient, family, Sizes::vector, defaults));
  ops.add(filter_gradient_op(family.filter_gradient, family, Sizes::vector, defaults));
}

// Conv is Conv2D or Conv3D with any number of batch axes.

const Family& family_of(const Attr& strides) {
  return strides.as_ints().size() == 5 ? kConv3D : kConv2D;
}

int batch_dims_of(const Attr& attr) {
  const int64_t count = attr.as_int();
  require(count >= 0 && count < 250, "batch_dims must be in [0, 250), got {}", count);
  return static_cast<int>(count);
}

void conv_shape(Inference& op) {
  const int batch_dims = batch_dims_of(op.attr("batch_dims"));
  forward_shape(op, family_of(op.attr("strides")), batch_dims);
  const int64_t channels = op.shape(0).dim(is_channels_first(op) ? batch_dims : -1);
  const int64_t groups = op.attr("groups").as_int();
  require(groups > 0, "groups must be positive, got {}", groups);
  merge_dims(channels, multiply_dims(op.shape(1).dim(-2), groups),
             "the input's channels and those that the filter takes in all groups");
}

void conv_gradient(Backprop& op) {
  const Family& family = family_of(op.attr("strides"));
  const bool channels_first = is_channels_first(op.attr("data_format").as_string());
  Attrs attrs = op.attrs({"strides", "padding"});
  attrs.set("data_format", family.spatial_rank == 2 ? (channels_first ? "NCHW" : "NHWC")
                                                    : (channels_first ? "NCDHW" : "NDHWC"));
  for (const char* name : {"dilations", "explicit_paddings"}) {
    if (!op.attr(name).as_ints().empty()) attrs.set(name, op.attr(name));
  }
  const int64_t batch_dims = batch_dims_of(op.attr("batch_dims"));
  const auto with_one_batch_axis = [&](const Tensor& x) {
    const Tensor sample = call("Slice", {runtime_shape(x), Ints{batch_dims}, Ints{-1}});
    return reshape(x, concat({Tensor::of({-1}), sample}, 0));
  };
  const Trilinear form = {family, attrs, with_one_batch_axis(op.input(0)), op.input(1),
                          with_one_batch_axis(op.upstream())};
  if (op.needs(0)) op.set(0, reshape(form.by_input(), runtime_shape(op.input(0))));
  if (op.needs(1)) op.set(1, form.by_filter());
}

void register_convolution_ops(OpRegistry& ops) {
  const Attrs planar = {
      {"data_format", "NHWC"}, {"dilations", Ints(4, 1)}, {"explicit_paddings", Ints()}};
  add_family(ops, kConv2D, "A 2-D convolution, which may be grouped and dilated.", planar);
  ops.add(input_gradient_op("Conv2DBackpropInputV2", kConv2D, Sizes::tensor, planar));
  ops.add(filter_gradient_op("Conv2DBackpropFilterV2", kConv2D, Sizes::tensor, planar));

  add_family(ops, kDepthwise, "Convolves each channel with filters of its own.", planar);

  const Attrs volumetric = {{"data_format", "NDHWC"}, {"dilations", Ints(5, 1)}};
  add_family(ops, kConv3D, "A 3-D convolution, which may be grouped and dilated.", volumetric);
  const Attrs channels_last = {{"dilations", Ints(5, 1)}};
  ops.add(input_gradient_op("Conv3DBackpropInput", kConv3D, Sizes::tensor, channels_last));
  ops.add(filter_gradient_op("Conv3DBackpropFilter", kConv3D, Sizes::tensor, channels_last));

  ops.add({.name = "Conv",
           .doc = "A 2-D or 3-D convolution with any number of batch axes.",
           .signature = "input: T, filter: T -> output: T where T: float|int32",
           .attrs = {{"data_format", "CHANNELS_LAST"},
                     {"dilations", Ints()},
                     {"explicit_paddings", Ints()},
                     {"batch_dims", 1},
                     {"groups", 1}},
           .shape = conv_shape,
           .lower =
               [](Lowering& op) {
                 lower_forward(op, family_of(op.attr("strides")),
                               batch_dims_of(op.attr("batch_dims")));
               },
           .gradient = conv_gradient});
}

}  // namespace

extern const OpFamily kConvolutionFamily = {"Convolution", register_convolution_ops};

Shape conv2d_shape(Inference& op, const Shape& input, int filter) {
  return forward_shape_of(op, kConv2D, input, filter);
}

void lower_conv2d(Lowering& op, ir::Value x, int filter) {
  if (lower_if_empty(op, 0, filter)) return;
  const Geometry geometry = geometry_of(op, kConv2D, x.shape(), op.shape(filter));
  op.set_output(0, convolution(x, op.input(filter), geometry.convolution));
}

}  // namespace rillet::ops
