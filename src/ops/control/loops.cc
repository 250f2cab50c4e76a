// While, and its gradient: a second loop over values that the first one recorded.
#include <algorithm>
#include <map>

#include "core/limits.h"
#include "core/memory_budget.h"
#include "graph/flatten.h"
#include "graph/truth.h"
#include "ops/control/loop_lowering.h"
#include "ops/lists/stacked_lists.h"
#include "ops/lists/tensor_list.h"
#include "rillet/control_flow.h"
#include "rillet/math.h"
#include "runtime/build_state.h"
#include "runtime/gradient_walk.h"
#include "runtime/replay.h"
#include "runtime/trace.h"

namespace rillet::ops {
namespace {

bool is_invariant(const Subgraph& body, size_t position) {
  return position < std::min(body.inputs.size(), body.outputs.size()) &&
         body.outputs[position] == body.inputs[position];
}

void loop_shape(Inference& op) {
  const std::vector<Shape>& listed = op.attr("output_shapes").as_shapes();
  for (int i = 0; i < op.num_outputs(); ++i) {
    if (i >= op.num_inputs()) {
      op.set_shape(i, {});
      continue;
    }
    if (i < std::ssize(listed)) op.set_shape(i, listed[i]);
    if (op.dtype(i) == DType::resource) op.output(i).held = op.info(i).held;
  }
}

// The body's results beyond the loop's state are collected, turn by turn, in lists.
void run_loop(Execution& op) {
  const FunctionRef& condition = op.attr("cond").as_function();
  const FunctionRef& body = op.attr("body").as_function();
  std::vector<Array> state(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) state[i] = op.take_input(i);
  std::vector<TensorList> records(op.num_outputs() - state.size());

  while (is_true(op.call(condition, state).at(0))) {
    check_stop();  // Neither function need have a node.
    state = op.call(body, std::move(state));
    require(std::ssize(state) == op.num_outputs(), "the body gives {} results, expected {}",
            state.size(), op.num_outputs());
    for (size_t i = 0; i < records.size(); ++i)
      records[i].items.push_back(std::move(state[op.num_inputs() + i]));
    if (!records.empty()) require_room(std::ssize(records[0].items), sizeof(Array));
    state.resize(op.num_inputs());
  }
  for (TensorList& record : records) state.push_back(to_variant(std::move(record)));
  for (int i = 0; i < op.num_outputs(); ++i) op.set_output(i, std::move(state[i]));
}

Node& last_twin(Graph::Impl& graph, Node& loop) {
  Node* last = &loop;
  for (size_t id = loop.id + 1; id < graph.nodes.size(); ++id) {
    if (earlier_twin(graph.nodes[id]) == last) last = &graph.nodes[id];
  }
  return *last;
}

// Differentiates one While node. It adds a twin that records what the backward loop reads.
class LoopGradient {
 public:
  explicit LoopGradient(Backprop& op)
      : op_(op),
        graph_(*op.operation().impl().graph),
        loop_(last_twin(graph_, *op.operation().impl().node)),
        state_size_(op.num_inputs()) {}

  void run() {
    trace_turn();
    choose_active_state();
    if (active_.empty()) return;
    trace_backward_turn();
    record_captures();

    std::vector<Tensor> state = {call("TensorListLength", {records_.front()})};
    for (const int position : active_) state.push_back(op_.upstream(position));
    state = while_loop([](const std::vector<Tensor>& now) { return now[0] > 0; },
                       [&](const std::vector<Tensor>& now) { return backward_turn(now); }, state,
                       {.shapes = backward_shapes()});
    for (size_t i = 0; i < active_.size(); ++i) op_.set(active_[i], state[i + 1]);
  }

 private:
  Tensor tensor(Output output) const { return to_tensor(*turn_.graph, output); }

  // A fresh copy of the body, which knows the static types.
  void trace_turn() {
    const Subgraph body = flatten_alone(loop_.attr("body").as_function()->body());
    require(body.outputs.size() == loop_.outputs.size(), "the body gives {} results, expected {}",
            body.outputs.size(), loop_.outputs.size());
    Trace trace(Trace::Capture::symbolic);
    std::vector<Tensor> parameters;
    for (int i = 0; i < state_size_; ++i) {
      parameters.push_back(
          trace.parameter(info_of(is_invariant(body, i) ? op_.input(i) : op_.output(i))));
    }
    turn_ = trace.finish(replay(body, parameters)).body;
  }

  static bool is_differentiable(const TensorInfo& info) {
    return has_gradients(info.type.dtype) &&
           (info.type.dtype != DType::resource || info.held.has_value());
  }

