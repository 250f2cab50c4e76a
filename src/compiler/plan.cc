#include "compiler/plan.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/device_plan.h"
#include "compiler/plan_layout.h"
#include "core/limits.h"
#include "core/memory.h"
#include "core/spare.h"
#include "core/system.h"

namespace rillet::compiler {
namespace {

// What a run needs besides its arguments. A thread keeps it for its next run.
struct Workspace {
  std::shared_ptr<void> arena;
  size_t arena_bytes = 0;
  std::vector<Array> separates;
  std::vector<void*> addresses;
  std::vector<std::shared_ptr<void>> device_blocks;

  void reserve_arena(size_t bytes) {
    if (bytes <= arena_bytes) return;
    arena.reset();
    arena_bytes = 0;
    arena = allocate_buffer(bytes + kBufferAlignment);  // A smaller buffer need not be aligned.
    arena_bytes = bytes;
  }
};

// Takes a workspace of the thread for one run.
class BorrowedWorkspace : public Spare<Workspace> {
 public:
  ~BorrowedWorkspace() {
    Workspace& workspace = **this;
    workspace.separates.clear();
    workspace.device_blocks.clear();
    if (workspace.arena_bytes > kLargestKeptArena) {
      workspace.arena.reset();
      workspace.arena_bytes = 0;
    }
  }

 private:
  // A larger one goes back to the buffer pool, which is bounded and shared between threads.
  static constexpr size_t kLargestKeptArena = size_t{16} << 20U;
};

// One run of a plan.
class Run {
 public:
  /// `device` is null if all steps are on the host.
  Run(const PlanLayout& layout, DevicePlan* device, std::span<const Array* const> parameters,
      Workspace& workspace)
      : layout_(layout), device_(device), parameters_(parameters), workspace_(workspace) {
    workspace.reserve_arena(layout.arena_bytes);
    for (const Separate& separate : layout.separates) workspace.separates.push_back(make(separate));
    workspace.addresses.clear();
    for (const Place& place : layout.arguments) workspace.addresses.push_back(address_of(place));
    if (device != nullptr) {
      device->locate(parameters, workspace.separates, workspace.addresses, workspace.device_blocks);
    }
  }

  void run_all(ThreadPool& pool) {
    const system::FlushDenormals flush;
    const ThreadPool::Caller caller(pool);
    // A stop among the final steps would leave some variables overwritten, and others not.
    std::optional<Unstoppable> whole;
    const auto run_some = [&](std::span<const Step> steps, void* const* addresses) {
      const Step* const first_final = layout_.steps.data() + layout_.first_final_step;
      for (; !steps.empty() && steps.data() < first_final; steps = steps.subspan(1)) {
        run_steps(layout_, steps.first(1), addresses, pool);
        addresses += steps[0].inputs.size() + steps[0].outputs.size() + 1;
      }
      if (overwrites_variables_ && !whole && !steps.empty()) whole.emplace();
      run_steps(layout_, steps, addresses, pool);
    };
    if (device_ == nullptr) return run_some(layout_.steps, workspace_.addresses.data());
    device_->run(workspace_.addresses, run_some);
  }

  Array result(const PlanLayout::Result& result) const {
    const Array& array = array_at(result.place);
    return array.type() == result.type ? array : array.reinterpreted(result.type);
  }

 private:
  Array make(const Separate& separate) {
    const bool is_on_host = separate.side == Side::host;
    if (separate.donor >= 0) {
      const Array& donor = *parameters_[separate.donor];
      if (is_on_host ? donor.is_exclusive() : donor.claim_on(device_->accelerator())) {
        overwrites_variables_ = overwrites_variables_ || separate.is_variable;
        return donor.reinterpreted(separate.type);
      }
    }
    return is_on_host ? Array(separate.type)
                      : Array::on_device(separate.type, device_->accelerator());
  }

  const Array& array_at(const Place& place) const {
    if (place.kind == Place::Kind::parameter) return *parameters_[place.index];
    if (place.kind == Place::Kind::constant) return layout_.constants[place.index];
    return workspace_.separates[place.index];
  }

