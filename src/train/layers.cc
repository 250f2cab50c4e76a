// Layers that have no variables of their own: pooling, reshaping and composition.
#include "rillet/layers.h"

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/indexing.h"
#include "rillet/reductions.h"
#include "train/layer_parts.h"

namespace rillet {
namespace {

Layer pooling(decltype(&max_pool2d) pool, const PerAxis& size, const PoolOptions& options) {
  return [=](const Tensor& x) { return pool(x, size, options); };
}

Ints spatial_axes(const Tensor& x, DataFormat format) {
  require(x.rank() >= 3, "global pooling needs a batch, channels and spatial axes, got {}",
          x.shape());
  Ints axes;
  for (int axis = 2; axis < x.rank(); ++axis)
    axes.push_back(format == DataFormat::channels_first ? axis : axis - 1);
  return axes;
}

Tensor flatten_examples(const Tensor& x) {
  require(x.rank() != 0, "Flatten needs a batch axis, got a scalar");
  // A constant width stays known to the next layer, whatever the batch size.
  const int64_t width = x.shape().slice(1, x.rank()).num_elements();
  if (width > 0) return reshape(x, {-1, width});
  return reshape(x, stack({dim_of(x, 0), prod(slice(shape_of(x), {1}, {-1}))}));
}

using Reducer = Tensor (*)(const Operand&, const Operand&, const ReduceOptions&);

/// A maximum or a mean over a box is one along each of its axes in turn.
Tensor pool_adaptively(Tensor x, const PerAxis& size, Reducer reduce) {
  const Ints axes = spatial_axes(x, DataFormat::channels_last);
  const Ints sizes = size.expand(static_cast<int>(axes.size()));
  for (const int64_t axis : axes) {
    const int64_t from = x.shape()[axis];
    const int64_t to = sizes[axis - 1];
    require(from > 0 && to > 0 && to <= 4096,
            "adaptive pooling needs known sizes and 1 to 4096 outputs, got {} and {}", x.shape(),
            to);
    std::vector<Tensor> windows;
    for (int64_t i = 0; i < to; ++i) {
      std::vector<Index> window(axis, Slice{});
      window.emplace_back(Slice{i * from / to, ((i + 1) * from + to - 1) / to});
      windows.push_back(reduce(subscript(x, window), axis, {}));
    }
    x = stack(windows, axis);
  }
  return x;
}

void check_margins(const Tensor& x, const Margins& margins) {
  require(x.rank() == std::ssize(margins) + 2, "margins for {} spatial axes do not fit {}",
          margins.size(), x.shape());
  for (const auto& [before, after] : margins)
    require(before >= 0 && after >= 0, "margins cannot be negative, got {} and {}", before, after);
}

Tensor pad_spatial_axes(const Tensor& x, const Margins& margins) {
  check_margins(x, margins);
  Ints paddings = {0, 0};
  for (const auto& [before, after] : margins) paddings.insert(paddings.end(), {before, after});
  paddings.resize(paddings.size() + 2);
  return pad(x, paddings);
}

Tensor crop_spatial_axes(const Tensor& x, const Margins& margins) {
  check_margins(x, margins);
  std::vector<Index> kept = {Slice{}};
  for (const auto& [before, after] : margins)
    kept.emplace_back(after == 0 ? Slice{before} : Slice{before, -after});
  return subscript(x, kept);
}

Tensor enlarge(const Tensor& x, const PerAxis& size, ResizeMethod method) {
  const Ints axes = spatial_axes(x, DataFormat::channels_last);
  const Ints factors = size.expand(static_cast<int>(axes.size()));
  std::vector<Tensor> sizes = sizes_of(x, 0, x.rank());
  std::vector<Tensor> spread = sizes;
  Ints repeats(x.rank(), 1);
  for (int64_t axis = std::ssize(axes); axis > 0; --axis) {
    sizes[axis] *= factors[axis - 1];
    spread.insert(spread.begin() + axis + 1, constant(1));
    repeats.insert(repeats.begin() + axis + 1, factors[axis - 1]);
  }
  if (method == ResizeMethod::nearest)
    return reshape_to(tile(reshape_to(x, spread), repeats), sizes);
  return cast(resize_image(x, stack({sizes[1], sizes[2]}), {.method = method}), x.dtype());
}

class EachStep : public Layer::Definition {
 public:
  explicit EachStep(const Layer& layer) : Definition("time_distributed") { add_layer(layer); }

