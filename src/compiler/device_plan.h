#pragma once

#include <functional>
#include <list>

#include "compiler/accelerator.h"
#include "compiler/plan_layout.h"
#include "core/mutex.h"

namespace rillet::compiler {

/// What a plan keeps on its accelerator between runs: small weights, and recordings of its steps.
/// Many threads may use it at once.
class DevicePlan {
 public:
  using Blocks = std::vector<std::shared_ptr<void>>;
  /// Runs steps one by one, given the addresses of their arguments.
  using StepRunner = std::function<void(std::span<const Step>, void* const*)>;

  /// The layout must outlive this.
  DevicePlan(const PlanLayout& layout, Accelerator& accelerator);

  Accelerator& accelerator() const { return accelerator_; }

  /// Fills in those of a run's addresses that are on the device. `held` keeps them valid.
  void locate(std::span<const Array* const> parameters, std::span<const Array> separates,
              std::span<void*> addresses, Blocks& held);

  /// Runs all steps, and waits for them.
  void run(std::span<void* const> addresses, const StepRunner& run_steps);

 private:
  using Replay = std::shared_ptr<const std::function<void()>>;

  struct Recording {
    std::vector<void*> addresses;
    /// Null until the addresses come a second time.
    Replay replay;
  };

  /// Consecutive steps that all only queue work on the device, or none.
  struct Stretch {
    std::span<const Step> steps;
    size_t arguments = 0;
    /// The most recently used comes first.
    std::list<Recording> recordings = {};
  };

  struct Upload {
    uint64_t stamp = 0;
    std::shared_ptr<void> elements;
  };

  std::shared_ptr<void> elements_of(const Array& parameter, size_t index);
  void reserve_blocks(std::span<const Array* const> parameters);
  Replay replay_for(Stretch& stretch, std::span<void* const> addresses,
                    const StepRunner& run_steps);

  const PlanLayout& layout_;
  Accelerator& accelerator_;
  Blocks constants_;
  /// Those that steps on the device read.
  std::vector<size_t> parameters_;

  Mutex mutex_;
  std::vector<Stretch> stretches_;
  std::vector<Upload> uploads_;
  bool has_run_ = false;
  std::shared_ptr<void> reservation_;
};

}  // namespace rillet::compiler
