// Names every family of built-in ops, so that a linker takes them all, from a static archive too.
#include <array>

#include "graph/op_def.h"

namespace rillet {
namespace ops {

// array/
extern const OpFamily kFillingFamily, kGatheringFamily, kJoiningFamily, kPaddingFamily,
    kPartitioningFamily, kRankingFamily, kReorderingFamily, kReshapingFamily, kScatteringFamily,
    kSearchingFamily, kSequenceFamily, kSetsFamily, kShapeAlgebraFamily, kSlicingFamily,
    kSpatialBlocksFamily;
// control/
extern const OpFamily kBranchesFamily, kCallsFamily, kCustomGradientFamily, kDebuggingFamily,
    kIdentityFamily, kLoopsFamily;
// data/
extern const OpFamily kDatasetBatchesFamily, kDatasetFunctionsFamily, kDatasetOrdersFamily,
    kDatasetSourcesFamily, kFilesFamily, kIteratorsFamily, kParseExamplesFamily, kQueuesFamily,
    kReadersFamily, kSummariesFamily;
// image/
extern const OpFamily kBoxDrawingFamily, kColorFamily, kImageCodecsFamily, kImageSamplingFamily,
    kRandomCropsFamily, kResizeFamily, kSuppressionFamily;
// linalg/
extern const OpFamily kDecompositionsFamily, kDiagonalsFamily, kEinsumFamily, kMatmulFamily,
    kSolvesFamily, kTridiagonalFamily;
// lists/
extern const OpFamily kListsFamily, kOptionalsFamily, kTensorArraysFamily, kTensorListFamily;
// math/
extern const OpFamily kArithmeticFamily, kConversionFamily, kHistogramsFamily, kLogicFamily,
    kReductionFamily, kSegmentsFamily, kSpecialFamily, kUnaryFamily;
// nn/
extern const OpFamily kActivationsFamily, kConvolutionFamily, kCtcDecodersFamily, kCtcLossFamily,
    kDilationFamily, kEightBitFamily, kFractionalPoolingFamily, kFusedConvolutionsFamily,
    kGrapplerFusionsFamily, kGruFamily, kLocalResponseFamily, kLstmFamily, kNormalizationFamily,
    kPatchesFamily, kPoolingFamily, kQuantizationFamily, kSoftmaxFamily;
// random/
extern const OpFamily kCandidateSamplingFamily, kGammaPoissonFamily, kRandomFamily,
    kRandomSourcesFamily;
// signal/
extern const OpFamily kAudioFamily, kFourierFamily, kWavFamily;
// sparse/
extern const OpFamily kCrossesFamily, kRaggedFamily, kRaggedVariantsFamily, kSparseLayoutFamily,
    kSparseMathFamily, kSparseReductionsFamily, kSparseSegmentsFamily, kSparseSerializationFamily;
// state/
extern const OpFamily kOptimizersFamily, kTablesFamily, kVariableIndexingFamily, kVariablesFamily;
// text/
extern const OpFamily kEditDistanceFamily, kHashingFamily, kRegexFamily, kStringConversionFamily,
    kStringSplittingFamily, kStringsFamily, kUnicodeFamily;
// tokens/
extern const OpFamily kNormalizersFamily, kSentencepieceFamily, kSplittersFamily,
    kTokenSequencesFamily, kWordpieceFamily;
// xla/
extern const OpFamily kCallModuleFamily;

}  // namespace ops

std::span<const OpFamily* const> builtin_op_families() {
  using namespace ops;
  static constexpr std::array kFamilies = {&kFillingFamily,
                                           &kGatheringFamily,
                                           &kJoiningFamily,
                                           &kPaddingFamily,
                                           &kPartitioningFamily,
                                           &kRankingFamily,
                                           &kReorderingFamily,
                                           &kReshapingFamily,
                                           &kScatteringFamily,
                                           &kSearchingFamily,
                                           &kSequenceFamily,
                                           &kSetsFamily,
                                           &kShapeAlgebraFamily,
                                           &kSlicingFamily,
                                           &kSpatialBlocksFamily,
                                           &kBranchesFamily,
                                           &kCallsFamily,
                                           &kCustomGradientFamily,
                                           &kDebuggingFamily,
                                           &kIdentityFamily,
                                           &kLoopsFamily,
                                           &kDatasetBatchesFamily,
                                           &kDatasetFunctionsFamily,
                                           &kDatasetOrdersFamily,
                                           &kDatasetSourcesFamily,
                                           &kFilesFamily,
                                           &kIteratorsFamily,
                                           &kParseExamplesFamily,
                                           &kQueuesFamily,
                                           &kReadersFamily,
                                           &kSummariesFamily,
                                           &kBoxDrawingFamily,
                                           &kColorFamily,
                                           &kImageCodecsFamily,
                                           &kImageSamplingFamily,
                                           &kRandomCropsFamily,
                                           &kResizeFamily,
                                           &kSuppressionFamily,
                                           &kDecompositionsFamily,
                                           &kDiagonalsFamily,
                                           &kEinsumFamily,
                                           &kMatmulFamily,
                                           &kSolvesFamily,
                                           &kTridiagonalFamily,
                                           &kListsFamily,
                                           &kOptionalsFamily,
                                           &kTensorArraysFamily,
                                           &kTensorListFamily,
                                           &kArithmeticFamily,
                                           &kConversionFamily,
                                           &kHistogramsFamily,
                                           &kLogicFamily,
                                           &kReductionFamily,
                                           &kSegmentsFamily,
                                           &kSpecialFamily,
                                           &kUnaryFamily,
                                           &kActivationsFamily,
                                           &kConvolutionFamily,
                                           &kCtcDecodersFamily,
                                           &kCtcLossFamily,
                                           &kDilationFamily,
                                           &kFractionalPoolingFamily,
                                           &kFusedConvolutionsFamily,
                                           &kGrapplerFusionsFamily,
                                           &kGruFamily,
                                           &kLocalResponseFamily,
                                           &kLstmFamily,
                                           &kNormalizationFamily,
                                           &kPatchesFamily,
                                           &kPoolingFamily,
                                           &kQuantizationFamily,
                                           &kEightBitFamily,
                                           &kSoftmaxFamily,
                                           &kCandidateSamplingFamily,
                                           &kGammaPoissonFamily,
                                           &kRandomFamily,
                                           &kRandomSourcesFamily,
                                           &kAudioFamily,
                                           &kFourierFamily,
                                           &kWavFamily,
                                           &kCrossesFamily,
                                           &kRaggedFamily,
                                           &kRaggedVariantsFamily,
                                           &kSparseLayoutFamily,
                                           &kSparseMathFamily,
                                           &kSparseReductionsFamily,
                                           &kSparseSegmentsFamily,
                                           &kSparseSerializationFamily,
                                           &kOptimizersFamily,
                                           &kTablesFamily,
                                           &kVariableIndexingFamily,
                                           &kVariablesFamily,
                                           &kEditDistanceFamily,
                                           &kHashingFamily,
                                           &kRegexFamily,
                                           &kStringConversionFamily,
                                           &kStringSplittingFamily,
                                           &kStringsFamily,
                                           &kUnicodeFamily,
                                           &kNormalizersFamily,
                                           &kSentencepieceFamily,
                                           &kSplittersFamily,
                                           &kTokenSequencesFamily,
                                           &kWordpieceFamily,
                                           &kCallModuleFamily};
  return kFamilies;
}

}  // namespace rillet
