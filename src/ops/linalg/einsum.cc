// Einstein summation over one or two operands.
#include <algorithm>
#include <map>
#include <numeric>

#include "ops/support/common.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::Value;

/// One character for each axis. A dot stands for an ellipsis until `expand` replaces it.
using Labels = std::u32string;
constexpr char32_t kDot = U'.';
/// The axes that an ellipsis covers are labelled from here on, counting from its end.
constexpr char32_t kFirstHidden = 0x100;

bool has(const Labels& labels, char32_t label) { return labels.find(label) != Labels::npos; }

/// The labels that `keep` accepts, once each and in order.
template <class Predicate>
Labels filter(const Labels& labels, Predicate keep) {
  Labels result;
  for (const char32_t label : labels) {
    if (keep(label) && !has(result, label)) result += label;
  }
  return result;
}

Labels distinct(const Labels& labels) {
  return filter(labels, [](char32_t /*label*/) { return true; });
}

// Equations.

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

Labels parse_term(std::string_view term, const std::string& equation) {
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (term[i] == ' ') continue;
    if (term[i] == '.') {
      require(term.substr(i).starts_with("...") && !has(labels, kDot),
              "a term takes dots only as one ellipsis, got '{}'", equation);
      i += 2;
    }
    labels += static_cast<unsigned char>(term[i]);
  }
  return labels;
}

Equation parse(const std::string& text, int operands) {
  const size_t arrow = text.find("->");
  require(arrow != std::string::npos && arrow == text.rfind("->"),
          "the equation needs one '->', got '{}'", text);
  const std::string_view left = std::string_view(text).substr(0, arrow);
  require(operands <= 2 && std::count(left.begin(), left.end(), ',') + 1 == operands,
          "the equation needs a term for each of one or two operands, got '{}' for {}", text,
          operands);
  const size_t comma = left.find(',');
  Equation equation{.inputs = {parse_term(left.substr(0, comma), text)},
                    .output = parse_term(std::string_view(text).substr(arrow + 2), text)};
  if (operands == 2) equation.inputs.push_back(parse_term(left.substr(comma + 1), text));
  for (const char32_t label : equation.output) {
    require(label == kDot || has(equation.inputs.front() + equation.inputs.back(), label),
            "the output label '{}' is in no operand of '{}'", static_cast<char>(label), text);
  }
  return equation;
}

std::string spell(const Labels& labels) {
  std::string text;
  for (const char32_t label : labels) text.append(label == kDot ? 3 : 1, static_cast<char>(label));
  return text;
}

Labels expand(Labels labels, int hidden_axes) {
  const size_t dot = labels.find(kDot);
  if (dot == Labels::npos) return labels;
  Labels hidden(hidden_axes, kFirstHidden);
  std::iota(hidden.rbegin(), hidden.rend(), kFirstHidden);
  return labels.replace(dot, 1, hidden);
}

/// An equation without ellipses, and the size of each of its labels.
struct Problem : Equation {
  std::map<char32_t, int64_t> sizes;

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char32_t label : labels) shape.push_back(sizes.at(label));
    return shape;
  }
};

void note_sizes(Problem& problem, const Labels& labels, const Shape& shape) {
  for (int axis = 0; axis < std::ssize(labels); ++axis) {
    const int64_t size = shape.dim(axis);
    int64_t& known = problem.sizes.emplace(labels[axis], size).first->second;
    known = labels[axis] >= kFirstHidden
                ? broadcast_shapes({known}, {size})[0]
                : merge_dims(known, size,
                             fmt::format("the sizes of '{}'", static_cast<char>(labels[axis])));
  }
}

/// Nothing if an ellipsis covers an unknown number of axes.
std::optional<Problem> analyze(const OpContext& op) {
  const std::string& text = op.attr("equation").as_string();
  Problem problem{parse(text, op.num_inputs())};
  int most_hidden = 0;
  for (int input = 0; input < op.num_inputs(); ++input) {
    Labels& labels = problem.inputs[input];
    const Shape& shape = op.shape(input);
    const bool is_open = has(labels, kDot);
    if (is_open && !shape.has_rank()) return std::nullopt;
    const int hidden = shape.rank() - static_cast<int>(labels.size()) + (is_open ? 1 : 0);
    require(!shape.has_rank() || (is_open ? hidden >= 0 : hidden == 0),
            "the term '{}' does not fit the operand {}", spell(labels), op.type(input));
    most_hidden = std::max(most_hidden, hidden);
    labels = expand(labels, hidden);
    note_sizes(problem, labels, shape);
  }
  require(most_hidden == 0 || has(problem.output, kDot),
          "the output of '{}' needs an ellipsis for {} axes", text, most_hidden);
  problem.output = expand(problem.output, most_hidden);
  return problem;
}

