#include "graph/flatten.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_map>

#include "core/limits.h"
#include "core/memory_budget.h"
#include "graph/handles.h"
#include "graph/op_def.h"
#include "graph/resources.h"
#include "rillet/limits.h"

namespace rillet {
namespace {

TensorInfo as_handle(const TensorInfo& reference) {
  return {.type = {DType::resource, {}}, .held = reference.type};
}

// A tensor of the new graph. A reference is a handle there, which each consumer reads for itself.
struct Copied {
  Output output;
  bool is_reference = false;
};

// What became of one node.
struct Replacement {
  std::vector<Copied> outputs;
  Node* finished = nullptr;  // What a control edge from the node now comes from.
};

// Where in the new graph a function's nodes go.
struct CallSite {
  std::string prefix;
  std::vector<Node*> gate;  // Nothing in the function may start before these, or if one is dead.
  int depth = 0;
};

Subgraph flatten_unchecked(const Subgraph& subgraph, ResourceStore& resources,
                           const CallSite& site);

// Copies a subgraph into `graph`, replacing what a run cannot execute as it is.
class Inliner {
 public:
  Inliner(const Subgraph& source, std::vector<Output> arguments, CallSite site, Graph::Impl& graph,
          ResourceStore& resources)
      : source_(source),
        fed_(source),
        arguments_(std::move(arguments)),
        site_(std::move(site)),
        graph_(graph),
        resources_(resources) {
    if (site_.depth > limits().max_nesting) {  // Also stops a function that calls itself.
      fail(ErrorCode::resource_exhausted,
           "functions are nested more than {} deep, the limit max_nesting", limits().max_nesting);
    }
    // Functions that each call the next one twice grow exponentially.
    check_stop();
    require_room(std::ssize(graph.nodes), sizeof(Node));
    require(arguments_.size() == source.inputs.size(), "the function takes {} arguments, got {}",
            source.inputs.size(), arguments_.size());
  }

  // Returns the subgraph's outputs and targets in the new graph.
  Subgraph run() {
    const std::vector<Node*> needed = needed_in_order(source_);
    replacements_.reserve(needed.size());
    for (const Node* node : needed) replacements_.emplace(node->id, replace(*node));
    for (const auto& [merge, next_turn] : back_edges_)
      merge->inputs.push_back(copied(next_turn).output);

    Subgraph result{graph_.shared_from_this(), arguments_};
    for (const Output& output : source_.outputs) {
      result.outputs.push_back(value_of(copied(output), site_.prefix + output.node->name, {}));
    }
    result.targets = finished(source_.targets);
    return result;
  }

 private:
  // Empty for a node that is not needed, or not yet reached.
  const Replacement& replacement_of(const Node& node) const {
    static const Replacement kNone;
    const auto found = replacements_.find(node.id);
    return found == replacements_.end() ? kNone : found->second;
  }

  Copied copied(Output output) const {
    const int position = fed_.position(output);
    if (position >= 0) return {arguments_[position]};
    const std::vector<Copied>& outputs = replacement_of(*output.node).outputs;
    require(output.index < std::ssize(outputs), "the tensor '{}:{}' is used but never made",
            output.node->name, output.index);
    return outputs[output.index];
  }

  std::vector<Node*> finished(const std::vector<Node*>& nodes) const {
    std::vector<Node*> result;
    for (const Node* node : nodes) {
      if (Node* copy = replacement_of(*node).finished) result.push_back(copy);
    }
    return result;
  }

  Node& emit(std::string name, const char* op, std::vector<Output> inputs, std::vector<Node*> after,
             Attrs attrs = {}) {
    return graph_.add_leniently(
        {std::move(name), op, std::move(inputs), std::move(after), std::move(attrs)});
  }

  Output value_of(Copied tensor, const std::string& reader, std::vector<Node*> after) {
    if (!tensor.is_reference) return tensor.output;
    const DType dtype = tensor.output.info().held.value_or(Type()).dtype;
    return emit(reader + "/read", "ReadVariableOp", {tensor.output}, std::move(after),
                {{"dtype", dtype}})
        .output();
  }

