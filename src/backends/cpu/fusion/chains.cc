// Finds the members of a fusion that can pass their values to each other in registers.
#include <algorithm>
#include <numeric>
#include <tuple>
#include <unordered_map>

#include "backends/cpu/fusion/passes.h"

namespace rillet::cpu {
namespace {

using compiler::Fusion;
using ir::ScalarOp;

// A phase needs only earlier phases, except for the links within its chains.
class Phases {
 public:
  Phases(const ir::Module& module, const std::vector<FusionNode>& nodes)
      : module_(module), nodes_(nodes), phases_(nodes.size()) {
    start_early();
    move_to_readers();
  }

  int operator[](int node) const { return phases_[node]; }

 private:
  // 0 if a node may take this operand from its own chain, and otherwise 1.
  int distance(const FusionNode& node, size_t operand) const {
    const bool links = node.chain_dtype && node.member.operands[operand].is_whole(module_) &&
                       node.chain_dtype == nodes_[node.sources[operand]].chain_dtype;
    return links ? 0 : 1;
  }

  void start_early() {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      for (size_t k = 0; k < nodes_[i].sources.size(); ++k) {
        const int source = nodes_[i].sources[k];
        if (source >= 0)
          phases_[i] = std::max(phases_[i], phases_[source] + distance(nodes_[i], k));
      }
    }
  }

  // A node joins the chain of its first reader, unless something needs it sooner.
  void move_to_readers() {
    const auto none = static_cast<int>(nodes_.size());
    std::vector<int> first_link(nodes_.size(), none);
    std::vector<int> first_other(nodes_.size(), none);
    for (int i = none - 1; i >= 0; --i) {
      if (first_link[i] < first_other[i]) phases_[i] = first_link[i];
      for (size_t k = 0; k < nodes_[i].sources.size(); ++k) {
        const int source = nodes_[i].sources[k];
        if (source < 0) continue;
        int& first = distance(nodes_[i], k) == 0 ? first_link[source] : first_other[source];
        first = std::min(first, phases_[i]);
      }
    }
  }

  const ir::Module& module_;
  const std::vector<FusionNode>& nodes_;
  std::vector<int> phases_;
};

void number_groups(const ir::Module& module, std::vector<FusionNode>& nodes) {
  const Phases phases(module, nodes);
  // What is no chain goes first in its phase: it reads the inputs that a chain may overwrite.
  const auto key = [&](int i) {
    const FusionNode& node = nodes[i];
    return std::tuple(phases[i], node.chain_dtype, node.chain_dtype ? node.width : i);
  };
  std::vector<int> order(nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int a, int b) { return key(a) < key(b); });
  int group = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    if (i > 0 && key(order[i]) != key(order[i - 1])) ++group;
    nodes[order[i]].group = group;
  }
}

}  // namespace

std::optional<DType> chain_dtype(const ir::Module& module, ir::ValueId id) {
  const ir::Instruction& instruction = module[id];
  if (instruction.opcode != ir::Opcode::elementwise) return std::nullopt;
  const auto op = instruction.as<ScalarOp>();
  DType dtype = module[instruction.operands.back()].type.dtype;
  if (op == ScalarOp::convert) {
    if (dtype != DType::boolean) return std::nullopt;
    dtype = instruction.type.dtype;
  }
  if (dtype != DType::float32 && dtype != DType::float64) return std::nullopt;
  const size_t count = instruction.operands.size();
  if (count == 1 && !find_unary_stage(op, dtype)) return std::nullopt;
  if (count == 2 && !find_chain_functions(dtype).binary(op, Access::elements, false)) {
    return std::nullopt;
  }
  return dtype;
}

bool is_square(const ir::Module& module, const Fusion::Member& member) {
  return module[member.id].is(ScalarOp::multiply) && member.operands.size() == 2 &&
         member.operands[0] == member.operands[1];
}

void group_into_chains(const ir::Module& module, int64_t rows, std::vector<FusionNode>& nodes) {
  std::unordered_map<ir::ValueId, int> known;
  for (FusionNode& node : nodes) {
    node.width = module[node.member.id].type.shape.num_elements() / rows;
    node.chain_dtype = node.stage ? DType::float32 : chain_dtype(module, node.member.id);
    node.leaves_chain = node.member.is_stored;
    for (const compiler::View& view : node.member.operands) {
      const auto found = known.find(view.base);
      node.sources.push_back(found == known.end() ? -1 : found->second);
    }
    known.emplace(node.member.id, static_cast<int>(known.size()));
  }
  number_groups(module, nodes);
  for (const FusionNode& node : nodes) {
    for (size_t k = is_square(module, node.member) ? 1 : 0; k < node.sources.size(); ++k) {
      if (node.sources[k] < 0) continue;
      FusionNode& source = nodes[node.sources[k]];
      if (source.group == node.group) {
        ++source.reads_in_chain;
      } else {
        source.leaves_chain = true;
      }
    }
  }
}

}  // namespace rillet::cpu
