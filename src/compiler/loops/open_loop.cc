#include "compiler/loops/open_loop.h"

#include <algorithm>
#include <map>

#include "compiler/passes.h"

namespace rillet::compiler {
namespace {

using ir::Value;
using Role = RegionInput::Role;

// Which results, and which inputs, the loop needs over any number of turns.
void find_needs(const OpenLoop& loop, std::vector<bool>& results, std::vector<bool>& inputs) {
  const ir::Module& body = loop.body;
  std::vector<ir::ValueId> pending;
  for (ir::ValueId id = 0; id < body.size(); ++id) {
    if (body[id].has_effect()) pending.push_back(id);
  }
  if (!loop.turns) results[loop.inputs[0].result] = true;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i]) pending.push_back(body.results[i]);
  }
  std::vector<bool> is_seen(body.size());
  while (!pending.empty()) {
    const ir::ValueId id = pending.back();
    pending.pop_back();
    if (is_seen[id]) continue;
    is_seen[id] = true;
    pending.insert(pending.end(), body[id].operands.begin(), body[id].operands.end());
    if (body[id].opcode != ir::Opcode::parameter) continue;
    const int index = body[id].as<ir::Parameter>().index;
    inputs[index] = true;
    if (loop.inputs[index].role != Role::carried) continue;
    results[loop.inputs[index].result] = true;
    pending.push_back(body.results[loop.inputs[index].result]);
  }
}

// Drops dead code, and renumbers the parameters that are left. False if it holds objects.
bool close_region(ir::Module& region, const std::function<int(int)>& renumber) {
  region = remove_dead_code(std::move(region));
  for (ir::Instruction& instruction : region.instructions) {
    if (auto* parameter = std::get_if<ir::Parameter>(&instruction.details))
      parameter->index = renumber(parameter->index);
    if (holds_objects(instruction.type.dtype) && instruction.opcode != ir::Opcode::constant)
      return false;
  }
  return std::ranges::none_of(region.results,
                              [&](ir::ValueId id) { return holds_objects(region[id].type.dtype); });
}

}  // namespace

std::optional<std::vector<Value>> add_while(ir::Builder& builder, OpenLoop loop,
                                            const std::vector<bool>& wanted) {
  std::vector<bool> needs_result(wanted.size());
  std::vector<bool> needs_input(loop.inputs.size());
  for (size_t i = 0; i < wanted.size(); ++i)
    needs_result[i] = wanted[i] && !loop.known[i].defined();
  find_needs(loop, needs_result, needs_input);

  ir::While closed{.turns = loop.turns, .is_reversed = loop.is_reversed};
  std::vector<Value> operands;
  std::vector<int> numbers(loop.inputs.size());
  std::vector<int> order;  // Of the results that stay.
  for (const Role role : {Role::carried, Role::row, Role::invariant}) {
    for (size_t i = 0; i < loop.inputs.size(); ++i) {
      const RegionInput& input = loop.inputs[i];
      if (input.role != role ||
          !(role == Role::carried ? needs_result[input.result] : needs_input[i]))
        continue;
      numbers[i] = static_cast<int>(operands.size());
      operands.push_back(input.value);
      closed.rows += role == Role::row ? 1 : 0;
      if (role == Role::carried) needs_result[order.emplace_back(input.result)] = false;
    }
  }
  closed.carried = static_cast<int>(order.size());
  for (int i = 0; i < std::ssize(needs_result); ++i) {
    if (needs_result[i]) order.push_back(i);
  }
  closed.body.instructions = std::move(loop.body.instructions);
  for (const int result : order) {
    Type type = closed.body[closed.body.results.emplace_back(loop.body.results[result])].type;
    if (std::ssize(closed.results) >= closed.carried)
      type.shape = Shape{loop.turns.value()}.concat(type.shape);
    static_cast<void>(closed.results.emplace_back(type).bytes());  // Refuses impossible sizes.
  }
  if (!close_region(closed.body, [&](int index) { return numbers[index]; })) return std::nullopt;
  closed.has_effect = closed.body.has_effect();
  const std::vector<Value> results = builder.call(
      ir::Opcode::while_loop, std::make_shared<const ir::While>(std::move(closed)), operands);
  for (size_t i = 0; i < order.size(); ++i) {
    if (!loop.known[order[i]].defined()) loop.known[order[i]] = results[i];
  }
  return std::move(loop.known);
}

std::optional<std::vector<Value>> add_case(Value index, std::vector<ir::Module> branches,
                                           const std::vector<std::vector<RegionInput>>& inputs) {
  ir::Case closed{.branches = std::move(branches)};
  std::vector<Value> operands = {index};
  std::map<ir::ValueId, int> numbers;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto number_of = [&](int own) {
      const auto [entry, is_new] = numbers.emplace(inputs[i][own].value.id(), numbers.size());
      if (is_new) operands.push_back(inputs[i][own].value);
      return entry->second;
    };
    if (!close_region(closed.branches[i], number_of)) return std::nullopt;
    closed.has_effect = closed.has_effect || closed.branches[i].has_effect();
  }
  for (const ir::ValueId id : closed.branches[0].results)
    closed.results.push_back(closed.branches[0][id].type);
  return index.builder().call(ir::Opcode::case_of,
                              std::make_shared<const ir::Case>(std::move(closed)), operands);
}

}  // namespace rillet::compiler
