// XlaCallModule, which holds the StableHLO program of a JAX export.
#include <algorithm>

#include "ops/control/calls.h"
#include "ops/support/common.h"
#include "ops/xla/importer.h"
#include "rillet/array.h"
#include "runtime/trace.h"

namespace rillet::ops {
namespace {

using xla::Tensors;

constexpr int64_t kOldestVersion = 4;
constexpr int64_t kNewestVersion = 10;

bool is_disabled(const Node& node, std::string_view check) {
  return std::ranges::count(node.attr("disabled_checks").as_strings(), check) > 0;
}

void check_version(const Node& node) {
  const int64_t version = node.attr("version").as_int();
  if (version < kOldestVersion || version > kNewestVersion) {
    fail(ErrorCode::unimplemented, "the node is of version {}, and Rillet reads versions {} to {}",
         version, kOldestVersion, kNewestVersion);
  }
}

// A module for several platforms takes the index of one as its first argument.
int64_t platform_index(const Node& node) {
  const std::vector<std::string>& platforms = node.attr("platforms").as_strings();
  const auto cpu = std::ranges::find(platforms, "CPU");
  if (cpu != platforms.end()) return cpu - platforms.begin();
  require(platforms.empty() || is_disabled(node, "platform"),
          "the module was exported for {}, and not for the CPU", join(platforms));
  return 0;
}

Tensors main_arguments(const Node& node, const stablehlo::Region& main, Trace& trace) {
  const int64_t platform = platform_index(node);
  const bool takes_platform = node.attr("platforms").as_strings().size() > 1;
  Tensors arguments;
  for (const stablehlo::Definition& argument : main.arguments) {
    for (const Type& type : xla::types_of({&argument, 1})) {
      if (argument.type->is_token || (takes_platform && arguments.empty())) {
        arguments.push_back(to_tensor(Array::from_ints(type.dtype, {platform}, {})));
      } else {
        // The parameter gives way to the caller's tensor, so the check must be a node of its own.
        arguments.push_back(ensure_shape(trace.parameter({.type = type}), type.shape));
      }
    }
  }
  return arguments;
}

Subgraph import_module(const Node& node) {
  check_version(node);
  const xla::Module module{.program = stablehlo::read_program(node.attr("module").as_string()),
                           .checks_shapes = !is_disabled(node, "shape_assertions"),
                           .functions = node.attr("function_list").as_functions()};
  const stablehlo::Region& main = module.function("main");
  Trace trace(Trace::Capture::symbolic);
  xla::Frame frame(module);
  frame.apply(main, main_arguments(node, main, trace));
  Ints results = main.operations.back().operands;
  std::erase_if(results, [&](int64_t id) { return frame.type_of(id).is_token; });
  return trace.finish(frame.tensors_of(results)).body;
}

FunctionRef expand_module(const Node& node) {
  const Node detached{.name = node.name, .op = node.op, .attrs = node.attrs, .def = node.def};
  return std::make_shared<const FunctionDef>("main",
                                             [detached] { return import_module(detached); });
}

void module_shape(Inference& op) {
  const std::vector<Shape>& shapes = op.attr("Sout").as_shapes();
  require(std::ssize(shapes) == op.num_outputs(), "Sout must hold {} shapes, got {}",
          op.num_outputs(), shapes.size());
  for (int i = 0; i < op.num_outputs(); ++i) op.set_shape(i, shapes[i]);
}

void register_call_module(OpRegistry& ops) {
  const std::vector<std::string> none;
  ops.add({.name = "XlaCallModule",
           .doc = "Runs a StableHLO program, such as a function of JAX.",
           .signature = "args: *Tin -> output: *Tout",
           .attrs = {{"dim_args_spec", none},
                     {"platforms", none},
                     {"function_list", std::vector<FunctionRef>()},
                     {"has_token_input_output", false},
                     {"disabled_checks", none},
                     {"use_shardy_partitioner", false}},
           .shape = module_shape,
           .expand = expand_module,
           .gradient = inlined_gradient,
           .stateful = true,
           .only_checks = true});
}

}  // namespace

extern const OpFamily kCallModuleFamily = {"StableHLO", register_call_module};

}  // namespace rillet::ops
