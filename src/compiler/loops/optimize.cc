#include "compiler/loops/optimize.h"

#include <algorithm>
#include <array>

#include "compiler/loops/open_loop.h"
#include "compiler/loops/reorder.h"
#include "compiler/passes.h"

namespace rillet::compiler {
namespace {

using ir::Instruction;
using ir::Opcode;
using ir::Value;
using ir::ValueId;

// Of the operands that a loop stores for one product.
constexpr size_t kMostStackedBytes = size_t{64} << 20U;
// With a greater depth, a turn's own product is as efficient as one for all turns.
constexpr int64_t kDeepestTurnProduct = 128;

// How many instructions and results read each value's memory.
std::vector<int> count_readers(const ir::Module& module) {
  std::vector<int> readers(module.size());
  for (const Instruction& instruction : module.instructions) {
    if (instruction.is_alias() || instruction.opcode == Opcode::next_result) continue;
    for (const ValueId operand : instruction.operands) ++readers[module.storage_of(operand)];
  }
  for (const ValueId result : module.results) ++readers[module.storage_of(result)];
  return readers;
}

class RegionOptimizer {
 public:
  explicit RegionOptimizer(const Target& target) : target_(target) {}

  ir::Module run(const ir::Module& module) && {
    const std::vector<int> readers = count_readers(module);
    std::vector<Value> copies;
    while (std::ssize(copies) < module.size()) {
      Instruction instruction = module.instructions[copies.size()];
      for (ValueId& operand : instruction.operands) operand = copies[operand].id();
      outer_.set_origin(instruction.origin);
      if (!instruction.has_regions()) {
        copies.push_back(outer_.add(std::move(instruction)));
        continue;
      }
      const auto first = readers.begin() + std::ssize(copies);
      const std::vector<bool> wanted(first, first + std::ssize(instruction.results()));
      std::vector<Value> results = instruction.opcode == Opcode::while_loop
                                       ? add_loop(instruction, wanted)
                                       : add_branches(instruction);
      results.resize(std::max<size_t>(results.size(), 1));  // The call itself has a place.
      copies.insert(copies.end(), results.begin(), results.end());
    }
    for (const ValueId result : module.results)
      outer_.module().results.push_back(copies[result].id());
    return remove_dead_code(outer_.finish({}));
  }

 private:
  using Role = RegionInput::Role;

  // A carried value that the turns only fill, row by row, as they do a list.
  struct Filled {
    int result;
    Value initial;
    bool adds;
  };

  // A carried sum to which each turn only adds a product, as it does to a weight's gradient. The
  // two operands become stacked results.
  struct SummedProduct {
    int result;
    Value initial;
    ir::Dot layout;
    std::array<int, 2> operands;
  };

  void optimize(OpenLoop& loop, const std::function<void()>& between = [] {}) {
    for (Instruction& instruction : loop.body.instructions) {
      const auto* parameter = std::get_if<ir::Parameter>(&instruction.details);
      if (parameter != nullptr && loop.inputs[parameter->index].role == Role::invariant)
        instruction.variability = ir::Variability::stable;
    }
    loop.body = simplify(loop.body);
    loop.body = simplify(optimize_regions(std::move(loop.body), target_));
    lift_work(loop, outer_, constants_, NarrowWeights::stay);
    loop.body = remove_dead_code(std::move(loop.body));
    between();
    loop.body = read_before_updating(loop.body);
    loop.body = remove_dead_code(target_.prepare(std::move(loop.body)));
    lift_work(loop, outer_, constants_, NarrowWeights::move);
  }

  // Makes stacked results of the carried values that are filled.
  std::vector<Filled> stack_rows(OpenLoop& loop) {
    ir::Module& body = loop.body;
    const std::vector<int> readers = count_readers(body);
    const auto input_behind = [&](ValueId id) {
      const auto* parameter = std::get_if<ir::Parameter>(&body[body.storage_of(id)].details);
      return parameter != nullptr ? &loop.inputs[parameter->index] : nullptr;
    };
    std::vector<Filled> filled;
    for (RegionInput& input : loop.inputs) {
      if (input.role != Role::carried) continue;
      const ValueId id = body.storage_of(body.results[input.result]);
      const std::vector<ValueId>& x = body[id].operands;
      if (body[id].opcode != Opcode::scatter || input_behind(x[0]) != &input ||
          body[id].type.dtype != input.value.dtype() || readers[id] > 1 ||
          readers[body.storage_of(x[0])] > 1) {
        continue;
      }
      const auto combiner = body[id].as<ir::ScalarOp>();
      const RegionInput* indices = input_behind(x[1]);
      if ((combiner != ir::ScalarOp::select && combiner != ir::ScalarOp::add) ||
          indices == nullptr || indices->role != Role::row ||
          !counts_to(body[id].type.shape[0], indices->value, constants_)) {
        continue;
      }
      filled.push_back({input.result, input.value, combiner == ir::ScalarOp::add});
      body.results[input.result] = x[2];
      input = {Role::invariant, input.value};
    }
    body = remove_dead_code(std::move(body));
    return filled;
  }

