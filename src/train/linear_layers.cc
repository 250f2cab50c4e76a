// Dense layers, convolutions and embeddings.
#include "core/check.h"
#include "rillet/array.h"
#include "rillet/layers.h"
#include "rillet/math.h"

namespace rillet {
namespace {

/// A linear map by a kernel, then a bias and an activation.
template <class Options>
class Affine : public Layer::Definition {
 public:
  Affine(int64_t outputs, const Options& options)
      : Definition(options.name), outputs_(outputs), options_(options) {
    require(outputs > 0, "the layer '{}' needs at least one output, got {}", name(), outputs);
  }

 protected:
  int64_t outputs() const { return outputs_; }
  const Options& options() const { return options_; }
  const Variable& kernel() const { return *kernel_; }

  void add_weights(DType dtype, const Shape& kernel, int64_t biases) {
    kernel_ = add_weight("kernel", dtype, kernel, options_.kernel_initializer);
    if (options_.use_bias) bias_ = add_weight("bias", dtype, {biases}, options_.bias_initializer);
  }

  Tensor finish(Tensor y, DataFormat format = DataFormat::channels_last) const {
    if (bias_) y = bias_add(y, *bias_, format);
    return options_.activation ? options_.activation(y) : y;
  }

 private:
  int64_t outputs_;
  Options options_;
  std::optional<Variable> kernel_;
  std::optional<Variable> bias_;
};

class DenseDefinition : public Affine<DenseOptions> {
 public:
  using Affine::Affine;

  void build(DType dtype, const Shape& input) override {
    add_weights(dtype, {known_size(input, -1), outputs()}, outputs());
  }
  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    return finish(matmul(x, kernel()));
  }
};

/// What all kinds of convolution share.
class Sliding : public Affine<ConvLayerOptions> {
 public:
  Sliding(int spatial_rank, int64_t outputs, const PerAxis& size, const ConvLayerOptions& options)
      : Affine(outputs, options), size_(positive("size", size.expand(spatial_rank))) {
    positive("strides", options.strides.expand(spatial_rank));
    positive("dilations", options.dilations.expand(spatial_rank));
  }

  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    const ConvOptions geometry = {.strides = options().strides,
                                  .padding = options().padding,
                                  .dilations = options().dilations,
                                  .data_format = options().data_format};
    return finish(convolve(x, geometry), geometry.data_format);
  }

 protected:
  virtual Tensor convolve(const Tensor& x, const ConvOptions& geometry) const = 0;

  const Shape& size() const { return size_; }
  bool channels_first() const { return options().data_format == DataFormat::channels_first; }

  int64_t channels_of(const Shape& input) const {
    require(input.rank() == size_.rank() + 2, "the layer '{}' needs an input of rank {}, got {}",
            name(), size_.rank() + 2, input);
    return known_size(input, channels_first() ? 1 : -1);
  }

  void refuse_groups() const {
    require(options().groups == 1, "the layer '{}' cannot have groups, got {}", name(),
            options().groups);
  }

 private:
  Ints positive(const char* what, Ints values) const {
    require(*std::min_element(values.begin(), values.end()) > 0,
            "the {} of the layer '{}' must be positive, got {}", what, name(), to_string(values));
    return values;
  }

  Shape size_;
};

class Convolution : public Sliding {
 public:
  using Sliding::Sliding;

  void build(DType dtype, const Shape& input) override {
    const int64_t groups = options().groups;
    const int64_t channels = channels_of(input);
    for (const int64_t count : {channels, outputs()}) {
      require(groups > 0 && count % groups == 0,
              "the layer '{}' cannot split {} channels into {} groups", name(), count, groups);
    }
    add_weights(dtype, size().concat({channels / groups, outputs()}), outputs());
  }

 private:
  Tensor convolve(const Tensor& x, const ConvOptions& geometry) const override {
    return std::array{conv1d, conv2d, conv3d}[size().rank() - 1](x, kernel(), geometry);
  }
};

class DepthwiseConvolution : public Sliding {
 public:
  using Sliding::Sliding;

  void build(DType dtype, const Shape& input) override {
    refuse_groups();
    const int64_t channels = channels_of(input);
    add_weights(dtype, size().concat({channels, outputs()}), checked_multiply(channels, outputs()));
  }

 private:
  Tensor convolve(const Tensor& x, const ConvOptions& geometry) const override {
    return depthwise_conv2d(x, kernel(), geometry);
  }
};

