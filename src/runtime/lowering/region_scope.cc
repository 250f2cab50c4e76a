#include "runtime/lowering/region_scope.h"

#include <algorithm>

namespace rillet {

using compiler::RegionInput;
using ir::Value;

RegionScope::RegionScope(LoweringScope& outer, const Node& node, Assumption assumption)
    : LoweringScope(outer.root, outer.environment, outer.mode, outer.depth + 1),
      outer_(outer),
      assumption_(std::move(assumption)) {
  // A region may be lowered twice for each one around it.
  constexpr int kDeepest = 10;
  if (depth > kDeepest) throw CannotLower{&node};
  builder.set_origin(outer.builder.origin());
}

Value RegionScope::parameter(Type type, RegionInput input) {
  inputs.push_back(input);
  return builder.parameter(std::move(type));
}

Value RegionScope::outside(Value value) const {
  const auto* parameter = std::get_if<ir::Parameter>(&value.instruction().details);
  const bool is_captured =
      parameter != nullptr && inputs[parameter->index].role == RegionInput::Role::invariant;
  return is_captured ? inputs[parameter->index].value : Value();
}

Value RegionScope::local(Value value) {
  if (!value.defined() || &value.builder() == &builder) return value;
  value = outer_.local(value);
  if (const std::optional<StackedList> list = outer_.list_behind(value))
    return list_value(*list, value.dtype());
  Value& inner = captures_[value.id()];
  if (inner.defined()) return inner;
  const Array* known = outer_.constant(value);
  return inner = known != nullptr ? builder.constant(*known)
                                  : parameter(value.type(), {RegionInput::Role::invariant, value});
}

const Array& RegionScope::force(Value value) {
  if (const Array* known = constant(value, INT64_MAX)) return *known;
  lowering_needs(outside(value).defined());
  return outer_.force(outside(value));
}

const Array* RegionScope::assumed(Value selector, int outputs) {
  const Value source = outside(selector);
  if (!source.defined()) return nullptr;
  const bool is_own = outputs == assumption_.outputs && source.id() == assumption_.selector.id();
  return is_own ? &assumption_.taken : outer_.assumed(source, outputs);
}

std::optional<Type> RegionScope::held_type(Value handle) {
  if (handle.dtype() != DType::resource) return std::nullopt;
  const Array* known = constant(handle, 1);
  const Value source = known != nullptr ? outer_.builder.constant(*known) : outside(handle);
  return source.defined() ? outer_.held_type(source) : std::nullopt;
}

// A loop carries every variable, until it has seen that it does not write it.
RegionScope::VariableUse& RegionScope::use_of(const std::shared_ptr<VariableState>& variable) {
  const auto found = std::ranges::find(variables, variable, &VariableUse::state);
  if (found != variables.end()) return *found;
  const Value before = outer_.read(variable);
  const auto input = static_cast<int>(inputs.size());
  return variables.emplace_back(
      variable, input,
      assumption_.outputs > 0 ? local(before)
                              : parameter(before.type(), {RegionInput::Role::carried, before}));
}

Value RegionScope::read(const std::shared_ptr<VariableState>& variable) {
  return use_of(variable).current;
}

void RegionScope::write(const std::shared_ptr<VariableState>& variable, Value value) {
  VariableUse& use = use_of(variable);
  lowering_needs(value.type() == use.current.type());
  use.current = value;
  use.is_written = true;
}

}  // namespace rillet
