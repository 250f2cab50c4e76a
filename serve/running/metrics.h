#pragma once

#include <array>
#include <map>
#include <mutex>

#include "running/exchange.h"

namespace rillet::serve {

/// Counts in buckets whose bounds are 1, 2, 5, 10, 20 and so on.
class Histogram {
 public:
  static constexpr int kBounds = 25;
  static double bound(int bucket);

  void add(double value);
  void merge(const Histogram& other);

  /// The last is for what lies beyond all bounds.
  std::array<int64_t, kBounds + 1> counts = {};
  int64_t total = 0;
  double sum = 0;
};

/// What has been served. Only names of real models become labels, so clients cannot make it grow.
class Metrics {
 public:
  struct OfModel {
    std::map<ErrorCode, int64_t> requests;
    /// In microseconds, of the requests that succeeded, by API and entry point.
    std::map<std::pair<std::string_view, std::string_view>, Histogram> latencies;
    Histogram batch_rows;
    int64_t undone_batches = 0;
  };

  void record(const Exchange& exchange, const Status& status);
  void record_batch(const std::string& model, int64_t rows);
  /// A batch whose requests had to run alone after all.
  void record_undone_batch(const std::string& model);

  std::map<std::string, OfModel> snapshot() const;
  /// In Prometheus's text format.
  std::string exposition() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, OfModel> models_;
};

/// The same format for one value without labels.
std::string gauge_exposition(std::string_view name, int64_t value);

}  // namespace rillet::serve
