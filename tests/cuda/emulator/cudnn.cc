// cuDNN's convolutions. Sizes are listed as (batch, channels, spatial...) for an image, and as
// (out, in / groups, spatial...) for a filter.
#include <cudnn.h>

#include <cstring>
#include <numeric>
#include <vector>

#include "elements.h"
#include "emulator.h"

using emulator::Element;
using emulator::expect;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

struct cudnnTensorStruct {
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  std::vector<int> sizes;
  std::vector<int> strides;

  int64_t count() const {
    return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
  }

  Element element() const {
    if (type == CUDNN_DATA_HALF) return Element::float16;
    if (type == CUDNN_DATA_BFLOAT16) return Element::bfloat16;
    return type == CUDNN_DATA_FLOAT ? Element::float32 : Element::float64;
  }

  /// The strides of NHWC or NDHWC without gaps.
  std::vector<int> channels_last() const {
    std::vector<int> result(sizes.size(), 1);
    int stride = sizes[1];
    for (size_t axis = sizes.size() - 1; axis >= 2; stride *= sizes[axis--]) result[axis] = stride;
    result[0] = stride;
    return result;
  }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  std::vector<int> padding;
  std::vector<int> strides;
  std::vector<int> dilations;
  int groups = 1;
  cudnnDataType_t sum_type = CUDNN_DATA_FLOAT;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace {

constexpr size_t kWorkspaceBytes = 3000;

enum class Written : uint8_t { x, w, y };

struct Problem {
  cudnnTensorStruct x;
  cudnnTensorStruct w;
  cudnnTensorStruct y;
  cudnnConvolutionStruct window;

  void check() const {
    emulator::expect_context();
    const size_t rank = x.sizes.size();
    expect(w.sizes.size() == rank && y.sizes.size() == rank && window.padding.size() + 2 == rank,
           "the ranks fit together");
    expect(x.type == w.type && x.type == y.type, "the types are equal");
    expect(window.sum_type == (x.type == CUDNN_DATA_DOUBLE ? x.type : CUDNN_DATA_FLOAT),
           "half types are summed in float32, and others in their own");
    expect(x.strides == x.channels_last() && y.strides == y.channels_last(),
           "an NHWC filter goes with packed NHWC images");
    expect(x.sizes[0] == y.sizes[0] && x.sizes[1] == w.sizes[1] * window.groups &&
               y.sizes[1] == w.sizes[0] && w.sizes[0] % window.groups == 0,
           "the channels fit together");
    for (size_t i = 0; i + 2 < rank; ++i) {
      const int slack =
          x.sizes[i + 2] + 2 * window.padding[i] - ((w.sizes[i + 2] - 1) * window.dilations[i] + 1);
      expect(slack >= 0 && y.sizes[i + 2] == 1 + slack / window.strides[i],
             "the output has the size that the window gives");
    }
  }

  /// Calls `body` with the offsets of the first channel in x, w and y for each tap of each window.
  template <class Body>
  void for_each_tap(size_t axis, int64_t in_x, int64_t in_w, int64_t in_y, const Body& body) const {
    if (axis == x.sizes.size()) return body(in_x, in_w, in_y);
    for (int64_t position = 0; position < y.sizes[axis]; ++position) {
      for (int64_t tap = 0; tap < w.sizes[axis]; ++tap) {
        const int64_t at = position * window.strides[axis - 2] + tap * window.dilations[axis - 2] -
                           window.padding[axis - 2];
        if (at < 0 || at >= x.sizes[axis]) continue;
        for_each_tap(axis + 1, in_x + at * x.strides[axis], in_w + tap * w.strides[axis],
                     in_y + position * y.strides[axis], body);
      }
    }
  }

  // A float64 copy to read, or zeros to add to.
  std::vector<double> load(const cudnnTensorStruct& array, const void* address,
                           bool is_written) const {
    if (is_written) return std::vector<double>(array.count());
    std::vector<double> result = emulator::load(address, array.count(), array.element());
    if (array.type == CUDNN_DATA_FLOAT && window.math != CUDNN_FMA_MATH) {
      for (double& number : result) number = emulator::rounded(number, Element::tf32);
    }
    return result;
  }

  void compute(Written written, const void* x_at, const void* w_at, const void* y_at) const {
    std::vector<double> xs = load(x, x_at, written == Written::x);
    std::vector<double> ws = load(w, w_at, written == Written::w);
    std::vector<double> ys = load(y, y_at, written == Written::y);
    const int64_t depth = w.sizes[1];
    const auto add_terms = [&](int64_t in_x, int64_t in_w, int64_t in_y) {
      for (int64_t out = 0; out < w.sizes[0]; ++out) {
        double* const inputs = &xs[in_x + out / (w.sizes[0] / window.groups) * depth];
        double* const weights = &ws[in_w + out * w.strides[0]];
        double& output = ys[in_y + out];
        if (written == Written::y)
          output += std::transform_reduce(inputs, inputs + depth, weights, 0.0);
        for (int64_t i = 0; i < depth && written == Written::x; ++i)
          inputs[i] += output * weights[i];
        for (int64_t i = 0; i < depth && written == Written::w; ++i)
          weights[i] += output * inputs[i];
      }
    };
    for (int64_t image = 0; image < x.sizes[0]; ++image)
      for_each_tap(2, image * x.strides[0], 0, image * y.strides[0], add_terms);
    const std::vector<double>& result = written == Written::x   ? xs
                                        : written == Written::w ? ws
                                                                : ys;
    const void* to = written == Written::x ? x_at : written == Written::w ? w_at : y_at;
    emulator::store(result, to, x.element());
  }
};

// For groups in three dimensions there is no algorithm, as may happen with cuDNN.
cudnnStatus_t status_of_candidates(const Problem& problem) {
  if (emulator::has_fault("cudnn_lacks_a_part"))
    return CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
  const bool is_half = problem.x.type == CUDNN_DATA_HALF || problem.x.type == CUDNN_DATA_BFLOAT16;
  const bool is_refused = (problem.window.groups > 1 && problem.window.padding.size() > 2) ||
                          emulator::has_fault("no_algorithms") ||
                          (is_half && emulator::has_fault("no_half_algorithms"));
  return is_refused ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

// The heuristics offer, in this order: a Fourier transform, an algorithm that does not repeat its
// results, and algorithm 1.
template <class Candidate, class Algorithm>
cudnnStatus_t rank(const Problem& problem, Algorithm fourier, int wanted, int* count,
                   Candidate* candidates) {
  problem.check();
  expect(wanted >= 3, "all candidates are asked for");
  if (emulator::has_fault("cudnn_search_fails")) return CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED;
  *count = 0;
  for (const Algorithm algorithm : {fourier, Algorithm(0), Algorithm(1)}) {
    candidates[(*count)++] = {
        .algo = algorithm,
        .status = status_of_candidates(problem),
        .determinism = algorithm == 0 ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC};
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t measure(const Problem& problem, size_t* bytes) {
  problem.check();
  if (emulator::has_fault("cudnn_cannot_measure")) return CUDNN_STATUS_INTERNAL_ERROR;
  *bytes = kWorkspaceBytes;
  return CUDNN_STATUS_SUCCESS;
}

struct Call {
  cudnnHandle_t handle;
  int algorithm;
  const void* alpha;
  const void* beta;
  void* workspace;
  size_t workspace_bytes;
};

cudnnStatus_t launch(const Problem& problem, const Call& call, Written written, const void* x,
                     const void* w, const void* y) {
  problem.check();
  const bool is_single = problem.x.type != CUDNN_DATA_DOUBLE;
  const auto factor = [&](const void* at) {
    return is_single ? *static_cast<const float*>(at) : *static_cast<const double*>(at);
  };
  expect(factor(call.alpha) == 1 && factor(call.beta) == 0,
         "the factors are 1 and 0, in the type of the sums");
  expect(call.algorithm == 1, "the algorithm repeats its results, and keeps a NaN in its place");
  expect(call.workspace_bytes >= kWorkspaceBytes, "the workspace is large enough");
  for (const void* address : {x, w, y, static_cast<const void*>(call.workspace)})
    expect(reinterpret_cast<uintptr_t>(address) % 128 == 0, "arrays are aligned");
  emulator::enqueue(call.handle->stream, [=] {
    std::memset(emulator::on_host(call.workspace, kWorkspaceBytes), 0xff, kWorkspaceBytes);
    problem.compute(written, x, w, y);
  });
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t create(T** handle) {
  *handle = new T;
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t destroy(T* handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

std::vector<int> at_least(int lowest, const int* numbers, int count) {
  for (int i = 0; i < count; ++i)
    expect(numbers[i] >= lowest, "sizes and steps are positive, and padding is not negative");
  return {numbers, numbers + count};
}

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "an emulated error"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  emulator::expect_context();
  return create(handle);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* it) { return create(it); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* it) { return create(it); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* it) {
  return create(it);
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t it) { return destroy(it); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t it) { return destroy(it); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t it) {
  return destroy(it);
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t it, cudnnDataType_t type, int rank,
                                         const int* sizes, const int* strides) {
  expect(rank == 4 || rank == 5, "an image has four or five axes");
  *it = {type, at_least(1, sizes, rank), at_least(1, strides, rank)};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t it, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int* sizes) {
  expect(format == CUDNN_TENSOR_NHWC, "a filter is one that can be emulated");
  it->type = type;
  it->sizes = at_least(1, sizes, rank);
  it->strides = it->channels_last();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t it, int axes,
                                              const int* padding, const int* strides,
                                              const int* dilations, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t type) {
  expect(mode == CUDNN_CROSS_CORRELATION, "a filter is not mirrored");
  it->sum_type = type;
  it->padding = at_least(0, padding, axes);
  it->strides = at_least(1, strides, axes);
  it->dilations = at_least(1, dilations, axes);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t it, int groups) {
  it->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t it, cudnnMathType_t math) {
  it->math = math;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t y, int wanted, int* count,
    cudnnConvolutionFwdAlgoPerf_t* candidates) {
  return rank({*x, *w, *y, *window}, CUDNN_CONVOLUTION_FWD_ALGO_FFT, wanted, count, candidates);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t x, int wanted, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* candidates) {
  return rank({*x, *w, *y, *window}, CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, wanted, count,
              candidates);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t window, cudnnFilterDescriptor_t w, int wanted, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* candidates) {
  return rank({*x, *w, *y, *window}, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, wanted, count,
              candidates);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t /*algorithm*/, size_t* bytes) {
  return measure({*x, *w, *y, *window}, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t x,
    cudnnConvolutionBwdDataAlgo_t /*algorithm*/, size_t* bytes) {
  return measure({*x, *w, *y, *window}, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t window, cudnnFilterDescriptor_t w,
    cudnnConvolutionBwdFilterAlgo_t /*algorithm*/, size_t* bytes) {
  return measure({*x, *w, *y, *window}, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x, const void* x_at,
                                      cudnnFilterDescriptor_t w, const void* w_at,
                                      cudnnConvolutionDescriptor_t window,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta, cudnnTensorDescriptor_t y,
                                      void* y_at) {
  return launch({*x, *w, *y, *window}, {handle, algorithm, alpha, beta, workspace, bytes},
                Written::y, x_at, w_at, y_at);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t w, const void* w_at,
                                           cudnnTensorDescriptor_t y, const void* y_at,
                                           cudnnConvolutionDescriptor_t window,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t x, void* x_at) {
  return launch({*x, *w, *y, *window}, {handle, algorithm, alpha, beta, workspace, bytes},
                Written::x, x_at, w_at, y_at);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             cudnnTensorDescriptor_t x, const void* x_at,
                                             cudnnTensorDescriptor_t y, const void* y_at,
                                             cudnnConvolutionDescriptor_t window,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta,
                                             cudnnFilterDescriptor_t w, void* w_at) {
  return launch({*x, *w, *y, *window}, {handle, algorithm, alpha, beta, workspace, bytes},
                Written::w, x_at, w_at, y_at);
}
