// The parts of `compile_loop`.
#pragma once

#include <optional>
#include <vector>

#include "cpu/loop.h"

namespace rillet::cpu {

/// Whether it takes several times as long as an addition.
bool is_costly(const ir::Instruction& instruction);

/// The dtype of the chains that can compute an instruction, if any can.
std::optional<DType> chain_dtype(const ir::Module& module, ir::ValueId id);

/// A member of a loop, and how it is linked to the others.
struct LoopNode {
  /// A sum with two operands adds up their products.
  compiler::Loop::Member member;
  /// `erf` or `erfc`, if it is the GELU of its one operand spelt with that, and no longer its
  /// instruction.
  std::optional<ir::ScalarOp> gelu = {};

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
std::vector<LoopNode> find_patterns(const ir::Module& module, const compiler::Loop& loop);

/// Completes the nodes. Groups are numbered in running order.
void group_into_chains(const ir::Module& module, int64_t rows, std::vector<LoopNode>& nodes);

/// Whether a multiplication's operands are the same.
bool is_square(const ir::Module& module, const compiler::Loop::Member& member);

/// The longest stretch of a view in which tiles of this many elements are all alike, or 0.
int64_t repeating_stretch(const compiler::IndexMap& map, int64_t tile);

/// Adds the values and instructions to a program that has its tile, and the inputs and outputs to
/// its step.
void translate_loop(const ir::Module& module, const compiler::Loop& loop, LoopProgram& program,
                    compiler::Step& step);

}  // namespace rillet::cpu
