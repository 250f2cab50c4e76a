// Calls, branches, loops, tuples and tokens.
#include <numeric>

#include "ops/xla/body.h"
#include "rillet/control_flow.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/math.h"

namespace rillet::xla {
namespace {

Tensors call_function(const Site& site, std::string_view attribute) {
  const auto name = site.attribute<std::string_view>(attribute);
  const NameScope scope{std::string(name.substr(0, 100))};
  return site.frame.callee(site.frame.is_lifted())
      .apply(site.frame.module().function(name), site.inputs);
}

// The decomposition defines it, but some have an op of their own.
Tensors import_composite(const Site& site) {
  const auto name = site.attribute<std::string_view>("name");
  if (name.starts_with("chlo.") && all_rules().contains(name)) return all_rules().apply(name, site);
  return call_function(site, "decomposition");
}

// An index out of range picks the last region.
Tensors choose_region(const Site& site, const Tensor& index) {
  const bool is_lifted = site.frame.is_lifted();
  std::vector<MultiBranch> branches;
  for (const stablehlo::Region& region : site.op.regions)
    branches.emplace_back([&] { return site.frame.inner(is_lifted).apply(region, {}); });
  require(!branches.empty(), "there is no branch");
  if (!is_lifted) return switch_case(index, branches);
  Tensors results = branches.back()();
  for (int branch = 0; branch + 1 < std::ssize(branches); ++branch) {
    const Tensors others = branches[branch]();
    require(others.size() == results.size(), "the branches' results differ");
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = where(index == branch, others[i], results[i]);
  }
  return results;
}

Tensors import_while(const Site& site) {
  const auto apply = [&](size_t region, const Tensors& state) {
    return site.frame.inner(false).apply(site.region(region), state);
  };
  const auto condition = [&](const Tensors& state) {
    const Tensors results = apply(0, state);
    require(results.size() == 1, "the condition must give one result, got {}", results.size());
    return results[0];
  };
  // No turn changes a shape, so all that is known of the first state holds.
  LoopOptions options;
  for (const Tensor& input : site.inputs) options.shapes.push_back(input.shape());
  return while_loop(condition, std::bind_front(apply, 1), site.inputs, options);
}

Tensors import_tuple_element(const Site& site) {
  require(site.op.operands.size() == 1, "it takes one tuple");
  const Ints& sizes = site.frame.type_of(site.op.operands[0]).element_sizes;
  const int64_t index = site.integer("index");
  require(index >= 0 && index < std::ssize(sizes), "the tuple has no element {}", index);
  return site.input_range(std::reduce(sizes.begin(), sizes.begin() + index), sizes[index]);
}

}  // namespace

void add_control_rules(Rules& rules) {
  rules.add_liftable("call", [](const Site& site) { return call_function(site, "callee"); });
  rules.add_liftable("composite", import_composite);
  rules.add_liftable("case", [](const Site& site) { return choose_region(site, site.input(0)); });
  rules.add_liftable("if", [](const Site& site) {
    return choose_region(site, cast(!site.input(0), DType::int32));
  });
  rules.add("while", import_while);
  rules.add("map", [](const Site& site) { return Body(site, 0).apply(site.inputs); });
  for (const char* name : {"tuple", "optimization_barrier"})
    rules.add_liftable(name, [](const Site& site) { return site.inputs; });
  rules.add_liftable("get_tuple_element", import_tuple_element);
  // Effects keep the program's order anyway.
  for (const char* name : {"after_all", "create_token"})
    rules.add(name, [](const Site& /*site*/) { return Tensor::scalar(true); });
  for (const char* name : {"replica_id", "partition_id"})
    rules.add_liftable(name, [](const Site& /*site*/) { return Tensor::scalar(uint32_t{0}); });
}

}  // namespace rillet::xla
