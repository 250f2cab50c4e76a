// The layers that prepare numbers, images, sounds, categories and text.
#include <bit>
#include <charconv>
#include <numeric>
#include <ranges>

#include "core/names.h"
#include "models/keras/layers.h"
#include "models/keras/weight_store.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/indexing.h"
#include "rillet/preprocessing.h"
#include "rillet/reductions.h"
#include "train/layer_parts.h"

namespace rillet::keras {
namespace {

namespace pre = preprocessing;

constexpr double kLeastDeviation = 1e-7;

Tensor constant_of(const Config& literal, DType dtype) {
  return Value{.literal = literal}.as_tensor(dtype);
}

Layer on_reals(const Part& part, const Layer& layer) {
  return layer_of([&part, layer](const Tensor& x, const CallOptions& options) {
    return as_dtype(layer(as_dtype(x, part.compute_dtype()), options), part.compute_dtype());
  });
}

Rule on_numbers(const Part& part, const Layer& layer) {
  return part.is_keras3() ? keeping_mask(on_reals(part, layer)) : plain(on_reals(part, layer));
}

Rule rescaling(Part& part) {
  return on_numbers(part, [&part](const Tensor& x) {
    const Tensor scaled = x * constant_of(part["scale"], x.dtype());
    return part["offset"].is_none() ? scaled : scaled + constant_of(part["offset"], x.dtype());
  });
}

Rule normalization_layer(Part& part) {
  return on_numbers(part, [&part](const Tensor& x) {
    Shape spread(Ints(std::max(x.rank(), 0), 1));
    for (const int64_t axis : part["axis"].integers())
      spread[normalize_axis(axis, x.rank())] = x.shape().dim(axis);
    const bool is_adapted = part["mean"].is_none();
    if (is_adapted && part.weights().empty()) {
      for (const char* role : {"mean", "variance"})
        part.add_state(role, part.variable_dtype(), spread);
      part.add_state("count", DType::int64, {});
    }
    const auto statistic = [&](size_t index, const char* key) {
      if (is_adapted) return as_dtype(part.weights()[index].variable, x.dtype());
      const Tensor given = constant_of(part[key], x.dtype());
      return given.shape().num_elements() == spread.num_elements() ? reshape(given, spread) : given;
    };
    const Tensor deviation = maximum(sqrt(statistic(1, "variance")), kLeastDeviation);
    return part["invert"].flag() ? statistic(0, "mean") + x * deviation
                                 : (x - statistic(0, "mean")) / deviation;
  });
}

// Images.

/// Keras also takes one image without its batch axis.
Rule on_images(const Part& part, const Layer& layer) {
  const Layer batched = on_reals(part, with_channels_last(part, layer));
  return plain(layer_of([batched](const Tensor& x, const CallOptions& options) {
    return x.rank() == 3 ? batched(expand_dims(x, 0), options)[0] : batched(x, options);
  }));
}

pre::Bounds bounds_of(const Config& factor, pre::Bounds otherwise = {0, 0}) {
  if (factor.is_list()) return {factor.at(0).number(), factor.at(1).number()};
  return factor.is_none() ? otherwise
                          : pre::Bounds{-std::abs(factor.number()), std::abs(factor.number())};
}

pre::Bounds colours_of(const Part& part) { return bounds_of(part["value_range"], {0, 255}); }

WarpOptions warp_options(const Part& part) {
  static const std::map<std::string, EdgeMode, std::less<>> kEdges = {
      {"constant", EdgeMode::constant},
      {"nearest", EdgeMode::nearest},
      {"reflect", EdgeMode::reflect},
      {"wrap", EdgeMode::wrap}};
  return {.interpolation = part["interpolation"].text("") == "nearest" ? Interpolation::nearest
                                                                       : Interpolation::bilinear,
          .edges = find_named(kEdges, part["fill_mode"].text("reflect"), "fill mode"),
          .fill_value = static_cast<float>(part["fill_value"].number(0))};
}

Rule resizing_layer(Part& part) {
  const pre::Fit fit = part["crop_to_aspect_ratio"].flag()  ? pre::Fit::crop
                       : part["pad_to_aspect_ratio"].flag() ? pre::Fit::pad
                                                            : pre::Fit::stretch;
  return on_images(
      part, pre::resizing(part["height"].integer(), part["width"].integer(),
                          {resize_method_of(part["interpolation"]), part["antialias"].flag()}, fit,
                          part["fill_value"].number(0)));
}

Rule random_crop_layer(Part& part) {
  const Rule crop =
      on_images(part, pre::random_crop(part["height"].integer(), part["width"].integer()));
  return [crop, &part](const Call& call) {
    return part.is_keras3() && !call.training ? call.inputs() : crop(call);
  };
}

Rule random_flip_layer(Part& part) {
  const std::string mode = part["mode"].text("horizontal_and_vertical");
  return on_images(part,
                   pre::random_flip(mode.starts_with("horizontal"), mode.ends_with("vertical")));
}

Rule random_zoom_layer(Part& part) {
  const auto width = part["width_factor"].is_none()
                         ? std::nullopt
                         : std::optional(bounds_of(part["width_factor"]));
  return on_images(part,
                   pre::random_zoom(bounds_of(part["height_factor"]), width, warp_options(part)));
}

Rule random_contrast_layer(Part& part) {
  const pre::Bounds given = bounds_of(part["factor"]);
  return on_images(
      part, pre::random_contrast({1 - std::abs(given.first), 1 + given.second}, colours_of(part)));
}

Rule only_for_inference(Part& /*part*/) {
  return [](const Call& call) {
    if (call.training) {
      fail(
          ErrorCode::unimplemented,
          "its training mode is not supported. Train in inference mode, or augment the data first");
    }
    return call.inputs();
  };
}

// Sounds.

Rule mel_spectrogram_layer(Part& part) {
  const int64_t fft_length = part["fft_length"].integer();
  const std::string window = part["window"].text("");
  const double rate = part["sampling_rate"].number();
  const Layer mel = pre::mel_spectrogram(
      {.fft_length = fft_length,
       .frame_length = part["sequence_length"].integer(fft_length),
       .frame_step = part["sequence_stride"].integer(),
       .raised_cosine = window == "hann"      ? 0.5
                        : window == "hamming" ? 0.54
                                              : 1,
       .sample_rate = rate,
       .bands = part["num_mel_bins"].integer(),
       .lowest_frequency = part["min_freq"].number(),
       .highest_frequency = part["max_freq"].number(rate / 2),
       .exponent = part["mag_exp"].number(),
       .decibel_range =
           part["power_to_db"].flag() ? std::optional(part["top_db"].number()) : std::nullopt,
       .least_power = part["min_power"].number(),
       .reference = part["ref_power"].number()});
  return plain(on_reals(part, mel));
}

Tensor spectrum_in_mode(const std::string& mode, const std::vector<Tensor>& parts) {
  if (parts.size() == 1) return parts[0];
  if (mode == "angle") return atan2(parts[1], parts[0]);
  if (mode == "stft") return concat(parts, -1);
  const Tensor power = square(parts[0]) + square(parts[1]);
  if (mode == "psd") return power + pad(power[{ellipsis, Slice{1, -1}}], {0, 0, 0, 0, 1, 1});
  const Tensor magnitude = sqrt(maximum(power, kLeastDeviation));
  return mode == "magnitude" ? magnitude : log(magnitude);
}

/// A transform whose kernels are weights, for each channel on its own.
Rule stft_spectrogram(Part& part) {
  const std::string mode = part["mode"].text();
  const int64_t length = part["frame_length"].integer();
  const int64_t bins = part["fft_length"].integer(static_cast<int64_t>(
                           std::bit_ceil<uint64_t>(std::clamp<int64_t>(length, 1, INT32_MAX)))) /
                           2 +
                       1;
  if (mode != "imag") part.add_weight("real_kernel", {length, 1, bins});
  if (mode != "real") part.add_weight("imag_kernel", {length, 1, bins});
  const ConvOptions geometry = {
      .strides = part["frame_step"].integer(std::max<int64_t>(length / 2, 1)),
      .padding = padding_of(part["padding"])};
  return plain([=, &part](const Tensor& x) {
    const Tensor signals = part.channels_first() ? x : swap_axes(x, 1, 2);
    std::vector<Tensor> parts;
    for (const Weight& kernel : part.weights())
      parts.push_back(conv1d(expand_dims(join_leading_axes(signals), -1),
                             as_dtype(kernel.variable, x.dtype()), geometry));
    const Tensor y = split_leading_axis(spectrum_in_mode(mode, parts),
                                        signals);  // [batch, channels, time, bins]
    if (part["expand_dims"].flag()) return part.channels_first() ? y : to_channels_last(y);
    const std::vector<Tensor> sizes = sizes_of(y, 0, 4);
    const Tensor joined = reshape_to(swap_axes(y, 1, 2), {sizes[0], sizes[2], sizes[1] * sizes[3]});
    return part.channels_first() ? swap_axes(joined, 1, 2) : joined;
  });
}

// Categories and text.

pre::Encoding encoding_of(const Part& part) {
  static const std::map<std::string, pre::Encoding, std::less<>> kEncodings = {
      {"int", pre::Encoding::index},           {"one_hot", pre::Encoding::one_hot},
      {"multi_hot", pre::Encoding::multi_hot}, {"binary", pre::Encoding::multi_hot},
      {"count", pre::Encoding::count},         {"tf_idf", pre::Encoding::count},
      {"tf-idf", pre::Encoding::count}};
  if (part["ragged"].flag()) fail(ErrorCode::unimplemented, "ragged results are not supported");
  return find_named(kEncodings, part["output_mode"].text("int"), "output mode");
}

bool weighs_counts(const Part& part) { return part["output_mode"].text("").starts_with("tf"); }

Tensor token_of(const Config& token) {
  return token.is_none() ? Tensor() : constant_of(token, DType::int64);
}

Ints salt_of(const Part& part) {
  return part["salt"].is_none() ? Ints() : per_axis(part["salt"]).expand(2);
}

/// All the tokens as text, from the file beside the model or else from the config.
std::vector<std::string> stored_tokens(const Part& part) {
  std::vector<std::string> tokens;
  if (const std::string* file = part.import().store.asset(part, "vocabulary.txt")) {
    for (const auto line : std::views::split(*file, '\n')) {
      if (tokens.emplace_back(line.begin(), line.end()).ends_with('\r')) tokens.back().pop_back();
    }
    // The last token may itself be empty.
    const int64_t size = std::max<int64_t>(part["vocabulary_size"].integer(0), 0);
    while (std::ssize(tokens) > size && tokens.back().empty()) tokens.pop_back();
    return tokens;
  }
  if (!part["vocabulary"].is_list()) {
    fail(ErrorCode::not_found,
         "its vocabulary is not in the file, but is {}. Save the model as .keras after "
         "set_vocabulary",
         part["vocabulary"].json());
  }
  for (const Config& token : part["vocabulary"].items())
    tokens.push_back(token.is_text() ? token.text() : token.json());
  return tokens;
}

/// Without the special tokens that may come first.
Tensor vocabulary_of(const Part& part, const std::vector<std::string>& special, bool are_integers) {
  std::vector<std::string> tokens = stored_tokens(part);
  if (tokens.size() >= special.size() && std::equal(special.begin(), special.end(), tokens.begin()))
    tokens.erase(tokens.begin(), tokens.begin() + std::ssize(special));
  if (!are_integers) return Tensor::of(tokens);
  Ints numbers(tokens.size());
  for (size_t i = 0; i < tokens.size(); ++i) {
    const char* const end = tokens[i].data() + tokens[i].size();
    require(std::from_chars(tokens[i].data(), end, numbers[i]).ptr == end,
            "the token '{}' is no integer", tokens[i]);
  }
  return Tensor::of(numbers);
}

/// Multiplies counts by the tokens' inverse document frequencies, if the layer has such.
Rule weighed(Part& part, const Layer& layer, int64_t unknown_indices) {
  if (!weighs_counts(part) && !part.is_keras3()) return plain(layer);
  if (!weighs_counts(part))
    return plain([layer](const Tensor& x) { return as_dtype(layer(x), DType::int64); });
  const std::vector<Variable> stored = part.adopt_stored(true);
  const Tensor given =
      stored.empty() ? constant_of(part["idf_weights"], DType::float32) : stored[0].read();
  return plain([=, is_whole = !stored.empty()](const Tensor& x) {
    const Tensor counts = layer(x);
    Tensor weights = as_dtype(given, DType::float32);
    const auto missing = [&] { return counts.shape().dim(-1) - weights.shape().dim(0); };
    if (!is_whole && missing() > 0) weights = pad(weights, {unknown_indices, 0}, mean(weights));
    return counts * pad(weights, {0, missing()});
  });
}

std::optional<int64_t> padded_width(const Part& part) {
  return part["pad_to_max_tokens"].flag() ? std::optional(part["max_tokens"].integer())
                                          : std::nullopt;
}

Rule lookup_layer(Part& part) {
  constexpr int64_t kMostUnknownIndices = 1 << 20;
  const bool are_integers = part.kind() == "IntegerLookup";
  const pre::LookupOptions options = {.mask = token_of(part["mask_token"]),
                                      .unknown_indices = part["num_oov_indices"].integer(1),
                                      .hashes_integers = part["oov_method"].text("") == "farmhash",
                                      .salt = salt_of(part),
                                      .encoding = encoding_of(part),
                                      .width = padded_width(part)};
  require(options.unknown_indices >= 0 && options.unknown_indices <= kMostUnknownIndices,
          "it may have 0 to {} indices for unknown tokens, got {}", kMostUnknownIndices,
          options.unknown_indices);
  const auto spelled = [&](const char* key) {
    return part[key].is_text() ? part[key].text() : part[key].json();
  };
  std::vector<std::string> special(options.unknown_indices, spelled("oov_token"));
  if (options.mask.defined() && options.encoding == pre::Encoding::index)
    special.insert(special.begin(), spelled("mask_token"));
  const Tensor tokens = vocabulary_of(part, special, are_integers);
  part.disable_autocast();
  if (part["invert"].flag())
    return plain(pre::inverse_lookup(tokens, token_of(part["oov_token"]), options));
  return weighed(part, pre::lookup(tokens, options), options.unknown_indices);
}

Rule text_vectorization_layer(Part& part) {
  for (const char* key : {"standardize", "split"}) {
    if (part[key].is_dict())
      fail(ErrorCode::unimplemented,
           "its '{}' is Python code, which Rillet never runs. Export a SavedModel", key);
  }
  const std::string steps = part["standardize"].text("");
  const std::string split = part["split"].text("");
  require(split.empty() || split == "whitespace" || split == "character",
          "there is no way to split '{}'", split);
  require(steps.empty() || steps == "lower" || steps == "strip_punctuation" ||
              steps == "lower_and_strip_punctuation",
          "there is no way to standardise '{}'", steps);
  using Split = pre::TextOptions::Split;
  pre::TextOptions options = {.lowercase = steps.starts_with("lower"),
                              .strip_punctuation = steps.ends_with("punctuation"),
                              .split = split.empty()          ? Split::none
                                       : split == "character" ? Split::character
                                                              : Split::whitespace,
                              .ngrams = part["ngrams"].integers(),
                              .encoding = encoding_of(part),
                              .length = padded_width(part)};
  if (part["ngrams"].is_integer()) {
    options.ngrams.resize(std::clamp<int64_t>(options.ngrams[0], 1, 1024));
    std::iota(options.ngrams.begin(), options.ngrams.end(), 1);
  }
  std::vector<std::string> special = {"[UNK]"};
  if (options.encoding == pre::Encoding::index) {
    special.insert(special.begin(), "");
    const Config length = part["output_sequence_length"];
    options.length = length.is_none() ? std::nullopt : std::optional(length.integer());
  }
  return weighed(part, pre::text_vectorization(vocabulary_of(part, special, false), options), 1);
}

Rule category_encoding_layer(Part& part) {
  const int64_t categories = part["num_tokens"].integer();
  const Layer layer = pre::category_encoding(categories, encoding_of(part));
  part.disable_autocast();
  return [=, &part](const Call& call) -> Values {
    const Tensor x = call.input().tensor;
    const Tensor weights = call.argument(1, "count_weights").tensor;
    const Tensor y = weights.defined() ? sum(one_hot(cast(x, DType::int64), categories) *
                                                 expand_dims(cast(weights, DType::float32), -1),
                                             -2)
                                       : layer(x);
    return {{is_floating(part.compute_dtype()) ? as_dtype(y, part.compute_dtype()) : y}};
  };
}

/// Keras 2 stores what `adapt` has seen, as sorted values and their weights, and not its quantiles.
std::vector<float> adapted_boundaries(Part& part) {
  const std::vector<Variable> stored = part.adopt_stored(true);
  require(!stored.empty() && stored[0].shape().rank() == 2 && stored[0].shape()[0] == 2 &&
              stored[0].shape()[1] > 0,
          "it was saved before it was adapted");
  const std::vector<float> values = stored[0].read()[0].to_vector<float>();
  const int64_t bins = part["num_bins"].integer();
  if (std::ssize(values) < bins) return {values.begin(), values.end() - 1};
  const std::vector<float> totals = cumsum(stored[0].read()[1], 0).to_vector<float>();
  std::vector<float> boundaries;
  for (int64_t i = 1; i < bins; ++i) {
    const double wanted = totals.back() * static_cast<double>(i) / static_cast<double>(bins);
    const size_t above = std::min<size_t>(std::ranges::lower_bound(totals, wanted) - totals.begin(),
                                          totals.size() - 1);
    const size_t below = above > 0 ? above - 1 : 0;
    const double share =
        above == below ? 0 : (wanted - totals[below]) / (totals[above] - totals[below]);
    boundaries.push_back(
        static_cast<float>(values[below] + share * (values[above] - values[below])));
  }
  return boundaries;
}

Rule discretization_layer(Part& part) {
  std::vector<float> boundaries;
  for (const Config& one : part["bin_boundaries"].items())
    boundaries.push_back(static_cast<float>(one.number()));
  if (!part["bin_boundaries"].is_list()) boundaries = adapted_boundaries(part);
  part.disable_autocast();
  return plain(
      [&part, layer = pre::discretization(boundaries, encoding_of(part))](const Tensor& x) {
        const Tensor y = layer(x);
        return part.is_keras3() && is_integer(y.dtype()) ? cast(y, DType::int32) : y;
      });
}

Rule hashing_layer(Part& part) {
  part.disable_autocast();
  return plain(pre::hashing(part["num_bins"].integer(), {.mask = token_of(part["mask_value"]),
                                                         .salt = salt_of(part),
                                                         .encoding = encoding_of(part)}));
}

Rule hashed_crossing(Part& part) {
  return [&part](const Call& call) -> Values {
    constexpr int64_t kTensorFlowsKey = 0xDECAFCAFFE;
    const int64_t bins = part["num_bins"].integer();
    std::vector<Tensor> columns;
    std::vector<DType> dtypes;
    for (const Value& input : call.inputs()) {
      const Tensor& x = input.tensor;
      columns.push_back(reshape(x.dtype() == DType::string ? x : cast(x, DType::int64), {-1, 1}));
      dtypes.push_back(columns.back().dtype());
    }
    const Tensor hashes = operation("SparseCross", columns,
                                    {{"N", 0},
                                     {"sparse_types", std::vector<DType>()},
                                     {"dense_types", dtypes},
                                     {"hashed_output", true},
                                     {"num_buckets", bins},
                                     {"hash_key", kTensorFlowsKey},
                                     {"out_type", DType::int64},
                                     {"internal_type", DType::int64}})
                              .output(1);
    const Tensor first = call.input().tensor;
    return {{pre::category_encoding(
        bins, encoding_of(part))(reshape_to(hashes, sizes_of(first, 0, first.rank())))}};
  };
}

}  // namespace

LayerTable preprocessing_layers() {
  LayerTable table = {
      {"Rescaling", rescaling},
      {"Normalization", normalization_layer},
      {"Resizing", resizing_layer},
      {"CenterCrop",
       [](Part& part) {
         return on_images(part,
                          pre::center_crop(part["height"].integer(), part["width"].integer()));
       }},
      {"AutoContrast",
       [](Part& part) { return on_images(part, pre::auto_contrast(colours_of(part))); }},
      {"RandomCrop", random_crop_layer},
      {"RandomFlip", random_flip_layer},
      {"RandomRotation",
       [](Part& part) {
         return on_images(part,
                          pre::random_rotation(bounds_of(part["factor"]), warp_options(part)));
       }},
      {"RandomTranslation",
       [](Part& part) {
         return on_images(
             part, pre::random_translation(bounds_of(part["height_factor"]),
                                           bounds_of(part["width_factor"]), warp_options(part)));
       }},
      {"RandomZoom", random_zoom_layer},
      {"RandomBrightness",
       [](Part& part) {
         return on_images(part,
                          pre::random_brightness(bounds_of(part["factor"]), colours_of(part)));
       }},
      {"RandomContrast", random_contrast_layer},
      {"MelSpectrogram", mel_spectrogram_layer},
      {"STFTSpectrogram", stft_spectrogram},
      {"CategoryEncoding", category_encoding_layer},
      {"Discretization", discretization_layer},
      {"Hashing", hashing_layer},
      {"HashedCrossing", hashed_crossing},
      {"IntegerLookup", lookup_layer},
      {"StringLookup", lookup_layer},
      {"TextVectorization", text_vectorization_layer}};
  for (const char* kind : {"AugMix",
                           "ContrastLimitedAdaptiveHistogramEqualization",
                           "CutMix",
                           "Equalization",
                           "MaxNumBoundingBoxes",
                           "MixUp",
                           "Mosaic",
                           "RandAugment",
                           "RandomColorDegeneration",
                           "RandomColorJitter",
                           "RandomElasticTransform",
                           "RandomErasing",
                           "RandomGaussianBlur",
                           "RandomGrayscale",
                           "RandomHeight",
                           "RandomHue",
                           "RandomInvert",
                           "RandomPerspective",
                           "RandomPosterization",
                           "RandomSaturation",
                           "RandomSharpness",
                           "RandomShear",
                           "RandomWidth",
                           "Solarization"})
    table[kind] = only_for_inference;
  return table;
}

}  // namespace rillet::keras
