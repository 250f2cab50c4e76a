#pragma once

#include <memory>
#include <vector>

#include "rillet/function.h"
#include "runtime/executable.h"
#include "runtime/trace.h"

namespace rillet {

class RecordedCall;

/// A function for one combination of argument types.
struct ConcreteFunction {
  ConcreteFunction(const Subgraph& subgraph, std::shared_ptr<ResourceStore> resources,
                   const compiler::Device& device)
      : executable(subgraph, std::move(resources), device) {}

  /// Null if a tape must see the ops one by one.
  const RecordedCall* as_one_step() const;

  Executable executable;
  /// Tensors of an enclosing graph, which follow the arguments.
  std::vector<Tensor> captures;
  /// What the trace has asked about being trainable. If an answer changes, it is out of date.
  TrainableFacts trainable;

 private:
  mutable std::once_flag has_surveyed_;
  mutable std::shared_ptr<const RecordedCall> recorded_;
};

struct Function::Impl {
  virtual ~Impl() = default;
  virtual std::shared_ptr<const ConcreteFunction> for_arguments(
      const std::vector<Tensor>& arguments) = 0;
};

/// A dead result is undefined.
std::vector<Tensor> run_on_tensors(const Executable& executable,
                                   const std::vector<Tensor>& arguments);

/// A function that runs `subgraph`, whatever its arguments.
Function function_of(const Subgraph& subgraph, std::shared_ptr<ResourceStore> resources,
                     const RuntimeOptions& options);

}  // namespace rillet
