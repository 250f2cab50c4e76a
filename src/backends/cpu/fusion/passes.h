// The parts of `compile_fusion`.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/fusion/program.h"

namespace rillet::cpu {

/// Whether it takes several times as long as an addition.
bool is_costly(const ir::Instruction& instruction);

/// The dtype of the chains that can compute an instruction, if any can.
std::optional<DType> chain_dtype(const ir::Module& module, ir::ValueId id);

/// A member of a fusion, and how it is linked to the others.
struct FusionNode {
  /// A sum with two operands adds up their products.
  compiler::Fusion::Member member;
  /// If it has code, the node is this stage on its one float32 operand, and no longer its
  /// instruction.
  StageCode stage = {};

  /// The elements in one row.
  int64_t width = 0;
  std::optional<DType> chain_dtype = {};
  /// The node that each operand is a view of, or -1.
  std::vector<int> sources = {};
  /// Nodes that make one chain have the same group. Every other node has its own.
  int group = -1;
  /// How often its own chain reads it, and whether anything else does.
  int reads_in_chain = 0;
  bool leaves_chain = false;
};

/// A node for each member, in their order, except for those that a later one takes in.
std::vector<FusionNode> find_patterns(const ir::Module& module, const compiler::Fusion& fusion);

/// Completes the nodes. Groups are numbered in running order.
void group_into_chains(const ir::Module& module, int64_t rows, std::vector<FusionNode>& nodes);

/// Whether a multiplication's operands are the same.
bool is_square(const ir::Module& module, const compiler::Fusion::Member& member);

/// The longest stretch of a view in which tiles of this many elements are all alike, or 0.
int64_t repeating_stretch(const compiler::IndexMap& map, int64_t tile);

/// Adds the values and instructions to a program that has its tile, and the inputs and outputs to
/// its step.
void translate_fusion(const ir::Module& module, const compiler::Fusion& fusion,
                      FusionProgram& program, compiler::Step& step);

}  // namespace rillet::cpu