class TransposedConvolution : public Sliding {
 public:
  using Sliding::Sliding;

  void build(DType dtype, const Shape& input) override {
    refuse_groups();
    add_weights(dtype, size().concat({outputs(), channels_of(input)}), outputs());
  }

 private:
  Tensor convolve(const Tensor& x, const ConvOptions& geometry) const override {
    const int rank = size().rank();
    const Ints strides = geometry.strides.expand(rank);
    const Ints dilations = geometry.dilations.expand(rank);

    // Each of the result's sizes is the input's times a factor, plus a margin.
    Ints factors = {1};
    Ints margins = {0};
    for (int i = 0; i < rank; ++i) {
      const int64_t overhang =
          std::max<int64_t>((size()[i] - 1) * dilations[i] + 1 - strides[i], 0);
      factors.push_back(strides[i]);
      margins.push_back(geometry.padding == Padding::same ? 0 : overhang);
    }
    const int channel_axis = channels_first() ? 1 : rank + 1;
    factors.insert(factors.begin() + channel_axis, 0);
    margins.insert(margins.begin() + channel_axis, outputs());

    Shape known = Shape::unknown(rank + 2);
    for (int i = 0; i < rank + 2; ++i) {
      const int64_t input = i == channel_axis ? 0 : x.shape().dim(i);
      if (input != kUnknownDim) known[i] = input * factors[i] + margins[i];
    }
    const auto transposed =
        std::array{conv1d_transpose, conv2d_transpose, conv3d_transpose}[rank - 1];
    return ensure_shape(
        transposed(x, kernel(), shape_of(x) * Operand(factors) + Operand(margins), geometry),
        known);
  }
};

class Table : public Layer::Definition {
 public:
  Table(int64_t rows, int64_t width, const EmbeddingLayerOptions& options)
      : Definition(options.name), rows_(rows), width_(width), options_(options) {
    require(rows > 0 && width > 0 && is_floating(options.dtype),
            "the layer '{}' needs a floating table that is not empty, got {}[{},{}]", name(),
            options.dtype, rows, width);
  }

  void build(DType /*dtype*/, const Shape& /*input*/) override {
    table_ = add_weight("embeddings", options_.dtype, {rows_, width_}, options_.initializer);
  }

  Tensor call(const Tensor& ids, const CallOptions& /*options*/) const override {
    require(is_integer(ids.dtype()), "the layer '{}' needs integers, got {}", name(), ids.dtype());
    return embedding_lookup(*table_, cast(ids, DType::int64));
  }

 private:
  int64_t rows_;
  int64_t width_;
  EmbeddingLayerOptions options_;
  std::optional<Variable> table_;
};

}  // namespace

Dense::Dense(int64_t units, const DenseOptions& options)
    : Layer(std::make_shared<DenseDefinition>(units, options)) {}

Conv1D::Conv1D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options)
    : Layer(std::make_shared<Convolution>(1, filters, size, options)) {}
Conv2D::Conv2D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options)
    : Layer(std::make_shared<Convolution>(2, filters, size, options)) {}
Conv3D::Conv3D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options)
    : Layer(std::make_shared<Convolution>(3, filters, size, options)) {}

DepthwiseConv2D::DepthwiseConv2D(int64_t multiplier, const PerAxis& size,
                                 const ConvLayerOptions& options)
    : Layer(std::make_shared<DepthwiseConvolution>(2, multiplier, size, options)) {}

Conv1DTranspose::Conv1DTranspose(int64_t filters, const PerAxis& size,
                                 const ConvLayerOptions& options)
    : Layer(std::make_shared<TransposedConvolution>(1, filters, size, options)) {}
Conv2DTranspose::Conv2DTranspose(int64_t filters, const PerAxis& size,
                                 const ConvLayerOptions& options)
    : Layer(std::make_shared<TransposedConvolution>(2, filters, size, options)) {}
Conv3DTranspose::Conv3DTranspose(int64_t filters, const PerAxis& size,
                                 const ConvLayerOptions& options)
    : Layer(std::make_shared<TransposedConvolution>(3, filters, size, options)) {}

Embedding::Embedding(int64_t rows, int64_t width, const EmbeddingLayerOptions& options)
    : Layer(std::make_shared<Table>(rows, width, options)) {}

}  // namespace rillet
