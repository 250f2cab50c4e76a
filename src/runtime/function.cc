#include <algorithm>
#include <list>

#include "core/memory_budget.h"
#include "core/mutex.h"
#include "graph/handles.h"
#include "runtime/build_state.h"
#include "runtime/devices.h"
#include "runtime/function_impl.h"
#include "runtime/recorded_call.h"
#include "runtime/replay.h"
#include "runtime/tapes.h"
#include "runtime/trace.h"

namespace rillet {
namespace {

class FixedFunction final : public Function::Impl {
 public:
  FixedFunction(const Subgraph& subgraph, std::shared_ptr<ResourceStore> resources,
                const RuntimeOptions& options)
      : concrete_(std::make_shared<ConcreteFunction>(subgraph, std::move(resources),
                                                     device_for(options))) {}

  std::shared_ptr<const ConcreteFunction> for_arguments(
      const std::vector<Tensor>& /*arguments*/) override {
    return concrete_;
  }

 private:
  std::shared_ptr<const ConcreteFunction> concrete_;
};

bool still_hold(const TrainableFacts& facts) {
  return std::ranges::all_of(facts, [](const auto& fact) {
    const std::shared_ptr<const VariableState> variable = fact.first.lock();
    return variable == nullptr || variable->trainable == fact.second;
  });
}

class TracedFunction final : public Function::Impl {
 public:
  TracedFunction(Function::Body body, FunctionOptions options)
      : body_(std::move(body)), options_(std::move(options)) {}

  std::shared_ptr<const ConcreteFunction> for_arguments(
      const std::vector<Tensor>& arguments) override {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(traces_.begin(), traces_.end(), [&](const Entry& entry) {
      return entry.choice == build_state().choice &&
             (!options_.input_signature.empty() || entry.is_for(arguments)) &&
             still_hold(entry.concrete->trainable);
    });
    if (found != traces_.end()) {
      traces_.splice(traces_.begin(), traces_, found);
    } else {
      traces_.push_front(trace(arguments));
      if (traces_.size() > kMostTraces) traces_.pop_back();
    }
    return traces_.front().concrete;
  }

 private:
  static constexpr size_t kMostTraces = 64;

  struct Entry {
    std::vector<TensorInfo> parameters;
    std::shared_ptr<ConcreteFunction> concrete;
    DeviceChoice choice = build_state().choice;

    bool is_for(const std::vector<Tensor>& arguments) const {
      return std::equal(parameters.begin(), parameters.end(), arguments.begin(), arguments.end(),
                        [](const TensorInfo& info, const Tensor& x) {
                          return info.type.dtype == x.dtype() && info.type.shape == x.shape() &&
                                 (x.dtype() != DType::resource || info.held == info_of(x).held);
                        });
    }
  };

  Entry trace(const std::vector<Tensor>& arguments) {
    require(tracing_in_ != fork_generation, "a traced function cannot call itself: use while_loop");
    Entry entry;
    for (const TensorSpec& spec : options_.input_signature)
      entry.parameters.push_back({{spec.dtype, spec.shape}});
    for (size_t i = 0; i < arguments.size() && options_.input_signature.empty(); ++i) {
      const TensorInfo info = info_of(arguments[i]);
      entry.parameters.push_back({.type = info.type, .held = info.held});
    }
    const TraceContext context;
    Traced traced = record(entry.parameters);
    if (context.budget != nullptr)
      resources_->find_or_create(MemoryBudget::kKey, [&] { return context.budget; });
    entry.concrete = std::make_shared<ConcreteFunction>(
        traced.body, resources_, device_for(entry.choice.applied_to(options_.runtime)));
    entry.concrete->captures = std::move(traced.captures);
    entry.concrete->trainable = context.trainable;
    return entry;
  }

