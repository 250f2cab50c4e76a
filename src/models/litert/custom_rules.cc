// TensorFlow's own ops, and the custom operators that come with LiteRT or with MediaPipe.
#include <cmath>

#include "formats/flat_table.h"
// After the header above, which configures the library.
#include <flatbuffers/flexbuffers.h>

#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/proto/graph.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "models/foreign_ops.h"
#include "models/litert/program.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "rillet/image.h"
#include "rillet/indexing.h"
#include "rillet/math.h"
#include "rillet/nn.h"
#include "rillet/signal.h"

namespace rillet::litert {
namespace {

/// Options in a FlexBuffer, copied to where its numbers are aligned.
class FlexOptions {
 public:
  explicit FlexOptions(const Step& step)
      : bytes_(step.op().custom_options.begin(), step.op().custom_options.end()) {
    std::vector<uint8_t> visited;
    if (bytes_.size() < 3 || !flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size(), &visited))
      fail(ErrorCode::data_loss, "its options are damaged");
  }

  flexbuffers::Reference root() const { return flexbuffers::GetRoot(bytes_); }
  double real(const char* key, double otherwise = 0) const {
    const flexbuffers::Reference value = root().AsMap()[key];
    return value.IsNumeric() || value.IsBool() ? value.AsDouble() : otherwise;
  }
  int32_t whole(const char* key, int32_t otherwise = 0) const {
    const double value = real(key, otherwise);
    require(value >= 0 && value < 1 << 24, "'{}' is out of range: {}", key, value);
    return static_cast<int32_t>(value);
  }

