#include "backends/cpu/instruction_sets.h"

#include <gtest/gtest.h>

#include "backends/cpu/vector/gemm.h"
#include "cpu/harness.h"
#include "rillet/error.h"

namespace rillet::cpu {
namespace {

TEST(CpuInstructionSets, NamesAreParsedInEitherCase) {
  EXPECT_EQ(parse_instruction_set("avx512"), InstructionSet::avx512);
  EXPECT_EQ(parse_instruction_set("AVX2"), InstructionSet::avx2);
  EXPECT_EQ(parse_instruction_set("portable"), InstructionSet::portable);
  EXPECT_THROW(parse_instruction_set("sse9"), Error);
}

TEST(CpuInstructionSets, EachHasKernelsOfItsOwnWidth) {
  testing::for_each_vector_target([] {
    const int64_t lanes = find_gemm_functions(DType::float32).lanes;
    EXPECT_EQ(lanes == 16, instruction_set() == InstructionSet::avx512);
    EXPECT_EQ(lanes == 8, instruction_set() == InstructionSet::avx2);
  });
}

}  // namespace
}  // namespace rillet::cpu
