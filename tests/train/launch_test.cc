#include "core/launch.h"

#include <cstdlib>
#include <map>

#include "api/tensor_checks.h"

namespace rillet::testing {
namespace {

/// Sets variables that were not set, for as long as it lives.
class Environment {
 public:
  Environment(std::initializer_list<std::pair<const std::string, std::string>> variables)
      : variables_(variables) {
    for (const auto& [name, value] : variables_) setenv(name.c_str(), value.c_str(), 1);
  }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() {
    for (const auto& [name, value] : variables_) unsetenv(name.c_str());
  }

 private:
  std::map<std::string, std::string> variables_;
};

/// What the process takes itself for.
std::string launch_in(const Environment& /*environment*/) {
  const std::optional<Launch> launch = Launch::detect();
  if (!launch) return "alone";
  return launch->evidence + ", local rank " +
         (launch->local_rank ? std::to_string(*launch->local_rank) : "unknown");
}

TEST(Launch, RecognisesLaunchers) {
  EXPECT_EQ(launch_in({{"OMPI_COMM_WORLD_SIZE", "4"}, {"OMPI_COMM_WORLD_LOCAL_RANK", "1"}}),
            "OMPI_COMM_WORLD_SIZE=4, local rank 1");
  EXPECT_EQ(launch_in({{"PMI_SIZE", "2"}, {"PMI_RANK", "1"}, {"MPI_LOCALRANKID", "1"}}),
            "PMI_SIZE=2, local rank 1");
  EXPECT_EQ(launch_in({{"PMIX_RANK", "3"}}), "PMIX_RANK=3, local rank unknown");
  EXPECT_EQ(launch_in({{"WORLD_SIZE", "2"}, {"RANK", "0"}, {"LOCAL_RANK", "0"}}),
            "WORLD_SIZE=2, local rank 0");
  EXPECT_EQ(launch_in({{"WORLD_SIZE", "2"}}), "alone");
  EXPECT_EQ(launch_in({{"PMI_SIZE", "1"}, {"PMI_RANK", "0"}}), "alone");
  EXPECT_EQ(launch_in({{"PMI_SIZE", "2"}, {"RILLET_ALONE", "1"}}), "alone");
}

TEST(Launch, TellsSlurmsTasksFromItsScriptsAndShells) {
  const Environment job = {{"SLURM_JOB_ID", "7"}, {"SLURM_NTASKS", "4"}};
  EXPECT_EQ(launch_in({}), "alone");
  const Environment first = {{"SLURM_PROCID", "0"}, {"SLURM_LOCALID", "0"}};
  EXPECT_EQ(launch_in({}), "alone");
  EXPECT_EQ(launch_in({{"SLURM_STEP_ID", "4294967290"}}), "alone");
  EXPECT_EQ(launch_in({{"SLURM_STEP_NUM_TASKS", "1"}, {"PMIX_RANK", "0"}}), "alone");
  EXPECT_EQ(launch_in({{"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PTY_PORT", "1"}}), "alone");
  EXPECT_EQ(launch_in({{"SLURM_STEP_NUM_TASKS", "4"}}), "SLURM_STEP_NUM_TASKS=4, local rank 0");
  EXPECT_EQ(launch_in({{"SLURM_STEP_NUM_TASKS", "4"}, {"PMI_SIZE", "4"}}),
            "PMI_SIZE=4, local rank 0");
  EXPECT_EQ(launch_in({{"SLURM_STEP_NUM_TASKS", "4"}, {"OMPI_COMM_WORLD_SIZE", "1"}}), "alone");
}

TEST(Launch, GivesEachRankItsOwnGpu) {
  const Environment visible = {{"CUDA_VISIBLE_DEVICES", "3"}};
  EXPECT_EQ(default_gpu(4), 0);
  const Environment task = {{"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PROCID", "2"}};
  EXPECT_FAILS(default_gpu(4), "choose a GPU for each");
  const Environment local = {{"SLURM_LOCALID", "2"}};
  EXPECT_EQ(default_gpu(4), 2);
  EXPECT_EQ(default_gpu(1), 0);
  EXPECT_FAILS(default_gpu(2), "each rank needs one of its own");
}

}  // namespace
}  // namespace rillet::testing
