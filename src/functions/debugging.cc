#include "rillet/debugging.h"

#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet {
namespace {

Operation assert_all(const Operand& holds, std::string_view message,
                     const std::vector<Tensor>& details) {
  std::vector<Tensor> inputs = {all(holds)};
  if (!message.empty()) inputs.push_back(Tensor::scalar(std::string(message)));
  inputs.insert(inputs.end(), details.begin(), details.end());
  return operation("Assert", inputs);
}

Operation assert_relation(const Tensor& holds, const std::string& rule, const Operand& x,
                          const Operand& y, std::string_view message) {
  return assert_all(
      holds, message,
      {Tensor::scalar("expected " + rule + ", where x and y are"), x.tensor(), y.tensor()});
}

}  // namespace

Operation print(std::string_view format, const std::vector<Tensor>& values,
                const PrintOptions& options) {
  const Tensor text = call(
      "StringFormat", values,
      {{"template", std::string(format)}, {"placeholder", "{}"}, {"summarize", options.summarize}});
  return operation(
      "PrintV2", {text},
      {{"output_stream", options.to_stderr ? "stderr" : "stdout"}, {"end", options.end}});
}

Tensor check_numerics(const Operand& x, std::string_view message) {
  return call("CheckNumerics", {x}, {{"message", std::string(message)}});
}

Operation assert_true(const Operand& condition, std::string_view message) {
  return assert_all(condition, message,
                    {Tensor::scalar<std::string>("expected true, got"), condition.tensor()});
}

Operation assert_equal(const Operand& x, const Operand& y, std::string_view message) {
  return assert_relation(equal(x, y), "x == y", x, y, message);
}

Operation assert_none_equal(const Operand& x, const Operand& y, std::string_view message) {
  return assert_relation(not_equal(x, y), "x != y", x, y, message);
}

Operation assert_less(const Operand& x, const Operand& y, std::string_view message) {
  return assert_relation(less(x, y), "x < y", x, y, message);
}

Operation assert_less_equal(const Operand& x, const Operand& y, std::string_view message) {
  return assert_relation(less_equal(x, y), "x <= y", x, y, message);
}

Operation assert_greater(const Operand& x, const Operand& y, std::string_view message) {
  return assert_relation(greater(x, y), "x > y", x, y, message);
}

Operation assert_greater_equal(const Operand& x, const Operand& y, std::string_view message) {
  return assert_relation(greater_equal(x, y), "x >= y", x, y, message);
}

Operation assert_positive(const Operand& x, std::string_view message) {
  return assert_greater(x, 0, message);
}

Operation assert_negative(const Operand& x, std::string_view message) {
  return assert_less(x, 0, message);
}

Operation assert_non_negative(const Operand& x, std::string_view message) {
  return assert_greater_equal(x, 0, message);
}

Operation assert_non_positive(const Operand& x, std::string_view message) {
  return assert_less_equal(x, 0, message);
}

Operation assert_near(const Operand& x, const Operand& y, const NearOptions& options) {
  const Tensor distance = abs(subtract(x, y));
  const Tensor allowed = options.absolute + options.relative * abs(y.tensor_like(x.dtype()));
  return assert_relation(distance <= allowed, "x near y", x, y, options.message);
}

Operation assert_rank(const Operand& x, int rank, std::string_view message) {
  const std::string rule = "expected rank " + std::to_string(rank) + ", got the shape";
  return assert_all(rank_of(x) == rank, message, {Tensor::scalar(rule), shape_of(x)});
}

}  // namespace rillet
