#include "running/metrics.h"

#include <absl/strings/str_replace.h>

#include "wire/json_output.h"

namespace rillet::serve {
namespace {

std::string model_label(const std::string& name) {
  return fmt::format(
      "model_name=\"{}\"",
      absl::StrReplaceAll(as_utf8(name), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}));
}

std::string histogram_lines(std::string_view name, const std::string& labels,
                            const Histogram& histogram) {
  std::string lines;
  int64_t below = 0;
  for (int bucket = 0; bucket < Histogram::kBounds; ++bucket) {
    below += histogram.counts.at(bucket);
    lines += fmt::format("{}_bucket{{{},le=\"{}\"}} {}\n", name, labels, Histogram::bound(bucket),
                         below);
  }
  return lines +
         fmt::format(
             "{0}_bucket{{{1},le=\"+Inf\"}} {2}\n{0}_sum{{{1}}} {3}\n{0}_count{{{1}}} {2}\n", name,
             labels, histogram.total, histogram.sum);
}

}  // namespace

double Histogram::bound(int bucket) {
  constexpr std::array kFirstBounds = {1.0, 2.0, 5.0};
  return bucket < 3 ? kFirstBounds.at(bucket) : 10 * bound(bucket - 3);
}

void Histogram::add(double value) {
  int bucket = 0;
  while (bucket < kBounds && value > bound(bucket)) ++bucket;
  ++counts.at(bucket);
  ++total;
  sum += value;
}

void Histogram::merge(const Histogram& other) {
  std::ranges::transform(counts, other.counts, counts.begin(), std::plus());
  total += other.total;
  sum += other.sum;
}

void Metrics::record(const Exchange& exchange, const Status& status) {
  const std::chrono::duration<double, std::micro> latency = Clock::now() - exchange.start;
  const std::lock_guard lock(mutex_);
  OfModel& model = models_[exchange.model];
  ++model.requests[status.code];
  if (status.ok()) model.latencies[{exchange.api, exchange.entry_point}].add(latency.count());
}

void Metrics::record_batch(const std::string& model, int64_t rows) {
  const std::lock_guard lock(mutex_);
  models_[model].batch_rows.add(static_cast<double>(rows));
}

void Metrics::record_undone_batch(const std::string& model) {
  const std::lock_guard lock(mutex_);
  ++models_[model].undone_batches;
}

std::map<std::string, Metrics::OfModel> Metrics::snapshot() const {
  const std::lock_guard lock(mutex_);
  return models_;
}

std::string Metrics::exposition() const {
  constexpr std::string_view kRequests = ":tensorflow:serving:request_count";
  constexpr std::string_view kLatency = ":tensorflow:serving:request_latency";
  constexpr std::string_view kRows = "rillet_batch_rows";
  constexpr std::string_view kUndone = "rillet_undone_batches_total";
  std::string requests = fmt::format("# TYPE {} counter\n", kRequests);
  std::string latencies = fmt::format("# TYPE {} histogram\n", kLatency);
  std::string rows = fmt::format("# TYPE {} histogram\n", kRows);
  std::string undone = fmt::format("# TYPE {} counter\n", kUndone);
  for (const auto& [name, model] : snapshot()) {
    const std::string label = model_label(name);
    for (const auto& [code, count] : model.requests) {
      requests +=
          fmt::format("{}{{{},status=\"{}\"}} {}\n", kRequests, label,
                      tensorflow::serving::StatusProto::Code_Name(static_cast<int>(code)), count);
    }
    for (const auto& [way, histogram] : model.latencies) {
      const std::string labels =
          fmt::format("{},API=\"{}\",entrypoint=\"{}\"", label, way.first, way.second);
      latencies += histogram_lines(kLatency, labels, histogram);
    }
    if (model.batch_rows.total + model.undone_batches == 0) continue;
    rows += histogram_lines(kRows, label, model.batch_rows);
    undone += fmt::format("{}{{{}}} {}\n", kUndone, label, model.undone_batches);
  }
  return requests + latencies + rows + undone;
}

std::string gauge_exposition(std::string_view name, int64_t value) {
  return fmt::format("# TYPE {0} gauge\n{0} {1}\n", name, value);
}

}  // namespace rillet::serve
