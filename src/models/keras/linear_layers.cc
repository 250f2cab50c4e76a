// Dense layers, convolutions and embeddings.
#include "models/keras/layers.h"
#include "rillet/array.h"
#include "rillet/gradients.h"
#include "rillet/graph.h"
#include "rillet/reductions.h"
#include "train/layer_parts.h"

namespace rillet::keras {
namespace {

/// Keras lets integers and booleans into these layers too.
Layer taking_any_number(const Part& part, const Layer& layer) {
  return
      [dtype = part.compute_dtype(), layer](const Tensor& x) { return layer(as_dtype(x, dtype)); };
}

Rule dense(Part& part) {
  if (Rule special = special_projection(part)) return special;
  return keeping_mask(taking_any_number(
      part, Dense(part["units"].integer(),
                  {.activation = part.activation(), .use_bias = part["use_bias"].flag(true)})));
}

Rule einsum_dense(Part& part) {
  if (Rule special = special_projection(part)) return special;
  return plain(taking_any_number(
      part, EinsumDense(part["equation"].text(), part["output_shape"].integers(),
                        part["bias_axes"].text(""), {.activation = part.activation()})));
}

ConvLayerOptions convolution_options(Part& part) {
  const bool is_causal = part["padding"].text("") == "causal";
  ConvLayerOptions options = {.strides = per_axis(part["strides"]),
                              .padding = is_causal ? Padding::valid : padding_of(part["padding"]),
                              .dilations = per_axis(part["dilation_rate"]),
                              .groups = part["groups"].integer(1),
                              .use_bias = part["use_bias"].flag(true),
                              .causal = is_causal};
  if (!part["output_padding"].is_none()) options.output_padding = per_axis(part["output_padding"]);
  return options;
}

template <class... ForEachRank>
Layer convolution_for_rank(Part& part, int64_t count, const auto&... more) {
  const ConvLayerOptions options = convolution_options(part);
  const PerAxis size = per_axis(part["kernel_size"]);
  std::optional<Layer> chosen;
  int rank = 0;
  ((++rank == part.spatial_rank() ? void(chosen = ForEachRank(count, size, options, more...))
                                  : void()),
   ...);
  require(chosen.has_value(), "there is no such layer for {} axes", part.spatial_rank());
  return *chosen;
}

/// The activation sees the channels where the file has them.
Rule activated(Part& part, const Layer& linear) {
  return plain([layer = taking_any_number(part, with_channels_last(part, linear)),
                activation = part.activation()](const Tensor& x) {
    return activation ? activation(layer(x)) : layer(x);
  });
}

Rule convolution(Part& part) {
  return activated(part,
                   convolution_for_rank<Conv1D, Conv2D, Conv3D>(part, part["filters"].integer()));
}

Rule transposed_convolution(Part& part) {
  return activated(part, convolution_for_rank<Conv1DTranspose, Conv2DTranspose, Conv3DTranspose>(
                             part, part["filters"].integer()));
}

Rule depthwise_convolution(Part& part) {
  return activated(part, convolution_for_rank<DepthwiseConv1D, DepthwiseConv2D>(
                             part, part["depth_multiplier"].integer(1)));
}

Rule separable_convolution(Part& part) {
  return activated(part, convolution_for_rank<SeparableConv1D, SeparableConv2D>(
                             part, part["filters"].integer(), part["depth_multiplier"].integer(1)));
}

/// Keras 2's convolution with a kernel for each place.
Rule locally_connected(Part& part) {
  if (part["implementation"].integer(1) != 1 || part.channels_first())
    fail(ErrorCode::unimplemented, "only implementation 1 with the channels last is supported");
  return activated(part, [&part](const Tensor& x) {
    const bool is_flat = part.spatial_rank() == 1;
    const auto spread = [&](const char* key) {
      const Ints each = per_axis(part[key]).expand(part.spatial_rank());
      return Ints{1, each[0], is_flat ? 1 : each[1], 1};
    };
    const Tensor patches = call("ExtractImagePatches", {is_flat ? expand_dims(x, 2) : x},
                                {{"ksizes", spread("kernel_size")},
                                 {"strides", spread("strides")},
                                 {"rates", Ints{1, 1, 1, 1}},
                                 {"padding", "VALID"}});
    const Shape places = patches.shape().slice(1, 3);
    const int64_t filters = part["filters"].integer();
    if (part.weights().empty()) {
      part.add_weight("kernel", {places.num_elements(), patches.shape()[3], filters});
      if (part["use_bias"].flag(true)) part.add_weight("bias", places.concat({filters}));
    }
    const auto read = [&](size_t i) { return as_dtype(part.weights()[i].variable, x.dtype()); };
    Tensor y = einsum("bhwi,hwio->bhwo",
                      {patches, reshape(read(0), places.concat({patches.shape()[3], filters}))});
    if (part.weights().size() > 1) y += read(1);
    return is_flat ? squeeze(y, {2}) : y;
  });
}

Rule embedding(Part& part) {
  part.disable_autocast();
  std::function<Tensor(const Tensor&)> rows = special_lookup(part);
  if (!rows) {
    rows = [table = Embedding(part["input_dim"].integer(), part["output_dim"].integer(),
                              {.dtype = part.compute_dtype()})](const Tensor& ids) {
      return table(ids);
    };
  }
  return [rows, masks = part["mask_zero"].flag()](const Call& call) -> Values {
    const Tensor ids = call.input().tensor;
    return {{rows(is_integer(ids.dtype()) ? ids : cast(ids, DType::int32)),
             masks ? ids != 0 : Tensor()}};
  };
}

/// An embedding that can also score every row against a vector.
Rule reversible_embedding(Part& part) {
  if (!part.quantization().empty()) fail(ErrorCode::unimplemented, "it cannot be quantised");
  const Shape shape = {part["input_dim"].integer(), part["output_dim"].integer()};
  const Variable table = part.add_weight("embeddings", shape);
  const bool is_tied = part["tie_weights"].flag(true);
  const Variable back =
      is_tied ? table : part.add_weight("reverse_embeddings", {shape[1], shape[0]});
  return [=, &part](const Call& call) -> Values {
    const Tensor x = call.input().tensor;
    if (!call.argument(1, "reverse").literal.flag()) {
      return {{as_dtype(embedding_lookup(table, cast(x, DType::int64)), part.compute_dtype()),
               part["mask_zero"].flag() ? x != 0 : Tensor()}};
    }
    const DType dtype =
        part["reverse_dtype"].is_none() ? x.dtype() : dtype_named(part["reverse_dtype"]);
    const Tensor logits =
        matmul(as_dtype(x, dtype), as_dtype(back, dtype), {.transpose_b = is_tied});
    const double cap = part["logit_soft_cap"].number(0);
    return {{cap != 0 ? tanh(logits / cap) * cap : logits}};
  };
}

/// In training, it first divides the kernel by its largest singular value, in place.
Rule spectral_normalization(Part& part) {
  Part& layer = part.add_child(part["layer"], "layer");
  return [&part, &layer](const Call& call) {
    std::optional<ControlDependencies> updated;
    if (call.training && !part.weights().empty()) {
      const Variable kernel = part.weights()[0].variable;
      const Variable stored = part.weights()[1].variable;
      const Tensor matrix = reshape(kernel, {-1, kernel.shape().dim(-1)});
      Tensor u = stored;
      Tensor v;
      const int64_t rounds = std::clamp<int64_t>(part["power_iterations"].integer(1), 1, 100);
      for (int64_t i = 0; i < rounds; ++i) {
        v = l2_normalize(matmul(u, matrix, {.transpose_b = true}));
        u = l2_normalize(matmul(v, matrix));
      }
      const Tensor sigma = sum(matmul(v, matrix) * u);
      updated.emplace(std::vector{stored.assign(where(sigma == 0, stored, u)),
                                  kernel.assign(divide_no_nan(kernel, sigma))});
    }
    const Values results = layer({.args = call.args});
    if (part.weights().empty()) {
      require(!layer.weights().empty(), "the layer inside it has no kernel");
      part.adopt(layer.weights()[0]);
      part.add_state("vector_u", part.variable_dtype(),
                     {1, layer.weights()[0].variable.shape().dim(-1)});
    }
    return values_of(tensors_of(results));
  };
}

}  // namespace

LayerTable linear_layers() {
  return {{"Dense", dense},
          {"TernaryDense", special_projection},
          {"EinsumDense", einsum_dense},
          {"Conv", convolution},
          {"ConvTranspose", transposed_convolution},
          {"DepthwiseConv", depthwise_convolution},
          {"SeparableConv", separable_convolution},
          {"LocallyConnected", locally_connected},
          {"Embedding", embedding},
          {"ReversibleEmbedding", reversible_embedding},
          {"SpectralNormalization", spectral_normalization}};
}

}  // namespace rillet::keras
