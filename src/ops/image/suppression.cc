// Non-max suppression: keeping the best of the boxes that overlap.
#include <algorithm>
#include <cmath>
#include <limits>
#include <queue>

#include "core/dispatch.h"
#include "core/parallel.h"
#include "ops/support/common.h"

namespace rillet::ops {
namespace {

/// (y, x) of two opposite corners.
using Box = std::span<const float, 4>;

float intersection_over_union(Box a, Box b) {
  float area_a = 1;
  float area_b = 1;
  float shared = 1;
  for (const int axis : {0, 1}) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    area_a *= a_high - a_low;
    area_b *= b_high - b_low;
    shared *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0F);
  }
  return area_a <= 0 || area_b <= 0 ? 0 : shared / (area_a + area_b - shared);
}

struct Candidate {
  int64_t box;
  float score;
  /// How many of the chosen boxes it has been compared with.
  size_t compared = 0;

  /// Of equal scores, the earlier box is the better.
  bool operator<(const Candidate& other) const {
    return score == other.score ? box > other.box : score < other.score;
  }
};

struct Criteria {
  int64_t most;
  float overlap_threshold;
  float score_threshold = -std::numeric_limits<float>::infinity();
  /// If positive, an overlap lowers a box's score instead of removing the box.
  float soft_sigma = 0;
};

/// The chosen boxes, best first. `score(i)` rates each of `count` boxes, and `overlap(i, j)` pairs.
template <class Score, class Overlap>
std::vector<Candidate> suppress(int64_t count, const Score& score, const Overlap& overlap,
                                const Criteria& criteria) {
  require(criteria.most >= 0, "the output's size cannot be negative, got {}", criteria.most);
  std::vector<Candidate> eligible;
  for (int64_t box = 0; box < count; ++box) {
    if (score(box) > criteria.score_threshold) eligible.push_back({box, score(box)});
  }
  std::priority_queue queue(std::less<Candidate>(), std::move(eligible));

  std::vector<Candidate> chosen;
  while (std::ssize(chosen) < criteria.most && !queue.empty()) {
    Candidate next = queue.top();
    queue.pop();
    const float before = next.score;
    bool alive = true;
    // The latest choices have the closest scores, and so are the likeliest to overlap.
    for (size_t i = chosen.size(); alive && i-- > next.compared;) {
      const float amount = overlap(next.box, chosen[i].box);
      if (criteria.soft_sigma > 0) {
        next.score *= std::exp(-0.5F / criteria.soft_sigma * amount * amount);
        alive = next.score > criteria.score_threshold;
      } else {
        alive = !(amount > criteria.overlap_threshold);
      }
    }
    if (!alive) continue;
    next.compared = chosen.size();
    if (next.score == before) {
      chosen.push_back(next);
    } else {
      queue.push(next);
    }
  }
  return chosen;
}

float checked_iou_threshold(double threshold) {
  require(threshold >= 0 && threshold <= 1, "iou_threshold must be in [0, 1], got {}", threshold);
  return static_cast<float>(threshold);
}

constexpr auto kScoreTypes = TypeList<float, Float16>();

Array as_float32(const Array& array) {
  if (array.dtype() == DType::float32) return array;
  Array result(DType::float32, array.shape());
  std::copy_n(array.data<Float16>().begin(), array.size(), result.mutable_data<float>().begin());
  return result;
}

bool is_padded(const OpContext& op) {
  return op.has_attr("pad_to_max_output_size") && op.attr("pad_to_max_output_size").as_bool();
}

void expect_scalars_from(const Inference& op, int first) {
  for (int input = first; input < op.num_inputs(); ++input) op.with_rank(input, 0);
}

/// The outputs are the indices, perhaps the scores, and perhaps their number.
void set_selection_shapes(Inference& op) {
  expect_scalars_from(op, 2);
  const int64_t size =
      is_padded(op) ? std::max(op.integer(2).value_or(kUnknownDim), kUnknownDim) : kUnknownDim;
  for (int i = 0; i < op.num_outputs(); ++i) op.set_shape(i, {size});
  if (op.num_outputs() > 1) op.set_shape(op.num_outputs() - 1, {});
}

void set_selection(Execution& op, std::vector<Candidate> chosen, int64_t most) {
  const auto valid = static_cast<int32_t>(chosen.size());
  if (is_padded(op)) chosen.resize(most, {0, 0});
  const auto indices = op.allocate_output(0, {std::ssize(chosen)}).mutable_data<int32_t>();
  for (size_t i = 0; i < chosen.size(); ++i) indices[i] = static_cast<int32_t>(chosen[i].box);
  if (op.num_outputs() > 1) op.set_output(op.num_outputs() - 1, Array::scalar(valid));
  if (op.num_outputs() < 3) return;
  Array& scores = op.allocate_output(1, {std::ssize(chosen)});
  dispatch(kScoreTypes, scores.dtype(), [&]<class T>() {
    for (size_t i = 0; i < chosen.size(); ++i) scores.mutable_data<T>()[i] = T(chosen[i].score);
  });
}

