#include "ops/xla/importer.h"

#include <algorithm>
#include <unordered_set>

#include "core/limits.h"
#include "core/memory_budget.h"
#include "core/shapes.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "runtime/backprop.h"
#include "runtime/build_state.h"

namespace rillet::xla {
namespace {

// What only tells a compiler how to spread a tensor over devices.
bool is_annotation(const stablehlo::Operation& op) {
  return op.name == "unrealized_conversion_cast" ||
         (op.dialect == "sdy" && op.regions.empty() && op.operands.size() == op.results.size());
}

// So that later rules can count on all that the program declares.
Tensor as_declared(const Tensor& x, const Type& declared, bool is_lifted) {
  const Type found{x.dtype(), x.shape()};
  require(
      found.dtype == declared.dtype &&
          (is_lifted ? declared.shape.rank() == 0 : found.shape.is_compatible_with(declared.shape)),
      "a value is declared as {}, but is {}", declared, found);
  if (is_lifted || merge_shapes(found.shape, declared.shape, "the shapes") == found.shape) return x;
  return ensure_shape(x, declared.shape);
}

// JAX spells out functions such as erfc in pieces, which overflow outside the range that they are
// selected for. These are the values that such pieces are computed from.
std::unordered_set<int64_t> selected_arithmetic(const stablehlo::Region& region) {
  static const std::unordered_set<std::string_view> arithmetic = {"abs",
                                                                  "add",
                                                                  "atan2",
                                                                  "cosine",
                                                                  "divide",
                                                                  "exponential",
                                                                  "exponential_minus_one",
                                                                  "log",
                                                                  "log_plus_one",
                                                                  "maximum",
                                                                  "minimum",
                                                                  "multiply",
                                                                  "negate",
                                                                  "power",
                                                                  "rsqrt",
                                                                  "sine",
                                                                  "sqrt",
                                                                  "subtract",
                                                                  "tan"};
  std::unordered_set<int64_t> reached;
  std::unordered_set<int64_t> selected;
  for (auto op = region.operations.rbegin(); op != region.operations.rend(); ++op) {
    const bool is_selected = op->results.size() == 1 && reached.contains(op->results[0].id) &&
                             arithmetic.contains(op->name);
    if (is_selected) selected.insert(op->results[0].id);
    if (is_selected || op->name == "select")
      reached.insert(op->operands.begin(), op->operands.end());
  }
  return selected;
}

}  // namespace

const stablehlo::Region& Module::function(std::string_view name) const {
  const auto found = program.functions.find(name);
  require(found != program.functions.end(), "the module has no function '{}'", name);
  return found->second;
}

std::vector<Type> types_of(std::span<const stablehlo::Definition> definitions) {
  std::vector<Type> types;
  for (const auto& [id, type] : definitions) {
    if (!type->unsupported.empty())
      fail(ErrorCode::unimplemented, "Rillet lacks {}", type->unsupported);
    types.insert(types.end(), type->tensors.begin(), type->tensors.end());
    require_room(std::ssize(types), sizeof(Type));
  }
  return types;
}

Frame::Frame(const Module& module, bool is_lifted, int depth)
    : module_(module), is_lifted_(is_lifted), depth_(depth) {
  if (depth > limits().max_nesting) {  // Also stops a function that calls itself.
    fail(ErrorCode::resource_exhausted,
         "calls and regions are nested more than {} deep, the limit max_nesting",
         limits().max_nesting);
  }
}

Frame Frame::inner(bool is_lifted) const {
  Frame frame = callee(is_lifted);
  frame.outer_ = this;
  return frame;
}

Tensors Frame::apply(const stablehlo::Region& region, const Tensors& arguments) {
  // Functions that each call the next one twice grow exponentially.
  check_stop();
  require_room(std::ssize(build_state().graph->nodes), sizeof(Node));
  require(!region.operations.empty() && region.operations.back().name == "return",
          "a region does not end in a return");
  define(region.arguments, arguments, nullptr);
  const std::unordered_set<int64_t> selected = selected_arithmetic(region);
  auto& nodes = build_state().graph->nodes;
  for (const stablehlo::Operation& op :
       std::span(region.operations).first(region.operations.size() - 1)) {
    const size_t first = nodes.size();
    import(op);
    if (op.results.size() != 1 || !selected.contains(op.results[0].id)) continue;
    for (size_t i = first; i < nodes.size(); ++i) {
      if (nodes[i].inputs.empty()) continue;
      nodes[i].attrs.set(kMayBeUnselectedAttr, true);
    }
  }
  return tensors_of(region.operations.back().operands);
}

void Frame::import(const stablehlo::Operation& op) {
  if (is_annotation(op)) {
    for (size_t i = 0; i < std::min(op.operands.size(), op.results.size()); ++i)
      values_[op.results[i].id] = value(op.operands[i]);
    return;
  }
  if (op.dialect != "vhlo")
    fail(ErrorCode::unimplemented, "Rillet lacks the op {}.{}", op.dialect, op.name);
  try {
    types_of(op.results);
    define(op.results, all_rules().apply(op.name, Site(op, *this)), &op);
  } catch (const Error& error) {
    fail(error.code(), "stablehlo.{}: {}", op.name, error.what());
  }
}

void Frame::define(std::span<const stablehlo::Definition> definitions, Tensors tensors,
                   const stablehlo::Operation* source) {
  const std::vector<Type> types = types_of(definitions);
  require(types.size() == tensors.size(), "{} values are declared, but there are {}", types.size(),
          tensors.size());
  for (size_t i = 0; i < types.size(); ++i)
    tensors[i] = as_declared(tensors[i], types[i], is_lifted_);
  auto next = tensors.begin();
  for (const auto& [id, type] : definitions) {
    const auto end = next + std::ssize(type->tensors);
    values_[id] = {{next, end}, type, source};
    next = end;
  }
}

const Frame::Value& Frame::value(int64_t id) const {
  const auto found = values_.find(id);
  if (found != values_.end()) return found->second;
  require(outer_ != nullptr, "a value is used before it is defined");
  return outer_->value(id);
}

Tensors Frame::tensors_of(const Ints& ids) const {
  Tensors tensors;
  for (const int64_t id : ids) {
    tensors = joined(std::move(tensors), value(id).tensors);
    require_room(std::ssize(tensors), sizeof(Tensor));
  }
  return tensors;
}

const Tensor& Site::input(size_t index) const {
  require(index < inputs.size(), "operand {} is missing", index);
  return inputs[index];
}

Tensors Site::input_range(size_t first, size_t count) const {
  require(first <= inputs.size() && count <= inputs.size() - first, "an operand is missing");
  const std::span range = std::span(inputs).subspan(first, count);
  return {range.begin(), range.end()};
}

Type Site::result(size_t index) const {
  const std::vector<Type> types = types_of(op.results);
  require(index < types.size(), "result {} is missing", index);
  return types[index];
}

const stablehlo::Region& Site::region(size_t index) const {
  require(index < op.regions.size(), "region {} is missing", index);
  return op.regions[index];
}

int64_t Site::integer_in(std::string_view dictionary, std::string_view name) const {
  const auto& entries = attribute<stablehlo::Dictionary>(dictionary);
  return as<int64_t>(entries.contains(name) ? entries.at(name).get() : nullptr, name);
}

Ints Site::ints(std::string_view name) const {
  if (!has(name)) return {};
  const auto& [type, elements] = attribute<stablehlo::Constant>(name);
  require(elements.defined(), "{} must hold integers", name);
  const int64_t count = type->tensors[0].shape.num_elements();
  check_rank(count / 2);
  return elements.rank() == 0 ? Ints(count, elements.to_ints()[0]) : elements.to_ints();
}

Ints Site::ints(std::string_view name, int64_t count, int64_t usual) const {
  const Ints values = ints(name);
  require(values.empty() || std::ssize(values) == count, "{} must hold {} numbers, got {}", name,
          count, to_string(values));
  return values.empty() ? Ints(count, usual) : values;
}

Tensors Rules::apply(std::string_view name, const Site& site) const {
  const auto found = rules_.find(name);
  if (found == rules_.end()) fail(ErrorCode::unimplemented, "Rillet lacks this op");
  if (site.frame.is_lifted() && !found->second.is_liftable) {
    fail(ErrorCode::unimplemented,
         "Rillet lacks this op in the body of a reduction, a window, a scatter or a sort");
  }
  return found->second.rule(site);
}

const Rules& all_rules() {
  static const Rules kRules = [] {
    Rules rules;
    for (const auto add :
         {add_control_rules, add_custom_call_rules, add_elementwise_rules, add_indexing_rules,
          add_layout_rules, add_product_rules, add_random_rules, add_reduction_rules,
          add_sorting_rules, add_window_rules}) {
      add(rules);
    }
    return rules;
  }();
  return kRules;
}

}  // namespace rillet::xla
