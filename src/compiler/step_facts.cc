#include "compiler/step_facts.h"

#include <algorithm>
#include <utility>

namespace rillet::compiler {
namespace {

using ir::Opcode;
using ir::ValueId;

double elements_of(const ir::Instruction& instruction) {
  return static_cast<double>(instruction.type.shape.num_elements());
}

double bytes_of(const ir::Instruction& instruction) {
  return static_cast<double>(instruction.type.bytes());
}

double taps_of(const ir::Window& window) {
  double taps = 1;
  for (const ir::WindowDim& dim : window) taps *= static_cast<double>(dim.size);
  return taps;
}

// Each element of the output takes one product with each weight of its channel.
double convolution_flops(const ir::Instruction& output, const ir::Instruction& filter) {
  const auto channels = static_cast<double>(std::max<int64_t>(filter.type.shape.dim(-1), 1));
  return 2 * elements_of(output) * elements_of(filter) / channels;
}

double flops_of(const ir::Module& module, const ir::Instruction& instruction) {
  const auto operand = [&](int i) -> auto& { return module[instruction.operands[i]]; };
  switch (instruction.opcode) {
    case Opcode::elementwise:
      return elements_of(instruction);
    case Opcode::reduce:
    case Opcode::arg_reduce:
    case Opcode::scan:
      return elements_of(operand(0));
    case Opcode::scatter:
      return instruction.as<ir::ScalarOp>() == ir::ScalarOp::select ? 0 : elements_of(operand(2));
    case Opcode::reduce_window:
      return elements_of(instruction) * taps_of(instruction.as<ir::Pooling>().window);
    case Opcode::select_and_scatter:
      return elements_of(operand(1)) * taps_of(instruction.as<ir::Pooling>().window);
    case Opcode::dot: {
      const int64_t depth =
          operand(0).type.shape.dim(instruction.as<ir::Dot>().transpose_a ? -2 : -1);
      return 2 * elements_of(instruction) * static_cast<double>(depth);
    }
    case Opcode::convolution:
      return convolution_flops(instruction, operand(1));
    case Opcode::convolution_input_gradient:
      return convolution_flops(operand(0), operand(1));
    case Opcode::convolution_filter_gradient:
      return convolution_flops(operand(1), instruction);
    default:
      return 0;
  }
}

// A step is known by its instruction of the highest rank.
int rank_of(Opcode opcode) {
  switch (opcode) {
    case Opcode::parameter:
    case Opcode::constant:
    case Opcode::reshape:
    case Opcode::bitcast:
    case Opcode::next_result:
      return 0;
    case Opcode::iota:
    case Opcode::broadcast:
    case Opcode::transpose:
    case Opcode::slice:
      return 1;
    case Opcode::pad:
    case Opcode::concat:
      return 2;
    case Opcode::elementwise:
      return 3;
    case Opcode::reduce:
      return 4;
    default:
      return 5;
  }
}

// Walks from a step's outputs back to its inputs.
class FactFinder {
 public:
  explicit FactFinder(const ir::Module& module) : module_(module), marks_(module.size()) {}

  StepFacts find(const Step& step) {
    step_ = &step;
    StepFacts facts{.flops = step.custom_flops};
    facts.types.reserve(step.inputs.size() + step.outputs.size());
    for (const ValueId id : step.inputs) {
      facts.types.push_back(module_[id].type);
      mark_of(id) = {.seen_by = step_, .is_input = true};
    }
    for (const ValueId id : step.outputs) {
      facts.types.push_back(module_[id].type);
      facts.bytes += bytes_of(module_[id]);
      reach(id, 0);
    }
    if (step.outputs.empty()) {  // Only a call can be there for its effect alone.
      facts.opcode = Opcode::host_call;
      if (step.origin >= 0) facts.origins = {step.origin};
    }
    while (!pending_.empty()) {
      const ValueId id = pending_.back();
      pending_.pop_back();
      cover(module_[id], facts);
    }
    for (const ValueId id : step.inputs)
      facts.bytes += std::min(std::exchange(mark_of(id).bytes_read, 0), bytes_of(module_[id]));
    std::sort(facts.origins.begin(), facts.origins.end());
    facts.origins.erase(std::unique(facts.origins.begin(), facts.origins.end()),
                        facts.origins.end());
    return facts;
  }

 private:
  struct Mark {
    const Step* seen_by = nullptr;
    bool is_input = false;
    double bytes_read = 0;
  };

  Mark& mark_of(ValueId id) { return marks_[module_.storage_of(id)]; }

  void reach(ValueId id, double bytes_read) {
    Mark& mark = mark_of(id);
    if (mark.seen_by != step_) {
      mark = {.seen_by = step_};
      pending_.push_back(module_.storage_of(id));
    }
    if (mark.is_input) mark.bytes_read += bytes_read;
  }

  void cover(const ir::Instruction& instruction, StepFacts& facts) {
    const Opcode opcode = instruction.opcode;
    facts.flops += flops_of(module_, instruction);
    if (rank_of(opcode) > rank_of(facts.opcode)) facts.opcode = opcode;
    // Equal constants and their broadcasts are merged, so their origins may lie anywhere.
    const bool is_shared = rank_of(opcode) == 0 || opcode == Opcode::broadcast;
    if (instruction.origin >= 0 && (!is_shared || instruction.origin == step_->origin))
      facts.origins.push_back(instruction.origin);
    bool reads_part = opcode == Opcode::slice || opcode == Opcode::gather;
    for (const ValueId operand : instruction.operands)
      reach(operand, bytes_of(std::exchange(reads_part, false) ? instruction : module_[operand]));
  }

  const ir::Module& module_;
  std::vector<Mark> marks_;
  std::vector<ValueId> pending_;
  const Step* step_ = nullptr;
};

}  // namespace

std::vector<StepFacts> find_step_facts(const ir::Module& module, const std::vector<Step>& steps) {
  FactFinder finder(module);
  std::vector<StepFacts> facts;
  facts.reserve(steps.size());
  for (const Step& step : steps) facts.push_back(finder.find(step));
  return facts;
}

std::string kind_of(const Step& step, const StepFacts& facts) {
  if (step.reads != step.writes) return step.name;
  if (facts.opcode != Opcode::custom) return std::string(to_string(facts.opcode));
  // The words before its sizes.
  const std::string words = step.name.substr(0, step.name.find_first_of("0123456789[+"));
  return words.substr(0, words.find_last_not_of(' ') + 1);
}

}  // namespace rillet::compiler
