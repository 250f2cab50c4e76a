// Ops that check values, and ops that print them.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <iostream>

#include "core/array_text.h"
#include "core/characters.h"
#include "core/dispatch.h"
#include "ops/support/common.h"

namespace rillet::ops {
namespace {

/// The digits that the dtype always keeps, or more if those do not read back as the number.
template <class T>
std::string real_text(T number) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(number)) return "nan";
  const std::string brief = fmt::format("{:.{}g}", number, Limits::digits10);
  T parsed = 0;
  std::from_chars(brief.data(), brief.data() + brief.size(), parsed);
  return parsed == number ? brief : fmt::format("{:.{}g}", number, Limits::max_digits10);
}

std::string element_text(const Array& array, int64_t offset) {
  if (array.dtype() == DType::resource || array.dtype() == DType::variant) return "?";
  std::string text;
  dispatch(kBoolType | kRealTypes | kComplexTypes | kStringType, array.dtype(), [&]<class T>() {
    const T& element = array.data<T>()[offset];
    if constexpr (std::is_same_v<T, std::string>) {
      text = element;
    } else if constexpr (kIsComplex<T>) {
      text = fmt::format("({},{})", real_text(element.real()), real_text(element.imag()));
    } else if constexpr (std::is_integral_v<T>) {
      text = std::to_string(element);
    } else {
      text = real_text<std::conditional_t<std::is_same_v<T, double>, double, float>>(element);
    }
  });
  return text;
}

/// "[1 2 3...]": the first `count` elements, or all if that is negative.
std::string first_elements(const Array& array, int64_t count) {
  const int64_t shown = count < 0 ? array.size() : std::min(count, array.size());
  std::string text = "[";
  for (int64_t i = 0; i < shown; ++i) text += (i > 0 ? " " : "") + element_text(array, i);
  return text + (shown < array.size() ? "...]" : "]");
}

/// Nested brackets, with `edge` elements at each end of an axis.
std::string summary(const Array& array, int64_t edge) {
  const TextLayout layout = {.edge = edge};
  std::vector<std::string> words;
  for (const int64_t offset : shown_offsets(array.shape(), layout)) {
    words.push_back(element_text(array, offset));
    if (array.dtype() == DType::string) words.back() = in_quotes(words.back(), '"');
  }
  return nested_text(array.shape(), layout, words);
}

void lower_assert(Lowering& op) {
  const int64_t count = op.attr("summarize").as_int();
  op.builder().check(op.inputs(), [count](std::span<const Array> operands) {
    if (operands[0].item<bool>()) return;
    std::string details;
    for (const Array& data : operands.subspan(1)) details += " " + first_elements(data, count);
    fail("assertion failed:{}", details);
  });
}

void lower_check_numerics(Lowering& op) {
  const std::string& message = op.attr("message").as_string();
  const std::string prefix = message.empty() ? "" : message + ": ";
  op.builder().check({ir::widen(op.input(0))}, [prefix](std::span<const Array> operands) {
    dispatch(kFloatTypes, operands[0].dtype(), [&]<class T>() {
      const std::span<const T> all = operands[0].data<T>();
      const auto bad = std::find_if(all.begin(), all.end(), [](T x) { return !std::isfinite(x); });
      if (bad == all.end()) return;
      fail("{}element {} of {} is {}", prefix, bad - all.begin(), operands[0].shape(),
           std::isnan(*bad) ? "NaN" : "infinite");
    });
  });
  op.set_output(0, op.input(0));
}

void check_numerics_gradient(Backprop& op) {
  const std::string message = "in the gradient of: " + op.attr("message").as_string();
  op.set(0, call(op.operation().op(), {op.upstream()}, {{"message", message}}));
}

void lower_print(Lowering& op) {
  const auto calls = op.own_variable([] { return Array::scalar<int64_t>(0); });
  std::vector<ir::Value> operands = op.inputs();
  operands[0] = op.read(calls);
  op.write(calls, operands[0] + 1.0);
  op.builder().check(operands,
                     [message = op.attr("message").as_string(), limit = op.attr("first_n").as_int(),
                      count = op.attr("summarize").as_int()](std::span<const Array> data) {
                       if (limit >= 0 && data[0].item<int64_t>() >= limit) return;
                       std::string line = message;
                       for (const Array& array : data.subspan(1))
                         line += first_elements(array, count);
                       std::cerr << line + '\n';
                     });
  op.set_output(0, op.input(0));
}

