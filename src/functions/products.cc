// The products of rillet/math.h.
#include <algorithm>

#include "core/check.h"
#include "rillet/math.h"

namespace rillet {
namespace {

constexpr std::string_view kLabels = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
constexpr std::string_view kEllipsis = "...";

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// The labels of `terms` that `keep` accepts, once each and in order, after any ellipsis.
template <class Predicate>
std::string select_labels(std::string_view terms, Predicate keep) {
  std::string result(contains(terms, kEllipsis) ? kEllipsis : "");
  for (const char label : terms) {
    if (contains(kLabels, {&label, 1}) && !contains(result, {&label, 1}) && keep(label)) {
      result += label;
    }
  }
  return result;
}

std::string implicit_output(const std::string& inputs) {
  std::string output = select_labels(
      inputs, [&](char label) { return std::count(inputs.begin(), inputs.end(), label) == 1; });
  std::sort(output.begin(), output.end());  // The dots stay in front.
  return output;
}

Tensor apply_einsum(const std::string& inputs, const std::string& output,
                    const std::vector<Tensor>& operands) {
  return call("Einsum", operands, {{"equation", inputs + "->" + output}});
}

}  // namespace

Tensor matmul(const Operand& a, const Operand& b, const MatmulOptions& options) {
  require(
      !(options.transpose_a && options.adjoint_a) && !(options.transpose_b && options.adjoint_b),
      "matmul takes either the transpose or the adjoint of an operand, not both");
  const bool swap_a = options.transpose_a || options.adjoint_a;
  const bool swap_b = options.transpose_b || options.adjoint_b;
  const auto conjugate_if = [](bool wanted, const Operand& x) {
    return wanted ? conj(x) : x.tensor();
  };
  // MatMul only transposes, and BatchMatMul only takes adjoints.
  if (a.rank() == 2 && b.rank() == 2) {
    return call("MatMul", {conjugate_if(options.adjoint_a, a), conjugate_if(options.adjoint_b, b)},
                {{"transpose_a", swap_a}, {"transpose_b", swap_b}});
  }
  return call("BatchMatMulV2",
              {conjugate_if(options.transpose_a, a), conjugate_if(options.transpose_b, b)},
              {{"adj_x", swap_a}, {"adj_y", swap_b}});
}

Tensor tensordot(const Operand& a, const Operand& b, int count) {
  require(count >= 0, "tensordot cannot sum over {} axes", count);
  Ints a_axes;
  Ints b_axes;
  for (int axis = 0; axis < count; ++axis) {
    a_axes.push_back(axis - count);
    b_axes.push_back(axis);
  }
  return tensordot(a, b, a_axes, b_axes);
}

Tensor tensordot(const Operand& a, const Operand& b, const Ints& a_axes, const Ints& b_axes) {
  require(a.rank() >= 0 && b.rank() >= 0 && a.rank() + b.rank() <= std::ssize(kLabels),
          "tensordot needs known ranks that add up to at most {}, got {} and {}", kLabels.size(),
          a.shape(), b.shape());
  require(a_axes.size() == b_axes.size(), "tensordot cannot pair the axes {} with {}",
          to_string(a_axes), to_string(b_axes));
  const std::string a_labels(kLabels.substr(0, a.rank()));
  std::string b_labels(kLabels.substr(a.rank(), b.rank()));
  for (size_t pair = 0; pair < a_axes.size(); ++pair) {
    const char shared = a_labels[normalize_axis(a_axes[pair], a.rank())];
    char& replaced = b_labels[normalize_axis(b_axes[pair], b.rank())];
    require(!contains(b_labels, {&shared, 1}) && !contains(a_labels, {&replaced, 1}),
            "tensordot cannot use an axis twice, got {} and {}", to_string(a_axes),
            to_string(b_axes));
    replaced = shared;
  }
  const std::string inputs = a_labels + "," + b_labels;
  const std::string output =
      select_labels(inputs, [&](char label) { return inputs.find(label) == inputs.rfind(label); });
  return apply_einsum(inputs, output, {a.tensor(), b.tensor()});
}

Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands) {
  std::string inputs = equation;
  std::erase(inputs, ' ');
  const size_t arrow = inputs.find("->");
  const std::string output =
      arrow == std::string::npos ? implicit_output(inputs) : inputs.substr(arrow + 2);
  inputs = inputs.substr(0, arrow);
  require(std::count(inputs.begin(), inputs.end(), ',') + 1 == std::ssize(operands),
          "the equation '{}' does not fit {} operands", equation, operands.size());

  // The op takes two operands at most. A partial product keeps the labels that are still needed.
  std::vector<Tensor> pending = operands;
  while (pending.size() > 2) {
    const size_t second_comma = inputs.find(',', inputs.find(',') + 1);
    const std::string pair = inputs.substr(0, second_comma);
    const std::string rest = inputs.substr(second_comma);
    const std::string kept = select_labels(pair, [&](char label) {
      return contains(rest, {&label, 1}) || contains(output, {&label, 1});
    });
    pending[1] = apply_einsum(pair, kept, {pending[0], pending[1]});
    pending.erase(pending.begin());
    inputs = kept + rest;
  }
  return apply_einsum(inputs, output, pending);
}

Tensor cross(const Operand& a, const Operand& b) { return call("Cross", {a, b}); }

}  // namespace rillet
