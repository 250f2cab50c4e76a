#include "compiler/passes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "compiler/arena.h"
#include "compiler/program.h"
#include "compiler/random_module.h"
#include "cpu/harness.h"
#include "evaluator/evaluate.h"
#include "runtime/devices.h"

namespace rillet::testing {
namespace {

using compiler::Program;
using ir::Opcode;
using ir::Value;
using Runner = std::function<std::vector<Array>(const RandomModule&)>;

void expect_close(const Array& actual, const Array& expected) {
  ASSERT_EQ(to_string(actual.type()), to_string(expected.type()));
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double wanted = expected.data<double>()[i];
    ASSERT_NEAR(actual.data<double>()[i], wanted, 1e-8 * (1 + std::abs(wanted))) << "element " << i;
  }
}

void expect_keeps_results(const Runner& run) {
  for (unsigned seed = 0; seed < 400 && !::testing::Test::HasFailure(); ++seed) {
    const RandomModule example = random_module(seed);
    SCOPED_TRACE("seed " + std::to_string(seed));
    const std::vector<Array> expected = reference::evaluate(example.module, example.arguments);
    const std::vector<Array> actual = run(example);
    for (size_t i = 0; i < expected.size(); ++i) expect_close(actual.at(i), expected[i]);
  }
}

std::vector<Array> run(const Program& program, const std::vector<Array>& arguments, size_t count) {
  std::vector<const Array*> parameters;
  for (const Array& argument : arguments) parameters.push_back(&argument);
  std::vector<Array> results(count);
  program.run(parameters, results);
  return results;
}

// Runs once on other weights first, so that a stale cache would show.
Runner compiled_for(Backend backend) {
  return [backend](const RandomModule& example) {
    const Program program(example.module, static_cast<int>(example.arguments.size()),
                          device_for({.backend = backend}));
    std::vector<Array> others;
    for (const Array& argument : example.arguments)
      others.emplace_back(Array::zeros(argument.dtype(), argument.shape())).restamp();
    run(program, others, example.module.results.size());
    return run(program, example.arguments, example.module.results.size());
  };
}

int64_t count(const ir::Module& module, Opcode opcode) {
  return std::count_if(
      module.instructions.begin(), module.instructions.end(),
      [&](const ir::Instruction& instruction) { return instruction.opcode == opcode; });
}

// The text tells -0 from 0, but not one NaN from another.
std::string exact_text(double x) { return std::isnan(x) ? "nan" : fmt::format("{}", x); }

TEST(Simplify, KeepsResultsToTheBit) {
  for (unsigned seed = 0; seed < 800; ++seed) {
    const RandomModule example = random_module(seed / 2, seed % 2 == 1);
    const std::vector<Array> expected = reference::evaluate(example.module, example.arguments);
    const std::vector<Array> actual =
        reference::evaluate(compiler::simplify(example.module), example.arguments);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (identical(actual.at(i), expected[i])) continue;
      ASSERT_EQ(to_string(actual[i].type()), to_string(expected[i].type()));
      for (int64_t k = 0; k < expected[i].size(); ++k) {
        ASSERT_EQ(exact_text(actual[i].data<double>()[k]),
                  exact_text(expected[i].data<double>()[k]))
            << "seed " << seed;
      }
    }
  }
}
TEST(CompiledProgram, HoistingAndTheArenaKeepResults) {
  expect_keeps_results(compiled_for(Backend::reference));
}
TEST(CompiledProgram, AllPassesOnTheCpuKeepResults) {
  cpu::testing::for_each_vector_target([] { expect_keeps_results(compiled_for(Backend::cpu)); });
}

TEST(Simplify, TurnsAScaledFillIntoAFill) {
  ir::Builder builder;
  const ir::Module module =
      compiler::simplify(builder.finish({builder.fill(DType::float32, {50, 50}, 1) * 0.5 * 3}));
  ASSERT_EQ(module.size(), 2) << to_string(module);
  EXPECT_EQ(module[0].as<Array>().to_double(), 1.5);
  EXPECT_EQ(module[1].opcode, Opcode::broadcast);
}

TEST(Simplify, MergesRepeatsAndDropsDeadCodeButNotEffects) {
  ir::Builder builder;
  const Value x = builder.parameter({DType::float32, {100}});
  builder.check({x}, [](auto /*values*/) {});
  log(x);
  const ir::Module module = compiler::simplify(builder.finish({exp(x) + exp(x)}));
  EXPECT_EQ(count(module, Opcode::elementwise), 2);
  EXPECT_EQ(count(module, Opcode::host_call), 1);
}

TEST(CompiledProgram, RepeatsStableWorkOnlyWhenAStampChanges) {
  int calls = 0;
  const auto counted = [&](std::span<const Array> operands, std::span<Array> results) {
    ++calls;
    copy_elements(operands[0], 0, results[0], 0, 1);
  };
  ir::Builder builder;
  const Type type{DType::float64, {}};
  const Value weight = builder.host_call({"count", counted, {type}},
                                         {builder.parameter(type, ir::Variability::stable)})[0];
  const Program program(builder.finish({weight * builder.parameter(type)}), 2, default_device());
  std::vector<Array> arguments = {Array::scalar(2.0), Array::scalar(3.0)};
  for (int version = 1; version <= 2; ++version) {
    arguments[0].restamp();
    for (int i = 0; i < 3; ++i) EXPECT_EQ(run(program, arguments, 1)[0].item<double>(), 6);
    EXPECT_EQ(calls, version);
  }
}

TEST(Arena, NeverOverlapsLiveBlocks) {
  cpu::testing::Random random(1);
  for (int round = 0; round < 100; ++round) {
    std::vector<compiler::Lifetime> blocks(40);
    for (auto& [bytes, first, last] : blocks) {
      bytes = random.between(1, 5000);
      first = static_cast<int>(random.between(0, 30));
      last = first + static_cast<int>(random.between(0, 8));
    }
    const auto [offsets, total] = compiler::lay_out_arena(blocks);
    for (size_t a = 0; a < blocks.size(); ++a) {
      ASSERT_LE(offsets[a] + blocks[a].bytes, total);
      for (size_t b = 0; b < blocks.size(); ++b) {
        const bool coexist = blocks[a].first_step <= blocks[b].last_step &&
                             blocks[b].first_step <= blocks[a].last_step;
        const bool starts_inside =
            offsets[a] <= offsets[b] && offsets[b] < offsets[a] + blocks[a].bytes;
        ASSERT_FALSE(a != b && coexist && starts_inside);
      }
    }
  }
}

TEST(Arena, AChainNeedsRoomForTwo) {
  std::vector<compiler::Lifetime> chain;
  for (int step = 0; step < 10; ++step) chain.push_back({1024, step, step + 1});
  EXPECT_EQ(compiler::lay_out_arena(chain).bytes, 2048);
}

}  // namespace
}  // namespace rillet::testing
