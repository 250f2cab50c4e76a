// cuBLASLt's matrices are column-major, so to it a row-major one is the transpose. It is therefore
// asked for c' = b' a', with the operands swapped.
#include <algorithm>
#include <array>
#include <numeric>

#include "libraries.h"

namespace rillet::cuda {
namespace {

// What NVIDIA recommends from Hopper on.
constexpr uint64_t kMostWorkspaceBytes = uint64_t{32} << 20U;
constexpr int64_t kBlockAlignment = 256;
// Its kernels count matrices along an axis of the grid that ends here.
constexpr int64_t kLargestBatch = 65535;

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(
      status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::resource_exhausted : ErrorCode::internal,
      std::string(call) + " failed: " + cublasLtGetStatusString(status));
}

template <class T>
void set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name, T value) {
  check(cublasLtMatrixLayoutSetAttribute(layout, name, &value, sizeof value),
        "cublasLtMatrixLayoutSetAttribute");
}

template <class T>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name, T value) {
  check(cublasLtMatmulDescSetAttribute(operation, name, &value, sizeof value),
        "cublasLtMatmulDescSetAttribute");
}

template <class T>
void set(cublasLtMatmulPreference_t wishes, cublasLtMatmulPreferenceAttributes_t name, T value) {
  check(cublasLtMatmulPreferenceSetAttribute(wishes, name, &value, sizeof value),
        "cublasLtMatmulPreferenceSetAttribute");
}

cudaDataType_t data_type(const Product& product) {
  if (product.dtype == DType::float16) return CUDA_R_16F;
  if (product.dtype == DType::bfloat16) return CUDA_R_16BF;
  return product.dtype == DType::float32 ? CUDA_R_32F : CUDA_R_64F;
}

int64_t element_bytes(const Product& product) {
  return product.dtype == DType::float64 ? 8 : product.dtype == DType::float32 ? 4 : 2;
}

cublasComputeType_t arithmetic_of(const Product& product) {
  if (product.dtype == DType::float64) return CUBLAS_COMPUTE_64F;
  if (product.rounding == Rounding::bfloat16) return CUBLAS_COMPUTE_32F_FAST_16BF;
  return product.rounding == Rounding::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasLtEpilogue_t epilogue_of(const Product& product) {
  if (product.has_bias)
    return product.has_relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  return product.has_relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
}

// The bytes from the first element of an operand to the end of its last.
int64_t extent_of(const Product& product, const Matrices& matrices, int64_t rows, int64_t columns) {
  if (matrices.is_transposed) std::swap(rows, columns);
  return element_bytes(product) *
         ((product.batch - 1) * matrices.batch_stride + (rows - 1) * matrices.row_stride + columns);
}

// For an operand that is `rows` by `columns` in the product.
Layout layout_of(const Product& product, const Matrices& matrices, int64_t rows, int64_t columns) {
  if (matrices.is_transposed) std::swap(rows, columns);
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, data_type(product), columns, rows, matrices.row_stride),
        "cublasLtMatrixLayoutCreate");
  Layout owner(layout);
  set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(product.batch));
  set<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.batch_stride);
  return owner;
}

// Of the start of every row.
uint32_t alignment_of(const Product& product, const Matrices& matrices) {
  const int64_t elements =
      std::gcd(matrices.offset, std::gcd(matrices.row_stride, matrices.batch_stride));
  return static_cast<uint32_t>(std::gcd(kBlockAlignment, elements * element_bytes(product)));
}

class Matmul final : public Routine {
 public:
  Matmul(Context& context, cublasLtHandle_t handle, const Product& product)
      : context_(context),
        handle_(handle),
        product_(product),
        result_{false, product.n, product.m * product.n},
        a_(layout_of(product, product.a, product.m, product.k)),
        b_(layout_of(product, product.b, product.k, product.n)),
        c_(layout_of(product, result_, product.m, product.n)) {
    const cudaDataType_t factor_type = product.dtype == DType::float64 ? CUDA_R_64F : CUDA_R_32F;
    cublasLtMatmulDesc_t operation = nullptr;
    check(cublasLtMatmulDescCreate(&operation, arithmetic_of(product), factor_type),
          "cublasLtMatmulDescCreate");
    operation_.reset(operation);
    set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA,
                 product.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB,
                 product.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(product));
    // The search looks only at how this address is aligned.
    if (product.has_bias)
      set<uintptr_t>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, kBlockAlignment);
  }

  bool choose_algorithm() {
    cublasLtMatmulPreference_t wishes = nullptr;
    check(cublasLtMatmulPreferenceCreate(&wishes), "cublasLtMatmulPreferenceCreate");
    const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(wishes);
    set<uint64_t>(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspaceBytes);
    set<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                  alignment_of(product_, product_.b));
    set<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                  alignment_of(product_, product_.a));
    set<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                  alignment_of(product_, result_));
    set<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
                  alignment_of(product_, result_));
    // The other schemes keep partial sums in the type of the result.
    if (element_bytes(product_) < 4) {
      set<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                    CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    }
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), b_.get(), a_.get(), c_.get(),
                                       c_.get(), wishes, 1, &choice_, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    check(status, "cublasLtMatmulAlgoGetHeuristic");
    return found > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
  }

  size_t workspace_bytes() const override { return choice_.workspaceSize; }

  void launch(const Operands& operands, void* c, void* workspace) const override {
    const auto [a, b, bias] = operands;
    const Context::Use use(context_);  // Its lock also guards the operation.
    if (product_.has_bias) set(operation_.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    const Factors factors(product_.dtype);
    check(cublasLtMatmul(handle_, operation_.get(), factors.alpha, b, b_.get(), a, a_.get(),
                         factors.beta, c, c_.get(), c, c_.get(), &choice_.algo, workspace,
                         choice_.workspaceSize, context_.stream()),
          "cublasLtMatmul");
  }

 private:
  Context& context_;
  cublasLtHandle_t handle_;
  Product product_;
  Matrices result_;
  Layout a_;
  Layout b_;
  Layout c_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  cublasLtMatmulHeuristicResult_t choice_ = {};
};