  // The dot that a turn adds to a carried value, if nothing else reads either. Otherwise -1.
  static ValueId added_product(const OpenLoop& loop, const RegionInput& input,
                               const std::vector<int>& readers) {
    const ir::Module& body = loop.body;
    const ValueId sum = body.results[input.result];
    if (!body[sum].is(ir::ScalarOp::add) || readers[sum] > 1) return -1;
    for (const int side : {0, 1}) {
      const ValueId before = body[sum].operands[side];
      const ValueId dot = body[sum].operands[1 - side];
      const auto* parameter = std::get_if<ir::Parameter>(&body[before].details);
      if (parameter != nullptr && &loop.inputs[parameter->index] == &input &&
          body[dot].opcode == Opcode::dot && readers[before] == 1 && readers[dot] == 1) {
        return dot;
      }
    }
    return -1;
  }

  static bool is_worth_deferring(const ir::Module& body, const Instruction& dot, int64_t turns) {
    const Type& a = body[dot.operands[0]].type;
    const int64_t depth = a.shape.dim(dot.as<ir::Dot>().transpose_a ? -2 : -1);
    return a.shape.rank() == 2 && depth <= kDeepestTurnProduct &&
           a.bytes() + body[dot.operands[1]].type.bytes() <= kMostStackedBytes / turns;
  }

  static int stacked_result(OpenLoop& loop, ValueId id, size_t first) {
    std::vector<ValueId>& results = loop.body.results;
    const auto found = std::find(results.begin() + static_cast<int64_t>(first), results.end(), id);
    if (found != results.end()) return static_cast<int>(found - results.begin());
    results.push_back(id);
    loop.known.emplace_back();
    return static_cast<int>(results.size()) - 1;
  }

  // Leaves such products until after the loop, where they are one product for all turns.
  static std::vector<SummedProduct> defer_products(OpenLoop& loop,
                                                   const std::vector<bool>& wanted) {
    ir::Module& body = loop.body;
    const std::vector<int> readers = count_readers(body);
    std::vector<SummedProduct> sums;
    for (RegionInput& input : loop.inputs) {
      if (input.role != Role::carried || !loop.turns || !wanted[input.result]) continue;
      const ValueId dot = added_product(loop, input, readers);
      if (dot < 0 || !is_worth_deferring(body, body[dot], *loop.turns)) continue;
      const std::vector<ValueId>& x = body[dot].operands;
      sums.push_back(
          {input.result,
           input.value,
           body[dot].as<ir::Dot>(),
           {stacked_result(loop, x[0], wanted.size()), stacked_result(loop, x[1], wanted.size())}});
      body.results[input.result] = x[0];  // It is no longer wanted.
      input = {Role::invariant, input.value};
    }
    body = remove_dead_code(std::move(body));
    return sums;
  }

  std::vector<Value> add_loop(const Instruction& instruction, std::vector<bool> wanted) {
    const ir::While& closed = instruction.while_loop();
    OpenLoop loop{closed.body, {}, closed.turns, closed.is_reversed};
    for (int i = 0; i < std::ssize(instruction.operands); ++i) {
      const Role role = i < closed.carried                 ? Role::carried
                        : i < closed.carried + closed.rows ? Role::row
                                                           : Role::invariant;
      loop.inputs.push_back({role, {outer_, instruction.operands[i]}, i < closed.carried ? i : -1});
    }
    std::vector<Filled> filled;
    std::vector<SummedProduct> sums;
    optimize(loop, [&] {
      filled = stack_rows(loop);
      sums = defer_products(loop, wanted);
    });
    for (const SummedProduct& sum : sums) wanted[sum.result] = false;
    wanted.resize(loop.body.results.size(), true);
    std::vector<Shape> stacked;
    for (const ValueId id : loop.body.results)
      stacked.push_back(Shape{closed.turns.value_or(1)}.concat(loop.body[id].type.shape));
    std::vector<Value> results = add_while(outer_, std::move(loop), wanted).value();
    for (size_t i = closed.carried; i < results.size(); ++i) {
      if (wanted[i]) results[i] = broadcast_to(results[i], stacked[i]);
    }
    for (const auto& [i, initial, adds] : filled) {
      if (!wanted[i]) continue;
      const Value rows = reshape(broadcast_to(results[i], stacked[i]), initial.shape());
      results[i] = adds ? initial + rows : rows;
    }
    for (const auto& [i, initial, layout, x] : sums)
      results[i] =
          initial + reduce(ir::ScalarOp::add, dot(results[x[0]], results[x[1]], layout), {0});
    results.resize(closed.results.size());
    return results;
  }

  // A branch is like a loop that carries all that varies: only cached work leaves it.
  std::vector<Value> add_branches(const Instruction& instruction) {
    std::vector<RegionInput> shared;
    for (const ValueId id : std::span(instruction.operands).subspan(1)) {
      const bool varies = outer_.module()[id].variability == ir::Variability::varying;
      shared.push_back({varies ? Role::carried : Role::invariant, {outer_, id}});
    }
    std::vector<ir::Module> branches;
    std::vector<std::vector<RegionInput>> inputs;
    for (const ir::Module& branch : instruction.case_of().branches) {
      OpenLoop open{branch, shared};
      optimize(open);
      branches.push_back(std::move(open.body));
      inputs.push_back(std::move(open.inputs));
    }
    return add_case({outer_, instruction.operands[0]}, std::move(branches), inputs).value();
  }

  const Target& target_;
  ir::Builder outer_;
  reference::ConstantValues constants_{outer_.module()};
};

}  // namespace

ir::Module optimize_regions(ir::Module module, const Target& target) {
  if (std::ranges::none_of(module.instructions, &Instruction::has_regions)) return module;
  return RegionOptimizer(target).run(module);
}

}  // namespace rillet::compiler
