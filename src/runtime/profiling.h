// How a run tells its thread's profiler what it does. Without one, each of these tests a pointer.
#pragma once

#include <span>

#include "compiler/step_facts.h"
#include "runtime/schedule.h"

namespace rillet {

inline constinit thread_local compiler::StepObserver* current_profiler = nullptr;

/// While it lives, the origins of steps are positions in this schedule.
class ProfiledSchedule {
 public:
  explicit ProfiledSchedule(const Schedule& schedule) {
    if (observer_ != nullptr) [[unlikely]]
      enter(schedule);
  }
  ProfiledSchedule(const ProfiledSchedule&) = delete;
  ProfiledSchedule& operator=(const ProfiledSchedule&) = delete;
  ~ProfiledSchedule() {
    if (observer_ != nullptr) [[unlikely]]
      leave();
  }

 private:
  void enter(const Schedule& schedule);
  void leave();

  compiler::StepObserver* observer_ = current_profiler;
};

/// Times work outside the compiled plans, for as long as it lives.
class ProfiledWork {
 public:
  /// A node's host kernel.
  ProfiledWork(const Node& node, std::span<const Array> inputs) {
    if (observer_ != nullptr) [[unlikely]]
      begin("host", node, inputs);
  }
  /// The compilation of the segment that starts at a node.
  explicit ProfiledWork(const Node& first) {
    if (observer_ != nullptr) [[unlikely]]
      begin("compile", first, {});
  }
  ProfiledWork(const ProfiledWork&) = delete;
  ProfiledWork& operator=(const ProfiledWork&) = delete;
  ~ProfiledWork() {
    if (observer_ != nullptr) [[unlikely]]
      end({});
  }

  /// Ends it early, with the kernel's results.
  void finish(std::span<const Array> outputs) {
    if (observer_ != nullptr) [[unlikely]]
      end(outputs);
  }

 private:
  void begin(std::string_view kind, const Node& node, std::span<const Array> inputs);
  void end(std::span<const Array> outputs);

  compiler::StepObserver* observer_ = current_profiler;
};

}  // namespace rillet
