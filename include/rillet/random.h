// Random tensors.
//
// Without any seed, draws differ from one run of the program to the next. With a global seed, an
// op's own seed or both, each op gives a repeatable sequence of draws. Uniform and normal draws are
// then the ones that TensorFlow gives for the same seeds.
//
// The functions in `stateless` depend on their arguments alone.
#pragma once

#include <optional>

#include "rillet/operation.h"

namespace rillet {

/// Sets or removes the global seed, and starts the sequences of eager calls afresh. Nodes and
/// traced functions keep the seeds with which they were made. Those that have none, such as a
/// loaded model's dropout, follow the global one.
RILLET_API void set_random_seed(std::optional<int64_t> seed);

struct RandomOptions {
  /// By default float32, or for integers the dtype of the bounds, or int64 for class numbers.
  std::optional<DType> dtype = {};
  /// The op's own seed.
  std::optional<int64_t> seed = {};
};

/// Uniform in [0, 1), or in [low, high).
RILLET_API Tensor random_uniform(const Operand& shape, const RandomOptions& options = {});
RILLET_API Tensor random_uniform(const Operand& shape, const Operand& low, const Operand& high,
                                 const RandomOptions& options = {});
/// Uniform int32 or int64 in [low, high).
RILLET_API Tensor random_integers(const Operand& shape, const Operand& low, const Operand& high,
                                  const RandomOptions& options = {});
/// Normal, by default with a mean of 0 and a standard deviation of 1.
RILLET_API Tensor random_normal(const Operand& shape, const RandomOptions& options = {});
RILLET_API Tensor random_normal(const Operand& shape, const Operand& mean, const Operand& stddev,
                                const RandomOptions& options = {});
/// The same, but values two or more standard deviations from the mean are drawn again.
RILLET_API Tensor truncated_normal(const Operand& shape, const RandomOptions& options = {});
RILLET_API Tensor truncated_normal(const Operand& shape, const Operand& mean, const Operand& stddev,
                                   const RandomOptions& options = {});
/// The slices of `x` along its first axis, in random order. `dtype` does not apply.
RILLET_API Tensor random_shuffle(const Operand& x, const RandomOptions& options = {});
/// For each row of `logits`, `count` class numbers drawn from its softmax.
RILLET_API Tensor random_categorical(const Operand& logits, const Operand& count,
                                     const RandomOptions& options = {});

/// The same distributions as functions of a last operand, `seed`: a vector of two integers.
namespace stateless {

RILLET_API Tensor random_uniform(const Operand& shape, const Operand& seed,
                                 DType dtype = DType::float32);
RILLET_API Tensor random_integers(const Operand& shape, const Operand& low, const Operand& high,
                                  const Operand& seed);
RILLET_API Tensor random_normal(const Operand& shape, const Operand& seed,
                                DType dtype = DType::float32);
RILLET_API Tensor truncated_normal(const Operand& shape, const Operand& seed,
                                   DType dtype = DType::float32);
RILLET_API Tensor random_shuffle(const Operand& x, const Operand& seed);
RILLET_API Tensor random_categorical(const Operand& logits, const Operand& count,
                                     const Operand& seed);

}  // namespace stateless
}  // namespace rillet