  Replacement replace(const Node& original) {
    // An identity shares its input's memory, so in TensorFlow it sees later assignments too.
    if (original.is(OpKind::identity) && original.control_inputs.empty() &&
        original.inputs.size() == 1) {
      const Copied input = copied(original.inputs[0]);
      const bool is_branch = input.output.node->outputs.size() > 1;
      if (!is_branch) return {{input}, input.output.node};
    }
    Node node = original;
    node.name = site_.prefix + node.name;
    if (node.def == nullptr) node.def = find_op(node.op);
    node.control_inputs = finished(original.control_inputs);
    if (node.inputs.empty()) {
      node.control_inputs.insert(node.control_inputs.end(), site_.gate.begin(), site_.gate.end());
    }
    std::vector<Output> later;
    try {
      later = rewire_inputs(node, original);
      if (node.is(OpKind::call)) return inline_call(node);
      if (node.expansion != nullptr) return inline_expansion(node);
      if (node.is(OpKind::conditional)) return inline_branches(node);
      if (node.is(OpKind::loop)) flatten_loop_functions(node);
      if (Node* loop = loop_extended_by(original)) return extend(*loop, std::move(node));
    } catch (const Error& error) {
      rethrow_at(original, error);
    }
    Replacement result = append(std::move(node));
    for (const Output& input : later) back_edges_.emplace_back(result.finished, input);
    return result;
  }

  // Points the inputs into the new graph. Returns the back edges, whose sources are not there yet.
  std::vector<Output> rewire_inputs(Node& node, const Node& original) {
    std::vector<Output> later;
    std::vector<Copied> inputs;
    for (const Output& input : original.inputs) {
      if (input.node->id > original.id && fed_.position(input) < 0) {
        later.push_back(input);
      } else {
        inputs.push_back(copied(input));
      }
    }
    node.inputs.clear();
    std::vector<const ArgDef*> args;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool keeps_handle = inputs[i].is_reference && takes_reference(original, i, args);
      node.inputs.push_back(keeps_handle ? inputs[i].output
                                         : value_of(inputs[i], node.name, node.control_inputs));
    }
    return later;
  }

  // Fills in `args` when it first needs them.
  static bool takes_reference(const Node& node, size_t input, std::vector<const ArgDef*>& args) {
    if (node.def == nullptr) return false;
    if (node.is(OpKind::merge))
      return node.def->inputs[0].is_reference;  // It may lack an input yet.
    if (args.empty())
      args = input_args(*node.def, node.attrs, static_cast<int>(node.inputs.size()));
    return args[input]->is_reference;
  }

  Replacement append(Node node) {
    std::vector<bool> is_reference;
    for (TensorInfo& info : node.outputs) {
      is_reference.push_back(info.is_reference);
      if (info.is_reference) info = as_handle(info);
    }
    const auto is_constant = [](const Output& input) { return input.info().constant.defined(); };
    if (node.def != nullptr && node.def->resource &&
        std::ranges::all_of(node.inputs, is_constant)) {
      const Array handle = Array::holding(DType::resource, resources_.named_by(node));
      node.inputs.clear();
      // A table or queue of TensorFlow 1 is named by a reference too, but is never read.
      is_reference = {variable_in(handle) != nullptr && !is_reference.empty() && is_reference[0]};
      node.op = "Const";
      node.attrs = {{"value", to_tensor(handle)}, {"dtype", DType::resource}};
      node.outputs = {info_of(handle)};
      node.def = &get_op(node.op);
    } else if (node.def != nullptr && node.op.starts_with("Ref") &&
               find_op(node.op.substr(3)) != nullptr) {
      node.op.erase(0, 3);  // RefSwitch and the like only pass the handle on.
      node.def = &get_op(node.op);
    }
    return replacement_by(graph_.append(std::move(node)), is_reference);
  }

  Node* loop_extended_by(const Node& node) const {
    const Node* earlier = earlier_twin(node);
    return earlier != nullptr ? replacement_of(*earlier).finished : nullptr;
  }

  // A loop and its twins run as one.
  static Replacement extend(Node& loop, Node twin) {
    loop.op = twin.op;
    loop.def = twin.def;
    loop.attrs = twin.attrs.set(kTwinAttr, false);
    loop.outputs = std::move(twin.outputs);
    return replacement_by(loop, std::vector<bool>(loop.outputs.size()));
  }

