// Layers. Those that differ only in their number of axes or their rule share a function.
#include "rillet/layers.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include <map>

#include "binding.h"
#include "rillet/preprocessing.h"

namespace rillet::python {
namespace {

using Name = const std::string&;
using Mapping = std::function<Tensor(const Tensor&)>;
using Start = const std::variant<std::string, Initializer>&;

Activation activation_of(const std::optional<Mapping>& function) {
  if (!function) return {};
  return [apply = *function](const Operand& x) { return apply(x.tensor()); };
}

Initializer initializer_of(Start given) {
  using namespace initializers;
  if (const auto* own = std::get_if<Initializer>(&given)) return *own;
  const std::map<std::string, Initializer> all = {{"zeros", zeros()},
                                                  {"ones", ones()},
                                                  {"uniform", uniform()},
                                                  {"normal", normal()},
                                                  {"truncated_normal", truncated_normal()},
                                                  {"glorot_uniform", glorot_uniform()},
                                                  {"glorot_normal", glorot_normal()},
                                                  {"he_uniform", he_uniform()},
                                                  {"he_normal", he_normal()},
                                                  {"orthogonal", orthogonal()}};
  return all.at(std::get<std::string>(given));
}

PerAxis per_axis(const Ints& values) {
  return values.size() == 1 ? PerAxis(values[0]) : PerAxis(values);
}
Padding padding_of(bool is_same) { return is_same ? Padding::same : Padding::valid; }

template <class Kind>
Layer make_convolution(int64_t count, const PerAxis& size, const ConvLayerOptions& options) {
  return Kind(count, size, options);
}

Layer convolution_layer(Name kind, int64_t count, const Ints& size, const Ints& strides,
                        Name padding, const Ints& dilations, int64_t groups,
                        const DenseOptions& weights) {
  static const std::map<std::string, Layer (*)(int64_t, const PerAxis&, const ConvLayerOptions&)>
      kAll = {
          {"Conv1D", make_convolution<Conv1D>},
          {"Conv2D", make_convolution<Conv2D>},
          {"Conv3D", make_convolution<Conv3D>},
          {"Conv1DTranspose", make_convolution<Conv1DTranspose>},
          {"Conv2DTranspose", make_convolution<Conv2DTranspose>},
          {"Conv3DTranspose", make_convolution<Conv3DTranspose>},
          {"DepthwiseConv1D", make_convolution<DepthwiseConv1D>},
          {"DepthwiseConv2D", make_convolution<DepthwiseConv2D>},
          {"SeparableConv1D", make_convolution<SeparableConv1D>},
          {"SeparableConv2D", make_convolution<SeparableConv2D>},
      };
  return kAll.at(kind)(
      count, per_axis(size),
      {per_axis(strides), padding_of(padding == "same"), per_axis(dilations), groups,
       DataFormat::channels_last, weights.activation, weights.use_bias, weights.kernel_initializer,
       weights.bias_initializer, weights.name, padding == "causal"});
}

template <class Kind>
Layer make_pooling(const PerAxis& size, const PoolOptions& options) {
  return Kind(size, options);
}

Layer pooling_layer(Name kind, const Ints& size, const Ints& strides, bool is_same) {
  static const std::map<std::string, Layer (*)(const PerAxis&, const PoolOptions&)> kAll = {
      {"MaxPool1D", make_pooling<MaxPool1D>}, {"MaxPool2D", make_pooling<MaxPool2D>},
      {"MaxPool3D", make_pooling<MaxPool3D>}, {"AvgPool1D", make_pooling<AvgPool1D>},
      {"AvgPool2D", make_pooling<AvgPool2D>}, {"AvgPool3D", make_pooling<AvgPool3D>},
  };
  return kAll.at(kind)(per_axis(size), {per_axis(strides), padding_of(is_same)});
}

Layer reshaping_layer(Name kind, const Ints& numbers) {
  Margins margins;
  for (size_t i = 0; i + 1 < numbers.size(); i += 2)
    margins.emplace_back(numbers[i], numbers[i + 1]);
  if (kind == "GlobalMaxPool") return GlobalMaxPool();
  if (kind == "GlobalAvgPool") return GlobalAvgPool();
  if (kind == "AdaptiveMaxPool") return AdaptiveMaxPool(per_axis(numbers));
  if (kind == "AdaptiveAvgPool") return AdaptiveAvgPool(per_axis(numbers));
  if (kind == "UpSampling") return UpSampling(per_axis(numbers));
  if (kind == "ZeroPadding") return ZeroPadding(margins);
  if (kind == "Cropping") return Cropping(margins);
  return kind == "PReLU" ? Layer(PReLU(numbers)) : Flatten();
}

Layer normalization_layer(Name kind, const Ints& axes, double epsilon, bool scale, bool center,
                          Name name, double number) {
  const LayerNormalizationOptions options = {axes, epsilon, scale, center, name};
  if (kind == "BatchNormalization")
    return BatchNormalization({axes.at(0), number, epsilon, scale, center, name});
  if (kind == "GroupNormalization")
    return GroupNormalization(static_cast<int64_t>(number), options);
  return kind == "RMSNormalization" ? Layer(RMSNormalization(options))
                                    : LayerNormalization(options);
}

Layer noise_layer(Name kind, double rate, const Ints& shared_axes, std::optional<int64_t> seed) {
  const DropoutLayerOptions options = {shared_axes, seed};
  if (kind == "AlphaDropout") return AlphaDropout(rate, options);
  if (kind == "GaussianDropout") return GaussianDropout(rate, options);
  return kind == "GaussianNoise" ? Layer(GaussianNoise(rate, options)) : Dropout(rate, options);
}

Recurrent recurrent_layer(Name kind, int64_t units, bool return_sequences, bool reverse,
                          bool use_bias, double dropout, double recurrent_dropout, Name name) {
  const RecurrentOptions options = {.return_sequences = return_sequences,
                                    .reverse = reverse,
                                    .use_bias = use_bias,
                                    .name = name,
                                    .dropout = dropout,
                                    .recurrent_dropout = recurrent_dropout};
  if (kind == "LSTM") return LSTM(units, options);
  return kind == "GRU" ? Recurrent(GRU(units, options)) : SimpleRNN(units, options);
}

Layer random_image_layer(Name kind, preprocessing::Bounds bounds, preprocessing::Bounds colours) {
  using namespace preprocessing;
  const WarpOptions mirrored = {.edges = EdgeMode::reflect};
  if (kind == "RandomRotation") return random_rotation(bounds, mirrored);
  if (kind == "RandomTranslation") return random_translation(bounds, bounds, mirrored);
  if (kind == "RandomZoom") return random_zoom(bounds, {}, mirrored);
  return kind == "RandomBrightness" ? random_brightness(bounds, colours)
                                    : random_contrast(bounds, colours);
}

Layer composite_layer(Name kind, const std::vector<Layer>& layers) {
  if (kind == "Sequential") return Sequential(layers);
  if (kind == "Parallel") return Parallel(layers);
  if (kind == "TimeDistributed") return TimeDistributed(layers.at(0));
  return Residual(layers.at(0), layers.size() > 1 ? std::optional(layers[1]) : std::nullopt);
}

CallOptions call_options(bool training, const Tensors& mask) {
  return {training, mask.empty() ? Tensor() : mask[0]};
}

void bind_layer_classes(nb::module_& module) {
  using Given = const Tensor&;
  nb::class_<DenseOptions>(module, "DenseOptions")
      .def(nb::new_([](const std::optional<Mapping>& activation, bool use_bias, Start kernel,
                       Start bias, Name name) {
             return DenseOptions{activation_of(activation), use_bias, initializer_of(kernel),
                                 initializer_of(bias), name};
           }),
           nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
  nb::class_<Layer>(module, "Layer")
      .def(
          "call",
          [](const Layer& self, Given x, bool training, const Tensors& mask) {
            return self(x, call_options(training, mask));
          },
          kWithoutGil)
      .def("build", &Layer::build, kWithoutGil)
      .def("variables", &Layer::variables, kWithoutGil)
      .def("set_trainable", &Layer::set_trainable, kWithoutGil);
  nb::class_<Recurrent, Layer>(module, "Recurrent")
      .def(
          "run",
          [](const Recurrent& self, Given x, const Tensors& state, bool training,
             const Tensors& mask) {
            const RecurrentResult result = self.run(x, state, call_options(training, mask));
            return std::pair(result.output, result.state);
          },
          kWithoutGil);
  nb::class_<MultiHeadAttention, Layer>(module, "MultiHeadAttention")
      .def_static("of",
                  [](int64_t heads, int64_t key_size, bool causal, double dropout, bool use_bias,
                     Name name) {
                    return MultiHeadAttention(
                        heads, key_size,
                        {.causal = causal, .dropout = dropout, .use_bias = use_bias, .name = name});
                  })
      .def(
          "attend",
          [](const MultiHeadAttention& self, Given query, Given key, Given value, bool training,
             const Tensors& mask) {
            return self.attend(query, key, value, call_options(training, mask));
          },
          kWithoutGil);
}

}  // namespace

void bind_layers(nb::module_& module) {
  bind_layer_classes(module);
  module.def("function_layer", [](const Mapping& function) { return Layer(function); });
  module.def("dense_layer", [](int64_t units, const DenseOptions& options) -> Layer {
    return Dense(units, options);
  });
  module.def(
      "einsum_layer",
      [](Name equation, const Shape& output, Name bias, const DenseOptions& options) -> Layer {
        return EinsumDense(equation, output, bias, options);
      });
  module.def("embedding_layer", [](int64_t rows, int64_t width, Start start, Name name) -> Layer {
    return Embedding(rows, width, {.initializer = initializer_of(start), .name = name});
  });
  module.def("convolution_layer", convolution_layer);
  module.def("pooling_layer", pooling_layer);
  module.def("reshaping_layer", reshaping_layer);
  module.def("normalization_layer", normalization_layer);
  module.def("noise_layer", noise_layer, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("recurrent_layer", recurrent_layer);
  module.def("composite_layer", composite_layer);
  module.def("random_image_layer", random_image_layer);
  module.def("random_flip_layer", preprocessing::random_flip);
}

}  // namespace rillet::python
