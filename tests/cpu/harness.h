// Compares the CPU back end with the reference evaluator.
#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "ir/builder.h"

namespace rillet::cpu::testing {

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  /// Both ends included.
  int64_t between(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(engine_);
  }
  bool chance(int one_in) { return between(1, one_in) == 1; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  int64_t size(const Ints& choices) { return pick(choices); }
  DType float_dtype() { return chance(3) ? DType::float64 : DType::float32; }
  ir::Variability variability() {
    return chance(3) ? ir::Variability::stable : ir::Variability::varying;
  }
  Ints permutation(int rank);

 private:
  std::mt19937 engine_;
};

/// Calls `body` once for each instruction set that is compiled in and that this machine has.
void for_each_vector_target(const std::function<void()>& body);

/// Prepares, plans and runs a module.
std::vector<Array> run_on_cpu(const ir::Module& module, const std::vector<Array>& parameters,
                              int threads);
/// The names of the steps that the module becomes.
std::vector<std::string> step_names(const ir::Module& module, bool winograd = true);

/// Runs the module on small whole numbers, whose sums are exact in any order, and expects the
/// reference's results to within `tolerance`. Then runs it on fractions, and expects the same bits
/// from one thread and from three. Each parameter ends where reading on would crash.
void expect_matches_reference(const ir::Module& module, double tolerance = 0);

/// Checks `count` modules. `build` gives the results of each, from its own seed.
void expect_random_modules_match(
    int count, const std::function<std::vector<ir::Value>(ir::Builder&, Random&)>& build,
    double tolerance = 0);

}  // namespace rillet::cpu::testing