 private:
  std::vector<uint8_t> bytes_;
};

/// The options are the op's name and its NodeDef.
Tensors flex_rule(const Step& step) {
  const FlexOptions options(step);
  const flexbuffers::String bytes = options.root().AsVector()[1].AsString();
  proto::NodeDef node;
  formats::parse({bytes.c_str(), bytes.size()}, "its node", node);
  const formats::GraphImporter importer;
  Attrs attrs;
  for (const auto& attr : node.attr()) {
    if (!attr.key().starts_with('_')) attrs.set(attr.key(), importer.attr(attr.value()));
  }
  const auto apply = [&] { return formats::apply_foreign_op(node.op(), step.inputs(), attrs); };
  if (!get_op(node.op()).resource) return apply();
  const Attr* shared = attrs.find("shared_name");
  const std::string name =
      shared == nullptr || shared->as_string().empty() ? step.output().name : shared->as_string();
  return {step.program().resource(node.op() + " " + name, [&] { return apply().at(0); })};
}

/// From offsets against anchors, both (y, x, height, width), to corners.
Tensor decode_boxes(const Tensor& offsets, const Tensor& anchors, const FlexOptions& options) {
  const auto pair = [&](const char* a, const char* b) {
    return Tensor::of({static_cast<float>(options.real(a)), static_cast<float>(options.real(b))});
  };
  const Tensors anchor = split(anchors, 2, -1);
  const Tensor centre =
      offsets[{ellipsis, Slice{0, 2}}] / pair("y_scale", "x_scale") * anchor[1] + anchor[0];
  const Tensor half =
      exp(offsets[{ellipsis, Slice{2, 4}}] / pair("h_scale", "w_scale")) * anchor[1] / 2;
  return concat({centre - half, centre + half}, -1);
}

/// Boxes, classes and scores with a row for each detection, and their number.
Tensors detect_by_class(const Tensor& boxes, const Tensor& scores, const FlexOptions& options,
                        const SuppressionOptions& limits) {
  const Detections found = combined_non_max_suppression(
      boxes[{new_axis, Slice{}, new_axis}], expand_dims(scores, 0),
      {options.whole("detections_per_class", 100), options.whole("max_detections"),
       limits.iou_threshold, limits.score_threshold, false});
  return {found.boxes[0], cast(found.classes[0], DType::float32), found.scores[0], found.counts[0]};
}

/// The same, but boxes compete by their best score, whatever its class.
Tensors detect_at_once(const Tensor& boxes, const Tensor& scores, const FlexOptions& options,
                       const SuppressionOptions& limits) {
  const int32_t classes =
      std::min(options.whole("max_classes_per_detection"), options.whole("num_classes"));
  const TopKResult best = top_k(scores, classes);
  const Tensor chosen =
      non_max_suppression(boxes, best.values[{Slice{}, 0}], options.whole("max_detections"), limits)
          .indices;
  return {reshape(tile(gather(boxes, chosen), {1, classes}), {-1, 4}),
          reshape(cast(gather(best.indices, chosen), DType::float32), {-1}),
          reshape(gather(best.values, chosen), {-1}), dim_of(chosen, 0)};
}

Tensors detection_rule(const Step& step) {
  const FlexOptions options(step);
  const Tensor boxes = decode_boxes(squeeze(step[0], {0}), step[2], options);
  // A first class for the background may come ahead of these.
  const Tensor scores = squeeze(step[1], {0})[{ellipsis, Slice{-options.whole("num_classes")}}];
  // A score at the threshold counts here, unlike in TensorFlow's ops.
  const SuppressionOptions limits = {
      static_cast<float>(options.real("nms_iou_threshold")),
      std::min(std::nextafter(static_cast<float>(options.real("nms_score_threshold")), -INFINITY),
               static_cast<float>(options.real("nms_score_threshold")) - 0x1p-125F)};
  Tensors results = (options.real("use_regular_nms") != 0 ? detect_by_class : detect_at_once)(
      boxes, scores, options, limits);
  const int64_t rows =
      int64_t{options.whole("max_detections")} * options.whole("max_classes_per_detection");
  for (int i = 0; i < 3; ++i) {
    const Tensor table = reshape(results[i], {-1, i == 0 ? 4 : 1});
    const Tensor filled =
        pad(table, stack({constant(0), rows - dim_of(table, 0), constant(0), constant(0)}));
    results[i] = reshape(filled, i == 0 ? Ints{1, rows, 4} : Ints{1, rows});
  }
  results.at(3) = reshape(cast(results[3], DType::float32), {1});
  return results;
}

/// The options are three int32: 1 for "same" padding, and the strides across and down.
Tensor transposed_with_bias(const Step& step) {
  std::array<int32_t, 3> options{};
  require(step.op().custom_options.size() >= sizeof(options), "it lacks its options");
  std::memcpy(options.data(), step.op().custom_options.data(), sizeof(options));
  const bool is_same = options[0] == 1;
  const Tensor filter = step.weight(1, {1, 2, 0, 3}).real();
  const Shape& shape = filter.shape();
  const Ints margins = {0, is_same ? 0 : shape[0] - options[2], is_same ? 0 : shape[1] - options[1],
                        shape[2]};
  const Tensor sizes =
      shape_of(step[0]) * Operand({1, options[2], options[1], 0}) + Operand(margins);
  return convolve_transposed(step[0], filter, sizes, is_same, {options[2], options[1]}) +
         step.bias(2, 1).real();
}

}  // namespace

void add_custom_rules(RuleTable& rules) {
  constexpr int kCustom = formats::litert::kCustomOperator;
  rules.add(kCustom, kFlexPrefix, Treatment::passes, flex_rule);
  rules.add(kCustom, "TFLite_Detection_PostProcess", Treatment::computes, detection_rule);
  rules.add(kCustom, "Convolution2DTransposeBias", Treatment::computes, transposed_with_bias);
  rules.add(kCustom, "AudioSpectrogram", Treatment::computes, [](const Step& step) {
    const FlexOptions options(step);
    return audio_spectrogram(step[0], options.whole("window_size"), options.whole("stride"),
                             {options.real("magnitude_squared") != 0});
  });
  rules.add(kCustom, "Mfcc", Treatment::computes, [](const Step& step) {
    const FlexOptions options(step);
    return mfcc(
        step[0], reshape(step[1], Shape()),
        {options.real("lower_frequency_limit", 20), options.real("upper_frequency_limit", 4000),
         options.whole("filterbank_channel_count", 40),
         options.whole("dct_coefficient_count", 13)});
  });
}

}  // namespace rillet::litert
