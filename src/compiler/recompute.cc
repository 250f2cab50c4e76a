#include "compiler/recompute.h"

#include <algorithm>

#include "compiler/passes.h"
#include "compiler/view.h"

namespace rillet::compiler {
namespace {

using ir::Opcode;
using ir::ScalarOp;
using ir::ValueId;

// A smaller value stays in the cache, where storing it costs no more than computing it.
constexpr int64_t kSmallestRecomputed = 65536;
constexpr int kLongestRecomputed = 3;

bool is_fusible(const ir::Instruction& instruction) {
  return instruction.opcode == Opcode::elementwise || instruction.opcode == Opcode::reduce;
}

// Whether what comes before and after an instruction is unlikely to be in one fusion.
bool separates_fusions(const ir::Instruction& instruction) {
  const Shape& shape = instruction.type.shape;
  if (instruction.opcode == Opcode::reduce) return shape.rank() > 0 && shape.dim(-1) > 1;
  return instruction.opcode == Opcode::custom;
}

bool is_cheap(const ir::Module& module, const ir::Instruction& instruction) {
  const bool is_arithmetic = instruction.is(ScalarOp::add) || instruction.is(ScalarOp::subtract) ||
                             instruction.is(ScalarOp::multiply) || instruction.is(ScalarOp::negate);
  const int64_t size = instruction.type.shape.num_elements();
  if (!is_arithmetic || size < kSmallestRecomputed ||
      instruction.variability != ir::Variability::varying) {
    return false;
  }
  const auto is_large = [&](ValueId operand) {
    return module[view_of(module, operand).base].type.shape.num_elements() > size / 8;
  };
  return std::count_if(instruction.operands.begin(), instruction.operands.end(), is_large) <= 1;
}

// The cheap values that nothing else forces into memory.
std::vector<bool> find_candidates(const ir::Module& module) {
  std::vector<bool> candidates(module.size());
  for (ValueId id = 0; id < module.size(); ++id) {
    candidates[id] = is_cheap(module, module[id]);
    if (is_fusible(module[id])) continue;
    for (const ValueId operand : module[id].operands) candidates[operand] = false;
  }
  for (const ValueId result : module.results) candidates[result] = false;
  return candidates;
}

class Recomputer {
 public:
  Recomputer(const ir::Module& module, std::vector<bool> candidates)
      : module_(module), candidates_(std::move(candidates)), copies_(module.size()) {}

  ir::Value add(ir::Builder& builder, ir::Instruction instruction, ValueId id, int depth) {
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const ValueId operand = module_[id].operands[i];
      if (!candidates_[operand]) continue;
      if (copies_[operand].stretch != stretch_ && depth < kLongestRecomputed) {
        add(builder, builder.module()[copies_[operand].id], operand, depth + 1);
      }
      instruction.operands[i] = copies_[operand].id;
    }
    if (separates_fusions(instruction)) ++stretch_;
    const ir::Value value = builder.add(std::move(instruction));
    copies_[id] = {value.id(), stretch_};
    return value;
  }

 private:
  struct Copy {
    ValueId id;
    int stretch;
  };

  const ir::Module& module_;
  std::vector<bool> candidates_;
  std::vector<Copy> copies_;  // The latest of each value.
  int stretch_ = 0;           // How many separating instructions have passed.
};

}  // namespace

ir::Module recompute_cheap_values(ir::Module module) {
  std::vector<bool> candidates = find_candidates(module);
  if (std::find(candidates.begin(), candidates.end(), true) == candidates.end()) return module;
  Recomputer recomputer(module, std::move(candidates));
  return rewrite(module, [&](ir::Builder& builder, ir::Instruction instruction, ValueId id) {
    return recomputer.add(builder, std::move(instruction), id, 0);
  });
}

}  // namespace rillet::compiler
