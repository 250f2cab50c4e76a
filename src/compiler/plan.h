#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/target.h"

namespace rillet::compiler {

/// An error in a step, with the node that the step came from.
class StepError : public Error {
 public:
  StepError(const Error& cause, int origin) : Error(cause), origin_(origin) {}
  int origin() const { return origin_; }

 private:
  int origin_;
};

/// A parameter that the plan may overwrite, if the caller passes it as an exclusive array.
struct Donation {
  int parameter;
  /// For a variable, its new value, which alone may take its memory. Otherwise -1.
  int result = -1;
};

/// Scheduled steps with a place in memory for every value. Many threads may run it at once.
class Plan {
 public:
  /// Schedules `module` as it is. `Program` is the whole compiler.
  Plan(const ir::Module& module, const Target& target, std::span<const Donation> donations = {});
  ~Plan();

  /// `parameters` must have the module's types. `results` has room for the module's results.
  void run(std::span<const Array* const> parameters, std::span<Array> results,
           ThreadPool& pool) const;
  std::vector<Array> run(std::span<const Array> parameters, ThreadPool& pool) const;

  const std::vector<Step>& steps() const;
  /// The bytes that hold all temporaries and scratch memory on the host.
  size_t arena_bytes() const;
  /// About how much memory the plan itself takes, without the weights that it shares.
  size_t own_bytes() const;

 private:
  friend class BoundPlan;
  struct Impl;
  std::unique_ptr<const Impl> impl_;
};

/// A plan with all its memory in place, so that running it allocates nothing. It reads whatever is
/// in the parameters' memory, and writes into that of the results.
class BoundPlan {
 public:
  /// The plan must outlive this, and its target must have no accelerator.
  BoundPlan(const Plan& plan, std::vector<Array> parameters);
  ~BoundPlan();

  void run(ThreadPool& pool);
  const std::vector<Array>& results() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace rillet::compiler
