// cuDNN lists the axes of an array with the channels second, wherever they are in memory.
#include <algorithm>
#include <array>
#include <climits>
#include <numeric>

#include "libraries.h"

namespace rillet::cuda {
namespace {

using Pass = Convolution::Pass;
using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

constexpr size_t kMostCudnnWorkspaceBytes = size_t{1} << 30U;
// More than any pass has algorithms, each of which may come with and without tensor cores.
constexpr int kMostCandidates = 16;

void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(ErrorCode::internal, std::string(call) + " failed: " + cudnnGetErrorString(status));
}

// Whether a status says only that cuDNN does not offer this, and not that something is broken.
bool is_refusal(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED &&
         status != CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER &&
         status != CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART &&
         status != CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING &&
         status != CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
}

cudnnDataType_t element_type(DType dtype) {
  if (dtype == DType::float16) return CUDNN_DATA_HALF;
  if (dtype == DType::bfloat16) return CUDNN_DATA_BFLOAT16;
  return dtype == DType::float32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

cudnnMathType_t math_type(const Convolution& it) {
  // The default would round float32 to TF32.
  if (it.dtype == DType::float32) return it.tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
  return it.dtype == DType::float64 ? CUDNN_DEFAULT_MATH : CUDNN_TENSOR_OP_MATH;
}

std::vector<int> narrowed(const std::vector<int64_t>& numbers) {
  return {numbers.begin(), numbers.end()};
}

std::vector<int> channels_second(std::vector<int> axes) {
  std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  return axes;
}

bool fits_in_ints(const Convolution& it) {
  const auto count = [](const std::vector<int64_t>& shape) {
    return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
  };
  const auto largest = [](const std::vector<int64_t>& all) {
    return *std::max_element(all.begin(), all.end());
  };
  // Sums and products of these must fit too.
  constexpr int64_t kLargestStep = 1 << 12;
  return std::max({count(it.input), count(it.filter), count(it.output)}) <= INT_MAX &&
         std::max({largest(it.strides), largest(it.dilations), largest(it.padding)}) <=
             kLargestStep;
}

TensorDescriptor describe_tensor(cudnnDataType_t type, const std::vector<int64_t>& shape) {
  const std::vector<int> sizes = narrowed(shape);
  std::vector<int> strides(sizes.size());
  std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(), 1, std::multiplies<>());
  cudnnTensorDescriptor_t tensor = nullptr;
  check(cudnnCreateTensorDescriptor(&tensor), "cudnnCreateTensorDescriptor");
  TensorDescriptor owner(tensor);
  check(cudnnSetTensorNdDescriptor(tensor, type, static_cast<int>(sizes.size()),
                                   channels_second(sizes).data(), channels_second(strides).data()),
        "cudnnSetTensorNdDescriptor");
  return owner;
}

// A transform spreads a NaN: Fourier's over the whole image, and Winograd's over a tile.
enum class Transform : uint8_t { none, winograd, fourier };

Transform transform_in(cudnnConvolutionFwdAlgo_t it) {
  if (it == CUDNN_CONVOLUTION_FWD_ALGO_FFT || it == CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING)
    return Transform::fourier;
  return it >= CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD ? Transform::winograd : Transform::none;
}

Transform transform_in(cudnnConvolutionBwdDataAlgo_t it) {
  if (it <= CUDNN_CONVOLUTION_BWD_DATA_ALGO_1) return Transform::none;
  return it >= CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD ? Transform::winograd : Transform::fourier;
}

Transform transform_in(cudnnConvolutionBwdFilterAlgo_t it) {
  if (it == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT ||
      it == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING)
    return Transform::fourier;
  return it >= CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD ? Transform::winograd : Transform::none;
}

class ConvolutionRoutine final : public Routine {
 public:
  ConvolutionRoutine(Context& context, cudnnHandle_t handle, const Convolution& it)
      : context_(context),
        handle_(handle),
        it_(it),
        type_(element_type(it.dtype)),
        input_(describe_tensor(type_, it.input)),
        output_(describe_tensor(type_, it.output)) {
    describe_filter();
    describe_window();
  }

  // Each pass takes its operands, then the window, then its result.
  bool choose_algorithm() {
    if (it_.pass == Pass::forward) {
      return choose<cudnnConvolutionFwdAlgoPerf_t>(
          cudnnGetConvolutionForwardAlgorithm_v7, cudnnGetConvolutionForwardWorkspaceSize,
          cudnnConvolutionForward, input_.get(), filter_.get(), output_.get(), false);
    }
    if (it_.pass == Pass::input_gradient) {
      return choose<cudnnConvolutionBwdDataAlgoPerf_t>(
          cudnnGetConvolutionBackwardDataAlgorithm_v7, cudnnGetConvolutionBackwardDataWorkspaceSize,
          cudnnConvolutionBackwardData, filter_.get(), output_.get(), input_.get(), true);
    }
    return choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
        cudnnGetConvolutionBackwardFilterAlgorithm_v7,
        cudnnGetConvolutionBackwardFilterWorkspaceSize, cudnnConvolutionBackwardFilter,
        input_.get(), output_.get(), filter_.get(), false);
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void launch(const Operands& operands, void* result, void* workspace) const override {
    const Context::Use use(context_);
    check(call_(operands[0], operands[1], result, workspace), "a cuDNN convolution");
  }

