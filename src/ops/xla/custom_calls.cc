// The custom calls that are no arithmetic. The others stand with the ops of their kind.
#include <algorithm>
#include <charconv>

#include "ops/support/common.h"
#include "ops/xla/importer.h"

namespace rillet::xla {
namespace {

Tensors import_custom_call(const Site& site) {
  const auto target = site.attribute<std::string_view>("call_target_name");
  // No op has such a name, so a target cannot pass for one.
  const bool is_target = target == "shape_assertion" || std::ranges::any_of(target, [](char c) {
                           return c == '.' || (c >= 'A' && c <= 'Z');
                         });
  if (target == "annotate_device_placement") return site.inputs;
  if (!is_target || !all_rules().contains(target))
    fail(ErrorCode::unimplemented, "Rillet lacks the custom call '{}'", target);
  return all_rules().apply(target, site);
}

// The message has places such as "{0}" for the operands after the condition.
Tensors import_shape_assertion(const Site& site) {
  if (!site.frame.module().checks_shapes) return {};
  auto message = site.attribute<std::string_view>("error_message");
  Tensors inputs = {site.input(0)};
  for (size_t open = 0; (open = message.find('{', open)) != std::string_view::npos;) {
    size_t number = 0;
    const auto [end, error] =
        std::from_chars(message.data() + open + 1, message.data() + message.size(), number);
    const auto close = static_cast<size_t>(end - message.data());
    if (error != std::errc() || message.substr(close, 1) != "}" ||
        number >= site.inputs.size() - 1) {
      ++open;
      continue;
    }
    inputs.insert(inputs.end(),
                  {Tensor::scalar(std::string(message.substr(0, open))), site.input(number + 1)});
    message.remove_prefix(close + 1);
    open = 0;
  }
  inputs.push_back(Tensor::scalar(std::string(message)));
  operation("Assert", inputs);
  return {};
}

// Tokens pass by the function.
Tensors import_tensorflow_call(const Site& site) {
  const std::vector<FunctionRef>& functions = site.frame.module().functions;
  const int64_t index = site.integer_in("tf.backend_config", "called_index");
  require(index >= 0 && index < std::ssize(functions), "function_list has no function {}", index);
  const bool has_token = !site.op.results.empty() && site.op.results[0].type->is_token;
  const size_t first = has_token ? 1 : 0;
  std::vector<DType> dtypes;
  for (const Type& type : types_of(std::span(site.op.results).subspan(first)))
    dtypes.push_back(type.dtype);
  const Tensors passed = site.input_range(0, first);
  return joined(passed, operation("StatefulPartitionedCall",
                                  site.input_range(first, site.inputs.size() - first),
                                  {{"f", functions[index]}, {"Tout", dtypes}})
                            .outputs());
}

}  // namespace

void add_custom_call_rules(Rules& rules) {
  rules.add_liftable("custom_call", import_custom_call);
  rules.add("shape_assertion", import_shape_assertion);
  rules.add("tf.call_tf_function", import_tensorflow_call);
  for (const char* name : {"Sharding", "LayoutConstraint", "xla.sdy.FuncResultSharding"})
    rules.add(name, [](const Site& site) { return site.inputs; });
}

}  // namespace rillet::xla
