// Matching and rewriting strings with regular expressions.
#include <algorithm>

#include "core/characters.h"
#include "core/memory_budget.h"
#include "formats/pattern.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

/// A pattern or a rewrite: an input, or in the Static ops an attribute.
std::string text_argument(Lowering& op, int input, std::string_view name) {
  return op.num_inputs() > 1 ? op.value(input).item<std::string>() : op.attr(name).as_string();
}

using formats::Pattern;

constexpr ItemCost kMatchCost(400);

/// The plan is specialised on the pattern, so that it is compiled once.
Pattern compiled_pattern(Lowering& op) { return Pattern(text_argument(op, 1, "pattern")); }

void regex_shape(Inference& op) {
  for (int input = 1; input < op.num_inputs(); ++input) op.with_rank(input, 0);
  same_shape(op);
}

void lower_match(Lowering& op) {
  lower_string_map(
      op,
      [pattern = compiled_pattern(op)](const std::string& text) {
        return pattern.matches_whole(text);
      },
      kMatchCost);
}

/// At most how long the text is once its matches have been replaced.
int64_t replaced_size(std::string text, const Pattern& pattern, const std::string& rewrite,
                      bool is_global) {
  const int64_t size = std::ssize(text);
  const int matches = pattern.replace(text, "", is_global);
  const int64_t references = std::count(rewrite.begin(), rewrite.end(), '\\');
  return checked_add(std::ssize(text) + checked_multiply(matches, std::ssize(rewrite)),
                     checked_multiply(size - std::ssize(text), references));
}

std::string replaced(std::string text, const Pattern& pattern, const std::string& rewrite,
                     bool is_global) {
  // Each of many matches can become a long rewrite, so a budget is asked first.
  const MemoryCharge workspace(
      BudgetScope::current() ? replaced_size(text, pattern, rewrite, is_global) : 0);
  pattern.replace(text, rewrite, is_global);
  return text;
}

void lower_replace(Lowering& op) {
  lower_to_host_call(op, [pattern = compiled_pattern(op), rewrite = text_argument(op, 2, "rewrite"),
                          is_global = op.attr("replace_global").as_bool()](
                             std::span<const Array> operands, std::span<Array> results) {
    const std::span<const std::string> texts = operands[0].data<std::string>();
    const std::span<std::string> result = results[0].mutable_data<std::string>();
    parallel_for(std::ssize(texts), kMatchCost, [&](int64_t i) {
      assign_characters(result[i], replaced(texts[i], pattern, rewrite, is_global));
    });
  });
}

void register_regex_ops(OpRegistry& registry) {
  registry.add({.name = "RegexFullMatch",
                .doc = "Whether the whole of each string matches a pattern.",
                .signature = "input: string, pattern: string -> output: bool",
                .shape = regex_shape,
                .lower = lower_match});
  registry.add({.name = "StaticRegexFullMatch",
                .doc = "RegexFullMatch with the pattern as an attribute.",
                .signature = "input: string -> output: bool",
                .shape = regex_shape,
                .lower = lower_match});
  registry.add({.name = "RegexReplace",
                .doc = "Rewrites the matches of a pattern.",
                .signature = "input: string, pattern: string, rewrite: string -> output: string",
                .attrs = {{"replace_global", true}},
                .shape = regex_shape,
                .lower = lower_replace});
  registry.add({.name = "StaticRegexReplace",
                .doc = "RegexReplace with the pattern and the rewrite as attributes.",
                .signature = "input: string -> output: string",
                .attrs = {{"replace_global", true}},
                .shape = regex_shape,
                .lower = lower_replace});
}

}  // namespace

extern const OpFamily kRegexFamily = {"Regular expressions", register_regex_ops};

}  // namespace rillet::ops
