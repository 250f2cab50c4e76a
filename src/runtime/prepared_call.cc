#include "rillet/prepared_call.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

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

void copy_values(const Array& from, Array& to) {
  copy_bytes(from.raw(), to.mutable_raw(), from.bytes());
}

/// Gives the frame an argument for each spec, and returns them.
std::vector<Array> set_zeros(Frame& frame, const std::vector<TensorSpec>& specs) {
  std::vector<Array> arguments;
  for (Slot slot = 0; slot < std::ssize(specs); ++slot)
    frame.set(slot, arguments.emplace_back(Array::zeros(specs[slot].dtype, specs[slot].shape)));
  return arguments;
}

/// The inputs, or the outputs.
struct Ports {
  std::string_view role;
  std::vector<std::string> names;
  std::vector<TensorSpec> specs = {};

  void check_names() const {
    const std::set<std::string> distinct(names.begin(), names.end());
    require(names.empty() || (names.size() == specs.size() && distinct.size() == specs.size()),
            "{} {}s need as many different names, got: {}", specs.size(), role, join(names));
  }

  /// The buffer for port `index`: the one with its name, or the one in its place if none has any.
  template <class Void>
  const BufferView<Void>& buffer_for(size_t index,
                                     std::span<const BufferView<Void>> buffers) const {
    const auto is_named = [](const auto& buffer) { return !buffer.name.empty(); };
    if (std::ranges::none_of(buffers, is_named)) return buffers[index];
    require(!names.empty(), "the {}s have no names: give some in PrepareOptions", role);
    for (const BufferView<Void>& buffer : buffers) {
      if (buffer.name == names[index]) return buffer;
    }
    fail(ErrorCode::invalid_argument, "no buffer is named '{}'; the {}s are: {}", names[index],
         role, join(names));
  }

  template <class Void>
  void check(std::span<const BufferView<Void>> buffers) const {
    require(buffers.size() == specs.size(), "expected {} {} buffers, got {}", specs.size(), role,
            buffers.size());
    for (size_t i = 0; i < specs.size(); ++i) {
      const auto& [dtype, shape] = specs[i];
      const BufferView<Void>& buffer = buffer_for(i, buffers);
      if (buffer.dtype == dtype && std::cmp_equal(buffer.size, shape.num_elements())) continue;
      fail(ErrorCode::invalid_argument, "{} {} is {}{}, but its buffer holds {} of {}", role,
           names.empty() ? std::to_string(i) : "'" + names[i] + "'", dtype, shape, buffer.size,
           buffer.dtype);
    }
  }
};

/// What a call shares with its clones: the whole function as one segment, and its weights.
class CompiledCall final : HostEnvironment {
 public:
  CompiledCall(const Function& function, const std::vector<TensorSpec>& specs,
               const PrepareOptions& options)
      : device(host_device_for(options.runtime)), flat(trace_for(function, specs)), schedule(flat) {
    SlotMap slots(schedule.tensors.size(), static_cast<int>(specs.size()));
    if (schedule.size() > 0) compile(specs, slots, options);
    for (const Segment::VariableUse& use : segment.variables) values.push_back(use.fixed->read());
    for (const TensorId id : schedule.results) {
      const Array& constant = schedule.tensors[id].constant;
      results.push_back({constant, constant.defined() ? -1 : slots.slot_of(id)});
    }
  }

  struct Result {
    Array constant;
    Slot slot;
  };

  const compiler::Device& device;
  Subgraph flat;
  Schedule schedule;
  Segment segment;
  /// Of the segment's variables, when it was compiled.
  std::vector<Array> values;
  std::vector<Result> results;

 private:
  void compile(const std::vector<TensorSpec>& specs, SlotMap& slots,
               const PrepareOptions& options) {
    Frame frame;
    set_zeros(frame, specs);
    try {
      segment = specialize(schedule, 0, schedule.size(), frame, slots, *this, device,
                           LoweringScope::Mode::prepared);
    } catch (const CannotLower& obstacle) {
      refuse(*obstacle.node, obstacle.node->def->lower
                                 ? "a shape or a length depends on data there, or it holds strings"
                                 : "it runs on the host, outside the compiled plan");
    }
    for (const compiler::Step& step : segment.program->plan().steps()) {
      if (step.may_allocate && !options.allow_allocation) {
        refuse(schedule.node_at(std::max(step.origin, 0)),
               fmt::format("its step '{}' uses the heap; set allow_allocation to accept that",
                           step.name));
      }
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

  mutable ResourceStore resources_;
  mutable std::map<FunctionRef, Schedule> functions_;
};

}  // namespace

// The compiled plan, bound to memory of its own.
class PreparedCall::Impl {
 public:
  Impl(std::shared_ptr<const CompiledCall> compiled, Ports given,
       std::vector<std::string> output_names)
      : inputs(std::move(given)),
        outputs{"output", std::move(output_names)},
        compiled_(std::move(compiled)) {
    Frame frame;
    arguments_ = set_zeros(frame, inputs.specs);
    if (compiled_->schedule.size() > 0) bind(frame);
    for (const auto& [constant, slot] : compiled_->results) {
      const Array& result = results_.emplace_back(constant.defined() ? constant : frame[slot]);
      require(result.defined() && !holds_objects(result.dtype()),
              "a prepared call gives only numbers, not {}", result.type());
      outputs.specs.push_back({result.dtype(), result.shape()});
    }
    inputs.check_names();
    outputs.check_names();
  }

