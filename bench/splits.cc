// Shows how evenly the large steps of a workload would split among more cores than a machine has.
//
//     bench_splits WORKLOAD [THREADS]
//
// The plans are made for that many threads. One thread then runs and times their tasks, and deals
// each to the imagined thread that is free first. What a step does outside its tasks counts in
// full.
#include <algorithm>
#include <cstdio>
#include <map>

#include "compiler/step_facts.h"
#include "workers/workload.h"

namespace {

using namespace rillet::compiler;
using Clock = std::chrono::steady_clock;

// Each of 64 threads then has 15 µs of it.
constexpr double kLargeStep = 1e-3;
constexpr double kEven = 0.75;

double seconds_of(const auto& work) {
  const Clock::time_point start = Clock::now();
  work();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// The least times of several runs, since noise only adds.
struct Timings {
  std::string title;
  double outside_tasks = 1e9;
  std::vector<std::vector<double>> jobs;

  double on(int threads) const {
    double total = outside_tasks;
    for (const std::vector<double>& tasks : jobs) {
      std::vector<double> busy(threads);
      for (const double task : tasks) *std::ranges::min_element(busy) += task;
      total += std::ranges::max(busy);
    }
    return total;
  }
};

class Splits final : public StepObserver, rillet::JobObserver {
 public:
  void run(const Step& step, const std::shared_ptr<const StepFacts>& facts,
           const KernelArguments& arguments) override {
    if (facts->opcode == rillet::ir::Opcode::while_loop) return step.kernel->run(arguments);
    step_ = &steps[facts];
    job_ = 0;
    in_tasks_ = 0;
    Timings& timings = *step_;
    const double total = seconds_of([&] { step.kernel->run(arguments); });
    timings.outside_tasks = std::min(timings.outside_tasks, total - in_tasks_);
    timings.title =
        step.name + " " + to_string(facts->types.front()) + " -> " + to_string(facts->types.back());
    step_ = &outside_steps_;
  }

  void run(int64_t tasks, const std::function<void(int64_t)>& body) override {
    step_->jobs.resize(std::max(step_->jobs.size(), job_ + 1));
    std::vector<double>& times = step_->jobs[job_++];
    times.resize(tasks, 1e9);
    in_tasks_ += seconds_of([&] {
      for (int64_t task = 0; task < tasks; ++task)
        times[task] = std::min(times[task], seconds_of([&] { body(task); }));
    });
  }

  std::map<std::shared_ptr<const StepFacts>, Timings> steps;

 private:
  Timings outside_steps_;
  Timings* step_ = &outside_steps_;
  size_t job_ = 0;
  double in_tasks_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return std::puts("usage: bench_splits WORKLOAD [THREADS]"), 2;
  const int threads = argc > 2 ? std::stoi(argv[2]) : 64;
  const Workload workload(argv[1], threads);
  Splits splits;
  workload();
  workload();
  StepObserver::current() = &splits;
  for (int call = 0; call < 5; ++call) workload();
  StepObserver::current() = nullptr;

  std::vector<double> evenness;
  for (const auto& [facts, step] : splits.steps) {
    if (step.on(1) < kLargeStep) continue;
    evenness.push_back(step.on(1) / threads / step.on(threads));
    if (evenness.back() >= kEven) continue;
    std::string tasks;
    for (const std::vector<double>& job : step.jobs) tasks += " " + std::to_string(job.size());
    std::printf("%3.0f%% of %.2f ms, tasks%s: %s\n", 100 * evenness.back(), 1e3 * step.on(1),
                tasks.c_str(), step.title.c_str());
  }
  std::ranges::sort(evenness);
  if (evenness.empty()) return std::puts("no large step"), 0;
  std::printf(
      "%zu large steps keep %d threads busy for at least %.0f%%, and in the median %.0f%%, of "
      "their time\n",
      evenness.size(), threads, 100 * evenness.front(), 100 * evenness[evenness.size() / 2]);
}
