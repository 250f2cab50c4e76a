#include <gtest/gtest.h>

#include "api/tensor_checks.h"
#include "formats/samples/samples.h"
#include "rillet/limits.h"

namespace rillet::testing {
namespace {

TEST(StableHlo, GivesWhatJaxDoes) {
  const std::vector found = run_program(sample_file("program.mlirbc")).to_vector<float>();
  EXPECT_NEAR(found[0], 11.1016, 1e-4);
  EXPECT_NEAR(found[1], 8.31255, 1e-4);
}

TEST(StableHlo, NamesBothVersionsForANewerProgram) {
  std::string program = sample_file("program.mlirbc");
  program[program.find("StableHLO_v") + std::size("StableHLO_v") - 1] = '7';
  EXPECT_FAILS(run_program(program), "StableHLO 7.");
  EXPECT_FAILS(run_program(program), "up to 1.20");
}

TEST(StableHlo, ADamagedProgramRunsOrIsAnError) {
  const std::string whole = sample_file("program.mlirbc");
  int refused = 0;
  for (size_t place = 0; place < whole.size(); place += 5) {
    std::string program = whole;
    program[place] = static_cast<char>(program[place] ^ (1 << place % 8));
    try {
      const StopScope deadline({.timeout = std::chrono::milliseconds(200)});
      run_program(program);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_FAILS(run_program(whole.substr(0, whole.size() / 2)), "damaged");
}

}  // namespace
}  // namespace rillet::testing
