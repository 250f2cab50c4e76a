#include "compiler/device_plan.h"

#include <algorithm>
#include <set>
#include <utility>

namespace rillet::compiler {
namespace {

// Fewer steps are as quickly queued one by one.
constexpr size_t kFewestRecordedSteps = 3;
// A result that its caller still holds takes turns with other blocks of its size, so a steady
// state goes round a few sets of addresses.
constexpr size_t kMostRecordings = 8;

// A loop stands for many steps. A long one would make a huge recording, which nothing could stop.
bool is_worth_recording(const PlanLayout& layout, std::span<const Step> steps) {
  if (!steps[0].only_queues() || std::ranges::any_of(steps, &Step::may_take_long)) return false;
  const auto is_loop = [&](const Step& step) {
    return (*layout.facts)[&step - layout.steps.data()].opcode == ir::Opcode::while_loop;
  };
  return steps.size() >= kFewestRecordedSteps || std::ranges::any_of(steps, is_loop);
}

}  // namespace

DevicePlan::DevicePlan(const PlanLayout& layout, Accelerator& accelerator)
    : layout_(layout), accelerator_(accelerator), constants_(layout.constants.size()) {
  std::set<size_t> parameters;
  for (const Place& place : layout.arguments) {
    if (place.side != Side::device) continue;
    if (place.kind == Place::Kind::parameter) parameters.insert(place.index);
    if (place.kind == Place::Kind::constant && constants_[place.index] == nullptr)
      constants_[place.index] = layout.constants[place.index].device_elements(accelerator);
  }
  parameters_.assign(parameters.begin(), parameters.end());
  uploads_.resize(parameters.empty() ? 0 : parameters_.back() + 1);

  for (const Step& step : layout.steps) {
    if (stretches_.empty() || stretches_.back().steps[0].only_queues() != step.only_queues())
      stretches_.push_back({.steps = {&step, 0}});
    Stretch& stretch = stretches_.back();
    stretch.steps = {stretch.steps.data(), stretch.steps.size() + 1};
    stretch.arguments += step.inputs.size() + step.outputs.size() + 1;
  }
}

void DevicePlan::locate(std::span<const Array* const> parameters, std::span<const Array> separates,
                        std::span<void*> addresses, Blocks& held) {
  reserve_blocks(parameters);
  held.resize(uploads_.size());
  for (const size_t index : parameters_) held[index] = elements_of(*parameters[index], index);
  const size_t arena_bytes = layout_.device_arena_bytes;
  auto* const arena = static_cast<std::byte*>(
      arena_bytes == 0 ? nullptr : held.emplace_back(accelerator_.allocate(arena_bytes)).get());

  for (size_t i = 0; i < addresses.size(); ++i) {
    const auto [kind, side, index] = layout_.arguments[i];
    if (side != Side::device) continue;
    addresses[i] = kind == Place::Kind::arena       ? arena + index
                   : kind == Place::Kind::parameter ? held[index].get()
                   : kind == Place::Kind::constant
                       ? constants_[index].get()
                       : separates[index].device_elements(accelerator_).get();
  }
}

// A large weight keeps its own copy on the device. For a small one, the plan does.
std::shared_ptr<void> DevicePlan::elements_of(const Array& parameter, size_t index) {
  if (parameter.is_evictable() || parameter.stamp() == 0)
    return parameter.device_elements(accelerator_);
  const std::lock_guard lock(mutex_);
  Upload& upload = uploads_[index];
  if (upload.stamp != parameter.stamp())
    upload = {parameter.stamp(), parameter.device_elements(accelerator_)};
  return upload.elements;
}

// Not in the first run: work on weights runs only once, and should leave nothing behind.
void DevicePlan::reserve_blocks(std::span<const Array* const> parameters) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_run_, true) || reservation_ != nullptr) return;
  std::vector<size_t> sizes = {layout_.device_arena_bytes};
  for (const Separate& separate : layout_.separates) {
    if (separate.side == Side::device) sizes.push_back(separate.type.bytes());
  }
  for (const size_t index : parameters_) {
    if (parameters[index]->stamp() == 0) sizes.push_back(parameters[index]->bytes());
  }
  reservation_ = accelerator_.reserve(std::move(sizes));
}

void DevicePlan::run(std::span<void* const> addresses, const StepRunner& run_steps) {
  for (Stretch& stretch : stretches_) {
    const std::span<void* const> own = addresses.first(stretch.arguments);
    addresses = addresses.subspan(stretch.arguments);
    if (const Replay replay = replay_for(stretch, own, run_steps)) {
      (*replay)();
    } else {
      run_steps(stretch.steps, own.data());
    }
  }
  accelerator_.wait();
}

// A recording holds addresses, so it serves only the runs that have the same ones. It is never made
// in a first run, during which libraries may still load code and allocate.
DevicePlan::Replay DevicePlan::replay_for(Stretch& stretch, std::span<void* const> addresses,
                                          const StepRunner& run_steps) {
  if (!is_worth_recording(layout_, stretch.steps) || StepObserver::current() != nullptr)
    return nullptr;
  const std::lock_guard lock(mutex_);
  std::list<Recording>& recordings = stretch.recordings;
  const auto found = std::find_if(recordings.begin(), recordings.end(), [&](const Recording& it) {
    return std::equal(addresses.begin(), addresses.end(), it.addresses.begin());
  });
  if (found == recordings.end()) {
    recordings.push_front({{addresses.begin(), addresses.end()}, nullptr});
    if (recordings.size() > kMostRecordings) recordings.pop_back();
    return nullptr;
  }
  recordings.splice(recordings.begin(), recordings, found);
  if (found->replay == nullptr) {
    found->replay = std::make_shared<const std::function<void()>>(
        accelerator_.record([&] { run_steps(stretch.steps, addresses.data()); }));
  }
  // A failure is remembered, since trying again would disturb whatever caused it.
  return *found->replay != nullptr ? found->replay : nullptr;
}

}  // namespace rillet::compiler