  std::unique_ptr<Impl> clone() const {
    auto copy = std::make_unique<Impl>(compiled_, inputs, outputs.names);
    for (size_t i = 0; i < states_.size(); ++i)
      copy_values(states_[i].current, copy->states_[i].current);
    return copy;
  }

  void run(std::span<const InputBuffer> given, std::span<const OutputBuffer> wanted) {
    inputs.check(given);
    outputs.check(wanted);
    for (size_t i = 0; i < given.size(); ++i)
      copy_bytes(inputs.buffer_for(i, given).data, arguments_[i].mutable_raw(),
                 arguments_[i].bytes());
    try {
      const ProfiledSchedule profiled(compiled_->schedule);
      if (bound_ != nullptr) bound_->run(*compiled_->device.pool);
    } catch (const compiler::StepError& error) {
      rethrow_at(compiled_->schedule.node_at(std::max(error.origin(), 0)), error);
    }
    for (size_t i = 0; i < wanted.size(); ++i)
      copy_bytes(results_[i].raw(), outputs.buffer_for(i, wanted).data, results_[i].bytes());
    // In two passes, since one variable's new value may be another's old one.
    for (State& state : states_) copy_values(state.next, state.staged);
    for (State& state : states_) copy_values(state.staged, state.current);
  }

  void reset() {
    for (State& state : states_) copy_values(state.initial, state.current);
  }

  Ports inputs;
  Ports outputs;

 private:
  struct State {
    Array initial;
    Array current;
    Array staged;
    int result = 0;
    Array next = {};
  };

  void bind(Frame& frame) {
    const Segment& segment = compiled_->segment;
    std::vector<Array> parameters(segment.parameter_count);
    for (const Segment::Input& input : segment.inputs)
      parameters[input.parameter] = frame[input.slot];
    for (size_t i = 0; i < segment.variables.size(); ++i) {
      const Segment::VariableUse& use = segment.variables[i];
      Array value = compiled_->values[i];
      if (use.result >= 0)
        value = states_.emplace_back(value, value.clone(), value.clone(), use.result).current;
      if (use.parameter >= 0) parameters[use.parameter] = value;
    }
    bound_ = segment.program->bind(std::move(parameters));
    for (size_t i = 0; i < segment.outputs.size(); ++i)
      frame.set(segment.outputs[i], bound_->results()[i]);
    for (State& state : states_) {
      state.next = bound_->results()[state.result];
      require(state.next.type() == state.initial.type() && !holds_objects(state.next.dtype()),
              "a prepared call cannot turn a variable from {} into {}", state.initial.type(),
              state.next.type());
    }
  }

  std::shared_ptr<const CompiledCall> compiled_;
  std::unique_ptr<compiler::BoundPlan> bound_;
  std::vector<Array> arguments_;
  std::vector<Array> results_;
  std::vector<State> states_;
};

PreparedCall::PreparedCall(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
PreparedCall::PreparedCall(PreparedCall&& other) noexcept = default;
PreparedCall& PreparedCall::operator=(PreparedCall&& other) noexcept = default;
PreparedCall::~PreparedCall() = default;

const std::vector<TensorSpec>& PreparedCall::inputs() const { return impl_->inputs.specs; }
const std::vector<TensorSpec>& PreparedCall::outputs() const { return impl_->outputs.specs; }
const std::vector<std::string>& PreparedCall::input_names() const { return impl_->inputs.names; }
const std::vector<std::string>& PreparedCall::output_names() const { return impl_->outputs.names; }

void PreparedCall::operator()(std::span<const InputBuffer> inputs,
                              std::span<const OutputBuffer> outputs) {
  impl_->run(inputs, outputs);
}

void PreparedCall::reset() { impl_->reset(); }

PreparedCall PreparedCall::clone() const { return PreparedCall(impl_->clone()); }

PreparedCall prepare(const Function& function, const std::vector<TensorSpec>& inputs,
                     const PrepareOptions& options) {
  return PreparedCall(std::make_unique<PreparedCall::Impl>(
      std::make_shared<CompiledCall>(function, inputs, options),
      Ports{"input", options.input_names, inputs}, options.output_names));
}

}  // namespace rillet
