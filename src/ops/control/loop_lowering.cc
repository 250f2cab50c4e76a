#include "ops/control/loop_lowering.h"

#include <algorithm>

#include "graph/truth.h"
#include "runtime/lowering/region_scope.h"

namespace rillet::ops {
namespace {

using ir::Value;
using Role = compiler::RegionInput::Role;
using Values = std::vector<Value>;

// A loop that may end at any time should not pay for much more of a list than it fills.
constexpr size_t kLargestUncountedList = size_t{256} << 20U;
constexpr int64_t kMostUnrolledTurns = 100'000;

Output source_of(Output output) {
  while (output.node->is(OpKind::identity) && !output.node->inputs.empty())
    output = output.node->inputs[0];
  return output;
}

bool returns_unchanged(const Subgraph& body, size_t position) {
  return position < std::min(body.inputs.size(), body.outputs.size()) &&
         source_of(body.outputs[position]) == body.inputs[position];
}

// As the loops of TensorFlow's gradients do with what the forward loop has recorded.
bool returns_popped(const Subgraph& body, size_t position) {
  if (position >= std::min(body.inputs.size(), body.outputs.size())) return false;
  const Node& last = *source_of(body.outputs[position]).node;
  return last.op == "TensorListPopBack" && !last.inputs.empty() &&
         source_of(last.inputs[0]) == body.inputs[position];
}

Value goes_on(Lowering& op, LoweringScope& scope, const Values& state) {
  return is_true(scope.apply(op.attr("cond").as_function(), state).at(0));
}

// The condition is lowered twice: ahead of the loop, and at the end of the body.
class LoopLowering {
 public:
  LoopLowering(Lowering& op, Values& initial)
      : op_(op), initial_(initial), outer_(LoweringScope::of(op)), body_(outer_, op.node(), {}) {}

  /// Empty if it has found the type of a list's items and put it in `initial`, for another attempt.
  std::optional<Values> attempt() {
    body_.parameter({DType::boolean, {}}, {Role::carried, {}, 0});
    for (size_t i = 0; i < initial_.size(); ++i) enter(i);
    Values arguments;
    for (const Slot& slot : slots_) arguments.push_back(slot.argument);
    Values next = body_.apply(op_.attr("body").as_function(), arguments);
    lowering_needs(std::ssize(next) == op_.num_outputs());
    for (size_t i = 0; i < slots_.size(); ++i) {
      slots_[i].is_pushed = is_only_pushed(i, next);
      lowering_needs(!slots_[i].is_popped || is_only_change(i, next, &ListHistory::popped_from));
    }
    if (give_rows_to_lists(next)) return std::nullopt;
    for (size_t i = 0; i < next.size(); ++i) leave(i, next[i]);
    next.resize(initial_.size());
    results_[0] = lower_condition(next);
    return add_loop();
  }

 private:
  // A position of the state, or a further result that is recorded in each turn.
  struct Slot {
    Value argument;
    std::optional<StackedList> list;
    bool is_invariant = false;
    bool is_pushed = false;
    bool is_popped = false;
    int input = -1;   // If it is carried.
    int result = -1;  // If it is carried or stacked.
  };

  void enter(size_t position) {
    const Value value = initial_[position];
    Slot& slot = slots_.emplace_back();
    const Subgraph& body = op_.attr("body").as_function()->body();
    slot.is_invariant = returns_unchanged(body, position);
    if (!slot.is_invariant) slot.list = outer_.list_behind(value);
    if (slot.is_invariant || (slot.list && !slot.list->rows.defined())) {
      slot.argument = body_.local(value);
      return;
    }
    if (slot.list && returns_popped(body, position)) return enter_popped(slot, value.dtype());
    Value start = slot.list ? outer_.rows_of(*slot.list) : value;
    lowering_needs(!holds_objects(start.dtype()));
    if (const Array* counter = outer_.constant(start, 1)) start = outer_.builder.constant(*counter);
    slot.input = static_cast<int>(body_.inputs.size());
    slot.argument = body_.parameter(start.type(), {Role::carried, start});
    if (slot.list) slot.argument = with_rows(body_, *slot.list, slot.argument, value.dtype());
  }

