// Dense layers, convolutions, embeddings and learned slopes.
#include "core/check.h"
#include "rillet/array.h"
#include "rillet/layers.h"
#include "rillet/math.h"
#include "train/layer_parts.h"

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
  Tensor kernel() const { return read(*kernel_); }

  void add_weights(DType dtype, const Shape& kernel, int64_t biases) {
    add_weights(dtype, "kernel", kernel, {biases});
  }
  void add_weights(DType dtype, const char* role, const Shape& kernel, const Shape& bias) {
    kernel_ = add_weight(role, dtype, kernel, options_.kernel_initializer);
    if (options_.use_bias) bias_ = add_weight("bias", dtype, bias, options_.bias_initializer);
  }

  Tensor finish(Tensor y, DataFormat format = DataFormat::channels_last) const {
    if (bias_)
      y = bias_->shape().rank() == 1 && y.rank() != 1 ? bias_add(y, read(*bias_), format)
                                                      : y + read(*bias_);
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

class EinsumDefinition : public Affine<DenseOptions> {
 public:
  EinsumDefinition(std::string equation, Shape output, std::string bias_labels,
                   const DenseOptions& options)
      : Affine(1, options),
        equation_(std::move(equation)),
        output_(std::move(output)),
        bias_labels_(std::move(bias_labels)) {}

  void build(DType dtype, const Shape& input) override {
    const EinsumWeights shapes = einsum_weights(equation_, input, output_, bias_labels_);
    add_weights(dtype, "kernel", shapes.kernel, shapes.bias);
  }
  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    return finish(einsum(equation_, {x, kernel()}));
  }

 private:
  std::string equation_;
  Shape output_;
  std::string bias_labels_;
};

DenseOptions with_bias(DenseOptions options, bool use_bias) {
  options.use_bias &= use_bias;
  return options;
}

/// What all kinds of convolution share.
class Sliding : public Affine<ConvLayerOptions> {
 public:
  Sliding(int spatial_rank, int64_t outputs, const PerAxis& size, const ConvLayerOptions& options)
      : Affine(outputs, options), size_(positive("size", size.expand(spatial_rank))) {
    positive("strides", options.strides.expand(spatial_rank));
    positive("dilations", options.dilations.expand(spatial_rank));
    require(!options.causal || options.padding == Padding::valid,
            "the layer '{}' cannot be causal and have Padding::same", name());
  }

  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    const ConvOptions geometry = {.strides = options().strides,
                                  .padding = options().padding,
                                  .dilations = options().dilations,
                                  .data_format = options().data_format};
    return finish(convolve(options().causal ? pad(x, causal_margins()) : x, geometry),
                  geometry.data_format);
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

  /// `filter` is [size..., channels, multiplier].
  Tensor convolve_depthwise(const Tensor& x, const Tensor& filter, ConvOptions geometry) const {
    if (size_.rank() == 2) return depthwise_conv2d(x, filter, geometry);
    // TensorFlow's op needs equal strides, and along an axis of size 1 any will do.
    geometry.strides = geometry.strides.expand(1)[0];
    geometry.dilations = {1, geometry.dilations.expand(1)[0]};
    const int height = channels_first() ? 2 : 1;
    return squeeze(depthwise_conv2d(expand_dims(x, height), expand_dims(filter, 0), geometry),
                   {height});
  }

  void refuse_groups() const {
    require(options().groups == 1, "the layer '{}' cannot have groups, got {}", name(),
            options().groups);
  }

 private:
  Ints causal_margins() const {
    Ints margins(2 * size_.rank() + 4, 0);
    const Ints dilations = options().dilations.expand(size_.rank());
    for (int i = 0; i < size_.rank(); ++i)
      margins[2 * (i + (channels_first() ? 2 : 1))] = checked_multiply(size_[i] - 1, dilations[i]);
    return margins;
  }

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
    return convolve_depthwise(x, kernel(), geometry);
  }
};

class SeparableConvolution : public Sliding {
 public:
  SeparableConvolution(int spatial_rank, int64_t outputs, const PerAxis& size,
                       const ConvLayerOptions& options, int64_t multiplier)
      : Sliding(spatial_rank, outputs, size, options), multiplier_(multiplier) {
    require(multiplier > 0, "the layer '{}' needs a positive multiplier, got {}", name(),
            multiplier);
  }

