#include "rillet/prepared_call.h"

#include <cstring>

#include "graph/op_def.h"
#include "runtime/devices.h"
#include "runtime/lowering/lowering.h"
#include "runtime/lowering/specializer.h"
#include "runtime/profiling.h"
#include "runtime/replay.h"
#include "runtime/trace.h"

namespace rillet {
namespace {

[[noreturn]] void refuse(const Node& node, std::string_view reason) {
  rethrow_at(node, Error(ErrorCode::unimplemented,
                         fmt::format("it cannot be part of a prepared call, because {}", reason)));
}

const compiler::Device& host_device_for(const RuntimeOptions& options) {
  if (options.backend == Backend::cuda)
    fail(ErrorCode::unimplemented,
         "a prepared call runs on the CPU: a GPU cannot keep its promises");
  return device_for(options);
}

Subgraph trace_for(const Function& function, const std::vector<TensorSpec>& inputs) {
  Trace trace(Trace::Capture::symbolic);
  std::vector<Tensor> parameters;
  for (const auto& [dtype, shape] : inputs) {
    require(shape.is_fully_known() && !holds_objects(dtype),
            "a prepared call takes numbers of known shape, got {}", Type{dtype, shape});
    parameters.push_back(trace.parameter({.type = {dtype, shape}}));
  }
  const Traced traced = trace.finish(function(parameters));
  require(traced.captures.empty(),
          "a prepared call cannot use the symbolic tensors of another graph");
  return flatten_alone(traced.body);
}

void copy_bytes(const void* from, void* to, size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

template <class Void>
void check_buffers(std::span<const BufferView<Void>> buffers, const std::vector<TensorSpec>& specs,
                   std::string_view role) {
  require(buffers.size() == specs.size(), "expected {} {} buffers, got {}", specs.size(), role,
          buffers.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    const auto& [dtype, shape] = specs[i];
    require(
        buffers[i].dtype == dtype && static_cast<int64_t>(buffers[i].size) == shape.num_elements(),
        "{} {} is {}{}, but its buffer holds {} of {}", role, i, dtype, shape, buffers[i].size,
        buffers[i].dtype);
  }
}

}  // namespace

// The whole function is one segment, whose plan is bound to memory of its own.
class PreparedCall::Impl final : HostEnvironment {
 public:
  Impl(const Function& function, const std::vector<TensorSpec>& specs,
       const PrepareOptions& options)
      : inputs(specs),
        device_(host_device_for(options.runtime)),
        flat_(trace_for(function, specs)),
        schedule_(flat_),
        slots_(schedule_.tensors.size(), static_cast<int>(specs.size())) {
    for (Slot slot = 0; slot < std::ssize(specs); ++slot) {
      frame_.set(slot, arguments_.emplace_back(Array::zeros(specs[slot].dtype, specs[slot].shape)));
    }
    if (schedule_.size() > 0) compile(options);
    for (const TensorId id : schedule_.results) {
      const Array& constant = schedule_.tensors[id].constant;
      const Array& result =
          results_.emplace_back(constant.defined() ? constant : frame_[slots_.slot_of(id)]);
      require(result.defined() && !holds_objects(result.dtype()),
              "a prepared call gives only numbers, not {}", result.type());
      outputs.push_back({result.dtype(), result.shape()});
    }
  }

  void run(std::span<const InputBuffer> given, std::span<const OutputBuffer> wanted) {
    check_buffers(given, inputs, "input");
    check_buffers(wanted, outputs, "output");
    for (size_t i = 0; i < given.size(); ++i)
      copy_bytes(given[i].data, arguments_[i].mutable_raw(), arguments_[i].bytes());
    try {
      const ProfiledSchedule profiled(schedule_);
      if (bound_ != nullptr) bound_->run(*device_.pool);
    } catch (const compiler::StepError& error) {
      rethrow_at(schedule_.node_at(std::max(error.origin(), 0)), error);
    }
    for (size_t i = 0; i < wanted.size(); ++i)
      copy_bytes(results_[i].raw(), wanted[i].data, results_[i].bytes());
    // In two passes, since one variable's new value may be another's old one.
    for (State& state : states_)
      copy_bytes(state.next.raw(), state.staged.mutable_raw(), state.next.bytes());
    for (State& state : states_)
      copy_bytes(state.staged.raw(), state.current.mutable_raw(), state.next.bytes());
  }

