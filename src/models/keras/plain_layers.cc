// Activations, normalisation, dropout, pooling and reshaping.
#include "core/names.h"
#include "models/keras/layers.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "rillet/reductions.h"
#include "train/layer_parts.h"
#include "train/variables.h"

namespace rillet::keras {
namespace {

Rule identity_layer(Part& /*part*/) { return &Call::inputs; }

Rule activation_layer(Part& part) {
  const Activation activation = part.activation();
  return keeping_mask([=](const Tensor& x) { return activation ? activation(x) : x; });
}

Rule leaky_relu_layer(Part& part) {
  const double slope = part["negative_slope"].number(part["alpha"].number(0.3));
  return keeping_mask([=](const Tensor& x) { return leaky_relu(x, slope); });
}

Rule relu_layer(Part& part) {
  return keeping_mask(
      [options = part.config()](const Tensor& x) { return general_relu(x, options); });
}

Rule elu_layer(Part& part) {
  return [rule = op_rule(part, "elu")](const Call& call) -> Values {
    return {{rule({.args = {call.input()}})[0].tensor, call.input().mask}};
  };
}

Rule thresholded_relu(Part& part) {
  return keeping_mask(
      [theta = part["theta"].number(1)](const Tensor& x) { return where(x > theta, x, 0); });
}

Rule softmax_layer(Part& part) {
  const Ints axes = part["axis"].is_none() ? Ints{-1} : part["axis"].integers();
  return [axes, &part](const Call& call) -> Values {
    Value in = call.input();
    if (const Tensor given = call.argument(1, "mask").tensor; given.defined())
      in.mask = given.dtype() == DType::boolean ? given : cast(given, DType::float32) > 0.5;
    Tensor x = in.tensor;
    if (in.mask.defined()) x = where(in.mask, x, x.dtype() == DType::float16 ? -3e4 : -1e9);
    x = axes.size() == 1 ? softmax(x, axes[0]) : exp(x - logsumexp(x, axes, {.keep_dims = true}));
    return {{in.mask.defined() && part.is_keras3() ? where(in.mask, x, 0) : x, in.mask}};
  };
}

Rule masking(Part& part) {
  return [hidden = part["mask_value"].number(0)](const Call& call) -> Values {
    const Tensor x = call.input().tensor;
    const Tensor shown = any(as_dtype(x, promoted(x.dtype(), DType::float16)) != hidden, -1);
    return {{where(expand_dims(shown, -1), x, 0), shown}};
  };
}

/// Statistics are taken in float32 at least.
Rule normalizing(Part& part, const Layer& layer) {
  part.disable_autocast();
  return [&part, layer](const Call& call) -> Values {
    const Value in = call.input();
    const bool is_frozen =
        !part.is_trained() || std::ranges::any_of(part.weights(), [&](const Weight& weight) {
          return weight.is_state && contains(part.import().frozen, weight.variable);
        });
    const Tensor wide = as_dtype(in.tensor, promoted(part.compute_dtype(), DType::float32));
    return {{as_dtype(layer(wide, {call.training && !is_frozen, in.mask}), part.compute_dtype()),
             in.mask}};
  };
}

Rule batch_normalization_layer(Part& part) {
  const Ints axes = part["axis"].is_none() ? Ints{-1} : part["axis"].integers();
  if (axes.size() != 1 || part["renorm"].flag())
    fail(ErrorCode::unimplemented, "several axes, and renormalisation, are not supported");
  auto made = std::make_shared<std::optional<Layer>>();
  return normalizing(
      part, layer_of([&part, axes, made](const Tensor& x, const CallOptions& options) {
        if (!*made) {
          *made = BatchNormalization({.axis = axes[0],
                                      .momentum = part["momentum"].number(0.99),
                                      .epsilon = part["epsilon"].number(1e-3),
                                      .scale = part["scale"].flag(true),
                                      .center = part["center"].flag(true),
                                      .use_mask = true,
                                      // Keras 2 then uses TensorFlow's fused op.
                                      .unbiased = !part.is_keras3() && x.rank() >= 4});
        }
        return (**made)(x, options);
      }));
}

LayerNormalizationOptions normalization_options(const Part& part, double epsilon = 1e-3) {
  return {.axes = part["axis"].is_none() ? Ints{-1} : part["axis"].integers(),
          .epsilon = part["epsilon"].number(epsilon),
          .scale = part["scale"].flag(true),
          .center = part["center"].flag(true)};
}

Rule layer_normalization_layer(Part& part) {
  const LayerNormalizationOptions options = normalization_options(part);
  if (!part["rms_scaling"].flag()) return normalizing(part, LayerNormalization(options));
  // Despite its name, it divides by the standard deviation.
  const LayerNormalization centred(
      {.axes = options.axes, .epsilon = options.epsilon, .center = false});
  return normalizing(part, [&part, options, centred](const Tensor& x) {
    const Moments all = moments(x, options.axes, {.keep_dims = true});
    const Tensor y = centred(x);
    Ints sizes(x.rank(), 1);
    for (const int64_t axis : options.axes)
      sizes[normalize_axis(axis, x.rank())] = x.shape().dim(axis);
    const Tensor gamma = reshape(as_dtype(part.weights().at(0).variable, x.dtype()), sizes);
    return y + all.mean * rsqrt(all.variance + options.epsilon) * gamma;
  });
}

Rule unit_normalization(Part& part) {
  return normalizing(part, [axes = normalization_options(part).axes, &part](const Tensor& x) {
    return unit_length(x, axes, part.is_keras3());
  });
}

Rule dropout_layer(Part& part) {
  DropoutLayerOptions options;
  const Ints noise = part["noise_shape"].integers();
  for (size_t axis = 0; axis < noise.size(); ++axis) {
    if (noise[axis] == 1) options.shared_axes.push_back(static_cast<int64_t>(axis - noise.size()));
  }
  if (part.kind().starts_with("Spatial")) {
    options.shared_axes.clear();
    for (int i = 0; i < part.spatial_rank(); ++i)
      options.shared_axes.push_back(i + (part.channels_first() ? 2 : 1));
  }
  const double rate = part["rate"].number();
  if (rate == 0) return identity_layer(part);
  if (part.kind() == "AlphaDropout") return keeping_mask(AlphaDropout(rate, options));
  if (part.kind() == "GaussianDropout") return keeping_mask(GaussianDropout(rate, options));
  return keeping_mask(Dropout(rate, options));
}

/// Of `keras.applications`: drops whole examples.
Rule stochastic_depth(Part& part) {
  return [rate = part["drop_path_rate"].number()](const Call& call) -> Values {
    const Tensor x = call.input().tensor;
    Ints axes;
    for (int axis = 1; axis < x.rank(); ++axis) axes.push_back(axis);
    return {{Dropout(rate, {.shared_axes = axes})(x, {call.training})}};
  };
}

template <class... ForEachRank>
Rule pooling_layer(Part& part) {
  PoolOptions options = {.padding = padding_of(part["padding"])};
  if (!part["strides"].is_none()) options.strides = per_axis(part["strides"]);
  const std::array<Layer, 3> all = {ForEachRank(per_axis(part["pool_size"]), options)...};
  return plain(with_channels_last(part, all.at(part.spatial_rank() - 1)));
}

Rule global_pooling(Part& part) {
  return [&part](const Call& call) -> Values {
    const auto [x, mask, items, literal] = call.input();
    Ints axes;
    for (int i = 0; i < part.spatial_rank(); ++i)
      axes.push_back(i + (part.channels_first() ? 2 : 1));
    const ReduceOptions options = {.keep_dims = part["keepdims"].flag()};
    if (part.kind().starts_with("GlobalMax")) return {{max(x, axes, options)}};
    if (!mask.defined() || axes.size() > 1) return {{mean(x, axes, options)}};
    const Tensor shown = expand_dims(mask, part.channels_first() ? 1 : 2);
    return {{sum(where(shown, x, 0), axes, options) / sum(cast(shown, x.dtype()), axes, options)}};
  };
}

/// One number for all sides, one for each axis, or a pair for each. For one axis, a list is its
/// pair.
Margins margins_of(const Part& part, const char* key) {
  const Ints given = part[key].integers();
  const size_t axes = part.spatial_rank();
  require(given.size() == 1 || given.size() == axes || given.size() == 2 * axes,
          "'{}' does not fit {} axes: {}", key, axes, to_string(given));
  Margins margins;
  for (size_t i = 0; i < axes; ++i)
    margins.emplace_back(given[2 * i * given.size() / (2 * axes)],
                         given[(2 * i + 1) * given.size() / (2 * axes)]);
  return margins;
}

Rule flatten_layer(Part& part) {
  return plain([&part](const Tensor& x) {
    return Flatten()(part.channels_first() && x.rank() > 1 ? to_channels_last(x) : x);
  });
}

Rule reshape_layer(Part& part) {
  return plain([target = part["target_shape"].integers()](const Tensor& x) {
    std::vector<Tensor> sizes = sizes_of(x, 0, 1);
    const Shape example = x.shape().slice(1, x.rank());
    int64_t others = 1;
    for (const int64_t size : target) others = checked_multiply(others, size < 0 ? 1 : size);
    for (const int64_t size : target) {
      const bool is_inferred = size < 0 && example.is_fully_known() && others > 0;
      sizes.push_back(constant(is_inferred ? example.num_elements() / others : size, DType::int32));
    }
    return reshape_to(x, sizes);
  });
}

Rule permute(Part& part) {
  Ints axes = part["dims"].integers();
  axes.insert(axes.begin(), 0);
  return plain([axes](const Tensor& x) { return transpose(x, axes); });
}

Rule layer_scale(Part& part) {
  const Variable gamma = part.add_weight("gamma", {part["projection_dim"].integer()});
  return plain([gamma](const Tensor& x) { return x * as_dtype(gamma, x.dtype()); });
}

}  // namespace

Rule plain(const Layer& layer) {
  return [layer](const Call& call) { return Values{{layer(call.input().tensor, call.options())}}; };
}

Rule keeping_mask(const Layer& layer) {
  return [layer](const Call& call) {
    const Value in = call.input();
    return Values{{layer(in.tensor, call.options()), in.mask}};
  };
}

Layer with_channels_last(const Part& part, const Layer& layer) {
  if (!part.channels_first()) return layer;
  return layer_of([layer](const Tensor& x, const CallOptions& options) {
    return to_channels_first(layer(to_channels_last(x), options));
  });
}

Padding padding_of(const Config& name) {
  const std::string text = name.text("valid");
  if (text == "same" || text == "SAME") return Padding::same;
  require(text == "valid" || text == "VALID", "the padding must be 'valid' or 'same', got '{}'",
          text);
  return Padding::valid;
}

ResizeMethod resize_method_of(const Config& name) {
  static const std::map<std::string, ResizeMethod, std::less<>> kMethods = {
      {"nearest", ResizeMethod::nearest},   {"bilinear", ResizeMethod::bilinear},
      {"bicubic", ResizeMethod::bicubic},   {"area", ResizeMethod::area},
      {"lanczos3", ResizeMethod::lanczos3}, {"lanczos5", ResizeMethod::lanczos5},
      {"gaussian", ResizeMethod::gaussian}, {"mitchellcubic", ResizeMethod::mitchell}};
  return find_named(kMethods, name.text("bilinear"), "interpolation");
}

PerAxis per_axis(const Config& numbers) {
  return numbers.is_list() ? PerAxis(numbers.integers()) : PerAxis(numbers.integer(1));
}

Tensor unit_length(const Tensor& x, const Ints& axes, bool is_keras3) {
  return l2_normalize(x, axes, {.epsilon = is_keras3 ? 1e-24 : 1e-12});
}

LayerTable plain_layers() {
  return {
      {"Identity", identity_layer},
      {"ActivityRegularization", identity_layer},
      {"Activation", activation_layer},
      {"ReLU", relu_layer},
      {"LeakyReLU", leaky_relu_layer},
      {"ELU", elu_layer},
      {"PReLU", [](Part& part) { return keeping_mask(PReLU(part["shared_axes"].integers())); }},
      {"ThresholdedReLU", thresholded_relu},
      {"Softmax", softmax_layer},
      {"Masking", masking},

      {"BatchNormalization", batch_normalization_layer},
      {"SyncBatchNormalization", batch_normalization_layer},
      {"LayerNormalization", layer_normalization_layer},
      {"RMSNormalization",
       [](Part& part) {
         return normalizing(part, RMSNormalization(normalization_options(part, 1e-6)));
       }},
      {"GroupNormalization",
       [](Part& part) {
         return normalizing(
             part, GroupNormalization(part["groups"].integer(32), normalization_options(part)));
       }},
      {"UnitNormalization", unit_normalization},
      {"LayerScale", layer_scale},

      {"Dropout", dropout_layer},
      {"SpatialDropout", dropout_layer},
      {"AlphaDropout", dropout_layer},
      {"GaussianDropout", dropout_layer},
      {"GaussianNoise",
       [](Part& part) { return keeping_mask(GaussianNoise(part["stddev"].number())); }},
      {"StochasticDepth", stochastic_depth},

      {"MaxPooling", pooling_layer<MaxPool1D, MaxPool2D, MaxPool3D>},
      {"AveragePooling", pooling_layer<AvgPool1D, AvgPool2D, AvgPool3D>},
      {"GlobalMaxPooling", global_pooling},
      {"GlobalAveragePooling", global_pooling},
      {"AdaptiveMaxPooling",
       [](Part& part) {
         return plain(with_channels_last(part, AdaptiveMaxPool(per_axis(part["output_size"]))));
       }},
      {"AdaptiveAveragePooling",
       [](Part& part) {
         return plain(with_channels_last(part, AdaptiveAvgPool(per_axis(part["output_size"]))));
       }},

      {"Flatten", flatten_layer},
      {"Reshape", reshape_layer},
      {"Permute", permute},
      {"RepeatVector",
       [](Part& part) {
         return plain([n = part["n"].integer()](const Tensor& x) {
           return tile(expand_dims(x, 1), {1, n, 1});
         });
       }},
      {"ZeroPadding",
       [](Part& part) {
         return plain(with_channels_last(part, ZeroPadding(margins_of(part, "padding"))));
       }},
      {"Cropping",
       [](Part& part) {
         return plain(with_channels_last(part, Cropping(margins_of(part, "cropping"))));
       }},
      {"UpSampling",
       [](Part& part) {
         const Config method = part["interpolation"];
         return plain(with_channels_last(
             part,
             UpSampling(per_axis(part["size"]),
                        method.is_none() ? ResizeMethod::nearest : resize_method_of(method))));
       }},
  };
}

}  // namespace rillet::keras
