// Layers that have no variables of their own: pooling, reshaping and composition.
#include "rillet/layers.h"

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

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

Flatten::Flatten() : Layer(flatten_examples) {}

Sequential::Sequential(std::vector<Layer> layers)
    : Layer(std::make_shared<Chain>(std::move(layers))) {}

const std::vector<Layer>& Sequential::layers() const { return definition().layers(); }

Parallel::Parallel(std::vector<Layer> layers, Merge merge)
    : Layer(std::make_shared<Fork>(std::move(layers), std::move(merge))) {}

Residual::Residual(const Layer& body, const std::optional<Layer>& shortcut)
    : Layer(Parallel({body, shortcut.value_or(Layer([](const Tensor& x) { return x; }))}, add_n)) {}

}  // namespace rillet
