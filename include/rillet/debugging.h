/// Printing and checking values while a graph or a traced function runs.
///
/// Eagerly and inside `function`, these take effect in the order in which they are called. In a
/// `Graph`, one that returns an `Operation` runs only if it is fetched or is a control dependency.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rillet/operation.h"

namespace rillet {

struct PrintOptions {
  /// How many elements to show at each end of an axis. -1 shows all.
  int64_t summarize = 3;
  bool to_stderr = false;
  std::string end = "\n";
};
/// Writes `format` to standard output, with each "{}" replaced by the next of `values`.
///
///     print("step {}: loss {}", {step, loss});
RILLET_API Operation print(std::string_view format, const std::vector<Tensor>& values = {},
                           const PrintOptions& options = {});

/// Passes `x` on, and fails with `message` if it holds a NaN or an infinity. So does its gradient.
RILLET_API Tensor check_numerics(const Operand& x, std::string_view message = {});

// An assertion throws unless it holds for every element, after broadcasting. The error shows the
// message, the rule and the first values.

RILLET_API Operation assert_true(const Operand& condition, std::string_view message = {});

RILLET_API Operation assert_equal(const Operand& x, const Operand& y,
                                  std::string_view message = {});
RILLET_API Operation assert_none_equal(const Operand& x, const Operand& y,
                                       std::string_view message = {});
RILLET_API Operation assert_less(const Operand& x, const Operand& y, std::string_view message = {});
RILLET_API Operation assert_less_equal(const Operand& x, const Operand& y,
                                       std::string_view message = {});
RILLET_API Operation assert_greater(const Operand& x, const Operand& y,
                                    std::string_view message = {});
RILLET_API Operation assert_greater_equal(const Operand& x, const Operand& y,
                                          std::string_view message = {});

RILLET_API Operation assert_positive(const Operand& x, std::string_view message = {});
RILLET_API Operation assert_negative(const Operand& x, std::string_view message = {});
RILLET_API Operation assert_non_negative(const Operand& x, std::string_view message = {});
RILLET_API Operation assert_non_positive(const Operand& x, std::string_view message = {});

struct NearOptions {
  double absolute = 1e-6;
  double relative = 1e-6;
  std::string message = {};
};
/// Asserts that `|x - y| <= absolute + relative * |y|`.
RILLET_API Operation assert_near(const Operand& x, const Operand& y,
                                 const NearOptions& options = {});

/// Asserts that `x` has this many axes. `ensure_shape` checks their sizes too.
RILLET_API Operation assert_rank(const Operand& x, int rank, std::string_view message = {});

}  // namespace rillet