void boxes_shape(Inference& op) {
  require(op.shape(0).is_compatible_with({op.with_rank(1, 1)[0], 4}),
          "there must be four coordinates for each score, but boxes is {} and scores is {}",
          op.type(0), op.type(1));
  set_selection_shapes(op);
}

/// Each version takes one more criterion as an input.
void run_on_boxes(Execution& op) {
  Criteria criteria = {
      .most = op.input(2).to_int(),
      .overlap_threshold = checked_iou_threshold(
          op.num_inputs() > 3 ? op.input(3).to_double() : op.attr("iou_threshold").as_float())};
  if (op.num_inputs() > 4) criteria.score_threshold = static_cast<float>(op.input(4).to_double());
  if (op.num_inputs() > 5) criteria.soft_sigma = static_cast<float>(op.input(5).to_double());
  require(criteria.soft_sigma >= 0, "soft_nms_sigma cannot be negative, got {}",
          criteria.soft_sigma);

  const Array boxes = as_float32(op.input(0));
  const Array scores = as_float32(op.input(1));
  const auto box = [all = boxes.data<float>()](int64_t i) { return all.subspan(4 * i).first<4>(); };
  const auto score = [all = scores.data<float>()](int64_t i) { return all[i]; };
  const auto overlap = [&](int64_t a, int64_t b) {
    return intersection_over_union(box(a), box(b));
  };
  set_selection(op, suppress(scores.size(), score, overlap, criteria), criteria.most);
}

void overlaps_shape(Inference& op) {
  const int64_t count = op.with_rank(1, 1)[0];
  require(op.shape(0).is_compatible_with({count, count}),
          "there must be an overlap for each pair of scores, but overlaps is {} and scores is {}",
          op.type(0), op.type(1));
  set_selection_shapes(op);
}

void run_on_overlaps(Execution& op) {
  const Criteria criteria = {op.input(2).to_int(), op.input(3).item<float>(),
                             op.input(4).item<float>()};
  const int64_t count = op.input(1).size();
  const auto score = [all = op.input(1).data<float>()](int64_t i) { return all[i]; };
  const auto overlap = [all = op.input(0).data<float>(), count](int64_t a, int64_t b) {
    return all[a * count + b];
  };
  set_selection(op, suppress(count, score, overlap, criteria), criteria.most);
}

// CombinedNonMaxSuppression: for each image and class on its own, and then the best of each image.

void combined_shape(Inference& op) {
  const Shape scores = op.with_rank(1, 3);
  const Shape boxes =
      merge_shapes(op.shape(0), {scores[0], scores[1], kUnknownDim, 4},
                   "the shapes of the boxes and of four coordinates for each score");
  require(boxes[2] == 1 || compatible(boxes[2], scores[2]),
          "there must be one box for all classes or one for each, but boxes is {} and scores is {}",
          op.type(0), op.type(1));
  expect_scalars_from(op, 2);
  const std::optional<int64_t> per_class = op.integer(2);
  const std::optional<int64_t> total = op.integer(3);
  require(per_class.value_or(1) > 0 && total.value_or(1) > 0,
          "max_output_size_per_class and max_total_size must be positive, got {} and {}",
          per_class.value_or(1), total.value_or(1));
  int64_t size = total.value_or(kUnknownDim);
  if (op.attr("pad_per_class").as_bool()) {
    size = std::min(size, multiply_dims(per_class.value_or(kUnknownDim), scores[2]));
  }
  op.set_shape(0, {boxes[0], size, 4});
  op.set_shape(1, {boxes[0], size});
  op.set_shape(2, {boxes[0], size});
  op.set_shape(3, {boxes[0]});
}

struct Detection {
  const float* box;
  float score;
  int64_t label;
};

/// One image's best detections in all classes, best first. All classes take their turns in one
/// queue, so no work goes into a box that could not be among them.
std::vector<Detection> detect(std::span<const Array> inputs, int64_t image, int64_t most) {
  const Criteria criteria = {inputs[2].to_int(), checked_iou_threshold(inputs[4].item<float>()),
                             inputs[5].item<float>()};
  const int64_t count = inputs[1].shape()[1];
  const int64_t classes = inputs[1].shape()[2];
  const int64_t variants = inputs[0].shape()[2];
  const auto boxes = inputs[0].data<float>().subspan(image * count * variants * 4);
  const auto scores = inputs[1].data<float>().subspan(image * count * classes);

  std::vector<Candidate> eligible;
  for (int64_t box = 0; box < count; ++box) {
    for (int64_t label = 0; label < classes; ++label) {
      const float score = scores[box * classes + label];
      if (score > criteria.score_threshold) eligible.push_back({label * count + box, score});
    }
  }
  std::priority_queue queue(std::less<Candidate>(), std::move(eligible));
  std::vector<std::vector<Box>> chosen(queue.empty() ? 0 : classes);
  std::vector<Detection> detections;
  for (; std::ssize(detections) < most && !queue.empty(); queue.pop()) {
    const int64_t label = queue.top().box / count;
    const Box box =
        boxes.subspan(4 * (queue.top().box % count * variants + label % variants)).first<4>();
    const auto overlaps = [&](Box other) {
      return intersection_over_union(box, other) > criteria.overlap_threshold;
    };
    if (std::ssize(chosen[label]) == criteria.most || std::ranges::any_of(chosen[label], overlaps))
      continue;
    chosen[label].push_back(box);
    detections.push_back({box.data(), queue.top().score, label});
  }
  return detections;
}

