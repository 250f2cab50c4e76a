#include "rillet/control_flow.h"

#include <algorithm>
#include <map>

#include "core/shapes.h"
#include "functions/steps.h"
#include "graph/handles.h"
#include "graph/truth.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "runtime/replay.h"
#include "runtime/trace.h"

namespace rillet {
namespace {

using Tensors = std::vector<Tensor>;
using StateFunction = std::function<Tensors(const Tensors&)>;

Traced trace_function(const StateFunction& body, const std::vector<TensorInfo>& infos) {
  Trace trace(Trace::Capture::differentiable);
  Tensors parameters;
  for (const TensorInfo& info : infos) parameters.push_back(trace.parameter(info));
  return trace.finish(body(parameters));
}

std::vector<DType> result_dtypes(const Traced& traced) {
  std::vector<DType> dtypes;
  for (const Output& output : traced.body.outputs) dtypes.push_back(output.info().type.dtype);
  return dtypes;
}

// Gives all functions the same captures, in the same order, and returns those.
Tensors share_captures(std::vector<Traced>& functions) {
  Tensors all;
  std::map<TensorKey, size_t> positions;
  for (const Traced& function : functions) {
    for (const Tensor& captured : function.captures) {
      if (positions.try_emplace(key_of(captured), all.size()).second) all.push_back(captured);
    }
  }
  for (auto& [body, captures] : functions) {
    const size_t parameters = body.inputs.size() - captures.size();
    std::vector<Output> shared(all.size());
    for (size_t i = 0; i < captures.size(); ++i)
      shared[positions[key_of(captures[i])]] = body.inputs[parameters + i];
    body.inputs.resize(parameters);
    for (size_t i = 0; i < all.size(); ++i) {
      if (shared[i].node == nullptr) {
        shared[i] =
            body.graph
                ->add({.name = "unused", .op = "Placeholder", .attrs = {{"dtype", all[i].dtype()}}})
                .output();
      }
      body.inputs.push_back(shared[i]);
    }
  }
  return all;
}

FunctionRef as_function(const char* name, const Traced& traced) {
  return std::make_shared<const FunctionDef>(name, flatten_alone(traced.body));
}

Tensors choose(const Tensor& index, const std::vector<MultiBranch>& branches) {
  require(!branches.empty(), "there must be a branch to choose");
  if (!building_graph()) return branches[chosen_branch(to_array(index), std::ssize(branches))]();

  std::vector<Traced> traced;
  for (const MultiBranch& branch : branches) {
    traced.push_back(trace_function([&](const Tensors& /*none*/) { return branch(); }, {}));
    require(result_dtypes(traced.back()) == result_dtypes(traced[0]),
            "the branches' results differ: {} and {}", to_string(Attr(result_dtypes(traced[0]))),
            to_string(Attr(result_dtypes(traced.back()))));
  }
  Tensors inputs = share_captures(traced);
  inputs.insert(inputs.begin(), index);
  std::vector<FunctionRef> functions;
  functions.reserve(traced.size());
  for (const Traced& branch : traced) functions.push_back(as_function("branch", branch));
  // The Case is expanded at once, so that a tape sees the ops inside it.
  const Attrs attrs = {{"branches", functions}, {"Tout", result_dtypes(traced[0])}};
  return replay(flatten_alone(single_op("Case", inputs, attrs, "cond")), inputs);
}

MultiBranch as_multi(const Branch& branch) {
  return [&branch] { return Tensors{branch()}; };
}

// Traces the body with less known about the state, until its results agree with that.
Traced trace_loop_body(const StateFunction& body, std::vector<TensorInfo>& infos, bool is_fixed) {
  while (true) {
    Traced traced = trace_function(body, infos);
    require(traced.body.outputs.size() == infos.size(),
            "the loop's body must return {} tensors, got {}", infos.size(),
            traced.body.outputs.size());
    bool is_settled = true;
    for (size_t i = 0; i < infos.size(); ++i) {
      Type& type = infos[i].type;
      const Type& next = traced.body.outputs[i].info().type;
      require(next.dtype == type.dtype && (!is_fixed || type.shape.is_compatible_with(next.shape)),
              "the loop's body turns state {} from {} into {}", i, type, next);
      if (is_fixed || common_shape(type.shape, next.shape) == type.shape) continue;
      type.shape = common_shape(type.shape, next.shape);
      is_settled = false;
    }
    if (is_settled) return traced;
  }
}

}  // namespace

Tensors cond(const Operand& predicate, const MultiBranch& if_true, const MultiBranch& if_false) {
  require(predicate.dtype() == DType::boolean && predicate.rank() <= 0,
          "a predicate must be a bool scalar, got {}", Type{predicate.dtype(), predicate.shape()});
  return choose(cast(predicate, DType::int32), {if_false, if_true});
}

Tensor cond(const Operand& predicate, const Branch& if_true, const Branch& if_false) {
  return cond(predicate, as_multi(if_true), as_multi(if_false))[0];
}

Tensors cond(const std::vector<std::pair<Tensor, MultiBranch>>& cases,
             const MultiBranch& otherwise) {
  Tensor index = Tensor::scalar(static_cast<int32_t>(cases.size()));
  std::vector<MultiBranch> branches(cases.size() + 1, otherwise);
  for (int i = static_cast<int>(cases.size()) - 1; i >= 0; --i) {
    index = where(cases[i].first, i, index);
    branches[i] = cases[i].second;
  }
  return choose(index, branches);
}

Tensor cond(const std::vector<std::pair<Tensor, Branch>>& cases, const Branch& otherwise) {
  std::vector<std::pair<Tensor, MultiBranch>> multi;
  multi.reserve(cases.size());
  for (const auto& [predicate, branch] : cases) multi.emplace_back(predicate, as_multi(branch));
  return cond(multi, as_multi(otherwise))[0];
}

Tensors switch_case(const Operand& index, const std::vector<MultiBranch>& branches) {
  return choose(cast(index, DType::int32), branches);
}

Tensor switch_case(const Operand& index, const std::vector<Branch>& branches) {
  std::vector<MultiBranch> multi(branches.size());
  std::transform(branches.begin(), branches.end(), multi.begin(), as_multi);
  return switch_case(index, multi)[0];
}

Tensors while_loop(const std::function<Tensor(const Tensors&)>& condition,
                   const StateFunction& body, Tensors state, const LoopOptions& options) {
  if (!building_graph()) {
    while (is_true(to_array(condition(state)))) state = body(state);
    return state;
  }
  const size_t size = state.size();
  require(options.shapes.empty() || options.shapes.size() == size,
          "there are {} shapes for a state of {} tensors", options.shapes.size(), size);
  std::vector<TensorInfo> infos;
  for (size_t i = 0; i < size; ++i) {
    infos.push_back(info_of(state[i]));
    if (!options.shapes.empty()) infos[i].type.shape = options.shapes[i];
  }
  std::vector<Traced> functions = {trace_loop_body(body, infos, !options.shapes.empty())};
  functions.push_back(
      trace_function([&](const Tensors& now) { return Tensors{condition(now)}; }, infos));

  // What the functions capture becomes state that never changes.
  const Tensors captures = share_captures(functions);
  Subgraph& turn = functions[0].body;
  turn.outputs.insert(turn.outputs.end(), turn.inputs.begin() + std::ssize(state),
                      turn.inputs.end());
  state.insert(state.end(), captures.begin(), captures.end());
  std::vector<Shape> shapes;
  shapes.reserve(size);
  for (const TensorInfo& info : infos) shapes.push_back(info.type.shape);
  Tensors results = operation("While", state,
                              {{"body", as_function("body", functions[0])},
                               {"cond", as_function("condition", functions[1])},
                               {"output_shapes", shapes}})
                        .outputs();
  results.resize(size);
  return results;
}

Tensors stack_steps(const Tensors& sequences, const Tensors& carried, const StepFunction& step) {
  const auto spelled = [](const Shape& shape) {
    return shape.has_rank() ? constant(shape) : Tensor::scalar(-1);
  };
  Tensors lists;
  for (const Tensor& sequence : sequences) {
    require(sequence.rank() != 0, "a scalar has no rows");
    lists.push_back(call("TensorListFromTensor", {sequence, -1}));
  }
  const Tensor count = dim_of(sequences[0], 0);
  Type result;

  const Tensor empty = call("TensorListReserve", {-1, count}, {{"element_dtype", DType::invalid}});
  Tensors state = {Tensor::scalar(0), empty};
  state.insert(state.end(), carried.begin(), carried.end());
  const auto turn = [&](const Tensors& now) {
    Tensors rows;
    for (const Tensor& sequence : sequences) {
      const Shape row_shape = sequence.shape().slice(1, sequence.rank());
      rows.push_back(call("TensorListGetItem", {lists[rows.size()], now[0], spelled(row_shape)},
                          {{"element_dtype", sequence.dtype()}}));
    }
    Tensors next = step({now.begin() + 2, now.end()}, rows);
    result = {next[0].dtype(), next[0].shape()};
    next[0] = call("TensorListSetItem", {now[1], now[0], next[0]});
    next.insert(next.begin(), now[0] + 1);
    return next;
  };
  state = while_loop([&](const Tensors& now) { return now[0] < count; }, turn, state);
  if (result.dtype == DType::invalid) {
    require(!carried.empty(), "there are no rows, so the result's dtype is unknown");
    result = {carried[0].dtype(), carried[0].shape()};
  }
  // It is known only now, and TensorFlow needs it.
  if (empty.is_symbolic()) empty.impl().output.node->attrs.set("element_dtype", result.dtype);
  state[1] = call("TensorListStack", {state[1], spelled(result.shape)},
                  {{"element_dtype", result.dtype}, {"num_elements", sequences[0].shape().dim(0)}});
  return {state.begin() + 1, state.end()};
}

Tensor scan(const std::function<Tensor(const Tensor&, const Tensor&)>& step, const Operand& rows,
            const Operand& initial) {
  return stack_steps({rows.tensor()}, {initial.tensor_like(rows.dtype())},
                     [&](const Tensors& carried, const Tensors& row) {
                       return Tensors(2, step(carried[0], row[0]));
                     })[0];
}

Tensor map(const std::function<Tensor(const Tensor&)>& transform, const Operand& rows) {
  return stack_steps({rows.tensor()}, {}, [&](const Tensors& /*carried*/, const Tensors& row) {
    return Tensors{transform(row[0])};
  })[0];
}

}  // namespace rillet
