#include "runtime/segment.h"

#include <algorithm>

#include "core/spare.h"

namespace rillet {
namespace {

bool matches(const Segment::Input& input, const Array& value) {
  return value.type() == input.type && (value.stamp() != 0) == input.is_stable &&
         (!input.value.defined() || identical(value, input.value));
}

// The lists that a run fills. A thread keeps their memory, so that a steady run allocates none.
struct Lists {
  std::vector<const Array*> parameters;
  std::vector<Array> results;
  std::vector<VariableState*> variables;
  std::vector<VariableState*> sorted;
  std::vector<Array> snapshots;
  std::vector<VariableState*> locked;
};

// One run of a segment. Variables that it writes stay locked until it ends, so that an update is
// atomic and may happen in place. The others are snapshots.
class SegmentRun {
 public:
  explicit SegmentRun(const Segment& segment) : segment_(segment) {
    parameters_.assign(segment.parameter_count, nullptr);
  }
  SegmentRun(const SegmentRun&) = delete;
  SegmentRun& operator=(const SegmentRun&) = delete;

  ~SegmentRun() {
    for (VariableState* variable : locked_) variable->mutex().unlock();
    locked_.clear();
    results_.clear();
    variables_.clear();
    snapshots_.clear();
  }

  bool bind_variables(const Frame& frame) {
    if (!find_variables(frame)) return false;
    // No snapshot is taken under another variable's lock, and locks are taken in one order.
    snapshots_.reserve(variables_.size());  // They must keep their addresses.
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (segment_.variables[i].result >= 0) continue;
      const std::lock_guard lock(variables_[i]->mutex());
      if (!bind(segment_.variables[i], snapshots_.emplace_back(variables_[i]->locked_value())))
        return false;
    }
    locked_.reserve(variables_.size());  // Nothing may throw between listing and locking.
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (segment_.variables[i].result >= 0) locked_.push_back(variables_[i]);
    }
    if (locked_.empty()) return true;
    std::sort(locked_.begin(), locked_.end());
    for (VariableState* variable : locked_) variable->mutex().lock();

    for (size_t i = 0; i < variables_.size(); ++i) {
      const Segment::VariableUse& use = segment_.variables[i];
      if (use.result >= 0 && !bind(use, variables_[i]->locked_value())) return false;
    }
    return true;
  }

  void run(Frame& frame) {
    for (const Segment::Input& input : segment_.inputs) {
      if (input.parameter >= 0) parameters_[input.parameter] = &frame[input.slot];
    }
    results_.resize(segment_.result_count, Frame::dead());
    try {
      if (segment_.program != nullptr) segment_.program->run(parameters_, results_);
      for (size_t i = 0; i < variables_.size(); ++i) {
        const int result = segment_.variables[i].result;
        if (result >= 0) variables_[i]->locked_assign(std::move(results_[result]));
      }
    } catch (...) {
      // Steps before the fault may have updated a variable in place, so it needs a new stamp.
      for (VariableState* variable : locked_) {
        if (variable->locked_value().defined()) variable->locked_assign(variable->locked_value());
      }
      throw;
    }
    for (size_t i = 0; i < segment_.outputs.size(); ++i) {
      frame.set(segment_.outputs[i], std::move(results_[i]));
    }
  }

 private:
  bool find_variables(const Frame& frame) {
    for (const auto& [a, b] : segment_.aliases) {
      if (!identical(frame[a], frame[b])) return false;
    }
    bool are_all_fixed = true;
    for (const Segment::VariableUse& use : segment_.variables) {
      variables_.push_back(use.slot < 0 ? use.fixed.get() : variable_in(frame[use.slot]).get());
      if (variables_.back() == nullptr) return false;
      are_all_fixed = are_all_fixed && use.slot < 0;
    }
    if (are_all_fixed) return true;
    std::vector<VariableState*>& sorted = lists_->sorted = variables_;
    std::sort(sorted.begin(), sorted.end());
    return std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end();
  }

  bool bind(const Segment::VariableUse& use, const Array& value) {
    if (use.parameter >= 0) parameters_[use.parameter] = &value;
    return value.type() == use.type;
  }

  const Segment& segment_;
  Spare<Lists> lists_;
  std::vector<const Array*>& parameters_ = lists_->parameters;
  std::vector<Array>& results_ = lists_->results;
  std::vector<VariableState*>& variables_ = lists_->variables;
  std::vector<Array>& snapshots_ = lists_->snapshots;
  std::vector<VariableState*>& locked_ = lists_->locked;
};

}  // namespace

bool Segment::fits(const Frame& frame) const {
  return std::all_of(inputs.begin(), inputs.end(),
                     [&](const Input& input) { return matches(input, frame[input.slot]); });
}

size_t Segment::bytes() const {
  size_t total = sizeof(Segment) + variables.size() * sizeof(VariableUse);
  for (const Input& input : inputs) total += sizeof(Input) + input.value.bytes();
  return total + (program != nullptr ? sizeof(*program) + program->plan().own_bytes() : 0);
}

bool Segment::try_run(Frame& frame) const {
  {
    SegmentRun run(*this);
    if (!variables.empty() && !run.bind_variables(frame)) return false;
    run.run(frame);
  }
  // Only now, since a released handle may be the last one to a variable that was locked.
  for (const Slot slot : released) frame.take(slot);
  return true;
}

}  // namespace rillet
