#include "backends/cpu/target.h"

#include <algorithm>

#include "backends/cpu/follow.h"
#include "backends/cpu/fusion/program.h"
#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/narrow/half_floats.h"
#include "backends/cpu/prepare.h"
#include "backends/cpu/routine.h"
#include "backends/cpu/strips.h"
#include "backends/reference/target.h"
#include "compiler/fusion.h"
#include "compiler/loops/steps.h"

namespace rillet::cpu {
namespace {

using compiler::Step;
using ir::Opcode;

std::optional<Step> fast_step(const ir::Module& module, ir::ValueId id, int threads) {
  const ir::Instruction& instruction = module[id];
  const auto is_empty = [&](ir::ValueId value) {
    return module[value].type.shape.num_elements() == 0;
  };
  if (holds_objects(instruction.type.dtype) || is_empty(id) ||
      std::any_of(instruction.operands.begin(), instruction.operands.end(), is_empty)) {
    return std::nullopt;
  }
  switch (instruction.opcode) {
    case Opcode::custom:
      return Routine::of(instruction)->step(module, id);
    case Opcode::broadcast:
    case Opcode::transpose:
    case Opcode::slice:
    case Opcode::pad:
    case Opcode::concat:
      return copy_step(module, id);
    case Opcode::gather:
      return gather_step(module, id);
    case Opcode::scatter:
      return scatter_step(module, id);
    case Opcode::dynamic_update:
      return dynamic_update_step(module, id);
    case Opcode::reduce:
      return reduce_step(module, id);
    case Opcode::arg_reduce:
      return arg_reduce_step(module, id);
    case Opcode::scan:
      return scan_step(module, id);
    case Opcode::argsort:
      return argsort_step(module, id, threads);
    case Opcode::iota:
      return iota_step(module, id);
    case Opcode::random_bits:
      return random_bits_step(module, id);
    default:
      return std::nullopt;
  }
}

Step step_for(const ir::Module& module, ir::ValueId id, int threads) {
  std::optional<Step> step = fast_step(module, id, threads);
  if (!step) return reference::step_for(module, id);
  step->origin = module[id].origin;
  return std::move(*step);
}

class CpuTarget final : public compiler::Target {
 public:
  CpuTarget(const RuntimeOptions& options, int threads) : options_(options), threads_(threads) {}

  ir::Module prepare(ir::Module module) const override {
    return cpu::prepare(keep_half_floats_wide(std::move(module)), options_, threads_);
  }

  std::vector<Step> schedule(const ir::Module& module) const override {
    const compiler::FusionRules rules{
        .can_fuse = [&](ir::ValueId id) { return can_fuse(module, id); },
        .step_for =
            [&](ir::ValueId id) {
              return module[id].has_regions() ? compiler::control_flow_step(module, id, *this)
                                              : step_for(module, id, threads_);
            },
        .longest_row = kLongestFusionRow,
        .fuses_gathers = true};
    std::vector<Step> steps;
    for (auto& group : compiler::fuse(module, rules)) {
      const auto* fusion = std::get_if<compiler::Fusion>(&group);
      steps.push_back(fusion != nullptr ? compile_fusion(module, *fusion, threads_)
                                        : std::get<Step>(std::move(group)));
    }
    return run_by_strips(module, attach_fusions(module, std::move(steps), threads_), threads_);
  }

 private:
  RuntimeOptions options_;
  int threads_;
};

}  // namespace

std::unique_ptr<compiler::Target> make_target(const RuntimeOptions& options, int threads) {
  instruction_set();  // Reports a bad RILLET_MAX_CPU_ISA before any run.
  return std::make_unique<CpuTarget>(options, threads);
}

}  // namespace rillet::cpu
