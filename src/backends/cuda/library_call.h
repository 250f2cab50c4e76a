#pragma once

#include "backends/cuda/source.h"

namespace rillet::cuda {

/// The one kind of custom instruction of this back end: a routine of cuBLASLt or cuDNN.
class LibraryCall : public ir::Custom {
 public:
  explicit LibraryCall(std::shared_ptr<const Routine> routine) : routine_(std::move(routine)) {}

  /// The step for such an instruction.
  static compiler::Step step(Gpu& gpu, const ir::Module& module, ir::ValueId id);

 private:
  /// For profiles.
  virtual std::string name() const { return describe(); }
  virtual double flops() const = 0;
  /// Where the routine starts to read each operand, in elements.
  virtual std::array<int64_t, 3> offsets() const { return {}; }

  std::shared_ptr<const Routine> routine_;
};

}  // namespace rillet::cuda
