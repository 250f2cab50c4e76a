// The custom instructions of this back end. Each is its own kernel.
#pragma once

#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/finish.h"
#include "compiler/target.h"
#include "ir/builder.h"

namespace rillet::cpu {

using compiler::KernelArguments;

inline const std::byte* input(const KernelArguments& arguments, size_t index) {
  return static_cast<const std::byte*>(arguments.inputs[index]);
}
inline std::byte* output(const KernelArguments& arguments, size_t index = 0) {
  return static_cast<std::byte*>(arguments.outputs[index]);
}

/// The `Finish` that a routine applies. Its last operands are a vector for each of the `ops`,
/// and then the addend.
struct Epilogue {
  std::vector<ChannelOp> ops;
  bool has_addend = false;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();

  bool clamps() const { return low != Epilogue().low || high != Epilogue().high; }
  Finish bind(const KernelArguments& arguments) const;
  /// Such as "+bias+clamp".
  std::string name() const;
};

/// Work on parts of a routine's result, while they are still in the cache.
class Follower {
 public:
  virtual void follow(int64_t part, Range elements, int thread) const = 0;

 protected:
  ~Follower() = default;
};

class Routine;

/// A kernel that ends in a routine. If that has `parts`, it can be run a few rows at a time.
class DivisibleKernel : public compiler::Kernel {
 public:
  /// `run_part` keeps their addresses on the stack.
  static constexpr size_t kMostInputs = 32;

  virtual const Routine& routine() const = 0;
  virtual void begin_parts(const KernelArguments& /*arguments*/) const {}
  /// Computes whole `part_unit`s on this thread. Where rows are reduced, they must be that part.
  virtual void run_part(const KernelArguments& /*arguments*/, int64_t /*part*/, Range /*elements*/,
                        int /*thread*/) const {}
  virtual void join_parts(const KernelArguments& /*arguments*/) const {}
};

/// How many steps read each value's memory. Being a result counts as a read.
std::vector<int> count_reads(const ir::Module& module, const std::vector<compiler::Step>& steps);

class Routine : public ir::Custom, public DivisibleKernel {
 public:
  /// Adds this as an instruction.
  static ir::Value add(std::shared_ptr<const Routine> routine, Type type,
                       const std::vector<ir::Value>& operands);
  /// The routine that an instruction is, or null.
  static std::shared_ptr<const Routine> of(const ir::Instruction& instruction);

  std::string describe() const final;
  compiler::Step step(const ir::Module& module, ir::ValueId id) const;

  void run(const KernelArguments& arguments) const final { compute(arguments, nullptr); }
  /// `follower` is null unless `part_unit` is positive.
  virtual void compute(const KernelArguments& arguments, const Follower* follower) const = 0;
  /// What divides the bounds of each part that a follower gets, or 0 if there can be none.
  /// It must not depend on the number of threads.
  virtual int64_t part_unit() const { return 0; }
  /// How many parts there are, or 0 if that depends on the number of threads.
  virtual int64_t fixed_parts() const { return 0; }

  const Routine& routine() const final { return *this; }
  /// How many parts `compute` makes, or 0 if there is no `run_part`.
  virtual int64_t parts() const { return 0; }
  virtual Range part(int64_t /*index*/) const { return {}; }
  /// Whether successive parts read successive stretches of the first operand, and which those are.
  virtual bool reads_in_order() const { return false; }
  virtual Range reads(Range /*elements*/) const { return {}; }
  /// What every part reads besides.
  virtual int64_t weight_bytes() const { return 0; }

  /// The length of a bias, or 0 if the routine takes no epilogue.
  virtual int64_t channels() const { return 0; }
  const Epilogue& epilogue() const { return epilogue_; }
  std::shared_ptr<const Routine> with(const Epilogue& epilogue) const;

 protected:
  /// For people, such as "convolution 3136x576x64".
  virtual std::string name() const = 0;
  /// All else that decides the result.
  virtual std::string details() const = 0;
  /// The arithmetic that its definition asks for, without the epilogue, for profiles.
  virtual int64_t flops() const { return 0; }
  virtual int64_t scratch_bytes() const { return 0; }
  /// Whether unfinished sums wait in the result, which then cannot be the addend's memory.
  virtual bool stores_partial_sums() const { return false; }
  virtual std::shared_ptr<Routine> clone() const = 0;

 private:
  Epilogue epilogue_;
};

/// Derive routines from this, with their own type.
template <class Derived, class Base = Routine>
class RoutineOf : public Base {
  std::shared_ptr<Routine> clone() const final {
    return std::make_shared<Derived>(static_cast<const Derived&>(*this));
  }
};

}  // namespace rillet::cpu
