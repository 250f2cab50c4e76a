#pragma once

#include <memory>
#include <vector>

#include "rillet/function.h"
#include "runtime/executable.h"

namespace rillet {

/// A function for one combination of argument types.
struct ConcreteFunction {
  ConcreteFunction(const Subgraph& subgraph, std::shared_ptr<ResourceStore> resources,
                   const compiler::Device& device)
      : executable(subgraph, std::move(resources), device) {}

  Executable executable;
  /// Tensors of an enclosing graph, which follow the arguments.
  std::vector<Tensor> captures;
};

struct Function::Impl {
  virtual ~Impl() = default;
  virtual std::shared_ptr<const ConcreteFunction> for_arguments(
      const std::vector<Tensor>& arguments) = 0;
};

/// A function that runs `subgraph`, whatever its arguments.
Function function_of(const Subgraph& subgraph, std::shared_ptr<ResourceStore> resources,
                     const RuntimeOptions& options);

}  // namespace rillet
