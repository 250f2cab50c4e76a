#include "compiler/loops/reorder.h"

#include <set>

namespace rillet::compiler {
namespace {

using ir::Opcode;
using ir::ValueId;

class Reorderer {
 public:
  explicit Reorderer(const ir::Module& module)
      : module_(module), readers_(module.size()), renamed_(module.size(), kUnplaced) {
    for (ValueId id = 0; id < module.size(); ++id) {
      if (module[id].is_alias()) continue;
      for (const ValueId operand : module[id].operands)
        readers_[module.storage_of(operand)].push_back(id);
    }
  }

  ir::Module run() && {
    for (ValueId id = 0; id < module_.size(); ++id) {
      const Opcode opcode = module_[id].opcode;
      if (opcode == Opcode::scatter || opcode == Opcode::dynamic_update) {
        for (const ValueId reader : readers_[module_.storage_of(module_[id].operands[0])])
          place_ahead_of(id, reader);
      }
      place(id);
    }
    for (const ValueId result : module_.results) ordered_.results.push_back(renamed_[result]);
    return std::move(ordered_);
  }

 private:
  static constexpr ValueId kUnplaced = -1;
  // Of the instructions that move with one reader, which keeps the pass linear.
  static constexpr size_t kMostMoved = 64;

  void place(ValueId id) {
    if (renamed_[id] != kUnplaced) return;
    ir::Instruction instruction = module_[id];
    for (ValueId& operand : instruction.operands) operand = renamed_[operand];
    renamed_[id] = ordered_.size();
    ordered_.instructions.push_back(std::move(instruction));
  }

  // With all that it needs, unless that takes in the update, or a call, whose order matters.
  void place_ahead_of(ValueId update, ValueId reader) {
    std::set<ValueId> needed;
    for (std::vector<ValueId> pending = {reader}; !pending.empty();) {
      const ValueId id = pending.back();
      pending.pop_back();
      if (renamed_[id] != kUnplaced || !needed.insert(id).second) continue;
      if (id == update || module_[id].is_call() || needed.size() > kMostMoved) return;
      pending.insert(pending.end(), module_[id].operands.begin(), module_[id].operands.end());
    }
    for (const ValueId id : needed) place(id);
  }

  const ir::Module& module_;
  std::vector<std::vector<ValueId>> readers_;  // Of each value's memory.
  std::vector<ValueId> renamed_;
  ir::Module ordered_;
};

}  // namespace

ir::Module read_before_updating(const ir::Module& module) { return Reorderer(module).run(); }

}  // namespace rillet::compiler
