#include "models/quantizing/convolution_tails.h"

#include <algorithm>
#include <ranges>

#include "graph/handles.h"
#include "graph/op_def.h"
#include "graph/rewrite.h"
#include "rillet/math.h"
#include "runtime/function_impl.h"
#include "runtime/session_impl.h"

namespace rillet::quantizing {
namespace {

bool has_channels_last(const Node& node) {
  const Attr* format = node.find_attr("data_format");
  return format == nullptr || format->as_string() == "NHWC";
}

bool is_identity(const Node& node) { return node.is(OpKind::identity) && node.inputs.size() == 1; }

class TailFinder {
 public:
  TailFinder(const Subgraph& flat, const WeightUses& uses, const Session& session)
      : flat_(flat),
        session_(session),
        readers_(flat.graph->nodes.size()),
        is_fixed_(readers_.size()) {
    const Provenance provenance(flat, {});
    const std::vector<int> depths = branch_depths(*flat.graph);
    for (const Node& node : flat.graph->nodes) {
      for (const Output& input : node.inputs)
        readers_[input.node->id].push_back(input.index == 0 && depths[node.id] == 0 ? &node
                                                                                    : nullptr);
      const bool is_pure = node.is(OpKind::variable_read)
                               ? uses.only_reads(provenance.handle(node.inputs[0]))
                               : !node.def->stateful && !node.is(OpKind::placeholder);
      is_fixed_[node.id] =
          is_pure && depths[node.id] == 0 && node.op != "Merge" &&
          std::ranges::all_of(node.inputs, [&](Output input) { return is_fixed_[input.node->id]; });
    }
    for (const Output& output : flat.outputs) readers_[output.node->id].push_back(nullptr);
  }

  /// Of two convolutions that meet in a sum, the one that is followed first gets it.
  ConvolutionTail follow(const Node& convolution, VariableRef filter) {
    const int64_t channels = convolution.outputs[0].type.shape[3];
    ConvolutionTail tail = {&convolution,
                            std::move(filter),
                            &convolution,
                            {std::vector<double>(channels, 1), std::vector<double>(channels)}};
    while (readers_[tail.end->id].size() == 1) {
      const Node* next = readers_[tail.end->id][0];
      if (next == nullptr || !(is_identity(*next) || clamps(*next, tail) ||
                               maps_channels(*next, tail) || adds(*next, tail)))
        break;
      tail.end = next;
    }
    return tail;
  }

 private:
  /// One for each channel, or none if the operand is not so or may change.
  std::vector<double> numbers_of(Output operand, size_t channels) const {
    const Shape& shape = operand.info().type.shape;
    const bool is_row = shape.rank() > 0 && shape.num_elements() == shape.dim(-1) &&
                        std::cmp_equal(shape.dim(-1), channels);
    if (!is_fixed_[operand.node->id] || shape.rank() > 4 || !(is_row || shape.num_elements() == 1))
      return {};
    const Function compute = function_of({flat_.graph, {}, {operand}}, session_.impl().resources,
                                         session_.impl().options);
    auto numbers = cast(compute({})[0], DType::float64).to_vector<double>();
    if (!std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); }))
      return {};
    numbers.resize(channels, numbers[0]);
    return numbers;
  }

  bool clamps(const Node& node, ConvolutionTail& tail) const {
    const auto bound = [&](size_t input) {
      const std::vector<double> numbers = numbers_of(node.inputs[input], 1);
      return numbers.empty() ? NAN : numbers[0];
    };
    std::pair<double, double> bounds = {NAN, NAN};
    if (node.op == "Relu" || node.op == "Relu6") bounds = {0, node.op == "Relu" ? INFINITY : 6};
    if (node.op == "Maximum") bounds = {bound(1), INFINITY};
    if (node.op == "Minimum") bounds = {-INFINITY, bound(1)};
    if (node.op == "ClipByValue") bounds = {bound(1), bound(2)};
    if (std::isunordered(bounds.first, bounds.second) || bounds.first > bounds.second) return false;
    for (double* own : {&tail.formula.low, &tail.formula.high})
      *own = std::clamp(*own, bounds.first, bounds.second);
    return true;
  }

  static bool is_open(const TailFormula& formula) {
    return !formula.has_addend && std::isinf(formula.low) && std::isinf(formula.high);
  }

  bool maps_channels(const Node& node, ConvolutionTail& tail) const {
    TailFormula& formula = tail.formula;
    if (!is_open(formula) || !has_channels_last(node)) return false;
    if (node.op.starts_with("FusedBatchNorm")) return normalizes(node, formula);
    const bool is_sum = node.op == "BiasAdd" || node.op == "Add" || node.op == "AddV2";
    const bool is_first = node.inputs[0].node == tail.end;
    if (!is_sum && node.op != "Mul" && !(is_first && (node.op == "Sub" || node.op == "RealDiv")))
      return false;
    const std::vector<double> numbers =
        numbers_of(node.inputs[is_first ? 1 : 0], formula.scales.size());
    if (numbers.empty() || (node.op == "RealDiv" && std::ranges::count(numbers, 0.0) > 0))
      return false;
    for (size_t i = 0; i < numbers.size(); ++i) {
      const double factor = node.op == "Mul"       ? numbers[i]
                            : node.op == "RealDiv" ? 1 / numbers[i]
                                                   : 1;
      formula.scales[i] *= factor;
      formula.shifts[i] = formula.shifts[i] * factor + (is_sum             ? numbers[i]
                                                        : node.op == "Sub" ? -numbers[i]
                                                                           : 0);
    }
    return true;
  }

  bool normalizes(const Node& node, TailFormula& formula) const {
    if (node.inputs.size() != 5 || node.attr("is_training").as_bool()) return false;
    std::array<std::vector<double>, 4> operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      operands[i] = numbers_of(node.inputs[i + 1], formula.scales.size());
      if (operands[i].empty()) return false;
    }
    const auto& [gamma, beta, mean, variance] = operands;
    const double epsilon = node.attr("epsilon").as_float();
    if (std::ranges::min(variance) + epsilon <= 0) return false;
    for (size_t i = 0; i < gamma.size(); ++i) {
      const double factor = gamma[i] / std::sqrt(variance[i] + epsilon);
      formula.scales[i] *= factor;
      formula.shifts[i] = (formula.shifts[i] - mean[i]) * factor + beta[i];
    }
    return true;
  }

  bool adds(const Node& node, ConvolutionTail& tail) {
    const Shape shape = node.outputs.empty() ? Shape() : node.outputs[0].type.shape;
    if (shape.rank() != 4 || std::cmp_not_equal(shape[3], tail.formula.scales.size())) return false;
    if ((node.op != "Add" && node.op != "AddV2") || !is_open(tail.formula) ||
        !taken_sums_.insert(&node).second)
      return false;
    tail.formula.has_addend = true;
    tail.sum = &node;
    tail.addend_input = node.inputs[0].node == tail.end ? 1 : 0;
    return true;
  }

  const Subgraph& flat_;
  const Session& session_;
  /// By a node's id. Null stands for one that no tail may include.
  std::vector<std::vector<const Node*>> readers_;
  std::vector<bool> is_fixed_;
  std::set<const Node*> taken_sums_;
};

}  // namespace

