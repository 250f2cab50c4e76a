#include "core/launch.h"

#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "core/check.h"

namespace rillet {
namespace {

/// A launcher's environment variables. It may lack any of them.
struct Launcher {
  const char* name;
  const char* num_ranks;
  const char* rank;
  const char* local_rank;
};

// Launchers nest, as mpirun does in a Slurm job, and then the inner one counts. So it comes first.
constexpr std::array kLaunchers = std::to_array<Launcher>({
    {"Open MPI", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"MVAPICH", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK"},
    {"torchrun", "WORLD_SIZE", "RANK", "LOCAL_RANK"},
    {"Horovod", "HOROVOD_SIZE", "HOROVOD_RANK", "HOROVOD_LOCAL_RANK"},
    {"MPICH, Intel MPI or another PMI launcher", "PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID"},
    {"Flux", "FLUX_JOB_SIZE", "FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID"},
    {"jsrun", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_LOCAL_RANK"},
    {"Slurm", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"},
    {"Slurm", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID"},
    // These tell no number of ranks.
    {"PALS", nullptr, "PALS_RANKID", "PALS_LOCAL_RANKID"},
    {"aprun", nullptr, "ALPS_APP_PE", nullptr},
    {"MPICH or Intel MPI", nullptr, "PMI_ID", nullptr},
    {"a PMI launcher", nullptr, "PMI_RANK", "PMI_LOCAL_RANK"},
    {"a PMIx launcher", nullptr, "PMIX_RANK", nullptr},
});

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

std::optional<int> count_in(const char* variable) {
  const char* text = variable != nullptr ? std::getenv(variable) : nullptr;
  if (text == nullptr) return std::nullopt;
  int count = 0;
  const char* const end = text + std::strlen(text);
  const auto [stop, error] = std::from_chars(text, end, count);
  return error == std::errc() && stop == end && count >= 0 ? std::optional(count) : std::nullopt;
}

/// A batch script and an interactive shell see the allocation's number of tasks, but run once.
bool is_slurm_script_or_shell() {
  if (count_in("SLURM_PROCID").value_or(0) > 0) return false;
  if (is_set("SLURM_PTY_PORT") || !is_set("SLURM_PROCID")) return true;
  // Slurm's own steps have numbers beyond those of an int.
  const bool is_in_step = count_in("SLURM_STEP_NUM_TASKS") || count_in("SLURM_STEP_ID");
  return is_set("SLURM_JOB_ID") && !is_in_step;
}

bool has_started_this_process(const Launcher& launcher) {
  if (launcher.num_ranks == nullptr) return count_in(launcher.rank).has_value();
  if (!count_in(launcher.num_ranks)) return false;
  // A name as common as WORLD_SIZE says nothing by itself.
  return std::string_view(launcher.name) != "torchrun" || count_in(launcher.rank);
}

/// A launcher that speaks another's protocol still has its own name for the local rank.
std::optional<int> local_rank_under(const Launcher& launcher) {
  for (const Launcher* outer = &launcher; outer != kLaunchers.data() + kLaunchers.size(); ++outer) {
    if (const std::optional<int> rank = count_in(outer->local_rank)) return rank;
  }
  return std::nullopt;
}

Launch launch_by(const Launcher& launcher) {
  const char* telling = launcher.num_ranks != nullptr ? launcher.num_ranks : launcher.rank;
  const bool has_pmi = is_set("PMI_RANK") || is_set("PMI_ID") || is_set("PMI_SIZE");
  const bool is_scheduler = is_set("SLURM_STEP_ID") || is_set("FLUX_JOB_ID");
  const bool is_hydra = is_set("MPI_LOCALNRANKS");
  const bool serves_open_mpi = is_set("OMPI_COMM_WORLD_SIZE") || is_set("PMIX_RANK") ||
                               is_set("ALPS_APP_PE") || (has_pmi && is_scheduler && !is_hydra);
  return {.launcher = launcher.name,
          .evidence = fmt::format("{}={}", telling, *count_in(telling)),
          .rank = count_in(launcher.rank).value_or(0),
          .num_ranks = count_in(launcher.num_ranks),
          .local_rank = local_rank_under(launcher),
          .serves_mpi =
              serves_open_mpi || has_pmi || is_set("MV2_COMM_WORLD_SIZE") || is_set("PALS_RANKID"),
          .serves_open_mpi = serves_open_mpi};
}

}  // namespace

std::optional<Launch> Launch::detect() {
  if (count_in("RILLET_ALONE") == 1) return std::nullopt;
  for (const Launcher& launcher : kLaunchers) {
    if (!has_started_this_process(launcher)) continue;
    const bool is_slurm = std::string_view(launcher.name) == "Slurm";
    if (is_slurm && is_slurm_script_or_shell()) return std::nullopt;
    Launch launch = launch_by(launcher);
    if (launch.num_ranks.value_or(2) < 2) return std::nullopt;
    return launch;
  }
  return std::nullopt;
}

int default_gpu(int count) {
  const std::optional<Launch> launch = Launch::detect();
  // A scheduler may show each rank just the GPU that is its own.
  if (!launch || (count == 1 && is_set("CUDA_VISIBLE_DEVICES"))) return 0;
  if (!launch->local_rank) {
    fail(ErrorCode::failed_precondition,
         "{} does not say which rank of its machine this is, so choose a GPU for each",
         launch->launcher);
  }
  if (*launch->local_rank >= count) {
    fail(ErrorCode::failed_precondition,
         "there is no gpu:{}: this machine has {}, and each rank needs one of its own",
         *launch->local_rank, count);
  }
  return *launch->local_rank;
}

}  // namespace rillet