  // Its rows stay as they are, and a counter is carried instead.
  void enter_popped(Slot& slot, DType dtype) {
    StackedList list = slot.list.value();
    const Value size = outer_.builder.constant(Array::scalar(list.size));
    slot.is_popped = true;
    slot.input = static_cast<int>(body_.inputs.size());
    list.remaining = body_.parameter(size.type(), {Role::carried, size});
    slot.argument = body_.list_value(list, dtype);
  }

  static Value with_rows(LoweringScope& scope, StackedList list, Value rows, DType dtype) {
    list.rows = rows;
    return scope.list_value(list, dtype);
  }

  // A list that starts empty, and that a turn pushes one item to and never reads, is a stacked
  // result. Within the body it seems to hold that item alone.
  bool is_only_pushed(size_t position, const Values& next) const {
    const Slot& slot = slots_[position];
    return slot.list && slot.list->size == 0 && slot.input < 0 &&
           is_only_change(position, next, &ListHistory::pushed_onto);
  }

  // Whether the turn does nothing to a list but the one step that `source` records.
  bool is_only_change(size_t position, const Values& next,
                      ir::ValueId ListHistory::* source) const {
    const Slot& slot = slots_[position];
    const auto returns = [&](Value list) {
      return std::ranges::count(next, list.id(), &Value::id);
    };
    const ListHistory after = body_.history_of(next[position]);
    return after.*source == slot.argument.id() && after.uses == 0 &&
           body_.history_of(slot.argument).uses == 1 && returns(next[position]) == 1 &&
           returns(slot.argument) == 0;
  }

  bool give_rows_to_lists(const Values& next) {
    bool has_given = false;
    for (size_t i = 0; i < initial_.size(); ++i) {
      const std::optional<StackedList>& list = slots_[i].list;
      if (!list || list->rows.defined()) continue;
      const std::optional<StackedList> written = body_.list_behind(next[i]);
      if (!written || !written->rows.defined() || written->size != list->size) continue;
      const auto [dtype, shape] = written->item_type();
      const Value zeros = outer_.builder.fill(dtype, Shape{1}.concat(shape), 0);
      initial_[i] = with_rows(outer_, *list, zeros, initial_[i].dtype());
      has_given = true;
    }
    return has_given;
  }

  int add_result(Value value) {
    results_.push_back(value);
    return static_cast<int>(results_.size()) - 1;
  }

  void carry(int input, Value next) {
    lowering_needs(next.type() == body_.inputs[input].value.type());
    body_.inputs[input].result = add_result(next);
  }

  void leave(size_t position, Value next) {
    if (position >= initial_.size()) {
      lowering_needs(next.dtype() != DType::variant);
      slots_.push_back({.list = StackedList(), .result = add_result(next)});
      return;
    }
    Slot& slot = slots_[position];
    if (slot.is_invariant) return;
    if (slot.list) {
      const std::optional<StackedList> list = body_.list_behind(next);
      lowering_needs(list.has_value());
      if (slot.is_popped) return carry(slot.input, list->remaining);
      if (slot.is_pushed) {
        slot.result = add_result(reshape(body_.rows_of(*list), list->item_type().shape));
        return;
      }
      lowering_needs(list->size == slot.list->size &&
                     list->rows.defined() == slot.list->rows.defined());
      if (slot.input < 0) return;
      next = body_.rows_of(*list);
    }
    carry(slot.input, next);
    slot.result = body_.inputs[slot.input].result;
  }

  // Of the lists whose lengths, within the body, are not the true ones.
  int uses_of_stacks(const Values& next) const {
    int uses = 0;
    for (size_t i = 0; i < next.size(); ++i)
      uses += slots_[i].is_pushed || slots_[i].is_popped ? body_.history_of(next[i]).uses : 0;
    return uses;
  }

  // The host kernel may still take over and evaluate it again, so it must change nothing.
  Value lower_condition(const Values& next) {
    const std::vector<RegionScope::VariableUse> before = body_.variables;
    const ir::ValueId first = body_.builder.module().size();
    const int uses_before = uses_of_stacks(next);
    const Value result = goes_on(op_, body_, next);
    lowering_needs(uses_of_stacks(next) == uses_before);
    for (const ir::Instruction& added :
         std::span(body_.builder.module().instructions).subspan(first))
      lowering_needs(!added.has_effect() ||
                     (!added.has_regions() && added.host_call().only_checks));
    for (size_t i = 0; i < body_.variables.size(); ++i) {
      const RegionScope::VariableUse& use = body_.variables[i];
      lowering_needs(i < before.size() ? use.current.id() == before[i].current.id()
                                       : !use.is_written);
      if (use.is_written) carry(use.input, use.current);
      if (!use.is_written) body_.inputs[use.input].role = Role::invariant;
    }
    return result;
  }