std::vector<ConvolutionTail> convolution_tails(const Subgraph& flat, const WeightUses& uses,
                                               const Session& session) {
  const Provenance provenance(flat, {});
  const std::vector<int> depths = branch_depths(*flat.graph);
  TailFinder finder(flat, uses, session);
  std::vector<ConvolutionTail> tails;
  for (const Node& node : flat.graph->nodes | std::views::reverse) {
    const std::optional<WeightUse> use = provenance.weight_of(node);
    VariableRef filter = use && is_plain_convolution(node) ? use->variable : nullptr;
    if (node.op == "DepthwiseConv2dNative" && has_channels_last(node))
      filter = provenance.value(node.inputs[1]);
    const bool has_channels = filter != nullptr && node.outputs[0].type.shape.rank() == 4 &&
                              node.outputs[0].type.shape[3] > 0;
    if (has_channels && node.outputs[0].type.dtype == DType::float32 && depths[node.id] == 0)
      tails.push_back(finder.follow(node, filter));
  }
  return tails;
}

bool passes_bytes_on(const Node& node) {
  return is_identity(node) || node.op == "Pad" ||
         (node.op == "MaxPool" && has_channels_last(node) &&
          node.attr("ksize").as_ints().back() == 1);
}

std::vector<TailInBytes> tails_in_bytes(
    const Subgraph& flat, const std::vector<ConvolutionTail>& tails,
    const std::function<bool(const ConvolutionTail&)>& may_be_integer) {
  std::map<const Node*, const ConvolutionTail*> by_end;
  for (const ConvolutionTail& tail : tails) {
    if (may_be_integer(tail)) by_end[tail.end] = &tail;
  }
  const auto tail_behind = [&](Output x) -> const ConvolutionTail* {
    while (!by_end.contains(x.node) && passes_bytes_on(*x.node)) x = x.node->inputs[0];
    return by_end.contains(x.node) && x.index == 0 ? by_end.at(x.node) : nullptr;
  };
  // A tail ends after those that it reads.
  // Those that depthwise convolutions read, and those that anything else wants as bytes.
  std::set<const ConvolutionTail*> wanted;
  std::set<const ConvolutionTail*> mixed;
  std::vector<TailInBytes> chosen;
  for (const Node& node : flat.graph->nodes | std::views::reverse) {
    if (!by_end.contains(&node)) continue;
    const ConvolutionTail* tail = by_end.at(&node);
    const ConvolutionTail* input = tail_behind(tail->convolution->inputs[0]);
    const bool has_input = !tail->is_depthwise() || (input != nullptr && !input->is_depthwise());
    const bool gives_bytes = (wanted.contains(tail) || mixed.contains(tail)) && has_input;
    if (gives_bytes) chosen.push_back({tail, !mixed.contains(tail)});
    if (gives_bytes || !tail->is_depthwise()) (tail->is_depthwise() ? wanted : mixed).insert(input);
    if (gives_bytes && tail->sum != nullptr)
      mixed.insert(tail_behind(tail->sum->inputs[tail->addend_input]));
  }
  return chosen;
}

}  // namespace rillet::quantizing