 private:
  void describe_filter() {
    cudnnFilterDescriptor_t filter = nullptr;
    check(cudnnCreateFilterDescriptor(&filter), "cudnnCreateFilterDescriptor");
    filter_.reset(filter);
    check(cudnnSetFilterNdDescriptor(filter, type_, CUDNN_TENSOR_NHWC,
                                     static_cast<int>(it_.filter.size()),
                                     channels_second(narrowed(it_.filter)).data()),
          "cudnnSetFilterNdDescriptor");
  }

  void describe_window() {
    cudnnConvolutionDescriptor_t window = nullptr;
    check(cudnnCreateConvolutionDescriptor(&window), "cudnnCreateConvolutionDescriptor");
    window_.reset(window);
    check(cudnnSetConvolutionNdDescriptor(
              window, static_cast<int>(it_.padding.size()), narrowed(it_.padding).data(),
              narrowed(it_.strides).data(), narrowed(it_.dilations).data(), CUDNN_CROSS_CORRELATION,
              type_ == CUDNN_DATA_DOUBLE ? type_ : CUDNN_DATA_FLOAT),
          "cudnnSetConvolutionNdDescriptor");
    check(cudnnSetConvolutionGroupCount(window,
                                        static_cast<int>(it_.input.back() / it_.filter.back())),
          "cudnnSetConvolutionGroupCount");
    check(cudnnSetConvolutionMathType(window, math_type(it_)), "cudnnSetConvolutionMathType");
  }

  // Takes the first acceptable algorithm of those that cuDNN expects to be fastest. Timing them
  // instead would make results differ from run to run. A fault is an error if it leaves none.
  template <class Candidate, class A, class B, class Result>
  bool choose(auto rank, auto measure, auto compute, A a, B b, Result result, bool swaps_operands) {
    std::array<Candidate, kMostCandidates> candidates{};
    int count = 0;
    cudnnStatus_t fault = CUDNN_STATUS_SUCCESS;
    const auto succeeds = [&](cudnnStatus_t status) {
      if (fault == CUDNN_STATUS_SUCCESS && !is_refusal(status)) fault = status;
      return status == CUDNN_STATUS_SUCCESS;
    };
    if (!succeeds(
            rank(handle_, a, b, window_.get(), result, kMostCandidates, &count, candidates.data())))
      count = 0;
    const auto is_acceptable = [&](const Candidate& it) {
      return succeeds(it.status) && it.determinism == CUDNN_DETERMINISTIC &&
             transform_in(it.algo) <= (it_.winograd ? Transform::winograd : Transform::none) &&
             succeeds(measure(handle_, a, b, window_.get(), result, it.algo, &workspace_bytes_)) &&
             workspace_bytes_ <= kMostCudnnWorkspaceBytes;
    };
    const auto chosen = std::find_if(candidates.begin(), candidates.begin() + count, is_acceptable);
    if (chosen == candidates.begin() + count) {
      check(fault, "cuDNN's search for an algorithm");
      return false;
    }
    call_ = [=, this, algorithm = chosen->algo](const void* first, const void* second, void* to,
                                                void* workspace) {
      if (swaps_operands) std::swap(first, second);
      const Factors factors(it_.dtype);
      return compute(handle_, factors.alpha, a, first, b, second, window_.get(), algorithm,
                     workspace, workspace_bytes_, factors.beta, result, to);
    };
    return true;
  }

  Context& context_;
  cudnnHandle_t handle_;
  Convolution it_;
  cudnnDataType_t type_;
  TensorDescriptor input_;
  TensorDescriptor output_;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filter_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> window_;
  size_t workspace_bytes_ = 0;
  std::function<cudnnStatus_t(const void*, const void*, void*, void*)> call_;
};

}  // namespace

std::unique_ptr<const Routine> Cudnn::find(const Convolution& convolution) {
  if (!fits_in_ints(convolution)) return nullptr;
  const Context::Use use(context_);
  if (handle_ == nullptr) {
    check(cudnnCreate(&handle_), "cudnnCreate");
    check(cudnnSetStream(handle_, context_.stream()), "cudnnSetStream");
  }
  auto routine = std::make_unique<ConvolutionRoutine>(context_, handle_, convolution);
  return routine->choose_algorithm() ? std::move(routine) : nullptr;
}

}  // namespace rillet::cuda
