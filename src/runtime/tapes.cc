#include "runtime/tapes.h"

#include <algorithm>
#include <set>

#include "graph/handles.h"
#include "graph/resources.h"
#include "rillet/detail/resumable_tape.h"
#include "runtime/build_state.h"
#include "runtime/gradient_walk.h"
#include "runtime/trace.h"

namespace rillet {

struct GradientTape::Impl {
  // Whether the tensor is watched. A trainable variable is from its first use on.
  bool watches(const Tensor& tensor) {
    if (!has_gradients(tensor.dtype())) return false;
    const Array* value = tensor.dtype() == DType::resource ? constant_value(tensor) : nullptr;
    const std::shared_ptr<VariableState> variable =
        value != nullptr ? variable_in(*value) : nullptr;
    const bool is_trained =
        variable != nullptr && is_trainable(variable) && has_gradients(variable->declared().dtype);
    if (is_trained && seen_variables.insert(variable.get()).second) {
      variables.push_back(Variable::from_handle(to_tensor(*value)));
    }
    return is_trained || watched.contains(key_of(tensor));
  }

  // A recorded call takes all its variables, so one that was not watched needs a stranger's place.
  Tensor as_watched(const Tensor& source) const {
    const auto variable =
        graph != nullptr || source.is_symbolic() ? nullptr : variable_in(to_array(source));
    if (variable == nullptr || seen_variables.contains(variable.get()) ||
        watched.contains(key_of(source)))
      return source;
    return to_tensor(Array::holding(DType::resource, variable->fork()));
  }

  // A tape sees only the graph in which it was made, or only eager ops.
  bool is_listening() const { return !is_paused && graph == build_state().graph; }

  std::shared_ptr<Graph::Impl> graph;
  bool is_paused = false;
  std::vector<Operation> operations;
  std::set<TensorKey> watched;
  std::vector<Tensor> sources;  // Kept alive, since their keys are addresses.
  std::set<const VariableState*> seen_variables;
  std::vector<Variable> variables;
};

namespace {

std::vector<GradientTape::Impl*>& live_tapes() {
  thread_local std::vector<GradientTape::Impl*> tapes;
  return tapes;
}

// A tape does not record its own backward pass. Enclosing tapes do.
class Pause {
 public:
  explicit Pause(GradientTape::Impl& tape) : tape_(tape), was_paused_(tape.is_paused) {
    tape.is_paused = true;
  }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() { tape_.is_paused = was_paused_; }

 private:
  GradientTape::Impl& tape_;
  bool was_paused_;
};

}  // namespace

bool is_recording() {
  const auto& tapes = live_tapes();
  return std::any_of(tapes.begin(), tapes.end(), std::mem_fn(&GradientTape::Impl::is_listening));
}

bool is_watched(const Tensor& tensor) {
  return std::ranges::any_of(live_tapes(), [&](const GradientTape::Impl* tape) {
    return tape->is_listening() && tape->watched.contains(key_of(tensor));
  });
}

void record_on_tapes(const Operation& operation) {
  const Operation::Impl& impl = operation.impl();
  for (GradientTape::Impl* tape : live_tapes()) {
    if (!tape->is_listening()) continue;
    bool is_relevant = false;
    for (const Tensor& input : impl.inputs) is_relevant = tape->watches(input) || is_relevant;
    if (!is_relevant) continue;
    tape->operations.push_back(operation);
    for (const Tensor& output : impl.outputs) {
      if (output.defined()) tape->watched.insert(key_of(output));
    }
  }
}

GradientTape::GradientTape() : impl_(std::make_unique<Impl>(build_state().graph)) {
  live_tapes().push_back(impl_.get());
}

GradientTape::~GradientTape() { std::erase(live_tapes(), impl_.get()); }

detail::ResumableTape::ResumableTape() : recording_(live_tapes().back()) { stop(); }

void detail::ResumableTape::resume() {
  stop();
  live_tapes().push_back(recording_);
}

void detail::ResumableTape::stop() { std::erase(live_tapes(), recording_); }

void GradientTape::watch(const Source& source) {
  impl_->watched.insert(key_of(source.tensor()));
  impl_->sources.push_back(source.tensor());
}

std::vector<Variable> GradientTape::watched_variables() const { return impl_->variables; }

Gradient GradientTape::gradient(const Tensor& target, const Source& source,
                                const GradientOptions& options) const {
  return gradients({target}, {source}, options)[0];
}

std::vector<Gradient> GradientTape::gradients(const std::vector<Tensor>& targets,
                                              const Sources& sources,
                                              const GradientOptions& options) const {
  const Pause pause(*impl_);
  Sources watched = sources;
  for (Source& source : watched) source = impl_->as_watched(source.tensor());
  return backpropagate(impl_->operations, targets, watched, options);
}

Tensor GradientTape::jacobian(const Tensor& target, const Source& source) const {
  const Pause pause(*impl_);
  const int64_t count = target.shape().num_elements();
  require(count >= 0, "a Jacobian needs a target of known shape, got {}", target.shape());
  const Tensor source_shape = call("Shape", {zero_gradient(source.tensor())});
  const Tensor shape = call("ConcatV2", {target.shape(), source_shape, 0});
  std::vector<Tensor> rows;
  for (int64_t element = 0; element < count; ++element) {
    Ints selected(count);
    selected[element] = 1;
    const Tensor upstream = to_tensor(Array::from_ints(target.dtype(), selected, target.shape()));
    rows.push_back(
        gradient(target, source, {.upstream = {upstream}, .zeros_if_unconnected = true}));
  }
  const Tensor nothing = to_tensor(Array(zero_gradient(source.tensor()).dtype(), {0}));
  return call("Reshape", {rows.empty() ? nothing : call("Pack", rows), shape});
}

}  // namespace rillet
