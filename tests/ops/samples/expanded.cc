// Samples of the ops that stand for others, and of those that only real programs are likely to
// hold.
#include "ops/op_samples.h"
#include "rillet/array.h"

namespace rillet::testing {
namespace {

using Names = std::vector<std::string>;

std::vector<OpSample> fused_samples() {
  const auto fused = [](const Names& ops, int axes) {
    return Attrs{
        {"fused_ops", ops}, {"strides", std::vector<int64_t>(axes + 2, 1)}, {"padding", "SAME"}};
  };
  const Tensor bias = sample({2});
  const Tensor image = sample({1, 3, 3, 2});
  const Tensor narrow = sample({2}, 1, 2, DType::float32);
  return {
      {"_FusedConv2D",
       {image, sample({2, 2, 2, 2}), bias, sample({1, 3, 3, 2}, 0, 1)},
       fused({"BiasAdd", "Add", "Tanh"}, 2)},
      {"_FusedConv3D",
       {sample({1, 2, 2, 2, 1}), sample({1, 2, 2, 1, 2}), bias},
       fused({"BiasAdd", "Sigmoid"}, 3)},
      {"_FusedDepthwiseConv2dNative", {image, sample({2, 2, 2, 1}), bias}, fused({"BiasAdd"}, 2)},
      {"_FusedMatMul",
       {sample({3, 4}), sample({4, 2}), bias},
       {{"fused_ops", Names{"BiasAdd", "GeluExact"}}}},
      {"_FusedBatchNormEx",
       {sample({1, 2, 2, 2}, -1, 1, DType::float32), narrow, narrow, narrow, narrow},
       {{"is_training", false}, {"activation_mode", "Relu"}},
       std::vector<int>()},
      {"_UnaryOpsComposition", {bias}, {{"op_names", Names{"Sin", "Exp"}}}},
      {"ParallelConcat", {sample({1, 2}), sample({1, 2}, 2, 3)}, {{"shape", Shape{2, 2}}}},
      {"TridiagonalMatMul",
       {sample({1, 4}), sample({1, 4}, 1, 2), sample({1, 4}, 0, 1), sample({4, 2})}},
      {"TridiagonalSolve", {sample({2, 3, 4}, 0.5, 3), sample({2, 4, 2})}},
      {"XlaSharding", {bias}},
      {"XlaOptimizationBarrier", {bias, image}},
  };
}

std::vector<Tensor> through_composite(const std::vector<Tensor>& parts) {
  const Tensor encoded = call("CompositeTensorVariantFromComponents", parts);
  return operation("CompositeTensorVariantToComponents", {encoded},
                   {{"Tcomponents", std::vector{DType::float64}}})
      .outputs();
}

std::vector<Tensor> count_rows(const std::vector<Tensor>& parts) {
  return {call("DatasetCardinality", {call("TensorSliceDataset", parts)})};
}

std::vector<OpSample> reporting_samples() {
  const Tensor tag = Tensor::scalar(std::string("tag"));
  const Tensor images = sample({1, 4, 4, 3}, 0, 1, DType::float32);
  const Tensor boxes = Tensor::of({0.F, 0.F, 0.7F, 2.F}, {1, 1, 4});
  return {
      {"ScalarSummary", {tag, sample({})}},
      {"HistogramSummary", {tag, images}},
      {"ImageSummary", {tag, images}},
      {"AudioSummaryV2", {tag, reshape(images, {2, -1}), Tensor::scalar(8000.F)}},
      {"TensorSummaryV2", {tag, images, tag}},
      {"MergeSummary", {call("ScalarSummary", {tag, sample({})})}},
      {"DrawBoundingBoxes", {images, boxes}},
      {"DrawBoundingBoxesV2", {images, boxes, reshape(boxes, {1, 4})}},
      {"DecodeCompressed", {tag}},
      {.op = "DatasetCardinality", .inputs = {images}, .body = count_rows},
      {.op = "CompositeTensorVariantFromComponents",
       .inputs = {sample({2})},
       .body = through_composite,
       .also_covers = {"CompositeTensorVariantToComponents"}},
  };
}

const SampleTable kFusedSamples(fused_samples);
const SampleTable kReportingSamples(reporting_samples);

}  // namespace
}  // namespace rillet::testing
