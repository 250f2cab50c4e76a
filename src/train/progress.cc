#include "rillet/progress.h"

#include <algorithm>
#include <chrono>
#include <iostream>

#include "core/check.h"
#include "core/system.h"

namespace rillet {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kRedrawInterval = std::chrono::milliseconds(100);
constexpr int64_t kPlainLines = 4;
constexpr int64_t kBarWidth = 20;

bool is_terminal(const std::ostream& stream) {
  if (&stream == &std::cout) return system::is_terminal(stdout);
  return (&stream == &std::cerr || &stream == &std::clog) && system::is_terminal(stderr);
}

}  // namespace

class ProgressBar::Impl {
 public:
  Impl(int64_t steps, ProgressOptions options)
      : steps_(steps),
        label_(std::move(options.label)),
        stream_(options.stream != nullptr ? *options.stream : std::cerr),
        terminal_(is_terminal(stream_)) {
    require(steps >= 0, "a progress bar cannot have {} steps", steps);
  }

  void advance(const std::vector<Metric>& metrics) {
    require(done_ < steps_, "the progress bar has only {} steps", steps_);
    ++done_;
    for (const Metric& metric : metrics) record(metric);
    if (!terminal_) {
      if (share_of(kPlainLines, done_) != share_of(kPlainLines, done_ - 1)) {
        stream_ << line() << '\n' << std::flush;
      }
    } else if (done_ == steps_ || Clock::now() - drawn_ >= kRedrawInterval) {
      constexpr const char* kEraseRestOfLine = "\x1b[K";
      stream_ << '\r' << line() << kEraseRestOfLine << (done_ == steps_ ? "\n" : "") << std::flush;
      drawn_ = Clock::now();
    }
  }

  /// Ends the line of a bar that was left unfinished.
  void close() {
    if (terminal_ && done_ > 0 && done_ < steps_) stream_ << '\n';
  }

 private:
  struct Average {
    std::string name;
    double sum = 0;
    double count = 0;
  };

  int64_t share_of(int64_t parts, int64_t done) const { return done * parts / steps_; }

  void record(const Metric& metric) {
    auto average = std::find_if(averages_.begin(), averages_.end(),
                                [&](const Average& other) { return other.name == metric.name; });
    if (average == averages_.end()) average = averages_.insert(average, {metric.name});
    average->sum += metric.value;
    average->count += 1;
  }

  std::string line() const {
    std::string text = label_.empty() ? "" : label_ + " ";
    if (terminal_) {
      const std::string filled(share_of(kBarWidth, done_), '=');
      text += fmt::format("[{:<{}}] ", done_ < steps_ ? filled + '>' : filled, kBarWidth);
    }
    text += fmt::format("{:>{}}/{}", done_, std::to_string(steps_).size(), steps_);
    for (const Average& average : averages_) {
      text += fmt::format("  {} {:.4f}", average.name, average.sum / average.count);
    }
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    const double rate = static_cast<double>(done_) / seconds;
    text += fmt::format("  {:.1f}/s  ", rate);
    if (done_ == steps_) return text + fmt::format("{:.1f} s", seconds);
    return text + fmt::format("{:.1f} s left", static_cast<double>(steps_ - done_) / rate);
  }

  int64_t steps_;
  int64_t done_ = 0;
  std::string label_;
  std::ostream& stream_;
  bool terminal_;
  std::vector<Average> averages_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_;
};

ProgressBar::ProgressBar(int64_t steps, ProgressOptions options)
    : impl_(std::make_unique<Impl>(steps, std::move(options))) {}

ProgressBar::~ProgressBar() { impl_->close(); }

void ProgressBar::advance(const std::vector<Metric>& metrics) { impl_->advance(metrics); }

}  // namespace rillet