// A batch that is too large, as parts of the largest size and a last one that may be smaller.
class MatmulInParts final : public Routine {
 public:
  MatmulInParts(const Product& product, std::unique_ptr<const Routine> full,
                std::unique_ptr<const Routine> last)
      : product_(product), full_(std::move(full)), last_(std::move(last)) {}

  size_t workspace_bytes() const override {
    return std::max(full_->workspace_bytes(), last_->workspace_bytes());
  }

  void launch(const Operands& operands, void* c, void* workspace) const override {
    const auto [a, b, bias] = operands;
    for (int64_t first = 0; first < product_.batch; first += kLargestBatch) {
      const int64_t step = first * element_bytes(product_);
      (first + kLargestBatch < product_.batch ? full_ : last_)
          ->launch({static_cast<const std::byte*>(a) + step * product_.a.batch_stride,
                    static_cast<const std::byte*>(b) + step * product_.b.batch_stride, bias},
                   static_cast<std::byte*>(c) + step * product_.m * product_.n, workspace);
    }
  }

 private:
  Product product_;
  std::unique_ptr<const Routine> full_;
  std::unique_ptr<const Routine> last_;
};

// NVIDIA does not say what the ReLU of an epilogue makes of a NaN, so this runs the algorithm on
// operands that are all NaN. It says no if there is no memory to try.
bool relu_keeps_nans(Context& context, const Routine& routine, const Product& it) {
  const auto aligned = [](int64_t bytes) {
    return (bytes + kBlockAlignment - 1) / kBlockAlignment * kBlockAlignment;
  };
  const int64_t operand_bytes =
      aligned(std::max(extent_of(it, it.a, it.m, it.k), extent_of(it, it.b, it.k, it.n)));
  const int64_t result_bytes = aligned(it.batch * it.m * it.n * element_bytes(it));
  CUdeviceptr block = 0;
  if (cuMemAlloc(&block, operand_bytes + result_bytes + routine.workspace_bytes()) != CUDA_SUCCESS)
    return false;
  const std::shared_ptr<std::byte> nans(
      reinterpret_cast<std::byte*>(block),  // NOLINT(performance-no-int-to-ptr)
      [&context, block](std::byte*) { context.when_idle([block] { cuMemFree(block); }); });
  std::byte* const result = nans.get() + operand_bytes;
  cuda::check(cuMemsetD8Async(block, 0xff, operand_bytes, context.stream()), "cuMemsetD8Async");
  routine.launch({nans.get(), nans.get(), nans.get()}, result, result + result_bytes);
  uint64_t bits = 0;
  cuda::check(cuMemcpyDtoHAsync(&bits, on_device(result), element_bytes(it), context.stream()),
              "cuMemcpyDtoHAsync");
  cuda::check(cuStreamSynchronize(context.stream()), "a trial of cublasLtMatmul");
  return bits != 0;  // The result is either a NaN or 0.
}

}  // namespace

std::unique_ptr<const Routine> Cublas::find(const Product& it) {
  if (it.batch > kLargestBatch) return find_in_parts(it);
  if (std::max({it.m, it.n, it.k, it.a.row_stride, it.b.row_stride}) > INT32_MAX) return nullptr;
  const Context::Use use(context_);
  if (handle_ == nullptr) check(cublasLtCreate(&handle_), "cublasLtCreate");
  auto matmul = std::make_unique<Matmul>(context_, handle_, it);
  if (!matmul->choose_algorithm()) return nullptr;
  return !it.has_relu || relu_keeps_nans(context_, *matmul, it) ? std::move(matmul) : nullptr;
}

std::unique_ptr<const Routine> Cublas::find_in_parts(const Product& whole) {
  Product part = whole;
  part.batch = kLargestBatch;
  std::unique_ptr<const Routine> full = find(part);
  part.batch = (whole.batch - 1) % kLargestBatch + 1;
  std::unique_ptr<const Routine> last = find(part);
  if (full == nullptr || last == nullptr) return nullptr;
  return std::make_unique<MatmulInParts>(whole, std::move(full), std::move(last));
}

}  // namespace rillet::cuda
