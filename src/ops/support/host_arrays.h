// Filling the results of ops that are computed on the host.
#pragma once

#include <string>
#include <vector>

#include "core/parallel.h"
#include "ops/support/common.h"

namespace rillet::ops {

/// The rows of `from` with these numbers. Throws if one is out of range.
Array take_rows(const Array& from, const Ints& rows);
/// Copies row `rows[i]` of `from` to the ith part of `to` of that size, unless it is negative.
void copy_rows(const Array& from, const Ints& rows, Array& to);
/// An array of `count` rows like those of `from`, of which the first `kept` are copied.
Array with_rows(const Array& from, int64_t count, int64_t kept);
/// The rows of all parts, which have one dtype and one shape of row, after each other.
Array concat_rows(const std::vector<Array>& parts);
/// Writes `values`, converted, into an array of as many numbers.
void set_ints(Array& result, const Ints& values);
/// Fills `array` with copies of `pattern`, which is shaped as its last axes.
void fill_with(const Array& pattern, Array& array);

/// Sets an output to a vector of integers, in the output's dtype.
void set_int_output(Execution& op, int output, const Ints& values);

/// Lowers an op that computes each element of its result from one string of its first input.
template <class Function>
void lower_string_map(Lowering& op, Function function, ItemCost cost = ItemCost(20)) {
  lower_to_host_call(op, [function = std::move(function), cost](std::span<const Array> operands,
                                                                std::span<Array> results) {
    using Result = std::invoke_result_t<Function, const std::string&>;
    const std::span<const std::string> texts = operands[0].data<std::string>();
    const std::span<Result> result = results[0].mutable_data<Result>();
    parallel_for(std::ssize(texts), cost, [&](int64_t i) { result[i] = function(texts[i]); });
  });
}

}  // namespace rillet::ops