void lower_print_string(Lowering& op) {
  const std::string& stream = op.attr("output_stream").as_string();
  // A model that could name a file to append to would be unsafe to run.
  if (stream != "stdout" && stream != "stderr" && !stream.starts_with("log(")) {
    fail(ErrorCode::unimplemented, "can only print to stdout or stderr, got '{}'", stream);
  }
  op.builder().check(op.inputs(), [out = stream == "stdout" ? &std::cout : &std::cerr,
                                   end = op.attr("end").as_string()](std::span<const Array> text) {
    *out << text[0].item<std::string>() + end << std::flush;
  });
}

/// The template's text around its placeholders.
std::vector<std::string> template_pieces(const OpContext& op) {
  std::string_view rest = op.attr("template").as_string();
  const std::string& placeholder = op.attr("placeholder").as_string();
  require(!placeholder.empty(), "placeholder must not be empty");
  std::vector<std::string> pieces;
  for (size_t end = 0; (end = rest.find(placeholder)) != std::string_view::npos;) {
    pieces.emplace_back(rest.substr(0, end));
    rest.remove_prefix(end + placeholder.size());
  }
  require(std::ssize(pieces) == op.num_inputs(), "the template has {} of '{}' for {} values",
          pieces.size(), placeholder, op.num_inputs());
  pieces.emplace_back(rest);
  return pieces;
}

void lower_format(Lowering& op) {
  lower_to_host_call(op, [pieces = template_pieces(op), edge = op.attr("summarize").as_int()](
                             std::span<const Array> values, std::span<Array> results) {
    std::string& text = results[0].mutable_data<std::string>()[0];
    assign_characters(text, pieces[0]);
    for (size_t i = 0; i < values.size(); ++i)
      append_characters(text, summary(values[i], edge) + pieces[i + 1]);
  });
}

void scalar_input_shape(Inference& op) { op.with_rank(0, 0); }

void register_debugging_ops(OpRegistry& registry) {
  registry.add({.name = "Assert",
                .doc = "Fails the run, showing some data, unless a condition holds.",
                .signature = "condition: bool, data: *T ->",
                .attrs = {{"summarize", 3}},
                .shape = scalar_input_shape,
                .lower = lower_assert,
                .stateful = true,
                .only_checks = true});
  registry.add({.name = "CheckNumerics",
                .doc = "Passes a tensor on, and fails the run if it holds a NaN or an infinity.",
                .signature = "tensor: T -> output: T where T: float",
                .shape = same_shape,
                .lower = lower_check_numerics,
                .gradient = check_numerics_gradient,
                .stateful = true,
                .only_checks = true});
  registry.alias("CheckNumericsV2", "CheckNumerics");
  registry.add({.name = "Print",
                .doc = "Passes a tensor on, and prints others to standard error.",
                .signature = "input: T, data: *U -> output: T",
                .attrs = {{"message", ""}, {"first_n", -1}, {"summarize", 3}},
                .shape = same_shape,
                .lower = lower_print,
                .gradient = pass_gradient,
                .stateful = true});
  registry.add({.name = "PrintV2",
                .doc = "Prints a string to standard output or standard error.",
                .signature = "input: string ->",
                .attrs = {{"output_stream", "stderr"}, {"end", "\n"}},
                .shape = scalar_input_shape,
                .lower = lower_print_string,
                .stateful = true});
  registry.add({.name = "StringFormat",
                .doc = "A template with summaries of tensors in place of its placeholders.",
                .signature = "inputs: *T -> output: string",
                .attrs = {{"template", "%s"}, {"placeholder", "%s"}, {"summarize", 3}},
                .shape =
                    [](Inference& op) {
                      template_pieces(op);
                      scalar_shape(op);
                    },
                .lower = lower_format,
                .gradient = no_gradient});
}

}  // namespace

extern const OpFamily kDebuggingFamily = {"Debugging", register_debugging_ops};

}  // namespace rillet::ops
