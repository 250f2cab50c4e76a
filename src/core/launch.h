// What a launcher of parallel jobs, such as mpirun or srun, has told this process.
#pragma once

#include <optional>
#include <string>

namespace rillet {

struct Launch {
  /// Reads the environment. There is none for a process that is meant to work alone: one without a
  /// launcher, the only one of its job, the script of a Slurm allocation, or any with
  /// RILLET_ALONE=1.
  static std::optional<Launch> detect();

  /// Such as "Slurm".
  std::string launcher;
  /// The variable that gave it away, such as "SLURM_STEP_NUM_TASKS=4".
  std::string evidence;
  int rank = 0;
  /// Some launchers leave these two for MPI to tell.
  std::optional<int> num_ranks = {};
  std::optional<int> local_rank = {};
  /// Whether it lets an MPI library find the other ranks.
  bool serves_mpi = false;
  /// Whether it does so in a way that Open MPI knows.
  bool serves_open_mpi = false;
};

/// The number of the GPU that this process uses unless it is told one, among the `count` it sees.
int default_gpu(int count);

}  // namespace rillet
