#include "ops/xla/body.h"

#include <algorithm>
#include <array>
#include <map>

#include "ops/xla/elementwise.h"
#include "ops/xla/layout.h"

namespace rillet::xla {
namespace {

constexpr size_t kLongestFormula = 1000;

const stablehlo::Region& called_function(const Site& site) {
  constexpr std::string_view kName = "called_computations";
  const auto& names = site.attribute<std::vector<stablehlo::AttributeRef>>(kName);
  const auto name = Site::as<std::string_view>(names.empty() ? nullptr : names[0].get(), kName);
  return site.frame.module().function(name);
}

}  // namespace

std::string_view direction_of(const stablehlo::Operation& compare) {
  constexpr std::array<std::string_view, 6> kDirections = {"EQ", "NE", "GE", "GT", "LE", "LT"};
  const auto code = Site::as<int64_t>(compare.find("comparison_direction"), "comparison_direction");
  require(code >= 0 && code < std::ssize(kDirections), "there is no direction {}", code);
  return kDirections[code];
}

Body::Body(const Frame& frame, const stablehlo::Region& region) : frame_(frame), region_(region) {
  require(!region.operations.empty(), "the body is empty");
  for (const stablehlo::Operation& op : region.operations) {
    if (op.results.size() == 1) sources_[op.results[0].id] = &op;
  }
}

Body::Body(const Site& site, size_t index) : Body(site.frame, site.region(index)) {}

Body::Body(const Site& site) : Body(site.frame, called_function(site)) {}

Tensors Body::promoted(Tensors tensors) const {
  const std::vector<Type> types = types_of(region_.arguments);
  require(tensors.size() <= types.size(), "the body takes {} arguments, got {}", types.size(),
          tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i] = convert(tensors[i], types[i].dtype);
  return tensors;
}

Tensors Body::apply(const Tensors& arguments) const { return apply(arguments, result_ids()); }

Tensors Body::apply(const Tensors& arguments, const Ints& ids) const {
  require(!arguments.empty() && !ids.empty(), "the body has no arguments or no results");
  Frame frame = frame_.inner(true);
  frame.apply(region_, promoted(arguments));
  const Tensor& widest = *std::ranges::max_element(arguments, {}, &Tensor::rank);
  Tensors results = frame.tensors_of(ids);
  for (Tensor& result : results) {
    if (result.rank() < widest.rank()) result = broadcast(result, sizes_of(widest));
  }
  return results;
}

const stablehlo::Operation* Body::source_of(int64_t id) const {
  const auto found = sources_.find(id);
  return found != sources_.end() ? found->second : nullptr;
}

std::string Body::spell(int64_t id, const std::function<std::string(size_t)>& name) const {
  std::string formula;
  const auto append = [&](const auto& self, int64_t value) -> bool {
    const auto argument = std::ranges::find(region_.arguments, value, &stablehlo::Definition::id);
    const stablehlo::Operation* op = source_of(value);
    if (op == nullptr) {
      formula += argument != region_.arguments.end() ? name(argument - region_.arguments.begin())
                                                     : fmt::format("%{}", value);
      return true;
    }
    if (op->name == "constant") {  // Equal attributes are one object.
      formula += fmt::format("{}", static_cast<const void*>(op->find("value")));
      return true;
    }
    const bool compares = op->name == "compare";
    if (!op->regions.empty() ||
        (!compares && (!op->properties.empty() || op->attributes != nullptr)))
      return false;
    formula += compares ? direction_of(*op) : op->name;
    if (compares && is_total_order(*op)) formula += "_total";
    if (op->name.ends_with("convert")) formula += fmt::format("{}", types_of(op->results).at(0));
    for (size_t i = 0; i < op->operands.size(); ++i) {
      formula += i == 0 ? '(' : ',';
      if (formula.size() > kLongestFormula || !self(self, op->operands[i])) return false;
    }
    formula += ')';
    return true;
  };
  return append(append, id) ? formula : "";
}

std::string Body::spelling() const {
  std::vector<std::string> formulas;
  for (const int64_t id : result_ids())
    formulas.push_back(spell(id, [](size_t argument) { return std::to_string(argument); }));
  return join(formulas);
}

Combiner Body::combiner() const {
  using enum Combiner;
  static const std::map<std::string_view, Combiner> kOfNumbers = {
      {"add", add}, {"multiply", multiply}, {"maximum", maximum}, {"minimum", minimum}};
  static const std::map<std::string_view, Combiner> kOfBools = {
      {"add", maximum},      {"or", maximum},  {"maximum", maximum},
      {"multiply", minimum}, {"and", minimum}, {"minimum", minimum}};
  const std::vector<Type> types = types_of(region_.arguments);
  if (types.size() != 2 || result_ids().size() != 1) return other;
  const std::string formula = spelling();
  if (formula == "1") return second;
  const std::string name = formula.substr(0, formula.find('('));
  const auto& table = types[0].dtype == DType::boolean ? kOfBools : kOfNumbers;
  if (!table.contains(name) || (formula != name + "(0,1)" && formula != name + "(1,0)"))
    return other;
  const Combiner found = table.at(name);
  return is_complex(types[0].dtype) && (found == maximum || found == minimum) ? other : found;
}

}  // namespace rillet::xla
