#include "backends/cuda/target.h"

#include <algorithm>

#include "backends/cuda/kernels.h"
#include "backends/cuda/library_call.h"
#include "backends/cuda/products.h"
#include "backends/reference/target.h"
#include "compiler/decompose.h"
#include "compiler/loops/steps.h"
#include "compiler/passes.h"
#include "compiler/recompute.h"

namespace rillet::cuda {
namespace {

using compiler::Step;
using ir::Opcode;

bool stays_on_host(const ir::Module& module, const ir::Instruction& instruction) {
  const auto has_objects = [&](ir::ValueId id) { return holds_objects(module[id].type.dtype); };
  return instruction.opcode == Opcode::host_call || holds_objects(instruction.type.dtype) ||
         std::any_of(instruction.operands.begin(), instruction.operands.end(), has_objects);
}

ir::Value concat_in_groups(std::vector<ir::Value> parts, int axis) {
  while (parts.size() > kMostParts) {
    std::vector<ir::Value> groups;
    for (size_t first = 0; first < parts.size(); first += kMostParts) {
      const auto group =
          std::span(parts).subspan(first, std::min(kMostParts, parts.size() - first));
      groups.push_back(ir::concat({group.begin(), group.end()}, axis));
    }
    parts = std::move(groups);
  }
  return ir::concat(parts, axis);
}

void write_kernels(StepWriter& writer, ir::ValueId id) {
  const ir::Module& module = writer.module();
  // clang-format off
  switch (module[id].opcode) {
    case Opcode::broadcast:
    case Opcode::transpose:
    case Opcode::slice:              return write_view(writer, compiler::view_of(module, id));
    case Opcode::pad:                return write_pad(writer);
    case Opcode::concat:             return write_concat(writer);
    case Opcode::gather:             return write_gather(writer);
    case Opcode::scatter:            return write_scatter(writer);
    case Opcode::dynamic_update:     return write_dynamic_update(writer);
    case Opcode::iota:               return write_iota(writer);
    case Opcode::random_bits:        return write_random_bits(writer);
    case Opcode::reduce:             return write_reduce(writer, id);
    case Opcode::arg_reduce:         return write_arg_reduce(writer);
    case Opcode::scan:               return write_scan(writer);
    case Opcode::argsort:            return write_argsort(writer);
    case Opcode::reduce_window:      return write_reduce_window(writer);
    case Opcode::select_and_scatter: return write_select_and_scatter(writer);
    case Opcode::dot:                return write_dot(writer);
    case Opcode::convolution:
    case Opcode::convolution_input_gradient:
    case Opcode::convolution_filter_gradient: return write_convolution(writer);
    default: fail(ErrorCode::internal, "no kernel computes {}", describe(module[id]));
  }
  // clang-format on
}

class CudaTarget final : public compiler::Target {
 public:
  explicit CudaTarget(const RuntimeOptions& options)
      : gpu_(Gpu::get(Gpu::choose(options.gpu))), options_(options) {}

  ir::Module prepare(ir::Module module) const override {
    module = compiler::rewrite(
        module, [](ir::Builder& builder, ir::Instruction instruction, ir::ValueId /*id*/) {
          const ir::Value replacement = replace(builder, instruction);
          return replacement.defined() ? replacement : builder.add(std::move(instruction));
        });
    return compiler::recompute_cheap_values(give_products_to_libraries(module, gpu_, options_));
  }

  std::vector<Step> schedule(const ir::Module& module) const override {
    const auto source = std::make_shared<Source>(gpu_);
    const compiler::FusionRules rules{
        .can_fuse = [&](ir::ValueId id) { return !stays_on_host(module, module[id]); },
        .step_for = [&](ir::ValueId id) { return step_for(module, id, source); },
        .longest_row = kLongestFusionRow};
    std::vector<Step> steps;
    for (auto& group : compiler::fuse(module, rules)) {
      const auto* fusion = std::get_if<compiler::Fusion>(&group);
      steps.push_back(fusion != nullptr ? fusion_step(module, *fusion, source)
                                        : std::get<Step>(std::move(group)));
    }
    source->compile();
    return steps;
  }

  compiler::Accelerator* accelerator() const override { return &gpu_; }

 private:
  // Undefined if the instruction stays.
  static ir::Value replace(ir::Builder& builder, const ir::Instruction& instruction) {
    if (instruction.type.bytes() == 0) return builder.constant(Array(instruction.type));
    if (stays_on_host(builder.module(), instruction)) return {};
    std::vector<ir::Value> operands;
    for (const ir::ValueId id : instruction.operands) operands.emplace_back(builder, id);
    if (instruction.opcode == Opcode::reduce)
      return compiler::reduce_by_runs(operands[0], instruction.as<ir::Reduction>());
    if (instruction.opcode == Opcode::concat)
      return concat_in_groups(operands, static_cast<int>(instruction.as<ir::Axes>().axes[0]));
    return {};
  }

  Step step_for(const ir::Module& module, ir::ValueId id,
                const std::shared_ptr<Source>& source) const {
    const ir::Instruction& instruction = module[id];
    if (instruction.has_regions()) return compiler::control_flow_step(module, id, *this);
    if (stays_on_host(module, instruction)) return reference::step_for(module, id);
    if (instruction.opcode == Opcode::custom) return LibraryCall::step(gpu_, module, id);
    StepWriter writer(module, id, source);
    write_kernels(writer, id);
    Step step = std::move(writer).finish();
    // A product that no library took is slow, so a profile should say so.
    if (is_product(instruction))
      step.name = fmt::format("fallback {} to {}", step.name, instruction.type);
    step.updates = !step.reuses.empty();
    return step;
  }

  Gpu& gpu_;
  RuntimeOptions options_;
};

}  // namespace

std::unique_ptr<compiler::Target> make_target(const RuntimeOptions& options) {
  return std::make_unique<CudaTarget>(options);
}

}  // namespace rillet::cuda