  void reset() {
    for (State& state : states_)
      copy_bytes(state.initial.raw(), state.current.mutable_raw(), state.initial.bytes());
  }

  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;

 private:
  struct State {
    Array initial;
    Array current;
    Array staged;
    int result = 0;
    Array next = {};
  };

  void compile(const PrepareOptions& options) {
    try {
      segment_ = specialize(schedule_, 0, schedule_.size(), frame_, slots_, *this, device_,
                            LoweringScope::Mode::prepared);
    } catch (const CannotLower& obstacle) {
      refuse(*obstacle.node, obstacle.node->def->lower
                                 ? "a shape or a length depends on data there, or it holds strings"
                                 : "it runs on the host, outside the compiled plan");
    }
    for (const compiler::Step& step : segment_.program->plan().steps()) {
      if (step.may_allocate && !options.allow_allocation) {
        refuse(schedule_.node_at(std::max(step.origin, 0)),
               fmt::format("its step '{}' uses the heap; set allow_allocation to accept that",
                           step.name));
      }
    }
    bind();
  }

  void bind() {
    std::vector<Array> parameters(segment_.parameter_count);
    for (const Segment::Input& input : segment_.inputs)
      parameters[input.parameter] = frame_[input.slot];
    for (const Segment::VariableUse& use : segment_.variables) {
      Array value = use.fixed->read();
      if (use.result >= 0)
        value = states_.emplace_back(value, value.clone(), value.clone(), use.result).current;
      if (use.parameter >= 0) parameters[use.parameter] = value;
    }
    bound_ = segment_.program->bind(std::move(parameters));
    for (size_t i = 0; i < segment_.outputs.size(); ++i)
      frame_.set(segment_.outputs[i], bound_->results()[i]);
    for (State& state : states_) {
      state.next = bound_->results()[state.result];
      require(state.next.type() == state.initial.type() && !holds_objects(state.next.dtype()),
              "a prepared call cannot turn a variable from {} into {}", state.initial.type(),
              state.next.type());
    }
  }

  std::vector<Array> call(const FunctionRef& /*function*/,
                          std::vector<Array> /*arguments*/) const override {
    fail(ErrorCode::unimplemented, "a prepared call cannot call a function");
  }
  const Schedule& schedule_of(const FunctionRef& function) const override {
    return functions_.try_emplace(function, function->body()).first->second;
  }
  ResourceStore& resources() const override { return resources_; }

  const compiler::Device& device_;
  mutable ResourceStore resources_;
  Subgraph flat_;
  Schedule schedule_;
  mutable std::map<FunctionRef, Schedule> functions_;
  SlotMap slots_;
  Frame frame_;
  Segment segment_;
  std::unique_ptr<compiler::BoundPlan> bound_;
  std::vector<Array> arguments_;
  std::vector<Array> results_;
  std::vector<State> states_;
};

PreparedCall::PreparedCall(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
PreparedCall::PreparedCall(PreparedCall&& other) noexcept = default;
PreparedCall& PreparedCall::operator=(PreparedCall&& other) noexcept = default;
PreparedCall::~PreparedCall() = default;

const std::vector<TensorSpec>& PreparedCall::inputs() const { return impl_->inputs; }
const std::vector<TensorSpec>& PreparedCall::outputs() const { return impl_->outputs; }

void PreparedCall::operator()(std::span<const InputBuffer> inputs,
                              std::span<const OutputBuffer> outputs) {
  impl_->run(inputs, outputs);
}

void PreparedCall::reset() { impl_->reset(); }

PreparedCall prepare(const Function& function, const std::vector<TensorSpec>& inputs,
                     const PrepareOptions& options) {
  return PreparedCall(std::make_unique<PreparedCall::Impl>(function, inputs, options));
}

}  // namespace rillet