  static Replacement replacement_by(Node& copy, const std::vector<bool>& is_reference) {
    Replacement result{.finished = &copy};
    for (int i = 0; i < std::ssize(copy.outputs); ++i)
      result.outputs.push_back({copy.output(i), is_reference[i]});
    return result;
  }

  Replacement inline_function(const FunctionDef& function, const std::string& name,
                              std::vector<Output> arguments, const std::vector<Node*>& gate) {
    if (!gate.empty()) {
      for (Output& argument : arguments)
        argument = emit(name + "/input", "Identity", {argument}, gate).output();
    }
    const Subgraph body = Inliner(function.body(), std::move(arguments),
                                  {name + "/", gate, site_.depth + 1}, graph_, resources_)
                              .run();
    std::vector<Node*> effects = gate;
    effects.insert(effects.end(), body.targets.begin(), body.targets.end());
    // The effects happen if any result is used. One that is dead inside a branch must not kill
    // the results, so they are awaited through a node that tolerates that.
    std::vector<Node*> after = gate;
    if (!body.targets.empty())
      after.push_back(&emit(name + "/effects", "ControlTrigger", {}, effects));

    Replacement result;
    for (Output output : body.outputs) {
      if (!body.targets.empty())
        output = emit(name + "/output", "Identity", {output}, after).output();
      result.outputs.push_back({output});
    }
    if (body.targets.empty()) {
      for (const Output& output : body.outputs) after.push_back(output.node);
    }
    result.finished = &emit(name + "/finished", "NoOp", {}, after);
    return result;
  }

  Replacement inline_call(const Node& call) {
    return inline_function(*call.attr("f").as_function(), call.name, call.inputs,
                           call.control_inputs);
  }

  Replacement inline_expansion(const Node& node) {
    const auto dtypes_of = [](const std::vector<Output>& tensors) {
      std::vector<DType> dtypes;
      for (const Output& tensor : tensors) dtypes.push_back(tensor.info().type.dtype);
      return dtypes;
    };
    const Subgraph& body = node.expansion->body();
    std::vector<DType> declared;
    for (const TensorInfo& output : node.outputs) declared.push_back(output.type.dtype);
    require(dtypes_of(body.inputs) == dtypes_of(node.inputs) && dtypes_of(body.outputs) == declared,
            "the program takes {} to {}, but the node takes {} to {}",
            to_string(Attr(dtypes_of(body.inputs))), to_string(Attr(dtypes_of(body.outputs))),
            to_string(Attr(dtypes_of(node.inputs))), to_string(Attr(declared)));
    return inline_function(*node.expansion, node.name, node.inputs, node.control_inputs);
  }

  // Each argument goes through a switch, and each result through a merge.
  Replacement inline_branches(const Node& node) {
    const bool is_if = node.find_attr("branches") == nullptr;
    const std::vector<FunctionRef> branches =
        is_if ? std::vector{node.attr("else_branch").as_function(),
                            node.attr("then_branch").as_function()}
              : node.attr("branches").as_functions();
    require(!node.inputs.empty() && !branches.empty(), "a selector and a branch are needed");
    const Output selector = emit(node.name + "/selector", is_if ? "ToBool" : "Identity",
                                 {node.inputs[0]}, node.control_inputs)
                                .output();
    std::vector<Node*> switches;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      switches.push_back(&emit(node.name + "/switch", is_if ? "Switch" : "_SwitchN",
                               {i == 0 ? selector : node.inputs[i], selector}, {},
                               {{"num_outs", branches.size()}}));
    }

    std::vector<std::vector<Output>> results(node.outputs.size() + 1);
    for (int branch = 0; branch < std::ssize(branches); ++branch) {
      const std::string name = fmt::format("{}/branch_{}", node.name, branch);
      std::vector<Output> arguments;
      for (size_t i = 1; i < switches.size(); ++i) arguments.push_back(switches[i]->output(branch));
      Node& pivot = emit(name + "/pivot", "Identity", {switches[0]->output(branch)}, {});
      const Replacement body =
          inline_function(*branches[branch], name, std::move(arguments), {&pivot});
      require(body.outputs.size() == node.outputs.size(),
              "the branch {} gives {} results, expected {}", branches[branch]->name(),
              body.outputs.size(), node.outputs.size());
      for (size_t i = 0; i < body.outputs.size(); ++i) results[i].push_back(body.outputs[i].output);
      results.back().push_back(
          emit(name + "/done", "Identity", {pivot.output()}, {body.finished}).output());
    }