  Traced record(const std::vector<TensorInfo>& infos) {
    Trace trace(Trace::Capture::symbolic);
    std::vector<Tensor> parameters;
    parameters.reserve(infos.size());
    for (const TensorInfo& info : infos) parameters.push_back(trace.parameter(info));
    tracing_in_ = fork_generation;
    const std::unique_ptr<uint32_t, void (*)(uint32_t*)> reset(&tracing_in_,
                                                               [](uint32_t* it) { *it = 0; });
    const AllowFork users_code;
    return trace.finish(body_(parameters));
  }

  Function::Body body_;
  FunctionOptions options_;
  std::shared_ptr<ResourceStore> resources_ = std::make_shared<ResourceStore>();
  RecursiveMutex mutex_;
  uint32_t tracing_in_ = 0;  // The fork generation in which the body is being traced, if any.
  std::list<Entry> traces_;  // The most recently used comes first.
};

void check_arguments(const ConcreteFunction& function, const std::vector<Tensor>& arguments) {
  const std::vector<Output>& inputs = function.executable.flat().inputs;
  const size_t expected = inputs.size() - function.captures.size();
  require(arguments.size() == expected, "the function takes {} arguments, got {}", expected,
          arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Type& type = inputs[i].info().type;
    const Tensor& argument = arguments[i];
    if ((type.dtype != argument.dtype() && type.dtype != DType::invalid) ||
        !type.shape.is_compatible_with(argument.shape())) {
      fail("the input '{}' must be {}, got {}", inputs[i].node->name, type,
           Type{argument.dtype(), argument.shape()});
    }
  }
}

std::vector<Tensor> apply(const ConcreteFunction& function, const std::vector<Tensor>& arguments) {
  const Executable& executable = function.executable;
  if (!building_graph() && function.captures.empty()) {
    if (!is_recording()) return run_on_tensors(executable, arguments);
    const RecordedCall* step = function.as_one_step();
    if (step != nullptr && step->accepts(arguments)) return (*step)(arguments);
  }
  TraceContext::note(function.trainable, executable.budget());
  const BudgetScope charged(executable.budget());
  std::vector<Tensor> all = arguments;
  all.insert(all.end(), function.captures.begin(), function.captures.end());
  return replay(executable.flat(), all);
}

}  // namespace

const RecordedCall* ConcreteFunction::as_one_step() const {
  std::call_once(has_surveyed_, [&] { recorded_ = RecordedCall::of(executable); });
  return recorded_.get();
}

std::vector<Tensor> run_on_tensors(const Executable& executable,
                                   const std::vector<Tensor>& arguments) {
  Frame frame;
  for (Slot slot = 0; slot < std::ssize(arguments); ++slot)
    frame.set(slot, to_argument(arguments[slot]));
  executable.run(frame);
  std::vector<Tensor> results(executable.num_results());
  for (int i = 0; i < executable.num_results(); ++i) {
    Array value = executable.result(frame, i);
    if (value.defined()) results[i] = to_tensor(std::move(value));
  }
  return results;
}

Function::Function(Body body, FunctionOptions options)
    : impl_(std::make_shared<TracedFunction>(std::move(body), std::move(options))) {}

std::vector<Tensor> Function::operator()(const std::vector<Tensor>& arguments) const {
  const std::shared_ptr<const ConcreteFunction> function = impl_->for_arguments(arguments);
  check_arguments(*function, arguments);
  const Subgraph& flat = function->executable.flat();
  std::vector<Tensor> results = apply(*function, arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    require(results[i].defined(), "'{}' has no value: it lies in a branch that was not taken",
            flat.outputs[i].node->name);
    if (building_graph() && !results[i].is_symbolic()) results[i] = constant(results[i]);
  }
  return results;
}

Function function_of(const Subgraph& subgraph, std::shared_ptr<ResourceStore> resources,
                     const RuntimeOptions& options) {
  return Function(std::make_shared<FixedFunction>(subgraph, std::move(resources), options));
}

}  // namespace rillet
