#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/mutex.h"
#include "runtime/backprop.h"
#include "runtime/executable.h"

namespace rillet {

/// Makes an eager call of a function one step on a tape.
///
/// The forward pass is the ordinary plan. The backward pass is one plan too, traced when it is
/// known which gradients are wanted, and it computes again what it needs of the forward pass. For
/// that the step keeps the arguments, the variables as they were, and the results of the nodes that
/// cannot be repeated, such as random draws.
class RecordedCall : public std::enable_shared_from_this<RecordedCall> {
 public:
  /// Null if such a node lies in a branch or a loop, or has a gradient, or if a branch holds an op
  /// that may not have one, or if part of a large variable is written. The function must then be
  /// replayed op by op.
  static std::shared_ptr<const RecordedCall> of(const Executable& executable);

  /// Only `of` and the backward pass make these.
  RecordedCall(const Subgraph& flat, const Executable& like, std::vector<Node*> variables,
               std::vector<Node*> unrepeatable);

  /// False if a resource is not a variable, or if a tape watches a tensor that the function has
  /// captured: the step's only inputs are its arguments and its variables.
  bool accepts(const std::vector<Tensor>& arguments) const;
  /// A dead result is undefined.
  std::vector<Tensor> operator()(std::vector<Tensor> arguments) const;

 private:
  struct Step;
  struct Backward;

  static void gradient(Backprop& op);
  void record(std::vector<Tensor> inputs, std::vector<Tensor> kept,
              const std::vector<Tensor>& outputs) const;
  std::shared_ptr<const Backward> backward_for(const Backprop& op,
                                               const std::vector<Tensor>& arguments) const;
  Backward trace_backward(const Backprop& op, const std::vector<TensorInfo>& arguments) const;

  Subgraph flat_;
  /// The constants that are handles to variables.
  std::vector<Node*> variables_;
  std::vector<Node*> unrepeatable_;
  /// Those that could have a gradient, also in the bodies of loops.
  std::vector<Tensor> constants_;
  /// Also gives the outputs of the unrepeatable nodes.
  Executable forward_;
  mutable Mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<const Backward>> backwards_;
};

}  // namespace rillet