  Tensor call(const Tensor& x, const CallOptions& options) const override {
    const bool masks_within = options.mask.defined() && options.mask.rank() > 2;
    const CallOptions inner = {options.training,
                               masks_within ? join_leading_axes(options.mask) : Tensor()};
    return split_leading_axis(layers()[0](join_leading_axes(x), inner), x);
  }
};

class Chain : public Layer::Definition {
 public:
  explicit Chain(std::vector<Layer> layers) : Definition("sequential") {
    for (Layer& layer : layers) add_layer(std::move(layer));
  }

  Tensor call(const Tensor& x, const CallOptions& options) const override {
    Tensor y = x;
    for (const Layer& layer : layers()) y = layer(y, options);
    return y;
  }
};

class Fork : public Layer::Definition {
 public:
  Fork(std::vector<Layer> layers, Parallel::Merge merge)
      : Definition("parallel"), merge_(std::move(merge)) {
    require(!layers.empty(), "Parallel needs at least one layer");
    for (Layer& layer : layers) add_layer(std::move(layer));
  }

  Tensor call(const Tensor& x, const CallOptions& options) const override {
    std::vector<Tensor> results;
    for (const Layer& layer : layers()) results.push_back(layer(x, options));
    return merge_ ? merge_(results) : concat(results, -1);
  }

 private:
  Parallel::Merge merge_;
};

}  // namespace

MaxPool1D::MaxPool1D(const PerAxis& size, const PoolOptions& options)
    : Layer(pooling(max_pool1d, size, options)) {}
MaxPool2D::MaxPool2D(const PerAxis& size, const PoolOptions& options)
    : Layer(pooling(max_pool2d, size, options)) {}
MaxPool3D::MaxPool3D(const PerAxis& size, const PoolOptions& options)
    : Layer(pooling(max_pool3d, size, options)) {}
AvgPool1D::AvgPool1D(const PerAxis& size, const PoolOptions& options)
    : Layer(pooling(avg_pool1d, size, options)) {}
AvgPool2D::AvgPool2D(const PerAxis& size, const PoolOptions& options)
    : Layer(pooling(avg_pool2d, size, options)) {}
AvgPool3D::AvgPool3D(const PerAxis& size, const PoolOptions& options)
    : Layer(pooling(avg_pool3d, size, options)) {}

GlobalMaxPool::GlobalMaxPool(DataFormat data_format)
    : Layer([=](const Tensor& x) { return max(x, spatial_axes(x, data_format)); }) {}
GlobalAvgPool::GlobalAvgPool(DataFormat data_format)
    : Layer([=](const Tensor& x) { return mean(x, spatial_axes(x, data_format)); }) {}

AdaptiveMaxPool::AdaptiveMaxPool(const PerAxis& size)
    : Layer([=](const Tensor& x) { return pool_adaptively(x, size, max); }) {}
AdaptiveAvgPool::AdaptiveAvgPool(const PerAxis& size)
    : Layer([=](const Tensor& x) { return pool_adaptively(x, size, mean); }) {}

ZeroPadding::ZeroPadding(const Margins& margins)
    : Layer([=](const Tensor& x) { return pad_spatial_axes(x, margins); }) {}
Cropping::Cropping(const Margins& margins)
    : Layer([=](const Tensor& x) { return crop_spatial_axes(x, margins); }) {}
UpSampling::UpSampling(const PerAxis& factors, ResizeMethod method)
    : Layer([=](const Tensor& x) { return enlarge(x, factors, method); }) {}

TimeDistributed::TimeDistributed(const Layer& layer) : Layer(std::make_shared<EachStep>(layer)) {}

Flatten::Flatten() : Layer(flatten_examples) {}

Sequential::Sequential(std::vector<Layer> layers)
    : Layer(std::make_shared<Chain>(std::move(layers))) {}

const std::vector<Layer>& Sequential::layers() const { return definition().layers(); }

Parallel::Parallel(std::vector<Layer> layers, Merge merge)
    : Layer(std::make_shared<Fork>(std::move(layers), std::move(merge))) {}

Residual::Residual(const Layer& body, const std::optional<Layer>& shortcut)
    : Layer(Parallel({body, shortcut.value_or(Layer([](const Tensor& x) { return x; }))}, add_n)) {}

}  // namespace rillet
