// Finds groups of members that one function computes more quickly.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_map>

#include "backends/cpu/fusion/passes.h"

namespace rillet::cpu {
namespace {

using compiler::Fusion;
using compiler::View;
using ir::ScalarOp;

class PatternFinder {
 public:
  PatternFinder(const ir::Module& module, const Fusion& fusion) : module_(module) {
    for (const Fusion::Member& member : fusion.members) {
      for (const View& view : member.operands) {
        if (const auto found = known_.find(view.base); found != known_.end()) ++found->second.reads;
      }
      known_.emplace(member.id, Known{static_cast<int>(nodes_.size())});
      nodes_.push_back({.member = member});
    }
  }

  std::vector<FusionNode> find() && {
    // Backwards, so that the largest pattern wins.
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      if (node->member.operands.empty()) continue;
      inside_.clear();
      if (!absorb_product(*node) && !absorb_gelu(*node) && !absorb_rounding(*node)) continue;
      for (const int index : inside_) nodes_[index].member.operands.clear();
    }
    std::erase_if(nodes_, [](const FusionNode& node) { return node.member.operands.empty(); });
    return std::move(nodes_);
  }

 private:
  struct Known {
    int node;
    int reads = 0;
  };

  struct Product {
    double number = 1;
    std::vector<View> factors;
  };

  // The operands of a member that is this routine and has no other reader, or else null.
  // The member becomes part of the pattern.
  const std::vector<View>* open(const View& view, ScalarOp op) {
    const auto found = known_.find(view.base);
    if (found == known_.end() || found->second.reads > 1 || !module_[view.base].is(op))
      return nullptr;
    const Fusion::Member& member = nodes_[found->second.node].member;
    if (member.is_stored || !view.is_whole(module_)) return nullptr;
    inside_.push_back(found->second.node);
    return &member.operands;
  }

  std::optional<double> number_in(const View& view) const {
    const ir::Instruction& base = module_[view.base];
    if (base.opcode != ir::Opcode::constant || base.as<Array>().size() != 1) return std::nullopt;
    return base.as<Array>().to_double();
  }

  // Looks through a few multiplications and changes of scale.
  void factorise(const View& view, Product& product, int depth = 3) {
    if (const std::optional<double> number = number_in(view)) {
      product.number *= *number;
    } else if (const auto* both = depth > 0 ? open(view, ScalarOp::multiply) : nullptr) {
      for (const View& factor : *both) factorise(factor, product, depth - 1);
    } else if (const auto* negated = depth > 0 ? open(view, ScalarOp::negate) : nullptr) {
      product.number = -product.number;
      factorise(negated->front(), product, depth - 1);
    } else if (const auto* quotient = depth > 0 ? open(view, ScalarOp::divide) : nullptr) {
      product.number /= number_in(quotient->back()).value_or(std::nan(""));
      factorise(quotient->front(), product, depth - 1);
    } else {
      product.factors.push_back(view);
    }
  }

  // Gives the function, if a value is erfc(-x / sqrt(2)) or 1 + erf(x / sqrt(2)).
  std::optional<ScalarOp> twice_normal_distribution(const View& view, const View& x) {
    Product argument;
    ScalarOp function = ScalarOp::erfc;
    if (const auto* operand = open(view, ScalarOp::erfc)) {
      argument.number = -1;
      factorise(operand->front(), argument);
    } else if (const auto* terms = open(view, ScalarOp::add)) {
      const int one = number_in(terms->front()) == 1.0 ? 0 : 1;
      const auto* inner = open((*terms)[1 - one], ScalarOp::erf);
      if (inner == nullptr || number_in((*terms)[one]) != 1.0) return std::nullopt;
      function = ScalarOp::erf;
      factorise(inner->front(), argument);
    }
    constexpr double kRounding = 2e-7;
    const bool matches = argument.factors == std::vector{x} &&
                         std::abs(argument.number * std::numbers::sqrt2 - 1) < kRounding;
    return matches ? std::optional(function) : std::nullopt;
  }

  bool absorb_gelu(FusionNode& node) {
    const ir::Instruction& instruction = module_[node.member.id];
    if (!instruction.is(ScalarOp::multiply) || instruction.type.dtype != DType::float32)
      return false;
    Product product;
    for (const View& factor : node.member.operands) factorise(factor, product, 1);
    if (product.number != 0.5 || product.factors.size() != 2) return false;
    // The distribution is the later of the two.
    const auto [x, gate] =
        std::minmax(product.factors[0], product.factors[1],
                    [](const View& a, const View& b) { return a.base < b.base; });
    const std::optional<ScalarOp> spelling = twice_normal_distribution(gate, x);
    if (!spelling) return false;
    node.stage = find_gelu_stage(*spelling);
    node.member.operands = {x};
    return true;
  }

  // Arithmetic on half floats is that of float32, with a conversion there and back after each step.
  bool absorb_rounding(FusionNode& node) {
    const ir::Instruction& instruction = module_[node.member.id];
    if (!instruction.is(ScalarOp::convert) || instruction.type.dtype != DType::float32)
      return false;
    const DType half = module_[instruction.operands[0]].type.dtype;
    const auto* wide = is_half(half) ? open(node.member.operands[0], ScalarOp::convert) : nullptr;
    if (wide == nullptr || module_[wide->front().base].type.dtype != DType::float32) return false;
    node.stage = find_rounding_stage(half);
    if (node.stage) node.member.operands = *wide;
    return static_cast<bool>(node.stage);
  }

  bool absorb_product(FusionNode& node) {
    const ir::Instruction& sum = module_[node.member.id];
    if (sum.opcode != ir::Opcode::reduce || sum.as<ir::Reduction>().combiner != ScalarOp::add ||
        !is_floating(sum.type.dtype)) {
      return false;
    }
    const auto* factors = open(node.member.operands[0], ScalarOp::multiply);
    // A chain takes a repeated number more cheaply.
    const auto repeats = [](const View& view) { return view.map.innermost().stride == 0; };
    if (factors == nullptr || std::any_of(factors->begin(), factors->end(), repeats)) return false;
    node.member.operands = *factors;
    return true;
  }

  const ir::Module& module_;
  std::vector<FusionNode> nodes_;
  std::unordered_map<ir::ValueId, Known> known_;
  std::vector<int> inside_;  // The nodes of the pattern that is being tried.
};

}  // namespace

std::vector<FusionNode> find_patterns(const ir::Module& module, const Fusion& fusion) {
  return PatternFinder(module, fusion).find();
}

}  // namespace rillet::cpu
