// Compares a back end with the reference evaluator. The tests in this folder are linked into two
// programs, which define `expect_matches_reference` for the CPU and for CUDA.
#pragma once

#include <functional>
#include <random>
#include <vector>

#include "ir/builder.h"

namespace rillet::backends {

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

/// Whole numbers from -3 to 3, times `scale` if they are floats. Each ends where reading on would
/// crash.
std::vector<Array> random_parameters(const ir::Module& module, double scale);

/// The same whole numbers, in flat stretches that make ties and cancel exactly. The first parameter
/// also has a few infinities.
std::vector<Array> awkward_parameters(const ir::Module& module);

void expect_close(const Array& actual, const Array& expected, double tolerance);

/// Runs the module on small whole numbers, whose sums are exact in any order, and expects the
/// reference's results to within `tolerance`. Then runs it twice on fractions, with the work
/// divided or ordered differently, and expects the same bits.
void expect_matches_reference(const ir::Module& module, double tolerance = 0);

/// Checks `count` modules. `build` gives the results of each, from its own seed.
void expect_random_modules_match(
    int count, const std::function<std::vector<ir::Value>(ir::Builder&, Random&)>& build,
    double tolerance = 0);

}  // namespace rillet::backends
