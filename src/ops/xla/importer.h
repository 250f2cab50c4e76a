// Turns StableHLO into graph nodes. Each op is a rule that calls TensorFlow's ops, so that their
// gradients, lowerings and saved forms serve it too.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "formats/stablehlo/program.h"
#include "ops/xla/sizes.h"
#include "rillet/attr.h"

namespace rillet::xla {

struct Module {
  stablehlo::Program program;
  bool checks_shapes = true;
  /// The TensorFlow functions that it may call.
  std::vector<FunctionRef> functions = {};

  const stablehlo::Region& function(std::string_view name) const;
};

/// The values of one call of a function.
class Frame {
 public:
  /// In a frame that is `lifted`, code for scalars is applied to all elements of tensors at once.
  explicit Frame(const Module& module, bool is_lifted = false, int depth = 0);

  /// A frame for a region inside this one's, which sees its values.
  Frame inner(bool is_lifted) const;
  /// A frame for a function that this one calls.
  Frame callee(bool is_lifted) const { return Frame(module_, is_lifted, depth_ + 1); }

  /// Adds the nodes of a region. Tuples are spread out in the arguments and the results.
  Tensors apply(const stablehlo::Region& region, const Tensors& arguments);

  const Module& module() const { return module_; }
  bool is_lifted() const { return is_lifted_; }
  Tensors tensors_of(const Ints& ids) const;
  const stablehlo::ValueType& type_of(int64_t id) const { return *value(id).type; }
  /// The operation that made a value, or null for an argument.
  const stablehlo::Operation* source_of(int64_t id) const { return value(id).source; }

 private:
  struct Value {
    Tensors tensors;
    stablehlo::TypeRef type;
    const stablehlo::Operation* source;
  };

  const Value& value(int64_t id) const;
  void import(const stablehlo::Operation& op);
  void define(std::span<const stablehlo::Definition> definitions, Tensors tensors,
              const stablehlo::Operation* source);

  const Module& module_;
  bool is_lifted_;
  int depth_;
  const Frame* outer_ = nullptr;
  std::unordered_map<int64_t, Value> values_;
};

/// The types of some values, with tuples spread out. Throws if Rillet lacks one.
std::vector<Type> types_of(std::span<const stablehlo::Definition> definitions);

/// A rule's view of one operation. Each accessor throws if the operation lacks what is asked for.
class Site {
 public:
  Site(const stablehlo::Operation& op, const Frame& frame)
      : op(op), frame(frame), inputs(frame.tensors_of(op.operands)) {}

  const Tensor& input(size_t index) const;
  /// `count` inputs from `first` on.
  Tensors input_range(size_t first, size_t count) const;
  Type result(size_t index = 0) const;
  const stablehlo::Region& region(size_t index) const;

  bool has(std::string_view name) const { return op.find(name) != nullptr; }
  template <class T>
  const T& attribute(std::string_view name) const {
    return as<T>(op.find(name), name);
  }
  int64_t integer(std::string_view name) const { return attribute<int64_t>(name); }
  /// An entry of an attribute that is a dictionary.
  int64_t integer_in(std::string_view dictionary, std::string_view name) const;
  /// All elements of an integer or bool tensor. One that an older version lacks is empty.
  Ints ints(std::string_view name) const;
  /// The same for exactly `count` of them. An empty list stands for `usual` throughout.
  Ints ints(std::string_view name, int64_t count, int64_t usual) const;

  template <class T>
  static const T& as(const stablehlo::Attribute* attribute, std::string_view name) {
    const T* value = attribute != nullptr ? std::get_if<T>(&attribute->value) : nullptr;
    require(value != nullptr, "the attribute {} is missing or of another kind", name);
    return *value;
  }

  const stablehlo::Operation& op;
  const Frame& frame;
  const Tensors inputs;
};

using Rule = std::function<Tensors(const Site&)>;

class Rules {
 public:
  /// For an op on whole tensors.
  template <class Function>
  void add(std::string_view name, Function function) {
    rules_[name] = {adapt(std::move(function)), false};
  }
  /// For an op that can also run in a lifted frame.
  template <class Function>
  void add_liftable(std::string_view name, Function function) {
    rules_[name] = {adapt(std::move(function)), true};
  }

  /// Throws `unimplemented` if there is no such rule.
  Tensors apply(std::string_view name, const Site& site) const;
  bool contains(std::string_view name) const { return rules_.contains(name); }

 private:
  struct Entry {
    Rule rule;
    bool is_liftable;
  };

  // A function may take the site or its one or two inputs, and give one tensor or all.
  template <class Function>
  static Rule adapt(Function function) {
    return [function](const Site& site) -> Tensors {
      if constexpr (std::is_invocable_v<Function, const Site&>) {
        return {function(site)};
      } else if constexpr (std::is_invocable_v<Function, const Tensor&>) {
        return {function(site.input(0))};
      } else {
        return {function(site.input(0), site.input(1))};
      }
    };
  }

  std::unordered_map<std::string_view, Entry> rules_;
};

/// Those for custom calls have the names of their targets.
const Rules& all_rules();

void add_control_rules(Rules& rules);
void add_custom_call_rules(Rules& rules);
void add_elementwise_rules(Rules& rules);
void add_indexing_rules(Rules& rules);
void add_layout_rules(Rules& rules);
void add_product_rules(Rules& rules);
void add_random_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_sorting_rules(Rules& rules);
void add_window_rules(Rules& rules);

}  // namespace rillet::xla