void einsum_shape(Inference& op) {
  if (const std::optional<Problem> problem = analyze(op))
    op.set_shape(0, problem->shape_of(problem->output));
}

// Lowering.

struct Labelled {
  Value value;
  Labels labels;
};

/// Transposes into another order of the same labels. Equal labels keep their order.
Value arrange(const Labelled& x, const Labels& order) {
  Labels unused = x.labels;
  Ints permutation;
  for (const char32_t label : order) {
    permutation.push_back(static_cast<int64_t>(unused.find(label)));
    unused[permutation.back()] = kDot;
  }
  return ir::transpose(x.value, permutation);
}

/// The first label that `labels` has more often than `than` has, or a dot.
char32_t surplus_label(const Labels& labels, const Labels& than) {
  for (const char32_t label : labels) {
    if (std::count(labels.begin(), labels.end(), label) >
        std::count(than.begin(), than.end(), label))
      return label;
  }
  return kDot;
}

Labels without_one(Labels labels, char32_t label) { return labels.erase(labels.find(label), 1); }

// In a flattened n by n matrix, the diagonal is every (n + 1)th element.

Labelled take_diagonal(const Labelled& x, char32_t label, const Problem& problem) {
  const Labels rest = without_one(without_one(x.labels, label), label);
  const int64_t n = problem.sizes.at(label);
  const int64_t count = problem.shape_of(rest).num_elements();
  const Value flat = ir::reshape(arrange(x, rest + label + label), {count, checked_multiply(n, n)});
  const Value diagonal = ir::slice(flat, {0, 0}, {count, n}, {1, n + 1});
  return {ir::reshape(diagonal, problem.shape_of(rest + label)), rest + label};
}

Labelled make_diagonal(const Labelled& x, char32_t label, const Problem& problem) {
  const Labels order = without_one(x.labels, label) + label;
  ir::Padding padding(order.size());
  padding.back().interior = problem.sizes.at(label);
  const Value flat = ir::pad(arrange(x, order), 0, padding);
  return {ir::reshape(flat, problem.shape_of(order + label)), order + label};
}

/// Drops the axes along which an operand is broadcast, and takes diagonals.
Labelled simplify(Value value, const Labels& labels, const Problem& problem) {
  Labelled x;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (value.dim(axis) == problem.sizes.at(labels[axis])) x.labels += labels[axis];
  }
  x.value = ir::reshape(value, problem.shape_of(x.labels));
  while (x.labels != distinct(x.labels))
    x = take_diagonal(x, surplus_label(x.labels, distinct(x.labels)), problem);
  return x;
}

Labelled sum_all_but(const Labelled& x, const Labels& needed) {
  Ints axes;
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    if (!has(needed, x.labels[axis])) axes.push_back(axis);
  }
  if (axes.empty()) return x;
  return {ir::reduce(ir::ScalarOp::add, x.value, axes),
          filter(x.labels, [&](char32_t label) { return has(needed, label); })};
}

/// One batched matrix product. Each label must be in the other operand or in the output.
Labelled contract(const Labelled& a, const Labelled& b, const Problem& problem) {
  const auto is_shared = [&](char32_t label) {
    return has(a.labels, label) && has(b.labels, label);
  };
  const auto is_own = [&](char32_t label) { return !is_shared(label); };
  const Labels batch = filter(problem.output, is_shared);
  const Labels summed =
      filter(a.labels, [&](char32_t label) { return !has(problem.output, label); });
  const Labels rows = filter(a.labels, is_own);
  const Labels columns = filter(b.labels, is_own);
  if (!rows.empty() && !columns.empty() && problem.output == batch + columns + rows)
    return contract(b, a, problem);
  if (summed.empty()) {
    const Labels all = distinct(problem.output);
    const auto align = [&](const Labelled& x) {
      Shape shape;
      for (const char32_t label : all)
        shape.push_back(has(x.labels, label) ? problem.sizes.at(label) : 1);
      return ir::reshape(
          arrange(x, filter(all, [&](char32_t label) { return has(x.labels, label); })), shape);
    };
    return {align(a) * align(b), all};
  }

  const auto matrices = [&](const Labelled& x, const Labels& first, const Labels& second) {
    const Shape matrix = {problem.shape_of(first).num_elements(),
                          problem.shape_of(second).num_elements()};
    return ir::reshape(arrange(x, batch + first + second), problem.shape_of(batch).concat(matrix));
  };
  // The product reads either order of the last two axes, so that order is left as it is.
  const ir::Dot layout{.transpose_a = !rows.empty() && has(rows, a.labels.back()),
                       .transpose_b = !columns.empty() && has(summed, b.labels.back())};
  const Value product = ir::dot(
      layout.transpose_a ? matrices(a, summed, rows) : matrices(a, rows, summed),
      layout.transpose_b ? matrices(b, columns, summed) : matrices(b, summed, columns), layout);
  const Labels labels = batch + rows + columns;
  return {ir::reshape(product, problem.shape_of(labels)), labels};
}

