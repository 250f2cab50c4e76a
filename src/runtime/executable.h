#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "core/mutex.h"
#include "runtime/host_execution.h"
#include "runtime/plan_cache.h"

namespace rillet {

class MemoryBudget;

/// Runs a subgraph, as compiled segments with host kernels between them. A segment is compiled
/// when a run first reaches its start with new shapes. Many threads may run it at once.
class Executable final : private HostEnvironment {
 public:
  Executable(const Subgraph& subgraph, std::shared_ptr<ResourceStore> resources,
             const compiler::Device& device);
  ~Executable() override;

  /// The flattened subgraph.
  const Subgraph& flat() const { return flat_; }

  const std::shared_ptr<ResourceStore>& store() const { return resources_; }
  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }
  const compiler::Device& device() const { return device_; }

  /// Argument i must be in slot i of the frame.
  void run(Frame& frame) const;
  int num_results() const { return static_cast<int>(results_.size()); }
  /// After a run. It is undefined if it is dead.
  Array result(Frame& frame, int index) const;

  std::vector<Array> run(std::vector<Array> arguments) const;

 private:
  /// Where a tensor is found, and whether it is needed again.
  struct Read {
    const Array* constant = nullptr;
    Slot slot = -1;
    bool is_last = false;

    Array from(Frame& frame) const;
  };
  struct Site;

  std::vector<Read> reads_of(const std::vector<TensorId>& ids, int position) const;
  Site& site_at(int position) const;
  int segment_limit(int position, bool keeps_missing) const;
  Segment compile(int position, Site& site, const Frame& frame) const;
  int run_segment(int position, Site& site, Frame& frame) const;
  void run_on_host(int position, const Site& site, Frame& frame) const;

  const Executable& callee(const FunctionRef& function) const;
  std::vector<Array> call(const FunctionRef& function, std::vector<Array> arguments) const override;
  const Schedule& schedule_of(const FunctionRef& function) const override;
  ResourceStore& resources() const override { return *resources_; }

  std::shared_ptr<ResourceStore> resources_;
  std::shared_ptr<MemoryBudget> budget_;
  const compiler::Device& device_;
  Subgraph flat_;
  Schedule schedule_;
  mutable SlotMap slots_;
  std::vector<Read> results_;

  mutable Mutex mutex_;
  /// What has been prepared at each position where some run has started a step.
  mutable std::vector<std::atomic<Site*>> sites_;
  mutable std::vector<std::unique_ptr<Site>> owned_sites_;
  mutable std::map<FunctionRef, std::unique_ptr<const Executable>> callees_;
};

}  // namespace rillet