  void build(DType dtype, const Shape& input) override {
    refuse_groups();
    const int64_t channels = channels_of(input);
    depthwise_ = add_weight("depthwise_kernel", dtype, size().concat({channels, multiplier_}),
                            options().kernel_initializer);
    const Shape point(Ints(size().rank(), 1));
    add_weights(dtype, "pointwise_kernel",
                point.concat({checked_multiply(channels, multiplier_), outputs()}), {outputs()});
  }

 private:
  Tensor convolve(const Tensor& x, const ConvOptions& geometry) const override {
    return std::array{conv1d, conv2d}[size().rank() - 1](
        convolve_depthwise(x, read(*depthwise_), geometry), kernel(),
        {.data_format = geometry.data_format});
  }

  int64_t multiplier_;
  std::optional<Variable> depthwise_;
};

class TransposedConvolution : public Sliding {
 public:
  using Sliding::Sliding;

  void build(DType dtype, const Shape& input) override {
    refuse_groups();
    require(!options().causal, "the layer '{}' cannot be causal", name());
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
      const int64_t span = checked_multiply(size()[i] - 1, dilations[i]) + 1;
      const bool is_same = geometry.padding == Padding::same;
      factors.push_back(strides[i]);
      if (const auto& extra = options().output_padding) {
        margins.push_back((is_same ? span % 2 : span) + extra->expand(rank)[i] - strides[i]);
      } else {
        margins.push_back(is_same ? 0 : std::max<int64_t>(span - strides[i], 0));
      }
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
    const Tensor rows = embedding_lookup(*table_, cast(ids, DType::int64));
    return rows.dtype() == options_.dtype ? rows : cast(rows, options_.dtype);
  }

 private:
  int64_t rows_;
  int64_t width_;
  EmbeddingLayerOptions options_;
  std::optional<Variable> table_;
};

class LearnedSlope : public Layer::Definition {
 public:
  explicit LearnedSlope(Ints shared_axes)
      : Definition("p_re_lu"), shared_axes_(std::move(shared_axes)) {}

  void build(DType dtype, const Shape& input) override {
    Shape shape = input;
    for (const int64_t axis : shared_axes_) shape[normalize_axis(axis, input.rank())] = 1;
    for (int axis = 1; axis < input.rank(); ++axis) known_size(shape, axis);
    alpha_ = add_weight("alpha", dtype, shape.slice(1, shape.rank()), initializers::zeros());
  }
  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    return relu(x) - read(*alpha_) * relu(-x);
  }

 private:
  Ints shared_axes_;
  std::optional<Variable> alpha_;
};

}  // namespace

PReLU::PReLU(const std::vector<int64_t>& shared_axes)
    : Layer(std::make_shared<LearnedSlope>(shared_axes)) {}

EinsumDense::EinsumDense(const std::string& equation, const Shape& output,
                         const std::string& bias_labels, const DenseOptions& options)
    : Layer(std::make_shared<EinsumDefinition>(equation, output, bias_labels,
                                               with_bias(options, !bias_labels.empty()))) {}

Dense::Dense(int64_t units, const DenseOptions& options)
    : Layer(std::make_shared<DenseDefinition>(units, options)) {}

Conv1D::Conv1D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options)
    : Layer(std::make_shared<Convolution>(1, filters, size, options)) {}
Conv2D::Conv2D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options)
    : Layer(std::make_shared<Convolution>(2, filters, size, options)) {}
Conv3D::Conv3D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options)
    : Layer(std::make_shared<Convolution>(3, filters, size, options)) {}

SeparableConv1D::SeparableConv1D(int64_t filters, const PerAxis& size,
                                 const ConvLayerOptions& options, int64_t multiplier)
    : Layer(std::make_shared<SeparableConvolution>(1, filters, size, options, multiplier)) {}
SeparableConv2D::SeparableConv2D(int64_t filters, const PerAxis& size,
                                 const ConvLayerOptions& options, int64_t multiplier)
    : Layer(std::make_shared<SeparableConvolution>(2, filters, size, options, multiplier)) {}

DepthwiseConv1D::DepthwiseConv1D(int64_t multiplier, const PerAxis& size,
                                 const ConvLayerOptions& options)
    : Layer(std::make_shared<DepthwiseConvolution>(1, multiplier, size, options)) {}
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