    Replacement result;
    for (std::vector<Output>& alternatives : results) {
      result.finished = &emit(node.name + "/merge", "Merge", std::move(alternatives), {},
                              {{"N", branches.size()}});
      result.outputs.push_back({result.finished->output()});
    }
    result.outputs.pop_back();
    return result;
  }

  void flatten_loop_functions(Node& loop) {
    for (const char* attr : {"cond", "body"}) {
      const FunctionRef function = loop.attr(attr).as_function();
      if (function->body().is_flat) continue;
      const CallSite site{.prefix = loop.name + "/", .depth = site_.depth + 1};
      Subgraph flat = flatten_unchecked(function->body(), resources_, site);
      loop.attrs.set(attr, std::make_shared<const FunctionDef>(function->name(), std::move(flat)));
    }
  }

  const Subgraph& source_;
  FedTensors fed_;
  std::vector<Output> arguments_;
  CallSite site_;
  Graph::Impl& graph_;
  ResourceStore& resources_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<int, Replacement> replacements_{&memory_};
  std::vector<std::pair<Node*, Output>> back_edges_;
};

Subgraph flatten_unchecked(const Subgraph& subgraph, ResourceStore& resources,
                           const CallSite& site) {
  const auto graph = std::make_shared<Graph::Impl>();
  std::vector<Output> arguments;
  arguments.reserve(subgraph.inputs.size());
  for (const Output& input : subgraph.inputs)
    arguments.push_back(append_placeholder(*graph, input));
  const Subgraph inlined = Inliner(subgraph, std::move(arguments), site, *graph, resources).run();
  recover_loops(*graph);
  // Pruning again drops what only the unused results of calls needed.
  Subgraph flat = extract_by_moving(inlined);
  flat.is_flat = true;
  return flat;
}

// Gives `missing_op` to the nodes that need it, and says whether all of them lie in branches.
bool defer_missing_ops(Graph::Impl& flat, bool is_in_branch) {
  const std::vector<int> depths = branch_depths(flat);
  bool are_all_deferred = true;
  for (Node& node : flat.nodes) {
    const bool may_be_dead = is_in_branch || depths[node.id] > 0;
    if (node.def == nullptr) node.def = &missing_op();
    if (node.def == &missing_op() && !may_be_dead) are_all_deferred = false;
    if (!node.is(OpKind::loop)) continue;
    for (const FunctionRef& function : functions_of(node))
      are_all_deferred =
          defer_missing_ops(*function->body().graph, may_be_dead) && are_all_deferred;
  }
  return are_all_deferred;
}

}  // namespace

const Node* earlier_twin(const Node& node) {
  const Attr* is_twin = node.attrs.find(kTwinAttr);
  if (is_twin == nullptr || !is_twin->as_bool()) return nullptr;
  const auto is_loop = [](const Node& it) { return it.is(OpKind::loop); };
  const Node* earlier = node.control_inputs.empty() ? nullptr : node.control_inputs[0];
  require(earlier != nullptr && is_loop(node) && is_loop(*earlier) &&
              earlier->inputs == node.inputs && earlier->outputs.size() <= node.outputs.size(),
          "the node does not repeat a loop");
  return earlier;
}

Subgraph flatten_leniently(const Subgraph& subgraph, ResourceStore& resources) {
  return subgraph.is_flat ? subgraph : flatten_unchecked(subgraph, resources, {});
}

Subgraph flatten(const Subgraph& subgraph, ResourceStore& resources) {
  if (subgraph.is_flat) return subgraph;
  Subgraph flat = flatten_unchecked(subgraph, resources, {});
  const std::vector<std::string> missing = missing_ops(flat);
  if (!missing.empty() && !defer_missing_ops(*flat.graph, false)) {
    fail(ErrorCode::unimplemented, "this run needs ops that Rillet lacks: {}", join(missing));
  }
  return flat;
}

}  // namespace rillet
