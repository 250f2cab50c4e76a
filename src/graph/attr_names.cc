#include "graph/attr_names.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

namespace rillet {
namespace {

/// Both are names with spaces between them.
struct FurtherAttrs {
  std::string_view ops;
  std::string_view attrs;
};

/// The attributes that neither an op's signature nor its defaults name: those that must be given,
/// and those that Rillet has no use for. A test compares the whole with TensorFlow's definitions.
constexpr auto kFurtherAttrs = std::to_array<FurtherAttrs>({
    {"AccumulateNV2 EnsureShape FakeParam Variable VariableV2", "shape"},
    {"AllCandidateSampler", "num_sampled num_true unique"},
    {"AnonymousHashTable AnonymousMutableHashTable AnonymousMutableHashTableOfTensors HashTable "
     "HashTableV2 MutableHashTable MutableHashTableOfTensors MutableHashTableOfTensorsV2 "
     "MutableHashTableV2",
     "key_dtype value_dtype"},
    {"AnonymousIterator AnonymousIteratorV2 AnonymousIteratorV3 AssertCardinalityDataset "
     "FinalizeDataset IgnoreErrorsDataset Iterator IteratorFromStringHandle "
     "IteratorFromStringHandleV2 IteratorGetNextAsOptional IteratorV2 "
     "MaxIntraOpParallelismDataset ModelDataset OneShotIterator OptimizeDataset "
     "OptimizeDatasetV2 PrivateThreadPoolDataset RewriteDataset",
     "output_shapes output_types"},
    {"AnonymousMutableDenseHashTable MutableDenseHashTable MutableDenseHashTableV2", "value_dtype"},
    {"ApplyAdaMax ApplyAdadelta ApplyAdagrad ApplyAdagradDA ApplyAdagradV2 ApplyAdam "
     "ApplyAddSign ApplyCenteredRMSProp ApplyFtrl ApplyFtrlV2 ApplyGradientDescent ApplyMomentum "
     "ApplyPowerSign ApplyProximalAdagrad ApplyProximalGradientDescent ApplyRMSProp Assign "
     "AssignAdd AssignSub ResourceApplyAdaMax ResourceApplyAdadelta ResourceApplyAdagrad "
     "ResourceApplyAdagradDA ResourceApplyAdagradV2 ResourceApplyAdam "
     "ResourceApplyAdamWithAmsgrad ResourceApplyAddSign ResourceApplyCenteredRMSProp "
     "ResourceApplyFtrl ResourceApplyFtrlV2 ResourceApplyGradientDescent "
     "ResourceApplyKerasMomentum ResourceApplyMomentum ResourceApplyPowerSign "
     "ResourceApplyProximalAdagrad ResourceApplyProximalGradientDescent ResourceApplyRMSProp "
     "ResourceScatterNdAdd ResourceScatterNdMax ResourceScatterNdMin ResourceScatterNdSub "
     "ResourceScatterNdUpdate ResourceSparseApplyAdadelta ResourceSparseApplyAdagrad "
     "ResourceSparseApplyAdagradDA ResourceSparseApplyAdagradV2 "
     "ResourceSparseApplyCenteredRMSProp ResourceSparseApplyFtrl ResourceSparseApplyFtrlV2 "
     "ResourceSparseApplyKerasMomentum ResourceSparseApplyMomentum "
     "ResourceSparseApplyProximalAdagrad ResourceSparseApplyProximalGradientDescent "
     "ResourceSparseApplyRMSProp ScatterAdd ScatterDiv ScatterMax ScatterMin ScatterMul "
     "ScatterNdAdd ScatterNdMax ScatterNdMin ScatterNdSub ScatterNdUpdate ScatterSub "
     "ScatterUpdate SparseApplyAdadelta SparseApplyAdagrad SparseApplyAdagradDA "
     "SparseApplyAdagradV2 SparseApplyCenteredRMSProp SparseApplyFtrl SparseApplyFtrlV2 "
     "SparseApplyMomentum SparseApplyProximalAdagrad SparseApplyProximalGradientDescent "
     "SparseApplyRMSProp",
     "use_locking"},
    {"AudioSpectrogram", "stride window_size"},
    {"AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad MaxPool3D MaxPool3DGrad MaxPool3DGradGrad "
     "MaxPoolGradGrad MaxPoolGradGradWithArgmax MaxPoolGradWithArgmax MaxPoolWithArgmax",
     "ksize padding strides"},
    {"BatchDataset BatchDatasetV2 CacheDataset CacheDatasetV2 ConcatenateDataset FilterDataset"
     " FlatMapDataset GroupByWindowDataset InterleaveDataset MapAndBatchDataset MapDataset "
     "OptionsDataset ParallelBatchDataset ParallelFilterDataset ParallelInterleaveDatasetV2 "
     "ParallelInterleaveDatasetV3 ParallelInterleaveDatasetV4 ParallelMapDataset "
     "ParallelMapDatasetV2 PrefetchDataset RangeDataset RepeatDataset ScanDataset ShardDataset"
     " ShuffleAndRepeatDataset ShuffleDataset ShuffleDatasetV2 ShuffleDatasetV3 SkipDataset "
     "TakeDataset TakeWhileDataset UnbatchDataset UniqueDataset WindowDataset ZipDataset",
     "metadata output_shapes output_types"},
    {"BatchDatasetV2 PaddedBatchDatasetV2", "parallel_copy"},
    {"BatchFunction",
     "allowed_batch_sizes batch_padding_policy batch_timeout_micros batching_queue container "
     "enable_large_batch_splitting f low_priority_allowed_batch_sizes "
     "low_priority_batch_timeout_micros low_priority_max_batch_size "
     "low_priority_max_enqueued_batches max_batch_size max_enqueued_batches "
     "mixed_priority_policy num_batch_threads shared_name"},
    {"BatchMatMul BatchMatMulV2 BatchMatMulV3", "grad_x grad_y"},
    {"BatchNormWithGlobalNormalization BatchNormWithGlobalNormalizationGrad",
     "scale_after_normalization variance_epsilon"},
    {"BatchToSpace DepthToSpace SpaceToBatch SpaceToDepth", "block_size"},
    {"BlockLSTMGrad BlockLSTMGradV2 LSTMBlockCellGrad", "use_peephole"},
    {"Bucketize", "boundaries"},
    {"CTCBeamSearchDecoder", "beam_width"},
    {"Case StatelessCase", "branches output_shapes"},
    {"CheckNumerics CheckNumericsV2", "message"},
    {"ComputeAccidentalHits", "num_true seed seed2"},
    {"Const HostConst", "value"},
    {"CompositeTensorVariantFromComponents CompositeTensorVariantToComponents", "metadata"},
    {"Conv Conv3D Conv3DBackpropFilter Conv3DBackpropFilterV2 Conv3DBackpropInput "
     "Conv3DBackpropInputV2 DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter "
     "DepthwiseConv2dNativeBackpropInput",
     "padding strides"},
    {"Conv2D Conv2DBackpropFilter Conv2DBackpropFilterV2 Conv2DBackpropInput "
     "Conv2DBackpropInputV2",
     "padding strides use_cudnn_on_gpu"},
    {"CountUpTo ResourceCountUpTo", "limit"},
    {"CropAndResizeGradBoxes", "method"},
    {"DatasetCardinality", "cardinality_options"},
    {"DatasetToSingleElement PaddedBatchDataset PaddedBatchDatasetV2 ReduceDataset "
     "TensorDataset TensorSliceDataset",
     "metadata output_shapes"},
    {"DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation",
     "set_operation"},
    {"DestroyResourceOp", "ignore_lookup_error"},
    {"DestroyTemporaryVariable", "var_name"},
    {"Dilation2D Dilation2DBackpropFilter Dilation2DBackpropInput", "padding rates strides"},
    {"Einsum", "equation"},
    {"EmptyTensorList TensorListConcatLists TensorListReserve", "element_dtype"},
    {"Enter RefEnter", "frame_name is_constant parallel_iterations"},
    {"ExtractImagePatches", "ksizes padding rates strides"},
    {"ExtractVolumePatches", "ksizes padding strides"},
    {"FIFOQueue FIFOQueueV2 PaddingFIFOQueue PaddingFIFOQueueV2 RandomShuffleQueue "
     "RandomShuffleQueueV2",
     "component_types"},
    {"FilterDataset TakeWhileDataset", "predicate"},
    {"FinalizeDataset", "has_captured_ref"},
    {"FixedLengthRecordDataset FixedLengthRecordDatasetV2 TFRecordDataset TFRecordDatasetV2 "
     "TextLineDataset",
     "metadata"},
    {"FixedLengthRecordReader FixedLengthRecordReaderV2", "record_bytes"},
    {"FixedUnigramCandidateSampler", "num_sampled num_true range_max shard unique"},
    {"FlatMapDataset InterleaveDataset MapAndBatchDataset", "f"},
    {"FractionalAvgPool FractionalMaxPool", "pooling_ratio"},
    {"FusedPadConv2D FusedResizeAndPadConv2D", "mode padding strides"},
    {"GroupByWindowDataset", "key_func reduce_func window_size_func"},
    {"If StatelessIf", "else_branch output_shapes then_branch"},
    {"IgnoreErrorsDataset", "log_warning"},
    {"ImageProjectiveTransformV2 ImageProjectiveTransformV3", "interpolation"},
    {"InTopK TopK", "k"},
    {"InitializeTableFromTextFile InitializeTableFromTextFileV2", "key_index value_index"},
    {"IteratorGetNext IteratorGetNextSync", "output_shapes"},
    {"LogUniformCandidateSampler UniformCandidateSampler", "num_sampled num_true range_max unique"},
    {"MapDataset", "f force_synchronous use_inter_op_parallelism"},
    {"MatMul", "grad_a grad_b"},
    {"MaxPool MaxPoolGrad", "explicit_paddings ksize padding strides"},
    {"MaxPoolGradGradV2 MaxPoolGradV2 MaxPoolV2", "padding"},
    {"QuantizedAvgPool QuantizedMaxPool", "ksize padding strides"},
    {"QuantizedBatchNormWithGlobalNormalization", "scale_after_normalization variance_epsilon"},
    {"QuantizedConv2D", "padding strides"},
    {"MirrorPad MirrorPadGrad", "mode"},
    {"ModelDataset", "algorithm cpu_budget ram_budget"},
    {"NormalizeUTF8 NormalizeUTF8WithOffsetsMap", "normalization_form"},
    {"OneShotIterator", "dataset_factory"},
    {"OptimizeDataset OptimizeDatasetV2", "optimization_configs"},
    {"OptionalGetValue", "output_shapes"},
    {"OptionsDataset", "serialized_options"},
    {"ParallelBatchDataset", "deterministic parallel_copy"},
    {"ParallelFilterDataset", "deterministic predicate"},
    {"ParallelInterleaveDatasetV2", "f sloppy"},
    {"ParallelInterleaveDatasetV3 ParallelInterleaveDatasetV4", "deterministic f"},
    {"ParallelMapDataset", "f sloppy use_inter_op_parallelism"},
    {"ParallelMapDatasetV2", "deterministic f use_inter_op_parallelism use_unbounded_threadpool"},
    {"ParseExample ParseExampleV2", "dense_shapes"},
    {"ParseSequenceExample",
     "context_dense_keys context_sparse_keys feature_list_dense_keys "
     "feature_list_dense_missing_assumed_empty feature_list_sparse_keys"},
    {"ParseSingleExample", "dense_keys dense_shapes sparse_keys"},
    {"PartitionedCall StatefulPartitionedCall", "config config_proto executor_type f"},
    {"PrefetchDataset", "buffer_size_min legacy_autotune slack_period"},
    {"RaggedCross", "hash_key hashed_output input_order num_buckets"},
    {"RaggedTensorFromVariant", "input_ragged_rank"},
    {"RaggedTensorToTensor", "row_partition_types"},
    {"RaggedTensorToVariant", "batched_input"},
    {"ReduceDataset", "f use_inter_op_parallelism"},
    {"ParallelConcat", "shape"},
    {"ResourceGather", "validate_indices"},
    {"Restore RestoreSlice", "preferred_shard"},
    {"ReverseSequence", "seq_dim"},
    {"ScanDataset", "f use_default_device"},
    {"ShardDataset", "require_non_empty"},
    {"SparseConcat", "concat_dim"},
    {"SparseCross", "hash_key hashed_output internal_type num_buckets"},
    {"SparseMatMul", "a_is_sparse b_is_sparse"},
    {"StackPushV2", "swap_memory"},
    {"StackV2", "elem_type stack_name"},
    {"StatelessWhile While", "body cond parallel_iterations"},
    {"StaticRegexFullMatch", "pattern"},
    {"StaticRegexReplace", "pattern rewrite"},
    {"StringNGrams",
     "left_pad ngram_widths pad_width preserve_short_sequences right_pad separator"},
    {"StringToHashBucket StringToHashBucketFast", "num_buckets"},
    {"StringToHashBucketStrong", "key num_buckets"},
    {"TFText>NgramsStringJoin", "axis string_separator width"},
    {"TemporaryVariable", "shape var_name"},
    {"TensorArrayGradV3 TensorArrayGradWithShape", "source"},
    {"TensorArrayV3", "dtype tensor_array_name"},
    {"UnicodeDecode UnicodeDecodeWithOffsets", "input_encoding"},
    {"TridiagonalSolve", "partial_pivoting perturb_singular"},
    {"UnicodeEncode", "output_encoding"},
    {"UnicodeTranscode", "input_encoding output_encoding"},
    {"VarHandleOp", "allowed_devices debug_name dtype shape"},
    {"WordpieceTokenizeWithOffsets",
     "max_bytes_per_word suffix_indicator unknown_token use_unknown_token"},
    {"XlaCallModule", "Sout module version"},
    {"XlaSharding", "sharding unspecified_dims"},
    {"_FusedBatchNormEx", "data_format epsilon exponential_avg_factor is_training"},
    {"_FusedConv2D",
     "TArgs data_format dilations explicit_paddings filter_format num_host_args padding "
     "strides use_cudnn_on_gpu"},
    {"_FusedConv3D", "data_format dilations padding padding_list strides"},
    {"_FusedDepthwiseConv2dNative", "data_format dilations padding strides"},
    {"_FusedMatMul", "transpose_a transpose_b"},
    {"_UnaryOpsComposition", "op_names"},
});

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

std::span<const std::string_view> further_attrs(std::string_view op) {
  static const auto* const by_op = [] {
    auto* table = new std::unordered_map<std::string_view, std::vector<std::string_view>>;
    for (const FurtherAttrs& row : kFurtherAttrs) {
      for (const std::string_view name : words_in(row.ops))
        std::ranges::copy(words_in(row.attrs), std::back_inserter((*table)[name]));
    }
    return table;
  }();
  const auto found = by_op->find(op);
  if (found == by_op->end()) return {};
  return found->second;
}

/// Whether `is_wanted` holds for the name of one of the op's attributes, or for an empty name.
template <class Predicate>
bool any_attr(const OpDef& def, const Predicate& is_wanted) {
  const auto in_arg = [&](const ArgDef& arg) {
    return is_wanted(arg.type_attr) || is_wanted(arg.count);
  };
  return std::ranges::any_of(def.attrs, is_wanted, &Attrs::Entry::first) ||
         std::ranges::any_of(def.inputs, in_arg) || std::ranges::any_of(def.outputs, in_arg) ||
         std::ranges::any_of(further_attrs(def.name), is_wanted);
}

[[noreturn]] void fail_unknown_attr(const OpDef& def, const std::string& name) {
  std::set<std::string> valid;
  any_attr(def, [&](std::string_view known) {
    if (!known.empty()) valid.emplace(known);
    return false;
  });
  fail("{} has no attribute '{}'; its attributes are: {}", def.name, name,
       valid.empty() ? "none" : join({valid.begin(), valid.end()}));
}

}  // namespace

bool may_have_attr(const OpDef& def, std::string_view name) {
  return any_attr(def, [&](std::string_view known) { return known == name; }) ||
         name.starts_with('_') || def.name.starts_with('_') || def.family == kCustomFamily ||
         (def.flow == Flow::branches && name == "num_outs");  // All switches are made alike.
}

void check_attr_names(const OpDef& def, const Attrs& attrs) {
  for (const auto& [name, value] : attrs) {
    if (!may_have_attr(def, name)) fail_unknown_attr(def, name);
  }
}

}  // namespace rillet
