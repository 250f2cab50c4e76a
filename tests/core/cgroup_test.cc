#include "core/cgroup.h"

#include <gtest/gtest.h>

#include "formats/test_files.h"

namespace rillet::testing {
namespace {

TEST(Cgroup, GivesTheTightestQuotaAboveTheProcess) {
  const TemporaryFolder root;
  EXPECT_EQ(system::cgroup_cores(root.path("")), std::nullopt);
  root.write("proc/self/cgroup", "0::/system.slice/a:b.service/worker\n");
  root.write("sys/fs/cgroup/system.slice/a:b.service/worker/cpu.max", "max 100000\n");
  EXPECT_EQ(system::cgroup_cores(root.path("")), std::nullopt);
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(system::cgroup_cores(root.path("")), 8);
  root.write("sys/fs/cgroup/system.slice/a:b.service/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/user.slice/cpu.max", "100000 100000\n");
  EXPECT_EQ(system::cgroup_cores(root.path("")), 3);
}

TEST(Cgroup, ReadsVersion1AlsoInAContainer) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/1f\n0::/\n");
  const auto grant = [&](const std::string& group, const char* quota) {
    root.write("sys/fs/cgroup/cpu/" + group + "cpu.cfs_quota_us", quota);
    root.write("sys/fs/cgroup/cpu/" + group + "cpu.cfs_period_us", "100000\n");
  };
  grant("other/", "100000\n");
  grant("", "400000\n");
  EXPECT_EQ(system::cgroup_cores(root.path("")), 4);
  grant("", "-1\n");
  grant("docker/1f/", "200000\n");
  EXPECT_EQ(system::cgroup_cores(root.path("")), 2);
}

}  // namespace
}  // namespace rillet::testing
