// Turns scheduled nodes into primitives.
#pragma once

#include <optional>
#include <unordered_map>

#include "evaluator/constant_values.h"
#include "graph/resources.h"
#include "graph/tensor_list.h"
#include "runtime/host_execution.h"
#include "runtime/schedule.h"

namespace rillet {

/// Thrown to give up on a node, which needs its host kernel or a value that is not known yet.
struct CannotLower {
  /// The innermost such node.
  const Node* node = nullptr;
};

/// The values of a schedule's tensors, as far as it has been lowered. A dead one is undefined.
struct LoweredTensors {
  const Schedule& schedule;
  /// The first node that is lowered, and the source of the tensors from before it.
  int start;
  std::function<ir::Value(TensorId)> earlier;
  /// The origin of the instructions of the node at a position.
  std::function<int(int)> origin = std::identity();
  std::unordered_map<TensorId, ir::Value> values = {};
};

/// A list whose items have one type, while it is lowered.
struct StackedList : ListTraits {
  int64_t size = 0;
  /// In this scope or one around it. It is undefined while no item is set, and a single row may
  /// stand for all.
  ir::Value rows = {};
  /// In a loop that only pops from the list, how many of its items are left, as an int64 scalar.
  ir::Value remaining = {};

  Type item_type() const { return {rows.dtype(), rows.shape().slice(1, rows.rank())}; }
};

/// How a value that stands for a list came about, and what has become of it.
struct ListHistory {
  /// The list that this is one item longer than, or -1.
  ir::ValueId pushed_onto = -1;
  /// The list that this is one item shorter than, or -1.
  ir::ValueId popped_from = -1;
  /// If the list holds nothing but one item that has just been set, its index and the item.
  std::optional<std::pair<ir::Value, ir::Value>> only_item = {};
  /// How often a rule has asked for the list behind the value.
  int uses = 0;
};

/// A module under construction, and where its values and variables come from.
class LoweringScope {
 public:
  /// What to do about a node that has a host kernel.
  enum class Mode : uint8_t {
    usual,
    /// Leave it to that kernel, rather than compile one more plan for a value of its input.
    sparing,
    /// No host kernel can run, and no other thread sees the variables.
    prepared,
  };

  LoweringScope(const Schedule& root, const HostEnvironment& environment, Mode mode, int depth = 0)
      : root(root), environment(environment), mode(mode), depth(depth) {}
  LoweringScope(const LoweringScope&) = delete;
  LoweringScope& operator=(const LoweringScope&) = delete;
  virtual ~LoweringScope() = default;

  /// The scope in which a rule is being applied.
  static LoweringScope& of(Lowering& op);

  /// Lowers the node at a position, or all that a Switch there decides. Gives the next position.
  int lower(LoweredTensors& tensors, int position);
  ir::Value tensor(LoweredTensors& tensors, TensorId id);
  /// Lowers a call of a flat function, none of whose results may be dead.
  std::vector<ir::Value> apply(const FunctionRef& function,
                               const std::vector<ir::Value>& arguments);

  /// The value of a constant, or null. It is computed only if it has at most `largest` elements.
  const Array* constant(ir::Value value, int64_t largest = 4096) {
    return constants.find(value.id(), largest);
  }
  /// Whether a node that is given up takes more with it than itself.
  bool must_compile() const { return depth > 0 || mode == Mode::prepared; }

  /// Stands for the list, which is only made if the value is used as it is. The dtype is variant,
  /// or that of a tensor array's flow.
  ir::Value list_value(const StackedList& list, DType dtype = DType::variant,
                       const ListHistory& history = {});
  /// Empty unless the value stands for a list, or is a constant one in which nothing is set.
  std::optional<StackedList> list_behind(ir::Value value);
  /// Blank unless the value is from `list_value`.
  ListHistory history_of(ir::Value value) const;
  /// One row for each item, in this scope.
  ir::Value rows_of(const StackedList& list);
  /// The list, which has rows, cut to this length.
  StackedList first_items(StackedList list, int64_t count);

  /// A value of this scope or one around it, as one of this scope.
  virtual ir::Value local(ir::Value value) { return value; }
  /// The value, on which the module is then specialised.
  virtual const Array& force(ir::Value value) = 0;
  /// Which of a Switch's outputs is alive, if a branch around it has settled that.
  virtual const Array* assumed(ir::Value /*selector*/, int /*outputs*/) { return nullptr; }
  /// The type of the variable that a handle refers to, if that can be told now.
  virtual std::optional<Type> held_type(ir::Value handle) = 0;
  virtual ir::Value read(const std::shared_ptr<VariableState>& variable) = 0;
  virtual void write(const std::shared_ptr<VariableState>& variable, ir::Value value) = 0;

  /// That of the whole plan.
  const Schedule& root;
  const HostEnvironment& environment;
  const Mode mode;
  /// How many regions it is in.
  const int depth;
  ir::Builder builder;
  reference::ConstantValues constants{builder.module()};

 private:
  void lower_node(LoweredTensors& tensors, const ScheduledNode& entry);

  std::unordered_map<ir::ValueId, std::pair<StackedList, ListHistory>> lists_;
};

/// Gives up unless the condition holds.
inline void lowering_needs(bool condition) {
  if (!condition) throw CannotLower();
}

}  // namespace rillet
