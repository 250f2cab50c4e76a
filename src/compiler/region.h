#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/accelerator.h"
#include "compiler/plan_layout.h"

namespace rillet::compiler {

/// The plan of a region. It runs inside a step, on that step's memory: parameters, results and
/// scratch are bare addresses, which are on the target's accelerator if it has one.
class Region {
 public:
  Region(const ir::Module& module, size_t parameters, const Target& target);

  /// The parameter whose memory a result may share, or -1. No other two may overlap.
  int source_of(size_t result) const { return sources_[result]; }
  size_t scratch_bytes() const;
  const std::vector<Step>& steps() const { return layout_.steps; }

  /// Does nothing if the addresses are equal.
  void copy(const void* from, void* to, size_t bytes) const;
  /// A scalar that decides what runs next.
  template <class T>
  T read(const void* address) const {
    T value{};
    if (accelerator_ == nullptr) return *static_cast<const T*>(address);
    accelerator_->download(address, &value, sizeof value);
    return value;
  }

  /// Runs the region any number of times, at the addresses that the caller has put in.
  class Run {
   public:
    Run(const Region& region, std::byte* scratch);
    void operator()(ThreadPool& pool) const;

    std::span<void*> parameters;
    std::span<void*> results;

   private:
    const Region& region_;
    std::shared_ptr<void> host_memory_;  // Where the scratch is on a device.
    void** table_;
  };

 private:
  /// Between two entries of a run's table: parameters, results, and then one for each place.
  struct Link {
    size_t from;
    size_t to;
    size_t bytes = 0;
  };

  size_t table_bytes() const;

  Accelerator* accelerator_;
  PlanLayout layout_;
  size_t parameters_;
  /// The steps' arguments, and then where each result is after them.
  std::vector<Place> places_;
  std::vector<int> sources_;
  std::vector<Link> bindings_;
  /// For the results that no step writes.
  std::vector<Link> copies_;
  std::vector<std::shared_ptr<void>> device_constants_;
};

}  // namespace rillet::compiler
