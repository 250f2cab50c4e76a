// Samples of the ops that move elements.
#include "ops/op_samples.h"

namespace rillet::testing {
namespace {

std::vector<OpSample> shape_samples() {
  const Tensor x = sample({2, 1, 3});
  return {
      {"Shape", {x}},
      {"ShapeN", {x, sample({4})}},
      {"Size", {x}},
      {"Rank", {x}},
      {"BroadcastArgs", {ints({2, 1}), ints({3})}},
      {"BroadcastGradientArgs", {ints({2, 1}), ints({3})}},
      {"ConcatOffset", {integer(1), ints({2, 1}), ints({2, 3})}},
      {"InvertPermutation", {ints({2, 0, 1})}},
      {"UnravelIndex", {ints({5, 1}), ints({2, 3})}},
      {"DataFormatDimMap", {ints({-1, 2})}},
      {"DataFormatVecPermute", {ints({1, 2, 3, 4})}},
      {"Reshape", {x, ints({3, -1})}},
      {"ExpandDims", {x, integer(-1)}},
      {"Squeeze", {x}},
      {"Squeeze", {x}, {{"squeeze_dims", std::vector<int64_t>{-2}}}},
      {"EnsureShape", {x}, {{"shape", Shape{2, kUnknownDim, 3}}}},
      {"Bitcast", {x}, {{"type", DType::int32}}},
      {"Transpose", {x, ints({2, 0, 1})}},
      {"ConjugateTranspose", {sample({2, 3}, -1, 1, DType::complex128), ints({1, 0})}},
      {"BroadcastTo", {x, ints({2, 2, 2, 3})}},
      {"Fill", {ints({2, 3}), sample({})}},
      {"ZerosLike", {x}},
      {"OnesLike", {x}},
      {"Empty", {ints({2, 3})}, {{"dtype", DType::int32}}},
      {"OneHot",
       {ints({2, 0}), integer(3), sample({}), sample({})},
       {{"axis", 0}},
       std::vector<int>()},
  };
}

std::vector<OpSample> cutting_samples() {
  const Tensor x = sample({3, 4});
  const Tensor begin = ints({1, 0, 3});
  const Tensor end = ints({2, 0, 0});
  const Tensor strides = ints({1, 1, -2});
  const Attrs masks = {{"shrink_axis_mask", 1}, {"new_axis_mask", 2}};
  const Tensor margins = ints({1, 0, 2, 1}, {2, 2});
  return {
      {"Pack", {x, x}, {{"axis", -2}}},
      {"Unpack", {x}, {{"num", 4}, {"axis", -1}}},
      {"Concat", {integer(0), x, sample({1, 4})}},
      {"ConcatV2", {x, sample({3, 1}), integer(-1)}},
      {"Split", {integer(1), x}, {{"num_split", 2}}},
      {"SplitV", {x, ints({-1, 1}), integer(0)}, {{"num_split", 2}}},
      {"XlaDynamicSlice", {sample({3, 4}), ints({-1, 3}), ints({2, 2})}},
      {"XlaDynamicUpdateSlice", {sample({3, 4}), sample({3, 2}), ints({1, 1})}},
      {"Slice", {x, ints({1, 1}), ints({-1, 2})}},
      {"XlaDynamicSlice", {sample({3, 4}), ints({-1, 3}), ints({2, 2})}},
      {"XlaDynamicUpdateSlice", {sample({3, 4}), sample({3, 2}), ints({1, 1})}},
      {"Slice", {x, ints({1, 1}), ints({1, 2})}},
      {"StridedSlice", {x, begin, end, strides}, masks},
      {"StridedSlice", {x, begin, end, strides}, {{"ellipsis_mask", 1}, {"end_mask", 2}}},
      {"StridedSliceGrad", {ints({3, 4}), begin, end, strides, sample({1, 2})}, masks},
      {"TensorStridedSliceUpdate", {x, begin, end, strides, sample({1})}, masks},
      {"Pad", {x, margins}},
      {"PadV2", {x, margins, sample({})}},
      {"MirrorPad", {x, margins}, {{"mode", "REFLECT"}}},
      {"MirrorPadGrad", {sample({3, 5}), margins}, {{"mode", "SYMMETRIC"}}},
      {"Tile", {sample({2, 1}), ints({2, 3})}},
      {"Reverse", {x, Tensor::of({false, true})}},
      {"ReverseV2", {x, ints({-2})}},
      {"ReverseSequence", {x, ints({2, 0, 3, 1})}, {{"seq_dim", 0}, {"batch_dim", 1}}},
      {"Roll", {x, ints({1, -5}), ints({0, 1})}},
  };
}

std::vector<OpSample> indexing_samples() {
  const Tensor x = sample({3, 2});
  const Tensor rows = ints({2, 0}, {2, 1});
  const Tensor updates = sample({2, 2}, -0.9, 0.8);
  std::vector<OpSample> samples = {
      {"Gather", {x, ints({2, 0, 2, 1}, {2, 2})}},
      {"GatherV2", {x, ints({1, 1, 0}), integer(-1)}},
      {"GatherV2", {sample({2, 2, 3}), rows, integer(2)}, {{"batch_dims", 1}}},
      {"GatherNd", {x, rows}},
      {"GatherNd", {x, ints({2, 1, 0, 0}, {2, 2})}},
      {"ScatterNd", {rows, updates, ints({3, 2})}},
      {"DynamicPartition", {x, ints({1, 0, 1})}, {{"num_partitions", 3}}},
      {"DynamicStitch", {ints({3, 0, 1}), integer(2), x, sample({2})}},
      {"ParallelDynamicStitch", {ints({2, 0, 1}), x}},
      {"Where", {x}},
      {"ListDiff", {ints({1, 2, 3}), ints({2})}},
      {"Unique", {ints({1, 2, 1})}},
      {"UniqueWithCounts", {ints({1, 2, 1})}},
      {"UniqueV2", {ints({1, 1, 2, 2}, {2, 2}), ints({1})}},
      {"UniqueWithCountsV2", {ints({1, 1, 2, 2}, {2, 2}), ints({0})}},
      {"LowerBound", {ints({1, 3, 3}, {1, 3}), ints({3, 0}, {1, 2})}},
      {"UpperBound", {ints({1, 3, 3}, {1, 3}), ints({3, 0}, {1, 2})}},
  };
  for (const char* op : {"TensorScatterUpdate", "TensorScatterAdd", "TensorScatterSub",
                         "TensorScatterMax", "TensorScatterMin", "ScatterNdNonAliasingAdd"}) {
    samples.push_back({op, {x, rows, updates}});
  }
  for (const char* op : {"InplaceUpdate", "InplaceAdd", "InplaceSub"}) {
    samples.push_back({op, {x, ints({2, 0}), updates}});
  }
  samples.push_back({"SegmentMean", {x, ints({0, 2, 2})}});
  for (const std::string kind : {"Sum", "Prod", "Max", "Min"}) {
    samples.push_back({"Segment" + kind, {x, ints({0, 2, 2})}});
    samples.push_back({"Segment" + kind + "V2", {x, ints({0, 1, 1}), integer(2)}});
    samples.push_back(
        {"UnsortedSegment" + kind, {x, ints({1, 0, -1, 1, 0, 1}, {3, 2}), integer(2)}});
  }
  return samples;
}

std::vector<OpSample> diagonal_samples() {
  const Tensor x = sample({2, 3, 4});
  const Tensor band = ints({-1, 2});
  const Tensor packed = sample({2, 4, 3});
  std::vector<OpSample> samples = {{"Diag", {sample({2, 2})}}, {"DiagPart", {sample({3, 3})}}};
  for (const std::string prefix : {"", "Batch"}) {
    samples.push_back({prefix + "MatrixDiag", {sample({2, 3})}});
    samples.push_back({prefix + "MatrixDiagPart", {x}});
    samples.push_back({prefix + "MatrixSetDiag", {x, sample({2, 3})}});
    samples.push_back(
        {prefix + "MatrixBandPart", {x, Tensor::scalar<int64_t>(1), Tensor::scalar<int64_t>(-1)}});
  }
  for (const std::string version : {"V2", "V3"}) {
    samples.push_back(
        {"MatrixDiag" + version, {packed, band, integer(-1), integer(4), sample({})}});
    samples.push_back({"MatrixDiagPart" + version, {x, band, sample({})}});
    samples.push_back({"MatrixSetDiag" + version, {x, packed, band}});
  }
  return samples;
}

std::vector<OpSample> image_samples() {
  using List = std::vector<int64_t>;
  const Tensor image = sample({1, 3, 4, 2});
  const Tensor margins = ints({1, 0, 1, 1}, {2, 2});
  return {
      {"SpaceToBatchND", {image, ints({2, 3}), margins}},
      {"BatchToSpaceND", {sample({4, 1, 2}), ints({2, 2}), margins}},
      {"SpaceToBatch", {image, margins}, {{"block_size", 2}}},
      {"BatchToSpace", {sample({4, 1, 2, 1}), margins}, {{"block_size", 2}}},
      {"SpaceToDepth", {image}, {{"block_size", 2}, {"data_format", "NCHW"}}},
      {"DepthToSpace", {sample({1, 1, 2, 8})}, {{"block_size", 2}}},
      {"ExtractImagePatches",
       {image},
       {{"ksizes", List{1, 2, 2, 1}},
        {"strides", List{1, 2, 1, 1}},
        {"rates", List{1, 1, 2, 1}},
        {"padding", "SAME"}}},
      {"ExtractVolumePatches",
       {sample({1, 2, 3, 2, 2})},
       {{"ksizes", List{1, 2, 2, 1, 1}}, {"strides", List{1, 1, 1, 1, 1}}, {"padding", "VALID"}}},
  };
}

std::vector<OpSample> debugging_samples() {
  const Tensor x = sample({2});
  return {
      {"Assert", {Tensor::scalar(true), x}},
      {"CheckNumerics", {x}, {{"message", "x"}}},
      {"CheckNumericsV2", {x}, {{"message", "x"}}},
      {"Print", {x, ints({1})}, {{"first_n", 0}}},
      {"PrintV2", {Tensor::scalar<std::string>("")}, {{"end", ""}}},
      {"StringFormat", {x}},
  };
}

const SampleTable kShapes(shape_samples);
const SampleTable kCutting(cutting_samples);
const SampleTable kIndexing(indexing_samples);
const SampleTable kDiagonals(diagonal_samples);
const SampleTable kImages(image_samples);
const SampleTable kDebugging(debugging_samples);

}  // namespace
}  // namespace rillet::testing
