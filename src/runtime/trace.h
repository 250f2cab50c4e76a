#pragma once

#include <map>
#include <vector>

#include "graph/subgraph.h"
#include "runtime/gradient_walk.h"

namespace rillet {

class MemoryBudget;
class VariableState;

/// Whether some variables were trainable.
using TrainableFacts = std::map<std::weak_ptr<const VariableState>, bool, std::owner_less<>>;

/// What a trace depends on, besides its arguments. While it lives, it collects that for the thread.
struct TraceContext {
  TraceContext();
  TraceContext(const TraceContext&) = delete;
  TraceContext& operator=(const TraceContext&) = delete;
  ~TraceContext();

  /// Tells the innermost one, if there is any.
  static void note(const TrainableFacts& facts, const std::shared_ptr<MemoryBudget>& budget = {});

  TrainableFacts trainable;
  /// That of a model which the trace calls.
  std::shared_ptr<MemoryBudget> budget;

 private:
  TraceContext* outer_;
};

/// Reads `VariableState::trainable`, and notes that a trace in progress depends on it.
bool is_trainable(const std::shared_ptr<VariableState>& variable);

/// A traced function. It takes its parameters and then its captures.
struct Traced {
  Subgraph body;
  std::vector<Tensor> captures;
};

/// While it lives, the ops of this thread become the body of a function.
class Trace : BuildScope {
 public:
  /// Which tensors from outside become hidden inputs, rather than constants.
  enum class Capture : uint8_t {
    symbolic,
    /// Also the values that may have a gradient, as a branch or a loop needs.
    differentiable,
  };

  explicit Trace(Capture capture);
  ~Trace();

  /// Call before anything is captured. The value that `like` may hold is ignored.
  Tensor parameter(const TensorInfo& like);
  /// Every stateful node becomes a target.
  Traced finish(const std::vector<Tensor>& results);

  bool would_capture(const Tensor& tensor) const;
  Output capture(const Tensor& tensor);

 private:
  Output add_input(const TensorInfo& like, const char* name);

  Capture capture_;
  /// Set aside, so that the nodes get the lines of the traced code.
  std::source_location outer_call_site_;
  Traced traced_;
  std::map<TensorKey, Output> captured_;
};

}  // namespace rillet