  // For each node, whether a gradient passes between it and a marked position of the state.
  std::vector<bool> depending_on(const std::vector<bool>& marked) const {
    std::vector<bool> reached(turn_.graph->nodes.size());
    for (int i = 0; i < state_size_; ++i) reached[turn_.inputs[i].node->id] = marked[i];
    for (const Node& node : turn_.graph->nodes) {
      for (const Output& input : node.inputs) {
        if (reached[input.node->id] && is_differentiable(input.info())) reached[node.id] = true;
      }
    }
    return reached;
  }

  std::vector<bool> leading_to(const std::vector<bool>& marked) const {
    std::vector<bool> reached(turn_.graph->nodes.size());
    for (size_t i = 0; i < marked.size(); ++i) {
      if (marked[i]) reached[turn_.outputs[i].node->id] = true;
    }
    for (auto node = turn_.graph->nodes.rbegin(); node != turn_.graph->nodes.rend(); ++node) {
      for (const Output& input : node->inputs) {
        if (reached[node->id] && is_differentiable(input.info())) reached[input.node->id] = true;
      }
    }
    return reached;
  }

  // The state that, over any number of turns, both depends on a needed input and affects an output
  // whose gradient has arrived.
  void choose_active_state() {
    std::vector<bool> depends(state_size_);
    std::vector<bool> affects(op_.num_outputs());
    for (int i = 0; i < state_size_; ++i) depends[i] = op_.needs(i);
    for (int i = 0; i < op_.num_outputs(); ++i) affects[i] = op_.raw_upstream(i).connected();
    for (bool has_grown = true; has_grown;) {
      has_grown = false;
      const std::vector<bool> forward = depending_on(depends);
      const std::vector<bool> backward = leading_to(affects);
      for (int i = 0; i < state_size_; ++i) {
        if (!depends[i] && forward[turn_.outputs[i].node->id]) depends[i] = has_grown = true;
        if (!affects[i] && backward[turn_.inputs[i].node->id]) affects[i] = has_grown = true;
      }
    }
    for (int i = 0; i < op_.num_outputs(); ++i) {
      if (i >= state_size_ && affects[i]) active_records_.push_back(i);
      if (i < state_size_ && affects[i] && depends[i] &&
          is_differentiable(turn_.inputs[i].info())) {
        active_.push_back(i);
      }
    }
  }

  TensorInfo gradient_info(int position) const {
    const TensorInfo& info = turn_.inputs[position].info();
    return {.type = info.type.dtype == DType::resource ? info.held.value_or(Type()) : info.type};
  }

  std::vector<Shape> backward_shapes() const {
    std::vector<Shape> shapes = {Shape()};
    for (const int position : active_) shapes.push_back(gradient_info(position).type.shape);
    return shapes;
  }

  // From the turn's number and the gradients of its results to the gradients of its state.
  void trace_backward_turn() {
    std::vector<Operation> operations;
    for (Node& node : turn_.graph->nodes) operations.push_back(to_operation(*turn_.graph, node));
    std::vector<Tensor> record_gradients;
    for (const int position : active_records_) record_gradients.push_back(op_.upstream(position));

    Trace trace(Trace::Capture::symbolic);
    const Tensor turn = trace.parameter({.type = {DType::int32, {}}});
    std::vector<Tensor> targets;
    Sources sources;
    GradientOptions options;
    for (const int position : active_) {
      targets.push_back(tensor(turn_.outputs[position]));
      sources.emplace_back(tensor(turn_.inputs[position]));
      options.upstream.push_back(trace.parameter(gradient_info(position)));
    }
    for (size_t i = 0; i < active_records_.size(); ++i) {
      targets.push_back(tensor(turn_.outputs[active_records_[i]]));
      options.upstream.push_back(take_gradient(record_gradients[i], turn, targets.back()));
    }
    options.zeros_if_unconnected = true;
    const std::vector<Gradient> gradients =
        backpropagate(operations, targets, sources, options, op_.walk());
    backward_ = trace.finish({gradients.begin(), gradients.end()});
    backward_.body = flatten_alone(backward_.body);
  }

