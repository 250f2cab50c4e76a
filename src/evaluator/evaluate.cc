#include "evaluator/evaluate.h"

#include "core/characters.h"
#include "evaluator/primitives.h"

namespace rillet::reference {
namespace {

using ir::Opcode;

/// The result of an instruction that computes nothing, or an undefined array.
Array existing_result(const ir::Instruction& instruction, std::span<const Array> operands) {
  if (instruction.opcode == Opcode::constant) return instruction.as<Array>();
  return instruction.is_alias() ? operands[0].reinterpreted(instruction.type) : Array();
}

void compute(const ir::Instruction& it, std::span<const Array> in, Array& result) {
  switch (it.opcode) {
    case Opcode::constant:
    case Opcode::reshape:
    case Opcode::bitcast: {
      const Array value = existing_result(it, in);
      if (value.raw() != result.raw()) copy_elements(value, 0, result, 0, value.size());
      return;
    }
    case Opcode::iota:
      return iota(it.as<ir::Axes>().axes[0], result);
    case Opcode::elementwise:
      return elementwise(it.as<ir::ScalarOp>(), in, result);
    case Opcode::broadcast:
      return broadcast(in[0], result);
    case Opcode::transpose:
      return transpose(in[0], it.as<ir::Axes>().axes, result);
    case Opcode::slice:
      return slice(in[0], it.as<ir::Slice>(), result);
    case Opcode::pad:
      return pad(in[0], in[1], it.as<ir::Padding>(), result);
    case Opcode::concat:
      return concat(in, it.as<ir::Axes>().axes[0], result);
    case Opcode::gather:
      return gather(in[0], in[1], result);
    case Opcode::scatter:
      if (it.as<ir::ScalarOp>() == ir::ScalarOp::select) {
        return scatter_overwrite(in[0], in[1], in[2], result);
      }
      return scatter(it.as<ir::ScalarOp>(), in[0], in[1], in[2], result);
    case Opcode::dynamic_update:
      return dynamic_update(in[0], in[1], in[2], result);
    case Opcode::reduce:
      return reduce(it.as<ir::Reduction>().combiner, in[0], result);
    case Opcode::arg_reduce:
      return arg_reduce(in[0], it.as<ir::Reduction>(), result);
    case Opcode::scan:
      return scan(in[0], it.as<ir::Scan>(), result);
    case Opcode::reduce_window:
      return reduce_window(in[0], it.as<ir::Pooling>(), result);
    case Opcode::select_and_scatter:
      return select_and_scatter(in[0], in[1], it.as<ir::Pooling>(), result);
    case Opcode::dot:
      return dot(in[0], in[1], it.as<ir::Dot>(), result);
    case Opcode::convolution:
    case Opcode::convolution_input_gradient:
    case Opcode::convolution_filter_gradient:
      return convolve(it.opcode, in[0], in[1], it.as<ir::Convolution>(), result);
    case Opcode::argsort:
      return argsort(in[0], it.as<ir::Sort>(), result);
    case Opcode::random_bits:
      return random_bits(in[0], in[1], result);
    case Opcode::parameter:
    case Opcode::while_loop:
    case Opcode::case_of:
    case Opcode::host_call:
    case Opcode::next_result:
    case Opcode::custom:
      fail(ErrorCode::internal, "cannot evaluate a {} instruction on its own",
           to_string(it.opcode));
  }
}

const Array& argument_for(const ir::Instruction& parameter, std::span<const Array> arguments) {
  const int index = parameter.as<ir::Parameter>().index;
  require(index < std::ssize(arguments), "parameter {} has no argument", index);
  require(arguments[index].type() == parameter.type, "parameter {} is {}, got {}", index,
          parameter.type, arguments[index].type());
  return arguments[index];
}

}  // namespace

void evaluate(const ir::Instruction& instruction, std::span<const Array> operands,
              std::span<Array> results) {
  if (instruction.opcode == Opcode::host_call) {
    instruction.host_call().function(operands, results);
    for (const Array& result : results) count_characters(result);
  } else if (instruction.opcode == Opcode::while_loop) {
    while_loop(instruction.while_loop(), operands, results);
  } else if (instruction.opcode == Opcode::case_of) {
    case_of(instruction.case_of(), operands, results);
  } else if (results[0].size() > 0) {
    compute(instruction, operands, results[0]);
  }
}

std::vector<Array> evaluate(const ir::Instruction& instruction, std::span<const Array> operands) {
  if (Array value = existing_result(instruction, operands); value.defined()) return {value};
  std::vector<Array> results;
  for (const Type& type : instruction.results()) results.emplace_back(type);
  evaluate(instruction, operands, results);
  return results;
}

std::vector<Array> evaluate(const ir::Module& module, std::span<const Array> parameters) {
  std::vector<Array> values(module.size());
  std::vector<int> uses_left = module.use_counts();
  const auto take = [&](const std::vector<ir::ValueId>& ids) {
    std::vector<Array> taken;
    taken.reserve(ids.size());
    for (const ir::ValueId id : ids) {
      taken.push_back(--uses_left[id] == 0 ? std::move(values[id]) : values[id]);
    }
    return taken;
  };
  for (ir::ValueId id = 0; id < module.size(); ++id) {
    const ir::Instruction& instruction = module[id];
    const std::vector<Array> operands = take(instruction.operands);
    if (instruction.opcode == Opcode::parameter) {
      values[id] = argument_for(instruction, parameters);
    } else if (instruction.opcode != Opcode::next_result) {
      std::vector<Array> results = evaluate(instruction, operands);
      std::move(results.begin(), results.end(), values.begin() + id);
    }
  }
  return take(module.results);
}

}  // namespace rillet::reference
