#include <algorithm>

#include "core/limits.h"
#include "evaluator/evaluate.h"
#include "evaluator/primitives.h"

namespace rillet::reference {

void dynamic_update(const Array& x, const Array& update, const Array& start, Array& result) {
  if (result.raw() != x.raw()) copy_elements(x, 0, result, 0, x.size());
  const int64_t length = x.shape()[1];
  const int64_t inner = x.shape()[2];
  const int64_t first = std::clamp<int64_t>(start.to_int(), 0, length - update.shape()[1]);
  const int64_t count = update.shape()[1] * inner;
  for (int64_t outer = 0; outer < x.shape()[0]; ++outer)
    copy_elements(update, outer * count, result, (outer * length + first) * inner, count);
}

void while_loop(const ir::While& loop, std::span<const Array> operands, std::span<Array> results) {
  std::vector<Array> parameters(operands.begin(), operands.end());
  for (int64_t turn = 0; loop.turns ? turn < *loop.turns : parameters[0].item<bool>(); ++turn) {
    check_stop();
    const int64_t row = loop.is_reversed ? loop.turns.value_or(0) - 1 - turn : turn;
    for (int i = loop.carried; i < loop.carried + loop.rows; ++i) {
      const Shape shape = operands[i].shape().slice(1, operands[i].rank());
      parameters[i] = operands[i].view(row * shape.num_elements(), shape);
    }
    const std::vector<Array> values = evaluate(loop.body, parameters);
    std::copy_n(values.begin(), loop.carried, parameters.begin());
    for (size_t i = loop.carried; i < values.size(); ++i)
      copy_elements(values[i], 0, results[i], row * values[i].size(), values[i].size());
  }
  for (int i = 0; i < loop.carried; ++i)
    copy_elements(parameters[i], 0, results[i], 0, results[i].size());
}

void case_of(const ir::Case& choice, std::span<const Array> operands, std::span<Array> results) {
  const auto index = static_cast<size_t>(operands[0].to_int());
  const std::vector<Array> values =
      evaluate(choice.branches[std::min(index, choice.branches.size() - 1)], operands.subspan(1));
  for (size_t i = 0; i < values.size(); ++i)
    copy_elements(values[i], 0, results[i], 0, values[i].size());
}

}  // namespace rillet::reference