  void* address_of(const Place& place) const {
    if (place.kind == Place::Kind::nowhere || place.side == Side::device) return nullptr;
    if (place.kind != Place::Kind::arena) return const_cast<void*>(array_at(place).raw());
    return static_cast<std::byte*>(workspace_.arena.get()) + place.index;
  }

  const PlanLayout& layout_;
  DevicePlan* device_;
  std::span<const Array* const> parameters_;
  Workspace& workspace_;
  bool overwrites_variables_ = false;
};

std::vector<const Array*> addresses_of(std::span<const Array> arrays) {
  std::vector<const Array*> addresses;
  for (const Array& array : arrays) addresses.push_back(&array);
  return addresses;
}

}  // namespace

void run_steps(const PlanLayout& layout, std::span<const Step> steps, void* const* addresses,
               ThreadPool& pool) {
  StepObserver* const observer = StepObserver::current();
  const StopScope* const stop = current_stop_scope();
  for (const Step& step : steps) {
    const std::span<const void* const> inputs(addresses, step.inputs.size());
    const std::span<void* const> outputs(addresses + inputs.size(), step.outputs.size());
    addresses += inputs.size() + outputs.size();
    const KernelArguments arguments{inputs, outputs, static_cast<std::byte*>(*addresses++), pool};
    try {
      if (stop != nullptr) stop->check();
      if (observer == nullptr) [[likely]] {
        step.kernel->run(arguments);
      } else {
        observer->run(step, {layout.facts, &(*layout.facts)[&step - layout.steps.data()]},
                      arguments);
      }
    } catch (const StepError&) {
      throw;  // From a step of a region.
    } catch (const Error& error) {
      throw StepError(error, step.origin);
    }
  }
}

struct Plan::Impl : PlanLayout {
  std::unique_ptr<DevicePlan> device;
};

Plan::Plan(const ir::Module& module, const Target& target, std::span<const Donation> donations) {
  auto impl = std::make_unique<Impl>(Impl{lay_out(module, target, donations), nullptr});
  if (Accelerator* accelerator = target.accelerator())
    impl->device = std::make_unique<DevicePlan>(*impl, *accelerator);
  impl_ = std::move(impl);
}

Plan::~Plan() = default;

void Plan::run(std::span<const Array* const> parameters, std::span<Array> results,
               ThreadPool& pool) const {
  const BorrowedWorkspace workspace;
  Run run(*impl_, impl_->device.get(), parameters, *workspace);
  run.run_all(pool);
  for (size_t i = 0; i < impl_->results.size(); ++i) results[i] = run.result(impl_->results[i]);
}

std::vector<Array> Plan::run(std::span<const Array> parameters, ThreadPool& pool) const {
  std::vector<Array> results(impl_->results.size());
  run(addresses_of(parameters), results, pool);
  return results;
}

const std::vector<Step>& Plan::steps() const { return impl_->steps; }

size_t Plan::arena_bytes() const { return impl_->arena_bytes; }

size_t Plan::own_bytes() const {
  constexpr size_t kUsualKernelBytes = 1024;
  size_t bytes = sizeof(Impl) + impl_->steps.size() * (sizeof(Step) + kUsualKernelBytes) +
                 impl_->arguments.size() * (sizeof(Place) + sizeof(Type));
  for (const Array& constant : impl_->constants)
    bytes += sizeof(Array) + (constant.stamp() == 0 ? constant.bytes() : 0);
  return bytes;
}

struct BoundPlan::Impl {
  Impl(const PlanLayout& layout, std::vector<Array> arrays)
      : parameters(std::move(arrays)),
        addresses(addresses_of(parameters)),
        run(layout, nullptr, addresses, workspace) {
    for (const PlanLayout::Result& result : layout.results) results.push_back(run.result(result));
  }

  std::vector<Array> parameters;
  std::vector<const Array*> addresses;
  Workspace workspace;
  Run run;
  std::vector<Array> results;
};

BoundPlan::BoundPlan(const Plan& plan, std::vector<Array> parameters)
    : impl_(std::make_unique<Impl>(*plan.impl_, std::move(parameters))) {}

BoundPlan::~BoundPlan() = default;

void BoundPlan::run(ThreadPool& pool) { impl_->run.run_all(pool); }

const std::vector<Array>& BoundPlan::results() const { return impl_->results; }

}  // namespace rillet::compiler
