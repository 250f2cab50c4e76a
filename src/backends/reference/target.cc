#include "backends/reference/target.h"

#include <array>

#include "compiler/loops/steps.h"
#include "core/parallel.h"
#include "evaluator/evaluate.h"

namespace rillet::reference {
namespace {

using compiler::Kernel;
using compiler::KernelArguments;
using compiler::Step;
using compiler::Target;

constexpr size_t kFewViews = 6;

class ReferenceKernel : public Kernel {
 public:
  ReferenceKernel(const ir::Module& module, ir::ValueId id, const Step& step)
      : instruction_(module[id]) {
    for (const ir::ValueId input : step.inputs) input_types_.push_back(module[input].type);
    for (const ir::ValueId output : step.outputs) output_types_.push_back(module[output].type);
  }

  void run(const KernelArguments& arguments) const override {
    // Most steps have few operands, and so need no heap for their views.
    const size_t count = input_types_.size() + output_types_.size();
    std::array<Array, kFewViews> few;
    std::vector<Array> many(count > few.size() ? count : 0);
    const std::span<Array> views(many.empty() ? few.data() : many.data(), count);
    const std::span<Array> inputs = views.first(input_types_.size());
    const std::span<Array> outputs = views.last(output_types_.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = Array::wrap(input_types_[i], arguments.inputs[i]);
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = Array::wrap(output_types_[i], arguments.outputs[i]);
    const PoolScope threads(arguments.pool);
    evaluate(instruction_, inputs, outputs);
  }

 private:
  ir::Instruction instruction_;
  std::vector<Type> input_types_;
  std::vector<Type> output_types_;
};

class ReferenceTarget : public Target {
 public:
  std::vector<Step> schedule(const ir::Module& module) const override {
    std::vector<Step> steps;
    for (ir::ValueId id = 0; id < module.size(); ++id) {
      const ir::Opcode opcode = module[id].opcode;
      if (module[id].has_regions()) {
        steps.push_back(control_flow_step(module, id, *this));
      } else if (opcode != ir::Opcode::parameter && opcode != ir::Opcode::constant &&
                 opcode != ir::Opcode::next_result && !module[id].is_alias()) {
        steps.push_back(step_for(module, id));
      }
    }
    return steps;
  }
};

}  // namespace

Step step_for(const ir::Module& module, ir::ValueId id) {
  const ir::Instruction& instruction = module[id];
  const bool is_call = instruction.opcode == ir::Opcode::host_call;
  Step step{.inputs = instruction.operands,
            .name = is_call ? instruction.host_call().name : describe(instruction),
            .origin = instruction.origin};
  const bool is_plain_loop =
      instruction.opcode == ir::Opcode::elementwise && !holds_objects(instruction.type.dtype);
  const bool needs_heap = is_call ? instruction.host_call().may_allocate : !is_plain_loop;
  const size_t results = instruction.results().size();
  step.updates =
      instruction.opcode == ir::Opcode::scatter || instruction.opcode == ir::Opcode::dynamic_update;
  if (step.updates) step.reuses = {{0, 0}};
  for (size_t i = 0; i < results; ++i) step.outputs.push_back(id + static_cast<ir::ValueId>(i));
  step.may_allocate = needs_heap || step.inputs.size() + results > kFewViews;
  step.kernel = std::make_shared<ReferenceKernel>(module, id, step);
  return step;
}

std::unique_ptr<Target> make_target() { return std::make_unique<ReferenceTarget>(); }

}  // namespace rillet::reference
