#include "rillet/profiler.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/op_def.h"
#include "runtime/profiling.h"

namespace rillet {
namespace {

using compiler::StepFacts;
using compiler::StepObserver;

TensorSpec spec_of(const Type& type) { return {type.dtype, type.shape}; }

// The bytes that a host kernel is taken to touch. A list or a table is only a handle.
double bytes_of(std::span<const Array> arrays) {
  size_t bytes = 0;
  for (const Array& array : arrays) {
    if (array.defined() && !holds_objects(array.dtype())) bytes += array.bytes();
  }
  return static_cast<double>(bytes);
}

bool only_passes_on(const Node& node) {
  return node.is(OpKind::constant, OpKind::variable_read, OpKind::identity, OpKind::identities,
                 OpKind::branch) ||
         node.def->keeps_elements;
}

// The nodes behind a step. Its origins are not all: a batch normalisation that went into the
// weights, or a convolution whose instruction was rewritten with an activation, has left none. So a
// step also gets the nodes that lead to its origins, unless an earlier step has them.
class SourceFinder {
 public:
  explicit SourceFinder(const Schedule& schedule) : schedule_(&schedule) {}

  std::vector<ProfiledStep::Node> find(std::vector<int> positions) {
    const int64_t known = schedule_->size() + std::ssize(schedule_->inner_nodes);
    std::erase_if(positions, [&](int position) { return position >= known; });
    claimed_.insert(positions.begin(), positions.end());
    const size_t origins = positions.size();
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] >= schedule_->size()) continue;  // In a loop.
      const ScheduledNode& entry = schedule_->nodes[positions[i]];
      // Only one of these nodes' inputs leads to the step.
      if (entry.node->def->flow == Flow::joins || entry.node->is(OpKind::identities)) continue;
      for (const TensorId id : entry.inputs) {
        const int producer = schedule_->tensors[id].producer;
        if (producer >= 0 && computes_data(node_at(producer)) && claimed_.insert(producer).second)
          positions.push_back(producer);
      }
    }
    const auto is_plumbing = [&](int position) { return only_passes_on(node_at(position)); };
    if (std::all_of(positions.begin(), positions.end(), is_plumbing)) {
      positions.resize(origins);
    } else {
      std::erase_if(positions, is_plumbing);
    }
    std::sort(positions.begin(), positions.end());
    std::vector<ProfiledStep::Node> nodes;
    nodes.reserve(positions.size());
    for (const int position : positions)
      nodes.push_back({node_at(position).name, node_at(position).op});
    return nodes;
  }

 private:
  const Node& node_at(int position) const { return schedule_->node_at(position); }

  // As opposed to shapes and axes, whose arithmetic is done while compiling.
  static bool computes_data(const Node& node) {
    if (!node.def->lower || node.outputs.empty()) return false;
    const TensorInfo& info = node.outputs[0];
    return !info.constant.defined() && (!is_integer(info.type.dtype) || info.type.shape.rank() > 1);
  }

  const Schedule* schedule_;
  std::unordered_set<int> claimed_;
};

// Which step last wrote to an address. It is asked only about new steps, so writes wait in a list.
class Writers {
 public:
  void add(const void* address, int step) {
    constexpr size_t kMostWaiting = 4096;
    if (waiting_.size() == kMostWaiting) settle();
    if (address != nullptr) waiting_.emplace_back(address, step);
  }

  int find(const void* address) {
    settle();
    const auto found = steps_.find(address);
    return found == steps_.end() ? -1 : found->second;
  }

  void clear() {
    waiting_.clear();
    if (!steps_.empty()) steps_.clear();
  }

 private:
  void settle() {
    for (const auto& [address, step] : waiting_) steps_[address] = step;
    waiting_.clear();
  }

  std::vector<std::pair<const void*, int>> waiting_;
  std::unordered_map<const void*, int> steps_;
};

}  // namespace

class Profiler::Impl final : public StepObserver {
 public:
  explicit Impl(const ProfilerOptions& options) : options_(options) {}

  static Impl& of(StepObserver* observer) { return static_cast<Impl&>(*observer); }

  Profile profile() const {
    const double seconds = now();
    return {steps_, events_, seconds};
  }

  void enter(const Schedule& schedule) { schedules_.emplace_back(schedule); }
  void leave() {
    schedules_.pop_back();
    if (schedules_.empty()) writers_.clear();
  }

