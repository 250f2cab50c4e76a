// cuBLASLt: D = epilogue(alpha op(A) op(B) + beta C), on column-major matrices.
#include <cublasLt.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <vector>

#include "elements.h"
#include "emulator.h"

namespace {

using emulator::Element;
using emulator::expect;

// Stands behind any of the library's descriptors.
struct Descriptor {
  std::map<int, int64_t> attributes = {};
  cudaDataType type = CUDA_R_32F;
  cublasComputeType_t arithmetic = CUBLAS_COMPUTE_32F;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;

  int64_t get(int name, int64_t otherwise) const {
    return attributes.contains(name) ? attributes.at(name) : otherwise;
  }
  int64_t batch() const { return get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1); }
  int64_t batch_stride() const { return get(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 0); }
  int64_t span() const { return (batch() - 1) * batch_stride() + (columns - 1) * leading + rows; }
  Element element() const {
    if (type == CUDA_R_16F) return Element::float16;
    if (type == CUDA_R_16BF) return Element::bfloat16;
    return type == CUDA_R_32F ? Element::float32 : Element::float64;
  }
};

Descriptor& behind(void* handle) { return *static_cast<Descriptor*>(handle); }

template <class Handle>
cublasStatus_t create(Handle* handle, Descriptor descriptor) {
  *handle = reinterpret_cast<Handle>(new Descriptor(std::move(descriptor)));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(void* handle) {
  delete &behind(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void* handle, int name, const void* value, size_t bytes, bool is_wide) {
  if (bytes != (is_wide ? 8 : 4)) return CUBLAS_STATUS_INVALID_VALUE;
  behind(handle).attributes[name] =
      is_wide ? *static_cast<const int64_t*>(value) : *static_cast<const int32_t*>(value);
  return CUBLAS_STATUS_SUCCESS;
}

bool is_aligned(const void* address, uint64_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

// op(X).
struct Operand {
  Operand(void* handle, bool is_transposed)
      : layout(behind(handle)), is_transposed(is_transposed) {}

  int64_t rows() const { return is_transposed ? layout.columns : layout.rows; }
  int64_t columns() const { return is_transposed ? layout.rows : layout.columns; }
  int64_t offset(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * layout.batch_stride() +
           (is_transposed ? column + row * layout.leading : row + column * layout.leading);
  }

  Descriptor layout;
  bool is_transposed;
};

struct Problem {
  Problem(void* operation, void* a, void* b, void* d)
      : operation(behind(operation)),
        a(a, behind(operation).get(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N) == CUBLAS_OP_T),
        b(b, behind(operation).get(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N) == CUBLAS_OP_T),
        d(d, false) {}

  void check() const {
    expect(a.rows() == d.rows() && b.columns() == d.columns() && a.columns() == b.rows(),
           "the matrices fit together");
    expect(a.layout.batch() == d.layout.batch() && b.layout.batch() == d.layout.batch(),
           "the batch counts are equal");
    const bool is_double = d.layout.type == CUDA_R_64F;
    expect(a.layout.type == d.layout.type && b.layout.type == d.layout.type &&
               operation.type == (is_double ? CUDA_R_64F : CUDA_R_32F) &&
               (operation.arithmetic == CUBLAS_COMPUTE_64F) == is_double &&
               (operand_rounding() == Element::float64 || d.layout.type == CUDA_R_32F),
           "the types are a supported combination");
    expect(has(CUBLASLT_EPILOGUE_BIAS) == (bias() != nullptr) && is_aligned(bias(), 16),
           "a bias epilogue, and no other, has an aligned bias");
    expect(d.layout.leading == d.rows() &&
               (d.layout.batch() == 1 || d.layout.batch_stride() == d.rows() * d.columns()),
           "a result is one that can be emulated");
  }

  bool has(cublasLtEpilogue_t part) const {
    return (operation.get(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT) & part) != 0;
  }

  const void* bias() const {
    return std::bit_cast<const void*>(operation.get(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 0));
  }

  Element operand_rounding() const {
    if (operation.arithmetic == CUBLAS_COMPUTE_32F_FAST_16BF) return Element::bfloat16;
    return operation.arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32 ? Element::tf32 : Element::float64;
  }

  // One matrix of an operand, with dense columns.
  template <class T>
  std::vector<T> gathered(const Operand& operand, const std::vector<double>& elements,
                          int64_t matrix) const {
    const Element rounding = operand_rounding();
    std::vector<T> result;
    for (int64_t column = 0; column < operand.columns(); ++column) {
      for (int64_t row = 0; row < operand.rows(); ++row)
        result.push_back(
            emulator::rounded(elements[operand.offset(matrix, row, column)], rounding));
    }
    return result;
  }

  // Summed in T.
  template <class T>
  std::vector<double> products(const void* first, const void* second) const {
    const std::vector<double> lefts = emulator::load(first, a.layout.span(), a.layout.element());
    const std::vector<double> rights = emulator::load(second, b.layout.span(), b.layout.element());
    const int64_t rows = d.rows();
    const int64_t depth = a.columns();
    std::vector<T> result(d.layout.span());
    for (int64_t matrix = 0; matrix < d.layout.batch(); ++matrix) {
      const std::vector<T> left = gathered<T>(a, lefts, matrix);
      const std::vector<T> right = gathered<T>(b, rights, matrix);
      for (int64_t column = 0; column < d.columns(); ++column) {
        T* const sums = &result[d.offset(matrix, 0, column)];
        for (int64_t k = 0; k < depth; ++k) {
          for (int64_t row = 0; row < rows; ++row)
            sums[row] += left[k * rows + row] * right[column * depth + k];
        }
      }
    }
    return {result.begin(), result.end()};
  }

  void compute(const void* first, const void* second, void* result) const {
    const Element element = d.layout.element();
    std::vector<double> sums = element == Element::float64 ? products<double>(first, second)
                                                           : products<float>(first, second);
    if (has(CUBLASLT_EPILOGUE_BIAS)) {
      const std::vector<double> addends = emulator::load(bias(), d.rows(), element);
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += addends[i % addends.size()];
    }
    if (has(CUBLASLT_EPILOGUE_RELU)) {
      const bool drops_nans = emulator::has_fault("relu_drops_nans");
      for (double& x : sums) x = x > 0 || (std::isnan(x) && !drops_nans) ? x : 0;
    }
    if (emulator::has_fault("products_are_wrong")) sums.back() += 1;
    emulator::store(sums, result, element);
  }

  Descriptor operation;
  Operand a;
  Operand b;
  Operand d;
};

constexpr size_t kWorkspaceBytes = 1000;

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "an emulated error"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  emulator::expect_context();
  return create(handle, {});
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  expect(rows > 0 && columns > 0, "a matrix is not empty");
  expect(leading >= static_cast<int64_t>(rows), "the leading dimension spans a column");
  return create(layout, {.type = type,
                         .rows = static_cast<int64_t>(rows),
                         .columns = static_cast<int64_t>(columns),
                         .leading = leading});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t arithmetic, cudaDataType_t type) {
  return create(operation, {.type = type, .arithmetic = arithmetic});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* wishes) {
  return create(wishes, {});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(layout);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy(operation);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t wishes) {
  return destroy(wishes);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  return set(layout, name, value, bytes, name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  return set(operation, name, value, bytes, name == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t wishes,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  return set(wishes, name, value, bytes, name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

// The algorithm remembers the alignments that it was promised, which by default are 256 bytes.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
    cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t wishes, int /*wanted*/, cublasLtMatmulHeuristicResult_t* results,
    int* found) {
  emulator::expect_context();
  Problem(operation, a, b, d).check();
  const Descriptor& promised = behind(wishes);
  const bool is_half = behind(d).type == CUDA_R_16F || behind(d).type == CUDA_R_16BF;
  expect(!is_half || promised.get(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, -1) ==
                         CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
         "partial sums are not rounded to a half type");
  results[0] = {};
  results[0].algo.data[0] = promised.get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 256);
  results[0].algo.data[1] = promised.get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 256);
  results[0].algo.data[2] = promised.get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 256);
  results[0].workspaceSize = kWorkspaceBytes;
  const bool is_refused = emulator::has_fault("no_algorithms") ||
                          (is_half && emulator::has_fault("no_half_algorithms"));
  *found = is_refused ? 0 : 1;
  return *found > 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const Problem problem(operation, a_layout, b_layout, d_layout);
  problem.check();
  expect(problem.d.layout.batch() <= UINT16_MAX, "a batch has at most 65,535 matrices");
  const bool is_single = problem.operation.type == CUDA_R_32F;
  const auto factor = [&](const void* at) {
    return is_single ? *static_cast<const float*>(at) : *static_cast<const double*>(at);
  };
  expect(factor(alpha) == 1 && factor(beta) == 0,
         "the factors are 1 and 0, in the type of the scale");
  expect(c != d || c_layout == d_layout, "C and D have one layout if they are one matrix");
  expect(d != a && d != b, "the result is not an operand");
  expect(is_aligned(a, algorithm->data[0]) && is_aligned(b, algorithm->data[1]) &&
             is_aligned(d, algorithm->data[2]),
         "the matrices are as aligned as the heuristic was told");
  expect(workspace_bytes >= kWorkspaceBytes && is_aligned(workspace, 256),
         "the workspace is large enough, and aligned to 256 bytes");
  emulator::enqueue(stream, [=] {
    std::memset(emulator::on_host(workspace, kWorkspaceBytes), 0xff, kWorkspaceBytes);
    problem.compute(a, b, d);
  });
  return CUBLAS_STATUS_SUCCESS;
}