void lower_einsum(Lowering& op) {
  const Problem problem = analyze(op).value();
  Labelled x = simplify(op.input(0), problem.inputs[0], problem);
  if (op.num_inputs() == 2) {
    const Labelled y = simplify(op.input(1), problem.inputs[1], problem);
    x = contract(sum_all_but(x, problem.output + y.labels),
                 sum_all_but(y, problem.output + x.labels), problem);
  }
  x = sum_all_but(x, problem.output);
  while (x.labels.size() < problem.output.size())
    x = make_diagonal(x, surplus_label(problem.output, x.labels), problem);
  op.set_output(0, arrange(x, problem.output));
}

// The gradient.

Tensor apply(const Equation& equation, const std::vector<Tensor>& operands) {
  if (operands.size() == 1 && equation.inputs[0] == equation.output &&
      equation.output == distinct(equation.output))
    return operands[0];
  std::string text = spell(equation.inputs[0]);
  if (operands.size() == 2) text += "," + spell(equation.inputs[1]);
  return call("Einsum", operands, {{"equation", text + "->" + spell(equation.output)}});
}

/// If only one operand has an ellipsis nothing is broadcast, and letters can stand for its axes.
/// The other operand's gradient can then sum over them within its product.
void name_hidden_axes(Equation& equation, const Backprop& op) {
  const int open = has(equation.inputs[0], kDot) ? 0 : 1;
  if (op.num_inputs() < 2 || has(equation.inputs[0], kDot) == has(equation.inputs[1], kDot)) return;
  const int64_t count = op.input(open).rank() + 1 - std::ssize(equation.inputs[open]);
  const Labels used = equation.inputs[0] + equation.inputs[1];
  const Labels spare =
      filter(U"ABCDEFGHIJKLMNOPQRSTUVWXYZ", [&](char32_t label) { return !has(used, label); });
  if (op.input(open).rank() < 0 || count > std::ssize(spare)) return;
  for (Labels* labels : {&equation.inputs[open], &equation.output}) {
    if (has(*labels, kDot)) labels->replace(labels->find(kDot), 1, spare.substr(0, count));
  }
}

/// An operand's gradient is the same sum with that operand and the output exchanged, after which
/// it is summed where the operand was broadcast and repeated where the operand was summed.
Tensor operand_gradient(const Backprop& op, const Equation& equation, int input) {
  const Tensor& x = op.input(input);
  const Labels& own = equation.inputs[input];
  const bool is_binary = op.num_inputs() == 2;
  const Labels other = is_binary ? equation.inputs[1 - input] : Labels();
  const Labels reached = filter(
      own, [&](char32_t label) { return label != kDot && has(equation.output + other, label); });
  const Labels partial = has(own, kDot) ? kDot + reached : reached;
  const Labels broadcast = has(equation.output, kDot) ? kDot + reached : reached;

  std::vector<Tensor> operands = {op.upstream()};
  if (is_binary) operands.push_back(conjugated(op.input(1 - input)));
  Tensor gradient = apply({{equation.output, other}, broadcast}, operands);
  if (has(other, kDot)) gradient = unbroadcast(gradient, apply({{own}, partial}, {x}));
  if (partial.size() == distinct(own).size()) return apply({{partial}, own}, {gradient});
  return apply({{partial, own}, own}, {gradient, ones_like(x)});
}

void einsum_gradient(Backprop& op) {
  Equation equation = parse(op.attr("equation").as_string(), op.num_inputs());
  name_hidden_axes(equation, op);
  for (int input = 0; input < op.num_inputs(); ++input) {
    if (op.needs(input)) op.set(input, operand_gradient(op, equation, input));
  }
}

void register_einsum_ops(OpRegistry& ops) {
  ops.add({.name = "Einsum",
           .doc = "Einstein summation over one or two operands.",
           .signature = "inputs: N*T -> output: T where T: number",
           .shape = einsum_shape,
           .lower = lower_einsum,
           .gradient = einsum_gradient});
}

}  // namespace

extern const OpFamily kEinsumFamily = {"Matrix products", register_einsum_ops};

}  // namespace rillet::ops