  void check_length(std::optional<int64_t> turns) {
    for (Slot& slot : slots_) {
      lowering_needs(!slot.is_popped || (turns && *turns <= slot.list.value().size));
      if (!slot.list || slot.result < 0) continue;
      if (slot.input >= 0) {
        lowering_needs(turns ||
                       body_.inputs[slot.input].value.type().bytes() <= kLargestUncountedList);
        continue;
      }
      lowering_needs(turns && (slot.list->max_size < 0 || *turns <= slot.list->max_size));
      slot.list->size = turns.value();
    }
    // A plan reads a variable once, so it would miss another thread's signal to stop.
    for (const RegionScope::VariableUse& use : body_.variables) {
      lowering_needs(turns || outer_.mode == LoweringScope::Mode::prepared || use.is_written ||
                     use.state->declared().shape.num_elements() != 1);
    }
  }

  Values add_loop() {
    const Value starts = goes_on(op_, outer_, initial_);
    const Array* known = outer_.constant(starts);
    body_.inputs[0].value = known != nullptr ? outer_.builder.constant(*known) : starts;
    compiler::OpenLoop loop{body_.builder.finish(results_), body_.inputs};
    compiler::count_turns(loop);
    check_length(loop.turns);
    const int64_t turns = loop.turns.value_or(0);
    if (slots_.size() > initial_.size() || std::ranges::any_of(slots_, &Slot::is_pushed))
      lift_results(loop, outer_.builder, outer_.constants);
    std::vector<bool> wanted(results_.size(), true);
    wanted[0] = false;
    const std::optional<Values> results = add_while(outer_.builder, std::move(loop), wanted);
    lowering_needs(results.has_value());

    for (const RegionScope::VariableUse& use : body_.variables) {
      if (use.is_written) outer_.write(use.state, results->at(body_.inputs[use.input].result));
    }
    Values outputs;
    for (const Slot& slot : slots_) {
      const DType dtype = op_.output_dtype(static_cast<int>(outputs.size()));
      if (slot.is_popped) {
        const StackedList& list = slot.list.value();
        outputs.push_back(outer_.list_value(outer_.first_items(list, list.size - turns), dtype));
        continue;
      }
      const Value value = slot.result < 0 ? initial_[outputs.size()] : results->at(slot.result);
      const bool is_rows = slot.list && slot.result >= 0;
      outputs.push_back(is_rows ? with_rows(outer_, *slot.list, value, dtype) : value);
    }
    return outputs;
  }

  Lowering& op_;
  Values& initial_;
  LoweringScope& outer_;
  RegionScope body_;
  std::vector<Slot> slots_;
  Values results_ = {Value()};  // The first says whether the loop goes on.
};

// Empty unless constants decide the number of turns.
std::optional<Values> unrolled(Lowering& op) {
  LoweringScope& scope = LoweringScope::of(op);
  Values state = op.inputs();
  for (int64_t turn = 0; op.num_outputs() == op.num_inputs(); ++turn) {
    const Array* known = scope.constant(goes_on(op, scope, state));
    if (known == nullptr) break;
    if (!known->item<bool>()) return state;
    require(turn < kMostUnrolledTurns, "the loop takes more than {} turns", kMostUnrolledTurns);
    state = scope.apply(op.attr("body").as_function(), state);
  }
  return std::nullopt;
}

}  // namespace

void lower_loop(Lowering& op) {
  std::optional<Values> outputs;
  CannotLower obstacle;
  try {
    for (Values initial = op.inputs(); !outputs;) outputs = LoopLowering(op, initial).attempt();
  } catch (const CannotLower& inner) {
    obstacle = inner;
  } catch (const Error&) {  // The turn that is at fault may never come.
  }
  if (!outputs && LoweringScope::of(op).mode == LoweringScope::Mode::prepared)
    outputs = unrolled(op);
  if (!outputs) throw CannotLower(obstacle);
  for (int i = 0; i < op.num_outputs(); ++i) op.set_output(i, outputs->at(i));
}

}  // namespace rillet::ops