void combine_classes(bool clip, std::span<const Array> inputs, std::span<Array> outputs) {
  for (int i = 0; i < 3; ++i)
    std::fill_n(outputs[i].mutable_data<float>().begin(), outputs[i].size(), 0);
  const int64_t size = outputs[1].shape()[1];
  const ItemCost image_cost = ItemCost(5) * inputs[1].shape()[1] * inputs[1].shape()[2];
  parallel_for(outputs[3].size(), image_cost, [&](int64_t image) {
    const std::vector<Detection> detections = detect(inputs, image, size);
    const int64_t valid = std::ssize(detections);
    outputs[3].mutable_data<int32_t>()[image] = static_cast<int32_t>(valid);
    for (int64_t i = 0; i < valid; ++i) {
      const Detection& detection = detections[i];
      const int64_t place = image * size + i;
      std::transform(detection.box, detection.box + 4, &outputs[0].mutable_data<float>()[4 * place],
                     [clip](float edge) { return clip ? std::clamp(edge, 0.0F, 1.0F) : edge; });
      outputs[1].mutable_data<float>()[place] = detection.score;
      outputs[2].mutable_data<float>()[place] = static_cast<float>(detection.label);
    }
  });
}

void register_suppression_ops(OpRegistry& ops) {
  const Attrs padding = {{"pad_to_max_output_size", false}};
  const auto add_version = [&](const char* version, const char* doc, const char* signature,
                               const Attrs& defaults = {}) {
    ops.add({.name = fmt::format("NonMaxSuppression{}", version),
             .doc = doc,
             .signature = signature,
             .attrs = defaults,
             .shape = boxes_shape,
             .run = run_on_boxes,
             .gradient = no_gradient});
  };
  add_version("", "Chooses boxes by score, skipping those that overlap a chosen one.",
              "boxes: float32, scores: float32, max_output_size: int32 -> selected_indices: int32",
              {{"iou_threshold", 0.5}});
  add_version("V2", "NonMaxSuppression, with the overlap's threshold as an input.",
              "boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold -> "
              "selected_indices: int32 where T: float16|float32, T_threshold: float16|float32");
  add_version("V3", "NonMaxSuppressionV2, with a threshold on the scores.",
              "boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold, "
              "score_threshold: T_threshold -> selected_indices: int32 "
              "where T: float16|float32, T_threshold: float16|float32");
  add_version("V4", "NonMaxSuppressionV3, which may pad its result.",
              "boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold, "
              "score_threshold: T_threshold -> selected_indices: int32, valid_outputs: int32 "
              "where T: float16|float32, T_threshold: float16|float32",
              padding);
  add_version("V5", "NonMaxSuppressionV4, which may lower scores instead of skipping boxes.",
              "boxes: T, scores: T, max_output_size: int32, iou_threshold: T, score_threshold: T, "
              "soft_nms_sigma: T -> selected_indices: int32, selected_scores: T, "
              "valid_outputs: int32 where T: float16|float32",
              padding);
  ops.add({.name = "NonMaxSuppressionWithOverlaps",
           .doc = "Non-max suppression by a given matrix of overlaps.",
           .signature = "overlaps: float32, scores: float32, max_output_size: int32, "
                        "overlap_threshold: float32, score_threshold: float32 -> "
                        "selected_indices: int32",
           .shape = overlaps_shape,
           .run = run_on_overlaps,
           .gradient = no_gradient});
  ops.add({.name = "CombinedNonMaxSuppression",
           .doc = "Non-max suppression for each class of each image in a batch.",
           .signature =
               "boxes: float32, scores: float32, max_output_size_per_class: int32, "
               "max_total_size: int32, iou_threshold: float32, score_threshold: float32 -> "
               "nmsed_boxes: float32, nmsed_scores: float32, nmsed_classes: float32, "
               "valid_detections: int32",
           .attrs = {{"pad_per_class", false}, {"clip_boxes", true}},
           .shape = combined_shape,
           .lower =
               [](Lowering& op) {
                 lower_to_host_call(
                     op, std::bind_front(combine_classes, op.attr("clip_boxes").as_bool()));
               },
           .gradient = no_gradient});
}

}  // namespace

extern const OpFamily kSuppressionFamily = {"Non-max suppression", register_suppression_ops};

}  // namespace rillet::ops
