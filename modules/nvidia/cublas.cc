// cuBLASLt's matrices are column-major, so to it a row-major one is the transpose. It is therefore
// asked for c' = b' a', with the operands swapped.
#include <algorithm>
#include <numeric>

#include "libraries.h"

namespace rillet::cuda {
namespace {

// What NVIDIA recommends from Hopper on.
constexpr uint64_t kMostWorkspaceBytes = uint64_t{32} << 20U;
constexpr int64_t kBlockAlignment = 256;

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
  return product.dtype == DType::float32 ? CUDA_R_32F : CUDA_R_64F;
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
  return static_cast<uint32_t>(
      std::gcd(kBlockAlignment, elements * (product.dtype == DType::float32 ? 4 : 8)));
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
    const cublasComputeType_t arithmetic = product.dtype == DType::float64 ? CUBLAS_COMPUTE_64F
                                           : product.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                          : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t operation = nullptr;
    check(cublasLtMatmulDescCreate(&operation, arithmetic, data_type(product)),
          "cublasLtMatmulDescCreate");
    operation_.reset(operation);
    set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA,
                 product.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB,
                 product.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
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
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), b_.get(), a_.get(), c_.get(),
                                       c_.get(), wishes, 1, &choice_, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    check(status, "cublasLtMatmulAlgoGetHeuristic");
    return found > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
  }

  size_t workspace_bytes() const override { return choice_.workspaceSize; }

  void launch(const void* a, const void* b, void* c, void* workspace) const override {
    const Context::Use use(context_);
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

}  // namespace

std::unique_ptr<const Routine> Cublas::find(const Product& it) {
  if (std::max({it.batch, it.m, it.n, it.k, it.a.row_stride, it.b.row_stride}) > INT32_MAX)
    return nullptr;
  const Context::Use use(context_);
  if (handle_ == nullptr) check(cublasLtCreate(&handle_), "cublasLtCreate");
  auto matmul = std::make_unique<Matmul>(context_, handle_, it);
  return matmul->choose_algorithm() ? std::move(matmul) : nullptr;
}

}  // namespace rillet::cuda
