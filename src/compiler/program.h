#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/hoisted_values.h"
#include "compiler/plan.h"

namespace rillet::compiler {

/// A back end, with the threads that run its steps.
struct Device {
  std::unique_ptr<const Target> target;
  ThreadPool* pool;
  /// Whether modules are simplified, or run as they were lowered.
  bool optimizes = true;
  /// What it was made for.
  RuntimeOptions options = {};
};

/// A module taken through the whole compiler. Many threads may run it at once.
///
/// Work on constants and stable parameters is done in the first run, and again only when the stamp
/// of such a parameter changes. Programs that do the same work on the same data share its results.
/// A weight that such work only rearranges, as packing does, is evicted, and so is held once.
class Program {
 public:
  /// The device must outlive the program.
  Program(ir::Module module, int parameter_count, const Device& device,
          std::span<const Donation> donations = {});
  ~Program();

  /// `parameters` has the module's arguments. The cached values are appended to it.
  void run(std::vector<const Array*>& parameters, std::span<Array> results) const;

  /// The plan on these arguments, whose stable ones it takes as final. The program must outlive it.
  std::unique_ptr<BoundPlan> bind(std::vector<Array> parameters) const;

  const Plan& plan() const { return *plan_; }

 private:
  class Part;

  std::shared_ptr<const HoistedValues::Parts> hoisted_for(
      std::span<const Array* const> parameters) const;

  const Device& device_;
  std::vector<Part> parts_;
  std::unique_ptr<const Plan> plan_;
  std::shared_ptr<HoistedValues> hoisted_;
};

}  // namespace rillet::compiler
