// Ops that call functions once. `flatten` replaces them before any run.
#include "ops/control/calls.h"

#include <utility>

#include "graph/rewrite.h"
#include "runtime/call_sites.h"
#include "runtime/gradient_walk.h"
#include "runtime/replay.h"
#include "runtime/trace.h"

namespace rillet::ops {
namespace {

void listed_shapes(Inference& op) {
  const Attr* listed = op.node().find_attr("output_shapes");
  if (listed == nullptr || std::ssize(listed->as_shapes()) != op.num_outputs()) return;
  for (int i = 0; i < op.num_outputs(); ++i) op.set_shape(i, listed->as_shapes()[i]);
}

void require_repeatable(const Subgraph& flat) {
  for (const Node& node : flat.graph->nodes) {
    if (node.is(OpKind::loop)) {
      require_repeatable(node.attr("body").as_function()->body());
    } else if (!node.def->is_repeatable()) {
      fail(ErrorCode::unimplemented,
           "the function uses the stateful {} '{}', so it cannot be differentiated in place: call "
           "it through Session::callable under a GradientTape",
           node.op, node.name);
    }
  }
}

void register_call_ops(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const char* signature, bool stateful,
                       OpKind kind) {
    ops.add({.name = name,
             .doc = doc,
             .signature = signature,
             .shape = listed_shapes,
             .gradient = inlined_gradient,
             .stateful = stateful,
             .kind = kind});
  };
  for (const bool stateful : {false, true}) {
    add(stateful ? "StatefulPartitionedCall" : "PartitionedCall", "Calls a function.",
        "args: *Tin -> output: *Tout", stateful, OpKind::call);
    add(stateful ? "If" : "StatelessIf", "Calls one of two functions.",
        "cond: Tcond, input: *Tin -> output: *Tout", stateful, OpKind::conditional);
    add(stateful ? "Case" : "StatelessCase", "Calls one of several functions.",
        "branch_index: int32, input: *Tin -> output: *Tout", stateful, OpKind::conditional);
  }
  add("BatchFunction", "Calls a function at once, without waiting for other calls to join it.",
      "in_tensors: *Tin, captured_tensors: *Tcaptured -> out_tensors: *Tout", true, OpKind::call);
}

}  // namespace

void inlined_gradient(Backprop& op) {
  const Operation::Impl& call_op = op.operation().impl();
  Subgraph single = single_op(call_op.op, call_op.inputs, call_op.attrs, "forward");
  const std::vector<Output> outputs = std::exchange(single.outputs, {});
  for (int i = 0; i < op.num_outputs(); ++i) {
    if (op.raw_upstream(i).connected()) single.outputs.push_back(outputs[i]);
  }
  const Subgraph flat = flatten_alone(single);
  require_repeatable(flat);
  differentiate_again(op, [&](const std::vector<Tensor>& inputs) {
    const std::vector<Tensor> needed = replay(flat, inputs);
    std::vector<Tensor> all(outputs.size());
    for (int i = 0, next = 0; i < op.num_outputs(); ++i) {
      if (op.raw_upstream(i).connected()) all[i] = needed[next++];
    }
    return all;
  });
}

OpDef expanded_op(OpDef def, Expansion expansion) {
  def.gradient = inlined_gradient;
  def.expand = [expansion = std::move(expansion)](const Node& node) {
    const Node detached{.name = node.name, .op = node.op, .attrs = node.attrs, .def = node.def};
    return std::make_shared<const FunctionDef>("expansion", [=, dtypes = dtypes_of(node.inputs)] {
      const WithoutCallSites unattributed;
      Trace trace(Trace::Capture::symbolic);
      std::vector<Tensor> parameters;
      for (const DType dtype : dtypes)
        parameters.push_back(trace.parameter({.type = {dtype, Shape::unknown()}}));
      return trace.finish(expansion(detached, parameters)).body;
    });
  };
  return def;
}

extern const OpFamily kCallsFamily = {"Control flow", register_call_ops};

}  // namespace rillet::ops
