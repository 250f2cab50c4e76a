// Steps that call the reference evaluator.
#include "compiler/target.h"
#include "reference/evaluate.h"

namespace rillet::compiler {
namespace {

class ReferenceKernel : public Kernel {
 public:
  ReferenceKernel(const ir::Module& module, ir::ValueId id, const Step& step)
      : instruction_(module[id]) {
    for (const ir::ValueId input : step.inputs) input_types_.push_back(module[input].type);
    for (const ir::ValueId output : step.outputs) output_types_.push_back(module[output].type);
  }

  void run(const KernelArguments& arguments) const override {
    // The views are kept between runs, so that a step allocates nothing. A host call that runs a
    // plan of its own finds them taken, and makes new ones.
    thread_local std::vector<Array> spare;
    std::vector<Array> views = std::move(spare);
    views.clear();
    for (size_t i = 0; i < input_types_.size(); ++i) {
      views.push_back(Array::wrap(input_types_[i], arguments.inputs[i]));
    }
    for (size_t i = 0; i < output_types_.size(); ++i) {
      views.push_back(Array::wrap(output_types_[i], arguments.outputs[i]));
    }
    const std::span all(views);
    reference::evaluate(instruction_, all.first(input_types_.size()),
                        all.last(output_types_.size()));
    spare = std::move(views);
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
      if (opcode != ir::Opcode::parameter && opcode != ir::Opcode::constant &&
          opcode != ir::Opcode::next_result && !module[id].is_alias()) {
        steps.push_back(reference_step(module, id));
      }
    }
    return steps;
  }
};

}  // namespace

Step reference_step(const ir::Module& module, ir::ValueId id) {
  const ir::Instruction& instruction = module[id];
  const bool is_call = instruction.opcode == ir::Opcode::host_call;
  Step step{.inputs = instruction.operands,
            .name = is_call ? instruction.host_call().name : describe(instruction),
            .origin = instruction.origin};
  const size_t results = is_call ? instruction.host_call().results.size() : 1;
  for (size_t i = 0; i < results; ++i) step.outputs.push_back(id + static_cast<ir::ValueId>(i));
  step.kernel = std::make_shared<ReferenceKernel>(module, id, step);
  return step;
}

std::unique_ptr<Target> make_reference_target() { return std::make_unique<ReferenceTarget>(); }

}  // namespace rillet::compiler
