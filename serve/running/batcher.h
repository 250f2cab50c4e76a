#pragma once

#include <mutex>
#include <unordered_map>

#include "core/workers.h"
#include "running/exchange.h"
#include "running/metrics.h"

namespace rillet::serve {

/// Runs concurrent calls of a signature as one. Whenever a batch cannot vouch for a request's
/// result, that request runs alone, so no request fails or changes because of another.
class Batcher {
 public:
  struct Member {
    ExchangePtr exchange;
    Job job;

    const NamedTensors& inputs() const { return job.call->inputs(); }
  };
  /// Answers a request with these outputs, or with none runs it alone first. It does not throw.
  using Finish = std::function<void(const Member&, std::optional<NamedTensors> outputs)>;

  Batcher(const Options& options, Workers& workers, Metrics& metrics, Finish finish);

  /// Whether the call could share a batch.
  bool accepts(const Call& call) const;
  /// Throws `unavailable` if too many rows wait already.
  void add(Member member);

 private:
  struct Batch {
    std::string key;
    std::vector<Member> members;
    int64_t rows = 0;
    /// The elements in the longest row of any member, and in all their rows.
    int64_t longest_row = 0, elements = 0;
  };
  using BatchPtr = std::shared_ptr<Batch>;
  using Results = std::vector<std::optional<NamedTensors>>;

  std::string key_of(const Call& call) const;
  bool has_room(const Batch& batch, const Member& member) const;
  void schedule(const BatchPtr& batch, Clock::time_point due);
  std::vector<Member> take_members(const BatchPtr& batch);
  void run(std::vector<Member> members);
  Results run_together(const std::vector<Member>& members);
  int64_t rows_to_run(int64_t rows) const;

  const BatchingOptions& options_;
  int64_t max_bytes_;
  Workers& workers_;
  Metrics& metrics_;
  Finish finish_;
  std::mutex mutex_;
  /// The batches that requests may still join.
  std::unordered_map<std::string, BatchPtr> open_;
};

}  // namespace rillet::serve
