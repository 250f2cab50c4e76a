#include "backends/cpu/routine.h"

#include <array>

namespace rillet::cpu {

Finish Epilogue::bind(const KernelArguments& arguments) const {
  size_t last = arguments.inputs.size();
  Finish finish{.ops = ops, .clamps = clamps(), .low = low, .high = high};
  if (has_addend) finish.addend = input(arguments, --last);
  finish.vectors = arguments.inputs.data() + (last - ops.size());
  return finish;
}

std::string Epilogue::name() const {
  constexpr std::array kOpNames = {"+bias", "+subtract", "+scale", "+divide"};
  std::string text;
  for (const ChannelOp op : ops) text += kOpNames[static_cast<size_t>(op)];
  return text + (has_addend ? "+add" : "") + (clamps() ? "+clamp" : "");
}

std::vector<int> count_reads(const ir::Module& module, const std::vector<compiler::Step>& steps) {
  std::vector<int> reads(module.size());
  for (const ir::ValueId result : module.results) ++reads[module.storage_of(result)];
  for (const compiler::Step& step : steps) {
    for (const ir::ValueId input : step.inputs) ++reads[module.storage_of(input)];
  }
  return reads;
}

ir::Value Routine::add(std::shared_ptr<const Routine> routine, Type type,
                       const std::vector<ir::Value>& operands) {
  std::vector<ir::ValueId> ids;
  ids.reserve(operands.size());
  for (const ir::Value operand : operands) ids.push_back(operand.id());
  return operands[0].builder().add({ir::Opcode::custom, std::move(type), std::move(ids),
                                    std::shared_ptr<const ir::Custom>(std::move(routine))});
}

std::shared_ptr<const Routine> Routine::of(const ir::Instruction& instruction) {
  if (instruction.opcode != ir::Opcode::custom) return nullptr;
  return std::static_pointer_cast<const Routine>(
      instruction.as<std::shared_ptr<const ir::Custom>>());
}

std::string Routine::describe() const {
  return fmt::format("{}{} {} [{},{}]", name(), epilogue_.name(), details(), epilogue_.low,
                     epilogue_.high);
}

compiler::Step Routine::step(const ir::Module& module, ir::ValueId id) const {
  compiler::Step step{.kernel = of(module[id]),
                      .inputs = module[id].operands,
                      .outputs = {id},
                      .scratch_bytes = static_cast<size_t>(scratch_bytes()),
                      .name = name() + epilogue_.name(),
                      .custom_flops = static_cast<double>(flops())};
  if (epilogue_.has_addend && !stores_partial_sums()) {
    step.reuses = {{0, static_cast<int>(step.inputs.size()) - 1}};
  }
  return step;
}

std::shared_ptr<const Routine> Routine::with(const Epilogue& epilogue) const {
  std::shared_ptr<Routine> copy = clone();
  copy->epilogue_ = epilogue;
  return copy;
}

}  // namespace rillet::cpu