  // What the backward turn reads from the forward one is recorded, unless it never changes.
  void record_captures() {
    const size_t first_record = turn_.outputs.size();
    Node& counter = turn_.graph->add(
        {.name = "turn", .op = "Const", .attrs = {{"value", Tensor::scalar(true)}}});
    turn_.outputs.push_back(counter.output());
    for (const Tensor& captured : backward_.captures) {
      if (captured.impl().graph != turn_.graph) continue;
      const Output output = captured.impl().output;
      const size_t position =
          std::find(turn_.inputs.begin(), turn_.inputs.end(), output) - turn_.inputs.begin();
      if (is_invariant(turn_, position)) {
        outside_[key_of(captured)] = op_.input(static_cast<int>(position));
      } else if (output.node->is(OpKind::constant)) {
        outside_[key_of(captured)] = output.node->attr("value").as_tensor();
      } else {
        record_of_[key_of(captured)] = turn_.outputs.size() - first_record;
        turn_.outputs.push_back(output);
      }
    }

    Node twin{.name = loop_.name,
              .op = "_RecordingWhile",
              .inputs = loop_.inputs,
              .control_inputs = {&loop_},
              .attrs = loop_.attrs};
    twin.attrs.set("body", std::make_shared<const FunctionDef>("recording", turn_))
        .set("records", turn_.outputs.size() - state_size_)
        .set(kTwinAttr, true);
    const GraphScope scope{Graph(graph_.shared_from_this())};
    records_ = add_node(std::move(twin)).outputs();
    records_.erase(records_.begin(), records_.begin() + static_cast<int64_t>(first_record));
  }

  std::vector<Tensor> backward_turn(std::vector<Tensor> arguments) const {
    const Tensor turn = arguments[0] = arguments[0] - 1;
    for (const Tensor& captured : backward_.captures) {
      const TensorKey key = key_of(captured);
      if (record_of_.contains(key)) {
        arguments.push_back(recorded_value(records_[record_of_.at(key)], turn, info_of(captured)));
      } else {
        arguments.push_back(outside_.contains(key) ? outside_.at(key) : captured);
      }
    }
    std::vector<Tensor> results = replay(backward_.body, arguments);
    results.insert(results.begin(), turn);
    return results;
  }

  static Tensor recorded_value(const Tensor& record, const Tensor& turn, const TensorInfo& info) {
    Attrs attrs = {{"dtype", info.type.dtype}, {"shape", info.type.shape}};
    if (info.held) attrs.set("held_dtype", info.held->dtype).set("held_shape", info.held->shape);
    return call("_RecordedValue", {record, turn}, attrs);
  }

  Backprop& op_;
  Graph::Impl& graph_;
  Node& loop_;
  int state_size_;
  Subgraph turn_;
  std::vector<int> active_;
  std::vector<int> active_records_;
  Traced backward_;
  std::map<TensorKey, Tensor> outside_;
  std::map<TensorKey, size_t> record_of_;
  std::vector<Tensor> records_;  // The first only counts the turns.
};

void loop_gradient(Backprop& op) {
  if (op.operation().impl().node == nullptr) {
    fail(ErrorCode::unimplemented,
         "a While that was called eagerly by name has no gradient: use while_loop");
  }
  LoopGradient(op).run();
}

void recorded_shape(Inference& op) {
  op.set_shape(0, op.attr("shape").as_shape());
  if (op.has_attr("held_dtype"))
    op.output(0).held = {op.attr("held_dtype").as_dtype(), op.attr("held_shape").as_shape()};
}

// In a turn in which the value was dead, so is its gradient, and the record's is empty.
void recorded_gradient(Backprop& op) {
  const Gradient item = put_gradient(op.upstream(), op.input(1));
  op.set(0, call("Merge", {item.dense(), item.dense_shape()}));
}

void register_loop_ops(OpRegistry& ops) {
  OpDef loop{.name = "While",
             .doc = "Applies a function to a state for as long as another says so.",
             .signature = "input: *T -> output: *T",
             .attrs = {{"output_shapes", std::vector<Shape>()}},
             .shape = loop_shape,
             .lower = lower_loop,
             .run = run_loop,
             .gradient = loop_gradient,
             .stateful = true,
             .kind = OpKind::loop};
  ops.add(loop);
  ops.alias("StatelessWhile", "While");
  loop.name = "_RecordingWhile";
  loop.doc = "A While that also lists, for its gradient, further results of each turn.";
  loop.signature = "input: *T -> output: *T, lists: records*variant";
  ops.add(loop);
  ops.add({.name = "_RecordedValue",
           .doc = "What a loop recorded in one turn, which may be dead.",
           .signature = "record: variant, turn: int32 -> value: dtype",
           .shape = recorded_shape,
           .lower = lower_read({.indices = 1, .is_checked = false}),
           .run =
               [](Execution& op) {
                 op.set_output(0, list_in(op.input(0)).items.at(op.input(1).to_int()));
               },
           .gradient = recorded_gradient,
           .flow = Flow::branches});
}

}  // namespace

extern const OpFamily kLoopsFamily = {"Control flow", register_loop_ops};

}  // namespace rillet::ops
