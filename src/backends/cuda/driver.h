// What the back end needs from NVIDIA's libraries. The module librillet_cuda.so provides it, so
// that nothing else links them. The module links no part of Rillet, and throws `Error`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rillet/dtype.h"
#include "rillet/error.h"

namespace rillet::cuda {

/// The threads in a block of any generated kernel.
inline constexpr int kBlockThreads = 256;

/// Where the matrices of an operand are, in elements. Each has contiguous rows.
struct Matrices {
  /// Whether the operand is the transpose of what is stored.
  bool is_transposed = false;
  int64_t row_stride = 0;
  int64_t batch_stride = 0;
  /// From the start of an aligned block to the address that a launch passes.
  int64_t offset = 0;
};

/// What the float32 operands of a product may be rounded to.
enum class Rounding : uint8_t { none, tf32, bfloat16 };

/// c[batch, m, n] = a[batch, m, k] b[batch, k, n], in a floating type. c is dense. float16 and
/// bfloat16 are summed in float32, and rounded at the end.
struct Product {
  DType dtype;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  Matrices a;
  Matrices b;
  Rounding rounding;
  /// Whether a third operand, [n], is added to each row.
  bool has_bias = false;
  /// Whether negative results then become 0. A NaN stays.
  bool has_relu = false;
};

/// In the same types, over two or three spatial axes, on dense arrays.
struct Convolution {
  /// Its operands are (input, filter), (output, filter) and (input, output).
  enum class Pass : uint8_t { forward, input_gradient, filter_gradient };

  Pass pass;
  DType dtype;
  std::vector<int64_t> input;   ///< [batch, spatial..., in]
  std::vector<int64_t> filter;  ///< [out, spatial..., in / groups]
  std::vector<int64_t> output;  ///< [batch, spatial..., out]
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> padding;  ///< The same at both ends.
  bool tf32;
  bool winograd;
};

/// A library's algorithm for one product or convolution. It gives the same bits in every run.
class Routine {
 public:
  /// Only a product with a bias has a third.
  using Operands = std::array<const void*, 3>;

  virtual ~Routine() = default;
  virtual size_t workspace_bytes() const = 0;
  virtual void launch(const Operands& operands, void* result, void* workspace) const = 0;
};

/// Compiled kernels, whose parameters are all pointers.
class Code {
 public:
  virtual ~Code() = default;
  virtual void launch(size_t kernel, int64_t blocks, std::span<void*> pointers) const = 0;
};

/// One GPU, and the one stream on which all its work is queued. Many threads may use it at once.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Null if the memory is used up.
  virtual void* allocate(size_t bytes) = 0;
  /// Waits for the stream first.
  virtual void free(void* block) noexcept = 0;
  // These three return when the stream has finished.
  virtual void upload(const void* from, void* to, size_t bytes) = 0;
  virtual void download(const void* from, void* to, size_t bytes) = 0;
  virtual void wait() = 0;
  /// Queues a copy within the GPU.
  virtual void copy(const void* from, void* to, size_t bytes) = 0;

  /// Captures what `enqueue` launches as a graph. The result launches that. It is empty if the
  /// capture failed, and then nothing has been queued.
  virtual std::function<void()> record(const std::function<void()>& enqueue) = 0;

  virtual std::unique_ptr<const Code> compile(const std::string& source,
                                              std::span<const std::string> kernels) = 0;
  // These two give null if the library has no algorithm for the request, and throw if it is broken.
  virtual std::unique_ptr<const Routine> find(const Product& product) = 0;
  virtual std::unique_ptr<const Routine> find(const Convolution& convolution) = 0;

  /// Joins the GPUs of all ranks. `share` must overwrite some bytes with those of rank 0.
  virtual void join(int rank, int ranks, const std::function<void(void*, size_t)>& share) = 0;
  /// Queues a sum over them, of float32, float64, bfloat16, int32 or int64.
  virtual void sum_over_ranks(DType dtype, const void* from, void* to, size_t count) = 0;
};

struct GpuDescription {
  std::string model;
  size_t memory_bytes = 0;
};

/// The machine's GPUs. It and its drivers last as long as the process.
class Platform {
 public:
  virtual ~Platform() = default;
  virtual const std::vector<GpuDescription>& gpus() const = 0;
  virtual Driver* open(int gpu) = 0;
};

}  // namespace rillet::cuda

extern "C" RILLET_API rillet::cuda::Platform* rillet_open_cuda();
