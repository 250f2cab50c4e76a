#include "runtime/executable.h"

#include <algorithm>
#include <set>

#include "core/exceptions.h"
#include "core/limits.h"
#include "core/memory_budget.h"
#include "core/parallel.h"
#include "graph/op_def.h"
#include "runtime/devices.h"
#include "runtime/lowering/specializer.h"
#include "runtime/placement_log.h"
#include "runtime/profiling.h"

namespace rillet {
namespace {

std::shared_ptr<MemoryBudget> budget_in(ResourceStore& resources) {
  return std::dynamic_pointer_cast<MemoryBudget>(
      resources.find_or_create(MemoryBudget::kKey, [] { return nullptr; }));
}

// Functions are read, with their constants, when they are first flattened.
Subgraph flatten_within_budget(const Subgraph& subgraph, ResourceStore& resources) {
  const std::shared_ptr<MemoryBudget> budget = budget_in(resources);
  const BudgetScope charged(budget);
  try {
    return flatten(subgraph, resources);
  } catch (...) {
    throw current_error();
  }
}

}  // namespace

struct Executable::Site {
  explicit Site(std::vector<Slot> key_slots) : segments(std::move(key_slots)) {}

  SiteSegments segments;
  std::atomic<int64_t> misses = 0;
  // For running the node there as a host kernel. An output that nobody reads has no slot.
  std::vector<Read> inputs;
  std::vector<Read> gates;
  std::vector<Slot> outputs;
  Slot token = -1;
};

Array Executable::Read::from(Frame& frame) const {
  if (constant != nullptr) return *constant;
  return is_last ? frame.take(slot) : frame[slot];
}

Executable::Executable(const Subgraph& subgraph, std::shared_ptr<ResourceStore> resources,
                       const compiler::Device& device)
    : resources_(std::move(resources)),
      budget_(budget_in(*resources_)),
      device_(device),
      flat_(flatten_within_budget(subgraph, *resources_)),
      schedule_(flat_),
      slots_(schedule_.tensors.size(), static_cast<int>(flat_.inputs.size())),
      results_(reads_of(schedule_.results, schedule_.size())),
      sites_(schedule_.size()) {}

Executable::~Executable() = default;

std::vector<Executable::Read> Executable::reads_of(const std::vector<TensorId>& ids,
                                                   int position) const {
  std::vector<Read> reads(ids.size());
  std::set<TensorId> read_later;
  for (size_t i = ids.size(); i-- > 0;) {
    const ScheduledTensor& tensor = schedule_.tensors[ids[i]];
    if (tensor.constant.defined()) {
      reads[i].constant = &tensor.constant;
    } else {
      reads[i].slot = slots_.slot_of(ids[i]);
      reads[i].is_last = tensor.last_use == position && read_later.insert(ids[i]).second;
    }
  }
  return reads;
}

Executable::Site& Executable::site_at(int position) const {
  if (Site* site = sites_[position].load(std::memory_order_acquire)) return *site;
  const std::lock_guard lock(mutex_);
  if (Site* site = sites_[position]) return *site;

  const ScheduledNode& entry = schedule_.nodes[position];
  // A few of the tensors that come in are enough to tell most segments apart.
  constexpr size_t kKeySlots = 8;
  constexpr int kNodesSearched = 256;
  std::set<Slot> key_slots;
  const int search_end =
      entry.runs_on_host ? position : std::min(entry.phase_end, position + kNodesSearched);
  for (int next = position; next < search_end && key_slots.size() < kKeySlots; ++next) {
    for (const TensorId id : schedule_.nodes[next].inputs) {
      const ScheduledTensor& tensor = schedule_.tensors[id];
      if (tensor.producer < position && !tensor.constant.defined())
        key_slots.insert(slots_.slot_of(id));
    }
  }
  Site& site = *owned_sites_.emplace_back(
      std::make_unique<Site>(std::vector<Slot>(key_slots.begin(), key_slots.end())));
  if (entry.node->def->run || entry.runs_on_host) {
    site.inputs = reads_of(entry.inputs, position);
    site.gates = reads_of(entry.gates, position);
    for (TensorId id = entry.first_output; id < entry.first_output + entry.num_outputs(); ++id) {
      site.outputs.push_back(schedule_.tensors[id].last_use < 0 ? -1 : slots_.slot_of(id));
    }
    if (entry.token >= 0) site.token = slots_.slot_of(entry.token);
  }
  if (entry.runs_on_host && device_.options.log_placement) log_host_kernel(*entry.node);
  sites_[position].store(&site, std::memory_order_release);
  return site;
}

void Executable::run(Frame& frame) const {
  const ProfiledSchedule profiled(schedule_);
  const BudgetScope charged(budget_);
  for (int position = 0; position < schedule_.size();) {
    check_stop();
    Site& site = site_at(position);
    const int end =
        schedule_.nodes[position].runs_on_host ? position : run_segment(position, site, frame);
    if (end == position) run_on_host(position, site, frame);
    position = std::max(end, position + 1);
  }
}

// Where new shapes keep coming, a resize ends the segment. Then only the part before it is compiled
// again, and not the network behind it.
int Executable::segment_limit(int position, bool keeps_missing) const {
  const int end = schedule_.nodes[position].phase_end;
  if (!keeps_missing) return end;
  while (position < end - 1 && !schedule_.nodes[position].node->def->resizes) ++position;
  return position + 1;
}

Segment Executable::compile(int position, Site& site, const Frame& frame) const {
  const Node& first = *schedule_.nodes[position].node;
  const compiler::Device& device = chosen_device(first.choice, device_);
  ProfiledWork compilation(first);
  constexpr int64_t kToleratedMisses = 4;
  const bool keeps_missing = ++site.misses > kToleratedMisses;
  Segment segment =
      specialize(schedule_, position, segment_limit(position, keeps_missing), frame, slots_, *this,
                 device, keeps_missing ? LoweringScope::Mode::sparing : LoweringScope::Mode::usual);
  compilation.finish({});
  if (device.options.log_placement && segment.program != nullptr)
    log_placement(segment.program->plan(), schedule_, device);
  return segment;
}

int Executable::run_segment(int position, Site& site, Frame& frame) const {
  try {
    const int end = site.segments.try_run(frame);
    if (end >= 0) return end;
    return site.segments.compile_and_run(frame, [&] { return compile(position, site, frame); });
  } catch (const compiler::StepError& error) {
    rethrow_at(schedule_.node_at(error.origin() < 0 ? position : error.origin()), error);
  } catch (...) {
    throw current_error();
  }
}

void Executable::run_on_host(int position, const Site& site, Frame& frame) const {
  const Node& node = *schedule_.nodes[position].node;
  bool is_dead = false;
  std::vector<Array> inputs;
  inputs.reserve(site.inputs.size());
  for (const Read& input : site.inputs)
    is_dead = !inputs.emplace_back(input.from(frame)).defined() || is_dead;
  for (const Read& gate : site.gates) is_dead = !gate.from(frame).defined() || is_dead;
  if (is_dead) return;

  std::vector<Array> outputs;
  try {
    ProfiledWork work(node, inputs);
    const PoolScope threads(*device_.pool);
    outputs = run_host_kernel(node, std::move(inputs), *this);
    work.finish(outputs);
  } catch (...) {
    rethrow_current_at(node);
  }
  for (size_t i = 0; i < std::min(outputs.size(), site.outputs.size()); ++i) {
    if (site.outputs[i] >= 0) frame.set(site.outputs[i], std::move(outputs[i]));
  }
  if (site.token >= 0) frame.set(site.token, Array::scalar(true));
}

Array Executable::result(Frame& frame, int index) const { return results_[index].from(frame); }

std::vector<Array> Executable::run(std::vector<Array> arguments) const {
  require(arguments.size() == flat_.inputs.size(), "the function takes {} arguments, got {}",
          flat_.inputs.size(), arguments.size());
  Frame frame;
  for (Slot slot = 0; slot < std::ssize(arguments); ++slot)
    frame.set(slot, std::move(arguments[slot]));
  run(frame);
  arguments.resize(results_.size());  // Its memory serves for the results.
  for (int i = 0; i < num_results(); ++i) arguments[i] = result(frame, i);
  return arguments;
}

const Executable& Executable::callee(const FunctionRef& function) const {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<const Executable>& entry = callees_[function];
  if (entry == nullptr)
    entry = std::make_unique<const Executable>(function->body(), resources_, device_);
  return *entry;
}

std::vector<Array> Executable::call(const FunctionRef& function,
                                    std::vector<Array> arguments) const {
  return callee(function).run(std::move(arguments));
}

const Schedule& Executable::schedule_of(const FunctionRef& function) const {
  return callee(function).schedule_;
}

}  // namespace rillet
