// Data parallelism: copies of one program, called ranks, each train on a share of the data.
//
// Start the program with `mpirun` or `srun`. Without a launcher there is one rank, and MPI is not
// even loaded. Under one through which the ranks cannot find each other, these functions throw.
// Every rank must make the same calls in the same order, from one thread at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "rillet/dataset.h"
#include "rillet/gradients.h"

namespace rillet::distributed {

/// This process's number, from 0.
RILLET_API int rank();
RILLET_API int num_ranks();

/// This rank's elements. Every rank gets equally many, so the last few may be left out.
RILLET_API Dataset shard(const Dataset& dataset);
/// This rank's consecutive rows of a value that every rank has.
RILLET_API Tensor shard_rows(const Tensor& batch);
/// The ranks' values, joined along the first axis. It undoes `shard_rows`.
RILLET_API Tensor gather_rows(const Tensor& rows);
/// Calls `function` on this rank's rows of `inputs`, and gives each rank the results for all rows.
/// Each input and result must have one row for each example.
RILLET_API std::vector<Tensor> predict(const Function& function, const std::vector<Tensor>& inputs);

/// Gives the variables that hold numbers or strings the values that they have on rank 0.
RILLET_API void broadcast(const std::vector<Variable>& variables);

/// The sum of `x` over the ranks. It takes float32, float64, bfloat16, int32 and int64, may be
/// traced, and has no gradient.
RILLET_API Tensor all_reduce(const Operand& x);

struct ExchangeOptions {
  /// Gradients are sent as soon as this many bytes of them are ready.
  int64_t bucket_bytes = int64_t{4} << 20;
  /// Sends and adds them as bfloat16, which halves float32's bytes and keeps 8 bits of precision.
  bool bfloat16 = false;
};

/// The mean over the ranks of the gradients of `loss`. They are exchanged while the backward pass
/// goes on, in eager code and in a traced function alike. Among several ranks, sparse ones become
/// dense.
///
///     adam.apply_gradients(distributed::mean_gradients(tape, loss, variables), variables);
RILLET_API std::vector<Gradient> mean_gradients(const GradientTape& tape, const Tensor& loss,
                                                const std::vector<Variable>& variables,
                                                const ExchangeOptions& options = {});

}  // namespace rillet::distributed