  void run(const compiler::Step& step, const std::shared_ptr<const StepFacts>& facts,
           const compiler::KernelArguments& arguments) override {
    const auto [entry, is_new] = compiled_.try_emplace(facts, std::ssize(steps_));
    const int index = entry->second;
    if (is_new) add_compiled(step, *facts, arguments);
    steps_[index].flops += facts->flops;
    steps_[index].bytes += facts->bytes;
    open(index);
    try {
      step.kernel->run(arguments);
    } catch (...) {
      close();
      throw;
    }
    close();
    for (const void* output : arguments.outputs) writers_.add(output, index);
  }

  void begin(std::string_view kind, const Node& node, std::span<const Array> inputs) {
    const std::tuple<int, std::string_view, std::string_view, std::string_view> key(
        parent(), kind, node.op, node.name);
    auto entry = uncompiled_.find(key);
    if (entry == uncompiled_.end()) {
      entry = uncompiled_.emplace(key, std::ssize(steps_)).first;
      ProfiledStep& step = add(std::string(kind), kind == "host" ? node.op : std::string(kind));
      step.nodes = {{node.name, node.op}};
      for (const Array& input : inputs)
        step.inputs.push_back({spec_of(input.type()), writers_.find(input.raw())});
    }
    steps_[entry->second].bytes += bytes_of(inputs);
    open(entry->second);
  }

  void end(std::span<const Array> outputs) {
    const int index = close();
    ProfiledStep& step = steps_[index];
    step.bytes += bytes_of(outputs);
    for (const Array& output : outputs) {
      if (!output.defined()) continue;
      if (step.count == 1) step.outputs.push_back(spec_of(output.type()));
      if (output.stamp() == 0) writers_.add(output.raw(), index);  // Else it passes a weight on.
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct OpenStep {
    int index;
    double start = 0;
    double seconds_inside = 0;
  };

  double now() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  int parent() const { return open_.empty() ? -1 : open_.back().index; }

  ProfiledStep& add(std::string kind, std::string name) {
    steps_.push_back({.kind = std::move(kind), .name = std::move(name), .parent = parent()});
    return steps_.back();
  }

  void add_compiled(const compiler::Step& step, const StepFacts& facts,
                    const compiler::KernelArguments& arguments) {
    ProfiledStep& added = add(kind_of(step, facts), step.name);
    for (size_t i = 0; i < facts.types.size(); ++i) {
      if (i < step.inputs.size()) {
        added.inputs.push_back({spec_of(facts.types[i]), writers_.find(arguments.inputs[i])});
      } else {
        added.outputs.push_back(spec_of(facts.types[i]));
      }
    }
    if (!schedules_.empty()) added.nodes = schedules_.back().find(facts.origins);
  }

  void open(int index) {
    open_.push_back({index});
    open_.back().start = now();
  }

  int close() {
    const double end = now();
    const auto [index, start, seconds_inside] = open_.back();
    open_.pop_back();
    ++steps_[index].count;
    steps_[index].seconds += end - start - seconds_inside;
    if (!open_.empty()) open_.back().seconds_inside += end - start;
    if (events_.size() < options_.max_events) events_.push_back({index, start, end});
    return index;
  }

  ProfilerOptions options_;
  Clock::time_point start_ = Clock::now();
  std::vector<ProfiledStep> steps_;
  std::vector<ProfileEvent> events_;

  // The places of known steps. The others go by their parent, kind, op and node.
  std::unordered_map<std::shared_ptr<const StepFacts>, int> compiled_;
  std::map<std::tuple<int, std::string, std::string, std::string>, int, std::less<>> uncompiled_;

  // What is running, outermost first.
  std::vector<SourceFinder> schedules_;
  std::vector<OpenStep> open_;
  Writers writers_;
};

Profiler::Profiler(const ProfilerOptions& options) : impl_(std::make_unique<Impl>(options)) {
  if (StepObserver::current() != nullptr)
    fail(ErrorCode::failed_precondition, "this thread already has a Profiler");
  current_profiler = StepObserver::current() = impl_.get();
}

Profiler::~Profiler() { current_profiler = StepObserver::current() = nullptr; }

Profile Profiler::profile() const { return impl_->profile(); }

void ProfiledSchedule::enter(const Schedule& schedule) {
  Profiler::Impl::of(observer_).enter(schedule);
}

void ProfiledSchedule::leave() { Profiler::Impl::of(observer_).leave(); }

void ProfiledWork::begin(std::string_view kind, const Node& node, std::span<const Array> inputs) {
  Profiler::Impl::of(observer_).begin(kind, node, inputs);
}

void ProfiledWork::end(std::span<const Array> outputs) {
  Profiler::Impl::of(std::exchange(observer_, nullptr)).end(outputs);
}

}  // namespace rillet
