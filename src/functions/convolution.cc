// The convolution and pooling functions of rillet/nn.h.
#include "core/check.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/nn.h"

namespace rillet {
namespace {

/// Spells options as the attributes of an op. No op is one-dimensional, so such inputs become
/// images that are one pixel high.
class Layout {
 public:
  Layout(int spatial_rank, DataFormat format)
      : spatial_rank_(spatial_rank), channels_first_(format == DataFormat::channels_first) {}

  Attrs attrs(const PerAxis& strides, Padding padding) const {
    const char* planar = channels_first_ ? "NCHW" : "NHWC";
    const char* volumetric = channels_first_ ? "NCDHW" : "NDHWC";
    return {{"strides", for_all_axes(strides)},
            {"padding", padding == Padding::same ? "SAME" : "VALID"},
            {"data_format", spatial_rank_ == 3 ? volumetric : planar}};
  }

  Attrs attrs(const ConvOptions& options) const {
    Attrs result = attrs(options.strides, options.padding);
    result.set("dilations", for_all_axes(options.dilations));
    if (options.explicit_padding.empty()) return result;

    require(spatial_rank_ < 3, "a 3-D convolution takes no explicit_padding: use pad");
    require(options.padding == Padding::valid, "explicit_padding cannot go with Padding::same");
    require(std::ssize(options.explicit_padding) == spatial_rank_,
            "explicit_padding needs one pair for each of {} spatial axes, got {}", spatial_rank_,
            options.explicit_padding.size());
    Ints paddings(8, 0);
    int place = 2 * first_spatial_axis();
    for (const auto& [before, after] : options.explicit_padding) {
      paddings[place++] = before;
      paddings[place++] = after;
    }
    return result.set("padding", "EXPLICIT").set("explicit_paddings", paddings);
  }

  Ints for_all_axes(const PerAxis& values) const {
    const Ints spatial = values.expand(spatial_rank_);
    Ints result(std::max(spatial_rank_, 2) + 2, 1);
    std::copy(spatial.begin(), spatial.end(), result.begin() + first_spatial_axis());
    return result;
  }

  Tensor lift(const Operand& x) const {
    return spatial_rank_ == 1 ? expand_dims(x, height_axis()) : x.tensor();
  }
  Tensor lift_filter(const Operand& filter) const {
    return spatial_rank_ == 1 ? expand_dims(filter, 0) : filter.tensor();
  }
  Tensor lift_shape(const Operand& shape) const {
    Tensor sizes = cast(shape, DType::int32);
    if (spatial_rank_ != 1) return sizes;
    return concat(
        {slice(sizes, {0}, {height_axis()}), Tensor::of({1}), slice(sizes, {height_axis()}, {-1})},
        0);
  }
  Tensor unlift(const Tensor& y) const {
    return spatial_rank_ == 1 ? squeeze(y, {height_axis()}) : y;
  }

 private:
  int height_axis() const { return channels_first_ ? 2 : 1; }
  int first_spatial_axis() const { return height_axis() + (spatial_rank_ == 1 ? 1 : 0); }

  int spatial_rank_;
  bool channels_first_;
};

Tensor convolve(const char* op, int spatial_rank, const Operand& x, const Operand& filter,
                const ConvOptions& options) {
  const Layout layout(spatial_rank, options.data_format);
  return layout.unlift(
      call(op, {layout.lift(x), layout.lift_filter(filter)}, layout.attrs(options)));
}

Tensor convolve_transposed(const char* op, int spatial_rank, const Operand& x,
                           const Operand& filter, const Operand& output_shape,
                           const ConvOptions& options) {
  const Layout layout(spatial_rank, options.data_format);
  return layout.unlift(
      call(op, {layout.lift_shape(output_shape), layout.lift_filter(filter), layout.lift(x)},
           layout.attrs(options)));
}

Tensor pool(const char* op, int spatial_rank, const Operand& x, const PerAxis& size,
            const PoolOptions& options) {
  const Layout layout(spatial_rank, options.data_format);
  Attrs attrs = layout.attrs(options.strides.value_or(size), options.padding);
  return layout.unlift(call(op, {layout.lift(x)}, attrs.set("ksize", layout.for_all_axes(size))));
}

}  // namespace

std::vector<int64_t> PerAxis::expand(int spatial_rank) const {
  require(values_.size() == 1 || std::ssize(values_) == spatial_rank,
          "expected one number, or one for each of {} spatial axes, got {}", spatial_rank,
          to_string(values_));
  return values_.size() == 1 ? Ints(spatial_rank, values_[0]) : values_;
}

Tensor conv1d(const Operand& x, const Operand& filter, const ConvOptions& options) {
  return convolve("Conv2D", 1, x, filter, options);
}

Tensor conv2d(const Operand& x, const Operand& filter, const ConvOptions& options) {
  return convolve("Conv2D", 2, x, filter, options);
}

Tensor conv3d(const Operand& x, const Operand& filter, const ConvOptions& options) {
  return convolve("Conv3D", 3, x, filter, options);
}

Tensor depthwise_conv2d(const Operand& x, const Operand& filter, const ConvOptions& options) {
  return convolve("DepthwiseConv2dNative", 2, x, filter, options);
}

Tensor separable_conv2d(const Operand& x, const Operand& depthwise_filter,
                        const Operand& pointwise_filter, const ConvOptions& options) {
  return conv2d(depthwise_conv2d(x, depthwise_filter, options), pointwise_filter,
                {.data_format = options.data_format});
}

Tensor conv1d_transpose(const Operand& x, const Operand& filter, const Operand& output_shape,
                        const ConvOptions& options) {
  return convolve_transposed("Conv2DBackpropInput", 1, x, filter, output_shape, options);
}

Tensor conv2d_transpose(const Operand& x, const Operand& filter, const Operand& output_shape,
                        const ConvOptions& options) {
  return convolve_transposed("Conv2DBackpropInput", 2, x, filter, output_shape, options);
}

Tensor conv3d_transpose(const Operand& x, const Operand& filter, const Operand& output_shape,
                        const ConvOptions& options) {
  return convolve_transposed("Conv3DBackpropInputV2", 3, x, filter, output_shape, options);
}

Tensor max_pool1d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  return pool("MaxPool", 1, x, size, options);
}

Tensor max_pool2d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  return pool("MaxPool", 2, x, size, options);
}

Tensor max_pool3d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  return pool("MaxPool3D", 3, x, size, options);
}

Tensor avg_pool1d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  return pool("AvgPool", 1, x, size, options);
}

Tensor avg_pool2d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  return pool("AvgPool", 2, x, size, options);
}

Tensor avg_pool3d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  return pool("AvgPool3D", 3, x, size, options);
}

}  // namespace rillet
